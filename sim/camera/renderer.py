"""Renders the camera's view by casting a ray through each pixel's centre. Obstacles are vertical prisms."""

import math
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import numpy as np
import shapely

from sim.camera.appearance import Texture, generate_lighting, generate_texture
from sim.camera.frame import CLASSES
from sim.scenario.camera import CameraModel
from sim.world.bodies import build_map_wall_shape, extract_map_sides
from sim.world.layout import WorldLayout
from sim.world.shapes import Rectangle, compute_unit_vector, get_bounding_rectangle

NEAR_PLANE, FAR_PLANE = 0.01, 15.0
_Window = tuple[slice, slice]  # rows and columns


class RenderedView(NamedTuple):
    colour: np.ndarray  # 0 to 1
    depth: np.ndarray  # along the camera's axis; infinite for the background
    labels: np.ndarray


class _SceneObject(NamedTuple):
    class_name: str
    outline: Rectangle
    texture_index: int  # objects with the same class_name and texture_index share a texture
    height: float


class _Rays(NamedTuple):
    """Each pixel's direction, scaled so that a ray's parameter is the depth."""

    east: np.ndarray
    north: np.ndarray
    up: np.ndarray


class SceneRenderer:
    """Tests only objects within FAR_PLANE, so the cost is independent of the world's size."""

    def __init__(self, camera: CameraModel, layout: WorldLayout, obstacle_height: float, seed: int) -> None:
        self._camera, self._layout, self._seed = camera, layout, seed
        self._objects = [
            _SceneObject(
                type(obstacle).__name__.lower(),
                get_bounding_rectangle(obstacle),
                index,
                obstacle.height or obstacle_height,
            )
            for index, obstacle in enumerate(layout.obstacles)
        ]
        self._objects += [
            _SceneObject("wall", build_map_wall_shape(side).outline, -1, obstacle_height)
            for side in extract_map_sides(layout.map_geometry)
        ]
        self._corners = np.array([item.outline.get_corners() for item in self._objects]).reshape(-1, 4, 2)
        self._heights = np.array([item.height for item in self._objects])
        self._tree = shapely.STRtree(shapely.polygons(self._corners))
        self._textures: dict[tuple[str, int], Texture] = {}
        self._lighting = lighting = generate_lighting(Random(f"{seed}/light"))
        columns, rows = camera.size
        self._focal_length_px = columns / 2 / math.tan(math.radians(camera.field_of_view) / 2)
        self._tilt_sine, self._tilt_cosine = compute_unit_vector(camera.tilt)
        self._ray_right = (np.arange(columns) + 0.5 - columns / 2) / self._focal_length_px
        row_offsets = (rows / 2 - 0.5 - np.arange(rows))[:, None] / self._focal_length_px
        self._ray_forward = self._tilt_cosine + row_offsets * self._tilt_sine
        self._ray_up = (row_offsets * self._tilt_cosine - self._tilt_sine).repeat(columns, 1)
        floor_depth = camera.height / np.maximum(-self._ray_up, 1e-9)
        self._empty_depth = np.where(floor_depth < FAR_PLANE, floor_depth, np.inf)
        self._first_floor_row = int(np.isinf(self._empty_depth[:, 0]).sum())
        self._floor_shading = lighting.compute_shading(np.array([lighting.direction[2]]))
        zenith_fraction = self._ray_up[..., None].clip(0, 0.5) * 2
        self._background = (
            lighting.horizon_colour + zenith_fraction * (lighting.zenith_colour - lighting.horizon_colour)
        ).astype(np.float32)

    def get_texture(self, class_name: str, texture_index: int = 0) -> Texture:
        if (key := (class_name, texture_index)) not in self._textures:
            self._textures[key] = generate_texture(class_name, Random(f"{self._seed}/{key}"))
        return self._textures[key]

    def render_view(self, x: float, y: float, heading: float, time: float) -> RenderedView:
        east, north = compute_unit_vector(heading)
        rays = _Rays(
            self._ray_forward * east + self._ray_right * north,
            self._ray_forward * north - self._ray_right * east,
            self._ray_up,
        )
        labels = np.zeros(rays.up.shape, np.uint8)
        view = RenderedView(self._background.copy(), self._empty_depth.copy(), labels)
        floor_rows = slice(self._first_floor_row, None)
        floor_depth = view.depth[floor_rows]
        labels[floor_rows] = CLASSES.index("floor")
        view.colour[floor_rows] = self._floor_shading * self.get_texture("floor").sample_colours(
            x + rays.east[floor_rows] * floor_depth, y + rays.north[floor_rows] * floor_depth
        )
        with np.errstate(divide="ignore", invalid="ignore"):  # a ray may be parallel to a face
            for index, window, min_depth in self._find_visible_objects(x, y, east, north, time):
                if view.depth[window].max() > min_depth:
                    offset_x, offset_y = self._layout.get_displacement(index, time)
                    self._draw_object(self._objects[index], x - offset_x, y - offset_y, rays, window, view)
        return view

    def _find_visible_objects(
        self, x: float, y: float, east: float, north: float, time: float
    ) -> Iterator[tuple[int, _Window, float]]:
        """Yield the index, pixel bounds and minimum depth of each object in the frustum, nearest first."""
        indices = self._tree.query(shapely.box(x - FAR_PLANE, y - FAR_PLANE, x + FAR_PLANE, y + FAR_PLANE))
        if motions := self._layout.motions:
            indices = np.union1d(indices, list(motions))
        corners = self._corners[indices] - (x, y)
        for index, motion in motions.items():
            corners[indices.searchsorted(index)] += motion.get_displacement(time)
        # The axes are the objects, their bottom and top, and their four corners.
        ahead, right = (corners @ (east, north))[:, None], (corners @ (north, -east))[:, None]
        drop = self._camera.height - self._heights[indices, None, None] * [[0], [1]]
        depth = (ahead * self._tilt_cosine + drop * self._tilt_sine).reshape(-1, 8)
        down = (drop * self._tilt_cosine - ahead * self._tilt_sine).reshape(-1, 8)
        offsets_px = self._focal_length_px * np.stack([down, right.repeat(2, 1).reshape(-1, 8)])
        half_size = np.array(self._camera.size[::-1])[:, None, None] / 2
        limits, min_depth = half_size * depth, depth.min(1)
        is_outside = ((offsets_px > limits).all(2) | (offsets_px < -limits).all(2)).any(0)
        pixels = offsets_px / np.maximum(depth, NEAR_PLANE) + half_size
        is_clipped = min_depth < NEAR_PLANE  # the projected corners then don't bound the object
        starts = np.where(is_clipped, 0, pixels.min(2).clip(0)).astype(int).T.tolist()
        ends = np.where(is_clipped, 2 * half_size[..., 0], pixels.max(2) + 1).astype(int).T.tolist()
        order = min_depth.argsort(kind="stable")
        for position in order[~(is_outside | (depth.max(1) < NEAR_PLANE))[order]].tolist():
            (top, left), (bottom, right_end) = starts[position], ends[position]
            if top < min(bottom, self._camera.size[1]) and left < min(right_end, self._camera.size[0]):
                yield int(indices[position]), np.s_[top:bottom, left:right_end], min_depth[position]

    def _draw_object(
        self, item: _SceneObject, x: float, y: float, rays: _Rays, window: _Window, view: RenderedView
    ) -> None:
        """Draw `item` where it is nearer than `view.depth`. The computation is in the outline's axes."""
        centre_x, centre_y, half_width, half_length, heading = item.outline
        east, north = compute_unit_vector(heading)
        ray_east, ray_north, ray_up = (component[window] for component in rays)
        across, along = ray_east * north - ray_north * east, ray_east * east + ray_north * north
        eye_across = (x - centre_x) * north - (y - centre_y) * east
        eye_along = (x - centre_x) * east + (y - centre_y) * north
        light_east, light_north, light_up = self._lighting.direction
        light_across = light_east * north - light_north * east
        light_along = light_east * east + light_north * north
        if item.class_name == "post":
            squared_length = across * across + along * along
            middle = -(eye_across * across + eye_along * along) / squared_length
            squared_tangent = eye_across**2 + eye_along**2 - half_width**2
            half_chord = np.sqrt(middle * middle - squared_tangent / squared_length)  # NaN for a miss
            side_entry, side_exit = middle - half_chord, middle + half_chord
            incidence = (
                (eye_across + across * side_entry) * light_across
                + (eye_along + along * side_entry) * light_along
            ) / half_width
        else:
            across_entry, across_exit = _intersect_slab(eye_across, across, half_width)
            along_entry, along_exit = _intersect_slab(eye_along, along, half_length)
            side_entry, side_exit = np.maximum(across_entry, along_entry), np.minimum(across_exit, along_exit)
            incidence = np.where(
                across_entry > along_entry,
                light_across if eye_across > 0 else -light_across,
                light_along if eye_along > 0 else -light_along,
            )
        top_entry, top_exit = _intersect_slab(self._camera.height - item.height / 2, ray_up, item.height / 2)
        entry = np.maximum(side_entry, top_entry)
        max_depth = np.minimum(np.minimum(side_exit, top_exit), np.minimum(view.depth[window], FAR_PLANE))
        is_hit = (entry > NEAR_PLANE) & (entry < max_depth)
        if not len(depth := entry[is_hit]):
            return
        # The sum of both local coordinates: on each vertical face, one of them is constant.
        texture_origin = x * (east + north) + y * (north - east)
        colours = self.get_texture(item.class_name, item.texture_index).sample_colours(
            texture_origin + (across + along)[is_hit] * depth, self._camera.height + ray_up[is_hit] * depth
        )
        shading = self._lighting.compute_shading(
            np.where(top_entry > side_entry, light_up, incidence)[is_hit]
        )
        view.colour[window][is_hit], view.depth[window][is_hit] = shading * colours, depth
        view.labels[window][is_hit] = CLASSES.index(item.class_name)


def _intersect_slab(origin: float, directions: np.ndarray, half_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters at which rays from `origin` enter and leave [-`half_size`, `half_size`]."""
    first, second = (-half_size - origin) / directions, (half_size - origin) / directions
    return np.minimum(first, second), np.maximum(first, second)
