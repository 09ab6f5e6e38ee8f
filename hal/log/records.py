"""A log's topics and record types."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hal.controller import Setup
from hal.signals import Signals
from hal.step import Tick

FORMAT_VERSION = 1
METADATA_NAME = "sonarbench"  # the name of the MCAP metadata record that gives the format

RUN_TOPIC, TICK_TOPIC, UNANSWERED_TOPIC, RESULT_TOPIC = "/run", "/tick", "/unanswered", "/result"
OBSTACLE_WAIT_TOPIC = "/obstacle_wait"  # a yielding obstacle starts or ends a wait
CAMERA_TOPIC_PREFIX = "/camera/"  # followed by each camera's name


class Header(NamedTuple):
    """The description of a run, written before its first tick. The field names are keys in the log.

    Attributes:
        name: The scenario's name, or a drive's description.
        board: "simulation", "virtual" or "real".
        setup: The argument of the controller's constructor.
        controller: A built-in name, or `file.py:Class`.
        params: The controller's parameters.
        folder: The base directory of the controller's file and weights.
        scenario: The scenario's data, with overrides applied; None for a drive.
        scene: The obstacles, goal and fault windows, for drawing.
        states: The controller's declared states; None if it declares none, or they weren't logged.
        controller_hash: A hash of a built-in controller's source; None if it is custom, or in a log of 0.1.0.
    """

    name: str
    board: str
    setup: Setup
    controller: str
    params: Mapping[str, Any] = {}
    folder: str = "."
    scenario: Mapping[str, Any] | None = None
    scene: Mapping[str, Any] | None = None
    states: tuple[str, ...] | None = None
    controller_hash: str | None = None

    @property
    def seed(self) -> int:
        """The seed of a user's controller: the scenario's, or 0 for a drive."""
        return self.scenario.get("seed", 0) if isinstance(self.scenario, Mapping) else 0


class Truth(NamedTuple):
    """The simulator's ground truth at the start of a tick.

    Attributes:
        pose: The car's x, y and heading.
        echo: The range of this tick's ping without noise or faults; None if there is no echo.
        clearance: The distance from the car to the nearest obstacle; infinite if there is none.
        contact: The point of contact with an obstacle, if any.
        faults: The indices of the active faults in the scenario's list.
        speed: The car's ground speed over the previous tick. It and the next two are None in a log of 0.1.0.
        turn_rate: Its degrees per second over the previous tick, clockwise.
        stopped: Whether both wheels are at rest.
    """

    pose: tuple[float, float, float]
    echo: float | None
    clearance: float
    contact: tuple[float, float] | None
    faults: tuple[int, ...]
    speed: float | None = None
    turn_rate: float | None = None
    stopped: bool | None = None


class LogEntry(NamedTuple):
    """One logged `tick`, with its raw `signals` and, from a simulated world, its `truth`."""

    tick: Tick
    signals: Signals
    truth: Truth | None


class Image(NamedTuple):
    time: float
    camera: str
    format: str  # "jpeg" or "png"
    data: bytes
