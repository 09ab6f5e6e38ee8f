"""The network's inputs: for each sensor, a window of five sweeps and statistics of earlier readings.

Training builds its examples with this module. Weights are valid only for the inputs that they were trained
on, so a change to the features requires a new weights format version.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from hal import SONARS, TICK, Car, Frame, Setup, trig
from hal.controller import require_sensors
from hal.errors import InvalidValueError
from models.control.argate.comparisons import apply_softsign
from models.control.argate.format1.odometry import Odometry
from models.control.argate.network import quantize_inputs

_WINDOW_SWEEPS, _CHANNEL_COUNT, _STATISTIC_COUNT = 5, 11, 17
INPUT_COUNT = _WINDOW_SWEEPS * _CHANNEL_COUNT + _STATISTIC_COUNT

_SECTOR_COUNT = 24
_SECTOR_ANGLE = 360 / _SECTOR_COUNT
# Observations that differ by more than these aren't compared.
_BEARING_TOLERANCE, _POSITION_TOLERANCE = 22.0, 0.35
_RANGE_TOLERANCE = 0.05
_NO_ECHO_RANGE = 1e3


def compute_proximity(distance: float) -> float:
    """Map `distance` to a proximity: 1 at the sonar's face, and 0 at 4 m or more."""
    return 1 - sqrt(min(distance, 4.0)) / 2


class _Observation(NamedTuple):
    bearing: float
    x: float
    y: float
    total_distance: float
    range: float


