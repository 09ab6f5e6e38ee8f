"""Stepping the physics, and measuring the car's path, clearance and contacts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from hal import trig
from sim.scenario import Scenario
from sim.scenario.variation import DrawnVariation
from sim.world.bodies import RAY_HEIGHT_RATIO, ObstacleBodies
from sim.world.bullet import pybullet
from sim.world.chassis import Chassis, NonPlanarMotionError, Pose
from sim.world.clearance import crosses_narrow_gap, find_nearest_point, measure_path_distance
from sim.world.footprint import Footprint, NearestSurfaceCache, build_footprint
from sim.world.layout import WorldLayout
from sim.world.moving_obstacle import MovingObstacle
from sim.world.shapes import Point, compute_unit_vector
from sim.world.spatial_index import Cell, SurfaceIndex
from sim.world.surfaces import Surface, build_surfaces

_SOLVER_ITERATIONS = 25
# Relative to a shape's size. At PyBullet's default of 0.02, stale wheel contacts still grip and steer.
_CONTACT_BREAKING_THRESHOLD = 0.001
_MAX_TIME_STEP, _CONTACT_TIME_STEP = 0.03, 0.005
_MAX_FINE_STEP_CLEARANCE_PER_SECOND = 1.0  # of a tick; at a greater clearance, a tick has the default steps
_MAX_RESTING_TRAVEL = 1e-4  # per tick
_MIN_RESTING_PENETRATION = 5e-6  # with less penetration, a long step can lose the contact
_MAX_TRAVEL_PER_STEP = 0.45  # when pushed by the fastest obstacle
_CONTACT_RELEASE_GAP = 0.004  # contact along a wall is intermittent; within this gap it counts once
_CONTACT_QUERY_GAP = 0.01  # PyBullet's shapes match the surfaces to within this, so it has no contact beyond
_LENGTH_TOLERANCE = 1e-7
TIME_TOLERANCE = 1e-9
_MAX_OVERLAP_RATIO = 0.5  # of the footprint's inradius; an impact overlaps less, and only a crushed car more

# A straight part of the car's path: its start time, its start and end positions, the minimum clearance
# along it, and the point of contact if there is one. A builtin tuple, since every tick creates one.
PathSegment = tuple[float, Point, Point, float, Point | None]


class RayHit(NamedTuple):
    distance: float
    normal: Point
    material: str


class PhysicsWorld:
    """One PyBullet client. State outlives body removal, so each episode has its own."""

    def __init__(
        self, scenario: Scenario, layout: WorldLayout, variation: DrawnVariation, max_echo_angle: float
    ) -> None:
        self.variation = variation
        self.tick_duration = scenario.car.model.tick
        self._footprint = footprint = build_footprint(scenario.car.model)
        self._default_step_count = _compute_steps_per_tick(scenario, layout, footprint)
        self._fine_step_count = max(
            self._default_step_count, math.ceil(self.tick_duration / _CONTACT_TIME_STEP - TIME_TOLERANCE)
        )
        self._fine_step_clearance = _MAX_FINE_STEP_CLEARANCE_PER_SECOND * self.tick_duration
        self._step_count, self._tick_count = 0, 0
        self.client = pybullet.connect(pybullet.DIRECT)
        pybullet.setPhysicsEngineParameter(
            numSolverIterations=_SOLVER_ITERATIONS,
            contactBreakingThreshold=_CONTACT_BREAKING_THRESHOLD,
            deterministicOverlappingPairs=1,
            collisionFilterMode=0,  # both bodies' masks must agree
            physicsClientId=self.client,
        )
        self.chassis = Chassis(self.client, scenario, variation, footprint)
        self.bodies = ObstacleBodies(self.client, layout, height=max(0.5, 5 * footprint.inner_radius))
        self._ray_height = RAY_HEIGHT_RATIO * self.bodies.height  # above the car, which rays must miss
        static_obstacles = layout.exclude_moving_obstacles().obstacles
        self._surface_index = SurfaceIndex(
            build_surfaces(static_obstacles, layout.beam_height, layout.map_geometry),
            max(
                footprint.radius,
                *(math.hypot(*mount.at) for mount in scenario.car.model.sonars.values()),
                0.0,
            ),
            footprint.radius - footprint.inner_radius,
            max_echo_angle,
        )
        self._moving_obstacles = [
            MovingObstacle(layout.obstacles[index], motion, layout, self.bodies)
            for index, motion in layout.motions.items()
        ]
        self._yielding_obstacles = [obstacle for obstacle in self._moving_obstacles if obstacle.motion.yields]
        self._max_obstacle_speed = layout.max_obstacle_speed
        self._surface_cache = NearestSurfaceCache(self._surface_index, footprint)
        bounds = {time for window in scenario.expect.during for time in (window.start, window.end) if time}
        self._window_bounds = [math.inf, *sorted(bounds, reverse=True)]  # a stack, with the earliest on top
        self.time = 0.0
        self.pose = self.previous_pose = Pose(*scenario.car.at, scenario.car.heading % 360)
        self._enter_cell(self._surface_index.get_cell(*scenario.car.at))
        self.contact: Point | None = None  # the last point of contact during the last tick
        self.is_front_touched = False  # whether a contact of the last tick was ahead of the axle
        self.path: list[PathSegment] = []  # the last tick's, split at each step and each window's bound
        self.failure: str | None = None  # how the car left the planar model, which ends the run
        self._position, self._path_time, self._gap = scenario.car.at, 0.0, math.inf
        self._heading = self.pose.heading  # at `_position`, the path's end
        self._active_contacts: list[Point] = []  # kept for as long as the contact is unbroken
        self._extend_path(self._position, self._heading, 0.0, is_tick_end=False)
        self.clearance = max(self._gap, 0.0)

    def close(self) -> None:
        pybullet.disconnect(self.client)

    def advance_tick(self) -> None:
        """Advance by one tick, or until the car leaves the planar model and `failure` is set."""
        is_fine = self.clearance <= self._fine_step_clearance and self._needs_fine_steps()
        step_count, start_time = self._fine_step_count if is_fine else self._default_step_count, self.time
        if step_count != self._step_count:
            self._set_step_count(step_count)
        self._tick_count += 1
        self.chassis.start_tick()
        tick_duration = self.tick_duration
        self.time = self._tick_count * tick_duration
        self.previous_pose, self.path, self.contact, self.is_front_touched = self.pose, [], None, False
        for obstacle in self._yielding_obstacles:
            obstacle.update_waiting(start_time, tick_duration, self.pose, self._footprint)
        try:
            for step in range(step_count):
                step_time = start_time + step * tick_duration / step_count
                for obstacle in self._moving_obstacles:
                    self.bodies.set_body_motion(
                        obstacle.body, obstacle.motion, step_time, tick_duration / step_count
                    )
                self.chassis.update_servos()
                pybullet.stepSimulation(self.client)
                x, y, heading = self.pose = self.chassis.get_pose()
                if (cell := self._surface_index.get_cell(x, y)) is not self.cell:
                    self._enter_cell(cell)
                end_time = step_time + tick_duration / step_count
                if self._window_bounds[-1] < end_time:
                    self._split_step((x, y), heading, end_time)
                self._extend_path((x, y), heading, end_time, step == step_count - 1)
        except NonPlanarMotionError as error:
            self.failure = str(error)
        self.clearance = 0.0 if self._active_contacts or self._gap < 0 else self._gap

    @property
    def turn_rate(self) -> float:
        """The mean over the last tick, in degrees per second, clockwise."""
        return trig.wrap(self.pose.heading - self.previous_pose.heading) / self.tick_duration

    def is_obstructed(self, start: Point, end: Point, time: float) -> bool:
        """Return whether the line from `start`, in free space, to `end` is blocked at `time`.

        An obstacle blocks it, and so does a gap that is narrower than the car.
        """
        width = 2 * self._footprint.inner_radius
        (min_x, max_x), (min_y, max_y) = sorted((start[0], end[0])), sorted((start[1], end[1]))
        surfaces = self._surface_index.query_bounds(
            (min_x - width, min_y - width), (max_x + width, max_y + width)
        )
        for obstacle in self._moving_obstacles:
            east, north = obstacle.motion.get_displacement(time)
            surfaces += (
                surface._replace(x=surface.x + east, y=surface.y + north) for surface in obstacle.surfaces
            )
        if measure_path_distance(surfaces, start, end)[1] < _LENGTH_TOLERANCE:
            return True
        nearby_surfaces = (
            surface for surface in surfaces if find_nearest_point((surface,), start, end)[0] < width
        )
        return crosses_narrow_gap(nearby_surfaces, start, end, width)

    def find_moving_obstacles(
        self, x: float, y: float, max_distance: float
    ) -> Iterator[tuple[list[Surface], float, float]]:
        """Yield the surfaces and the x and y displacement of each moving obstacle within `max_distance`."""
        for obstacle in self._moving_obstacles:
            (centre_x, centre_y), (east, north) = obstacle.centre, obstacle.motion.get_displacement(self.time)
            if (
                math.hypot(centre_x + east - x, centre_y + north - y) - obstacle.bounding_radius
                < max_distance
            ):
                yield obstacle.surfaces, east, north

    @property
    def has_moving_obstacles(self) -> bool:
        return bool(self._moving_obstacles)

    def cast_ray(self, x: float, y: float, east: float, north: float, length: float) -> RayHit | None:
        """Return the first hit within `length` along the unit vector (`east`, `north`), or None."""
        height = self._ray_height
        end = (x + east * length, y + north * length, height)
        while True:
            body, _, hit_fraction, _, normal = pybullet.rayTest(
                (x, y, height), end, physicsClientId=self.client
            )[0]
            distance = hit_fraction * length
            if not self.bodies.expand_region(x + east * distance, y + north * distance):
                shape = self.bodies.shapes_by_body.get(body)
                return RayHit(distance, normal[:2], shape.material) if shape else None

    def _needs_fine_steps(self) -> bool:
        """Return whether a contact is imminent or moving. A long step would penetrate and deflect wrongly."""
        (x, y, heading), (last_x, last_y, last_heading) = self.pose, self.previous_pose
        translation = math.hypot(x - last_x, y - last_y)
        rotation_arc = math.radians(abs(trig.wrap(heading - last_heading))) * self._footprint.radius
        is_at_rest = (
            translation + rotation_arc < _MAX_RESTING_TRAVEL and self._gap < -_MIN_RESTING_PENETRATION
        )
        approach = translation + rotation_arc if self._surface_index.corner_overhang else translation
        return self._gap < 2 * approach + 0.001 and not is_at_rest

    def _set_step_count(self, step_count: int) -> None:
        self._step_count = step_count
        pybullet.setTimeStep(self.tick_duration / step_count, self.client)
        self.chassis.set_time_step(self.tick_duration / step_count)

    def _enter_cell(self, cell: Cell) -> None:
        self.cell = cell
        self.bodies.build_region(cell.x, cell.y, self._surface_index.max_sonar_offset + _MAX_TRAVEL_PER_STEP)

    def _split_step(self, end: Point, end_heading: float, end_time: float) -> None:
        """Extend the path to each window's bound before `end_time`. Within a step the car moves linearly."""
        while self._window_bounds[-1] < end_time - TIME_TOLERANCE:
            time, (x, y) = self._window_bounds.pop(), self._position
            if time > self._path_time + TIME_TOLERANCE:
                fraction = (time - self._path_time) / (end_time - self._path_time)
                position = x + fraction * (end[0] - x), y + fraction * (end[1] - y)
                heading = self._heading + fraction * trig.wrap(end_heading - self._heading)
                self._extend_path(position, heading, time, is_tick_end=False)

    def _extend_path(self, end: Point, end_heading: float, end_time: float, is_tick_end: bool) -> None:
        """Append the segment to `end`, with its clearance and contact. Raises NonPlanarMotionError."""
        start, start_time, heading, footprint = (
            self._position,
            self._path_time,
            self._heading,
            self._footprint,
        )
        turn = trig.wrap(end_heading - heading)
        gap, min_gap = self._surface_cache.measure_gaps(start, end, heading, turn)
        if self._moving_obstacles:
            max_travel = math.dist(start, end) + self._max_obstacle_speed * (end_time - start_time)
            for obstacle in self._moving_obstacles:
                local_end = obstacle.transform_to_local(end, end_time)
                if (
                    math.dist(local_end, obstacle.centre) - obstacle.bounding_radius - max_travel
                    < gap + footprint.radius
                ):
                    local_start = obstacle.transform_to_local(start, start_time)
                    end_gap, minimum = footprint.measure_gaps(
                        obstacle.surfaces, local_start, local_end, heading, turn
                    )
                    gap, min_gap = min(gap, end_gap), min(min_gap, minimum)
        min_gap = min_gap if min_gap < self._gap else self._gap
        self._position, self._heading, self._path_time, self._gap = end, end_heading, end_time, gap
        if min_gap > _CONTACT_QUERY_GAP:
            self.path.append((start_time, start, end, min_gap, None))
            return
        contacts = self._active_contacts
        if is_tick_end or not contacts:
            contacts = self.chassis.find_contact_points() or contacts
        if not contacts and min_gap < -_LENGTH_TOLERANCE:
            # PyBullet tests only the position at a step's start, so it reports this late or never.
            contacts = [self._find_contact_point(start, start_time, end, end_time, heading, turn)]
        contact = contacts[0] if contacts else None
        self.contact = contact or self.contact
        east, north = compute_unit_vector(end_heading)
        self.is_front_touched |= any((x - end[0]) * east + (y - end[1]) * north > 0 for x, y in contacts)
        self._active_contacts = contacts if self._gap < _CONTACT_RELEASE_GAP else []
        self.path.append((start_time, start, end, 0.0 if contact else max(min_gap, 0.0), contact))
        if min_gap < -_MAX_OVERLAP_RATIO * footprint.inner_radius:
            raise NonPlanarMotionError("was crushed into an obstacle")

    def _find_contact_point(
        self, start: Point, start_time: float, end: Point, end_time: float, heading: float, turn: float
    ) -> Point:
        nearest = self._footprint.find_nearest_point(
            self._surface_cache.candidates, start, end, heading, turn
        )
        for obstacle in self._moving_obstacles:
            local_path = (
                obstacle.transform_to_local(start, start_time),
                obstacle.transform_to_local(end, end_time),
            )
            gap, local_point = self._footprint.find_nearest_point(
                obstacle.surfaces, *local_path, heading, turn
            )
            east, north = obstacle.motion.get_displacement(end_time)
            nearest = min(nearest, (gap, (local_point[0] + east, local_point[1] + north)))
        return nearest[1]


def _compute_steps_per_tick(scenario: Scenario, layout: WorldLayout, footprint: Footprint) -> int:
    """Return a step count that satisfies `physics_step` and limits the travel per step for the car's size."""
    car = scenario.car.model
    corner_speed = 2 * car.speed / car.track * (footprint.radius - footprint.inner_radius)
    min_step_rate = max(
        car.speed / 0.04 / car.track,
        max(layout.max_obstacle_speed, corner_speed) / 0.2 / footprint.inner_radius,
        car.speed / 0.31,
    )
    max_time_step = min(scenario.world.physics_step or _MAX_TIME_STEP, _MAX_TIME_STEP)
    return max(math.ceil(car.tick * min_step_rate), math.ceil(car.tick / max_time_step - TIME_TOLERANCE))
