"""The controller interface."""

import math
import traceback
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hal.car import Car
from hal.car_parser import parse_car
from hal.errors import InvalidValueError
from hal.frame import Frame, Wheels

_STATES_EXAMPLE = '("cruise", "wait")'
DEFAULT_WAYPOINT_RADIUS = 0.3


class Setup(NamedTuple):
    """The argument of a controller's constructor.

    Attributes:
        goal_heading: The compass bearing to drive along, in degrees.
        car: The car's description.
        waypoints: The goal's points in order, as (east, north) from the start; empty for a bearing.
        waypoint_radius: The distance from a waypoint at which it is reached.
        stop_at_goal: Whether the car must come to rest at the goal.
    """

    goal_heading: float
    car: Car = Car()
    waypoints: tuple[tuple[float, float], ...] = ()
    waypoint_radius: float = DEFAULT_WAYPOINT_RADIUS
    stop_at_goal: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON types, for a log, a data set or the link."""
        return self._asdict() | {"car": self.car.to_dict()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Setup":
        """Invert `to_dict`. Files of release 0.1.0 have only `goal_heading` and `car`."""
        return cls(
            float(values["goal_heading"]),
            # Not `Car.from_dict`: a file of release 0.1.0 can have a simulated car with two uses of one pin.
            parse_car(values["car"], Path()),
            tuple((float(east), float(north)) for east, north in values.get("waypoints", ())),
            float(values.get("waypoint_radius", DEFAULT_WAYPOINT_RADIUS)),
            bool(values.get("stop_at_goal")),
        )


def compute_bearing(east: float, north: float) -> float:
    """Return the compass bearing of an offset, rounded to 0.01°."""
    return round(math.degrees(math.atan2(east, north)), 2) % 360


class Controller(Protocol):
    """Computes a wheel command from each frame. It does no I/O and reads no clock.

    It may also have the attributes `state`, a string; `trust`, a number for each sensor, as a mapping by
    sensor name or a sequence in the order of `car.sensor_names`; and `telemetry`, a mapping of names to
    numbers. The class attribute `states`, if present, lists every value that `state` can take, and
    `required_sensors` names the sensors without which the controller can't run.
    """

    def step(self, frame: Frame) -> Wheels:
        """Run one tick.

        Args:
            frame: The latest sensor readings.

        Returns:
            The command for the next tick, as two finite numbers.
        """


class ControllerError(Exception):
    """The controller raised, exited, timed out or returned an invalid command. Its run fails."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message, details)
        self.message, self.details = message, details

    def __str__(self) -> str:
        return self.message

    @classmethod
    def from_exception(cls, error: BaseException) -> "ControllerError":
        """Wrap a controller's `error`, with a traceback that omits the stack frame that caught it."""
        inner_traceback = error.__traceback__.tb_next if error.__traceback__ else None
        details = "".join(traceback.format_exception(type(error), error, inner_traceback))
        return cls(f"{type(error).__name__}: {error}".removesuffix(": "), details)


class SensorError(ControllerError):
    """A user-defined sensor raised, exited, timed out or returned an invalid value. Its run fails."""


def require_sensors(car: Car, names: Iterable[str], controller_name: str) -> None:
    """Raise InvalidValueError if `car` lacks one of the sensors in `names`."""
    if missing_names := [name for name in names if not car.has_sensor(name)]:
        fitted_names = ", ".join(filter(car.has_sensor, car.sensor_names))
        raise InvalidValueError(
            f"{controller_name} needs sensors that this car lacks: {', '.join(missing_names)}; "
            f"the car has {fitted_names}"
        )


def validate_required_sensors(car: Car, controller_type: type) -> None:
    """Raise InvalidValueError if `required_sensors` is malformed, or names a sensor that `car` lacks."""
    names = getattr(controller_type, "required_sensors", ())
    if not isinstance(names, tuple | list | set | frozenset) or not all(
        isinstance(name, str) for name in names
    ):
        raise InvalidValueError(
            f"{controller_type.__name__}.required_sensors must list sensors' names, as in "
            f'`required_sensors = ("front", "gyro")`, but is {names!r:.60}'
        )
    require_sensors(car, sorted(names), controller_type.__name__)


def get_declared_states(controller: Controller) -> tuple[str, ...] | None:
    """Return the class attribute `states` as strings, or None if the class has none.

    Raises InvalidValueError if the declaration is malformed, and ControllerError if reading it raises.
    """
    if getattr(type(controller), "states", None) is None:
        return None
    try:
        declaration = controller.states  # type: ignore[attr-defined]
        values = list(declaration) if isinstance(declaration, Collection) else []
    except (Exception, SystemExit) as error:
        raise ControllerError.from_exception(error) from error
    if (
        not values
        or isinstance(declaration, str | bytes)
        or not all(isinstance(value, str | int | Enum | None) for value in values)
    ):
        example = (
            f'("{declaration}",)' if isinstance(declaration, str) and declaration.isidentifier() else None
        )
        raise InvalidValueError(
            f"{type(controller).__name__}.states must list every value of `state`, as in "
            f"`states = {example or _STATES_EXAMPLE}`, but is {declaration!r:.60}"
        )
    return tuple(dict.fromkeys(map(str, values)))
