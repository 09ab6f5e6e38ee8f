"""A Kalman filter that estimates the heading, each wheel's gain and delay, and the motors' field.

The covariance is scalar arithmetic, which is bit-exact and faster than NumPy at this size. Its terms are
named by two of: h (heading), l and r (the gains), p and q (the left and right delay), m (the motors' field).
"""

from math import sqrt
from typing import NamedTuple

from models.control.fsm.odometry import MAX_EXTRA_DELAY, Odometry

_COMMON_GAIN_VARIANCE, _WHEEL_GAIN_VARIANCE = 0.1 * 0.1, 0.06 * 0.06
_COMMON_DELAY_VARIANCE, _WHEEL_DELAY_VARIANCE = 0.04 * 0.04, 0.02 * 0.02
MOTOR_FIELD_VARIANCE = 6.0  # square degrees at full command
# Slip of 3% that lasts 0.3 s adds this multiple of a wheel's squared rate to the heading's variance a second.
_SLIP_DIFFUSION = 2 * 0.3 * 0.03 * 0.03
_IRON_DIFFUSION = 0.03  # square degrees per degree of rotation: residual iron makes a compass nonlinear
_RESPONSE_VARIANCE = 0.01 * 0.01  # square seconds: the lag and dead time only approximate a servo
_GAIN_DIFFUSION = 0.002 * 0.002  # per second
# A sustained error of this many deviations, summed over samples, shows that a wheel's gain has changed.
_STEP_SLACK_SIGMAS, _STEP_THRESHOLD_SIGMAS, _MAX_SAMPLE_SIGMAS = 1.0, 4.5, 4.0
_SLOWED_WHEEL_VARIANCE, _OTHER_WHEEL_VARIANCE = 0.2 * 0.2, 0.06 * 0.06
_MIN_TURN_RATE_FRACTION = 0.25  # of `single_wheel_turn_rate`
_MAX_GAIN, _MAX_GAIN_VARIANCE = 2.0, 0.1


class DriveCheckpoint(NamedTuple):
    heading: float
    wheel_rotations: tuple[float, float]
    wheel_gains: tuple[float, float]
    wheel_delays: tuple[float, float]
    motor_field: float


