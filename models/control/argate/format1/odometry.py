"""The pose estimate from which the features of format 1 are computed.

It is part of that format: a change to any value invalidates stored weights and checkpoints.
"""

from collections import deque

from hal import STOP, TICK, Frame, Setup, Wheels, trig

_SAMPLE_PERIOD_TICKS, _CHECKPOINT_INTERVAL_SAMPLES, _GAIN_HISTORY_LENGTH = 3, 15, 7
_INITIAL_COVARIANCE = (1.0, 0.0, 0.0, 0.02 * 0.02, 0.0, 0.02 * 0.02)
_FROZEN_TOLERANCE, _STEADY_TOLERANCE, _MAX_MEAN_SQUARED_ERROR = 0.7, 6.0, 9.0

_Pair = tuple[float, float]
_Checkpoint = tuple[float, _Pair, _Pair]  # `heading`, `wheel_gains` and `wheel_rotations`


class Odometry:
    """Dead reckoning from the commands. A Kalman filter corrects the heading and gains from the compass."""

    def __init__(self, setup: Setup) -> None:
        self.x = self.y = self.heading = self.total_distance = self.total_rotation = self._turn_rate = 0.0
        self.wheel_gains, self.wheel_rotations, self._wheel_speeds = (1.0, 1.0), (0.0, 0.0), (0.0, 0.0)
        self._car, self._goal_heading, self._commands = setup.car, setup.goal_heading, (STOP, STOP)
        self._fault: str | None = "silent"
        self._last_sample: tuple[float | None, float | None] = (None, None)
        self._unchanged_ticks = self._missing_ticks = self._sample_count = 0
        self._is_initialized = self._is_recurring_fault = False
        self._offset = self._fault_time = 0.0
        self._recovery_time = -1e9
        self._gain_history = deque([self.wheel_gains] * _GAIN_HISTORY_LENGTH, maxlen=_GAIN_HISTORY_LENGTH)
        self._steady_error_state = (0.0, 0, 0.0)  # the mean error, sample count and initial `total_rotation`
        self._reset_filter(0.0, 0.0)

    def record_command(self, wheels: Wheels) -> None:
        self._commands = self._commands[1], wheels

    def update_pose(self, frame: Frame) -> None:
        self._integrate_tick()
        if frame.heading is None:
            self._missing_ticks += 1
            if self._missing_ticks > 5 * _SAMPLE_PERIOD_TICKS and not self._fault:
                self._record_fault("silent", frame.time)
            return
        sample, self._missing_ticks = (frame.heading, frame.field), 0
        self._unchanged_ticks += 1
        if sample == self._last_sample and self._unchanged_ticks < _SAMPLE_PERIOD_TICKS:
            return
        self._last_sample, self._unchanged_ticks = sample, 0
        bearing, field = round(trig.wrap(frame.heading - self._goal_heading), 2), frame.field or 0.0
        error = trig.wrap(bearing + self._turn_rate * (TICK / 2) - self.heading)
        if self._fault:
            self._attempt_recovery(bearing, error, field, frame.time)
        elif fault := self._detect_fault(bearing, error := trig.wrap(error - self._offset), field):
            self._record_fault(fault, frame.time)
        else:
            self._apply_measurement(error)
            self._mean_field += (field - self._mean_field) / 100
            self._sample_count += 1
            if (
                self._sample_count % _CHECKPOINT_INTERVAL_SAMPLES == 0
                and self._mean_squared_error < _MAX_MEAN_SQUARED_ERROR / 4
            ):
                self._checkpoints.append(self._create_checkpoint())
                self._gain_history.append(self.wheel_gains)

    def _integrate_tick(self) -> None:
        car = self._car
        lag_ratio = TICK / max(car.lag, 1e-4)
        decay = 1 / (1 + lag_ratio * (1 + lag_ratio / 2 * (1 + lag_ratio / 3)))
        left, right = (command if abs(command) >= car.dead_band else 0.0 for command in self._commands[0])
        left_error, right_error = self._wheel_speeds[0] - left, self._wheel_speeds[1] - right
        if abs(left_error) + abs(right_error) < 1e-6:
            left_error = right_error = 0.0
        self._wheel_speeds = left + left_error * decay, right + right_error * decay
        mean_decay, rotation = (1 - decay) / lag_ratio, car.speed / car.track * 57.29577951308232 * TICK
        left, right = left + left_error * mean_decay, right + right_error * mean_decay
        left_rotation, right_rotation = self.wheel_rotations
        self.wheel_rotations = left_rotation + left * rotation, right_rotation + right * rotation
        left, right = left * self.wheel_gains[0], right * self.wheel_gains[1]
        turn, distance = (left - right) * rotation, (left + right) * (car.speed * TICK / 2)
        self.x += distance * trig.sin(self.heading + turn / 2)
        self.y += distance * trig.cos(self.heading + turn / 2)
        self.heading += turn
        self._turn_rate = turn / TICK
        self.total_distance += abs(distance)
        self.total_rotation += abs(turn)

    def _reset_filter(self, bearing: float, field: float) -> None:
        # The upper triangle of the covariance of (heading, left gain, right gain).
        self._covariance, self._last_wheel_rotations = _INITIAL_COVARIANCE, self.wheel_rotations
        self._mean_field = field
        self._mean_squared_error = self._last_error = self._last_outlier_error = 0.0
        self._last_compass_change = bearing, self._create_checkpoint()
        self._checkpoints = deque([self._create_checkpoint()] * 2, maxlen=2)

    def _apply_measurement(self, error: float) -> None:
        left = self.wheel_rotations[0] - self._last_wheel_rotations[0]
        right = self._last_wheel_rotations[1] - self.wheel_rotations[1]
        self._last_wheel_rotations = self.wheel_rotations
        hh, hl, hr, ll, lr, rr = self._covariance
        timing_std, slip_std = self._turn_rate * 0.012, (left + right) * 0.02
        variance = 0.25 + timing_std * timing_std
        outlier_error = error if error * error > 6.25 * (hh + variance) else 0.0
        gain_std = 0.12 if outlier_error * self._last_outlier_error > 0 else 0.001
        ll, rr = min(ll + gain_std * gain_std, 0.1), min(rr + gain_std * gain_std, 0.1)
        hh += left * hl + right * hr
        hl, hr = hl + left * ll + right * lr, hr + left * lr + right * rr
        hh += left * hl + right * hr + slip_std * slip_std + 0.001
        total = hh + variance
        self.heading += hh / total * error
        left, right = self.wheel_gains[0] + hl / total * error, self.wheel_gains[1] + hr / total * error
        excess_gain, residual = max(left - 1.08, right - 1.08, 0.0), variance / total
        self.wheel_gains = max(left - excess_gain, 0.0), max(right - excess_gain, 0.0)
        ll, lr, rr = ll - hl * hl / total, lr - hl * hr / total, rr - hr * hr / total
        self._covariance = hh * residual, hl * residual, hr * residual, ll, lr, rr
        self._last_error, self._last_outlier_error = error * residual, outlier_error

    def _create_checkpoint(self) -> _Checkpoint:
        return self.heading, self.wheel_gains, self.wheel_rotations

    def _predict_heading(self, checkpoint: _Checkpoint) -> float:
        heading, (left_gain, right_gain), (left, right) = checkpoint
        left, right = self.wheel_rotations[0] - left, self.wheel_rotations[1] - right
        return heading + left_gain * left - right_gain * right

    def _detect_fault(self, bearing: float, error: float, field: float) -> str | None:
        if abs(error - self._last_error) > 14 or abs(field - self._mean_field) > 0.15 * self._mean_field:
            return "step"
        last_bearing, checkpoint = self._last_compass_change
        if abs(trig.wrap(bearing - last_bearing)) > _FROZEN_TOLERANCE:
            self._last_compass_change = bearing, self._create_checkpoint()
        elif abs(self._predict_heading(checkpoint) - checkpoint[0]) > 10:
            return "frozen"
        elif self._sample_count % _CHECKPOINT_INTERVAL_SAMPLES == 0 and abs(error) < _FROZEN_TOLERANCE:
            self._last_compass_change = last_bearing, self._create_checkpoint()
        squared_error = min(error * error, 4 * _MAX_MEAN_SQUARED_ERROR)
        self._mean_squared_error += (squared_error - self._mean_squared_error) / 16
        return "erratic" if self._mean_squared_error > _MAX_MEAN_SQUARED_ERROR else None

    def _record_fault(self, fault: str, time: float) -> None:
        if fault in ("frozen", "erratic"):  # detected late, so undo the corrections since its onset
            checkpoint = self._last_compass_change[1] if fault == "frozen" else self._checkpoints[0]
            self.heading = self._predict_heading(checkpoint)
        sorted_gains = sorted(self._gain_history, key=lambda gains: gains[0] - gains[1])
        self.wheel_gains = sorted_gains[_GAIN_HISTORY_LENGTH // 2]
        self._fault, self._fault_time, self._is_recurring_fault = fault, time, time - self._recovery_time < 10
        self._steady_error_state = (0.0, 0, self.total_rotation)

    def _attempt_recovery(self, bearing: float, error: float, field: float, time: float) -> None:
        mean_error, count, start_rotation = self._steady_error_state
        is_starting = not self._is_initialized and not self.total_rotation
        if not count or abs(trig.wrap(error - mean_error)) > _STEADY_TOLERANCE * (3 if is_starting else 1):
            mean_error, count, start_rotation = error, 0, self.total_rotation
        mean_error, count = mean_error + trig.wrap(error - mean_error) / (count + 1), count + 1
        self._steady_error_state = mean_error, count, start_rotation
        is_suspect = self._is_recurring_fault or self._fault in ("frozen", "erratic")
        if count < (4 if is_starting else 12) or (is_suspect and self.total_rotation - start_rotation < 30):
            return
        mean_error, is_step = trig.wrap(mean_error), self._fault == "step" and time - self._fault_time < 3
        if abs(mean_error) < _STEADY_TOLERANCE or not (is_step or self._offset):
            self._offset = 0.0
        elif is_step:
            self._offset = mean_error
        self.heading += trig.wrap(mean_error - self._offset)
        self._fault, self._is_initialized, self._recovery_time = None, True, -1e9 if is_starting else time
        self._reset_filter(bearing, field)
