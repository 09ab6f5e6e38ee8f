"""A moving obstacle in the physics world, and its rule for yielding to the car."""

from itertools import pairwise
from math import dist, hypot

from sim.scenario.world import Box, Post, Wall
from sim.world.bodies import ObstacleBodies
from sim.world.chassis import Pose
from sim.world.footprint import Footprint
from sim.world.layout import WorldLayout
from sim.world.motion import ObstacleMotion
from sim.world.shapes import Point, get_bounding_rectangle
from sim.world.surfaces import build_surfaces

# The car is in the way if this much further travel would bring the obstacle within the gap of it.
_YIELD_DISTANCE, _YIELD_GAP = 0.25, 0.05
_GAP_TOLERANCE = 1e-6


class MovingObstacle:
    """`surfaces` and `centre` are in local coordinates, which are the world's at time 0."""

    def __init__(
        self, obstacle: Wall | Box | Post, motion: ObstacleMotion, layout: WorldLayout, bodies: ObstacleBodies
    ) -> None:
        x, y, half_width, half_length, _ = get_bounding_rectangle(obstacle)
        self.motion, self.body = motion, bodies.build_moving_body(obstacle)
        self.surfaces = build_surfaces([obstacle], layout.beam_height)
        self.centre, self.bounding_radius = (x, y), hypot(half_width, half_length)

    def transform_to_local(self, point: Point, time: float) -> Point:
        east, north = self.motion.get_displacement(time)
        return point[0] - east, point[1] - north

    def update_waiting(self, time: float, tick_duration: float, pose: Pose, footprint: Footprint) -> None:
        """Wait during the tick from `time` if the car at `pose` is in the way, and otherwise move."""
        lookahead, (x, y, heading) = _YIELD_DISTANCE + self.motion.speed * tick_duration, pose
        position, is_blocked = self.transform_to_local((x, y), time), False
        if dist(position, self.centre) < self.bounding_radius + footprint.radius + lookahead + _YIELD_GAP:
            gap, _ = footprint.measure_gaps(self.surfaces, position, position, heading, 0.0)
            # Within `_YIELD_GAP` already, it still moves if that doesn't reduce the gap.
            min_gap = min(gap, _YIELD_GAP) - _GAP_TOLERANCE
            route = [(x - east, y - north) for east, north in self.motion.iterate_route(time, lookahead)]
            is_blocked = any(
                footprint.measure_gaps(self.surfaces, start, end, heading, 0.0)[1] < min_gap
                for start, end in pairwise(route)
            )
        self.motion.set_waiting(time, is_blocked)
