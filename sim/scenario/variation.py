"""The `variation` section: how each run's car differs from the nominal one. See docs/variation.md."""

from collections.abc import Iterator, Mapping
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from hal import Car
from hal.errors import InvalidValueError
from hal.value_rules import get_length_hint, parse_keyword, parse_number, validate_keys
from sonarbench_common.schema import Section, make_keyword_validator

PRESETS = ("none", "typical", "harsh")
FIXED_KEY = "variation.fixed"
WHEELS = ("left", "right")
_DECIMAL_PLACES = 5  # a draw is rounded, so that its printed value reproduces the run

Interval = tuple[float, float]
NestedValues = dict[str, Any]  # by row: a number, or a number for each part


class Row(NamedTuple):
    """One quantity that varies.

    Attributes:
        typical: The interval of the preset `typical`.
        harsh: The interval of the preset `harsh`.
        limits: The interval of valid values.
        scalar_form: The interval that a single number x stands for: ±x, 0 to x, or exactly x.
        parts: What has a value of its own. A car without that part doesn't have the row.
        nominal: The value that has no effect.
    """

    typical: Interval
    harsh: Interval
    limits: Interval
    scalar_form: Literal["symmetric", "maximum", "exact"]
    parts: Literal["car", "each_wheel", "each_sonar", "sonars", "compass", "gyro"]
    nominal: float = 0.0

    def get_preset_interval(self, preset: str) -> Interval:
        return (self.nominal, self.nominal) if preset == "none" else getattr(self, preset)

    def get_part_names(self, car: Car) -> tuple[str, ...]:
        """Return the parts of `car` that have a value. The name is empty if the row has a single value."""
        if self.parts in ("each_wheel", "each_sonar"):
            return WHEELS if self.parts == "each_wheel" else tuple(car.sonars)
        is_fitted = {"car": True, "sonars": car.sonars, "compass": car.compass, "gyro": car.gyro}[self.parts]
        return ("",) if is_fitted else ()

    def parse_value(self, value: Any, key: tuple[str, ...] = ()) -> float:
        number, (low, high) = parse_number(value, key), self.limits
        if not low <= number <= high:
            unit_hint = "; 5% is 0.05" if high <= 1 else "; 1 is nominal" if self.nominal else ""
            raise InvalidValueError(f"expected from {low:g} to {high:g}, not {number:g}{unit_hint}", key)
        return number


ROWS = {
    "wheel_gain": Row((-0.05, 0.05), (-0.15, 0.15), (-0.9, 0.9), "symmetric", "each_wheel"),
    "battery": Row((0.9, 1.05), (0.75, 1.1), (0.25, 2), "exact", "car", nominal=1.0),
    "battery_drain": Row((0.01, 0.01), (0.01, 0.01), (0, 0.5), "exact", "car"),
    "wheel_radius": Row((-0.005, 0.005), (-0.02, 0.02), (-0.25, 0.25), "symmetric", "each_wheel"),
    "track": Row((-0.03, 0.03), (-0.08, 0.08), (-0.5, 0.5), "symmetric", "car"),
    "lag": Row((0.7, 1.5), (0.5, 2.5), (0, 20), "exact", "each_wheel", nominal=1.0),
    "dead_band": Row((0.7, 1.5), (0.5, 2.5), (0, 20), "exact", "each_wheel", nominal=1.0),
    "slip": Row((0.02, 0.02), (0.05, 0.05), (0, 0.5), "exact", "car"),
    "sonar_bearing": Row((-2, 2), (-5, 5), (-45, 45), "symmetric", "each_sonar"),
    "echo_limit": Row((-3, 3), (-8, 0), (-20, 20), "symmetric", "each_sonar"),
    "missed_echo": Row((0.01, 0.01), (0.08, 0.08), (0, 1), "exact", "sonars"),
    "false_echo": Row((0.002, 0.002), (0.02, 0.02), (0, 1), "exact", "sonars"),
    "compass_iron": Row((0, 2), (0, 6), (0, 45), "maximum", "compass"),
    "motor_field": Row((-2, 2), (-8, 8), (-90, 90), "symmetric", "compass"),
    "vibration": Row((1, 1), (4, 4), (0, 90), "exact", "compass"),
    "gyro_bias": Row((-0.1, 0.1), (-0.5, 0.5), (-20, 20), "symmetric", "gyro"),
    "gyro_scale": Row((-0.01, 0.01), (-0.03, 0.03), (-0.5, 0.5), "symmetric", "gyro"),
}


def flatten_values(values: Mapping[str, Any]) -> dict[str, float]:
    """Return nested `values` by parameter name: a row's, or `row.part`."""
    return {
        _format_parameter_name(row_name, part): value
        for row_name, row_value in values.items()
        for part, value in (row_value.items() if isinstance(row_value, Mapping) else [("", row_value)])
    }


def nest_values(values: Mapping[str, float]) -> NestedValues:
    """The inverse of `flatten_values`."""
    nested_values: NestedValues = {}
    for name, value in values.items():
        row_name, _, part = name.partition(".")
        nested_values[row_name] = {**nested_values.get(row_name, {}), part: value} if part else value
    return nested_values


def get_nominal_value(parameter_name: str) -> float:
    return ROWS[parameter_name.partition(".")[0]].nominal


def _format_parameter_name(row_name: str, part: str) -> str:
    return f"{row_name}.{part}" if part else row_name


