"""The lengths, periods and sonar groups that `fsm` derives from the car's description."""

from itertools import pairwise

from hal import Car, trig
from hal.errors import InvalidValueError

_MAX_FORWARD_BEARING, _MIN_REAR_BEARING = 60.0, 150.0
# A round car can always turn a side sonar to the front. A rectangular one may have no room to turn.
_MAX_ROUND_COVERAGE_BEARING, _MAX_RECTANGLE_COVERAGE_BEARING = 90.0, 30.0


def validate_front_coverage(car: Car) -> None:
    """Raise InvalidValueError if `car` has no sonar with which it can observe its front."""
    max_bearing = _MAX_RECTANGLE_COVERAGE_BEARING if car.size else _MAX_ROUND_COVERAGE_BEARING
    if not any(abs(trig.wrap(mount.bearing)) <= max_bearing for mount in car.sonars.values()):
        fitted_sonars = ", ".join(f"{name} at {mount.bearing:g}°" for name, mount in car.sonars.items())
        raise InvalidValueError(
            f"fsm needs a sonar that covers the car's front, with a bearing within {max_bearing:g}° of "
            f"straight ahead; the car has {fitted_sonars or 'none'}"
        )


def compute_planning_radius(car: Car) -> float:
    """Return the planner's unit of distance. A rectangle's is between its half-width and circumradius."""
    return (car.width / 2 + car.radius) / 2 if car.size else car.radius


def convert_to_ticks(car: Car, seconds: float) -> int:
    return max(round(seconds / car.tick), 1)


def get_forward_sonars(car: Car) -> list[str]:
    return [
        name for name, mount in car.sonars.items() if abs(trig.wrap(mount.bearing)) <= _MAX_FORWARD_BEARING
    ]


def get_rear_sonars(car: Car) -> list[str]:
    return [name for name, mount in car.sonars.items() if abs(trig.wrap(mount.bearing)) >= _MIN_REAR_BEARING]


def get_lateral_pair(car: Car) -> list[str]:
    """Return a sonar that faces left and one that faces right, or [] if either is missing."""
    left_names, right_names = (
        [name for name, mount in car.sonars.items() if abs(trig.wrap(mount.bearing - bearing)) <= 15]
        for bearing in (-90, 90)
    )
    return [left_names[0], right_names[0]] if left_names and right_names else []


def compute_ping_interval_ticks(car: Car, sonar_names: list[str]) -> int:
    """Return the longest interval between two pings of one of `sonar_names`, or a sweep if there is none."""
    slots = list(enumerate(car.ping_order * 2))
    return max(
        (
            next_slot - slot
            for name in sonar_names
            for slot, next_slot in pairwise(slot for slot, pinged_name in slots if pinged_name == name)
        ),
        default=len(car.ping_order),
    )
