"""The `faults` section."""

from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from hal import SONARS, Car
from hal.errors import InvalidValueError, format_unknown_name
from hal.sensors import BUILT_IN_KINDS, SENSOR_KINDS
from hal.value_rules import normalize_keyword
from models.segmentation.data import conditions
from sim.scenario.camera import MODALITIES
from sim.scenario.field_types import UnitFraction, Window, ensure_list
from sonarbench_common.schema import Number, make_keyword_validator, make_shorthand_validator


def get_fault_families(car: Car) -> dict[str, str]:
    """Return the family of the camera and of each fault target of `car`, which selects its fault kinds."""
    return {
        **dict.fromkeys(("sonars", *car.sonars) if car.sonars else (), "sonar"),
        **({"compass": "compass"} if car.compass else {}),
        **{sensor.name: SENSOR_KINDS[sensor.kind].quantity for sensor in car.auxiliary_sensors},
        "left_wheel": "wheel",
        "right_wheel": "wheel",
        "camera": "camera",
    }


SENSOR_FAMILIES = get_fault_families(Car())  # of the default car
_VALUE_LIMITS = {"sonar": (0, 4), "compass": (-360, 360), "wheel": (-1, 1), "switch": (0, 1)}
MAX_GAIN = 2.0
_DEFAULT_VALUE_LIMITS = (-1_000_000_000, 1_000_000_000)


class FaultKind(NamedTuple):
    families: tuple[str, ...]
    effect_parameter_names: tuple[str, ...] = ()
    default_probability: float = 1.0  # of the effect on each sample

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.effect_parameter_names + (() if "camera" in self.families else ("probability",))


_MEASURING_FAMILIES = ("sonar", "compass", "measurement")
_NUMERIC_FAMILIES = (*_MEASURING_FAMILIES, "counter")
_SENSING_FAMILIES = (*_NUMERIC_FAMILIES, "switch")
FAULT_KINDS: dict[str, FaultKind] = {
    "off": FaultKind(_SENSING_FAMILIES),
    "stuck": FaultKind((*_SENSING_FAMILIES, "wheel"), ("value",)),
    "zero": FaultKind(_SENSING_FAMILIES),
    "uniform": FaultKind((*_MEASURING_FAMILIES, "switch")),
    "gaussian": FaultKind(_MEASURING_FAMILIES),
    "noise": FaultKind((*_NUMERIC_FAMILIES, "wheel"), ("sigma",)),
    "bias": FaultKind(_NUMERIC_FAMILIES, ("offset",)),
    "drift": FaultKind((*_NUMERIC_FAMILIES, "wheel"), ("rate", "offset")),
    "delayed": FaultKind((*_SENSING_FAMILIES, "wheel"), ("delay",)),
    "intermittent": FaultKind(_SENSING_FAMILIES, default_probability=0.5),
    "blind": FaultKind(("sonar",)),
    "stuck_high": FaultKind(("sonar",)),
    "crosstalk": FaultKind(("sonar",), default_probability=0.5),
    "ghost": FaultKind(("sonar",), ("value", "sigma")),
    "late_rise": FaultKind(("sonar",), ("delay",)),
    "glitch": FaultKind(("sonar",)),
    "interference": FaultKind(("compass",), ("field",)),
    "saturated": FaultKind(("compass", "measurement")),
    "weak": FaultKind(("wheel", "counter", "measurement"), ("gain",)),
    **{kind: FaultKind(("camera",), ("strength", "modality")) for kind in conditions.DISTURBANCE_KINDS},
    "dead": FaultKind(("camera",), ("modality",)),
}

if TYPE_CHECKING:
    FaultKindName = str
else:
    FaultKindName = Annotated[Literal[*FAULT_KINDS], make_keyword_validator("fault kind", *FAULT_KINDS)]
# The car determines the valid names, so editors get only examples.
FaultTarget = Annotated[
    str,
    BeforeValidator(normalize_keyword),
    Field(examples=list(SENSOR_FAMILIES), json_schema_extra={"pattern": "^[a-z][a-z0-9_]*$"}),
]
_Offset = Annotated[Number, Field(ge=-3600, le=3600)]
_Gauss = Annotated[Number, Field(ge=-100, le=100)]


