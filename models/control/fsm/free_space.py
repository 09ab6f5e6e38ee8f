"""Computes the free distance and clearance in each direction from the mapped obstacle points."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hal import trig

_SECTOR_COUNT = 60
SECTOR_ANGLE = 360 / _SECTOR_COUNT
# This module uses only element-wise arithmetic and minima, which are bit-identical across platforms.
_SECTOR_EAST = np.array([trig.sin(sector * SECTOR_ANGLE) for sector in range(_SECTOR_COUNT)])
_SECTOR_NORTH = np.array([trig.cos(sector * SECTOR_ANGLE) for sector in range(_SECTOR_COUNT)])
_NO_OBSTACLE_DISTANCE = 1e3
# Fractions of a rectangle's margin: for a point beside it as it advances, and for its corners as it turns.
_SIDE_MARGIN_FRACTION, _TURN_MARGIN_FRACTION = 0.4, 0.8


class TurnObstruction(NamedTuple):
    free_turn: float  # the signed part of the turn that is possible
    is_ahead: bool  # whether the obstacle would touch the front half of the body


class FreeSpace:
    """Sectors are numbered clockwise in steps of SECTOR_ANGLE. Any integer is valid: indices wrap.

    The body is a disc of `body_radius`, or a rectangle of `half_size` with a margin of `body_radius`.
    """

    def __init__(
        self,
        points: Iterable[tuple[float, ...]],
        x: float,
        y: float,
        body_radius: float,
        lookahead_distance: float,
        half_size: tuple[float, float] | None,
    ) -> None:
        max_distance = 2 * body_radius + lookahead_distance + (sum(half_size) if half_size else 0.0)
        max_squared_distance = max_distance * max_distance
        nearby_offsets: list[float] = []  # flat, which NumPy converts faster than pairs
        for point in points:
            if (east := point[0] - x) * east + (north := point[1] - y) * north < max_squared_distance:
                nearby_offsets += east, north
        self._free_distances = self._clearances = [_NO_OBSTACLE_DISTANCE] * _SECTOR_COUNT
        self._body_gaps: list[float] = []  # of a rectangle that faces each sector
        self._turn_margin = _TURN_MARGIN_FRACTION * body_radius
        if nearby_offsets:
            offsets = np.array(nearby_offsets).reshape(-1, 2)
            offset_x, offset_y = offsets[:, :1], offsets[:, 1:]
            along = offset_x * _SECTOR_EAST + offset_y * _SECTOR_NORTH
            across = offset_x * _SECTOR_NORTH - offset_y * _SECTOR_EAST
            if half_size:
                side_gaps, front_gaps = np.abs(across) - half_size[0], along - half_size[1]
                gaps = np.maximum(side_gaps, np.abs(along) - half_size[1])
                self._body_gaps = gaps.min(axis=0).tolist()
                self._is_nearest_ahead = (along[gaps.argmin(axis=0), np.arange(_SECTOR_COUNT)] > 0).tolist()
            across *= across
            np.putmask(across, along <= 0, _NO_OBSTACLE_DISTANCE)  # behind the direction of travel
            if half_size:
                is_passed = (along <= 0) | (
                    (front_gaps < 0) & (side_gaps > _SIDE_MARGIN_FRACTION * body_radius)
                )
                side_gaps = np.where(is_passed, _NO_OBSTACLE_DISTANCE, np.maximum(side_gaps, 0))
                squared_side_gaps = side_gaps * side_gaps
            else:
                squared_side_gaps, front_gaps = across, along
            squared_half_chord = body_radius * body_radius - squared_side_gaps
            self._free_distances = (
                np.where(
                    squared_half_chord > 0,
                    front_gaps - np.sqrt(np.abs(squared_half_chord)),
                    _NO_OBSTACLE_DISTANCE,
                )
                .min(axis=0)
                .tolist()
            )
            overshoot = np.maximum(along - lookahead_distance, 0)
            self._clearances = np.sqrt((across + overshoot * overshoot).min(axis=0)).tolist()

    def get_free_distance(self, sector: int) -> float:
        """Return how far the body can move in `sector` without touching a point."""
        return self._free_distances[sector % _SECTOR_COUNT]

    def get_clearance(self, sector: int) -> float:
        """Return the minimum distance from the car's centre to a point, over `lookahead_distance`."""
        return self._clearances[sector % _SECTOR_COUNT]

    def find_turn_obstruction(self, heading: float, turn: float) -> TurnObstruction | None:
        """Return what keeps a rectangle from turning in place by `turn` degrees from `heading`, or None."""
        if not self._body_gaps:
            return None
        start_sector, direction = round(heading / SECTOR_ANGLE), 1 if turn > 0 else -1
        # A body that is already within the margin may turn as long as the gap doesn't decrease.
        min_gap = min(self._turn_margin, self._body_gaps[start_sector % _SECTOR_COUNT])
        for sector_count in range(1, abs(round((heading + turn) / SECTOR_ANGLE) - start_sector) + 1):
            sector = (start_sector + direction * sector_count) % _SECTOR_COUNT
            if self._body_gaps[sector] < min_gap:
                free_turn = (start_sector + direction * (sector_count - 1)) * SECTOR_ANGLE - heading
                return TurnObstruction(free_turn, self._is_nearest_ahead[sector])
        return None
