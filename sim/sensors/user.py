"""Runs the model and the decoder of a user-defined sensor. Its faults change the decoded reading."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from hal import Car
from hal.errors import InvalidValueError
from hal.sensors import Sensor
from hal.sensors.user import decode_user_signal, encode_user_signal
from sim.scenario import Scenario
from sim.sensors.model import ChannelScale, SensorModel
from sim.world.chassis import Pose
from sim.world.physics import PhysicsWorld
from sim.world.shapes import compute_unit_vector
from sonarbench_common.isolation import call_sensor_with_timeout
from sonarbench_common.user_sensor import UserSensor

MAX_RAY_LENGTH = 100.0


class SensorWorld:
    """The argument of a user-defined sensor's `simulate_signal`: the truth at the start of the tick.

    Attributes:
        car: The car's description.
        random: This sensor's own generator, seeded from the scenario's seed.
    """

    def __init__(self, world: PhysicsWorld, car: Car, random: Random) -> None:
        self._world, self.car, self.random = world, car, random

    @property
    def time(self) -> float:
        """Seconds since the start of the run."""
        return self._world.time

    @property
    def pose(self) -> Pose:
        """The car's true `x`, `y` and `heading`."""
        return self._world.pose

    def cast_ray(
        self, bearing: float = 0.0, at: tuple[float, float] = (0.0, 0.0), max_range: float = 10.0
    ) -> float | None:
        """Measure the distance to the first obstacle along a ray. The car's body doesn't stop the ray.

        Args:
            bearing: Degrees clockwise from straight ahead.
            at: The ray's origin, to the right of the car's centre and ahead of it.
            max_range: The ray's length, up to 100 m.

        Returns:
            The distance from `at`, or None if there is no obstacle within `max_range`.

        Raises:
            ValueError: An argument isn't finite, or is out of range.
        """
        right, ahead = at
        if not (math.isfinite(bearing) and math.hypot(right, ahead) <= MAX_RAY_LENGTH >= max_range > 0):
            raise ValueError(
                f"cast_ray needs a finite bearing, and `at` and a positive `max_range` within "
                f"{MAX_RAY_LENGTH:g} m, not {bearing}, {at} and {max_range}"
            )
        x, y, heading = self._world.pose
        east, north = compute_unit_vector(heading)
        x, y = x + right * north + ahead * east, y - right * east + ahead * north
        hit = self._world.cast_ray(x, y, *compute_unit_vector(heading + bearing), max_range)
        return hit.distance if hit else None


class UserSensorModel(SensorModel):
    """Raises BadInput if the sensor's class can't be used, and SensorError if its code fails."""

    def __init__(self, sensor: Sensor, scenario: Scenario, world: PhysicsWorld) -> None:
        super().__init__(sensor, scenario, world)
        car = scenario.car.model
        load = partial(UserSensor, sensor.name, sensor.config, car.directory, "simulate_signal")
        try:
            user_sensor = call_sensor_with_timeout(sensor.name, load, is_loading=True)
        except InvalidValueError as error:
            raise scenario.locate_car_error(error) from None
        self._simulate_signal = partial(user_sensor.simulate_signal, SensorWorld(world, car, self.random))
        low, high = user_sensor.limits
        self.scale = ChannelScale(low, high, (high - low) / 100, (high - low) / 20, (high - low) / 200)
        self._last_signal = encode_user_signal(0.0)  # gives a faulty reading its type and length

    def simulate_signal(self) -> bytes | None:
        signal = call_sensor_with_timeout(self.sensor.name, self._simulate_signal)
        self._last_signal = signal or self._last_signal
        return signal

    def decode_signal(self, signal: bytes | None) -> Any:
        return None if signal is None else decode_user_signal(signal)

    def encode_reading(self, signal: bytes | None, reading: float) -> bytes:
        template = self.decode_signal(signal or self._last_signal)
        return _encode_items(template, lambda item: _convert_like(item, reading))

    def map_reading(self, signal: bytes | None, function: Callable[[float], float]) -> bytes | None:
        return signal and _encode_items(
            self.decode_signal(signal),
            lambda item: None if item is None else _convert_like(item, function(item)),
        )


def _encode_items(reading: Any, convert_item: Callable[[Any], float | None]) -> bytes:
    is_tuple = isinstance(reading, tuple)
    return encode_user_signal(tuple(map(convert_item, reading)) if is_tuple else convert_item(reading))


def _convert_like(template: float | None, value: float) -> float:
    """Return `value` as a Boolean or an integer if `template` is one."""
    if isinstance(template, bool):
        return value >= 0.5
    return round(value) if isinstance(template, int) and abs(value) < 2**63 else float(value)
