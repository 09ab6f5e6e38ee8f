"""The car's outline on the floor, and its gap to surfaces along a path.

On a path the centre moves linearly from `start` to `end`, while the heading changes linearly from `heading`
by `turn`. A gap is negative where the footprint overlaps a surface.
"""

from collections.abc import Iterable
from math import ceil, copysign, dist, hypot, inf, radians, sqrt

import shapely

from hal import Car
from sim.world.clearance import find_nearest_point, measure_path_distance
from sim.world.shapes import Point, Rectangle, compute_unit_vector
from sim.world.spatial_index import SurfaceIndex
from sim.world.surfaces import Surface

_CACHE_RADIUS = 0.04  # the candidates are valid this far from the position where they were selected
# The maximum error of a rotating rectangle's minimum gap: in metres, plus a fraction of the gap.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-5, 2e-4


class RoundFootprint:
    def __init__(self, radius: float) -> None:
        self.radius = self.inner_radius = self.half_width = self.half_length = radius

    def get_geometry_and_radius(self, position: Point, heading: float) -> tuple[shapely.Geometry, float]:
        return shapely.Point(position), self.radius

    def measure_gaps(
        self, surfaces: Iterable[Surface], start: Point, end: Point, heading: float, turn: float
    ) -> tuple[float, float]:
        """Return the gap at `end`, and the path's minimum gap, which may omit the gap at `start`."""
        end_distance, min_distance = measure_path_distance(surfaces, start, end)
        return end_distance - self.radius, min_distance - self.radius

    def find_nearest_point(
        self, surfaces: Iterable[Surface], start: Point, end: Point, heading: float, turn: float
    ) -> tuple[float, Point]:
        """Return the path's minimum gap, and the point where the footprint would touch a surface."""
        distance, point = find_nearest_point(surfaces, start, end)
        return distance - self.radius, point


class RectangularFootprint:
    """Has the methods of `RoundFootprint`. `radius` is the circumradius, and `inner_radius` the inradius."""

    def __init__(self, width: float, length: float) -> None:
        self.half_width, self.half_length = width / 2, length / 2
        self.radius, self.inner_radius = hypot(width, length) / 2, min(width, length) / 2

    def get_geometry_and_radius(self, position: Point, heading: float) -> tuple[shapely.Geometry, float]:
        corners = Rectangle(*position, self.half_width, self.half_length, heading).get_corners()
        return shapely.Polygon(corners), 0.0

    def measure_gaps(
        self, surfaces: Iterable[Surface], start: Point, end: Point, heading: float, turn: float
    ) -> tuple[float, float]:
        return self._sweep_path(surfaces, start, end, heading, turn)[:2]

    def find_nearest_point(
        self, surfaces: Iterable[Surface], start: Point, end: Point, heading: float, turn: float
    ) -> tuple[float, Point]:
        _, min_gap, (right, ahead) = self._sweep_path(surfaces, start, end, heading, turn)
        right = min(max(right, -self.half_width), self.half_width)
        ahead = min(max(ahead, -self.half_length), self.half_length)
        east, north = compute_unit_vector(heading + turn)
        return min_gap, (end[0] + right * north + ahead * east, end[1] - right * east + ahead * north)

    def _sweep_path(
        self, surfaces: Iterable[Surface], start: Point, end: Point, heading: float, turn: float
    ) -> tuple[float, float, Point]:
        """Return the gap at `end`, the minimum gap, and the nearest surface point in the car's coordinates.

        The path is divided into intervals in which every point's arc is within the tolerance of its chord.
        The gap to a face then has its minimum at an interval's end, or where a vertex of the face passes.
        Each vertex is the first point of one face, since outlines are closed.
        """
        travel, turn_rad = dist(start, end), abs(radians(turn))
        end_gap, nearest = inf, (inf, (0.0, 0.0))
        for centre_distance, (_, x, y, dx, dy, length, radius, _) in sorted(
            (measure_path_distance((surface,), end, end)[0], surface) for surface in surfaces
        ):
            if (lower_bound := centre_distance - self.radius - travel) > end_gap:
                break
            chord_error = (
                turn_rad * (turn_rad * (abs(centre_distance) + radius + self.radius) + 2 * travel) / 8
            )
            tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * max(lower_bound, 0.0)
            interval_count = ceil(sqrt(chord_error / tolerance)) or 1
            last_right = last_ahead = gap = 0.0
            for index in range(interval_count + 1):
                fraction = index / interval_count
                east, north = compute_unit_vector(heading + fraction * turn)
                to_x = x - start[0] - fraction * (end[0] - start[0])
                to_y = y - start[1] - fraction * (end[1] - start[1])
                right, ahead = to_x * north - to_y * east, to_x * east + to_y * north
                if index:
                    face = dx * north - dy * east, dx * east + dy * north, length
                    gap, point = self._measure_segment_gap(right, ahead, *face)
                    nearest = min(nearest, (gap - radius, point))
                    if chord_length := hypot(last_right - right, last_ahead - ahead):
                        chord = (last_right - right) / chord_length, (last_ahead - ahead) / chord_length
                        vertex_gap, point = self._measure_segment_gap(right, ahead, *chord, chord_length)
                        nearest = min(nearest, (vertex_gap - radius, point))
                last_right, last_ahead = right, ahead
            end_gap = min(end_gap, gap - radius)
        return end_gap, *nearest

    def _measure_segment_gap(
        self, x: float, y: float, dx: float, dy: float, length: float
    ) -> tuple[float, Point]:
        """Return the minimum signed distance from a segment to the rectangle, and the segment's point there.

        In the car's coordinates, the segment runs `length` from (`x`, `y`) in the direction (`dx`, `dy`).
        """
        half_width, half_length = self.half_width, self.half_length
        if length:
            # The signed distance is convex along the segment's line. Its minimum is opposite a corner of the
            # rectangle, after that has been shrunk by `depth` so that the line no longer cuts it.
            line_offset, normal_x, normal_y = x * dy - y * dx, abs(dy), abs(dx)
            depth = (half_width * normal_x + half_length * normal_y - abs(line_offset)) / (
                normal_x + normal_y
            )
            depth = min(max(depth, 0.0), self.inner_radius)
            corner_offset = (half_width - depth) * normal_x + (half_length - depth) * normal_y
            scale = abs(line_offset) / corner_offset if abs(line_offset) < corner_offset else 1.0
            corner_x = copysign((half_width - depth) * scale, line_offset * dy)
            corner_y = copysign((half_length - depth) * scale, -line_offset * dx)
            foot = min(max((corner_x - x) * dx + (corner_y - y) * dy, 0.0), length)
            x, y = x + dx * foot, y + dy * foot
        gap_x, gap_y = abs(x) - half_width, abs(y) - half_length
        return hypot(gap_x, gap_y) if gap_x > 0 and gap_y > 0 else max(gap_x, gap_y), (x, y)


