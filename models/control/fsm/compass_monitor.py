"""Compares the compass with the odometry: measures its noise, and detects its faults and their end."""

from math import ceil, copysign, sqrt

from hal import Frame, trig
from models.control.fsm.compass_latency import LatencyEstimator
from models.control.fsm.drive_filter import DriveFilter
from models.control.fsm.odometry import Odometry

_SAMPLE_PERIOD = 1 / 15  # seconds between compass samples
# Wheel slip limits the heading's accuracy more than a little noise does. So after the first metre, the filter
# gets one sample in each interval from a compass below this variance, unless a sample's error is large.
_INTERVAL, _MAX_SKIPPED_VARIANCE, _MAX_SKIPPED_SQUARED_ERROR, _MIN_SKIPPING_DISTANCE = 0.17, 3.0, 16.0, 1.0
_SILENCE_TIMEOUT_SAMPLES, _REPEAT_TIMEOUT_SAMPLES = 5, 7
_STARTUP_SAMPLES, _RECOVERY_SAMPLES = 4, 12  # consecutive ones without a jump
# Variances of one sample, in square degrees.
_MIN_VARIANCE, _INITIAL_RESTING_VARIANCE, _INITIAL_MOVING_VARIANCE, _ERRATIC_VARIANCE = 0.15, 1.0, 6.0, 100.0
_VARIANCE_AVERAGE_SAMPLES = 16
_MIN_JUMP = 12.0
_OUTLIER_SIGMAS, _MAX_OUTLIER_SCORE, _OUTLIER_SCORE_DECAY = 4.0, 2.5, 0.7
_OUTLIER_VARIANCE_RATIO = 2 * _OUTLIER_SIGMAS * _OUTLIER_SIGMAS  # for the difference of two samples
_MAX_FIELD_CHANGE_FRACTION = 0.15
# A frozen compass stays within `_FROZEN_TOLERANCE` and its noise while the wheels turn the car in place by
# `_FROZEN_MIN_ROTATION` more. No other motion shows it: a weak wheel could cancel any turn on an arc.
_FROZEN_TOLERANCE, _FROZEN_MIN_ROTATION = 1.5, 18.0
_UNKNOWN_DELAY = 0.2  # seconds by which the wheels may respond later than estimated, until the first turn
_MAX_UNVERIFIED_BEARING = 20.0
_MIN_OFFSET, _STEP_SETTLING_TIMEOUT = 8.0, 3.0


