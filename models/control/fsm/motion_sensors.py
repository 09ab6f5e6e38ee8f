"""Corrects the odometry from the gyro and the encoders, and excludes one that the others contradict."""

from math import pi

from hal import Car, Frame, trig
from models.control.fsm.drive_filter import MOTOR_FIELD_VARIANCE, DriveFilter
from models.control.fsm.odometry import DEGREES_PER_RADIAN, Odometry

_MAX_SPEED_FACTOR = 1.5  # a reading above this multiple of the car's nominal maximum is invalid
_FROZEN_MIN_ROTATION = 2.0  # degrees of disagreement with the odometry during identical gyro readings
_MAX_BIAS_SAMPLES = 200
_MAX_REJECTED_TICKS = 3  # an encoder's jump that lasts longer is a new origin
_NOISE_AVERAGE_TICKS = 20
_MAX_GYRO_ROUGHNESS = 0.25  # the mean change of its error between ticks, as a fraction of one wheel's rate
_DISAGREEMENT_TIME_CONSTANT, _LONG_TERM_TIME_CONSTANT, _RECOVERY_DURATION = 3.0, 20.0, 4.0
# The degrees by which a sensor may differ from the compass, and the gyro from the encoders. A fraction of the
# recent net rotation is added to each.
_COMPASS_TOLERANCE, _MUTUAL_TOLERANCE, _ROTATION_TOLERANCE_FRACTION = 15.0, 6.0, 0.15
_DISTANCE_TOLERANCE = 0.6  # seconds at full speed
_MEASUREMENT_PERIOD_TICKS = 2
_MIN_HEADING_VARIANCE, _IRON_VARIANCE = 0.3, 2.0  # square degrees
_GYRO_DIFFUSION, _GYRO_ROTATION_DIFFUSION = 0.006, 0.005  # square degrees per alignment, and per degree
_DISTANCE_CORRECTION_GAIN = 0.2
_SCALE_ADAPTATION_DISTANCE, _MIN_SCALE, _MAX_SCALE = 0.5, 0.8, 1.25


class _GyroReader:
    def __init__(self, car: Car, odometry: Odometry) -> None:
        self._tick, self._odometry = car.tick, odometry
        self._max_rate = _MAX_SPEED_FACTOR * 2 * odometry.single_wheel_turn_rate
        self._bias, self._bias_sample_count = 0.0, 0
        self._last_rate: float | None = None
        self._frozen_error = self._last_rate_error = self._roughness = 0.0
        self._max_roughness = _MAX_GYRO_ROUGHNESS * odometry.single_wheel_turn_rate

    def read_turn(self, frame: Frame) -> float | None:
        """Return the last tick's rotation in degrees, or None if the gyro is silent, frozen or erratic."""
        rate, odometry = frame.turn_rate, self._odometry
        if rate is None or abs(rate) > self._max_rate:
            return None
        rate_error = rate - odometry.turn_rate
        self._roughness += (abs(rate_error - self._last_rate_error) - self._roughness) / 4
        self._last_rate_error = rate_error
        if self._roughness > self._max_roughness:
            return None
        if odometry.is_stationary:
            self._bias_sample_count = min(self._bias_sample_count + 1, _MAX_BIAS_SAMPLES)
            self._bias += (rate - self._bias) / self._bias_sample_count
        turn = 0.0 if odometry.is_stationary else (rate - self._bias) * self._tick
        if rate != self._last_rate:
            self._last_rate, self._frozen_error = rate, 0.0
        else:
            self._frozen_error += abs(odometry.turn_rate * self._tick - turn)
        return None if self._frozen_error > _FROZEN_MIN_ROTATION else turn


