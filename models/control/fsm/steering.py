"""Converts a target heading and a free distance to wheel commands."""

from hal import Car, Wheels, trig
from models.control.fsm.dimensions import compute_ping_interval_ticks, get_forward_sonars, get_rear_sonars
from models.control.fsm.odometry import Odometry

_MAX_TURN_RATE = 150.0
_MAX_TURN_PER_PING = 22.5  # above this angle, a sonar's consecutive beams don't overlap
_TURN_TIME_CONSTANT_TICKS = 2  # added to the wheels' delay
_MIN_ARC_RADIUS_LENGTHS = 2.5  # on such an arc, a rear corner moves outward by a twentieth of the length
_MAX_REVERSE_SPEED = 0.7
_HEADING_TOLERANCE, _CRUISE_ERROR, _AMBIGUOUS_ERROR = 2.0, 12.0, 165.0


class Steering:
    """A proportional controller of the predicted heading, whose gain falls as the estimated delay rises."""

    def __init__(self, car: Car, odometry: Odometry) -> None:
        self._car, self._odometry = car, odometry
        self._forward_ping_interval = compute_ping_interval_ticks(car, get_forward_sonars(car)) * car.tick
        self._rear_ping_interval = compute_ping_interval_ticks(car, get_rear_sonars(car)) * car.tick
        self._max_turn_rate = min(_MAX_TURN_RATE, _MAX_TURN_PER_PING / self._forward_ping_interval)
        self._last_heading_error = 0.0

    def compute_command(self, heading: float, free_distance: float, hold_time: float, is_arc: bool) -> Wheels:
        """Return the command that turns to `heading`, at a speed that can stop within `free_distance`.

        Args:
            heading: The target, in the odometry's frame.
            free_distance: Negative to reverse, and 0 to turn in place.
            hold_time: Seconds for which a sonar can't ping after it has received no echo.
            is_arc: Whether to limit the curvature, so that a rectangle's rear corners stay near its path.
        """
        car, odometry = self._car, self._odometry
        left_gain, right_gain = odometry.wheel_gains
        min_gain = left_gain if left_gain < right_gain else right_gain  # speeds are fractions of its maximum
        delay = odometry.delay + 1.5 * car.tick
        heading_error = trig.wrap(heading - odometry.heading - odometry.turn_rate * delay / 2)
        # Near 180°, the wheels' delay would sustain an alternation between the two directions.
        if abs(heading_error) > _AMBIGUOUS_ERROR and heading_error * self._last_heading_error < 0:
            heading_error = -heading_error
        self._last_heading_error = heading_error
        turn_rate = heading_error / (_TURN_TIME_CONSTANT_TICKS * car.tick + odometry.delay)
        if free_distance > 0 and -_CRUISE_ERROR < heading_error < _CRUISE_ERROR:
            turn_rate /= 2  # every turn costs speed, so filter the course's jitter
        turn_rate = _limit(turn_rate, self._max_turn_rate)
        turn = _limit(turn_rate / (2 * odometry.single_wheel_turn_rate * min_gain), 1.0)
        ping_interval = self._forward_ping_interval if free_distance >= 0 else self._rear_ping_interval
        speed = free_distance / (car.speed * min_gain * (2 * delay + ping_interval + hold_time))
        speed = -_MAX_REVERSE_SPEED if speed < -_MAX_REVERSE_SPEED else speed
        if is_arc:
            turn = _limit(turn, min(speed, 1.0) * car.track / (2 * _MIN_ARC_RADIUS_LENGTHS * car.length))
        speed = _limit(speed, 1 - abs(turn))
        left, right = (speed + turn) * min_gain / left_gain, (speed - turn) * min_gain / right_gain
        min_command = odometry.min_command
        if -min_command < left < min_command and -min_command < right < min_command and (left or right):
            scale = (
                min_command / max(abs(left), abs(right)) if abs(heading_error) > _HEADING_TOLERANCE else 0.0
            )
            left, right = left * scale, right * scale
        return Wheels(round(left * 1000) / 1000, round(right * 1000) / 1000)


def _limit(value: float, max_magnitude: float) -> float:
    return max_magnitude if value > max_magnitude else -max_magnitude if value < -max_magnitude else value
