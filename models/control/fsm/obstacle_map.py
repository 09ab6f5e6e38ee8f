"""Converts pings to obstacles: exact points near the car, and an occupancy grid of everything else."""

from collections import deque
from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

from hal import Car, trig
from models.control.fsm.beam import MAX_EDGE_RANGE, Beam
from models.control.fsm.dimensions import compute_planning_radius, get_lateral_pair
from models.control.fsm.lost_echoes import LostEchoTracker
from models.control.fsm.occupancy_grid import BARRIER, OCCUPIED, PROBABLE, Cell, OccupancyGrid
from models.control.fsm.odometry import Odometry
from models.control.fsm.wall_tracker import WallTracker

_MAX_CLOTH_RANGE = 0.16
_MAX_DISTANT_RANGE = 3.0
_IN_BEAM_COSINE, _MAX_ECHO_ANGLE_COSINE = trig.cos(19), trig.cos(33)
_RANGE_TOLERANCE = 0.025
_MAX_ADJACENT_ANGLE = 60.0
_GRID_CELL_WIDTHS = 0.4  # of the car; a route then needs a gap of 1.2 to 1.6 widths
_MAX_POINT_AGE, _MAX_POINT_COUNT = 8.0, 80  # beyond either, a point moves to the grid
_TRACK_LENGTH = 3  # pings of one sonar, over which the range's rate of change is measured
_MIN_BASELINE, _RANGE_CHANGE_ERROR, _SPEED_ERROR_FRACTION = 0.03, 0.002, 0.03
_MIN_TRIANGULATION_SINE = 0.3  # nearer to the direction of travel, the side of an echo is ambiguous
_NO_SONAR = -1

Vector = tuple[float, float]
Position = tuple[float, ...]  # x and y, and possibly more fields


class ObstaclePoint(NamedTuple):
    x: float
    y: float
    east: float  # the echo's direction; a smooth surface reflects only along it
    north: float
    range: float
    sonar_index: int
    time: float


class Passage(NamedTuple):
    bearing: float  # of its axis, in the direction that the car faces
    offset: float  # from the car to its centre line, positive to the right


