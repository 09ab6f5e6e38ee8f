"""A start and a goal in different rooms of a ROS map."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import shapely

from hal import Car
from hal.errors import BadInput
from sim.scenario.scenario_data import ScenarioData
from sim.world.maps import read_map

_PASSAGE_RADIUS = Car.radius + 0.12  # a route has this clearance from the car's centre
_ROOM_RADIUS = 0.65  # a passage that is narrower than twice this separates two rooms
_MIN_ROOM_AREA = 0.3  # square metres, after erosion by `_ROOM_RADIUS`
# Some maps mark the outside as free. It is any area this large that a disc of this radius covers.
_OUTDOOR_RADIUS, _MIN_OUTDOOR_AREA = 2.0, 1000.0
_MIN_DISTANCE, _MAX_ROUTE_LENGTH = 3.0, 15.0
_MIN_ROOM_COUNT = 5  # a map with fewer rooms is a system of corridors
_MIN_DETOUR_RATIO = 1.2  # of the route's length to the straight distance, in corridors
_CELL_SIZE = 0.1
_MAX_ATTEMPTS, _GOALS_PER_ATTEMPT = 100, 20


class FloorPlan:
    def __init__(self, path: Path) -> None:
        self._path, self._solid = path, read_map(path)
        free_space = self._solid.envelope.difference(self._solid)
        for outdoors in _erode_polygons(free_space.simplify(0.2), _OUTDOOR_RADIUS, _MIN_OUTDOOR_AREA).geoms:
            free_space = free_space.difference(outdoors.buffer(_OUTDOOR_RADIUS))
        self._passages = _erode_polygons(free_space, _PASSAGE_RADIUS, 0.0)
        self._rooms = _erode_polygons(free_space, _ROOM_RADIUS, _MIN_ROOM_AREA)
        if self._rooms.is_empty:
            raise BadInput(f"the map has no room that is {2 * _ROOM_RADIUS:g} m wide", path)
        shapely.prepare([self._solid, self._passages, self._rooms])

    def draw_endpoints(self, random: Random) -> tuple[list[float], list[float]]:
        """Return two connected points with a wall between them, in two rooms or around a corner."""
        for _ in range(_MAX_ATTEMPTS):
            start, room = self._draw_start(random)
            points, route_lengths = self._find_reachable_points(start)
            distances = np.hypot(*(points - start).T)
            is_candidate = (distances >= _MIN_DISTANCE) & shapely.contains_xy(self._rooms, *points.T)
            if len(self._rooms.geoms) >= _MIN_ROOM_COUNT:
                is_candidate &= ~shapely.contains_xy(room, *points.T)
            else:
                is_candidate &= route_lengths >= _MIN_DETOUR_RATIO * distances
            goals = points[is_candidate].round(2).tolist()
            for goal in random.sample(goals, min(len(goals), _GOALS_PER_ATTEMPT)):
                if self._solid.intersects(shapely.LineString([start, goal])):
                    return start, goal
        raise BadInput("found no two connected points with a wall between them", self._path)

    def _draw_start(self, random: Random) -> tuple[list[float], shapely.Polygon]:
        """Return a uniformly distributed point of a random room, and that room."""
        room = self._rooms.geoms[random.randrange(len(self._rooms.geoms))]
        shapely.prepare(room)
        min_x, min_y, max_x, max_y = room.bounds
        while True:
            start = [round(random.uniform(min_x, max_x), 2), round(random.uniform(min_y, max_y), 2)]
            if shapely.contains_xy(room, *start):
                return start, room

    def _find_reachable_points(self, start: list[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the grid points within `_MAX_ROUTE_LENGTH` of `start`, and the lengths of their routes."""
        step_count = round(_MAX_ROUTE_LENGTH / _CELL_SIZE)
        offsets = np.arange(-step_count, step_count + 1) * _CELL_SIZE
        x, y = np.meshgrid(start[0] + offsets, start[1] + offsets)
        is_free, is_reached = shapely.contains_xy(self._passages, x, y), np.zeros(x.shape, bool)
        is_reached[step_count, step_count], step_counts = True, np.zeros(x.shape, np.int16)
        for step in range(step_count):
            step_counts += ~is_reached
            # Alternating between 4 and 8 neighbours approximates the Euclidean distance to 11%.
            dilated = is_reached | np.roll(is_reached, 1, 0) | np.roll(is_reached, -1, 0)
            source = dilated if step % 2 else is_reached
            is_reached = (dilated | np.roll(source, 1, 1) | np.roll(source, -1, 1)) & is_free
        return np.column_stack([x[is_reached], y[is_reached]]), step_counts[is_reached] * _CELL_SIZE


def _erode_polygons(geometry: shapely.Geometry, radius: float, min_area: float) -> shapely.MultiPolygon:
    parts = shapely.get_parts(geometry.buffer(-radius, 4))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > min_area]))


_load_floor_plan = cache(FloorPlan)


def build_room_data(map_paths: Sequence[Path], seed: int) -> ScenarioData:
    """Consecutive seeds use `map_paths` in turn."""
    path, random = Path(map_paths[seed % len(map_paths)]).resolve(), Random(f"{seed}/rooms")
    start, goal = _load_floor_plan(path).draw_endpoints(random)
    model = {"encoders": {"counts_per_revolution": 40}}
    return {
        "duration": 300,
        "world": {"map": str(path)},
        "car": {"at": start, "heading": random.randrange(360), "model": model},
        "goal": {"at": goal},
    }
