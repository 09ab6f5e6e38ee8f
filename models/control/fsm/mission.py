"""Converts the goal's waypoints to the sequence of positions that the car drives to.

The car has no position sensor. Where dead reckoning's error can exceed `Setup.waypoint_radius`, it therefore
visits several positions for one waypoint.
"""

from math import sqrt
from typing import NamedTuple

from hal import Setup, trig
from models.control.fsm.odometry import Odometry

# Bounds of the position error, as fractions of the distance from the start: along that line, and across it.
_SCALE_ERROR_WITH_ENCODERS, _SCALE_ERROR, _BEARING_ERROR = 0.025, 0.11, 0.06
_PATH_ERROR = 0.011  # in any direction, as a fraction of the distance driven
# Without a compass the bearing's error grows: in radians per metre with a gyro, and per track otherwise.
_GYRO_BEARING_DRIFT, _WHEEL_BEARING_DRIFT = 0.005, 0.005
_DWELL_TIME = 1.6  # seconds; `goal.stop` requires 1 at rest
_MAX_SEARCH_STEPS = 4  # from the goal, in each direction
_COVERED_RADIUS_FRACTION = 0.7  # of `waypoint_radius`: half the side of the square inside its circle


class Target(NamedTuple):
    """A position in the odometry's frame."""

    x: float
    y: float
    is_optional: bool = False  # it is skipped if the route to it is long
    dwell_time: float = 0.0  # seconds at rest there


class Mission:
    """Holds the current target. `search_scale` multiplies the error bounds; at 0 a waypoint is one target.

    Attributes:
        target: The position to drive to; None for a goal that is a bearing.
        is_complete: Whether the car has reached the last target, which `target` then remains.
    """

    def __init__(self, setup: Setup, odometry: Odometry, search_scale: float) -> None:
        sine, cosine = trig.sin(setup.goal_heading), trig.cos(setup.goal_heading)
        self._pending_waypoints = [  # the next is last
            Target(east * cosine - north * sine, east * sine + north * cosine)
            for east, north in reversed(setup.waypoints)
        ]
        self._pending_targets: list[Target] = []  # likewise
        self._odometry, self._search_scale = odometry, search_scale
        car = setup.car
        self._scale_error = _SCALE_ERROR_WITH_ENCODERS if car.encoders else _SCALE_ERROR
        self._bearing_drift = (
            0.0 if car.compass else _GYRO_BEARING_DRIFT if car.gyro else _WHEEL_BEARING_DRIFT / car.track
        )
        self._covered_radius = _COVERED_RADIUS_FRACTION * setup.waypoint_radius
        self._dwell_time = _DWELL_TIME if setup.stop_at_goal else 0.0
        self._goal: Target | None = None  # set when the last waypoint is next
        self._has_searched = self._has_searched_early = self.is_complete = False
        self.target: Target | None = None
        if setup.waypoints:
            self.advance_target()

    def locate_target(self) -> tuple[float, float]:
        """Return the distance and the bearing from the car to `target`."""
        assert self.target
        east, north = self.target.x - self._odometry.x, self.target.y - self._odometry.y
        return _compute_length(east, north), trig.atan2(east, north)

    def advance_target(self) -> None:
        if not self._pending_targets:
            if len(self._pending_waypoints) > 1:
                self._pending_targets = self._expand_via(self._pending_waypoints.pop())
            elif not self._goal:
                self._goal = self._pending_waypoints.pop()._replace(dwell_time=_DWELL_TIME)
                self._pending_targets = [self._goal]
            elif not self._has_searched:
                self._has_searched, self._pending_targets = True, self._plan_search(self._goal)
        if self._pending_targets:
            self.target = self._pending_targets.pop()
        else:
            self.is_complete = True

    def try_skip_target(self, has_route: bool) -> bool:
        """Respond to a target whose route is long or missing. Return whether `target` has changed.

        Position error can put a waypoint inside or behind a wall. So if the car is within the error bounds,
        it searches for the goal once before it takes the long route, and omits a via point that has none.
        """
        if not (target := self.target):
            return False
        if not target.is_optional:
            if self.locate_target()[0] > max(self._compute_error_bounds(target)) + 2 * self._covered_radius:
                return False
            if target is self._goal:
                if not self._has_searched_early:
                    self._has_searched_early, self._pending_targets = True, self._plan_search(target)
                if not self._pending_targets:
                    return False
            elif has_route:
                return False
        self.advance_target()
        return True

    def _expand_via(self, via: Target) -> list[Target]:
        """Return a via point's targets, last first. Driving through them covers its scale error."""
        distance, following = _compute_length(via.x, via.y), self._pending_waypoints[-1]
        excess_error = self._search_scale * self._scale_error * distance - self._covered_radius
        # Closely spaced waypoints describe a path, which the car follows as it is.
        if not 0 < excess_error < _compute_length(following.x - via.x, following.y - via.y) / 2:
            return [via]
        is_outbound = via.x * (via.x - self._odometry.x) + via.y * (via.y - self._odometry.y) > 0
        offset = (excess_error if is_outbound else -excess_error) / distance
        far_end, near_end = (Target(via.x * scale, via.y * scale, True) for scale in (1 + offset, 1 - offset))
        return [far_end, via, near_end]

    def _compute_error_bounds(self, target: Target) -> tuple[float, float]:
        distance, path_error = (
            _compute_length(target.x, target.y),
            _PATH_ERROR * self._odometry.total_distance,
        )
        bearing_error = _BEARING_ERROR + self._bearing_drift * self._odometry.total_distance
        return (
            self._search_scale * (self._scale_error * distance + path_error),
            self._search_scale * (bearing_error * distance + path_error),
        )

    def _plan_search(self, goal: Target) -> list[Target]:
        """Return targets on a lattice that covers the goal's error ellipse and then `goal`, last first."""
        along_error, across_error = self._compute_error_bounds(goal)
        if max(along_error, across_error) <= self._covered_radius:
            return []
        distance = _compute_length(goal.x, goal.y)
        east, north = (goal.x / distance, goal.y / distance) if distance else (0.0, 1.0)
        spacing, steps = 2 * self._covered_radius, range(-_MAX_SEARCH_STEPS, _MAX_SEARCH_STEPS + 1)
        along_terms, across_terms = (
            {step: (term := max(abs(step) - 0.5, 0) * spacing / error) * term for step in steps}
            for error in (along_error, across_error)
        )
        # The squared Mahalanobis distance to the nearest point of each lattice cell.
        scores = {
            (along, across): score
            for along in steps
            for across in steps
            if 0 < (score := along_terms[along] + across_terms[across]) < 1
        }
        # Visit the likely half first, and each half in order of angle, which keeps the path short.
        offsets = sorted(scores, key=lambda offset: (scores[offset] > 0.45, trig.atan2(*offset[::-1]) % 360))
        return [goal] + [
            Target(
                goal.x + spacing * (along * east + across * north),
                goal.y + spacing * (along * north - across * east),
                True,
                self._dwell_time,
            )
            for along, across in reversed(offsets)
        ]


def _compute_length(east: float, north: float) -> float:
    return sqrt(east * east + north * north)  # `math.hypot` can differ between platforms