class DrawnVariation(dict[str, float]):
    """One run's values by parameter name. A parameter that doesn't vary is absent, and reads as nominal."""

    def __missing__(self, parameter_name: str) -> float:
        return get_nominal_value(parameter_name)


def expand_variation_shorthand(value: Any) -> Any:
    if value is None or isinstance(value, Mapping | Variation):
        return value
    return {"preset": parse_keyword(value, PRESETS, "preset")}


class Variation(Section):
    """A preset, and the intervals that replace its rows."""

    preset: Annotated[Literal["none", "typical", "harsh"], make_keyword_validator("preset", *PRESETS)] = (
        "typical"
    )
    wheel_gain: Interval | None = Field(default=None, description="Each wheel's relative speed error")
    battery: Interval | None = Field(default=None, description="A factor of both wheels' speed")
    battery_drain: Interval | None = Field(default=None, description="The fraction of speed lost a minute")
    wheel_radius: Interval | None = Field(default=None, description="Each wheel's relative radius error")
    track: Interval | None = Field(default=None, description="The relative error of the effective track")
    lag: Interval | None = Field(default=None, description="A factor of each servo's time constant")
    dead_band: Interval | None = Field(default=None, description="A factor of each servo's dead band")
    slip: Interval | None = Field(default=None, description="The relative deviation of ground speed")
    sonar_bearing: Interval | None = Field(default=None, description="Each mount's error, in degrees")
    echo_limit: Interval | None = Field(default=None, description="Each sonar's offset, in degrees")
    missed_echo: Interval | None = Field(default=None, description="The fraction of pings with no echo")
    false_echo: Interval | None = Field(default=None, description="The fraction of pings that read short")
    compass_iron: Interval | None = Field(default=None, description="The largest residual heading error")
    motor_field: Interval | None = Field(default=None, description="The heading error at full command")
    vibration: Interval | None = Field(default=None, description="The heading's deviation while moving")
    gyro_bias: Interval | None = Field(default=None, description="In degrees a second")
    gyro_scale: Interval | None = Field(default=None, description="The gyro's relative scale error")
    fixed: NestedValues = Field(default={}, description="Values that replace draws, as --json gives them")

    @field_validator(*ROWS, mode="before", json_schema_input_type=Interval | float | str | None)
    @classmethod
    def _parse_interval(cls, value: Any, info: ValidationInfo) -> Interval:
        row = ROWS[str(info.field_name)]
        if isinstance(value, str) and value.strip().isalpha():
            return row.get_preset_interval(parse_keyword(value, PRESETS, "preset"))
        if isinstance(value, Mapping):
            raise InvalidValueError(
                "expected a number, [min, max] or a preset; a single part's value goes under variation.fixed"
            )
        if not isinstance(value, list | tuple):
            number = row.parse_value(value)
            if row.scalar_form == "symmetric" and number < 0:
                raise InvalidValueError(
                    f"a single number x means ±x, so it can't be {number:g}; give [min, max]"
                )
            return {"symmetric": -number, "maximum": 0.0, "exact": number}[row.scalar_form], number
        if len(value) != 2:
            raise InvalidValueError(
                f"expected [min, max], not {len(value):,} values{get_length_hint(len(value), 2)}"
            )
        low, high = map(row.parse_value, value)
        if low > high:
            raise InvalidValueError(f"min ({low:g}) is above max ({high:g})")
        return low, high

    @field_validator("fixed", mode="before")
    @classmethod
    def _normalize_fixed_keys(cls, values: Any) -> NestedValues:
        return {name: value for name, value in validate_keys(values, ROWS, ()).items() if value is not None}

    def get_intervals(self, car: Car) -> dict[str, Interval]:
        """Return the interval of each parameter of `car` that isn't always nominal.

        Raises:
            InvalidValueError: A value under `fixed` is invalid, or `car` doesn't have its part.
        """
        intervals = {
            _format_parameter_name(row_name, part): interval
            for row_name, row in ROWS.items()
            if (interval := self._get_row_interval(row_name)) != (row.nominal, row.nominal)
            for part in row.get_part_names(car)
        }
        return intervals | {name: (value, value) for name, value in self._parse_fixed_values(car)}

    def draw_values(self, seed: int, car: Car) -> DrawnVariation:
        """Return one run's values. Each has its own random stream, so no other setting changes it."""
        values = DrawnVariation()
        for name, (low, high) in self.get_intervals(car).items():
            draw = Random(f"{seed}/variation/{name}").uniform(low, high) if low < high else low
            values[name] = float(min(max(round(draw, _DECIMAL_PLACES), low), high))
        return values

    def _get_row_interval(self, row_name: str) -> Interval:
        preset: str = self.preset
        if row_name == "battery_drain" and self.battery:  # the drain is a part of the battery's row
            preset = "none" if self.battery == (1, 1) else "typical"
        return getattr(self, row_name) or ROWS[row_name].get_preset_interval(preset)

    def _parse_fixed_values(self, car: Car) -> Iterator[tuple[str, float]]:
        for row_name, row_value in self.fixed.items():
            row, key = ROWS[row_name], ("variation", "fixed", row_name)
            if not (parts := row.get_part_names(car)):
                raise InvalidValueError(f"this car has no {row.parts.removeprefix('each_')}", key)
            if isinstance(row_value, Mapping) and all(parts):
                for part, value in validate_keys(row_value, parts, key).items():
                    if value is not None:
                        yield f"{row_name}.{part}", row.parse_value(value, (*key, part))
            else:
                value = row.parse_value(row_value, key)
                yield from ((_format_parameter_name(row_name, part), value) for part in parts)