class _EncoderReader:
    def __init__(self, car: Car, odometry: Odometry) -> None:
        counts_per_revolution = car.encoders.counts_per_revolution if car.encoders else 1
        self._count_length = 2 * pi * car.wheel_radius / counts_per_revolution
        self.count_angle = self._count_length / car.track * DEGREES_PER_RADIAN
        self._noise_variance = 0.0
        self.distance_error = 0.0  # the encoders' distance minus the odometry's, in the last `read_turn`
        self._max_counts_per_tick = _MAX_SPEED_FACTOR * car.speed * car.tick / self._count_length
        self._tick, self._odometry = car.tick, odometry
        self._last_counts: tuple[int, int] | None = None
        # The odometry's motion in the ticks since `_last_counts`.
        self._elapsed_ticks, self._elapsed_turn, self._elapsed_distance = 0, 0.0, 0.0

    @property
    def heading_variance(self) -> float:
        """The variance of the counted heading, in square degrees: from quantization, or as observed."""
        return max(self.count_angle * self.count_angle / 4, self._noise_variance)

    def read_turn(self, frame: Frame) -> float | None:
        """Return the last tick's rotation in degrees, or None if the encoders are silent or have jumped."""
        counts, last_counts, odometry = frame.encoders, self._last_counts, self._odometry
        self._elapsed_ticks += 1
        self._elapsed_distance += odometry.speed * self._tick
        turn, expected_turn, self.distance_error = None, odometry.turn_rate * self._tick, 0.0
        if counts is not None and last_counts is not None:
            left, right = counts[0] - last_counts[0], counts[1] - last_counts[1]
            if max(abs(left), abs(right)) <= self._max_counts_per_tick * self._elapsed_ticks + 2:
                turn = (left - right) * self.count_angle - self._elapsed_turn
                self.distance_error = (left + right) * self._count_length / 2 - self._elapsed_distance
                residual = turn - expected_turn
                self._noise_variance += (
                    residual * residual / 2 - self._noise_variance
                ) / _NOISE_AVERAGE_TICKS
        if counts is None or (turn is None and last_counts and self._elapsed_ticks <= _MAX_REJECTED_TICKS):
            self._elapsed_turn += expected_turn
            return None
        self._last_counts = counts
        self._elapsed_ticks, self._elapsed_turn, self._elapsed_distance = 0, 0.0, 0.0
        return turn


class _Agreement:
    """One sensor's recent rotation minus the odometry's, and whether the sensor is excluded for it."""

    def __init__(self, tick: float) -> None:
        self.error = self.long_term_error = self._agreement_duration = 0.0
        self.is_excluded = False
        self._tick, self.decay = tick, 1 - tick / _DISAGREEMENT_TIME_CONSTANT
        self._long_term_decay = 1 - tick / _LONG_TERM_TIME_CONSTANT

    def add_error(self, turn_error: float, recovery_tolerance: float) -> None:
        self.error = self.error * self.decay + turn_error
        self.long_term_error = self.long_term_error * self._long_term_decay + turn_error
        if self.is_excluded:
            is_agreeing = abs(self.error) < recovery_tolerance
            self._agreement_duration = self._agreement_duration + self._tick if is_agreeing else 0.0
            self.is_excluded = self._agreement_duration < _RECOVERY_DURATION

    def exclude_sensor(self) -> None:
        self.is_excluded, self._agreement_duration = True, 0.0


