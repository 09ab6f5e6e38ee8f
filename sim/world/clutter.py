"""Seeded random worlds."""

import math
from collections import defaultdict
from random import Random
from typing import Any

import shapely

from hal.errors import InvalidValueError
from sim.scenario import Scenario
from sim.scenario.mission import CarConfig
from sim.scenario.world import Box, Clutter, Post, Wall, World
from sim.world.footprint import build_footprint
from sim.world.shapes import Point, compute_unit_vector, get_geometry_and_radius, is_overlapping

_BASE_AREA_SIZE = (3.6, 4.8)  # for 12 obstacles; it grows with `count`
_AREA_START_DISTANCE = 0.6  # ahead of the car
_MAX_OBSTACLE_LENGTH = 1.0  # of a generated obstacle, at scale 1
_MAX_ATTEMPTS_PER_OBSTACLE = 300
_MAX_LAYOUT_ATTEMPTS = 10
# Above this count few obstacles border the area's free edge, and retrying a layout rarely helps.
_LARGE_COUNT_THRESHOLD, _LARGE_COUNT_AREA_SCALE = 200, 1.2


def expand_clutter(scenario: Scenario, map_geometry: shapely.Geometry | None = None) -> World:
    """Return the scenario's world with `clutter` replaced by generated walls, boxes and posts."""
    world, clutter = scenario.world, scenario.world.clutter
    if clutter is None:
        return world
    exclusion_zones = [
        get_geometry_and_radius(obstacle) for obstacle in world.obstacles if not obstacle.is_moving
    ]
    exclusion_zones += [
        (shapely.Point(position), 0.0) for position in (scenario.car.at, *scenario.goal.waypoints)
    ]
    exclusion_zones += [] if map_geometry is None else [(map_geometry, 0.0)]
    random = Random(f"{scenario.seed if clutter.seed is None else clutter.seed}/clutter")
    for _ in range(_MAX_LAYOUT_ATTEMPTS if clutter.count <= _LARGE_COUNT_THRESHOLD else 1):
        placed = _place_obstacles(clutter, scenario.car, scenario.setup.goal_heading, exclusion_zones, random)
        if len(placed) == clutter.count:
            obstacle_types = {"walls": Wall, "boxes": Box, "posts": Post}
            obstacles_by_key = {
                name: (
                    *getattr(world, name),
                    *(obstacle for obstacle in placed if type(obstacle) is obstacle_type),
                )
                for name, obstacle_type in obstacle_types.items()
            }
            return world.model_copy(update={**obstacles_by_key, "clutter": None})
    message = f"only {len(placed)} of {clutter.count} obstacles fit; increase `size` or reduce `gap`"
    raise InvalidValueError(message, ("world", "clutter"))


def _place_obstacles(
    clutter: Clutter,
    car: CarConfig,
    bearing: float,
    exclusion_zones: list[tuple[shapely.Geometry, float]],
    random: Random,
) -> list[Wall | Box | Post]:
    start, scale, gap = car.at, clutter.scale, clutter.gap * clutter.scale
    car_outline, car_radius = build_footprint(car.model).get_geometry_and_radius(start, car.heading)
    area_scale = max(1.0, math.sqrt(clutter.count / 12)) * max(1.0, (clutter.gap + 0.5) / 1.05)
    area_scale *= 1 if clutter.count <= _LARGE_COUNT_THRESHOLD else _LARGE_COUNT_AREA_SCALE
    width, length = clutter.size or (_BASE_AREA_SIZE[0] * area_scale, _BASE_AREA_SIZE[1] * area_scale)
    east, north = compute_unit_vector(bearing)
    exclusion_tree = shapely.STRtree(
        [shape.buffer(radius) if radius else shape for shape, radius in exclusion_zones]
    )
    cell_size = gap + _MAX_OBSTACLE_LENGTH * scale
    grid: defaultdict[tuple[int, int], list[tuple[Point, shapely.Geometry, float]]] = defaultdict(list)
    placed: list[Wall | Box | Post] = []
    while len(placed) < clutter.count:
        for _ in range(_MAX_ATTEMPTS_PER_OBSTACLE):
            across = random.uniform(-width, width) / 2 * scale
            ahead = (_AREA_START_DISTANCE + random.uniform(0, length)) * scale
            x, y = start[0] + across * north + ahead * east, start[1] - across * east + ahead * north
            obstacle = _generate_obstacle(len(placed), x, y, clutter, random)
            column, row = int(x // cell_size), int(y // cell_size)
            neighbours = [
                entry for i in (-1, 0, 1) for j in (-1, 0, 1) for entry in grid[column + i, row + j]
            ]
            if any(math.dist((x, y), centre) < gap - 0.002 for centre, _, _ in neighbours):
                continue  # rejects most attempts before any geometry is built
            shape, radius = get_geometry_and_radius(obstacle)
            if any(
                shape.distance(other) < gap + radius + other_radius for _, other, other_radius in neighbours
            ):
                continue
            if is_overlapping(shape, car_outline, radius + car_radius):
                continue  # only a large car extends beyond its start's exclusion zone
            if not len(exclusion_tree.query(shape, "dwithin", max(gap, 0.3 * scale) + radius)):
                grid[column, row].append(((x, y), shape, radius))
                placed.append(obstacle)
                break
        else:
            break
    return placed


def _generate_obstacle(index: int, x: float, y: float, clutter: Clutter, random: Random) -> Wall | Box | Post:
    """Return a random obstacle, rounded to millimetres so that exporting the world is lossless."""

    def sample_length(low: float, high: float) -> float:
        return round(random.uniform(low, high) * clutter.scale, 3)

    at, shape = (round(x, 3), round(y, 3)), clutter.shapes[index % len(clutter.shapes)]
    common_fields: dict[str, Any] = {"material": clutter.material[index % len(clutter.material)]}
    if height := getattr(clutter.height, shape):
        common_fields["height"] = height
    if shape == "post":
        return Post.model_construct(at=at, radius=sample_length(0.02, 0.15), **common_fields)
    heading = round(random.uniform(0, 180), 1)
    if shape == "box":
        return Box.model_construct(
            at=at, size=(sample_length(0.2, 0.5), sample_length(0.2, 0.5)), heading=heading, **common_fields
        )
    half_length, (east, north) = (
        sample_length(0.2, _MAX_OBSTACLE_LENGTH / 2 - 0.01),
        compute_unit_vector(heading),
    )
    start, end = (
        (round(x + sign * half_length * east, 3), round(y + sign * half_length * north, 3))
        for sign in (-1, 1)
    )
    return Wall.model_construct(start=start, end=end, **common_fields)
