"""Finds the cheapest route over the occupancy grid, treating unobserved cells as free.

A wavefront expands from the goal to the car. Each set of cells is an integer with one bit per cell, so one
expansion step takes a few shifts. The search is a generator, which yields after each tick's work budget.
"""

from collections import deque
from collections.abc import Generator, Iterable
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.control.fsm.occupancy_grid import (
    BORDER_CELLS,
    OCCUPIED,
    PROBABLE,
    Bounds,
    Cell,
    OccupancyGrid,
    clamp_cell,
    extend_bounds,
)

# Work is counted in bits of one expansion step, which also has a fixed overhead.
_MAX_WORK_PER_TICK, _STEP_OVERHEAD_BITS, _SETUP_WORK_STEPS = 380_000, 3000, 4
# Steps to enter a cell two cells from an obstacle, and one beside a PROBABLE cell. At three cells it is 2.
_TIGHT_COST, _PROBABLE_COST = 5, 16
_CONVERGENCE_STEPS = _PROBABLE_COST + 8  # a wavefront that is constant for this long is final
_STORED_WAVEFRONTS, _MAX_ROUTE_CELLS = 120, 16
_MAX_GOAL_DILATIONS = 3
_MOVES = ((0, 1), (-1, 0), (1, 0), (0, -1), (-1, 1), (1, 1), (-1, -1), (1, -1))


class Route(NamedTuple):
    cells: list[Cell]  # the first cells, from the start
    cost: int  # of the whole route, in free cells
    is_direct: bool  # whether the straight line to the goal is free


RouteSearch = Generator[None, None, Route | None]


class _CostLayers(NamedTuple):
    """Sets of cells. Each includes those before it."""

    free: int
    near: int
    tight: int
    passable: int


def search_route(
    grid: OccupancyGrid,
    obstacle_cells: Iterable[Cell],
    start: Cell,
    goal: Cell,
    is_goal_row: bool = False,
    region: Bounds | None = None,
) -> RouteSearch:
    """Search for a route from `start` to `goal`, or to its row. Return None if there is none.

    `obstacle_cells` are occupied in addition to those of `grid`, and must be within its limits. The route
    stays in `region`, which must contain `goal`, and `start` with a margin.
    """
    goal = clamp_cell(goal, grid.limits)
    columns, rows = zip(start, goal, *obstacle_cells, strict=True)
    left, bottom, right, top = extend_bounds(
        extend_bounds(grid.marked_bounds, (min(columns), min(rows))), (max(columns), max(rows))
    )
    left, bottom, right = left - BORDER_CELLS, bottom - BORDER_CELLS, right + BORDER_CELLS
    top = max(goal[1], *rows) if is_goal_row else top + BORDER_CELLS
    window = grid.copy_window((left, bottom, right, top))
    for column, row in zip(columns[2:], rows[2:], strict=True):
        window[row - bottom, column - left] = OCCUPIED
    if region:
        margins = region[0] - left, region[1] - bottom, right - region[2], top - region[3]
        left_margin, bottom_margin, right_margin, top_margin = (max(margin, 0) for margin in margins)
        window = window[
            bottom_margin : len(window) - top_margin, left_margin : right - left + 1 - right_margin
        ]
        left, bottom = left + left_margin, bottom + bottom_margin
        window[0] = OCCUPIED
    window[:, -1] = OCCUPIED  # so that a shift doesn't wrap into the next row
    width, step_work = window.shape[1], window.size + _STEP_OVERHEAD_BITS
    start_index = (start[1] - bottom) * width + start[0] - left
    goal_index = (goal[1] - bottom) * width + goal[0] - left
    occupied, probable = _pack_bits(window >= OCCUPIED), _pack_bits(window == PROBABLE)
    work = _MAX_WORK_PER_TICK // 3 + _SETUP_WORK_STEPS * step_work  # the first tick also updates the course
    if work + _SETUP_WORK_STEPS * step_work > _MAX_WORK_PER_TICK:
        work = 0
        yield
    start_bit = 1 << start_index
    layers = _build_cost_layers(occupied, probable, start_bit, width, window.size)
    wavefront = (1 << width) - 1 << (goal[1] - bottom) * width if is_goal_row else 1 << goal_index
    for _ in range(_MAX_GOAL_DILATIONS):  # position error can move a goal into a wall
        if not wavefront & layers.passable:
            wavefront = _dilate_square(wavefront, width)
    wavefront &= layers.passable
    work += (_SETUP_WORK_STEPS + 2) * step_work

    free, near, tight, passable = layers
    wavefronts = deque([wavefront] * _PROBABLE_COST, maxlen=_STORED_WAVEFRONTS)
    dilations = deque([0] * _PROBABLE_COST, maxlen=_PROBABLE_COST)
    step, checked_wavefront = 0, wavefront
    while step & 1 or not wavefront & start_bit:
        if (work := work + step_work) > _MAX_WORK_PER_TICK:
            work = step_work
            yield
        step += 1
        row_dilated = wavefront | wavefront << 1 | wavefront >> 1
        # A diagonal move on every third step approximates Euclidean distance within 7%.
        source = wavefront if step % 3 else row_dilated
        dilations.append(dilated := row_dilated | source << width | source >> width)
        if step & 1:
            wavefront |= dilated & free
        else:
            wavefront |= dilated & near | dilations[-_TIGHT_COST] & tight
            if not step & 3:
                wavefront |= dilations[0] & passable
            if not step % _CONVERGENCE_STEPS:
                if wavefront == checked_wavefront:
                    return None
                checked_wavefront = wavefront
        wavefronts.append(wavefront)
    if work + 8 * step_work > _MAX_WORK_PER_TICK:
        yield
    direction = (0, 1) if is_goal_row else (goal[0] - start[0], goal[1] - start[1])
    cells = yield from _trace_route(wavefronts, start, start_index, width, direction)
    line_end = (start[0], goal[1]) if is_goal_row else goal
    is_direct = _is_line_inside(tight, window.size, start_index, width, start, line_end)
    return Route(cells, step, is_direct)


