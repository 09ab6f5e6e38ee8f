"""Compares `fsm`'s route search with a flood fill, on random grids."""

from itertools import pairwise, product
from random import Random

import pytest

from models.control.fsm.occupancy_grid import OCCUPIED, PROBABLE, OccupancyGrid
from models.control.fsm.path_planner import search_route

NEIGHBOUR_OFFSETS = list(product((-1, 0, 1), repeat=2))
START, GOAL = (0, 0), (7, 22)


def run_search(*arguments, **options):
    search = search_route(*arguments, **options)
    while True:
        try:
            next(search)
        except StopIteration as stop_iteration:
            return stop_iteration.value


def dilate_cells(cells):
    return {(column + east, row + north) for column, row in cells for east, north in NEIGHBOUR_OFFSETS}


def build_grid(cells, value=OCCUPIED):
    grid = OccupancyGrid(1.0)
    for column, row in cells:
        grid.mark_cell(column, row, value)
    return grid


@pytest.mark.parametrize("seed", range(16))
def test_route_exists_exactly_when_free_cells_connect(seed):
    random = Random(seed)
    excluded_cells = dilate_cells(dilate_cells([START, GOAL]))
    obstacles = {(random.randint(-12, 18), random.randint(-10, 32)) for _ in range(150)} - excluded_cells
    free_cells = set(product(range(-20, 27), range(-18, 41))) - dilate_cells(obstacles)
    reached_cells = frontier = {START}
    while frontier := dilate_cells(frontier) & free_cells - reached_cells:
        reached_cells = reached_cells | frontier

    route = run_search(build_grid(obstacles), [], START, GOAL)

    assert (route is not None) == (GOAL in reached_cells)
    if route:
        assert set(route.cells) <= free_cells
        assert all(cell in dilate_cells([previous]) for previous, cell in pairwise(route.cells))


@pytest.mark.parametrize(("half_length", "expected_crossing"), [(10, False), (80, True)])
def test_route_crosses_probable_wall_only_if_detour_is_long(half_length, expected_crossing):
    grid = build_grid([(column, 6) for column in range(-half_length, half_length)], PROBABLE)
    route = run_search(grid, [], START, (0, 12))
    assert (max(abs(column) for column, _ in route.cells) < 3) == expected_crossing
    assert not route.is_direct


def test_route_stays_in_region():
    grid = build_grid([(column, 6) for column in range(-30, 15)])
    assert run_search(grid, [], START, GOAL).cells[-1][0] > 5
    assert run_search(grid, [], START, GOAL, region=(-40, -10, 12, 40)).cells[-1][0] < -5
    assert run_search(grid, [], START, GOAL, region=(-20, -10, 12, 40)) is None


def test_grid_keeps_nearby_obstacles_when_it_scrolls():
    grid = build_grid([(-150, 0), (120, 3)])
    grid.scroll_to((130, 0))
    left, bottom, _, _ = grid.marked_bounds
    rows, columns = grid.copy_window(grid.marked_bounds).nonzero()
    assert list(zip(columns + left, rows + bottom, strict=True)) == [(120, 3)]
