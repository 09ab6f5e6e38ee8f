"""UCI HAR's raw inertial windows, from a directory or a zip archive."""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch

from hal.errors import BadInput
from models.fusion.dataset import DataSet, Examples
from models.fusion.readers.fixed_format import parse_matrix, read_lines

CHANNELS = tuple(f"{signal}_{axis}" for signal in ("body_acc", "body_gyro", "total_acc") for axis in "xyz")
ACTIVITIES = ("WALKING", "WALKING_UPSTAIRS", "WALKING_DOWNSTAIRS", "SITTING", "STANDING", "LAYING")
WINDOW_SAMPLE_COUNT = 128
_DIRECTORY_NAME = "UCI HAR Dataset"

Directory = Path | zipfile.Path


def find_har_root(path: Path) -> Directory | None:
    """Return the directory that holds `train` and `test`, or None. UCI's download is a nested zip."""
    try:
        root: Directory = zipfile.Path(path) if path.suffix.lower() == ".zip" else path
        if (inner_archive := root / f"{_DIRECTORY_NAME}.zip").is_file() and not (
            root / _DIRECTORY_NAME
        ).exists():
            root = zipfile.Path(zipfile.ZipFile(io.BytesIO(inner_archive.read_bytes())))
    except zipfile.BadZipFile as error:
        raise BadInput(f"can't be read: {error}", path) from None
    marker_paths = ("activity_labels.txt", "train/Inertial Signals", "train/y_train.txt")
    return next(
        (
            candidate
            for candidate in (root, root / _DIRECTORY_NAME)
            if any((candidate / marker).exists() for marker in marker_paths)
        ),
        None,
    )


def read_har(root: Directory, source_path: Path) -> DataSet:
    return DataSet("har", _read_split(root, "train"), _read_split(root, "test"), source_paths=(source_path,))


def _read_split(root: Directory, split: str) -> Examples:
    label_file = root / split / f"y_{split}.txt"
    label_lines = read_lines(label_file)
    labels = parse_matrix(label_lines, label_file, 1)[:, 0]
    line_numbers = np.flatnonzero([bool(line.strip()) for line in label_lines]) + 1
    for line_number in line_numbers[~np.isin(labels, range(1, len(ACTIVITIES) + 1))][:1]:
        raise BadInput(
            f"an activity must be an integer from 1 to {len(ACTIVITIES)}", str(label_file), int(line_number)
        )

    def read_matrix(name: str, column_count: int) -> np.ndarray:
        file = root / split / f"{name}_{split}.txt"
        values = parse_matrix(read_lines(file), file, column_count)
        if len(values) != len(labels):
            message = f"this file has {len(values)} rows, but {label_file.name} has {len(labels)}"
            raise BadInput(message, str(file), min(len(values), len(labels)) + 1)
        return values

    sensors = {
        name: torch.from_numpy(read_matrix(f"Inertial Signals/{name}", WINDOW_SAMPLE_COUNT))[:, None]
        for name in CHANNELS
    }
    subjects = read_matrix("subject", 1)[:, 0].astype(int).astype(str)
    return Examples(sensors, torch.from_numpy(labels).long() - 1, ACTIVITIES, subjects, line_numbers)