class DriveFilter:
    """Corrects an `Odometry` from measurements of the heading.

    Attributes:
        motor_field: The compass's error at a `motor_load` of 1, in degrees.
    """

    def __init__(self, odometry: Odometry) -> None:
        self.motor_field = 0.0
        self._odometry = odometry
        self._wheel_delays = (odometry.nominal_lag, odometry.nominal_lag)
        self._max_delay = odometry.nominal_lag + MAX_EXTRA_DELAY
        self._delay_variance_scale = max(odometry.nominal_lag / 0.1, 1.0)
        self.reset_covariance(0.0, 1.0)

    def reset_covariance(self, time: float, heading_variance: float) -> None:
        """Restart from the current estimates at `time`, with the parameters' initial uncertainty."""
        odometry = self._odometry
        self._last_state = time, odometry.wheel_rotations, odometry.wheel_speeds
        self._step_score = 0.0
        lr, pq = _COMMON_GAIN_VARIANCE, _COMMON_DELAY_VARIANCE
        ll, pp = lr + _WHEEL_GAIN_VARIANCE, pq + _WHEEL_DELAY_VARIANCE * self._delay_variance_scale
        self._heading_terms = heading_variance, 0.0, 0.0, 0.0, 0.0, 0.0
        self._gain_terms = ll, lr, 0.0, 0.0, 0.0, ll, 0.0, 0.0, 0.0
        self._other_terms = pp, pq, 0.0, pp, 0.0, MOTOR_FIELD_VARIANCE

    def create_checkpoint(self) -> DriveCheckpoint:
        odometry = self._odometry
        return DriveCheckpoint(
            odometry.heading,
            odometry.wheel_rotations,
            odometry.wheel_gains,
            self._wheel_delays,
            self.motor_field,
        )

    def restore_checkpoint(self, checkpoint: DriveCheckpoint) -> None:
        """Undo the measurements since `checkpoint`, by dead reckoning from it with its gains."""
        odometry = self._odometry
        heading, (start_left, start_right), odometry.wheel_gains, self._wheel_delays, self.motor_field = (
            checkpoint
        )
        (left, right), (left_gain, right_gain) = odometry.wheel_rotations, odometry.wheel_gains
        odometry.heading = heading + left_gain * (left - start_left) - right_gain * (right - start_right)
        odometry.set_wheel_delays(*self._wheel_delays)

    def apply_measurement(self, time: float, error: float, variance: float, motor_load: float) -> float:
        """Correct the estimates from one measurement of the heading.

        Args:
            time: The frame's time.
            error: The measured heading minus the odometry's.
            variance: The measurement's variance, in square degrees.
            motor_load: The factor of `motor_field` in the measurement; 0 unless it is the compass's.

        Returns:
            The correction that was added to the odometry's heading.
        """
        odometry = self._odometry
        rotations, speeds, rate = (
            odometry.wheel_rotations,
            odometry.wheel_speeds,
            odometry.single_wheel_turn_rate,
        )
        last_time, last_rotations, last_speeds = self._last_state
        self._last_state = time, rotations, speeds
        elapsed, (left_gain, right_gain) = time - last_time, odometry.wheel_gains
        # The derivatives of the rotation since the last measurement with respect to l, r, p and q.
        dl, dr = rotations[0] - last_rotations[0], last_rotations[1] - rotations[1]
        dp = (last_speeds[0] - speeds[0]) * left_gain * rate
        dq = (speeds[1] - last_speeds[1]) * right_gain * rate
        # Small turns are the steering's response to noise. They would bias the delays and the gains' sum.
        turn, min_turn_rate = dl * left_gain + dr * right_gain, _MIN_TURN_RATE_FRACTION * rate
        if abs(turn) < min_turn_rate * elapsed:
            scale = turn / (left_gain * left_gain + right_gain * right_gain + 1e-6)
            dl, dr = dl - scale * left_gain, dr - scale * right_gain
            if abs(dp) + abs(dq) < min_turn_rate:
                dp = dq = 0.0
        hh, hl, hr, hp, hq, hm = self._heading_terms
        ll, lr, lp, lq, lm, rr, rp, rq, rm = self._gain_terms
        pp, pq, pm, qq, qm, mm = self._other_terms
        error -= self.motor_field * motor_load

        left_step = right_step = _GAIN_DIFFUSION * elapsed
        # While the wheels turn in opposite directions, a wrong delay or a late compass would look the same.
        if dl * dr <= 0 and self._detect_gain_step(error, hh + variance):
            is_left_slower = error * (dl - dr) < 0
            left_step = _SLOWED_WHEEL_VARIANCE if is_left_slower else _OTHER_WHEEL_VARIANCE
            right_step = _OTHER_WHEEL_VARIANCE if is_left_slower else _SLOWED_WHEEL_VARIANCE
            hh += error * error / 4
        if ll < _MAX_GAIN_VARIANCE:
            ll += left_step
        if rr < _MAX_GAIN_VARIANCE:
            rr += right_step

        hh += dl * hl + dr * hr + dp * hp + dq * hq
        hl += dl * ll + dr * lr + dp * lp + dq * lq
        hr += dl * lr + dr * rr + dp * rp + dq * rq
        hp += dl * lp + dr * rp + dp * pp + dq * pq
        hq += dl * lq + dr * rq + dp * pq + dq * qq
        hm += dl * lm + dr * rm + dp * pm + dq * qm
        hh += dl * hl + dr * hr + dp * hp + dq * hq
        hh += _SLIP_DIFFUSION * (dl * dl + dr * dr) / (elapsed + 1e-6) + _IRON_DIFFUSION * abs(turn)
        hh += _RESPONSE_VARIANCE * (dp * dp + dq * dq) + 0.01 * elapsed

        # Each state's covariance with the measurement, and its Kalman gain.
        ch, cl, cr = hh + motor_load * hm, hl + motor_load * lm, hr + motor_load * rm
        cp, cq, cm = hp + motor_load * pm, hq + motor_load * qm, hm + motor_load * mm
        weight = 1 / (ch + motor_load * cm + variance)
        kh, kl, kr, kp, kq, km = ch * weight, cl * weight, cr * weight, cp * weight, cq * weight, cm * weight
        self._heading_terms = (
            hh - kh * ch, hl - kh * cl, hr - kh * cr, hp - kh * cp, hq - kh * cq, hm - kh * cm
        )  # fmt: skip
        self._gain_terms = (
            ll - kl * cl, lr - kl * cr, lp - kl * cp, lq - kl * cq, lm - kl * cm,
            rr - kr * cr, rp - kr * cp, rq - kr * cq, rm - kr * cm,
        )  # fmt: skip
        self._other_terms = pp - kp * cp, pq - kp * cq, pm - kp * cm, qq - kq * cq, qm - kq * cm, mm - km * cm

        odometry.heading += kh * error
        self.motor_field += km * error
        left_gain, right_gain = left_gain + kl * error, right_gain + kr * error
        odometry.wheel_gains = (
            0.0 if left_gain < 0 else _MAX_GAIN if left_gain > _MAX_GAIN else left_gain,
            0.0 if right_gain < 0 else _MAX_GAIN if right_gain > _MAX_GAIN else right_gain,
        )
        (left_delay, right_delay), max_delay = self._wheel_delays, self._max_delay
        left_delay, right_delay = left_delay + kp * error, right_delay + kq * error
        self._wheel_delays = left_delay, right_delay = (
            0.0 if left_delay < 0 else max_delay if left_delay > max_delay else left_delay,
            0.0 if right_delay < 0 else max_delay if right_delay > max_delay else right_delay,
        )
        odometry.set_wheel_delays(left_delay, right_delay)
        return kh * error

    def _detect_gain_step(self, error: float, variance: float) -> bool:
        """Run a two-sided cumulative sum test on the normalized `error`. `_step_score` has its sign."""
        sigmas, score = error / sqrt(variance), self._step_score
        sigmas = min(sigmas, _MAX_SAMPLE_SIGMAS) if sigmas > 0 else max(sigmas, -_MAX_SAMPLE_SIGMAS)
        if score * sigmas < 0:
            score = 0.0
        magnitude = abs(score + sigmas) - _STEP_SLACK_SIGMAS
        is_step = magnitude > _STEP_THRESHOLD_SIGMAS
        self._step_score = 0.0 if is_step or magnitude < 0 else magnitude if sigmas > 0 else -magnitude
        return is_step
