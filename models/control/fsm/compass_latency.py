"""Measures the latency of a late compass. Steering by one oscillates, which looks like a wheel fault."""

from collections import deque

from hal import trig
from models.control.fsm.drive_filter import DriveFilter

# Latencies, in intervals of about 0.2 s. A shorter one is within the range of the wheels' estimated delay.
_MIN_LATENCY, _MAX_LATENCY = 2, 10
_CHECKPOINT_COUNT = 20
_ERROR_DECAY = 0.9
# The compass is late if the error with a latency is smaller, by this ratio and this many square degrees, than
# both the error without one and the compass's rotation itself.
_MIN_ERROR_RATIO, _MIN_ERROR_MARGIN = 2.0, 80.0


class LatencyEstimator:
    """Compares the compass's rotation in each interval with the wheels' in that and earlier intervals.

    Attributes:
        latency: In intervals; 0 unless the compass is late.
    """

    def __init__(self, drive_filter: DriveFilter) -> None:
        self.latency = 0
        self._drive_filter = drive_filter
        self._checkpoints = deque([drive_filter.create_checkpoint()], maxlen=_CHECKPOINT_COUNT)
        self._turns = deque([0.0] * (_MAX_LATENCY + 1), maxlen=_MAX_LATENCY + 1)  # newest first
        self._squared_errors, self._squared_compass_turn = [0.0] * (_MAX_LATENCY + 1), 0.0
        self._last_bearing: float | None = None

    def add_interval(self, bearing: float) -> None:
        """Process the compass's `bearing` at the end of an interval."""
        checkpoints, checkpoint = self._checkpoints, self._drive_filter.create_checkpoint()
        (left, right), (last_left, last_right) = checkpoint.wheel_rotations, checkpoints[-1].wheel_rotations
        left_gain, right_gain = checkpoints[0].wheel_gains  # recent gains may have absorbed the latency
        checkpoints.append(checkpoint)
        self._turns.appendleft(left_gain * (left - last_left) - right_gain * (right - last_right))
        compass_turn = 0.0 if self._last_bearing is None else trig.wrap(bearing - self._last_bearing)
        self._last_bearing = bearing
        self._squared_compass_turn = self._squared_compass_turn * _ERROR_DECAY + compass_turn * compass_turn
        self._squared_errors = errors = [
            error * _ERROR_DECAY + (compass_turn - turn) * (compass_turn - turn)
            for error, turn in zip(self._squared_errors, self._turns, strict=True)
        ]
        if not self.latency and errors[0] < _MIN_ERROR_MARGIN:
            return
        min_error = min(errors)
        latency = errors.index(min_error)
        if latency < _MIN_LATENCY:
            if errors[self.latency] > min_error + _MIN_ERROR_MARGIN:
                self.latency = 0
        elif (
            min(errors[self.latency], self._squared_compass_turn)
            > _MIN_ERROR_RATIO * min_error + _MIN_ERROR_MARGIN
        ):
            self.latency = latency

    def compute_late_rotation(self) -> tuple[float, float]:
        """Return the rotation that the last sample doesn't show yet, and that estimate's variance."""
        rotation, *turns = 0.0, *self._turns
        for turn in turns[: self.latency]:
            rotation += turn
        uncertainty = max(map(abs, turns[self.latency - 1 : self.latency + 2])) + abs(rotation) / 5
        return rotation, uncertainty * uncertainty

    def roll_back_filter(self) -> None:
        """Undo the measurements of the last `_CHECKPOINT_COUNT` intervals, which a late compass corrupted."""
        self._drive_filter.restore_checkpoint(self._checkpoints[0])
        self.discard_checkpoints()

    def discard_checkpoints(self) -> None:
        """Make the current state the earliest that `roll_back_filter` restores."""
        self._checkpoints.extend([self._drive_filter.create_checkpoint()] * _CHECKPOINT_COUNT)
