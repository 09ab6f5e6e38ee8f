"""The top-level scenario model, and loading it from a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from hal import Setup
from hal.errors import BadInput, InvalidValueError
from hal.value_rules import normalize_keys, normalize_keyword
from models.control import ControllerSpec
from sim.scenario.expect import Bounds, Expect
from sim.scenario.expression import build_variables
from sim.scenario.faults import Fault
from sim.scenario.field_types import MAX_DURATION, MAX_FAULTS
from sim.scenario.mission import (
    CarConfig,
    ControllerConfig,
    Goal,
    expand_controller_shorthand,
    reject_empty_goal,
)
from sim.scenario.overrides import replace_value
from sim.scenario.requirements import parse_requirements
from sim.scenario.scenario_data import get_value, normalize_scenario_data
from sim.scenario.sensors import Sensors
from sim.scenario.variation import DrawnVariation, Variation, expand_variation_shorthand
from sim.scenario.world import World
from sonarbench_common.car_file import load_car_with_document
from sonarbench_common.schema import (
    Number,
    Section,
    StrictInteger,
    convert_validation_error,
    make_shorthand_validator,
)
from sonarbench_common.yaml import Document, read_yaml

FORMAT_VERSION = 2  # in version 1, the default `variation` is none
_SHORTHAND_EXPANDERS = {"controller": expand_controller_shorthand, "variation": expand_variation_shorthand}


class Scenario(Section):
    """A world, a car, the faults to inject and the expectations. See docs/scenarios.md.

    Attributes:
        format: The file format's version.
        seed: The seed of all randomness in a run.
        duration: The maximum simulated time, in seconds.
        world: The obstacles, map, temperature and physics step.
        car: The car's start pose, model and camera.
        goal: The heading to follow, and the distance or position to reach.
        controller: The controller and its parameters.
        sensors: The parameters of the sensor models.
        variation: How each run's car differs from the nominal one that the controller is told.
        faults: The faults to inject, in order of application.
        expect: The expectations that a run must meet.
        vary: The parameter space of `sweep` and `falsify`.
    """

    format: Annotated[StrictInteger, Field(ge=1, le=FORMAT_VERSION)] = Field(
        default=FORMAT_VERSION, description="This file format's version"
    )
    seed: StrictInteger = Field(default=0, description="The seed of all randomness in a run")
    duration: Annotated[Number, Field(gt=0, le=MAX_DURATION)] = 120.0
    world: World = World()
    car: CarConfig = CarConfig()
    goal: Annotated[Goal, BeforeValidator(reject_empty_goal)] = Goal()
    controller: Annotated[
        ControllerConfig, make_shorthand_validator(expand_controller_shorthand, ControllerConfig | str)
    ] = ControllerConfig()
    sensors: Sensors = Sensors()
    variation: Variation = Field(default=Variation(), validate_default=True)
    faults: Annotated[tuple[Fault, ...], Field(max_length=MAX_FAULTS)] = ()
    expect: Expect = Expect()
    vary: dict[str, Any] = Field(
        default={}, description="The parameter space of `sweep` and `falsify`; `run` ignores it"
    )

    _source: Document = PrivateAttr(default_factory=lambda: Document({}, "scenario"))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], name: Path | str = "scenario") -> "Scenario":
        """Validate a scenario given as builtin types.

        Args:
            data: The keys and values of a scenario file.
            name: The scenario's name in results and errors. Relative paths are resolved in its directory.

        Returns:
            The scenario.

        Raises:
            BadInput: `data` is invalid.
        """
        return cls._from_document(Document(dict(data), name))

    @classmethod
    def _from_document(cls, document: Document, changed_keys: tuple[str, ...] = ()) -> "Scenario":
        try:
            scenario = cls.model_validate(document.data, context=Path(document.file).parent)
        except ValidationError as validation_error:
            error = convert_validation_error(validation_error)
            key = ".".join(map(str, error.key))
            if key and any(
                f"{key}.".startswith(f"{changed_key}.") or changed_key.startswith(f"{key}.")
                for changed_key in changed_keys
            ):
                raise BadInput(f"{key}, as changed for this run: {error.message}", document.file) from None
            raise document.locate_error(error) from None
        scenario._source = document
        return scenario

    @field_validator("variation", mode="before", json_schema_input_type=Variation | str)
    @classmethod
    def _apply_default_preset(cls, value: Any, info: ValidationInfo) -> Any:
        section = expand_variation_shorthand(value)
        if info.data.get("format") != 1:
            return section
        is_model = isinstance(section, Variation)
        entries = section.model_dump(exclude_unset=True) if is_model else normalize_keys(section, ())
        return {**entries, "preset": entries.get("preset") or "none"}

    @model_validator(mode="after")
    def _validate_cross_references(self) -> Self:
        for index, fault in enumerate(self.faults):
            try:
                fault.validate_for_car(self.car.model)
            except InvalidValueError as error:
                raise InvalidValueError(error.message, ("faults", index, *error.key)) from None
        if self.variation.fixed:
            self.variation.get_intervals(self.car.model)
        for index, reaction in enumerate(self.expect.reactions):
            if reaction.fault >= len(self.faults):
                message = f"there is no fault {reaction.fault}; the first in `faults` is 0"
                raise InvalidValueError(message, ("expect", "reactions", index, "fault"))
        if self.expect.requirements:
            variables = build_variables(self.car.model, self.world.zones, self.goal.has_destination)
            parse_requirements(self.expect.requirements, variables)
        message = "there is no goal to reach; give `goal` a `distance` or `at`"
        if not self.goal.has_destination and self.expect.time_to_goal.is_bounded:
            raise InvalidValueError(message, ("expect", "time_to_goal"))
        if (
            not self.goal.has_destination
            and self.expect.reach_goal is not None
            and "reach_goal" in self.expect.model_fields_set
        ):
            raise InvalidValueError(message, ("expect", "reach_goal"))
        return self

    @model_validator(mode="after")
    def _validate_camera_requirements(self) -> Self:
        camera, expect = self.car.camera, self.expect
        for index, fault in enumerate(self.faults):
            if "camera" in fault.sensor and not camera:
                raise InvalidValueError(
                    "this car has no camera; set car.camera to true", ("faults", index, "sensor")
                )
            if camera and fault.modality and fault.modality not in camera.modalities:
                raise InvalidValueError(f"this camera has no {fault.modality}", ("faults", index, "modality"))
        iou_bounds_by_key = [
            ((), expect.iou),
            *((("during", index), window.iou) for index, window in enumerate(expect.during)),
        ]
        for key, iou in iou_bounds_by_key:
            if iou.is_bounded and not (camera and camera.has_segmentation):
                raise InvalidValueError(
                    "an IoU needs segmentation weights in car.camera.weights, and no perception",
                    ("expect", *key, "iou"),
                )
        return self

    @property
    def source(self) -> Document:
        """The parsed document with its line numbers, including any overrides."""
        return self._source

    @property
    def name(self) -> str:
        return str(self._source.file)

    @property
    def directory(self) -> Path:
        return Path(self._source.file).parent

    @property
    def setup(self) -> Setup:
        return self.goal.build_setup(self.car)

    @property
    def controller_spec(self) -> ControllerSpec:
        use = self.controller.use
        return ControllerSpec(
            use if ":" in use else normalize_keyword(use), self.controller.params, self.directory
        )

    @property
    def has_custom_code(self) -> bool:
        """Whether the controller, a sensor or a check is the user's, so that a run needs its own process."""
        return bool(self.controller_spec.source_path or self.car.model.sensors or self.expect.custom)

    def draw_variation(self) -> DrawnVariation:
        """Return the values that this scenario's seed draws, by names such as `wheel_gain.left`."""
        return self.variation.draw_values(self.seed, self.car.model)

    def locate_car_error(self, error: InvalidValueError) -> BadInput:
        """Return `error`, whose key is relative to the car's description, with its file and line."""
        model = get_value(normalize_scenario_data(self._source.data), ("car", "model"))
        if isinstance(model, str):
            return load_car_with_document(self.directory / model)[1].locate_error(error)
        return self._source.locate_error(InvalidValueError(error.message, ("car", "model", *error.key)))

    def changed(self, values: Mapping[str, Any]) -> "Scenario":
        """Return a copy with overridden values.

        Args:
            values: The new values by dotted key, such as `car.heading` or `faults.0.sensor`.

        Returns:
            The validated copy, or this scenario if `values` is empty.

        Raises:
            BadInput: A key can't be set, or the resulting scenario is invalid.
        """
        if not values:
            return self
        data = self._source.data
        for key, value in values.items():
            section, dot, _ = key.strip().lower().partition(".")
            try:
                if dot and section in _SHORTHAND_EXPANDERS:
                    data = replace_value(data, [section], Scenario._expand_section(data, section))
                data = replace_value(data, key.strip().split("."), value)
            except InvalidValueError as error:
                raise BadInput(f"{key} can't be set: {error.message}", self._source.file) from None
        document = Document(data, self._source.file, self._source.line_numbers)
        return self._from_document(document, tuple(key.strip().lower() for key in values))

    @staticmethod
    def _expand_section(data: dict[str, Any], section: str) -> Any:
        return _SHORTHAND_EXPANDERS[section](
            next((value for key, value in data.items() if normalize_keyword(key) == section), None)
        )

    def driven_by(self, controller: str) -> "Scenario":
        """Return a copy with another controller.

        A user's controller keeps the scenario's `params`; another built-in one gets its defaults.

        Args:
            controller: A built-in name or `file.py:Class`. The working directory is searched first.

        Returns:
            The copy, or this scenario if it already uses `controller`.

        Raises:
            BadInput: There is no such controller.
        """
        file, colon, class_name = controller.rpartition(":")
        if colon and Path(file).is_file() and not Path(file).is_absolute():
            controller = f"{os.path.relpath(Path(file).resolve(), self.directory.resolve())}:{class_name}"
        if (controller if colon else normalize_keyword(controller)) == self.controller_spec.use:
            return self
        try:
            ControllerSpec(
                controller if colon else normalize_keyword(controller), {}, self.directory
            ).validate()
        except InvalidValueError as error:
            raise BadInput(error.message) from None
        return self.changed({"controller.use" if colon else "controller": controller})


def load(path: Path | str) -> Scenario:
    """Read and validate a scenario file.

    Args:
        path: The YAML file.

    Returns:
        The scenario.

    Raises:
        BadInput: The file is unreadable or invalid. The message has the file, the line and the cause.
    """
    scenario = Scenario._from_document(read_yaml(Path(path)))
    _reject_empty_checks(scenario)
    return scenario


def _reject_empty_checks(scenario: Scenario) -> None:
    """Raise BadInput for a check that the file names without a value, and that is disabled by default."""
    for key, conditions in scenario.expect.iterate_conditions():
        for name, value in conditions:
            if name in conditions.model_fields_set or value not in ((), Bounds()):
                continue
            # A single window may be written without a list, and then has no index.
            for written_key in (("expect", *key, name), ("expect", *key[:1], name)):
                if written_key in scenario.source.line_numbers:
                    message = "this key has no value, so it checks nothing; give it one or remove it"
                    raise scenario.source.locate_error(InvalidValueError(message, written_key))
