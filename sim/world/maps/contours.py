"""Tracing the contours between a map's free and solid cells. Coordinates are in cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hal.errors import InvalidValueError

MAX_CONTOUR_SIDES = 1_000_000
_DIRECTION_VECTORS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # each a left turn from the one before


class Contour(NamedTuple):
    """A closed chain of cell sides, with the solid on its left."""

    start_points: np.ndarray
    directions: np.ndarray

    @property
    def midpoints(self) -> np.ndarray:
        """The sides' midpoints. Unlike the corners, they are within half a cell of a slanted wall."""
        return self.start_points + _DIRECTION_VECTORS[self.directions] / 2

    @property
    def solid_centres(self) -> np.ndarray:
        """The centre of the solid cell behind each side."""
        return self.midpoints + _DIRECTION_VECTORS[(self.directions + 1) % 4] / 2

    def get_sample_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the midpoints and the corners that aren't a slanted wall's steps, with side indices."""
        wrapped = np.concatenate([self.directions[-2:], self.directions, self.directions[:1]])
        turns = (wrapped[1:] - wrapped[:-1]) % 4
        previous_turn, turn, next_turn = turns[:-2], turns[1:-1], turns[2:]  # `turn` is at each side's start
        is_corner = (turn != 0) & (
            ((previous_turn == 0) & (next_turn == 0)) | (previous_turn == turn) | (next_turn == turn)
        )
        points = np.stack([self.start_points, self.midpoints], axis=1)
        is_kept = np.stack([is_corner, np.ones_like(is_corner)], axis=1)
        return points[is_kept], np.nonzero(is_kept)[0]


def trace_contours(solid_mask: np.ndarray) -> Iterator[Contour]:
    """Yield the contours of `solid_mask`, whose border must be solid.

    Solid cells that touch at a corner are connected, so diagonal walls have no gaps.
    """
    horizontal_mask, vertical_mask = (
        solid_mask[1:] != solid_mask[:-1],
        solid_mask[:, 1:] != solid_mask[:, :-1],
    )
    if (
        side_count := np.count_nonzero(horizontal_mask) + np.count_nonzero(vertical_mask)
    ) > MAX_CONTOUR_SIDES:
        raise InvalidValueError(
            f"the free space has {side_count:,} cell sides of border; the limit is {MAX_CONTOUR_SIDES:,}"
        )
    y, x = np.nonzero(horizontal_mask)
    is_westward = solid_mask[y, x]
    horizontal_sides = np.stack([x + is_westward, y + 1, 2 * is_westward], axis=1)
    y, x = np.nonzero(vertical_mask)
    is_southward = ~solid_mask[y, x]
    sides = np.concatenate(
        [horizontal_sides, np.stack([x + 1, y + is_southward, 1 + 2 * is_southward], axis=1)]
    )
    start_points, directions = sides[:, :2], sides[:, 2]
    next_sides = _find_next_sides(start_points, directions, solid_mask.shape[1] + 1).tolist()
    for side in range(side_count):
        chain = []
        while next_sides[side] >= 0:
            chain.append(side)
            next_sides[side], side = -1, next_sides[side]
        if chain:
            yield Contour(start_points[chain], directions[chain])


def _find_next_sides(start_points: np.ndarray, directions: np.ndarray, width: int) -> np.ndarray:
    """Return for each side the index of the side that starts at its end."""
    scale = np.array([4, 4 * width])
    codes, end_codes = (
        start_points @ scale + directions,
        (start_points + _DIRECTION_VECTORS[directions]) @ scale,
    )
    order = np.argsort(codes)
    next_sides = np.empty_like(order)
    for turn in (1, 0, -1):  # the last match, a right turn, takes precedence
        target_codes = end_codes + (directions + turn) % 4
        matches = order[np.searchsorted(codes[order], target_codes).clip(max=len(codes) - 1)]
        next_sides = np.where(codes[matches] == target_codes, matches, next_sides)
    return next_sides
