"""The camera. Its driver segments the floor, and the signal is the resulting free-space profile."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from hal import trig
from hal.dataclass_validation import make_range_metadata
from hal.errors import InvalidValueError, KeyPath
from hal.frame import compute_profile_bearings
from hal.sensors.kind import SensorKind

BEARING_COUNT = 20
MAX_DISTANCE = 1.5  # beyond it, one row of pixels spans over 0.2 m of floor
# The frame's age in µs; the confidence and both experts' weights in per cent; each distance in centimetres.
_SIGNAL = struct.Struct(f"<I3B{BEARING_COUNT}B")
_UNKNOWN_DISTANCE = 255
_MIN_VISIBLE_LENGTH = 0.1


@dataclass(frozen=True)
class CameraConfig:
    """A forward camera above the car's centre.

    Attributes:
        size: The image's width and height, in pixels.
        rate: Frames per second.
        field_of_view: The horizontal one.
        height: Above the floor.
        tilt: Below the horizontal.
        latency: The time from a frame's exposure until its profile is available.
        depth: Whether the camera measures depth as well as colour.
    """

    size: tuple[int, int] = field(default=(64, 48), metadata=make_range_metadata(32, 2048))
    rate: float = field(default=5.0, metadata=make_range_metadata(0.001, 33.3))
    field_of_view: float = field(default=70.0, metadata=make_range_metadata(10, 150))
    height: float = field(default=0.2, metadata=make_range_metadata(0.02, 5))
    tilt: float = field(default=25.0, metadata=make_range_metadata(-80, 80))
    latency: float = field(default=0.1, metadata=make_range_metadata(0.001, 2))
    depth: bool = False

    @property
    def modalities(self) -> tuple[str, ...]:
        return ("rgb", "depth") if self.depth else ("rgb",)

    @property
    def max_age(self) -> float:
        """The age above which a profile is out of date."""
        return self.latency + max(3 / self.rate, 1.0)

    @cached_property
    def half_tangents(self) -> tuple[float, float]:
        """The tangents of half the horizontal and vertical fields of view."""
        tangent = trig.sin(self.field_of_view / 2) / trig.cos(self.field_of_view / 2)
        return tangent, tangent * self.size[1] / self.size[0]

    @cached_property
    def half_angle(self) -> float:
        """The largest bearing that is in the image at every distance."""
        return round(trig.atan2(0.98 * self.half_tangents[0] * trig.cos(self.tilt), 1.0), 1)

    @cached_property
    def bearings(self) -> tuple[float, ...]:
        return compute_profile_bearings(self.half_angle, BEARING_COUNT)

    @cached_property
    def max_distance(self) -> float:
        return round(self._compute_floor_distance(-self.half_tangents[1]), 2)

    def compute_min_distance(self, bearing: float) -> float:
        """Return the distance at which the floor enters the bottom of the image, along `bearing`."""
        return self._compute_floor_distance(self.half_tangents[1]) / trig.cos(bearing)

    def validate_view(self, key: KeyPath) -> None:
        """Raise InvalidValueError at `key` unless the floor is visible along every bearing."""
        if self.compute_min_distance(self.half_angle) > self.max_distance - _MIN_VISIBLE_LENGTH:
            raise InvalidValueError(
                f"at a height of {self.height:g} m and a tilt of {self.tilt:g}°, this camera sees too little "
                f"of the floor within {MAX_DISTANCE:g} m for perception; change `tilt` or `height`",
                key,
            )

    def _compute_floor_distance(self, row_tangent: float) -> float:
        """Return how far ahead the row at `row_tangent` below the camera's axis meets the floor."""
        sine, cosine = trig.sin(self.tilt), trig.cos(self.tilt)
        descent = max(sine + row_tangent * cosine, 1e-9)
        return min(max(self.height * (cosine - row_tangent * sine) / descent, 0.0), MAX_DISTANCE)


class Profile(NamedTuple):
    """The result of perceiving one frame. The fields are those of `hal.frame.FreeSpaceProfile`."""

    confidence: float
    rgb_weight: float
    depth_weight: float
    distances: Sequence[float | None]

    def encode_signal(self, age: float) -> bytes:
        return _SIGNAL.pack(
            round(age * 1e6),
            *(round(100 * fraction) for fraction in self[:3]),
            *(
                _UNKNOWN_DISTANCE if distance is None else round(100 * distance)
                for distance in self.distances
            ),
        )


def replace_signal_age(signal: bytes, age: float) -> bytes:
    return _SIGNAL.pack(round(age * 1e6), *_SIGNAL.unpack(signal)[1:])


def decode_profile(config: CameraConfig, signal: bytes) -> tuple[float | None, ...]:
    """Return the reading from which `Frame.free_space` is built."""
    age_us, *values = _SIGNAL.unpack(signal)
    return (
        age_us / 1e6,
        *[value / 100 for value in values[:3]],
        config.half_angle,
        config.max_distance,
        *[None if value == _UNKNOWN_DISTANCE else value / 100 for value in values[3:]],
    )


READING_NAMES = ("age", "confidence", "rgb_weight", "depth_weight", "half_angle", "max_distance")
KIND = SensorKind(
    CameraConfig,
    ("camera",),
    _SIGNAL.size,
    lambda sensor: partial(decode_profile, sensor.config),
    "profile",
    "",
    len(READING_NAMES) + BEARING_COUNT,
)
