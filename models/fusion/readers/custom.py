"""Reader for custom CSV or NPZ files with a YAML description."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hal.errors import BadInput, InvalidValueError
from models.fusion.dataset import DataSet, Examples, concatenate_examples
from models.fusion.readers.columns import ColumnSource, has_column, open_columns
from models.fusion.readers.description import Description
from models.fusion.readers.recording import (
    Recording,
    attach_key_to_errors,
    group_into_recordings,
    read_recording,
)
from models.fusion.readers.table_cells import FAILED, normalize_label
from models.fusion.readers.timeline import encode_groups
from models.fusion.readers.windows import build_windows, compute_test_mask
from sonarbench_common.schema import validate_document
from sonarbench_common.yaml import Document, read_yaml

MAX_CLASSES = 1000


def read_custom_data(
    description_path: Path, data_path: Path | None = None, require_targets: bool = True
) -> DataSet:
    """Read the files in the description's `data` key.

    Without that key, read `data_path`, or else the CSV or NPZ file with the stem of `description_path`.
    """
    document = read_yaml(description_path)
    description = validate_document(Description, document)
    sibling_path = next(
        (path for path in map(description_path.with_suffix, (".csv", ".npz")) if path.exists()), None
    )
    paths = [description_path.parent / name for name in description.data] or [
        data_path or sibling_path or description_path.with_suffix(".csv")
    ]
    try:
        if data_path and data_path.resolve() not in [path.resolve() for path in paths]:
            raise InvalidValueError(f"the listed files don't include {data_path.name}", ("data",))
        if len({path.resolve() for path in paths}) < len(paths):
            raise InvalidValueError("a file is listed twice", ("data",))
        data = build_data_set(description, [open_columns(path) for path in paths], require_targets)
    except InvalidValueError as error:
        raise document.locate_error(error) from None
    return replace(data, source_paths=(description_path, *paths))


def read_with_stored_description(path: Path, stored_description: dict[str, Any]) -> DataSet:
    """Read a file in the format of a model's training data. Rows not trained on form the test split."""
    description = validate_document(
        Description, Document(stored_description["keys"], "the weights' description of their data")
    )
    columns, is_training_file = (
        open_columns(path),
        stored_description["files"].get(_compute_file_digest(path)),
    )
    try:
        if is_training_file is not None and len(stored_description["files"]) == 1:
            return build_data_set(description, [columns])
        if description.group is not None and not has_column(columns, description.group):
            description = description.model_copy(update={"group": None})
        rows, is_session_start, _ = _read_rows(description, [[columns]], require_targets=False)
        training_mask = np.isin(rows.groups, stored_description["trained"]) | (description.group is None)
        return build_windows(
            description, rows, is_session_start, ~(training_mask & bool(is_training_file)), (path,)
        )
    except InvalidValueError as error:
        raise BadInput(error.message, path) from None


def build_data_set(
    description: Description, files: Sequence[ColumnSource], require_targets: bool = True
) -> DataSet:
    file_lists = group_into_recordings(description, files)
    rows, is_session_start, row_counts = _read_rows(description, file_lists, require_targets)
    test_mask = compute_test_mask(description, rows.groups)
    data = build_windows(description, rows, is_session_start, test_mask, tuple(file.path for file in files))
    test_masks = np.split(test_mask, np.cumsum(row_counts)[:-1])
    stored_description = {
        "keys": description.serialize(),
        "files": {
            _compute_file_digest(file.path): not recording_mask.all()
            for file_list, recording_mask in zip(file_lists, test_masks, strict=True)
            for file in file_list
        },
        "trained": sorted(set(data.train.groups)),
    }
    return replace(data, description=stored_description)


def _read_rows(
    description: Description, file_lists: Sequence[Sequence[ColumnSource]], require_targets: bool
) -> tuple[Examples, np.ndarray, list[int]]:
    """Return an example for each row, whether each starts a session, and each recording's row count."""
    recordings = [read_recording(description, files, require_targets) for files in file_lists]
    row_counts = [len(recording.line_numbers) for recording in recordings]
    with attach_key_to_errors("target"):
        targets = np.concatenate([_take_targets(description, recording) for recording in recordings])
        classes: tuple[str, ...] = ()
        if description.target.label is not None:
            names, codes = encode_groups(targets)
            classes = tuple(sorted(filter(None, names), key=_get_natural_sort_key))
            if len(classes) > MAX_CLASSES:
                raise InvalidValueError(
                    f"{len(classes):,} classes exceed the limit of {MAX_CLASSES:,}; is the target numeric?"
                )
            targets = np.array([classes.index(name) if name else -1 for name in names])[codes]
    parts = []
    for recording, part_targets in zip(recordings, torch.from_numpy(targets).split(row_counts), strict=True):
        # Without a group column, each of several recordings is a group.
        default_group = normalize_label(recording.path.stem) if len(recordings) > 1 else ""
        groups = (
            np.array([default_group], object).repeat(len(part_targets))
            if recording.groups is None
            else recording.groups
        )
        sensors = _take_sensors(description, recording)
        parts.append(Examples(sensors, part_targets, classes, groups, recording.line_numbers))
        if parts[-1].shapes != parts[0].shapes:
            raise BadInput(
                f"its sensors' shapes differ from those in {recordings[0].path.name}", recording.path
            )
    is_session_start = np.concatenate([recording.is_session_start for recording in recordings])
    return concatenate_examples(parts) if len(parts) > 1 else parts[0], is_session_start, row_counts


def _take_sensors(description: Description, recording: Recording) -> dict[str, torch.Tensor]:
    """Move the columns out of `recording`, so that they are in memory only once."""
    sensors, use_counts = {}, Counter(description.sensor_columns)
    for name, columns in description.sensors.items():
        if len({recording.columns[column].shape[2] for column in columns}) > 1:
            raise InvalidValueError("its arrays differ in their number of samples", ("sensors", name))
        readings = np.concatenate([recording.columns[column] for column in columns], 1)
        readings[readings == FAILED] = np.nan
        sensors[name] = torch.from_numpy(readings)
        use_counts.subtract(columns)
        for column in {column for column in columns if not use_counts[column]}:
            del recording.columns[column]
    return sensors


def _take_targets(description: Description, recording: Recording) -> np.ndarray:
    column, is_numeric = description.target.column, description.target.label is None
    if column not in recording.columns:
        return np.array([np.nan] if is_numeric else [""], float if is_numeric else object).repeat(
            len(recording.line_numbers)
        )
    values = recording.columns.pop(column)
    if not is_numeric:
        return values
    if values.shape[1:] != (1, 1):
        raise InvalidValueError(f"'{column}' must have one value in each row")
    return values[:, 0, 0].astype(float)


def _get_natural_sort_key(label: str) -> list[str]:
    """Return a key that orders digit sequences numerically: 2 before 10."""
    return [part.zfill(20) for part in re.split(r"(\d+)", label)]


def _compute_file_digest(path: Path) -> str:
    with path.open("rb") as source:
        return hashlib.file_digest(source, "sha256").hexdigest()[:16]
