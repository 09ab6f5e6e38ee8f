"""The window's meshes, extruded from 2D outlines."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from hal import Car
from sim.episode import Episode
from sim.evaluation.goal import GoalData, get_waypoints
from sim.outputs import palette
from sim.outputs.scene import OBSTACLE_HEIGHT, build_scene
from sim.world.footprint import build_outline
from sim.world.shapes import Rectangle, compute_unit_vector, get_geometry_and_radius
from sim.world.surfaces import iterate_rings

_FLOOR_MARKING_HEIGHT = 0.002
_BEAM_HALF_ANGLE = 15.0
_GRID_HALF_WIDTH = 50  # metres on each side of the start position
_MAX_MESH_VERTICES = 30_000
_STATIC_INDEX = -1


class ExtrudedPart(NamedTuple):
    outlines: list[Any]
    height: float
    colour: str

    def build_meshes(self) -> Iterator[tuple[list[Any], list[Any]]]:
        """Yield `(vertices, normals)` of the top and side triangles, up to `_MAX_MESH_VERTICES` at a time."""
        top_triangles = (
            iterate_rings(shapely.constrained_delaunay_triangles(self.outlines)) if self.outlines else ()
        )
        vertices = [(x, y, self.height) for triangle in top_triangles for x, y in triangle]
        normals: list[Any] = [(0, 0, 1)] * len(vertices)
        for ring in iterate_rings(self.outlines) if self.outlines else ():
            for point_a, point_b in zip(ring, ring[1:] + ring[:1], strict=True):
                top_a, top_b = (*point_a, self.height), (*point_b, self.height)
                vertices += [(*point_a, 0), (*point_b, 0), top_b, (*point_a, 0), top_b, top_a]
                normals += [(point_b[1] - point_a[1], point_a[0] - point_b[0], 0)] * 6
        for start in range(0, len(vertices), _MAX_MESH_VERTICES):
            yield vertices[start : start + _MAX_MESH_VERTICES], normals[start : start + _MAX_MESH_VERTICES]


def build_car_parts(car: Car) -> list[ExtrudedPart]:
    inner_radius = min(car.width, car.length) / 2
    arrow = inner_radius * np.array([(0, 0.7), (-0.4, -0.4), (0, -0.15), (0.4, -0.4)])
    beams = []
    for mount in car.sonars.values():
        arc_points = np.array(
            [
                compute_unit_vector(mount.bearing + angle)
                for angle in np.linspace(-_BEAM_HALF_ANGLE, _BEAM_HALF_ANGLE, 5)
            ]
        )
        beams.append(shapely.Polygon([mount.at, *(3 * car.radius * arc_points + mount.at)]))
    return [
        ExtrudedPart([build_outline(car)], inner_radius / 2, palette.CAR),
        ExtrudedPart([shapely.Polygon(arrow)], 0.55 * inner_radius, "#ffffff"),
        ExtrudedPart(beams, 2 * _FLOOR_MARKING_HEIGHT, "#bae6fd"),
    ]


def build_echo_marker_parts(car: Car) -> list[ExtrudedPart]:
    """Return an echo marker, which is taller than the obstacles so that it stays visible."""
    return [
        ExtrudedPart([shapely.Point(0, 0).buffer(car.radius / 5, 3)], 1.2 * OBSTACLE_HEIGHT, palette.ECHO)
    ]


def build_world_parts(episode: Episode) -> dict[int, list[ExtrudedPart]]:
    """Return the parts of each moving obstacle by its index, and all others under `_STATIC_INDEX`."""
    layout, scene = episode.layout, build_scene(episode)
    outlines: dict[tuple[int, float, str], list[Any]] = defaultdict(list)
    for index, obstacle in enumerate(layout.obstacles):
        geometry, radius = get_geometry_and_radius(obstacle)
        body_index = index if index in layout.motions else _STATIC_INDEX
        colour = palette.get_obstacle_colour(scene["obstacles"][index])
        outlines[body_index, obstacle.height or OBSTACLE_HEIGHT, colour].append(geometry.buffer(radius, 6))
    if layout.map_geometry is not None:
        outlines[_STATIC_INDEX, OBSTACLE_HEIGHT, palette.MAP] += shapely.get_parts(
            layout.map_geometry
        ).tolist()
    parts_by_index = defaultdict(list, {_STATIC_INDEX: _build_floor_parts(episode, scene["goal"])})
    for (body_index, height, colour), geometries in outlines.items():
        parts_by_index[body_index].append(ExtrudedPart(geometries, height, colour))
    return parts_by_index


def _build_floor_parts(episode: Episode, goal: GoalData | None) -> list[ExtrudedPart]:
    (x, y), offsets = np.round(episode.scenario.car.at), range(-_GRID_HALF_WIDTH, _GRID_HALF_WIDTH + 1)
    lines = [Rectangle(x + offset, y, 0.005, _GRID_HALF_WIDTH, 0) for offset in offsets]
    lines += [Rectangle(x, y + offset, _GRID_HALF_WIDTH, 0.005, 0) for offset in offsets]
    parts = [
        ExtrudedPart(
            [shapely.Polygon(line.get_corners()) for line in lines], _FLOOR_MARKING_HEIGHT / 2, palette.MAP
        )
    ]
    if goal and "within" in goal:
        parts.append(
            ExtrudedPart(
                [shapely.Point(point).buffer(goal["within"]) for point in get_waypoints(goal)],
                _FLOOR_MARKING_HEIGHT,
                palette.GOAL,
            )
        )
    elif goal:
        line = Rectangle(goal["at"][0], goal["at"][1], _GRID_HALF_WIDTH, 0.02, goal["heading"])
        parts.append(ExtrudedPart([shapely.Polygon(line.get_corners())], _FLOOR_MARKING_HEIGHT, palette.GOAL))
    return parts