class ObstacleMap:
    """Steering uses the points, which are recent and so free of drift. Route planning uses both.

    An echo within `_max_range` becomes a point, which moves to `grid` when it is old or far from the car. A
    more distant echo is marked in `grid` as probable, if the car's motion gives its direction.
    """

    def __init__(self, car: Car) -> None:
        radius = self._radius = compute_planning_radius(car)
        self._size = car.size
        self._point_spacing, self._max_range = radius / 2, 0.2 + 2 * radius
        self.grid = OccupancyGrid(max(_GRID_CELL_WIDTHS * car.width, radius / 2))
        self.lost_echoes = LostEchoTracker(car)
        # A close echo is extended by these multiples of `_point_spacing` to each side. A rectangle needs
        # denser points, and a longer wall if the echo is within the range that its corners sweep.
        self._long_wall_offsets = [0.8 * step * car.radius / radius for step in range(1, 6)]
        self._wall_offsets = self._long_wall_offsets[:2] if car.size else [1.6]
        self._sweep_range = car.radius - min(car.size) / 2 + radius / 3 if car.size else 0.0
        self._squared_sweep_radius = (car.radius + radius / 2) * (car.radius + radius / 2)
        self._points: dict[Cell, ObstaclePoint] = {}  # oldest first; at most one for each `_point_spacing`
        self._latest_points: list[ObstaclePoint | None] = [None] * len(car.sonar_names)
        self._tracks: list[deque[Beam]] = [deque(maxlen=_TRACK_LENGTH) for _ in car.sonar_names]
        self._clear_ranges = [0.0] * len(car.sonar_names)  # of each sonar's latest ping
        self._wall_trackers = WallTracker(1.1 * radius), WallTracker(1.1 * radius)  # left and right
        self._side_indices = [
            name in car.sonars and trig.wrap(car.sonars[name].bearing) > 0 for name in car.sonar_names
        ]
        self._lateral_indices = [car.sonar_names.index(name) for name in get_lateral_pair(car) if car.size]
        self._adjacent_indices = [
            [
                car.sonar_names.index(other)
                for other, mount in car.sonars.items()
                if name in car.sonars
                and abs(trig.wrap(mount.bearing - car.sonars[name].bearing)) <= _MAX_ADJACENT_ANGLE
            ]
            for name in car.sonar_names
        ]

    def add_echo(self, beam: Beam, uncovered_bearing: float | None) -> ObstaclePoint | None:
        """Map `beam`'s echo. Return its point, or None if it is beyond `_max_range`.

        No sonar will soon correct a direction estimate near `uncovered_bearing`, so points are inserted
        across the beam's width there.
        """
        track, distance = self._tracks[beam.sonar_index], beam.range
        self._latest_points[beam.sonar_index] = None
        if distance is None or distance > _MAX_DISTANT_RANGE:
            track.clear()
            return None
        if distance > self._max_range:
            if len(track) == _TRACK_LENGTH and (direction := _triangulate_echo(beam, track[0], False)):
                self.grid.mark_cell(
                    beam.x + distance * direction[0], beam.y + distance * direction[1], PROBABLE
                )
            track.append(beam)
            return None
        direction = _triangulate_echo(beam, track[0], distance < self._sweep_range) if track else None
        track.append(beam)
        if uncovered_bearing is not None:
            for bearing in (beam.bearing + angle for angle in (-20, -10, 10, 20)):
                if abs(trig.wrap(bearing - uncovered_bearing)) < 25:
                    self._insert_point(beam, distance, trig.sin(bearing), trig.cos(bearing))
        east, north = direction or (beam.east, beam.north)
        self._latest_points[beam.sonar_index] = point = self._insert_point(beam, distance, east, north)
        if direction:
            wall_tracker = self._wall_trackers[self._side_indices[beam.sonar_index]]
            wall_tracker.add_echo(point.x, point.y, east, north, beam.time)
        return point

    def clear_beam(self, beam: Beam, is_trusted: bool) -> None:
        """Remove the obstacles that `beam` and its sonar's previous ping should have detected, but didn't.

        A smooth wall across the beam can be invisible to it. So a point is removed only by a ping from its
        own direction, and the grid is cleared only up to the adjacent sonars' ranges. A sonar that is not
        trusted may read long, so it removes only its own points.
        """
        sonar_index, _, beam_x, beam_y, _, east, north, measured_range = beam
        clear_ranges = self._clear_ranges
        previous_range = clear_ranges[sonar_index]
        clear_ranges[sonar_index] = clear_range = measured_range or _MAX_DISTANT_RANGE
        if measured_range is None:  # one echo can be lost
            clear_range = previous_range
        ray_length = clear_range if clear_range < MAX_EDGE_RANGE else MAX_EDGE_RANGE
        for index in self._adjacent_indices[sonar_index]:
            if 0 < clear_ranges[index] < ray_length:
                ray_length = clear_ranges[index]
        self.grid.clear_ray(beam_x, beam_y, east, north, ray_length - self.grid.cell_size)
        missed_cells = []
        for cell, point in self._points.items():
            if point[2] * east + point[3] * north > _IN_BEAM_COSINE:
                x, y = point[0] - beam_x, point[1] - beam_y
                distance = sqrt(x * x + y * y)
                if (
                    distance < clear_range - _RANGE_TOLERANCE
                    and x * east + y * north > _IN_BEAM_COSINE * distance
                    and (is_trusted or point.sonar_index == sonar_index)
                    and distance < (MAX_EDGE_RANGE if point.range > _MAX_CLOTH_RANGE else point.range + 0.01)
                ):
                    missed_cells.append(cell)
        for cell in missed_cells:
            del self._points[cell]

    def add_barrier(self, x: float, y: float, bearing: float, time: float) -> None:
        """Insert points across `bearing`, centred on (`x`, `y`). No ping removes them."""
        east, north = self._radius * trig.sin(bearing), self._radius * trig.cos(bearing)
        for offset in (-1, 0, 1):
            beam = Beam(_NO_SONAR, time, x + offset * north, y - offset * east, bearing, 0.0, 0.0, 0.0)
            self._insert_point(beam, 0.0, 0.0, 0.0)

    def retire_points(self, car_x: float, car_y: float, time: float) -> None:
        """Move the points that are far from the car, or old and not beside it, to the grid."""
        grid, min_time = self.grid, time - _MAX_POINT_AGE
        far_distance, near_distance = self._max_range + 2 * self._radius, 2.5 * self._radius
        squared_far_distance, squared_near_distance = (
            far_distance * far_distance,
            near_distance * near_distance,
        )
        retired_cells = [
            cell
            for cell, point in self._points.items()
            if (x := point[0] - car_x) * x + (y := point[1] - car_y) * y
            > (squared_far_distance if point[6] > min_time else squared_near_distance)
        ]
        for cell in retired_cells:
            self._retire_point(cell)
        grid.scroll_to(grid.get_cell(car_x, car_y))

    def find_passage(self) -> Passage | None:
        """Return the walls on both sides of a rectangle, if they leave it little or no room to turn."""
        if not self._lateral_indices:
            return None
        left, right = (self._latest_points[index] for index in self._lateral_indices)
        if not (left and right and left.range + right.range < 2 * self._sweep_range + self._radius / 2):
            return None
        bearing = trig.atan2(left.north - right.north, right.east - left.east)
        return Passage(bearing, (right.range - left.range) / 2)

    def get_point_cells(self) -> list[Cell]:
        """Return the grid cell of each point."""
        size = self.grid.cell_size
        return [(int(point[0] // size), int(point[1] // size)) for point in self._points.values()]

    def get_nearby_obstacles(self, odometry: Odometry, time: float, is_in_passage: bool) -> list[Position]:
        """Return the points, lost echoes, extrapolated walls, and each latest close point extended sideways.

        For a rectangle, so is every point near the circle that its corners sweep. In a passage, oblique
        echoes come from the ends of its walls, and are not extended across its exit.
        """
        car_x, car_y = odometry.x, odometry.y
        positions: list[Position] = list(self._points.values())
        if not is_in_passage:
            positions += self.lost_echoes.positions
        for wall_tracker in self._wall_trackers:
            positions += wall_tracker.extrapolate_points(car_x, car_y, time)
        walls = [
            (point, self._long_wall_offsets if point.range < self._sweep_range else self._wall_offsets)
            for point in self._latest_points
            if point and point.range < 1.5 * self._radius
        ]
        if self._size:
            walls += (
                (point, self._long_wall_offsets[:3])
                for point in self._points.values()
                if (x := point.x - car_x) * x + (y := point.y - car_y) * y < self._squared_sweep_radius
            )
            east, north = trig.sin(odometry.heading), trig.cos(odometry.heading)
            walls = [
                (point, offsets)
                for point, offsets in walls
                if point.sonar_index in self._lateral_indices
                or not (is_in_passage or _intersects_body(point, car_x, car_y, east, north, self._size))
            ]
        for point, offsets in walls:
            for offset in offsets:
                offset_x = point.north * offset * self._point_spacing
                offset_y = point.east * offset * self._point_spacing
                positions += (
                    (point.x + offset_x, point.y - offset_y),
                    (point.x - offset_x, point.y + offset_y),
                )
        return positions

    def remove_points(self, predicate: Callable[[ObstaclePoint], bool]) -> None:
        self._points = {cell: point for cell, point in self._points.items() if not predicate(point)}
        self._latest_points = [None if point and predicate(point) else point for point in self._latest_points]

    def remove_sonar_points(self, sonar_index: int, start_time: float) -> None:
        """Remove the points that a faulty sonar has reported since `start_time`."""
        self.remove_points(lambda point: point.sonar_index == sonar_index and point.time >= start_time)
        self._tracks[sonar_index].clear()
        self.lost_echoes.reset_positions()
        self._clear_ranges[sonar_index] = 0.0

    def clear_obstacles(self, car_x: float, car_y: float, is_pose_valid: bool) -> None:
        """Empty the map. With a valid pose, the walls beside a rectangle stay: no sonar faces its corners."""
        self.remove_points(
            lambda point: (
                not (
                    is_pose_valid
                    and point.sonar_index in self._lateral_indices
                    and point.range < self._radius
                )
            )
        )
        self.lost_echoes.reset_positions()
        self.grid.clear_cells(self.grid.get_cell(car_x, car_y))

    def _insert_point(self, beam: Beam, distance: float, east: float, north: float) -> ObstaclePoint:
        x, y = beam.x + distance * east, beam.y + distance * north
        cell = int(x // self._point_spacing), int(y // self._point_spacing)
        self._points.pop(cell, None)
        self._points[cell] = point = ObstaclePoint(x, y, east, north, distance, beam.sonar_index, beam.time)
        if len(self._points) > _MAX_POINT_COUNT:
            self._retire_point(next(iter(self._points)))
        return point

    def _retire_point(self, cell: Cell) -> None:
        point = self._points.pop(cell)
        self.grid.mark_cell(point.x, point.y, BARRIER if point.sonar_index == _NO_SONAR else OCCUPIED)


def _intersects_body(
    point: ObstaclePoint, x: float, y: float, east: float, north: float, size: Vector
) -> bool:
    """Return whether `point`'s wall would cut a rectangle at (`x`, `y`) that faces (`east`, `north`)."""
    across, along = point.east * north - point.north * east, point.east * east + point.north * north
    wall_distance = abs((point.x - x) * point.east + (point.y - y) * point.north)
    return wall_distance + _RANGE_TOLERANCE / 2 < (size[0] * abs(across) + size[1] * abs(along)) / 2


def _triangulate_echo(beam: Beam, earlier_beam: Beam, assume_plane: bool) -> Vector | None:
    """Return the direction of `beam`'s echo, from the change in range since `earlier_beam`.

    A plane and a post give slightly different directions. The result is the one between them that is
    nearest to the beam's axis, or the plane's if `assume_plane` is true. It is None if the car has moved
    too little or along the beam, or if no direction in the beam explains the change.
    """
    distance, earlier_distance = beam.range or 0.0, earlier_beam.range or 0.0
    travel_east, travel_north = beam.x - earlier_beam.x, beam.y - earlier_beam.y
    baseline = sqrt(travel_east * travel_east + travel_north * travel_north)
    if baseline < _MIN_BASELINE or not distance:
        return None
    travel_east, travel_north = travel_east / baseline, travel_north / baseline
    axis_sine = beam.east * travel_north - beam.north * travel_east
    if -_MIN_TRIANGULATION_SINE < axis_sine < _MIN_TRIANGULATION_SINE:
        return None
    # These are cosines of the angle from the direction of travel.
    cosine = beam.east * travel_east + beam.north * travel_north
    plane_cosine = (earlier_distance - distance) / baseline
    if not -1.2 < plane_cosine < 1.2:
        return None
    tolerance = _RANGE_CHANGE_ERROR / baseline + _SPEED_ERROR_FRACTION * abs(plane_cosine)
    post_offset = 0.0 if assume_plane else baseline * (1 - plane_cosine * plane_cosine) / (2 * distance)
    cosine = min(max(cosine, plane_cosine - post_offset - tolerance), plane_cosine + tolerance)
    if not -1 < cosine < 1:
        return None
    sine = sqrt(1 - cosine * cosine) if axis_sine > 0 else -sqrt(1 - cosine * cosine)
    east, north = travel_east * cosine + travel_north * sine, travel_north * cosine - travel_east * sine
    return (east, north) if east * beam.east + north * beam.north > _MAX_ECHO_ANGLE_COSINE else None
