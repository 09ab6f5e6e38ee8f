"""Controllers, each with one seeded bug that shows in a small part of its scenario's space."""

from hal import Frame, Setup, Wheels, trig

STOP, FORWARD = Wheels(0, 0), Wheels(1, 1)


def _steer_to_heading(heading: float | None, target_heading: float) -> Wheels:
    turn = 0 if heading is None else max(-1, min(1, 0.04 * trig.wrap(target_heading - heading)))
    return Wheels(min(1, 1 + turn), min(1, 1 - turn))


def _has_echo_within(frame: Frame, distance: float, *sonar_names: str) -> bool:
    ranges = (getattr(frame.sonars, name).range for name in sonar_names)
    return any(sonar_range is not None and sonar_range < distance for sonar_range in ranges)


class BaseController:
    def __init__(self, setup: Setup) -> None:
        self.goal_heading, self.state = setup.goal_heading, "cruise"


class LateBraker(BaseController):
    """Its stopping distance allows for a late reading, or for a long one, but not for both."""

    def step(self, frame: Frame) -> Wheels:
        return STOP if _has_echo_within(frame, 0.25, "front") else FORWARD


class ThinPostBlind(BaseController):
    """Stops for obstacles ahead, but discards any echo under 12 cm as its own bumper."""

    def step(self, frame: Frame) -> Wheels:
        accepted_sonars = [
            name for name in ("left45", "front", "right45") if not _has_echo_within(frame, 0.12, name)
        ]
        if _has_echo_within(frame, 0.35, *accepted_sonars):
            self.state = "stopped"
        return STOP if self.state == "stopped" else FORWARD


class Jaywalker(BaseController):
    """Uses only the front sonar, so an obstacle that crosses its path can hit its side."""

    def step(self, frame: Frame) -> Wheels:
        return (
            STOP
            if _has_echo_within(frame, 0.3, "front")
            else _steer_to_heading(frame.heading, self.goal_heading)
        )


class Coaster(BaseController):
    """While the front sonar is silent it keeps its last command."""

    last_command = FORWARD

    def step(self, frame: Frame) -> Wheels:
        if frame.sonars.front.status in ("ok", "no_echo"):
            self.last_command = STOP if _has_echo_within(frame, 0.25, "front") else FORWARD
        return self.last_command


class OneSided(BaseController):
    """It steers away from a wall on its left, and should do the same on its right."""

    def step(self, frame: Frame) -> Wheels:
        heading_offset = 30 if _has_echo_within(frame, 0.3, "left") else 0
        return _steer_to_heading(frame.heading, self.goal_heading + heading_offset)


class Dawdler(BaseController):
    """Slows beside obstacles with no minimum speed, so a long, close wall makes it late."""

    def step(self, frame: Frame) -> Wheels:
        side = min(frame.sonars.left.range or 4, frame.sonars.right.range or 4)
        speed = max(0, min(1, 1 - 0.03 / side))
        left, right = _steer_to_heading(frame.heading, self.goal_heading)
        return Wheels(speed * left, speed * right)


class TimedStopper(BaseController):
    """Stops after a fixed time, which allows for a full battery or for fast servos, but not for both."""

    def step(self, frame: Frame) -> Wheels:
        return FORWARD if frame.time < 2 else STOP
