"""Detects lack of progress, and records recent positions for a retreat."""

from collections import deque

from hal import trig
from models.control.fsm.odometry import Odometry

# Thresholds, in planning cycles during which the car has stayed near one position.
_OSCILLATION_CYCLES, _RETREAT_CYCLES, _STALL_CYCLES = 24, 48, 96
_COURSE_HOLD_CYCLES = 8
_POSITION_HISTORY_LENGTH = 6
_MIN_PROGRESS_RADII = 0.7  # the distance between the recorded positions


class ProgressMonitor:
    def __init__(self, odometry: Odometry, radius: float) -> None:
        self._odometry, self._min_progress_distance = odometry, _MIN_PROGRESS_RADII * radius
        self._position_history = deque([(0.0, 0.0)], maxlen=_POSITION_HISTORY_LENGTH)
        self._last_progress_position = (0.0, 0.0)
        self._cycles_without_progress = 0
        self._retreat_end_distance = -1.0  # the value of `odometry.total_distance`

    def count_cycle(self, is_stopped: bool) -> None:
        odometry, (x, y) = self._odometry, self._last_progress_position
        self._cycles_without_progress = 0 if is_stopped else self._cycles_without_progress + 1
        x, y = odometry.x - x, odometry.y - y
        if x * x + y * y > self._min_progress_distance * self._min_progress_distance:
            self._last_progress_position, self._cycles_without_progress = (odometry.x, odometry.y), 0
            if not self.is_retreating:
                self._position_history.append(self._last_progress_position)
        if self.is_stalled:
            self._retreat_end_distance = -1.0

    @property
    def is_slow(self) -> bool:
        return self._cycles_without_progress > _OSCILLATION_CYCLES

    @property
    def must_hold_course(self) -> bool:
        """Whether to keep the current course, which damps oscillation between two courses."""
        return self.is_slow and self._cycles_without_progress % _COURSE_HOLD_CYCLES != 0

    @property
    def must_retreat(self) -> bool:
        return self._cycles_without_progress == _RETREAT_CYCLES and len(self._position_history) > 2

    @property
    def is_stalled(self) -> bool:
        return self._cycles_without_progress > _STALL_CYCLES

    @property
    def is_retreating(self) -> bool:
        return self._odometry.total_distance < self._retreat_end_distance

    def start_retreat(self) -> float:
        """Start a retreat to the oldest recorded position, and return its course."""
        odometry, (x, y) = self._odometry, self._position_history[0]
        self._retreat_end_distance = odometry.total_distance + self._min_progress_distance * (
            len(self._position_history) - 1
        )
        self._position_history = deque([(x, y)], maxlen=_POSITION_HISTORY_LENGTH)
        return trig.atan2(x - odometry.x, y - odometry.y)
