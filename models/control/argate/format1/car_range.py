"""The cars for which weights of format 1 are valid."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from hal import Car, trig

_BEARING_TOLERANCE, _SIZE_TOLERANCE_FACTOR = 5.0, 1.25


class TrainingCarRange(NamedTuple):
    """The range of car models in a network's training data."""

    bearings: dict[str, float]  # by name, for each installed sonar
    radius: tuple[float, float]  # minimum and maximum
    speed: tuple[float, float]

    @classmethod
    def from_cars(cls, cars: Sequence[Car]) -> Self:
        radii, speeds = [car.radius for car in cars], [car.speed for car in cars]
        bearings = {name: mount.bearing for name, mount in cars[0].sonars.items()}
        return cls(bearings, (min(radii), max(radii)), (min(speeds), max(speeds)))

    @classmethod
    def from_dict(cls, description: dict[str, Any]) -> Self:
        bearings = {name: float(bearing) for name, bearing in description["bearings"].items()}
        radius, speed = (
            (float(low), float(high)) for low, high in (description["radius"], description["speed"])
        )
        return cls(bearings, radius, speed)

    def describe_mismatch(self, car: Car) -> str | None:
        """Return how `car` is outside this range, as text to follow "trained on", or None if it is inside."""
        if set(car.sonars) != set(self.bearings):
            trained_names, actual_names = (
                ", ".join(names) or "none" for names in (self.bearings, car.sonars)
            )
            return f"a car with the sonars {trained_names}, and this car has {actual_names}"
        for name, bearing in self.bearings.items():
            if abs(trig.wrap((actual := car.sonars[name].bearing) - bearing)) > _BEARING_TOLERANCE:
                return (
                    f"a car whose {name} sonar points at {bearing:g}°, and this car's points at {actual:g}°"
                )
        for name, unit, (low, high) in (("radius", "m", self.radius), ("speed", "m/s", self.speed)):
            actual = getattr(car, name)
            if not low / _SIZE_TOLERANCE_FACTOR <= actual <= high * _SIZE_TOLERANCE_FACTOR:
                range_text = f"{low:g}" if low == high else f"{low:g} to {high:g}"
                return f"cars with a {name} of {range_text} {unit}, and this car's is {actual:g} {unit}"
        return None
