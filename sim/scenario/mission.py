"""The `car`, `goal` and `controller` sections."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from hal import Car, Setup
from hal.controller import DEFAULT_WAYPOINT_RADIUS, compute_bearing
from hal.errors import InvalidValueError
from hal.sensors.camera import CameraConfig
from hal.value_rules import normalize_keyword
from models.control.loader import DEFAULT_CONTROLLER
from sim.scenario.camera import CameraModel, expand_camera_shorthand
from sim.scenario.field_types import Bearing, Length, Point, Route
from sonarbench_common.car_file import load_car
from sonarbench_common.schema import Flag, Section, make_shorthand_validator


def _parse_car_model(value: Any, info: ValidationInfo) -> Car:
    if not isinstance(value, str):
        return value if isinstance(value, Car) else Car.from_dict(value, info.context or Path())
    path = (info.context or Path()) / value
    if not path.is_file():
        raise InvalidValueError(f"there is no file {path}")
    return load_car(path)


class CarConfig(Section):
    at: Point = (0.0, 0.0)
    heading: Bearing = 0.0
    model: Annotated[
        Car, PlainValidator(_parse_car_model, json_schema_input_type=str | dict), PlainSerializer(Car.to_dict)
    ] = Field(default_factory=Car, description="A car file, relative to this file, or its contents inline")
    camera: Annotated[
        CameraModel | None, make_shorthand_validator(expand_camera_shorthand, CameraModel | bool)
    ] = None

    @model_validator(mode="after")
    def _merge_cameras(self) -> Self:
        """Make `camera` and `model.camera` describe one device. The car's file supplies the defaults."""
        camera, fitted_camera = self.camera, self.model.camera
        if fitted_camera and "camera" not in self.model_fields_set:
            camera = CameraModel()
        devices = {key: config for key, config in self.model.devices.items() if key != "camera"}
        if camera and (camera.perception if "perception" in camera.model_fields_set else fitted_camera):
            camera, devices["camera"] = camera.enable_perception(fitted_camera or CameraConfig(depth=True))
        if devices != self.model.devices or camera is not self.camera:
            # The model is frozen, and a validator can't return a copy from `__init__`.
            self.__dict__.update(camera=camera, model=replace(self.model, devices=devices))
        return self


class Goal(Section):
    """A `distance` along `heading`, or a position `at`. `heading` alone sets a direction without a goal."""

    heading: Bearing | None = Field(
        default=None,
        description="Defaults to the bearing to the first waypoint, or else to the car's heading",
    )
    distance: Length | None = None
    at: Point | None = None
    via: Route = Field(default=(), description="Points to pass in order, before `at`")
    within: Length = DEFAULT_WAYPOINT_RADIUS
    stop: Flag = Field(default=False, description="The goal is reached only after 1 s at rest there")

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        if self.at and self.distance:
            raise InvalidValueError("a goal has `at` or `distance`, not both", ("distance",))
        if "within" in self.model_fields_set and not self.at:
            raise InvalidValueError("`within` needs `at`", ("within",))
        if self.via and not self.at:
            raise InvalidValueError("`via` needs `at`, which is the route's last point", ("via",))
        if self.stop and not self.has_destination:
            raise InvalidValueError("`stop` needs `at` or `distance`", ("stop",))
        return self

    @property
    def waypoints(self) -> tuple[Point, ...]:
        return (*self.via, self.at) if self.at else ()

    @property
    def has_destination(self) -> bool:
        return bool(self.at or self.distance)

    def build_setup(self, car: CarConfig) -> Setup:
        offsets = [(x - car.at[0], y - car.at[1]) for x, y in self.waypoints]
        default_heading = compute_bearing(*offsets[0]) if offsets else car.heading
        return Setup(
            (default_heading if self.heading is None else self.heading) % 360,
            car.model,
            tuple((round(east, 6), round(north, 6)) for east, north in offsets),
            self.within,
            self.stop,
        )


def reject_empty_goal(data: Any) -> Any:
    """Raise InvalidValueError for an incomplete `goal` mapping, which would silently disable the goal."""
    if not isinstance(data, dict):
        return data
    values = {normalize_keyword(key): value for key, value in data.items()}
    for key in ("via", "stop"):
        if key in values and values[key] is None:
            raise InvalidValueError(
                f"`{key}` has no value, so it checks nothing; give it one or remove it", (key,)
            )
    if values.get("at") is None and values.get("distance") is None:
        for key in ("at", "distance", "within"):
            if key in values and values[key] is None:
                raise InvalidValueError(f"`{key}` has no value, so there is no goal to reach", (key,))
        if (
            values.keys() <= {"heading", "via", "stop"}
            and not (values.get("via") or values.get("stop"))
            and values.get("heading") is None
        ):
            raise InvalidValueError(
                "the goal is empty; give it `distance`, `at` or `heading`, or remove `goal`"
            )
    return data


class ControllerConfig(Section):
    use: str = Field(
        default=DEFAULT_CONTROLLER,
        description="A built-in controller, or file.py:Class relative to this file",
    )
    params: dict[str, Any] = Field(default_factory=dict)


def expand_controller_shorthand(value: Any) -> Any:
    return value if isinstance(value, dict | ControllerConfig) else {"use": value}