class CompassMonitor:
    """Passes on the samples of a working compass. A persistent step in its bearing becomes `offset`.

    Attributes:
        fault: None, "silent" (no new samples), "jumped" (in bearing or field), "erratic", "frozen" or "late".
        variance: The variance of the error that `read_error` last returned.
        heading_reset: The degrees that the last recovery added to the heading. The caller clears it.
        last_error: The last sample's error. The caller subtracts its corrections of the heading from it.
        is_heading_unknown: Whether the initial heading came from a compass that then proved frozen.
    """

    def __init__(self, odometry: Odometry, drive_filter: DriveFilter, goal_heading: float) -> None:
        self.fault: str | None = "silent"
        self.offset = self.heading_reset = self.last_error = 0.0
        self.variance = _MIN_VARIANCE
        self.is_heading_unknown = False
        self._odometry, self._drive_filter, self._goal_heading = odometry, drive_filter, goal_heading
        self._latency_estimator = LatencyEstimator(drive_filter)
        self._sample_period_ticks = ceil(_SAMPLE_PERIOD / odometry.tick)
        max_sample_age = min(odometry.tick, _SAMPLE_PERIOD)  # when a sample is first read
        self._mean_sample_age, self._sample_age_std = max_sample_age / 2, 0.4 * max_sample_age
        # A jump exceeds the rotation that a stalled wheel causes between two samples.
        stall_rotation = odometry.single_wheel_turn_rate * self._sample_period_ticks * odometry.tick
        min_jump = max(_MIN_JUMP, 1.3 * stall_rotation)
        self._squared_min_jump = min_jump * min_jump
        self._last_heading: float | None = None
        self._last_field: float | None = None
        self._unchanged_ticks = self._resting_sample_count = self._recovery_sample_count = 0
        self._last_bearing, self._has_followed_turn = 0.0, False
        self._noise_variances = [_INITIAL_MOVING_VARIANCE, _INITIAL_RESTING_VARIANCE]  # by `is_stationary`
        self._mean_field_gauss = self._outlier_score = self._fault_time = self._recovery_error = 0.0
        self._bearing_tolerance = _FROZEN_TOLERANCE
        self._mark_bearing_change(0.0)
        self._interval_end_time = 0.0

    @property
    def trust(self) -> float:
        return 0.0 if self.fault else 0.5 if self.offset else 1.0

    @property
    def is_following_turns(self) -> bool:
        """False from the first sign that the compass is frozen."""
        return abs(self._unobserved_rotation) < self._bearing_tolerance + _FROZEN_MIN_ROTATION / 3

    def read_error(self, frame: Frame, can_roll_back: bool) -> float | None:
        """Return the compass's bearing minus the odometry's, or None without a new and valid sample.

        If `can_roll_back` is true, a frozen or late compass's measurements are removed from the drive filter.
        """
        heading, field, odometry = frame.heading, frame.field, self._odometry
        if heading is None or (heading == self._last_heading and field == self._last_field):
            self._unchanged_ticks += 1
            if self._unchanged_ticks < self._sample_period_ticks or not self._is_repeat_a_sample(frame):
                return None
            assert heading is not None
        elif not odometry.total_rotation:
            self._resting_sample_count += 1
        self._last_heading, self._last_field, self._unchanged_ticks = heading, field, 0

        # This runs for every sample, so it wraps angles and updates the noise without calls.
        bearing, turn_rate = round((heading - self._goal_heading) * 100) % 36_000 / 100, odometry.turn_rate
        bearing_change, self._last_bearing = (bearing - self._last_bearing + 180) % 360 - 180, bearing
        error = (
            bearing - self.offset + turn_rate * self._mean_sample_age - odometry.heading + 180
        ) % 360 - 180
        change, timing_std = (error - self.last_error + 180) % 360 - 180, turn_rate * self._sample_age_std
        noise_variance = self._noise_variances[odometry.is_stationary]
        self.variance = variance = noise_variance + timing_std * timing_std
        squared_change, squared_limit = change * change, _OUTLIER_VARIANCE_RATIO * variance
        # Noise changes the reading too, whereas a frozen or late compass changes only the error.
        squared_noise = min(squared_change, squared_limit, 2 * bearing_change * bearing_change + variance)
        noise_variance += (squared_noise / 2 - variance) / _VARIANCE_AVERAGE_SAMPLES
        if _MIN_VARIANCE < noise_variance < 2 * _ERRATIC_VARIANCE:
            self._noise_variances[odometry.is_stationary] = noise_variance
        is_jump = squared_change > squared_limit + self._squared_min_jump

        if is_interval_end := frame.time >= self._interval_end_time:
            self._interval_end_time = frame.time + _INTERVAL
            self._latency_estimator.add_interval(bearing)
            if self._latency_estimator.latency:
                return self._compensate_latency(frame.time, error, can_roll_back)
        if self.fault:
            self.last_error = error
            self._attempt_recovery(frame, bearing, error, is_jump)
            return None
        mean_field = self._mean_field_gauss
        if is_jump or abs((field or 0.0) - mean_field) > _MAX_FIELD_CHANGE_FRACTION * mean_field:
            self._outlier_score += 1
            if self._outlier_score > _MAX_OUTLIER_SCORE:
                self._set_fault("jumped", frame.time)
            return None
        self._outlier_score *= _OUTLIER_SCORE_DECAY
        self.last_error = error
        if (
            not is_interval_end
            and noise_variance < _MAX_SKIPPED_VARIANCE
            and error * error < _MAX_SKIPPED_SQUARED_ERROR
            and odometry.total_distance > _MIN_SKIPPING_DISTANCE
        ):
            return None
        return error if self._verify_sample(frame, bearing, can_roll_back) else None

    def _verify_sample(self, frame: Frame, bearing: float, can_roll_back: bool) -> bool:
        """Return True, or set `fault` and return False if the compass is erratic or frozen."""
        if self.variance > _ERRATIC_VARIANCE:
            self._set_fault("erratic", frame.time)
        elif self._is_frozen(bearing):
            self.is_heading_unknown = (
                not self._has_followed_turn and abs(trig.wrap(self._marked_bearing)) > _MAX_UNVERIFIED_BEARING
            )
            if can_roll_back:
                self._drive_filter.restore_checkpoint(self._checkpoint)
            self._set_fault("frozen", frame.time)
        self._mean_field_gauss += ((frame.field or 0.0) - self._mean_field_gauss) / 50
        return not self.fault

    def _is_repeat_a_sample(self, frame: Frame) -> bool:
        """Return whether an unchanged reading is a new sample, which it is only on a noiseless compass."""
        is_silent = frame.heading is None
        if not is_silent and self._resting_sample_count < 3:
            return True
        timeout_samples = _SILENCE_TIMEOUT_SAMPLES if is_silent else _REPEAT_TIMEOUT_SAMPLES
        if self._unchanged_ticks > timeout_samples * self._sample_period_ticks and not self.fault:
            self._set_fault("silent", frame.time)
        return False

    def _compensate_latency(self, time: float, error: float, can_roll_back: bool) -> float | None:
        self.last_error = error
        if self.fault != "late":
            self._set_fault("late", time)
            if can_roll_back:
                self._latency_estimator.roll_back_filter()
                self._drive_filter.reset_covariance(time, _ERRATIC_VARIANCE)
            return None
        late_rotation, variance = self._latency_estimator.compute_late_rotation()
        self.variance += variance
        return trig.wrap(error + late_rotation)

    def _mark_bearing_change(self, bearing: float) -> None:
        self._marked_bearing, self._checkpoint = bearing, self._drive_filter.create_checkpoint()
        self._unobserved_rotation, self._last_wheel_rotations = 0.0, self._odometry.wheel_rotations

    def _is_frozen(self, bearing: float) -> bool:
        odometry = self._odometry
        self._bearing_tolerance = tolerance = _FROZEN_TOLERANCE + _OUTLIER_SIGMAS * sqrt(
            self._noise_variances[0]
        )
        if abs(trig.wrap(bearing - self._marked_bearing)) > tolerance:
            self._has_followed_turn = True
            self._mark_bearing_change(bearing)
            return False
        (left, right), (last_left, last_right) = odometry.wheel_rotations, self._last_wheel_rotations
        self._last_wheel_rotations, left, right = (
            odometry.wheel_rotations,
            left - last_left,
            right - last_right,
        )
        if left * right >= 0:
            return False
        left_gain, right_gain = self._checkpoint.wheel_gains
        self._unobserved_rotation += copysign(2 * min(abs(left) * left_gain, abs(right) * right_gain), left)
        allowance = 0.0 if self._has_followed_turn else abs(odometry.turn_rate) * _UNKNOWN_DELAY
        return abs(self._unobserved_rotation) > _FROZEN_MIN_ROTATION + 2 * tolerance + allowance

    def _set_fault(self, fault: str, time: float) -> None:
        self.fault, self._fault_time, self._recovery_sample_count = fault, time, 0

    def _attempt_recovery(self, frame: Frame, bearing: float, error: float, is_jump: bool) -> None:
        """Accept the compass again after a run of samples without a jump."""
        if self._latency_estimator.latency:
            return
        if self.fault == "frozen":
            if abs(trig.wrap(bearing - self._marked_bearing)) > 2 * self._bearing_tolerance:
                self._set_fault("silent", frame.time)
            return
        self._recovery_sample_count = count = 1 if is_jump else self._recovery_sample_count + 1
        self._recovery_error += trig.wrap(error - self._recovery_error) / min(count, _STARTUP_SAMPLES)
        is_starting = self._odometry.reset_time < 0 and not self._odometry.total_rotation
        if (
            count >= (_STARTUP_SAMPLES if is_starting else _RECOVERY_SAMPLES)
            and self.variance < _ERRATIC_VARIANCE / 2
        ):
            self._accept_compass(frame, bearing)

    def _accept_compass(self, frame: Frame, bearing: float) -> None:
        """Attribute the recent error to the compass if it has just jumped, and otherwise to the odometry."""
        odometry, drive_filter = self._odometry, self._drive_filter
        self.last_error -= self._recovery_error
        raw_error = trig.wrap(
            self._recovery_error + self.offset - drive_filter.motor_field * odometry.motor_load
        )
        if abs(raw_error) < _MIN_OFFSET + 2 * sqrt(self.variance):
            self.offset = 0.0
        elif self.fault == "jumped" and frame.time - self._fault_time < _STEP_SETTLING_TIMEOUT:
            self.offset = raw_error
        self.heading_reset = trig.wrap(raw_error - self.offset)
        odometry.heading += self.heading_reset
        odometry.reset_time = frame.time
        self.fault, self.is_heading_unknown = None, False
        self._mean_field_gauss, self._outlier_score = frame.field or 0.0, 0.0
        drive_filter.reset_covariance(frame.time, self.variance / _STARTUP_SAMPLES)
        self._mark_bearing_change(bearing)
        self._latency_estimator.discard_checkpoints()