class MotionSensorFusion:
    """Integrates the gyro into a heading that the drive filter follows, and that the compass slowly aligns.

    Wheel slip makes the encoders no better than the commands, so they give the heading only if neither the
    gyro nor the compass works. They always give the distance.
    """

    def __init__(self, car: Car, odometry: Odometry, drive_filter: DriveFilter) -> None:
        self.is_gyro_valid = self.are_encoders_valid = False
        self._tick, self._odometry, self._drive_filter = car.tick, odometry, drive_filter
        self._gyro, self._encoders = _GyroReader(car, odometry), _EncoderReader(car, odometry)
        self._gyro_agreement, self._encoder_agreement = _Agreement(car.tick), _Agreement(car.tick)
        self._max_distance_error = _DISTANCE_TOLERANCE * car.speed
        self._last_heading = self._last_commanded_heading = self._last_aligned_rotation = 0.0
        # Decaying sums, as in `_Agreement`.
        self._command_error = self._recent_rotation = self._recent_distance_error = 0.0
        self._compass_error = 0.0  # the recent mean of the compass's bearing minus the odometry's
        # The sensors' heading and distance minus the odometry's.
        self._heading_error = self._distance_error = 0.0
        self._alignment_covariance = (1.0, 0.0, MOTOR_FIELD_VARIANCE)  # of the heading and the motors' field
        self._tick_count = 0

    def correct_odometry(self, frame: Frame, has_compass: bool, heading_reset: float) -> bool:
        """Apply the readings in `frame`. Return whether the gyro or the encoders give the heading.

        `heading_reset` is the angle that the compass's recovery has added to the heading in this tick.
        """
        odometry, encoders = self._odometry, self._encoders
        gyro_turn, encoder_turn = self._gyro.read_turn(frame), encoders.read_turn(frame)
        self._last_heading += heading_reset
        self._compare_sensors(frame.time, gyro_turn, encoder_turn, has_compass)
        is_gyro_valid = gyro_turn is not None and not self._gyro_agreement.is_excluded
        are_encoders_valid = encoder_turn is not None and not self._encoder_agreement.is_excluded
        self.is_gyro_valid, self.are_encoders_valid = is_gyro_valid, are_encoders_valid
        if are_encoders_valid:
            self._correct_distance()
        turn = (
            gyro_turn if is_gyro_valid else encoder_turn if are_encoders_valid and not has_compass else None
        )
        if turn is None:
            if has_compass:
                self._heading_error = self._compass_error = 0.0
            return False
        self._heading_error += turn - odometry.turn_rate * self._tick
        self._tick_count += 1
        if self._tick_count % _MEASUREMENT_PERIOD_TICKS == 0:
            variance = _MIN_HEADING_VARIANCE + (0.0 if is_gyro_valid else encoders.heading_variance)
            self._heading_error -= self._drive_filter.apply_measurement(
                frame.time, self._heading_error, variance, 0.0
            )
        return True

    def align_heading(self, compass_error: float, variance: float, motor_load: float) -> None:
        """Correct the heading and the motors' field from a compass sample, by a two-state Kalman filter."""
        odometry, drive_filter = self._odometry, self._drive_filter
        hh, hm, mm = self._alignment_covariance
        error = compass_error - self._heading_error - drive_filter.motor_field * motor_load
        self._compass_error += (error - self._compass_error) / 2
        rotation = odometry.total_rotation - self._last_aligned_rotation
        self._last_aligned_rotation = odometry.total_rotation
        hh += _GYRO_DIFFUSION + _GYRO_ROTATION_DIFFUSION * rotation
        ch, cm = hh + motor_load * hm, hm + motor_load * mm
        weight = 1 / (ch + motor_load * cm + variance + _IRON_VARIANCE)
        self._alignment_covariance = hh - ch * ch * weight, hm - ch * cm * weight, mm - cm * cm * weight
        odometry.heading += ch * weight * error
        drive_filter.motor_field += cm * weight * error

    def _correct_distance(self) -> None:
        odometry, distance_error = self._odometry, self._distance_error + self._encoders.distance_error
        correction = _DISTANCE_CORRECTION_GAIN * distance_error
        self._distance_error = distance_error - correction
        odometry.x += correction * trig.sin(odometry.heading)
        odometry.y += correction * trig.cos(odometry.heading)
        scale_change = (correction if odometry.speed > 0 else -correction) / _SCALE_ADAPTATION_DISTANCE
        odometry.distance_scale = min(max(odometry.distance_scale + scale_change, _MIN_SCALE), _MAX_SCALE)

    def _compare_sensors(
        self, time: float, gyro_turn: float | None, encoder_turn: float | None, has_compass: bool
    ) -> None:
        odometry, gyro, encoders = self._odometry, self._gyro_agreement, self._encoder_agreement
        (left, right), decay = odometry.wheel_rotations, gyro.decay
        turn, commanded_turn = (
            odometry.heading - self._last_heading,
            left - right - self._last_commanded_heading,
        )
        self._last_heading, self._last_commanded_heading = odometry.heading, left - right
        self._command_error = self._command_error * decay + commanded_turn - turn
        self._recent_rotation = self._recent_rotation * decay + turn
        self._recent_distance_error = self._recent_distance_error * decay + self._encoders.distance_error
        tolerance = _COMPASS_TOLERANCE if has_compass else _MUTUAL_TOLERANCE
        tolerance += 2 * self._encoders.count_angle if encoder_turn is not None else 0.0
        gyro.add_error(0.0 if gyro_turn is None else gyro_turn - turn, tolerance / 2)
        encoders.add_error(0.0 if encoder_turn is None else encoder_turn - turn, tolerance / 2)
        tolerance += _ROTATION_TOLERANCE_FRACTION * abs(self._recent_rotation)
        if has_compass:
            if abs(encoders.error) > tolerance or abs(self._recent_distance_error) > self._max_distance_error:
                encoders.exclude_sensor()
            if gyro.is_excluded or abs(gyro.error - self._compass_error) <= tolerance:
                return
            heading_error = -self._compass_error
        elif (
            gyro_turn is None
            or encoder_turn is None
            or gyro.is_excluded
            or encoders.is_excluded
            or abs(gyro.error - encoders.error) <= tolerance
        ):
            return
        elif abs(gyro.error - self._command_error) <= abs(encoders.error - self._command_error):
            encoders.exclude_sensor()
            return
        else:
            heading_error = gyro.long_term_error - encoders.long_term_error
            gyro.long_term_error = encoders.long_term_error
        gyro.exclude_sensor()  # and remove the error that it has already added
        odometry.heading -= heading_error
        self._drive_filter.reset_covariance(time, tolerance)
