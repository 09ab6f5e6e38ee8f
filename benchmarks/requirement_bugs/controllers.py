"""Controllers that each violate a requirement in a small part of their scenario's space."""

from hal import STOP, Frame, Setup, Wheels, trig


class WideTurner:
    """Turns to its goal at full speed, and so swings wide."""

    def __init__(self, setup: Setup) -> None:
        self._goal_heading = setup.goal_heading

    def step(self, frame: Frame) -> Wheels:
        turn = max(-0.6, min(0.6, 0.02 * trig.wrap(self._goal_heading - (frame.heading or 0))))
        return Wheels(min(1, 1 + turn), min(1, 1 - turn))


class SmoothedBraker:
    """Slows down on a low-pass filtered range, which lags."""

    def __init__(self, setup: Setup) -> None:
        self._range = 0.6

    def step(self, frame: Frame) -> Wheels:
        ranges = [reading.range for reading in frame.sonars if reading.range is not None]
        self._range += 0.1 * (min(ranges, default=0.6) - self._range)
        return Wheels(0.3, 0.3) if self._range < 0.4 else Wheels(1, 1)


class RampedStopper:
    """Ramps down after losing the front sonar, and more slowly the farther its last echo was."""

    def __init__(self, setup: Setup) -> None:
        self._command, self._last_range, self._has_lost_sonar = 1.0, 0.3, False

    def step(self, frame: Frame) -> Wheels:
        self._has_lost_sonar |= frame.sonars.front.status == "no_response"
        if self._has_lost_sonar:
            self._command = max(self._command - 0.08 / self._last_range, 0)
        else:
            self._last_range = frame.sonars.front.range or 0.3
        return Wheels(self._command, self._command)


class DeadReckoner(WideTurner):
    """Estimates its position from its commands, as if no wheel were weak and no steel were near."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._distance_per_tick, self.telemetry = setup.car.speed * setup.car.tick, {"x": 0.0}

    def step(self, frame: Frame) -> Wheels:
        wheels = super().step(frame)
        self.telemetry["x"] += self._distance_per_tick * sum(wheels) / 2 * trig.sin(frame.heading or 0)
        return wheels


class Oscillator:
    """Pivots to its goal with a gain that is too high for a late compass and slow servos."""

    def __init__(self, setup: Setup) -> None:
        self._goal_heading = setup.goal_heading

    def step(self, frame: Frame) -> Wheels:
        if frame.heading is None:
            return STOP
        turn = 0.025 * trig.wrap(self._goal_heading - frame.heading)
        return Wheels(turn, -turn)
