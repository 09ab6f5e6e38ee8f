"""A course in a random direction, and the clutter on it."""

from random import Random
from typing import Any

from sim.scenario.scenario_data import ScenarioData
from sim.world.shapes import compute_unit_vector

COURSE_LENGTH = 6.0


class Course:
    """Starts at the origin. Its bearing is random, because a compass's error depends on the heading."""

    def __init__(self, seed: int) -> None:
        random = Random(f"{seed}/course")
        self.bearing = round(random.uniform(0, 360), 1)
        self.car = {"heading": round(self.bearing + random.uniform(-30, 30), 1)}

    def transform_point(self, right: float, ahead: float) -> list[float]:
        east, north = compute_unit_vector(self.bearing)
        return [round(right * north + ahead * east, 3), round(ahead * north - right * east, 3)]

    def build_data(self, world: dict[str, Any]) -> ScenarioData:
        return {"world": world, "car": self.car, "goal": {"heading": self.bearing, "distance": COURSE_LENGTH}}


def build_clutter_data(seed: int) -> ScenarioData:
    return Course(seed).build_data({"clutter": 12})
