"""Schedules route searches, and converts the latest route to a course."""

from collections.abc import Callable

from hal import trig
from models.control.fsm.obstacle_map import ObstacleMap
from models.control.fsm.occupancy_grid import Cell, clamp_cell
from models.control.fsm.odometry import Odometry
from models.control.fsm.path_planner import Route, RouteSearch, search_route

_REPLAN_PERIOD, _REPLAN_DISTANCE_CELLS = 1.8, 1.1
_LOOKAHEAD_CELLS = 4
# Unobserved space always promises a shortcut, so the car would follow one wall indefinitely. A route to a
# point therefore stays within this many metres of the rectangle that spans its leg, unless leaving it saves
# `_MAX_REGION_DETOUR` metres. The margin then doubles.
_INITIAL_REGION_MARGIN, _MAX_REGION_DETOUR = 5.5, 15.0
_REGION_INSET_CELLS, _MAX_EXCURSION_CELLS = 4, 40


class RouteFollower:
    """`result_callback` receives each search's route, or None if it found none.

    Attributes:
        route: The latest search's result.
    """

    def __init__(
        self, odometry: Odometry, obstacle_map: ObstacleMap, result_callback: Callable[[Route | None], None]
    ) -> None:
        self.route: Route | None = None
        self._odometry, self._obstacle_map, self._result_callback = odometry, obstacle_map, result_callback
        self._search: RouteSearch | None = None
        self._positions: list[tuple[float, float]] = []
        self._search_time = self._search_distance = self._idle_end_time = 0.0
        self.start_leg()

    def start_leg(self) -> None:
        """Begin planning from the car's position to a new target."""
        self._leg_start = self._inner_start = self._obstacle_map.grid.get_cell(
            self._odometry.x, self._odometry.y
        )
        self._region_margin = _INITIAL_REGION_MARGIN
        self.discard_route()

    def discard_route(self) -> None:
        self._search = self.route = None

    def is_search_due(self, time: float) -> bool:
        # Keep the route while the car turns onto it; otherwise each new echo could reverse the turn.
        replan_distance = _REPLAN_DISTANCE_CELLS * self._obstacle_map.grid.cell_size
        return not self._search and (
            not self.route
            or time - self._search_time > _REPLAN_PERIOD
            or (
                self._odometry.total_distance - self._search_distance > replan_distance
                and time >= self._idle_end_time
            )
        )

    def start_search(self, start: Cell, goal: Cell, is_goal_row: bool, time: float) -> None:
        grid, obstacle_cells = self._obstacle_map.grid, self._obstacle_map.get_point_cells()
        self._search = (
            search_route(grid, obstacle_cells, start, goal, is_goal_row=True)
            if is_goal_row
            else self._search_region(obstacle_cells, start, goal)
        )
        self._search_time, self._search_distance = time, self._odometry.total_distance
        self.advance_search(time)

    def advance_search(self, time: float) -> None:
        """Advance the search, if there is one, by one tick's work budget."""
        if not self._search:
            return
        try:
            next(self._search)
        except StopIteration as stop_iteration:
            self._search, self.route = None, stop_iteration.value
            # Idle for as long as the search took, which limits the mean work on a large map.
            self._idle_end_time = 2 * time - self._search_time
            if self.route:
                self._positions = [self._obstacle_map.grid.get_position(cell) for cell in self.route.cells]
            self._result_callback(self.route)

    def compute_course(self) -> float:
        """Return the bearing to a position slightly ahead on `route`, which must not be None."""
        x, y, positions = self._odometry.x, self._odometry.y, self._positions
        distances = [abs(route_x - x) + abs(route_y - y) for route_x, route_y in positions]
        index = distances.index(min(distances)) + _LOOKAHEAD_CELLS
        route_x, route_y = positions[min(index, len(positions) - 1)]
        return trig.atan2(route_x - x, route_y - y)

    def _search_region(self, obstacle_cells: list[Cell], start: Cell, goal: Cell) -> RouteSearch:
        grid = self._obstacle_map.grid
        margin, max_detour = round(self._region_margin / grid.cell_size), _MAX_REGION_DETOUR / grid.cell_size
        columns, rows = zip(self._leg_start, goal, strict=True)
        inner_region, region = (
            (min(columns) - cells, min(rows) - cells, max(columns) + cells, max(rows) + cells)
            for cells in (margin - _REGION_INSET_CELLS, margin)
        )
        # A wall is mapped only abreast of the car, which must therefore leave the region to prove it closed.
        if clamp_cell(start, inner_region) == start:
            self._inner_start = start
        route = None
        if abs(self._inner_start[0] - start[0]) + abs(self._inner_start[1] - start[1]) < _MAX_EXCURSION_CELLS:
            route = yield from search_route(grid, obstacle_cells, self._inner_start, goal, region=region)
        if route and route.cost < max(abs(goal[0] - start[0]), abs(goal[1] - start[1])) + max_detour:
            return route
        yield
        unbounded_route = yield from search_route(grid, obstacle_cells, start, goal)
        if unbounded_route and (not route or route.cost > unbounded_route.cost + max_detour):
            self._region_margin *= 2
            return unbounded_route
        return route
