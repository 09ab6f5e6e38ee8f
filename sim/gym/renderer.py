"""A top view that follows the car, with north up."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from hal import Frame
from sim.episode import Episode
from sim.evaluation.goal import get_waypoints
from sim.outputs import palette
from sim.outputs.scene import build_scene
from sim.world.shapes import Point, compute_unit_vector

IMAGE_SIZE = 480  # pixels
_VIEW_RADII = 40  # the view's width, in car radii
_SUPERSAMPLING = 2  # Pillow doesn't antialias


class TopViewRenderer:
    def __init__(self, episode: Episode) -> None:
        self._world, self._car, self._scene = episode.world, episode.scenario.car.model, build_scene(episode)
        self._layout = episode.layout
        self._size = IMAGE_SIZE * _SUPERSAMPLING
        self._pixels_per_metre = self._size / (_VIEW_RADII * self._car.radius)

    def render_frame(self, frame: Frame) -> np.ndarray:
        image = Image.new("RGB", (self._size, self._size), "white")
        draw = ImageDraw.Draw(image)
        self._draw_scene(draw)
        self._draw_car(draw, frame)
        return np.array(image.reduce(_SUPERSAMPLING))

    def _draw_scene(self, draw: ImageDraw.ImageDraw) -> None:
        scene = self._scene
        for corners in scene["zones"].values():
            draw.polygon(self._project_points(corners), palette.ZONE_FILL, palette.ZONE, width=2)
        for ring in scene["map"]:
            draw.line(self._project_points([*ring, ring[0]]), palette.MATERIALS["hard"], width=4)
        for index, obstacle in enumerate(scene["obstacles"]):
            colour = palette.get_obstacle_colour(obstacle)
            points = np.add(
                obstacle.get("corners") or [obstacle["at"]],
                self._layout.get_displacement(index, self._world.time),
            )
            if "radius" in obstacle:
                self._draw_circle(draw, points[0], obstacle["radius"], fill=colour)
            else:
                draw.polygon(self._project_points(points), colour)
        if (goal := scene["goal"]) and "within" in goal:
            for point in get_waypoints(goal):
                self._draw_circle(draw, point, goal["within"], outline=palette.GOAL, width=4)
        elif goal:
            offset = np.multiply(compute_unit_vector(goal["heading"] + 90), 1000 * self._car.radius)
            draw.line(self._project_points([goal["at"] - offset, goal["at"] + offset]), palette.GOAL, width=4)

    def _draw_car(self, draw: ImageDraw.ImageDraw, frame: Frame) -> None:
        car = self._car
        for name, mount in car.sonars.items():
            if (distance := getattr(frame.sonars, name).range) is not None:
                echo = np.add(mount.at, np.multiply(compute_unit_vector(mount.bearing), distance))
                draw.line(self._project_car_points([mount.at, echo]), palette.ECHO, width=2)
        colour = palette.CONTACT if self._world.contact else palette.CAR
        if car.size:
            corners = np.multiply([(-1, -1), (-1, 1), (1, 1), (1, -1)], car.size) / 2
            draw.polygon(self._project_car_points(corners), colour)
        else:
            self._draw_circle(draw, self._world.pose[:2], car.radius, fill=colour)
        draw.line(self._project_car_points([(0, 0), (0, car.length / 2)]), "white", width=6)

    def _draw_circle(self, draw: ImageDraw.ImageDraw, centre: Any, radius: float, **style: Any) -> None:
        ((x, y),), radius_pixels = self._project_points([centre]), radius * self._pixels_per_metre
        draw.ellipse((x - radius_pixels, y - radius_pixels, x + radius_pixels, y + radius_pixels), **style)

    def _project_points(self, points: Iterable[Any]) -> list[Point]:
        (car_x, car_y, _), scale, centre = self._world.pose, self._pixels_per_metre, self._size / 2
        return [(centre + (x - car_x) * scale, centre - (y - car_y) * scale) for x, y in points]

    def _project_car_points(self, points: Iterable[Any]) -> list[Point]:
        """`points` are offsets to the right of the car's centre and ahead of it."""
        x, y, heading = self._world.pose
        east, north = compute_unit_vector(heading)
        return self._project_points(
            (x + right * north + ahead * east, y - right * east + ahead * north) for right, ahead in points
        )
