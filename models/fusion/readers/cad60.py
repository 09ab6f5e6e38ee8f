"""CAD-60: the authors' 907-column feature file, or substitute features computed from the skeleton files."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hal.errors import BadInput
from models.fusion.dataset import DataSet, Examples, concatenate_examples
from models.fusion.readers.fixed_format import parse_matrix, read_lines

FEATURE_COLUMNS = {
    "skeletal": slice(0, 459),
    "skeletal_rgb_hog": slice(459, 651),
    "rgb_hog": slice(651, 683),
    "skeletal_depth_hog": slice(683, 875),
    "depth_hog": slice(875, 907),
}
BODY_PART_JOINTS = {  # joints, numbered from 0 in the files' order
    "right_arm": [5, 6, 12],
    "left_arm": [3, 4, 11],
    "trunk": [0, 1, 2],
    "right_leg": [9, 10, 14],
    "left_leg": [7, 8, 13],
}
FRAME_STRIDE = 10  # three examples a second: adjacent frames are nearly identical
_TORSO_JOINT = 2
# After the frame number: 11 joints of 9 + 1 + 3 + 1 numbers, then 4 joints of 3 + 1.
_POSITION_COLUMNS = np.add.outer([11 + 14 * n for n in range(11)] + [155 + 4 * n for n in range(4)], range(3))
_SKELETON_COLUMN_COUNT = 171
_LABEL_FILE_NAME = "activityLabel.txt"


class Recording(NamedTuple):
    directory: Path  # one for each person
    activity: str


def find_label_files(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"*/{_LABEL_FILE_NAME}"))


def is_feature_file(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb"\W*L\d{10},", file.read(32)))


def read_skeletons(directory: Path) -> DataSet:
    """Read each body part as a sensor: joint positions relative to the torso, and their displacements."""
    recordings = _read_labels(directory)
    classes = tuple(sorted({recording.activity for recording in recordings.values()}))
    parts = []
    for name, recording in recordings.items():
        file = recording.directory / f"{name}.txt"
        frames = parse_matrix(_strip_terminators(read_lines(file)), file, _SKELETON_COLUMN_COUNT, ",")
        joints = frames[::FRAME_STRIDE, _POSITION_COLUMNS]
        features = np.concatenate([(joints - joints[:, [_TORSO_JOINT]])[1:], np.diff(joints, axis=0)], axis=2)
        example_count = len(features)
        parts.append(
            Examples(
                {
                    part: torch.from_numpy(features[:, joint_indexes]).flatten(1)[..., None]
                    for part, joint_indexes in BODY_PART_JOINTS.items()
                },
                torch.full((example_count,), classes.index(recording.activity)),
                classes,
                np.full(example_count, recording.directory.name),
                np.arange(1, example_count + 1) * FRAME_STRIDE + 1,
            )
        )
    return _hold_out_last_person("cad60-skeletons", concatenate_examples(parts), directory)


def read_features(file: Path) -> DataSet:
    """Read the feature file. Activities and people come from the label files in sibling directories."""
    recordings = _read_labels(file.parent)
    classes = tuple(sorted({recording.activity for recording in recordings.values()}))
    cells = [line.partition(",") for line in _strip_terminators(read_lines(file))]
    recordings_by_line = {}
    for line_number, (name, _, numbers) in enumerate(cells, 1):
        if name and (not numbers or name[1:] not in recordings):
            message = (
                f"no {_LABEL_FILE_NAME} lists the recording '{name:.20}'"
                if numbers
                else "this row has no numbers"
            )
            raise BadInput(message, file, line_number)
        if name:
            recordings_by_line[line_number] = recordings[name[1:]]
    values = torch.from_numpy(parse_matrix([numbers for _, _, numbers in cells], file, 907, ","))
    examples = Examples(
        {name: values[:, columns, None] for name, columns in FEATURE_COLUMNS.items()},
        torch.tensor([classes.index(recording.activity) for recording in recordings_by_line.values()]),
        classes,
        np.array([recording.directory.name for recording in recordings_by_line.values()]),
        np.array(list(recordings_by_line)),
    )
    return _hold_out_last_person("cad60", examples, file)


def _hold_out_last_person(name: str, examples: Examples, source_path: Path) -> DataSet:
    people = np.unique(examples.groups).tolist()
    if len(people) < 2:
        raise BadInput("testing on a new person needs the recordings of at least two people", source_path)
    return DataSet(name, *examples.split_by_groups(people[-1:]), source_paths=(source_path,))


def _strip_terminators(lines: list[str]) -> list[str]:
    """Remove each row's trailing comma, and blank the final END line."""
    return ["" if line.strip() == "END" else line.strip().removesuffix(",") for line in lines]


def _read_labels(directory: Path) -> dict[str, Recording]:
    recordings = {}
    for file in find_label_files(directory):
        for line_number, line in enumerate(_strip_terminators(read_lines(file)), 1):
            name, _, activity = line.partition(",")
            if line and not (name.isdigit() and activity):
                raise BadInput("expected a recording's number, a comma and its activity", file, line_number)
            if line:
                recordings[name] = Recording(file.parent, activity.strip())
    if not recordings:
        raise BadInput(
            f"expected CAD-60's directories (data1, data2, ...), each with its {_LABEL_FILE_NAME}",
            directory,
        )
    return recordings
