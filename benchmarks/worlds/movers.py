"""Posts that move at walking speed across and along the course, among boxes."""

from math import hypot
from random import Random

import shapely

from benchmarks.worlds.course import COURSE_LENGTH, Course
from sim.scenario.scenario_data import ScenarioData
from sim.world.shapes import Point

_MIN_START_DISTANCE = 1.0  # from the car to a post's start, and to a box
_MIN_BOX_DISTANCE = 0.9  # from a box's centre to a path, so that no post passes through a box


def build_mover_data(seed: int) -> ScenarioData:
    course, random = Course(seed), Random(f"{seed}/movers")
    posts, boxes, occupied = [], [], [shapely.Point(0, 0).buffer(_MIN_START_DISTANCE - _MIN_BOX_DISTANCE)]
    for _ in range(random.randint(3, 6)):
        start, *path = (course.transform_point(*point) for point in _generate_loop(random))
        radius, speed = round(random.uniform(0.1, 0.25), 2), round(random.uniform(0.5, 1.4), 2)
        posts.append({"at": start, "radius": radius, "path": path, "speed": speed, "yields": True})
        occupied.append(shapely.LineString([start, *path, start]))
    for _ in range(12):
        centre = shapely.Point(
            course.transform_point(random.uniform(-2, 2), random.uniform(1, COURSE_LENGTH))
        )
        if shapely.distance(occupied, centre).min() > _MIN_BOX_DISTANCE:
            boxes.append({"at": [centre.x, centre.y], "heading": random.randrange(90)})
            occupied.append(centre.buffer(0.3))
    return course.build_data({"posts": posts, "boxes": boxes}) | {"duration": 150}


def _generate_loop(random: Random) -> list[Point]:
    """Return a loop that crosses the course, runs along it or is a triangle, from a random point of it."""
    side, ahead = random.choice((-1, 1)), random.uniform(1, COURSE_LENGTH - 0.5)
    crossing = [(sign * side * random.uniform(1, 3), ahead + random.uniform(-1, 1)) for sign in (-1, 1)]
    parallel = [(random.uniform(-0.6, 0.6), end + random.uniform(-1, 1)) for end in (0, COURSE_LENGTH)]
    triangle = [*crossing, (random.uniform(-2, 2), random.uniform(1, COURSE_LENGTH))]
    corners = random.choice((crossing, crossing, parallel, triangle))
    first_leg = shapely.LineString(corners[:2])
    start = first_leg.interpolate(random.random(), normalized=True).coords[0]
    if hypot(*start) < _MIN_START_DISTANCE:
        return _generate_loop(random)
    return [start, *corners[1:], corners[0]]
