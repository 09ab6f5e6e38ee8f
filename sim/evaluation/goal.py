"""A goal as builtin types, in the form that a log's scene stores, the distance to it, and the arrival."""

from collections.abc import Mapping
from itertools import accumulate
from math import dist, inf
from typing import Any

from sim.scenario import Scenario
from sim.world.clearance import project_onto_path
from sim.world.physics import TIME_TOLERANCE, PhysicsWorld
from sim.world.shapes import Point, compute_unit_vector

GoalData = Mapping[str, Any]  # `at`, with `within` and `via` for a position or `heading` for a finish line
STOP_DURATION = 1.0  # the time at rest that `goal.stop` requires
_MAX_REST_SPEED = 0.005  # a faster car with stopped wheels is sliding or being pushed


def serialize_goal(scenario: Scenario) -> GoalData | None:
    goal, bearing = scenario.goal, scenario.setup.goal_heading
    if goal.distance:
        (x, y), (east, north) = scenario.car.at, compute_unit_vector(bearing)
        return {"at": (x + east * goal.distance, y + north * goal.distance), "heading": bearing}
    route = {"via": goal.via} if goal.via else {}
    return {"at": goal.at, "within": goal.within, **route} if goal.at else None


def get_waypoints(goal: GoalData) -> list[Point]:
    return [*goal.get("via", ()), goal["at"]]


def compute_goal_distance(goal: GoalData, x: Any, y: Any) -> Any:
    """Return the distance to the last point or the line, negative past it. `x` and `y` may be arrays."""
    east, north = goal["at"][0] - x, goal["at"][1] - y
    if "within" in goal:
        return (east * east + north * north) ** 0.5 - goal["within"]
    direction_east, direction_north = compute_unit_vector(goal["heading"])
    return east * direction_east + north * direction_north


class GoalTracker:
    """Tracks the car's progress along the goal's waypoints, or towards its finish line.

    Attributes:
        min_goal_distance: The minimum remaining distance, along straight lines through the waypoints.
        waypoint_index: The index in `goal.waypoints` of the point that the car must reach next.
        is_obstructed: Whether the car came in range of that point with an obstacle in between.
        max_rest_duration: The longest time at rest at the goal; measured only for `goal.stop`.
        has_arrived: Whether the goal is reached.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.min_goal_distance, self.waypoint_index = inf, 0
        self.is_obstructed = self.has_arrived = False
        self.max_rest_duration = self._rest_duration = 0.0
        self._goal, self._waypoints = scenario.goal, scenario.goal.waypoints
        self._start_position = scenario.car.at
        self._goal_direction = compute_unit_vector(scenario.setup.goal_heading)
        leg_lengths = list(map(dist, self._waypoints, self._waypoints[1:]))
        self._remaining_lengths = list(accumulate(reversed(leg_lengths), initial=0.0))[::-1]

    def update_arrival(self, world: PhysicsWorld) -> bool:
        """Follow the car's path during `world`'s last tick, and return `has_arrived`."""
        goal = self._goal
        if not (goal.at or goal.distance):
            return False
        for time, start, end, _, _ in world.path:
            goal_distance = (
                self._follow_waypoints(world, time, start, end) if goal.at else self.measure_distance(end)
            )
            if goal_distance < self.min_goal_distance:
                self.min_goal_distance = goal_distance
        if self.min_goal_distance <= 0:
            self.has_arrived = not goal.stop or self._update_rest_duration(world)
        return self.has_arrived

    def measure_distance(self, position: Point) -> float:
        """Return the remaining distance from `position`. Without a destination, it is 0 at the start."""
        if self._waypoints:
            index = self.waypoint_index
            return dist(position, self._waypoints[index]) - self._goal.within + self._remaining_lengths[index]
        (x, y), (start_x, start_y), (east, north) = position, self._start_position, self._goal_direction
        return (self._goal.distance or 0.0) - (x - start_x) * east - (y - start_y) * north

    def _follow_waypoints(self, world: PhysicsWorld, time: float, start: Point, end: Point) -> float:
        """Advance `waypoint_index` along one path segment, and return its minimum remaining distance."""
        while True:
            waypoint = self._waypoints[self.waypoint_index]
            start = project_onto_path(waypoint, start, end)
            if dist(start, waypoint) > self._goal.within:
                return self.measure_distance(start)
            if world.is_obstructed(start, waypoint, time):
                self.is_obstructed = True
                return inf
            if self.waypoint_index == len(self._waypoints) - 1:
                return self.measure_distance(start)
            self.waypoint_index, self.is_obstructed = self.waypoint_index + 1, False

    def _update_rest_duration(self, world: PhysicsWorld) -> bool:
        """Return whether the car has been at rest at the goal for `STOP_DURATION` without interruption."""
        position, at = world.pose[:2], self._goal.at
        is_at_rest = (
            world.chassis.is_stopped
            and dist(position, world.previous_pose[:2]) < _MAX_REST_SPEED * world.tick_duration
            and self.measure_distance(position) <= 0
            and not (at and world.is_obstructed(position, at, world.time))
        )
        self._rest_duration = self._rest_duration + world.tick_duration if is_at_rest else 0.0
        self.max_rest_duration = max(self.max_rest_duration, self._rest_duration)
        return self._rest_duration >= STOP_DURATION - TIME_TOLERANCE