class Fault(Window):
    """A fault on one or more sensors. Values are in the sensor's unit; None selects that unit's default."""

    sensor: Annotated[
        tuple[FaultTarget, ...],
        Field(min_length=1),
        make_shorthand_validator(ensure_list, FaultTarget | list[FaultTarget]),
    ]
    kind: FaultKindName
    value: Number | None = None
    sigma: Annotated[Number, Field(ge=0, le=3600)] | None = None
    offset: _Offset | None = None
    rate: _Offset | None = Field(default=None, description="Per second")
    delay: Annotated[Number, Field(ge=0, le=3600)] | None = Field(
        default=None, description="0.5 for `delayed`, and 0.006 for `late_rise`"
    )
    probability: UnitFraction | None = Field(
        default=None, description="For each sample; 0.5 for `intermittent` and `crosstalk`, and otherwise 1"
    )
    field: Annotated[
        tuple[_Gauss, ...],
        Field(min_length=1, max_length=3),
        make_shorthand_validator(ensure_list, float | list[float]),
    ] = Field(default=(0.3,), description="Gauss to the east, or [east, north, up]")
    gain: Annotated[Number, Field(ge=0, le=MAX_GAIN)] = 0.5
    strength: UnitFraction = 0.75
    modality: Annotated[Literal["rgb", "depth"] | None, make_keyword_validator("modality", *MODALITIES)] = (
        Field(default=None, description="One of the camera's images; by default, all that the kind affects")
    )

    def validate_for_car(self, car: Car) -> None:
        """Raise InvalidValueError unless `car` has the targets, and the kind and its keys apply to them."""
        kind, families = FAULT_KINDS[self.kind], get_fault_families(car)
        for index, name in enumerate(self.sensor):
            if (family := families.get(name)) is None:
                raise InvalidValueError(_describe_missing_target(name, families), ("sensor", index))
            if family not in kind.families:
                valid_kinds = ", ".join(
                    other for other in FAULT_KINDS if family in FAULT_KINDS[other].families
                )
                raise InvalidValueError(
                    f"{name} can't be '{self.kind}'; the fault kinds of a {family} are: {valid_kinds}",
                    ("kind",),
                )
            if "value" in kind.parameter_names and self.value is not None:
                low, high = _VALUE_LIMITS.get(family, _DEFAULT_VALUE_LIMITS)
                if not low <= self.value <= high:
                    raise InvalidValueError(
                        f"a {family}'s value must be from {low} to {high}, not {self.value:g}", ("value",)
                    )
        for key in sorted(self.model_fields_set - {"sensor", "kind", "start", "end", *kind.parameter_names}):
            valid_keys = ", ".join(kind.parameter_names)
            raise InvalidValueError(f"'{self.kind}' has no {key}; it takes {valid_keys}", (key,))
        if "camera" in self.sensor and not self.get_modalities():
            raise InvalidValueError(
                f"'{self.kind}' is a lighting change, which doesn't affect depth", ("modality",)
            )

    def get_modalities(self) -> list[str]:
        """Return the camera modalities that this fault alters."""
        modalities = [self.modality] if self.modality else MODALITIES
        return [name for name in modalities if self.kind in conditions.get_applicable_kinds(name)]

    def get_targets(self, car: Car) -> tuple[str, ...]:
        """Return the distinct sensor names, with `sonars` expanded to those of `car`."""
        return tuple(
            dict.fromkeys(
                target for name in self.sensor for target in (car.sonars if name == "sonars" else [name])
            )
        )


def _describe_missing_target(name: str, families: dict[str, str]) -> str:
    if name in SONARS:
        return f"this car has no {name} sonar"
    if name in ("sonars", "compass") or any(name in kind.sensor_names for kind in BUILT_IN_KINDS.values()):
        return f"this car has no {name}"
    return format_unknown_name("sensor", name, families)
