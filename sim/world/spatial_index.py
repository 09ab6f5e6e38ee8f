"""A spatial index of the surfaces near the car.

The car crosses a cell in about 70 ticks, so NumPy sorts the surfaces once per cell and filters them once per
sector. A ping then tests only a few surfaces, nearest first.
"""

import math
from functools import lru_cache

import numpy as np
import shapely

from sim.world.shapes import Point
from sim.world.surfaces import MAX_RANGE, POST, ROUGH, SMOOTH, Surface

CELL_SIZE = 0.4
_CELL_RADIUS = CELL_SIZE / math.sqrt(2)
_SECTOR_ANGLE = 15.0

RankedSurfaces = list[tuple[float, Surface]]  # (lower bound of the distance, surface), ascending


class SurfaceIndex:
    def __init__(
        self, surfaces: list[Surface], car_radius: float, corner_overhang: float, max_echo_angle: float
    ) -> None:
        """Index `surfaces`. No echo arrives from over `max_echo_angle` degrees off a sonar's axis.

        `car_radius` encloses the body and the sonars. `corner_overhang` is the footprint's circumradius minus
        its inradius: the surface nearest to the footprint is at most that much further from the car's centre
        than the surface nearest to the centre.
        """
        self.surfaces, self.corner_overhang = surfaces, corner_overhang
        self.max_sonar_offset = _CELL_RADIUS + car_radius  # from a cell's centre to any sonar of a car in it
        self.half_sector_rad = math.radians(max_echo_angle + _SECTOR_ANGLE / 2)
        self.surface_columns = np.array(surfaces, dtype=float).reshape(-1, len(Surface._fields)).T.copy()
        _, x, y, dx, dy, length, radius, _ = self.surface_columns
        end_x, end_y = x + dx * length, y + dy * length
        low, high = np.minimum([x, y], [end_x, end_y]) - radius, np.maximum([x, y], [end_x, end_y]) + radius
        self.tree = shapely.STRtree(shapely.box(*low, *high))
        self._get_cached_cell = lru_cache(maxsize=32)(self._create_cell)

    def get_cell(self, x: float, y: float) -> "Cell":
        return self._get_cached_cell(x // CELL_SIZE, y // CELL_SIZE)

    def query_bounds(self, start: Point, end: Point) -> list[Surface]:
        """Return the surfaces whose bounding boxes meet that of the segment from `start` to `end`."""
        return [self.surfaces[index] for index in self.tree.query(shapely.box(*start, *end)).tolist()]

    def _create_cell(self, column: float, row: float) -> "Cell":
        return Cell(self, (column + 0.5) * CELL_SIZE, (row + 0.5) * CELL_SIZE)


class Cell:
    def __init__(self, index: SurfaceIndex, x: float, y: float) -> None:
        self.x, self.y, self._surface_index = x, y, index
        self._sector_cache: dict[float, RankedSurfaces] = {}
        half_size = MAX_RANGE + index.max_sonar_offset
        while True:
            indices = np.sort(
                index.tree.query(shapely.box(x - half_size, y - half_size, x + half_size, y + half_size))
            )
            kind, from_x, from_y, dx, dy, length, radius, max_range = index.surface_columns[:, indices]
            to_x, to_y = from_x - x, from_y - y
            foot = -(to_x * dx + to_y * dy)
            clamped_foot = np.minimum(np.maximum(foot, 0), length)
            distance = np.hypot(to_x + dx * clamped_foot, to_y + dy * clamped_foot) - radius
            bound = distance.min(initial=math.inf) + 2 * _CELL_RADIUS + 0.1 + index.corner_overhang
            if bound <= half_size or len(indices) == len(index.surfaces):
                break
            half_size *= 2  # no surface is in sonar range, but the clearance needs the nearest one
        order = np.argsort(distance, kind="stable")
        candidates = order[(distance[order] <= bound) & (kind[order] <= POST)]
        # Contains the nearest surface to a car at any point of the cell.
        self.nearest_surfaces = self._rank_surfaces(indices[candidates], distance[candidates])

        margin, is_smooth = index.max_sonar_offset, kind == SMOOTH
        is_in_front = (kind > ROUGH) | (to_y * dx - to_x * dy > -margin)
        has_normal_incidence = ~is_smooth | ((foot > -margin - 0.05) & (foot < length + margin + 0.05))
        detectable = order[((distance < max_range + margin) & is_in_front & has_normal_incidence)[order]]
        # A smooth face echoes along its normal, and any other surface from its whole angular extent.
        middle_x, middle_y = to_x + dx * length / 2, to_y + dy * length / 2
        extent_sine = (margin + radius + length / 2) / np.maximum(np.hypot(middle_x, middle_y), 1e-9)
        spread = np.where(
            is_smooth, 0, np.where(extent_sine < 1, np.arcsin(np.minimum(extent_sine, 1)), math.pi)
        )
        bearing = np.where(is_smooth, np.arctan2(-dy, dx), np.arctan2(middle_x, middle_y))[detectable]
        self._detectable_indices, self._min_distances = indices[detectable], distance[detectable] - margin
        self._bearing_sines, self._bearing_cosines = np.sin(bearing), np.cos(bearing)
        self._min_cosines = np.cos(np.minimum(spread[detectable] + index.half_sector_rad, math.pi)) - 1e-9

    def get_sector_surfaces(self, bearing: float) -> RankedSurfaces:
        """Return every surface that a sonar pointing at `bearing` could detect from a car in this cell."""
        sector = bearing % 360 // _SECTOR_ANGLE
        if sector not in self._sector_cache:
            axis = math.radians((sector + 0.5) * _SECTOR_ANGLE)
            is_in_sector = (
                self._bearing_sines * math.sin(axis) + self._bearing_cosines * math.cos(axis)
                >= self._min_cosines
            )
            self._sector_cache[sector] = self._rank_surfaces(
                self._detectable_indices[is_in_sector], self._min_distances[is_in_sector]
            )
        return self._sector_cache[sector]

    def _rank_surfaces(self, indices: np.ndarray, distances: np.ndarray) -> RankedSurfaces:
        surfaces = map(self._surface_index.surfaces.__getitem__, indices.tolist())
        return list(zip(distances.tolist(), surfaces, strict=True))
