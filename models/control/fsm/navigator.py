"""Selects the course: toward the target if that direction is clear, and otherwise along a planned route."""

from hal import Car, trig
from models.control.fsm.dimensions import compute_planning_radius
from models.control.fsm.free_space import SECTOR_ANGLE, FreeSpace, TurnObstruction
from models.control.fsm.mission import Mission
from models.control.fsm.obstacle_map import ObstacleMap, ObstaclePoint
from models.control.fsm.odometry import Odometry
from models.control.fsm.path_planner import Route
from models.control.fsm.progress_monitor import ProgressMonitor
from models.control.fsm.route_follower import RouteFollower

# Distances, as multiples of the planning radius.
_RETREAT_FOOTPRINT_RADII, _PASSAGE_FOOTPRINT_RADII, _FOOTPRINT_RADII = 1.08, 1.17, 1.35
_MIN_CLEARANCE_RADII, _TARGET_CLEARANCE_RADII, _HOMING_CLEARANCE_RADII = 1.8, 2.0, 2.5
_LOOKAHEAD_RADII, _PLANNING_HORIZON_RADII = 3.0, 10.0
_CROSS_TRACK_TOLERANCE_RADII = 1.2
_ROUTE_START_RADII, _ARRIVAL_RADII, _BLOCKED_ARRIVAL_RADII = 1.5, 0.4, 3.0

_MAX_HOMING_ANGLE = 30.0
_CENTRING_GAIN = 20.0  # degrees of steering for each radius from a passage's centre line
_LOW_CLEARANCE_COST = 110.0  # the cost, in degrees off course, of one radius below the target clearance
_MAX_SHORT_DETOUR_CELLS = 25  # a route's cost in excess of twice the straight line's


