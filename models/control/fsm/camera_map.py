"""Adds the obstacles in the camera's free-space profile to the sonars' map."""

from bisect import bisect
from collections import deque
from collections.abc import Callable
from math import sqrt

from hal import Car, Frame, trig
from hal.frame import FreeSpaceProfile
from models.control.fsm.obstacle_map import ObstacleMap, ObstaclePoint, Position
from models.control.fsm.occupancy_grid import OCCUPIED, Cell
from models.control.fsm.odometry import Odometry

_MIN_TRUST, _TRUST_RECOVERY_TIME = 0.5, 0.6
_MAX_MAPPED_DISTANCE, _NEAR_DISTANCE = 0.9, 0.45
_SQUARED_RETIREMENT_DISTANCE = 1.5 * 1.5
_CLEARING_MARGIN = 0.03
# A point's evidence rises with each observation, and falls with each frame that shows floor in its place.
_CONFIRMED_EVIDENCE, _MAX_EVIDENCE = 2, 4
# The profile ends at an obstacle's near side, and the car's flank is outside the image. So an obstacle is
# assumed to extend by these distances, until the camera sees floor there.
_OCCLUDED_OFFSETS = (0.1, 0.2)
_NO_SONAR = -1


class CameraObstacleMap(ObstacleMap):
    """Only the camera removes its own points, since a sonar detects nothing low or soft.

    Attributes:
        camera_trust: From 0 to 1. It follows the profile's confidence down at once, and up gradually.
    """

    def __init__(self, car: Car, odometry: Odometry) -> None:
        super().__init__(car)
        assert car.camera
        self.camera_trust = 0.0
        self._camera, self._odometry, self._tick = car.camera, odometry, car.tick
        self._min_distances = [car.camera.compute_min_distance(bearing) for bearing in car.camera.bearings]
        self._bearing_tangents = [trig.sin(bearing) / trig.cos(bearing) for bearing in car.camera.bearings]
        self._poses: deque[tuple[float, float, float]] = deque(maxlen=int(car.camera.max_age / car.tick) + 2)
        self._profile_time: float | None = None
        self._evidence: dict[Cell, tuple[ObstaclePoint, int]] = {}
        self._confirmed_points: list[ObstaclePoint] = []

    def fuse_profile(self, frame: Frame) -> bool:
        """Process one tick, after the odometry's update. Return whether the map has a new profile."""
        odometry, reading = self._odometry, frame.sensors["camera"]
        self._poses.appendleft((odometry.x, odometry.y, odometry.heading))
        if reading is None or (age := reading[0]) > self._camera.max_age:
            self.camera_trust = 0.0
            return False
        if self._profile_time is not None and frame.time - age < self._profile_time + self._tick / 2:
            return False
        profile = frame.free_space
        assert profile
        recovery = 1.0 if self._profile_time is None else 1 / (self._camera.rate * _TRUST_RECOVERY_TIME)
        self.camera_trust = min(profile.confidence, self.camera_trust + recovery)
        self._profile_time = profile.time
        if self.camera_trust < _MIN_TRUST:
            return False
        pose = self._poses[min(round(age / self._tick), len(self._poses) - 1)]
        self._clear_free_space(profile, *pose)
        self._add_obstacles(profile, *pose)
        self._update_confirmed_points()
        return True

    def get_point_cells(self) -> list[Cell]:
        get_cell = self.grid.get_cell
        return [*super().get_point_cells(), *[get_cell(point.x, point.y) for point in self._confirmed_points]]

    def get_nearby_obstacles(self, odometry: Odometry, time: float, is_in_passage: bool) -> list[Position]:
        return [*super().get_nearby_obstacles(odometry, time, is_in_passage), *self._confirmed_points]

    def retire_points(self, car_x: float, car_y: float, time: float) -> None:
        distant_cells = [
            cell
            for cell, (point, _) in self._evidence.items()
            if (x := point.x - car_x) * x + (y := point.y - car_y) * y > _SQUARED_RETIREMENT_DISTANCE
        ]
        for point, evidence in map(self._evidence.pop, distant_cells):
            if evidence == _MAX_EVIDENCE:
                self.grid.mark_cell(point.x, point.y, OCCUPIED)
        if distant_cells:
            self._update_confirmed_points()
        super().retire_points(car_x, car_y, time)

    def remove_points(self, predicate: Callable[[ObstaclePoint], bool]) -> None:
        super().remove_points(predicate)
        self._evidence = {cell: entry for cell, entry in self._evidence.items() if not predicate(entry[0])}
        self._update_confirmed_points()

    def _clear_free_space(
        self, profile: FreeSpaceProfile, car_x: float, car_y: float, heading: float
    ) -> None:
        """Weaken the points that lie on visible floor."""
        east, north, distances = trig.sin(heading), trig.cos(heading), profile.distances
        for cell, (point, evidence) in list(self._evidence.items()):
            x, y = point.x - car_x, point.y - car_y
            ahead = x * east + y * north
            index = bisect(self._bearing_tangents, (x * north - y * east) / ahead) if ahead > 0 else 0
            if not 0 < index < len(distances):
                continue
            min_distance = self._min_distances[index] + _CLEARING_MARGIN
            max_distance = min(distances[index - 1] or 0.0, distances[index] or 0.0) - _CLEARING_MARGIN
            if min_distance < sqrt(x * x + y * y) < max_distance:
                self._evidence[cell] = point, evidence - 1
                if evidence == 1:
                    del self._evidence[cell]

    def _add_obstacles(self, profile: FreeSpaceProfile, car_x: float, car_y: float, heading: float) -> None:
        observations: dict[Cell, ObstaclePoint] = {}
        occluded_points: dict[Cell, ObstaclePoint] = {}
        for bearing, distance in zip(profile.bearings, profile.distances, strict=True):
            if distance is None or distance >= min(profile.max_distance, _MAX_MAPPED_DISTANCE):
                continue
            east, north = trig.sin(heading + bearing), trig.cos(heading + bearing)
            for offset in (0.0, *_OCCLUDED_OFFSETS):
                x, y = car_x + (distance + offset) * east, car_y + (distance + offset) * north
                cell = int(x // self._point_spacing), int(y // self._point_spacing)
                point = ObstaclePoint(x, y, east, north, distance + offset, _NO_SONAR, profile.time)
                (occluded_points if offset else observations)[cell] = point
        for cell, point in observations.items():
            evidence = self._evidence[cell][1] if cell in self._evidence else 0
            increment = _CONFIRMED_EVIDENCE if point.range < _NEAR_DISTANCE else 1
            self._evidence[cell] = point, min(evidence + increment, _MAX_EVIDENCE)
        for cell, point in occluded_points.items():
            if (evidence := self._evidence[cell][1] if cell in self._evidence else 0) < _CONFIRMED_EVIDENCE:
                self._evidence[cell] = point, evidence + 1

    def _update_confirmed_points(self) -> None:
        self._confirmed_points = [
            point for point, evidence in self._evidence.values() if evidence >= _CONFIRMED_EVIDENCE
        ]