def _pack_bits(mask: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(mask, axis=None, bitorder="little").tobytes(), "little")


def _dilate_square(cells: int, width: int) -> int:
    cells |= cells << 1 | cells >> 1
    return cells | cells << width | cells >> width


def _dilate_cross(cells: int, width: int) -> int:
    return cells | cells << 1 | cells >> 1 | cells << width | cells >> width


def _build_cost_layers(occupied: int, probable: int, start_bit: int, width: int, size: int) -> _CostLayers:
    all_cells = (1 << size) - 1
    blocked, probable = _dilate_square(occupied, width), _dilate_square(probable, width)
    within_two = _dilate_cross(blocked | probable, width)
    within_three = _dilate_square(within_two, width)
    start_cells = (
        _dilate_square(start_bit, width) & ~occupied | start_bit
    )  # the car can be beside an obstacle
    return _CostLayers(
        all_cells ^ all_cells & within_three,
        all_cells ^ all_cells & within_two,
        all_cells ^ all_cells & (blocked | probable) | start_cells,
        all_cells ^ all_cells & blocked | start_cells,
    )


def _trace_route(
    wavefronts: deque[int], start: Cell, start_index: int, width: int, direction: tuple[int, int]
) -> Generator[None, None, list[Cell]]:
    """Descend from `start` to the neighbour that was reached first. Ties go to the move along `direction`."""
    moves = [
        (1 << (north + 1) * width + east + 1, east, north)
        for east, north in sorted(
            _MOVES,
            key=lambda move: (
                -(move[0] * direction[0] + move[1] * direction[1]) / sqrt(abs(move[0]) + abs(move[1]))
            ),
        )
    ]
    neighbour_mask = sum(bit for bit, _, _ in moves)
    route, shift, earliest_neighbours, work = [start], start_index - width - 1, 0, 0
    for wavefront in reversed(wavefronts):
        if (work := work + wavefront.bit_length() // 8) > _MAX_WORK_PER_TICK // 2:
            work = 0
            yield
        neighbours = wavefront >> shift & neighbour_mask
        if earliest_neighbours and not neighbours:
            for bit, east, north in moves:
                if earliest_neighbours & bit:
                    route.append((route[-1][0] + east, route[-1][1] + north))
                    shift += north * width + east
                    break
            if len(route) >= _MAX_ROUTE_CELLS or shift < 0:
                break
            neighbours = wavefront >> shift & neighbour_mask
        earliest_neighbours = neighbours
    return route


def _is_line_inside(cells: int, size: int, start_index: int, width: int, start: Cell, end: Cell) -> bool:
    """Return whether `cells` contains the line from `start` to `end`, except for its last cells."""
    data = cells.to_bytes(size // 8 + width, "little")
    columns, rows = end[0] - start[0], end[1] - start[1]
    length = max(abs(columns), abs(rows))
    for step in range(2, length - _MAX_GOAL_DILATIONS + 1, 2):  # a dilated obstacle is three cells thick
        index = start_index + round(rows * step / length) * width + round(columns * step / length)
        if not data[index >> 3] >> (index & 7) & 1:
            return False
    return True
