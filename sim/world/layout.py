"""The obstacles and map of a scenario, and the validation of its start and goal."""

import math
from typing import NamedTuple

import shapely

from hal.errors import BadInput, InvalidValueError
from sim.scenario import Scenario
from sim.scenario.world import Box, Post, Wall
from sim.world.clutter import expand_clutter
from sim.world.footprint import Footprint, RoundFootprint, build_footprint
from sim.world.motion import ObstacleMotion
from sim.world.shapes import Point, get_bounding_rectangle, get_geometry_and_radius, is_overlapping


class InvalidStartError(BadInput):
    """The car or goal is in an obstacle, the car starts at its goal, or the clutter doesn't fit.

    A campaign counts such a run as invalid.
    """


class WorldLayout(NamedTuple):
    obstacles: tuple[Wall | Box | Post, ...]  # with the clutter placed
    map_geometry: shapely.Geometry | None  # the map's occupied and unknown space
    beam_height: float  # of the sonars
    motions: dict[int, ObstacleMotion]  # by index in `obstacles`; the physics adds the waits during the run

    @property
    def max_obstacle_speed(self) -> float:
        return max((motion.speed for motion in self.motions.values()), default=0.0)

    def exclude_moving_obstacles(self) -> "WorldLayout":
        static_obstacles = tuple(obstacle for obstacle in self.obstacles if not obstacle.is_moving)
        return self._replace(obstacles=static_obstacles, motions={})

    def get_displacement(self, obstacle_index: int, time: float) -> Point:
        motion = self.motions.get(obstacle_index)
        return motion.get_displacement(time) if motion else (0.0, 0.0)


def build_layout(scenario: Scenario) -> WorldLayout:
    """Load the map and expand the clutter. Raises InvalidStartError, or BadInput for an unreadable map."""
    map_geometry = load_scenario_map(scenario)
    try:
        obstacles = expand_clutter(scenario, map_geometry).obstacles
    except InvalidValueError as error:
        raise InvalidStartError(*scenario.source.locate_error(error).args) from None
    motions = {
        index: ObstacleMotion(obstacle) for index, obstacle in enumerate(obstacles) if obstacle.is_moving
    }
    layout = WorldLayout(obstacles, map_geometry, scenario.sensors.sonar.height, motions)
    if message := _describe_invalid_start(scenario, layout):
        raise InvalidStartError(*scenario.source.locate_error(InvalidValueError(message, ("car", "at"))).args)
    static_layout, goal = layout.exclude_moving_obstacles(), scenario.goal
    for index, waypoint in enumerate(goal.waypoints):
        if obstacle := _describe_overlap(static_layout, RoundFootprint(1e-6), waypoint):
            name, key = ("this point", ("via", index)) if index < len(goal.via) else ("the goal", ("at",))
            message = f"{name} is inside an obstacle, so no run can reach it: {obstacle}"
            raise InvalidStartError(
                *scenario.source.locate_error(InvalidValueError(message, ("goal", *key))).args
            )
    return layout


def load_scenario_map(scenario: Scenario) -> shapely.Geometry | None:
    if scenario.world.map is None:
        return None
    from sim.world.maps import read_map  # Pillow is slow to import

    if not (path := scenario.directory / scenario.world.map).is_file():
        raise scenario.source.locate_error(InvalidValueError(f"there is no file {path}", ("world", "map")))
    return read_map(path)


def _describe_invalid_start(scenario: Scenario, layout: WorldLayout) -> str | None:
    goal, car = scenario.goal, scenario.car
    if goal.at and all(math.dist(waypoint, car.at) <= goal.within for waypoint in goal.waypoints):
        return "the car starts at its goal, so the run would test nothing"
    if obstacle := _describe_overlap(layout, build_footprint(car.model), car.at, car.heading):
        return f"the car starts inside an obstacle: {obstacle}"
    return None


def _describe_overlap(
    layout: WorldLayout, footprint: Footprint, position: Point, heading: float = 0.0
) -> str | None:
    """Describe the first obstacle that overlaps `footprint` at `position` and `heading`, if there is one."""
    outline, radius = footprint.get_geometry_and_radius(position, heading)
    if layout.map_geometry is not None and not layout.map_geometry.envelope.contains(shapely.Point(position)):
        return "it is off the map, and unknown space is solid"
    if layout.map_geometry is not None and is_overlapping(layout.map_geometry, outline, radius):
        return "an occupied or unknown part of the map"
    for obstacle in layout.obstacles:
        x, y, half_width, half_length, _ = get_bounding_rectangle(obstacle)
        if math.dist((x, y), position) > footprint.radius + half_width + half_length:
            continue
        shape, obstacle_radius = get_geometry_and_radius(obstacle)
        if is_overlapping(shape, outline, radius + obstacle_radius):
            location = (
                f"from {list(obstacle.start)}" if isinstance(obstacle, Wall) else f"at {list(obstacle.at)}"
            )
            return f"the {type(obstacle).__name__.lower()} {location}"
    return None
