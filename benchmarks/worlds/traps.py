"""A U, a V or a hook that is open towards the car."""

from itertools import pairwise
from random import Random

from benchmarks.worlds.course import Course
from sim.scenario.scenario_data import ScenarioData
from sim.world.shapes import Point, compute_unit_vector

_MAX_ROTATION = 35.0  # relative to the course; a trap that is turned further is only a wall


def build_trap_data(seed: int) -> ScenarioData:
    course = Course(seed)
    corners = (course.transform_point(*corner) for corner in _generate_corners(seed))
    return course.build_data({"walls": [{"from": start, "to": end} for start, end in pairwise(corners)]})


def build_point_trap_data(has_encoders: bool, seed: int) -> ScenarioData:
    """The goal is a point from 0.7 to 1.5 m beyond the trap's furthest corner."""
    random, data = Random(f"{seed}/point"), build_trap_data(seed)
    ahead = max(ahead for _, ahead in _generate_corners(seed)) + random.uniform(0.7, 1.5)
    model = {"model": {"encoders": {"counts_per_revolution": 40}}} if has_encoders else {}
    goal = {"at": Course(seed).transform_point(random.uniform(-0.4, 0.4), ahead)}
    return data | {"duration": 180, "car": data["car"] | model, "goal": goal}


def _generate_corners(seed: int) -> list[Point]:
    """Return the trap's corners, to the right of the course and along it."""
    random = Random(f"{seed}/trap")
    half_width, depth, side = random.uniform(0.7, 1.3), random.uniform(0.9, 1.8), random.choice((-1, 1))
    u_corners = [(-half_width, 0), (-half_width, depth), (half_width, depth), (half_width, 0)]
    hook_x = half_width * random.uniform(0.1, 0.5)
    corners = (
        u_corners,
        [(-half_width, 0), (random.uniform(-0.3, 0.3), depth), (half_width, 0)],
        [*u_corners, (hook_x, 0), (hook_x, random.uniform(0.2, 0.45))],
    )[seed % 3]
    sine, cosine = compute_unit_vector(random.uniform(-_MAX_ROTATION, _MAX_ROTATION))
    right, ahead = random.uniform(-0.3, 0.3), random.uniform(1.3, 2)
    return [(right + side * x * cosine + y * sine, ahead + y * cosine - side * x * sine) for x, y in corners]
