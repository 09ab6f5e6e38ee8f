"""The obstacles as PyBullet bodies."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from sim.scenario.world import Box, Post, Wall
from sim.world.bullet import pybullet
from sim.world.layout import WorldLayout
from sim.world.motion import ObstacleMotion
from sim.world.shapes import Rectangle, get_bounding_rectangle, make_segment_rectangle

CAR_GROUP, OBSTACLE_GROUP, FLOOR_GROUP = 1, 2, 4  # collision groups; PyBullet puts static bodies in 2
GRAVITY = 9.81
# A map is built as a wall just behind each outline. A thick one would protrude from thin or pointed solids.
_MAP_WALL_THICKNESS = 0.002
# Fractions of the bodies' height. An obstacle below the beams has a body that is lower than the rays and
# taller than the car, which therefore can't climb it.
RAY_HEIGHT_RATIO, _LOW_BODY_HEIGHT_RATIO = 0.9, 0.8


class BodyShape(NamedTuple):
    outline: Rectangle  # for a post, the square around it
    is_cylinder: bool
    material: str
    is_below_beams: bool = False


def extract_map_sides(map_geometry: shapely.Geometry | None) -> np.ndarray:
    """Return the two endpoints of each side of the map's outlines, with the solid on the left."""
    outlines = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(map_geometry)))
    points, outline_indices = shapely.get_coordinates(outlines, return_index=True)
    sides = np.stack([points[:-1], points[1:]], axis=1)
    return sides[(outline_indices[:-1] == outline_indices[1:]) & (points[:-1] != points[1:]).any(axis=1)]


def build_map_wall_shape(side: np.ndarray) -> BodyShape:
    start, end = side.tolist()
    return BodyShape(
        make_segment_rectangle(start, end, _MAP_WALL_THICKNESS, _MAP_WALL_THICKNESS / 2), False, "hard"
    )


def convert_heading_to_quaternion(heading: float) -> tuple[float, float, float, float]:
    """Return the quaternion that rotates +y to `heading`."""
    half_angle = -math.radians(heading) / 2
    return 0.0, 0.0, math.sin(half_angle), math.cos(half_angle)


class ObstacleBodies:
    """Creates a static obstacle's body lazily, when the car or a ray first approaches it."""

    def __init__(self, client: int, layout: WorldLayout, height: float) -> None:
        self.height = height
        self.shapes_by_body: dict[int, BodyShape] = {}
        self._client, self._beam_height = client, layout.beam_height
        self._start_poses: dict[int, tuple[tuple[float, ...], tuple[float, ...]]] = {}  # of the moving bodies
        self._static_shapes = [
            self._build_shape(obstacle) for obstacle in layout.obstacles if not obstacle.is_moving
        ]
        self._map_sides = sides = extract_map_sides(layout.map_geometry)
        corners = np.array([shape.outline.get_corners() for shape in self._static_shapes]).reshape(-1, 4, 2)
        low = np.concatenate([corners.min(axis=1), sides.min(axis=1) - _MAP_WALL_THICKNESS])
        high = np.concatenate([corners.max(axis=1), sides.max(axis=1) + _MAP_WALL_THICKNESS])
        self._tree = shapely.STRtree(shapely.box(*low.T, *high.T))
        self._unbuilt_mask, self._unbuilt_count = np.ones(len(low), dtype=bool), len(low)
        self._built_region = 0.0, 0.0, 0.0

    def build_region(self, x: float, y: float, half_size: float) -> None:
        """Build every body that intersects the square of `half_size` around (`x`, `y`)."""
        self._built_region = x, y, half_size
        if self._unbuilt_count:
            indices = self._tree.query(
                shapely.box(x - half_size, y - half_size, x + half_size, y + half_size)
            )
            for index in np.sort(indices[self._unbuilt_mask[indices]]).tolist():
                side_index = index - len(self._static_shapes)
                self.build_body(
                    self._static_shapes[index]
                    if side_index < 0
                    else build_map_wall_shape(self._map_sides[side_index])
                )
                self._unbuilt_count -= 1
            self._unbuilt_mask[indices] = False

    def expand_region(self, x: float, y: float) -> bool:
        """Enlarge the built region if (`x`, `y`) is outside it, and return whether the ray must be recast."""
        centre_x, centre_y, half_size = self._built_region
        if not self._unbuilt_count or (abs(x - centre_x) <= half_size and abs(y - centre_y) <= half_size):
            return False
        self.build_region(centre_x, centre_y, 1.7 * half_size)
        return True

    def build_body(self, shape: BodyShape, mass_kg: float = 0.0) -> int:
        x, y, half_width, half_length, heading = shape.outline
        client, height = self._client, self._get_height(shape)
        if shape.is_cylinder:
            shape_options = {"shapeType": pybullet.GEOM_CYLINDER, "radius": half_width, "height": height}
        else:
            shape_options = {
                "shapeType": pybullet.GEOM_BOX,
                "halfExtents": (half_width, half_length, height / 2),
            }
        body = pybullet.createMultiBody(
            mass_kg,
            pybullet.createCollisionShape(**shape_options, physicsClientId=client),
            basePosition=(x, y, height / 2),
            baseOrientation=convert_heading_to_quaternion(heading),
            useMaximalCoordinates=True,
            physicsClientId=client,
        )
        if mass_kg:
            pybullet.changeDynamics(body, -1, linearDamping=0, physicsClientId=client)
            pybullet.setCollisionFilterGroupMask(body, -1, OBSTACLE_GROUP, CAR_GROUP, client)
        else:
            sleep_state = pybullet.ACTIVATION_STATE_SLEEP
            pybullet.changeDynamics(body, -1, activationState=sleep_state, physicsClientId=client)
        self.shapes_by_body[body] = shape
        return body

    def build_moving_body(self, obstacle: Wall | Box | Post) -> int:
        """Build a body of 100 t, which pushes the car aside and doesn't collide with other obstacles."""
        shape = self._build_shape(obstacle)
        body, (x, y, _, _, heading) = self.build_body(shape, mass_kg=1e5), shape.outline
        self._start_poses[body] = (x, y, self._get_height(shape) / 2), convert_heading_to_quaternion(heading)
        return body

    def set_body_motion(self, body: int, motion: ObstacleMotion, time: float, time_step: float) -> None:
        """Set `body`'s pose at `time` and its velocity, whose z component cancels one step's gravity."""
        ((x, y, z), orientation), (east, north) = self._start_poses[body], motion.get_displacement(time)
        velocity = *motion.get_mean_velocity(time, time_step), GRAVITY * time_step
        pybullet.resetBasePositionAndOrientation(body, (x + east, y + north, z), orientation, self._client)
        pybullet.resetBaseVelocity(body, velocity, (0, 0, 0), self._client)

    def _build_shape(self, obstacle: Wall | Box | Post) -> BodyShape:
        outline, is_below_beams = get_bounding_rectangle(obstacle), obstacle.is_lower_than(self._beam_height)
        return BodyShape(outline, isinstance(obstacle, Post), obstacle.material, is_below_beams)

    def _get_height(self, shape: BodyShape) -> float:
        return self.height * _LOW_BODY_HEIGHT_RATIO if shape.is_below_beams else self.height
