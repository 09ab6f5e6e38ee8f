"""ROS map_server floor plans as solid geometry. See docs/maps.md."""

from functools import lru_cache
from math import cos, sin
from pathlib import Path

import shapely
from shapely.affinity import affine_transform

from hal.errors import BadInput, InvalidValueError
from sim.world.maps.files import MapFile, decode_free_mask, read_map_file
from sim.world.maps.free_space import build_free_space, repair_polygons

_SOLID_MARGIN = 1.0  # metres of solid around the free space


def read_map(path: Path) -> shapely.Geometry:
    """Read a ROS map_server map.

    Args:
        path: The map's YAML file.

    Returns:
        The solid space in metres, within an axis-aligned rectangle around the free space.

    Raises:
        BadInput: The YAML file or its image is unreadable or invalid, or no cell is free.
    """
    settings, image_path = read_map_file(path)
    try:
        return _build_map_geometry(settings, image_path.read_bytes())
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", image_path) from None
    except InvalidValueError as error:
        raise BadInput(error.message, image_path) from None


@lru_cache(maxsize=8)
def _build_map_geometry(settings: MapFile, image_bytes: bytes) -> shapely.Geometry:
    free_mask = decode_free_mask(settings, image_bytes)
    if not free_mask.any():
        raise InvalidValueError("no cell of this map is free; check negate, mode and free_thresh")
    x, y, yaw = settings.origin
    scaled_cosine, scaled_sine = settings.resolution * cos(yaw), settings.resolution * sin(yaw)
    free_space = affine_transform(
        build_free_space(free_mask, settings.resolution),
        [scaled_cosine, -scaled_sine, scaled_sine, scaled_cosine, x, y],
    )
    west, south, east, north = free_space.bounds
    bounding_box = shapely.box(
        west - _SOLID_MARGIN, south - _SOLID_MARGIN, east + _SOLID_MARGIN, north + _SOLID_MARGIN
    )
    return bounding_box.difference(repair_polygons([free_space])[0])
