"""The outputs of a run: a `Record` per tick, and a `Result` with its checks."""

import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from hal import Signals, Tick

if TYPE_CHECKING:
    from sim.camera.frame import CameraFrame

MIN_MARGIN = 1e-9  # the resolution of a margin; a check that fails exactly at its bound has -MIN_MARGIN


class Record(NamedTuple):
    """One tick, and the ground truth at its start.

    Attributes:
        tick: The controller's frame, wheel command and state.
        signals: The raw sensor signals, with faults applied.
        pose: The car's x, y and heading.
        echo: The range of the pinged sonar without noise or faults, or None if there is no echo.
        clearance: The distance from the car's edge to the nearest obstacle; inf in an empty world.
        contact: The point where the car touched an obstacle during this tick, or None.
        faults: The indices in the scenario's `faults` of the active faults.
        camera_frame: The frame that the camera captured at this tick, or None.
        speed: The car's ground speed over the previous tick, which is never negative.
        turn_rate: Its degrees per second over the previous tick, clockwise.
        stopped: Whether both wheels are at rest.
    """

    tick: Tick
    signals: Signals
    pose: tuple[float, float, float]
    echo: float | None
    clearance: float
    contact: tuple[float, float] | None
    faults: tuple[int, ...]
    camera_frame: "CameraFrame | None" = None
    speed: float | None = None
    turn_rate: float | None = None
    stopped: bool | None = None

    @property
    def truth(self) -> tuple[Any, ...]:
        """The fields of `hal.log.Truth`."""
        return self[2:7] + self[8:]


@dataclass(frozen=True)
class Check:
    """One evaluated expectation.

    Attributes:
        name: The check's dotted key, such as `collisions` or `during.0.never`.
        passed: Whether the expectation was met.
        expected: The expected value or bounds.
        actual: The measured value.
        message: The expected value, the actual value and the time, as text.
        time: The simulated time of the deciding event, or None.
        tested: False if the run never exercised the check, as when its window never opened.
        margin: The distance from failure in the check's own unit, which is negative if it didn't pass.
            The constructor takes its sign from `passed`, and replaces a value that isn't finite with ±1.
    """

    name: str
    passed: bool
    expected: Any
    actual: Any
    message: str
    time: float | None = None
    tested: bool = True
    margin: float = math.inf

    @property
    def is_crash(self) -> bool:
        """Whether the controller or a user-defined sensor failed, which ended the run."""
        return not self.passed and self.name in ("controller", "sensor")

    def __post_init__(self) -> None:
        distance = round(abs(float(self.margin)), 9) if math.isfinite(self.margin) else 1.0
        object.__setattr__(self, "margin", distance if self.passed else -max(distance, MIN_MARGIN))


@dataclass(frozen=True)
class Result:
    """The evaluation of one run. Distances are in metres.

    Attributes:
        scenario: The scenario's name, which is its path if it was loaded from a file.
        seed: The scenario's seed.
        controller: The controller's name.
        checks: All checks, passed and failed.
        reached_goal: Whether the car reached the goal.
        collisions: The number of collisions; an unbroken contact counts once.
        min_clearance: The minimum distance from the car's edge to an obstacle; None in an empty world.
        path_length: The distance that the car travelled.
        states: The controller's states in order, without consecutive duplicates.
        sim_seconds: The simulated duration.
        wall_seconds: The wall-clock duration.
        digest: A hash of every frame and command.
        goal_distance: The minimum remaining distance to the goal; None without a goal.
        board: The board's kind: "simulation", "virtual" or "real".
        traceback: The traceback of the controller or the user-defined sensor that failed.
        details: The board's other measurements.
        variation: The drawn values by row: a number, or one for each wheel or sonar.
    """

    scenario: str
    seed: int
    controller: str
    checks: list[Check]
    reached_goal: bool = False
    collisions: int = 0
    min_clearance: float | None = None
    path_length: float = 0.0
    states: list[str] = field(default_factory=list)
    sim_seconds: float = 0.0
    wall_seconds: float = 0.0
    digest: str = ""
    goal_distance: float | None = None
    board: str = "simulation"
    traceback: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    variation: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        """Whether there is at least one check, and all checks passed."""
        return bool(self.checks) and all(check.passed for check in self.checks)

    @property
    def failures(self) -> list[Check]:
        """The checks that didn't pass."""
        return [check for check in self.checks if not check.passed]

    @property
    def primary_failures(self) -> list[Check]:
        """The tested failures, or the untested ones if `is_invalid`.

        Goal checks come last, since another failure often causes them.
        """
        failures = [check for check in self.failures if check.tested != self.is_invalid]
        return sorted(failures, key=lambda check: check.name in ("reach_goal", "time_to_goal"))

    @property
    def is_invalid(self) -> bool:
        """Whether the run has failures, and all of them are untested checks."""
        return bool(self.failures) and not any(check.tested for check in self.failures)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        values = asdict(self)
        return {"scenario": self.scenario, "passed": self.passed, **values}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Result":
        field_values = {name: value for name, value in values.items() if name in cls.__dataclass_fields__}
        return cls(**{**field_values, "checks": [Check(**check) for check in values["checks"]]})
