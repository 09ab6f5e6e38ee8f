"""Estimates the car's pose by dead reckoning from its wheel commands."""

from collections import deque

from hal import Car, Wheels, trig

DEGREES_PER_RADIAN = 57.29577951308232
MAX_EXTRA_DELAY = 0.25  # seconds that a wheel may respond later than the car's description says
_DEAD_TIME_FRACTION = 0.6  # of a wheel's extra delay; the remainder lengthens its lag
_MAX_DEAD_BAND_FACTOR = 2.6  # of the nominal dead band
_REST_TOLERANCE = 1e-3  # of full speed


class Odometry:
    """The origin is the start, +y is the goal's heading, and `heading` is clockwise from +y and unwrapped.

    Attributes:
        speed: The mean speed over the last tick.
        turn_rate: The mean turn rate over the last tick.
        total_distance: The sum of the absolute distances.
        total_rotation: The sum of the absolute rotations.
        net_distance: The sum of the signed distances.
        net_rotation: The sum of the signed rotations, which is `heading` without its corrections.
        wheel_gains: Each wheel's speed as a fraction of its command, as the car's rotation shows it.
        distance_scale: The ground speed relative to `wheel_gains`, which also contain the track's error.
        wheel_speeds: Each wheel's speed at the end of the last tick, at a gain of 1.
        wheel_rotations: The car's rotation due to each wheel, at a gain of 1.
        single_wheel_turn_rate: Degrees per second, with one wheel at full command and a gain of 1.
        motor_load: The mean magnitude of the two commands in the last tick.
        delay: The wheels' mean response time: the servo's lag plus any dead time.
        reset_time: The time at which `heading` was last set from a compass that started or recovered.
        min_command: The smallest command that is certain to turn a wheel.
    """

    def __init__(self, car: Car) -> None:
        self.x = self.y = self.heading = 0.0
        self.total_distance = self.total_rotation = self.net_distance = self.net_rotation = 0.0
        self.speed = self.turn_rate = self.motor_load = 0.0
        self.is_stationary = True
        self.reset_time = -1.0
        self.wheel_gains, self.distance_scale = (1.0, 1.0), 1.0
        self.wheel_speeds = self.wheel_rotations = (0.0, 0.0)
        self.single_wheel_turn_rate = car.speed / car.track * DEGREES_PER_RADIAN
        self.min_command = min(_MAX_DEAD_BAND_FACTOR * car.dead_band, (1 + car.dead_band) / 2)
        self.tick, self.nominal_lag = car.tick, car.lag
        self._rotation_per_tick = self.single_wheel_turn_rate * car.tick
        self._wheel_distance_per_tick, self._dead_band = car.speed * car.tick / 2, car.dead_band
        history_length = 2 + int(MAX_EXTRA_DELAY / car.tick)
        self._commands = deque([(0.0, 0.0)] * history_length, maxlen=history_length)  # newest first
        self.set_wheel_delays(car.lag, car.lag)

    def set_wheel_delays(self, left_delay: float, right_delay: float) -> None:
        """Set each wheel's response time, which is at most `MAX_EXTRA_DELAY` above the nominal lag."""
        self.delay = (left_delay + right_delay) / 2
        self._responses = (*self._compute_response(left_delay), *self._compute_response(right_delay))

    def _compute_response(self, delay: float) -> tuple[int, float, float]:
        """Return the index in `_commands` that acts on a wheel, and its lag's final and mean decay."""
        tick, extra_delay = self.tick, delay - self.nominal_lag
        dead_ticks = int(_DEAD_TIME_FRACTION * extra_delay / tick) if extra_delay > 0 else 0
        # The exponential uses a Taylor series, because `exp` differs between platforms.
        lag_ratio = tick / (delay - dead_ticks * tick + 1e-6)
        decay = 1 / (1 + lag_ratio * (1 + lag_ratio / 2 * (1 + lag_ratio / 3)))
        return 1 + dead_ticks, decay, (1 - decay) / lag_ratio

    def record_command(self, wheels: Wheels) -> None:
        (left, right), dead_band = wheels, self._dead_band
        self._commands.appendleft(
            (0.0 if -dead_band < left < dead_band else left, 0.0 if -dead_band < right < dead_band else right)
        )

    def integrate_tick(self) -> None:
        """Advance the pose by one tick. Without dead time, that uses the command from two ticks ago."""
        left_index, left_decay, left_mean_decay, right_index, right_decay, right_mean_decay = self._responses
        left, right = self._commands[left_index][0], self._commands[right_index][1]
        left_speed, right_speed = self.wheel_speeds
        self.motor_load = motor_load = (abs(left) + abs(right)) / 2
        self.is_stationary = not motor_load and abs(left_speed) + abs(right_speed) < _REST_TOLERANCE
        if self.is_stationary:
            self.speed = self.turn_rate = 0.0
            return
        left_error, right_error = left_speed - left, right_speed - right
        self.wheel_speeds = left + left_error * left_decay, right + right_error * right_decay
        left, right = left + left_error * left_mean_decay, right + right_error * right_mean_decay
        (left_rotation, right_rotation), rotation_per_tick = self.wheel_rotations, self._rotation_per_tick
        self.wheel_rotations = (
            left_rotation + left * rotation_per_tick,
            right_rotation + right * rotation_per_tick,
        )
        left_gain, right_gain = self.wheel_gains
        left, right = left * left_gain, right * right_gain
        turn = (left - right) * rotation_per_tick
        distance = (left + right) * self._wheel_distance_per_tick * self.distance_scale
        mean_heading = self.heading + turn / 2
        self.x += distance * trig.sin(mean_heading)
        self.y += distance * trig.cos(mean_heading)
        self.heading += turn
        self.speed, self.turn_rate = distance / self.tick, turn / self.tick
        self.total_distance += abs(distance)
        self.total_rotation += abs(turn)
        self.net_distance += distance
        self.net_rotation += turn