class Navigator:
    """Call `choose_course` in each planning cycle, and `route_follower.advance_search` in the other ticks.

    Attributes:
        course: The heading to drive along.
        is_detouring: Whether the course follows a route, as opposed to the straight line to the target.
        is_boxed_in: Whether there is no route, or the car makes no progress.
        is_waiting: Whether the car must be at rest at a target.
        passage: The walls between which a rectangle can't turn, or None.
    """

    def __init__(
        self, car: Car, odometry: Odometry, obstacle_map: ObstacleMap, mission: Mission, homing_gain: float
    ) -> None:
        self.course = 0.0
        self.is_detouring = self.is_boxed_in = self.is_waiting = False
        self._radius = compute_planning_radius(car)
        self._half_length = car.length / 2
        self._half_size = (car.width / 2, car.length / 2) if car.size else None
        self._odometry, self._obstacle_map, self._mission = odometry, obstacle_map, mission
        self._homing_gain = homing_gain
        self._progress = ProgressMonitor(odometry, self._radius)
        self._time = self._departure_time = 0.0
        self._furthest_y = 0.0
        self._target_distance = 1e9
        self.route_follower = RouteFollower(odometry, obstacle_map, self._accept_route)
        self._failed_remaining_distance: float | None = None  # at the last search that found no route
        self.update_free_space()

    def update_free_space(self) -> None:
        odometry, radius = self._odometry, self._radius
        self.passage = self._obstacle_map.find_passage()
        body_radius = _FOOTPRINT_RADII * radius
        if self._progress.is_retreating:
            body_radius = _RETREAT_FOOTPRINT_RADII * radius
        elif self.passage:
            body_radius = _PASSAGE_FOOTPRINT_RADII * radius
        self._free_space = FreeSpace(
            self._obstacle_map.get_nearby_obstacles(odometry, self._time, bool(self.passage)),
            odometry.x,
            odometry.y,
            body_radius - radius if self._half_size else body_radius,
            _LOOKAHEAD_RADII * radius,
            self._half_size,
        )
        self._last_update_distance = odometry.total_distance

    def get_free_distance(self, direction: float) -> float:
        return self._free_space.get_free_distance(round(direction / SECTOR_ANGLE)) - (
            self._odometry.total_distance - self._last_update_distance
        )

    def find_turn_obstruction(self, turn: float) -> TurnObstruction | None:
        return self._free_space.find_turn_obstruction(self._odometry.heading, turn)

    def record_front_contact(self) -> None:
        """Map an obstacle across the front of the body, and discard the route."""
        self._add_barrier(self._odometry.heading, self._half_length + self._radius / 4)
        self.update_free_space()

    def is_urgent(self, point: ObstaclePoint) -> bool:
        return point.range < 1.5 * self._radius

    def reset_plan(self, is_pose_valid: bool) -> None:
        self._obstacle_map.clear_obstacles(self._odometry.x, self._odometry.y, is_pose_valid)
        self._furthest_y, self.is_boxed_in = self._odometry.y, False
        self.route_follower.discard_route()

    def choose_course(self, time: float, is_stopped: bool) -> None:
        """Run one planning cycle. `is_stopped` tells that the car is in a stop state."""
        odometry, progress, follower = self._odometry, self._progress, self.route_follower
        self._time = time
        self._obstacle_map.retire_points(odometry.x, odometry.y, time)
        self.update_free_space()
        self._furthest_y = max(self._furthest_y, odometry.y)
        direct_course = self._update_target()
        progress.count_cycle(is_stopped or self.is_waiting)
        self.is_boxed_in |= progress.is_stalled
        if progress.must_retreat:
            self.course = progress.start_retreat()
            self._add_barrier(self.course + 180, 1.5 * self._radius)
        if self.is_boxed_in or self.is_waiting or progress.is_retreating or progress.must_hold_course:
            return
        if (passage_course := self._compute_passage_course()) is not None:
            self.course = passage_course
            follower.discard_route()
            return
        is_clear = self._is_direction_clear(direct_course)
        self.is_detouring |= not is_clear
        if self.is_detouring and follower.is_search_due(time):
            self._start_route_search()
        if is_clear and follower.route and follower.route.is_direct:
            self.is_detouring = False
            follower.discard_route()
        if self.is_detouring:
            self.course = self._compute_avoidance_course(
                follower.compute_course() if follower.route else self.course
            )
        else:
            self.course = direct_course if self._mission.target else self._compute_homing_course()

    def _update_target(self) -> float:
        """Advance the mission if the car is at its target. Return the direct course to the next one."""
        mission = self._mission
        if not (target := mission.target):
            return 0.0
        self._target_distance, bearing = mission.locate_target()
        if not self.is_waiting and self._has_reached_target(bearing):
            self.is_waiting, self._departure_time = True, self._time + target.dwell_time
        if self.is_waiting and self._time >= self._departure_time and not mission.is_complete:
            mission.advance_target()
            self._start_leg()
            self._target_distance, bearing = mission.locate_target()
        return bearing

    def _start_leg(self) -> None:
        self.is_waiting, self._failed_remaining_distance = self._mission.is_complete, None
        self.route_follower.start_leg()

    def _has_reached_target(self, bearing: float) -> bool:
        """Return whether the car would stop at the target, or is as close as an obstacle lets it get."""
        distance, radius = self._target_distance, self._radius
        return distance < _ARRIVAL_RADII * radius + abs(self._odometry.speed) * self._odometry.delay or (
            distance < _BLOCKED_ARRIVAL_RADII * radius
            and (
                self._progress.is_slow
                or (distance < 2 * radius and self.get_free_distance(bearing) < _ARRIVAL_RADII * radius)
            )
        )

    def _is_direction_clear(self, direction: float) -> bool:
        sector, radius = round(direction / SECTOR_ANGLE), self._radius
        if self._target_distance < (_LOOKAHEAD_RADII + 2) * radius:
            return self._free_space.get_free_distance(sector) > self._target_distance - 1.5 * radius
        required_radii = _TARGET_CLEARANCE_RADII if self.is_detouring else _MIN_CLEARANCE_RADII
        return self._free_space.get_clearance(sector) >= required_radii * radius

    def _start_route_search(self) -> None:
        odometry, grid, target = self._odometry, self._obstacle_map.grid, self._mission.target
        # Starting ahead of the car offsets the search's latency, and penalizes reversing the course.
        lead = min(self.get_free_distance(self.course) - self._radius, _ROUTE_START_RADII * self._radius)
        lead = max(lead, 0.0) if self.route_follower.route else 0.0
        start = grid.get_cell(
            odometry.x + lead * trig.sin(self.course), odometry.y + lead * trig.cos(self.course)
        )
        goal = (
            grid.get_cell(target.x, target.y)
            if target
            else grid.get_cell(odometry.x, self._furthest_y + _PLANNING_HORIZON_RADII * self._radius)
        )
        self.route_follower.start_search(start, goal, not target, self._time)

    def _accept_route(self, route: Route | None) -> None:
        max_cost = 2 * self._target_distance / self._obstacle_map.grid.cell_size + _MAX_SHORT_DETOUR_CELLS
        if (not route or route.cost > max_cost) and self._mission.try_skip_target(has_route=bool(route)):
            self._start_leg()
        elif not route:
            self._handle_search_failure()

    def _handle_search_failure(self) -> None:
        """Demote the map's obstacles. Set `is_boxed_in` if there was no progress since the last failure."""
        remaining_distance = self._target_distance if self._mission.target else -self._furthest_y
        self.is_boxed_in = (
            self._failed_remaining_distance is not None
            and remaining_distance > self._failed_remaining_distance - _PLANNING_HORIZON_RADII * self._radius
        )
        self._failed_remaining_distance = remaining_distance
        # Drift, a moving obstacle or an echo's direction error may have closed a gap that is open.
        self._obstacle_map.grid.demote_obstacles()
        self._obstacle_map.remove_points(lambda point: point.range > 2.2 * self._radius)

    def _add_barrier(self, bearing: float, distance: float) -> None:
        x, y = (
            self._odometry.x + distance * trig.sin(bearing),
            self._odometry.y + distance * trig.cos(bearing),
        )
        self._obstacle_map.add_barrier(x, y, bearing, self._time)
        self.route_follower.discard_route()

    def _compute_passage_course(self) -> float | None:
        """Return the course along a passage that the car is driving through, or None if it is blocked.

        From a distance, the two edges of its exit look like one obstacle between them, so it needs no route.
        """
        if not (passage := self.passage) or abs(trig.wrap(self.course - passage.bearing)) > 45:
            return None
        course = passage.bearing + _CENTRING_GAIN * passage.offset / self._radius
        return course if self.get_free_distance(passage.bearing) > 0.4 * self._radius else None

    def _compute_homing_course(self) -> float:
        """Return the course toward the line x = 0, on which the car started, if that side is clear."""
        x, radius = self._odometry.x, self._radius
        homing_angle = min(
            max(abs(x) / radius - _CROSS_TRACK_TOLERANCE_RADII, 0.0) * self._homing_gain, _MAX_HOMING_ANGLE
        )
        side = -1 if x > 0 else 1
        sectors = (round(side * angle / SECTOR_ANGLE) for angle in (homing_angle, 2 * _MAX_HOMING_ANGLE))
        if (
            homing_angle
            and min(map(self._free_space.get_clearance, sectors)) > _HOMING_CLEARANCE_RADII * radius
        ):
            return side * homing_angle
        return 0.0

    def _compute_avoidance_course(self, requested_course: float) -> float:
        free_space, radius = self._free_space, self._radius
        nearest_sector = round(requested_course / SECTOR_ANGLE)
        best_course, min_cost = requested_course, 1e9
        for sector_offset in range(31):
            if sector_offset * SECTOR_ANGLE >= min_cost:
                break
            for sector in (nearest_sector - sector_offset, nearest_sector + sector_offset):
                cost = sector_offset * SECTOR_ANGLE + _LOW_CLEARANCE_COST * max(
                    _TARGET_CLEARANCE_RADII - free_space.get_clearance(sector) / radius, 0.0
                )
                cost += abs(trig.wrap(sector * SECTOR_ANGLE - self.course)) / 4
                if free_space.get_free_distance(sector) < 0.4 * radius:
                    cost += 500
                if cost < min_cost:
                    best_course, min_cost = sector * SECTOR_ANGLE, cost
        return requested_course if best_course == nearest_sector * SECTOR_ANGLE else best_course
