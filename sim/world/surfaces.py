"""Converting obstacles to reflecting surfaces: faces, posts, edges, inside corners and convex bends."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import shapely

from sim.scenario.world import Box, Post, Wall
from sim.world.shapes import Point, get_bounding_rectangle

SMOOTH, ROUGH, POST, EDGE, CORNER, BULGE = range(6)

MAX_RANGE = 4.0
# The radius and the maximum detection range of the cylinder in the published measurements.
_REFERENCE_CYLINDER_RADIUS, _REFERENCE_CYLINDER_RANGE = 0.175, 1.8
_EDGE_RANGE = 0.6  # an edge scatters little sound back
_SOFT_RANGE = 0.15  # a soft material absorbs most of the sound
SHARP_TURN_RAD = math.radians(30)  # a smaller turn in an outline is neither an edge nor a corner
_MAX_MERGE_GAP = 0.004  # half a wavelength; a narrower gap doesn't affect the echo


class Surface(NamedTuple):
    """A face runs `length` from (x, y) along (dx, dy), with the solid on its left.

    The other kinds are points. Except for a post, (dx, dy) points out of the solid.
    """

    kind: int
    x: float
    y: float
    dx: float
    dy: float
    length: float
    radius: float
    max_range: float  # the maximum detection range


def build_surfaces(
    obstacles: Sequence[Wall | Box | Post], beam_height: float, map_geometry: shapely.Geometry | None = None
) -> list[Surface]:
    """Return the surfaces. Those of an obstacle lower than `beam_height` have no detection range."""
    tall_obstacles = (obstacle for obstacle in obstacles if not obstacle.is_lower_than(beam_height))
    surfaces = _build_merged_surfaces(tall_obstacles, map_geometry)
    if low_obstacles := [obstacle for obstacle in obstacles if obstacle.is_lower_than(beam_height)]:
        surfaces += (
            surface._replace(max_range=0.0) for surface in _build_merged_surfaces(low_obstacles, None)
        )
    return surfaces


def _build_merged_surfaces(
    obstacles: Iterable[Wall | Box | Post], map_geometry: shapely.Geometry | None
) -> list[Surface]:
    """Return the surfaces. Touching obstacles are merged, so inside corners echo and seams don't."""
    surfaces = []
    corners_by_material = defaultdict(list)
    for obstacle in obstacles:
        if isinstance(obstacle, Post):
            max_range = _SOFT_RANGE if obstacle.material == "soft" else _compute_post_range(obstacle.radius)
            surfaces.append(Surface(POST, *obstacle.at, 0.0, 0.0, 0.0, obstacle.radius, max_range))
        else:
            corners_by_material[obstacle.material].append(get_bounding_rectangle(obstacle).get_corners())
    polygons_by_material = {
        material: _merge_touching_polygons(list(shapely.polygons(parts)))
        for material, parts in corners_by_material.items()
    }
    if map_geometry is not None:
        polygons_by_material["hard"] = _compute_union([*polygons_by_material.get("hard", ()), map_geometry])
    for material, parts in polygons_by_material.items():
        kind, max_range = (
            ROUGH if material == "rough" else SMOOTH,
            _SOFT_RANGE if material == "soft" else MAX_RANGE,
        )
        surfaces += (
            face for ring in iterate_rings(parts) for face in _build_face_surfaces(ring, kind, max_range)
        )
    hard, rough = polygons_by_material.get("hard", []), polygons_by_material.get("rough", [])
    outline = _merge_touching_polygons(hard + rough) if hard and rough else hard + rough
    surfaces += (vertex for ring in iterate_rings(outline) for vertex in _build_vertex_surfaces(ring))
    return surfaces


def iterate_rings(polygons: Iterable[shapely.Geometry]) -> Iterator[list[Point]]:
    """Yield each outline's points without the closing duplicate, with the solid on the left."""
    for ring in shapely.get_rings(shapely.orient_polygons(shapely.get_parts(list(polygons)))):
        yield shapely.get_coordinates(ring)[:-1].tolist()


def _compute_post_range(radius: float) -> float:
    """Return a post's detection range, for an echo proportional to radius / range³.

    No thin post was measured, so posts below _REFERENCE_CYLINDER_RADIUS get _REFERENCE_CYLINDER_RANGE.
    """
    return min(
        _REFERENCE_CYLINDER_RANGE * max(radius / _REFERENCE_CYLINDER_RADIUS, 1.0) ** (1 / 3), MAX_RANGE
    )


def _merge_touching_polygons(polygons: list[shapely.Geometry]) -> list[shapely.Geometry]:
    """Merge the polygons that are less than _MAX_MERGE_GAP apart."""
    dilated = _compute_union(list(shapely.buffer(polygons, _MAX_MERGE_GAP / 2, join_style="mitre")))
    return list(shapely.get_parts(shapely.buffer(dilated, -_MAX_MERGE_GAP / 2, join_style="mitre")))


def _compute_union(polygons: list[shapely.Geometry]) -> list[shapely.Geometry]:
    merged = polygons[0] if len(polygons) == 1 else shapely.disjoint_subset_union_all(polygons)
    return list(shapely.get_parts(merged))


def _iterate_sides(ring: list[Point]) -> Iterator[tuple[float, float, float, float, float]]:
    for (x, y), (next_x, next_y) in zip(ring, ring[1:] + ring[:1], strict=True):
        if (length := math.hypot(next_x - x, next_y - y)) > 1e-6:
            yield x, y, (next_x - x) / length, (next_y - y) / length, length


def _build_face_surfaces(ring: list[Point], kind: int, max_range: float) -> Iterator[Surface]:
    return (Surface(kind, *side, 0.0, max_range) for side in _iterate_sides(ring))


def _build_vertex_surfaces(ring: list[Point]) -> Iterator[Surface]:
    sides = list(_iterate_sides(ring))
    for (_, _, in_x, in_y, in_length), (x, y, out_x, out_y, out_length) in zip(
        sides[-1:] + sides, sides, strict=False
    ):
        turn = math.atan2(in_x * out_y - in_y * out_x, in_x * out_x + in_y * out_y)
        if -SHARP_TURN_RAD < turn < 1e-3:
            continue
        signed_norm = math.copysign(math.hypot(in_x - out_x, in_y - out_y), turn)
        # A notch only a few wavelengths deep, as where two walls' ends overlap, scatters like an edge.
        kind, max_range = (
            (CORNER, MAX_RANGE) if turn < 0 and min(in_length, out_length) > 0.04 else (EDGE, _EDGE_RANGE)
        )
        # A curve approximated by short faces also echoes between their normals.
        if 0 < turn < SHARP_TURN_RAD:
            kind, max_range = BULGE, _REFERENCE_CYLINDER_RANGE
        yield Surface(
            kind, x, y, (in_x - out_x) / signed_norm, (in_y - out_y) / signed_norm, 0.0, 0.0, max_range
        )
