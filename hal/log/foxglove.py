"""Messages in Foxglove's standard schemas, for its 3D and image panels.

In the frame `world`, x is east and y is north. In the frame `car`, x is ahead and y is to the left.
"""

import math
import struct
from base64 import b64encode
from typing import Any

from hal.car import Car
from hal.frame import Sonars

Message = dict[str, Any]
Colour = tuple[float, float, float]

TRANSFORM_SCHEMA = "foxglove.FrameTransform"
POINT_CLOUD_SCHEMA = "foxglove.PointCloud"
SCENE_SCHEMA = "foxglove.SceneUpdate"
IMAGE_SCHEMA = "foxglove.CompressedImage"
_PRIMITIVE_KINDS = ("arrows", "cubes", "spheres", "cylinders", "lines", "triangles", "texts", "models")
_POINT = struct.Struct("<fff")
_TRANSFORM_TEMPLATE = (
    b'{"timestamp":{"sec":%d,"nsec":%d},"parent_frame_id":"world","child_frame_id":"%s",'
    b'"translation":{"x":%.4f,"y":%.4f,"z":0},"rotation":{"x":0,"y":0,"z":%.5f,"w":%.5f}}'
)
_POINT_CLOUD_TEMPLATE = (  # type 7 is a 32-bit float
    b'{"timestamp":{"sec":%d,"nsec":%d},"frame_id":"car",'
    b'"pose":{"position":{"x":0,"y":0,"z":0.05},"orientation":{"x":0,"y":0,"z":0,"w":1}},"point_stride":12,'
    b'"fields":[{"name":"x","offset":0,"type":7},{"name":"y","offset":4,"type":7},'
    b'{"name":"z","offset":8,"type":7}],"data":"%s"}'
)


def infer_json_schema(value: Any, name: str = "") -> Message:
    """Return the JSON Schema of messages shaped like `value`, in the subset that Foxglove reads."""
    if isinstance(value, dict):
        return {
            "type": "object",
            "properties": {key: infer_json_schema(field_value, key) for key, field_value in value.items()},
        }
    if isinstance(value, list):
        if all(isinstance(item, dict) for item in value):
            value = [
                {key: field_value for item in value for key, field_value in item.items() if field_value != []}
            ]
        return {"type": "array", "items": infer_json_schema(value[0])}
    if isinstance(value, str):
        return {"type": "string", "contentEncoding": "base64"} if name == "data" else {"type": "string"}
    return {"type": "boolean" if isinstance(value, bool) else "number"}


def encode_transform(time_ns: int, frame_id: bytes, x: float, y: float, heading: float = 90.0) -> bytes:
    half_yaw = math.radians(90 - heading) / 2
    return _TRANSFORM_TEMPLATE % (
        *divmod(time_ns, 10**9),
        frame_id,
        x,
        y,
        math.sin(half_yaw),
        math.cos(half_yaw),
    )


class EchoCloudEncoder:
    """Encodes the sonars' latest ranges as points on the sonars' axes."""

    def __init__(self, car: Car) -> None:
        self._axes = []
        for name, mount in car.sonars.items():
            (right, ahead), angle = mount.at, math.radians(mount.bearing)
            self._axes.append((car.sonar_names.index(name), ahead, -right, math.cos(angle), -math.sin(angle)))

    def encode_cloud(self, time_ns: int, sonars: Sonars) -> bytes:
        points = [
            _POINT.pack(x + distance * direction_x, y + distance * direction_y, 0)
            for index, x, y, direction_x, direction_y in self._axes
            if (distance := sonars[index][0]) is not None
        ]
        return _POINT_CLOUD_TEMPLATE % (*divmod(time_ns, 10**9), b64encode(b"".join(points)))


def build_image_message(time_ns: int, camera: str, image_format: str, data: bytes) -> Message:
    timestamp = dict(zip(("sec", "nsec"), divmod(time_ns, 10**9), strict=True))
    return {
        "timestamp": timestamp,
        "frame_id": camera,
        "format": image_format,
        "data": b64encode(data).decode(),
    }


def build_cube(
    position: tuple[float, float], size: tuple[float, float, float], colour: Colour, heading: float = 90.0
) -> Message:
    """Return a cube on the floor. `size` is its length along `heading`, its width and its height."""
    half_yaw = math.radians(90 - heading) / 2
    return {
        "pose": {
            "position": {"x": position[0], "y": position[1], "z": size[2] / 2},
            "orientation": {"x": 0, "y": 0, "z": math.sin(half_yaw), "w": math.cos(half_yaw)},
        },
        "size": dict(zip("xyz", size, strict=True)),
        "color": dict(zip("rgba", (*colour, 1), strict=True)),
    }


def build_cylinder(position: tuple[float, float], radius: float, height: float, colour: Colour) -> Message:
    cube = build_cube(position, (2 * radius, 2 * radius, height), colour)
    return cube | {"bottom_scale": 1, "top_scale": 1}


def build_entity(name: str, frame_id: str, **shapes: list[Message]) -> Message:
    zero_time = {"sec": 0, "nsec": 0}
    common_fields = {
        "timestamp": zero_time,
        "frame_id": frame_id,
        "id": name,
        "lifetime": zero_time,
        "frame_locked": True,
    }
    return {**common_fields, "metadata": [], **{kind: shapes.get(kind, []) for kind in _PRIMITIVE_KINDS}}


def build_scene(entities: list[Message]) -> Message:
    return {"deletions": [], "entities": entities}


def build_car_scene(car: Car) -> Message:
    """Return the body, a marker of its front, and the sonars, with x forward and y to the left."""
    radius, body_colour = min(car.width, car.length) / 2, (0.15, 0.39, 0.92)
    cubes = [build_cube((car.length / 4, 0), (car.length / 2, radius / 5, 0.6 * radius), (1, 1, 1))]
    sonar_size = (radius / 6, 0.45 * radius, 0.7 * radius)
    cubes += (
        build_cube((mount.at[1], -mount.at[0]), sonar_size, (0.73, 0.9, 0.99), 90 + mount.bearing)
        for mount in car.sonars.values()
    )
    if car.size:
        cubes.append(build_cube((0, 0), (car.length, car.width, radius / 2), body_colour))
    cylinders = [] if car.size else [build_cylinder((0, 0), radius, radius / 2, body_colour)]
    return build_scene([build_entity("car", "car", cubes=cubes, cylinders=cylinders)])
