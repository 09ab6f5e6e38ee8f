"""The state machine of the thesis's section 2.5. It is the baseline, so its weaknesses are preserved."""

from collections.abc import Mapping

from hal import STOP, Frame, Setup, Wheels, trig
from hal.car import SonarMount

TRANSITIONS = {
    "go_to_goal": ("pre_wall_follow",),
    "pre_wall_follow": ("wall_follow", "go_to_goal"),
    "wall_follow": ("pre_wall_follow", "go_to_goal"),
}


def compute_wall_angle(ranges: Mapping[str, float], mounts: Mapping[str, SonarMount]) -> float:
    """Return the clockwise turn that puts the wall through the two nearest echoes on the car's right."""
    nearest_names = sorted(ranges, key=ranges.__getitem__)[:2]
    (left_x, left_y), (right_x, right_y) = (
        (
            mounts[name].at[0] + ranges[name] * trig.sin(mounts[name].bearing),
            mounts[name].at[1] + ranges[name] * trig.cos(mounts[name].bearing),
        )
        for name in sorted(nearest_names, key=lambda name: mounts[name].bearing)
    )
    return trig.atan2(left_x - right_x, left_y - right_y)


class Thesis:
    """Drives toward the goal until two sonars read close, turns left, and follows the wall.

    Args:
        setup: The goal heading and the car.
        near: The range, in metres, at or below which a reading is close.
        tolerance: The heading error, in degrees, below which the car is aligned.
        reaim_sensors: How many close readings, at least 2, make the car realign while it follows a wall.
        kp: The heading controller's proportional gain.
        ki: Its integral gain.
        kd: Its derivative gain.

    Attributes:
        state: The current state, one of `states`.
    """

    states = tuple(TRANSITIONS)
    required_sensors = ("compass",)

    def __init__(
        self,
        setup: Setup,
        near: float = 0.35,
        tolerance: float = 3.0,
        reaim_sensors: int = 3,
        kp: float = 0.03,
        ki: float = 0.002,
        kd: float = 0.001,
    ) -> None:
        self.state = "go_to_goal"
        self._mounts, self._sonar_names, self._tick = setup.car.sonars, setup.car.sonar_names, setup.car.tick
        self._sweep_ticks = len(setup.car.ping_order)
        self._goal_heading = self._target_heading = setup.goal_heading
        self._near_distance, self._tolerance, self._reaim_sensors = near, tolerance, reaim_sensors
        self._kp, self._ki, self._kd = kp, ki, kd
        self._integral, self._aligned_ticks = 0.0, 0
        self._last_error: float | None = None

    def step(self, frame: Frame) -> Wheels:
        heading = frame.heading
        if heading is None:
            return STOP
        close_ranges = {
            name: distance
            for name, (distance, _, _) in zip(self._sonar_names, frame.sonars, strict=True)
            if distance is not None and distance <= self._near_distance and name in self._mounts
        }
        if self.state == "go_to_goal":
            if len(close_ranges) >= 2:
                self._enter_state("pre_wall_follow", heading + compute_wall_angle(close_ranges, self._mounts))
        elif self.state == "pre_wall_follow":
            if self._aligned_ticks > self._sweep_ticks:
                self._enter_state(
                    *(
                        ("wall_follow", self._target_heading)
                        if close_ranges
                        else ("go_to_goal", self._goal_heading)
                    )
                )
        elif not close_ranges:
            self._enter_state("go_to_goal", self._goal_heading)
        elif len(close_ranges) >= max(self._reaim_sensors, 2):
            turn = compute_wall_angle(close_ranges, self._mounts)
            if abs(turn) >= self._tolerance:
                self._enter_state("pre_wall_follow", heading + turn)
        heading_error = trig.wrap(self._target_heading - heading)
        return (
            self._compute_pivot_command(heading_error)
            if self.state == "pre_wall_follow"
            else self._compute_pid_command(heading_error)
        )

    def _enter_state(self, state: str, target_heading: float) -> None:
        self.state, self._target_heading = state, target_heading
        self._integral, self._last_error, self._aligned_ticks = 0.0, None, 0

    def _compute_pivot_command(self, heading_error: float) -> Wheels:
        # After aligning, wait one sweep, so that the next transition uses no readings taken during the turn.
        if self._aligned_ticks or abs(heading_error) < self._tolerance:
            self._aligned_ticks += 1
            return STOP
        wheel_speed = min(max(abs(heading_error) * self._kp, 0.15), 0.6)
        return Wheels(wheel_speed, -wheel_speed) if heading_error > 0 else Wheels(-wheel_speed, wheel_speed)

    def _compute_pid_command(self, heading_error: float) -> Wheels:
        self._integral = min(max(self._integral + heading_error * self._tick, -20.0), 20.0)
        derivative = (
            0.0 if self._last_error is None else trig.wrap(heading_error - self._last_error) / self._tick
        )
        self._last_error = heading_error
        turn = min(
            max(self._kp * heading_error + self._ki * self._integral + self._kd * derivative, -1.0), 1.0
        )
        return Wheels(1.0, 1.0 - turn) if turn > 0 else Wheels(1.0 + turn, 1.0)