Footprint = RoundFootprint | RectangularFootprint


def build_footprint(car: Car) -> Footprint:
    return RectangularFootprint(*car.size) if car.size else RoundFootprint(car.radius)


def build_outline(car: Car) -> shapely.Polygon:
    """Return the footprint as a polygon for drawing, with x to the car's right and y ahead."""
    geometry, radius = build_footprint(car).get_geometry_and_radius((0.0, 0.0), 0.0)
    return geometry.buffer(radius)


class NearestSurfaceCache:
    """Measures consecutive paths against a cached list of the static surfaces that can be nearest."""

    def __init__(self, index: SurfaceIndex, footprint: Footprint) -> None:
        self.candidates: list[Surface] = []
        self._index, self._footprint = index, footprint
        self._cache_position = inf, inf

    def measure_gaps(self, start: Point, end: Point, heading: float, turn: float) -> tuple[float, float]:
        """Apply `measure_gaps` to all static surfaces. `start` must be the previous call's `end`."""
        if dist(end, self._cache_position) > _CACHE_RADIUS:
            if dist(start, end) > _CACHE_RADIUS:
                middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
                _, first_minimum = self.measure_gaps(start, middle, heading, turn / 2)
                end_gap, second_minimum = self.measure_gaps(middle, end, heading + turn / 2, turn / 2)
                return end_gap, min(first_minimum, second_minimum)
            self._select_candidates(end)
        return self._footprint.measure_gaps(self.candidates, start, end, heading, turn)

    def _select_candidates(self, position: Point) -> None:
        self._cache_position = position
        cell = self._index.get_cell(*position)
        centre_offset, bound, measured_surfaces = dist(position, (cell.x, cell.y)), inf, []
        for centre_distance, surface in cell.nearest_surfaces:
            if centre_distance - centre_offset > bound:
                break
            distance, _ = measure_path_distance((surface,), position, position)
            measured_surfaces.append((distance, surface))
            bound = min(bound, distance + 2 * _CACHE_RADIUS + self._index.corner_overhang)
        self.candidates = [surface for distance, surface in measured_surfaces if distance <= bound]
