"""The long-term map: a grid of fixed size that scrolls with the car."""

from math import floor

import numpy as np
from numpy.typing import NDArray

GRID_SIZE = 384  # cells on each side
BORDER_CELLS = 8  # the outermost cells stay free, so that a route can pass around any obstacle
_SCROLL_MARGIN = 80  # the grid scrolls when the car is within this many cells of its edge
_MAX_RAY_CELLS = _SCROLL_MARGIN // 2

# Cell values, in order of precedence. FREE includes unobserved cells.
FREE = 0
PROBABLE = 1  # a distant echo, or an obstacle that may be out of date: expensive to cross
OCCUPIED = 2
BARRIER = 3  # no sonar detects it, so `clear_ray` keeps it

Cell = tuple[int, int]  # column and row, in the odometry's frame
Bounds = tuple[int, int, int, int]  # left, bottom, right and top, inclusive


class OccupancyGrid:
    """Cells outside the grid are free, and marking them has no effect.

    Attributes:
        cell_size: The side of a cell, in metres.
        limits: The cells that can be marked.
        marked_bounds: A rectangle that contains every marked cell.
    """

    def __init__(self, cell_size: float) -> None:
        self.cell_size = cell_size
        self._cells = bytearray(GRID_SIZE * GRID_SIZE)
        self._array = np.frombuffer(self._cells, np.uint8).reshape(GRID_SIZE, GRID_SIZE)
        self._set_centre((0, 0))
        self.marked_bounds: Bounds = (0, 0, 0, 0)

    def get_cell(self, x: float, y: float) -> Cell:
        return int(x // self.cell_size), int(y // self.cell_size)

    def get_position(self, cell: Cell) -> tuple[float, float]:
        return (cell[0] + 0.5) * self.cell_size, (cell[1] + 0.5) * self.cell_size

    def mark_cell(self, x: float, y: float, value: int) -> None:
        """Raise the cell at (`x`, `y`) to at least `value`."""
        column, row = int(x // self.cell_size), int(y // self.cell_size)
        left, bottom, right, top = self.marked_bounds
        if not (left <= column <= right and bottom <= row <= top):
            if clamp_cell((column, row), self.limits) != (column, row):
                return
            self.marked_bounds = extend_bounds(self.marked_bounds, (column, row))
        index = row * GRID_SIZE + column - self._first_index
        if self._cells[index] < value:
            self._cells[index] = value

    def clear_ray(self, x: float, y: float, east: float, north: float, length: float) -> None:
        """Free the cells for `length` metres from (`x`, `y`), which must be near the car."""
        cells, cell_size = self._cells, self.cell_size
        column, row = x / cell_size - self._left, y / cell_size - self._bottom
        for _ in range(min(floor(length / cell_size), _MAX_RAY_CELLS)):
            column, row = column + east, row + north
            if cells[index := floor(row) * GRID_SIZE + floor(column)] != BARRIER:
                cells[index] = FREE

    def copy_window(self, bounds: Bounds) -> NDArray[np.uint8]:
        """Return the cells in `bounds`, bottom row first. They may exceed `limits` by BORDER_CELLS."""
        return self._get_view(bounds).copy()

    def demote_obstacles(self) -> None:
        """Lower every OCCUPIED or BARRIER cell to PROBABLE."""
        view = self._get_view(self.marked_bounds)
        view[:] = view > FREE

    def clear_cells(self, car_cell: Cell) -> None:
        self._array[:] = FREE
        self._set_centre(car_cell)
        self.marked_bounds = (*car_cell, *car_cell)

    def scroll_to(self, car_cell: Cell) -> None:
        """Centre the grid on `car_cell` if that is near its edge, discarding the cells that fall outside."""
        column, row = car_cell[0] - self._left, car_cell[1] - self._bottom
        if min(column, row) >= _SCROLL_MARGIN and max(column, row) < GRID_SIZE - _SCROLL_MARGIN:
            return
        old_bounds = self.marked_bounds
        old_cells = self.copy_window(old_bounds)
        self.clear_cells(car_cell)
        left, bottom = max(old_bounds[0], self.limits[0]), max(old_bounds[1], self.limits[1])
        right, top = min(old_bounds[2], self.limits[2]), min(old_bounds[3], self.limits[3])
        if left <= right and bottom <= top:
            self.marked_bounds = left, bottom, right, top
            self._get_view(self.marked_bounds)[:] = old_cells[
                bottom - old_bounds[1] : top - old_bounds[1] + 1,
                left - old_bounds[0] : right - old_bounds[0] + 1,
            ]

    def _set_centre(self, cell: Cell) -> None:
        self._left, self._bottom = cell[0] - GRID_SIZE // 2, cell[1] - GRID_SIZE // 2
        self._first_index = self._bottom * GRID_SIZE + self._left
        near, far = BORDER_CELLS, GRID_SIZE - 1 - BORDER_CELLS
        self.limits: Bounds = (self._left + near, self._bottom + near, self._left + far, self._bottom + far)

    def _get_view(self, bounds: Bounds) -> NDArray[np.uint8]:
        left, bottom, right, top = bounds
        return self._array[
            bottom - self._bottom : top - self._bottom + 1, left - self._left : right - self._left + 1
        ]


def clamp_cell(cell: Cell, bounds: Bounds) -> Cell:
    return min(max(cell[0], bounds[0]), bounds[2]), min(max(cell[1], bounds[1]), bounds[3])


def extend_bounds(bounds: Bounds, cell: Cell) -> Bounds:
    return min(bounds[0], cell[0]), min(bounds[1], cell[1]), max(bounds[2], cell[0]), max(bounds[3], cell[1])
