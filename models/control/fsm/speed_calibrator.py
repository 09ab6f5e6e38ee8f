"""Calibrates the odometry's distance from the rate at which the front sonar's range falls."""

from collections import deque

from hal import Car, Frame, trig
from models.control.fsm.odometry import Odometry

_MAX_BEARING = 10.0  # of a sonar that is used
_SEGMENT_LENGTH, _MAX_SEGMENT_TURN = 0.12, 8.0
_MAX_PING_ERROR = 0.012  # between two pings, beyond what the range of scales explains
_MIN_SCALE, _MAX_SCALE = 0.8, 1.2
# An echo from the side of the beam approaches more slowly than the car drives, and none approaches faster.
# So the scale is near the top of the measured ratios.
_RATIO_COUNT, _RATIO_QUANTILE = 24, 0.75
_PRIOR_WEIGHT = 2  # of a scale of 1, in ratios


class SpeedCalibrator:
    """Sets `odometry.distance_scale`. It assumes that most echoes come from stationary obstacles."""

    def __init__(self, car: Car, odometry: Odometry) -> None:
        self.sonar_index = next(
            (
                car.sonar_names.index(name)
                for name, mount in car.sonars.items()
                if abs(trig.wrap(mount.bearing)) <= _MAX_BEARING
            ),
            None,
        )
        self._odometry = odometry
        self._ratios: deque[float] = deque(maxlen=_RATIO_COUNT)
        # The range and `net_distance` at the last ping. At the segment's start, also the heading.
        self._last_echo, self._segment_start = (0.0, 0.0), (0.0, 0.0, 0.0)

    def discard_ratios(self) -> None:
        """Forget the calibration, which a drifting sonar would have corrupted."""
        if self._ratios:
            self._ratios.clear()
            self._odometry.distance_scale = 1.0

    def add_reading(self, frame: Frame) -> None:
        """Process a frame in which the sonar at `sonar_index` is fresh."""
        if (distance := frame.sonars[frame.fresh].range) is None:
            return
        odometry, (last_range, last_position) = self._odometry, self._last_echo
        position, (start_range, start_position, start_heading) = odometry.net_distance, self._segment_start
        self._last_echo, travel = (distance, position), position - last_position
        if (
            abs(last_range - distance - travel) > _MAX_PING_ERROR + (_MAX_SCALE - 1) * min(travel, 0.1)
            or abs(odometry.heading - start_heading) > _MAX_SEGMENT_TURN
        ):
            self._segment_start = distance, position, odometry.heading
        elif position - start_position > _SEGMENT_LENGTH:
            self._segment_start = distance, position, odometry.heading
            ratio = (start_range - distance) / (position - start_position) * odometry.distance_scale
            if _MIN_SCALE < ratio < _MAX_SCALE:
                self._ratios.append(ratio)
                count = len(self._ratios)
                scale = sorted(self._ratios)[int(_RATIO_QUANTILE * count)]
                odometry.distance_scale = 1 + (scale - 1) * count / (count + _PRIOR_WEIGHT)
