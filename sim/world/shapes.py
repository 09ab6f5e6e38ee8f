"""The 2D geometry of obstacles."""

import math
from typing import NamedTuple

import shapely

from sim.scenario.world import Box, Post, Wall

Point = tuple[float, float]
_TOUCH_TOLERANCE = 1e-9


class Rectangle(NamedTuple):
    x: float
    y: float
    half_width: float
    half_length: float
    heading: float  # of its length

    def get_corners(self) -> list[Point]:
        """Return the corners in anticlockwise order."""
        east, north = compute_unit_vector(self.heading)
        half_x, half_y = self.half_width, self.half_length
        return [
            (self.x + across * north + along * east, self.y - across * east + along * north)
            for across, along in ((-half_x, -half_y), (half_x, -half_y), (half_x, half_y), (-half_x, half_y))
        ]


def compute_unit_vector(bearing: float) -> Point:
    radians = math.radians(bearing)
    return math.sin(radians), math.cos(radians)


def make_segment_rectangle(start: Point, end: Point, thickness: float, left_offset: float = 0.0) -> Rectangle:
    """Return a rectangle from `start` to `end`, shifted to the left by `left_offset`."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    length = math.hypot(dx, dy)
    x, y = start[0] + dx / 2 - left_offset * dy / length, start[1] + dy / 2 + left_offset * dx / length
    return Rectangle(x, y, thickness / 2, length / 2, math.degrees(math.atan2(dx, dy)))


def get_bounding_rectangle(obstacle: Wall | Box | Post) -> Rectangle:
    """Return the outline of a wall or box, or the bounding square of a post."""
    if isinstance(obstacle, Post):
        return Rectangle(*obstacle.at, obstacle.radius, obstacle.radius, 0.0)
    if isinstance(obstacle, Wall):
        return make_segment_rectangle(obstacle.start, obstacle.end, obstacle.thickness)
    return Rectangle(*obstacle.at, obstacle.size[0] / 2, obstacle.size[1] / 2, obstacle.heading)


def get_geometry_and_radius(obstacle: Wall | Box | Post) -> tuple[shapely.Geometry, float]:
    """Return a geometry and its buffer radius: a point and its radius for a post, or else a polygon and 0."""
    if isinstance(obstacle, Post):
        return shapely.Point(obstacle.at), obstacle.radius
    return shapely.Polygon(get_bounding_rectangle(obstacle).get_corners()), 0.0


def is_overlapping(first: shapely.Geometry, second: shapely.Geometry, radius_sum: float) -> bool:
    """Return whether two geometries, buffered by radii that sum to `radius_sum`, do more than touch."""
    if radius_sum:
        return first.distance(second) < radius_sum - _TOUCH_TOLERANCE
    return first.intersects(second.buffer(-_TOUCH_TOLERANCE))
