"""The `car.camera` section."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from hal import TICK
from hal.sensors.camera import CameraConfig
from hal.value_rules import parse_flag
from sonarbench_common.schema import Flag, Number, Section, StrictInteger

MODALITIES = ("rgb", "depth")
IMAGE_FAULT_TARGET = "camera images"  # where the camera's faults apply, as opposed to its signal
_Pixels = Annotated[StrictInteger, Field(ge=32, le=2048)]


class CameraModel(Section):
    """A camera above the car's centre, facing forward. `perception` selects `CameraConfig`'s defaults."""

    size: tuple[_Pixels, _Pixels] = Field(default=(160, 120), description="Width and height, in pixels")
    rate: Annotated[Number, Field(ge=0.001, le=round(1 / TICK, 1))] = Field(
        default=2.0, description="Frames per second"
    )
    field_of_view: Annotated[Number, Field(ge=10, le=150)] = Field(
        default=70.0, description="Horizontal, in degrees"
    )
    height: Annotated[Number, Field(ge=0.02, le=5)] = Field(default=0.2, description="Metres above the floor")
    tilt: Annotated[Number, Field(ge=-80, le=80)] = Field(
        default=0.0, description="Degrees below the horizontal"
    )
    depth_range: Annotated[Number, Field(ge=0.5, le=15)] = Field(
        default=5.0, description="Maximum depth; greater depths read as 0"
    )
    depth: Flag = Field(default=True, description="False for a camera that has colour alone")
    perception: Flag = Field(default=False, description="Give the controller `frame.free_space`")
    latency: Annotated[Number, Field(ge=0.001, le=2)] = Field(
        default=CameraConfig.latency, description="From a frame until the perception's result"
    )
    weights: str | None = Field(
        default=None, description="Segmentation weights, or the perception's; relative to this file"
    )

    @property
    def modalities(self) -> tuple[str, ...]:
        return MODALITIES if self.depth else MODALITIES[:1]

    @property
    def has_segmentation(self) -> bool:
        return bool(self.weights) and not self.perception

    def enable_perception(self, defaults: CameraConfig) -> tuple["CameraModel", CameraConfig]:
        """Return this camera with its omitted keys from `defaults`, and the car's description of it."""
        values = {
            key: getattr(self, key) if key in self.model_fields_set else default
            for key, default in asdict(defaults).items()
        }
        config = CameraConfig(**values)
        config.validate_view(("camera",))
        return self.model_copy(update={**values, "perception": True}), config


def expand_camera_shorthand(value: Any) -> Any:
    """Expand `camera: true` to the default camera, and `camera: false` to None."""
    if isinstance(value, bool | str):
        return {} if parse_flag(value) else None
    return value
