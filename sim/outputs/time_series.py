"""A run as columns of numbers, for the plot and the report."""

from array import array
from collections.abc import Mapping
from math import cos, degrees, nan, radians, sin
from typing import Any

import numpy as np

from hal import Car, Tick
from hal.frame import STATUSES
from hal.sensors.camera import BEARING_COUNT, READING_NAMES

_TRUTH_COLUMNS = ("x", "y", "heading", "echo", "clearance", "contact_x", "contact_y")
_COMMON_COLUMNS = (*_TRUTH_COLUMNS, "range", "status", "compass", "left_wheel", "right_wheel", "state")
_NO_CONTACT = (None, None)
_ROWS_PER_BLOCK = 4096
_CAMERA_COLUMNS = {
    f"camera[{READING_NAMES.index(name)}]": "camera" if name == "confidence" else f"camera[{name}]"
    for name in ("confidence", "rgb_weight", "depth_weight")
}


class _NamedColumns:
    """Columns that are created when a name first has a value. A tuple has a column for each item."""

    def __init__(self) -> None:
        self._columns: dict[str, array[float]] = {}

    def add_row(self, row_index: int, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, tuple):
                self.add_row(row_index, {f"{name}[{index}]": item for index, item in enumerate(value)})
            elif value is not None:
                column = self._columns.setdefault(name, array("d"))
                column.extend([nan] * (row_index - len(column)))
                column.append(value)

    def get_columns(self, row_count: int) -> dict[str, np.ndarray]:
        return {
            name: np.concatenate([np.array(column), np.full(row_count - len(column), nan)])
            for name, column in self._columns.items()
        }


class RunTimeSeries:
    """Without ground truth, as on the car, the pose is dead-reckoned from the commands and the compass."""

    def __init__(self, car: Car) -> None:
        self.state_indices: dict[str, int] = {}  # in order of first occurrence
        self.tick_count, self.is_pose_estimated = 0, False
        self.trust_columns = tuple(f"trust_{name}" for name in car.sensor_names)
        self._no_trust = (None,) * len(car.sensor_names)
        self._readings, self._telemetry = _NamedColumns(), _NamedColumns()
        self.car, self._estimated_pose = car, (0.0, 0.0, 0.0)
        self._values = array("f")
        self._pending_rows: list[tuple[Any, ...]] = []

    def add_tick(self, tick: Tick, truth: tuple[Any, ...] | None) -> None:
        _, (_, sonars, compass, _, fresh, readings), wheels, state, trust, telemetry = tick
        distance, status, _ = sonars[fresh]
        truth = truth or (self._estimate_pose(compass, *wheels), nan, nan, None, ())
        pose, echo, clearance, contact = truth[:4]
        truth_values = *pose, echo, clearance, *(contact or _NO_CONTACT)
        state_index = self.state_indices.setdefault(state, len(self.state_indices))
        decision = *wheels, state_index, *(trust or self._no_trust)
        self._pending_rows.append((*truth_values, distance, STATUSES.index(status), compass, *decision))
        if self.car.auxiliary_sensors:
            self._readings.add_row(self.tick_count, readings)
        if telemetry:
            self._telemetry.add_row(self.tick_count, telemetry)
        self.tick_count += 1
        if len(self._pending_rows) == _ROWS_PER_BLOCK:
            self._flush_rows()

    def get_columns(self) -> dict[str, np.ndarray]:
        """Return one value or NaN per tick. `range`, `status` and `echo` refer to that tick's sonar."""
        self._flush_rows()
        names = (*_COMMON_COLUMNS, *self.trust_columns)
        table = np.frombuffer(self._values, dtype=np.float32).reshape(-1, len(names))
        return dict(zip(names, table.T, strict=True))

    def get_reading_columns(self) -> dict[str, np.ndarray]:
        """Return each auxiliary sensor's reading or NaN per tick, by `NAME`, or `NAME[INDEX]` for a tuple.

        The camera's are its confidence, as `camera`, and the gate's weights.
        """
        columns = self._readings.get_columns(self.tick_count)
        return {
            _CAMERA_COLUMNS.get(name, name): values
            for name, values in columns.items()
            if name in _CAMERA_COLUMNS or not name.startswith("camera[")
        }

    def get_profile_columns(self) -> dict[str, np.ndarray]:
        """Return the camera's `profile_age`, and `profile_INDEX`: the free distance along each bearing."""
        columns, first_index = self._readings.get_columns(self.tick_count), len(READING_NAMES)
        indices = {"age": READING_NAMES.index("age")}
        indices |= {str(index): first_index + index for index in range(BEARING_COUNT)}
        return {
            f"profile_{name}": columns[f"camera[{index}]"]
            for name, index in indices.items()
            if f"camera[{index}]" in columns
        }

    def get_telemetry_columns(self) -> dict[str, np.ndarray]:
        """Return each telemetry value or NaN per tick, by name."""
        return self._telemetry.get_columns(self.tick_count)

    def _flush_rows(self) -> None:
        with np.errstate(over="ignore"):
            self._values.frombytes(np.array(self._pending_rows, dtype=np.float32).tobytes())
        self._pending_rows.clear()

    def _estimate_pose(self, compass: float | None, left: float, right: float) -> tuple[float, float, float]:
        self.is_pose_estimated = True
        x, y, heading = self._estimated_pose
        heading = heading if compass is None else compass
        distance_per_tick = self.car.speed * self.car.tick
        forward_distance = distance_per_tick * (left + right) / 2
        heading_change = degrees(distance_per_tick * (left - right) / self.car.track)
        self._estimated_pose = (
            x + forward_distance * sin(radians(heading)),
            y + forward_distance * cos(radians(heading)),
            (heading + heading_change) % 360,
        )
        return x, y, heading
