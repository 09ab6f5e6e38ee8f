"""UCI's Wall-Following Robot Navigation set: a ring of sonars, and the move that the robot made."""

import re
from dataclasses import replace
from pathlib import Path

from hal.errors import BadInput
from models.fusion.dataset import DataSet
from models.fusion.readers.columns import TableColumns
from models.fusion.readers.custom import build_data_set
from models.fusion.readers.description import Description

_SECTOR_NAMES = ["front", "left", "right", "back"]
_SENSOR_NAMES_BY_COUNT = {
    "24": [f"us{number}" for number in range(1, 25)],
    "4": _SECTOR_NAMES,
    "2": _SECTOR_NAMES[:2],
}
_FILE_NAME_PATTERN = re.compile(r"sensor_readings_(24|4|2)\.(data|csv)", re.IGNORECASE)
WINDOW_SAMPLE_COUNT = 4  # under half a second


def find_data_file(path: Path) -> Path | None:
    """Return `path` if it is a data file, the 24-sonar file if it is a directory, or else None."""
    file = path / "sensor_readings_24.data" if path.is_dir() else path
    return file if file.is_file() and _FILE_NAME_PATTERN.fullmatch(file.name) else None


def read_wall_following(file: Path) -> DataSet:
    """Read `file`. The last quarter of the rows, about the fourth lap, is the test split."""
    sensor_names = _SENSOR_NAMES_BY_COUNT[file.stem.rpartition("_")[2]]
    columns = TableColumns(file)
    if (column_count := columns.head.column_count) != len(sensor_names) + 1:
        message = f"this row has {column_count} cells; expected {len(sensor_names)} ranges and a class"
        raise BadInput(message, file, columns.head.line_numbers[0])
    description = Description.model_validate(
        {
            "sensors": {name: number for number, name in enumerate(sensor_names, 1)},
            "target": {"class": column_count},
            "window": WINDOW_SAMPLE_COUNT,
            "test_share": 0.25,
        }
    )
    return replace(build_data_set(description, [columns]), name="wall-following")
