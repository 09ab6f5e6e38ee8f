"""Distances from a point, or from a straight path, to the nearest surface."""

from collections.abc import Iterable
from itertools import combinations
from math import dist, hypot, inf

from sim.world.shapes import Point
from sim.world.surfaces import POST, Surface


def project_onto_path(point: Point, start: Point, end: Point) -> Point:
    """Return the point of the segment from `start` to `end` that is nearest to `point`."""
    (x, y), dx, dy = start, end[0] - start[0], end[1] - start[1]
    projection, squared_length = (point[0] - x) * dx + (point[1] - y) * dy, dx * dx + dy * dy
    if projection >= squared_length:
        return end
    if projection <= 0:
        return start
    return x + dx * projection / squared_length, y + dy * projection / squared_length


def measure_path_distance(surfaces: Iterable[Surface], start: Point, end: Point) -> tuple[float, float]:
    """Return the distance to `surfaces` at `end`, and its minimum between `start` and `end`.

    The minimum may omit the distance at `start` itself, which the caller has from the previous path.
    """
    x, y = end
    path_x, path_y = x - start[0], y - start[1]
    end_distance = min_distance = inf
    for _, from_x, from_y, dx, dy, length, radius, _ in surfaces:
        to_x, to_y = x - from_x, y - from_y
        foot = to_x * dx + to_y * dy
        foot = 0.0 if foot < 0 else length if foot > length else foot
        offset_x, offset_y = to_x - dx * foot, to_y - dy * foot
        if (distance := hypot(offset_x, offset_y) - radius) < end_distance:
            end_distance = distance
        # The distance to one surface is convex along the path, so it has a minimum between the path's
        # ends only if it is increasing at `end` and decreasing at `start`.
        if offset_x * path_x + offset_y * path_y > 0:
            to_x, to_y = to_x - path_x, to_y - path_y
            foot = to_x * dx + to_y * dy
            foot = 0.0 if foot < 0 else length if foot > length else foot
            if (to_x - dx * foot) * path_x + (to_y - dy * foot) * path_y < 0:
                face = (from_x, from_y), (from_x + dx * length, from_y + dy * length)
                min_distance = min(min_distance, _measure_segment_distance(start, end, *face) - radius)
    return end_distance, min_distance if min_distance < end_distance else end_distance


def _measure_segment_distance(start: Point, end: Point, face_start: Point, face_end: Point) -> float:
    """Return 0 if the path crosses the face, or else its distance to `face_start` or `face_end`."""
    if _is_separated(start, end, face_start, face_end) and _is_separated(face_start, face_end, start, end):
        return 0.0
    return min(dist(point, project_onto_path(point, start, end)) for point in (face_start, face_end))


def _is_separated(start: Point, end: Point, first: Point, last: Point) -> bool:
    """Return whether `first` and `last` are on opposite sides of the line through `start` and `end`."""
    (x, y), dx, dy = start, end[0] - start[0], end[1] - start[1]
    return (dx * (first[1] - y) - dy * (first[0] - x)) * (dx * (last[1] - y) - dy * (last[0] - x)) < 0


def find_nearest_point(surfaces: Iterable[Surface], start: Point, end: Point) -> tuple[float, Point]:
    """Return the minimum distance from the path to `surfaces`, and the surface point at that distance."""
    nearest = inf, end
    for _, x, y, dx, dy, length, radius, _ in surfaces:
        face = (x, y), (x + dx * length, y + dy * length)
        for path_point in (start, end, *(project_onto_path(point, start, end) for point in face)):
            face_x, face_y = project_onto_path(path_point, *face)
            offset_x, offset_y = path_point[0] - face_x, path_point[1] - face_y
            distance = hypot(offset_x, offset_y)
            scale = radius / distance if distance else 0.0
            nearest = min(
                nearest, (distance - radius, (face_x + scale * offset_x, face_y + scale * offset_y))
            )
    return nearest


def crosses_narrow_gap(surfaces: Iterable[Surface], start: Point, end: Point, min_width: float) -> bool:
    """Return whether the path from `start` to `end` passes between two surfaces under `min_width` apart."""
    faces = [
        (((x, y), (x + dx * length, y + dy * length)), radius)
        for kind, x, y, dx, dy, length, radius, _ in surfaces
        if kind <= POST  # the other kinds are the faces' end points
    ]
    for (face, radius), (other_face, other_radius) in combinations(faces, 2):
        # The shortest line between two faces that don't cross starts at an end point of one of them.
        lines = [(point, project_onto_path(point, *other_face)) for point in face]
        lines += [(point, project_onto_path(point, *face)) for point in other_face]
        gap = min(lines, key=lambda line: dist(*line))
        if (
            dist(*gap) - radius - other_radius < min_width
            and _is_separated(start, end, *gap)
            and _is_separated(*gap, start, end)
        ):
            return True
    return False
