"""A frame as a flat vector. `sim.gym` and an exported policy share it, so both get the same observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hal import Frame, Setup, Wheels, trig
from hal.sensors import SENSOR_KINDS

MAX_RANGE = 4.0  # also the range of a sonar without an echo
MAX_READING = 1e6  # an auxiliary sensor's values are clipped to this magnitude


class ObservationEncoder:
    """Encodes the frames of one run. See docs/gym.md for the vector's elements.

    Args:
        setup: The goal heading and the car.
        reading_sizes: The number of values in each user-defined sensor's reading, by name; 1 by default.

    Attributes:
        bounds: Each element's minimum and maximum, by name and in order.
    """

    def __init__(self, setup: Setup, reading_sizes: Mapping[str, int] = {}) -> None:
        car = setup.car
        self._goal_heading, self._has_compass = setup.goal_heading, car.compass is not None
        self._sonar_indices = [index for index, name in enumerate(car.sonar_names) if name in car.sonars]
        self._reading_sizes = {
            sensor.name: reading_sizes.get(sensor.name, SENSOR_KINDS[sensor.kind].reading_size)
            for sensor in car.auxiliary_sensors
        }
        self._previous_counts = {
            sensor.name: 0
            for sensor in car.auxiliary_sensors
            if SENSOR_KINDS[sensor.kind].quantity == "counter"
        }
        self.bounds: dict[str, tuple[float, float]] = {}
        for name in (car.sonar_names[index] for index in self._sonar_indices):
            self.bounds |= {
                f"{name}.range": (0, MAX_RANGE),
                f"{name}.ok": (0, 1),
                f"{name}.responding": (0, 1),
            }
        if self._has_compass:
            self.bounds |= {"compass.goal_sin": (-1, 1), "compass.goal_cos": (-1, 1), "compass.ok": (0, 1)}
        for name, size in self._reading_sizes.items():
            self.bounds |= {f"{name}.{index}": (-MAX_READING, MAX_READING) for index in range(size)}
            self.bounds[f"{name}.ok"] = (0, 1)
        self.bounds |= {"left_wheel": (-1, 1), "right_wheel": (-1, 1)}

    def encode_frame(self, frame: Frame, previous_command: Wheels) -> np.ndarray:
        """Return the observation of `frame`.

        Args:
            frame: The latest frame. An encoder's value is its change since the previous call.
            previous_command: The command of the previous tick, or `hal.STOP` at the first.

        Returns:
            A new float32 vector, in the order of `bounds`.

        Raises:
            ValueError: A user-defined sensor's reading doesn't have the size in `reading_sizes`.
        """
        values: list[float] = []
        sonars = frame.sonars
        for index in self._sonar_indices:
            distance, status, _ = sonars[index]
            if distance is None:
                values += MAX_RANGE, 0.0, float(status == "no_echo")
            else:
                values += distance if distance < MAX_RANGE else MAX_RANGE, 1.0, 1.0
        if frame.heading is not None:
            error = self._goal_heading - frame.heading
            values += trig.sin(error), trig.cos(error), 1.0
        elif self._has_compass:
            values += 0.0, 0.0, 0.0
        for name, size in self._reading_sizes.items():
            values += self._encode_reading(name, size, frame.sensors[name])
        values += previous_command
        return np.array(values, np.float32)

    def _encode_reading(self, name: str, size: int, reading: Any) -> list[float]:
        if reading is None:
            return [0.0] * (size + 1)
        if name in self._previous_counts:
            reading, self._previous_counts[name] = reading - self._previous_counts[name], reading
        items = reading if isinstance(reading, tuple) else (reading,)
        if len(items) != size:
            raise ValueError(f"the reading of {name} has {len(items)} values, but the observation has {size}")
        return [
            *(min(max(item or 0.0, -MAX_READING), MAX_READING) for item in items),
            float(None not in items),
        ]