class _SonarFeatures:
    def __init__(self, bearing: float) -> None:
        self.bearing, self._bearing_cosine = bearing, trig.cos(bearing)
        self.window = [0.0] * (_WINDOW_SWEEPS * _CHANNEL_COUNT)
        self.observations: list[_Observation | None] = [None] * _SECTOR_COUNT
        self._last_range: float | None = None
        self._last_total_distance = self._last_total_rotation = self._last_range_change = 0.0
        self._distance_since_echo = self._rotation_since_echo = self._pings_since_echo = 0.0
        self._misses_since_echo = self._near_misses_since_echo = 0.0
        # The last run of consecutive echoes: its length, its final proximity, and the rotation that ended it.
        self._echo_run_length = self._run_end_proximity = self._run_end_rotation = 0.0
        self._repeat_count = 0
        # Exponential moving averages.
        self._mean_jump = self._mean_roughness = self._mean_range_offset = 0.0
        self._dropout_rate = self._detection_rate = 0.0
        self._agreement_rate = self._miss_rate = self._extra_echo_rate = 0.0

    def add_reading(
        self,
        distance: float | None,
        is_dropout: bool,
        odometry: Odometry,
        other_sonars: list["_SonarFeatures"],
    ) -> None:
        distance_moved = odometry.total_distance - self._last_total_distance
        rotation = odometry.total_rotation - self._last_total_rotation
        self._last_total_distance = odometry.total_distance
        self._last_total_rotation = odometry.total_rotation
        last_range, self._last_range = self._last_range, distance
        proximity = range_change = jump = agreement = miss = extra_echo = 0.0
        self._repeat_count = self._repeat_count + 1 if distance is not None and distance == last_range else 0
        if distance is None:
            if last_range is not None:
                self._run_end_rotation = rotation
            self._distance_since_echo += distance_moved
            self._rotation_since_echo += rotation
            self._pings_since_echo += 1
        else:
            proximity = self._run_end_proximity = compute_proximity(distance)
            self._distance_since_echo = self._rotation_since_echo = self._pings_since_echo = 0.0
            self._misses_since_echo = self._near_misses_since_echo = self._run_end_rotation = 0.0
            if last_range is not None:
                range_change = distance - last_range + distance_moved * self._bearing_cosine
                jump = apply_softsign(abs(range_change), 0.1)
                if rotation < 3:
                    self._mean_roughness += (
                        apply_softsign(abs(range_change - self._last_range_change), 0.02)
                        - self._mean_roughness
                    ) / 6
            self._echo_run_length = self._echo_run_length + 1 if last_range is not None and jump < 0.5 else 1
            self._last_range_change = range_change
        self._mean_jump += (jump - self._mean_jump) / 6
        self._dropout_rate += (is_dropout - self._dropout_rate) / 8
        self._detection_rate += ((distance is not None) - self._detection_rate) / 32
        if not is_dropout:
            measured_range = _NO_ECHO_RANGE if distance is None else distance
            observation = _Observation(
                odometry.heading + self.bearing,
                odometry.x,
                odometry.y,
                odometry.total_distance,
                measured_range,
            )
            sector = int(observation.bearing // _SECTOR_ANGLE)
            agreement, miss, extra_echo = self._cross_check_observation(
                observation, round(observation.bearing / _SECTOR_ANGLE) % _SECTOR_COUNT, other_sonars
            )
            # Only plausible readings are stored for other sonars' cross-checks.
            if self._mean_jump < 0.45 and not self._repeat_count and measured_range > 0.021:
                self.observations[sector % _SECTOR_COUNT] = observation
                self.observations[(sector + 1) % _SECTOR_COUNT] = observation
        self._agreement_rate += (agreement - self._agreement_rate) / 32
        self._miss_rate += (miss - self._miss_rate) / 32
        self._extra_echo_rate += (extra_echo - self._extra_echo_rate) / 32
        self.window[:_CHANNEL_COUNT] = ()
        self.window += (
            *(
                distance is not None,
                is_dropout,
                proximity,
                jump,
                apply_softsign(range_change, 0.02),
                self._repeat_count > 0,
            ),
            *(
                agreement,
                miss,
                extra_echo,
                apply_softsign(distance_moved, 0.03),
                apply_softsign(rotation, 8),
            ),
        )

    def _cross_check_observation(
        self, observation: _Observation, sector: int, other_sonars: list["_SonarFeatures"]
    ) -> tuple[float, float, float]:
        """Compare `observation` with the recent observations of `sector` by `other_sonars`.

        Return three scores from 0 to 1: it agrees with an echo, misses an echo, or has a nearer echo.
        """
        agreement = miss = extra_echo = 0.0
        bearing, x, y, total_distance, measured_range = observation
        for other_sonar in other_sonars:
            reference = other_sonar.observations[sector]
            if (
                reference is None
                or (distance_since := total_distance - reference.total_distance) > _POSITION_TOLERANCE
            ):
                continue
            if measured_range == reference.range == _NO_ECHO_RANGE:
                continue
            similarity = (1 - abs(trig.wrap(bearing - reference.bearing)) / _BEARING_TOLERANCE) * (
                1 - distance_since / _POSITION_TOLERANCE
            )
            if similarity <= 0:
                continue
            expected_range = (
                reference.range
                - (x - reference.x) * trig.sin(bearing)
                - (y - reference.y) * trig.cos(bearing)
            )
            range_error = measured_range - expected_range
            if abs(range_error) < 0.4:
                self._mean_range_offset += (range_error - self._mean_range_offset) * similarity / 4
            if abs(range_error) < _RANGE_TOLERANCE:
                agreement = max(agreement, similarity)
            elif range_error < 0:
                extra_echo = max(extra_echo, similarity)
            elif expected_range > 0:
                miss = max(miss, similarity)
                self._misses_since_echo += similarity
                self._near_misses_since_echo += similarity if expected_range < 0.9 else 0.0
        return agreement, miss, extra_echo

    def build_inputs(self) -> list[float]:
        return [
            *self.window,
            *(
                apply_softsign(self._distance_since_echo, 0.6),
                apply_softsign(self._rotation_since_echo, 200),
                apply_softsign(self._pings_since_echo, 20),
            ),
            *(
                apply_softsign(self._misses_since_echo, 3),
                apply_softsign(self._near_misses_since_echo, 1.5),
            ),
            *(
                apply_softsign(self._echo_run_length, 4),
                self._run_end_proximity,
                apply_softsign(self._run_end_rotation, 4),
                apply_softsign(self._repeat_count, 3),
            ),
            *(
                self._mean_jump,
                self._mean_roughness,
                self._dropout_rate,
                self._detection_rate,
                apply_softsign(self._mean_range_offset, 0.08),
            ),
            *(
                apply_softsign(self._agreement_rate, 0.1),
                apply_softsign(self._miss_rate, 0.1),
                apply_softsign(self._extra_echo_rate, 0.1),
            ),
        ]


class _CompassFeatures:
    def __init__(self, goal_heading: float) -> None:
        self.window = [0.0] * (_WINDOW_SWEEPS * _CHANNEL_COUNT)
        self._goal_heading = goal_heading
        self._last_heading: float | None = None
        self._last_wheel_rotations = (0.0, 0.0)
        self._mean_field_gauss = self._mean_slip_magnitude = self._mean_slip = self._unchanged_sweeps = 0.0

    def add_reading(self, frame: Frame, odometry: Odometry) -> None:
        left = odometry.wheel_rotations[0] - self._last_wheel_rotations[0]
        right = odometry.wheel_rotations[1] - self._last_wheel_rotations[1]
        self._last_wheel_rotations = odometry.wheel_rotations
        last_heading, self._last_heading = self._last_heading, frame.heading
        turn = slip = error = field_change = 0.0
        if frame.heading is not None:
            error = trig.wrap(frame.heading - self._goal_heading - odometry.heading)
            if frame.field:
                self._mean_field_gauss = self._mean_field_gauss or frame.field
                field_change = frame.field / self._mean_field_gauss - 1
                self._mean_field_gauss += (frame.field - self._mean_field_gauss) / 200
            if last_heading is not None:
                turn = trig.wrap(frame.heading - last_heading)
                slip = turn - left * odometry.wheel_gains[0] + right * odometry.wheel_gains[1]
                self._unchanged_sweeps = self._unchanged_sweeps + 1 if turn == 0 else 0.0
        self._mean_slip_magnitude += (apply_softsign(abs(slip), 4) - self._mean_slip_magnitude) / 16
        self._mean_slip += (slip - self._mean_slip) / 16
        self.window[:_CHANNEL_COUNT] = ()
        self.window += (
            *(
                frame.heading is None,
                apply_softsign(turn, 8),
                apply_softsign(abs(slip), 4),
                apply_softsign(abs(error), 6),
            ),
            *(
                apply_softsign(error, 6),
                apply_softsign(abs(field_change), 0.1),
                apply_softsign(left, 10),
                apply_softsign(right, 10),
            ),
            *(apply_softsign(abs(left - right), 8), trig.sin(odometry.heading), trig.cos(odometry.heading)),
        )

    def build_inputs(self) -> list[float]:
        statistics = [
            self._mean_slip_magnitude,
            apply_softsign(abs(self._mean_slip), 1),
            apply_softsign(self._unchanged_sweeps, 3),
        ]
        return self.window + statistics + [0.0] * (_STATISTIC_COUNT - len(statistics))


def validate_network_car(car: Car) -> None:
    """Raise InvalidValueError unless `car` has the sensors and the timing that the features assume."""
    require_sensors(car, ["compass"], "argate's network of format 1")
    if car.ping_order != SONARS or car.tick != TICK:
        raise InvalidValueError(
            f"argate's network of format 1 needs the ping order {', '.join(SONARS)} and a tick of "
            f"{TICK:g} s, and this car has {', '.join(car.ping_order)} and {car.tick:g} s; the default "
            "weights fit any car"
        )


class FeatureExtractor:
    """Pass each frame to `add_frame`, and each command to `odometry.record_command`."""

    def __init__(self, setup: Setup) -> None:
        car, self.odometry = setup.car, Odometry(setup)
        self._sonars = [
            _SonarFeatures(car.sonars[name].bearing if name in car.sonars else 0.0) for name in SONARS
        ]
        self._other_sonars = [
            [other_sonar for other_sonar in self._sonars if other_sonar is not sonar]
            for sonar in self._sonars
        ]
        self._compass = _CompassFeatures(setup.goal_heading)

    def add_frame(self, frame: Frame) -> bool:
        """Update the features from `frame`. Return True if it ends a sweep."""
        sonar_index, odometry = frame.fresh, self.odometry
        odometry.update_pose(frame)
        distance, status, _ = frame.sonars[sonar_index]
        self._sonars[sonar_index].add_reading(
            distance, status not in ("ok", "no_echo"), odometry, self._other_sonars[sonar_index]
        )
        if sweep_ended := sonar_index == len(SONARS) - 1:
            self._compass.add_reading(frame, odometry)
        return sweep_ended

    def build_inputs(self) -> np.ndarray:
        """Return an array of shape (sensors, INPUT_COUNT), of integers from -INPUT_SCALE to INPUT_SCALE."""
        rows = [*(sonar.build_inputs() for sonar in self._sonars), self._compass.build_inputs()]
        return quantize_inputs(rows)
