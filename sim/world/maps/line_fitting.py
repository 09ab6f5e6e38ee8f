"""Fitting straight walls to a stair-stepped contour. Coordinates are in cells."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from sim.world.maps.contours import Contour

_TOLERANCE_CELLS = 1.1  # a bump of one cell is the mapper's noise, and one of two is a feature
_MAX_RMS_ERROR_CELLS = 0.45  # root mean square; a clean slanted wall has up to 0.29
_MAX_CORNER_EXTENSION_CELLS = 1.5  # two walls are extended this far to meet
_MIN_POINT_COUNT = 10  # a contour with fewer points isn't fitted
_MAX_SHIFT_CELLS = 0.3  # a fitted wall moves this far into free space, at most, to cover its cells
_SHIFT_MARGIN_CELLS = 0.02

Point = tuple[float, float]


class FittedLine(NamedTuple):
    x: float
    y: float
    dx: float
    dy: float
    rms_error: float

    def project_point(self, point: Point) -> Point:
        along = (point[0] - self.x) * self.dx + (point[1] - self.y) * self.dy
        return self.x + along * self.dx, self.y + along * self.dy

    def find_intersection(self, other: "FittedLine") -> Point | None:
        if abs(sine := self.dx * other.dy - self.dy * other.dx) < 1e-9:
            return None
        along = ((other.x - self.x) * other.dy - (other.y - self.y) * other.dx) / sine
        return self.x + along * self.dx, self.y + along * self.dy


def fit_polygon(contour: Contour, max_protrusion_cells: float) -> shapely.Polygon:
    """Split `contour` into walls with Douglas-Peucker, and refit each, since the chords join extreme points.

    Where a shift of _MAX_SHIFT_CELLS suffices, a wall covers its cells' centres, and their corners to within
    `max_protrusion_cells`.
    """
    points, side_indices = contour.get_sample_points()
    if len(points) < _MIN_POINT_COUNT:
        return shapely.Polygon(points).simplify(0)
    outermost_index = int(np.argmax(np.square(points - points.mean(axis=0)).sum(axis=1)))
    order = np.arange(outermost_index, outermost_index + len(points) + 1) % len(points)
    fitter = _WallFitter(points[order])
    end_indices = fitter.find_wall_end_indices()
    if len(end_indices) <= 3:  # two sides: a free-standing wall or a slit, one cell wide
        return shapely.oriented_envelope(shapely.LineString(points))
    lines = [fitter.fit_wall(first, last) for first, last in pairwise(end_indices)]
    sides = side_indices[order[:-1]]
    lines = _shift_lines(
        lines, end_indices, contour.solid_centres[sides], contour.start_points[sides], max_protrusion_cells
    )
    corners: list[Point] = []
    for previous_line, next_line, end in zip(
        lines[-1:] + lines, lines, fitter.points[end_indices].tolist(), strict=False
    ):
        intersection = previous_line.find_intersection(next_line)
        is_near_end = intersection and math.dist(intersection, end) <= _MAX_CORNER_EXTENSION_CELLS
        corners += (
            [intersection]
            if intersection and is_near_end
            else _join_endpoints(previous_line.project_point(end), next_line.project_point(end))
        )
    return shapely.Polygon(corners)


def _shift_lines(
    lines: list[FittedLine],
    end_indices: list[int],
    centres: np.ndarray,
    corners: np.ndarray,
    max_protrusion_cells: float,
) -> list[FittedLine]:
    """Shift each line right, into free space, to cover `centres` and `corners` between its `end_indices`."""
    x, y, dx, dy, _ = np.repeat(lines, np.diff(end_indices), axis=0).T
    centre_offsets, corner_offsets = ((px - x) * dy - (py - y) * dx for px, py in (centres.T, corners.T))
    required = np.maximum(centre_offsets, corner_offsets - max_protrusion_cells) + _SHIFT_MARGIN_CELLS
    shifts = np.maximum.reduceat(
        np.where(required <= _MAX_SHIFT_CELLS, required, 0).clip(min=0), end_indices[:-1]
    )
    return [
        FittedLine(x + shift * dy, y - shift * dx, dx, dy, rms_error)
        for (x, y, dx, dy, rms_error), shift in zip(lines, shifts.tolist(), strict=True)
    ]


def _join_endpoints(first: Point, second: Point) -> list[Point]:
    """Return both points, or their midpoint if they are close: a tiny step would echo like an edge."""
    if math.dist(first, second) < 0.5:
        return [((first[0] + second[0]) / 2, (first[1] + second[1]) / 2)]
    return [first, second]


class _WallFitter:
    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        x, y = (points - points[0]).T
        self._cumulative_moments = np.zeros((len(points) + 1, 5))
        np.cumsum(np.stack([x, y, x * x, x * y, y * y], axis=1), axis=0, out=self._cumulative_moments[1:])
        self._origin = points[0].tolist()

    def find_wall_end_indices(self) -> list[int]:
        indexed_line = shapely.LineString(np.column_stack([self.points, np.arange(len(self.points))]))
        vertices = shapely.get_coordinates(
            indexed_line.simplify(_TOLERANCE_CELLS, preserve_topology=False), include_z=True
        )
        end_indices: list[int] = []
        for end_index in vertices[:, 2].astype(int).tolist():
            while len(end_indices) > 1 and self._is_single_wall(end_indices[-2], end_indices[-1], end_index):
                end_indices.pop()
            end_indices.append(end_index)
        return end_indices

    def fit_wall(self, first_index: int, last_index: int) -> FittedLine:
        """Return the line from `first_index` to `last_index`, fitted without the points near corners."""
        trim = min((last_index - first_index) // 4, 2)
        x, y, dx, dy, rms_error = self._fit_line(first_index + trim, last_index - trim)
        sign = math.copysign(1, (self.points[last_index] - self.points[first_index]) @ (dx, dy))
        return FittedLine(x, y, sign * dx, sign * dy, rms_error)

    def _is_single_wall(self, first_index: int, middle_index: int, last_index: int) -> bool:
        x, y, dx, dy, rms_error = self._fit_line(first_index, last_index)
        if rms_error > _MAX_RMS_ERROR_CELLS:
            return False
        start, joint, end = self.points[[first_index, middle_index, last_index]] @ (dx, dy)
        max_deviation = np.abs((self.points[first_index : last_index + 1] - (x, y)) @ (-dy, dx)).max()
        return max_deviation <= _TOLERANCE_CELLS and (joint - start) * (end - joint) > 0

    def _fit_line(self, first_index: int, last_index: int) -> FittedLine:
        """Fit a line to the points from `first_index` to `last_index` by total least squares."""
        x, y, xx, xy, yy = (
            (self._cumulative_moments[last_index + 1] - self._cumulative_moments[first_index])
            / (last_index + 1 - first_index)
        ).tolist()
        xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
        angle = math.atan2(2 * xy, xx - yy) / 2
        rms_error = math.sqrt(max((xx + yy) / 2 - math.hypot((xx - yy) / 2, xy), 0))
        return FittedLine(
            x + self._origin[0], y + self._origin[1], math.cos(angle), math.sin(angle), rms_error
        )
