"""A controller's input and output types."""

from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

Status = Literal["ok", "no_echo", "no_response", "busy", "waiting"]
STATUSES: tuple[Status, ...] = get_args(Status)
SensorValue = float | tuple[float | None, ...] | None  # an auxiliary sensor's reading; also int or bool


class Reading(NamedTuple):
    """The result of a sonar's latest ping.

    Attributes:
        range: The distance from the sonar's face, in metres; None unless `status` is "ok".
        status: "waiting" before the first ping, and then the ping's `pulse_status`.
        time: The time of the ping's tick.
    """

    range: float | None
    status: Status
    time: float


class Sonars(NamedTuple):
    """Each sonar's latest reading. Another car's frames have a named tuple of its `sonar_names` instead."""

    left: Reading
    left45: Reading
    front: Reading
    right45: Reading
    right: Reading


@lru_cache(maxsize=256)
def get_sonars_type(names: tuple[str, ...]) -> type[Sonars]:
    """Return the type of `frame.sonars` for a car whose `sonar_names` are `names`."""
    if names == Sonars._fields:
        return Sonars
    base_type = namedtuple("Sonars", names)  # type: ignore[misc]
    # pickle can't find this type by its name, so it needs `__reduce__`.
    members = {"__slots__": (), "__reduce__": lambda sonars: (_build_sonars, (names, tuple(sonars)))}
    return type("Sonars", (base_type,), members)


def _build_sonars(names: tuple[str, ...], readings: tuple[Reading, ...]) -> Sonars:
    return get_sonars_type(names)._make(readings)


class Readings(Mapping[str, Any]):
    """The auxiliary sensors' readings by name. Immutable, since they are logged after the step."""

    __slots__ = ("_values",)

    def __init__(self, items: Mapping[str, SensorValue] | Iterable[tuple[str, SensorValue]] = ()) -> None:
        self._values = dict(items)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return repr(self._values)


NO_READINGS = Readings()


class Encoders(NamedTuple):
    """The signed counts of the `left` and `right` wheels since the start, forward positive."""

    left: int
    right: int


class FreeSpaceProfile(NamedTuple):
    """The floor that one of the camera's frames shows to be free.

    Attributes:
        time: When the frame was captured. Bearings and distances are from the car's centre at that time.
        bearings: Degrees clockwise from straight ahead, from left to right.
        distances: The free distance along each bearing; None where the segmentation is uncertain.
        max_distance: The value in `distances` that means no obstacle.
        confidence: From 0, when every modality is disturbed or dead, to 1.
        rgb_weight: The gate's weight for the colour expert.
        depth_weight: The gate's weight for the depth expert.
    """

    time: float
    bearings: tuple[float, ...]
    distances: tuple[float | None, ...]
    max_distance: float
    confidence: float
    rgb_weight: float
    depth_weight: float


@lru_cache(maxsize=16)
def compute_profile_bearings(half_angle: float, count: int) -> tuple[float, ...]:
    return tuple(round(half_angle * (2 * index / (count - 1) - 1), 2) for index in range(count))


class Frame(NamedTuple):
    """The sensor readings of one tick.

    Attributes:
        time: Seconds since the start of the run.
        sonars: Each sonar's latest reading.
        heading: A compass bearing, to 0.01°; None without a valid compass reading.
        field: The horizontal field strength, to 0.001 gauss. Steel nearby changes it.
        fresh: The index in `sonars` of the sonar that was pinged in this tick.
        sensors: The reading of each other sensor, built-in or user-defined; None if it is silent.
    """

    time: float
    sonars: Sonars
    heading: float | None
    field: float | None = None
    fresh: int = 0
    sensors: Mapping[str, Any] = NO_READINGS

    @property
    def encoders(self) -> Encoders | None:
        """Both wheels' counts; None if the encoders are absent or either is silent."""
        left, right = self.sensors.get("left_encoder"), self.sensors.get("right_encoder")
        return None if left is None or right is None else Encoders(left, right)

    @property
    def turn_rate(self) -> float | None:
        """The gyro's degrees per second, clockwise; None if it is absent or silent."""
        return self.sensors.get("gyro")

    @property
    def bumper(self) -> bool | None:
        """Whether the front half of the body is touched; None if the bumper is absent or silent."""
        return self.sensors.get("bumper")

    @property
    def free_space(self) -> FreeSpaceProfile | None:
        """The camera's latest profile; None without perception, before the first one, or if it is silent."""
        if (reading := self.sensors.get("camera")) is None:
            return None
        age, confidence, rgb_weight, depth_weight, half_angle, max_distance, *distances = reading
        bearings, time = compute_profile_bearings(half_angle, len(distances)), round(self.time - age, 6)
        return FreeSpaceProfile(
            time, bearings, tuple(distances), max_distance, confidence, rgb_weight, depth_weight
        )


class Wheels(NamedTuple):
    """The speeds of the `left` and `right` wheels, from -1 (full reverse) to 1 (full forward)."""

    left: float
    right: float


STOP = Wheels(0.0, 0.0)
