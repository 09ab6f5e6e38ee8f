"""The schema of the YAML description of custom data."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hal.errors import InvalidValueError, format_unknown_name
from sonarbench_common.schema import Number, Section, StrictInteger, make_keyword_validator

MAX_SENSORS = 1000
MAX_WINDOW = 100_000
MAX_MARKERS = 100
SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ALL_SENSORS = ""


def _validate_column(value: Any) -> Any:
    if type(value) not in (int, str):
        raise InvalidValueError(f"expected a column's name or number, not {value!r:.40}")
    return value


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _normalize_sensors(value: Any) -> Any:
    """Return columns by lowercase sensor name. In a list, each column is one sensor."""
    pairs = (
        value.items() if isinstance(value, dict) else [(column, column) for column in _wrap_in_list(value)]
    )
    columns_by_name = {str(name).strip().lower(): columns for name, columns in pairs}
    if len(columns_by_name) < len(pairs):
        raise InvalidValueError("two sensors have the same name")
    return columns_by_name


def _normalize_time(value: Any) -> Any:
    """Return (column, unit) pairs. A mapping would turn a column's number into text in the weights' JSON."""
    if isinstance(value, dict):
        return [(int(name) if str(name).isdecimal() else name, unit) for name, unit in value.items()]
    return [item if isinstance(item, list | tuple) else (item, "s") for item in _wrap_in_list(value)]


def _normalize_missing(value: Any) -> Any:
    """Return the markers by lowercase sensor name."""
    if isinstance(value, dict):
        return {str(name).strip().lower(): markers for name, markers in value.items()}
    return {_ALL_SENSORS: value}


def _parse_marker(value: Any) -> float | str:
    """Return a finite number, or else a word such as `timeout` or `inf`."""
    if type(value) not in (int, float, str):
        raise InvalidValueError(f"expected a number or a word, not {value!r:.40}")
    with suppress(ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return str(value).strip().lower()


def _require_target_kind(value: Any) -> Any:
    if type(value) in (int, str):
        raise InvalidValueError(f"specify the target's type: {{class: {value}}} or {{number: {value}}}")
    return value


Column = Annotated[int | str, BeforeValidator(_validate_column)]  # a name, or a number counted from 1
ColumnList = Annotated[list[Column], BeforeValidator(_wrap_in_list), Field(min_length=1)]
StringList = Annotated[list[Annotated[str, BeforeValidator(str)]], BeforeValidator(_wrap_in_list)]
TimeUnit = Annotated[str, make_keyword_validator("time unit", *SECONDS_PER_UNIT)]
MarkerList = Annotated[
    list[Annotated[float | str, BeforeValidator(_parse_marker)]],
    BeforeValidator(_wrap_in_list),
    Field(max_length=MAX_MARKERS),
]


class Target(Section):
    label: Column | None = Field(None, alias="class")
    number: Column | None = None

    @model_validator(mode="after")
    def _require_single_kind(self) -> Self:
        if (self.label is None) == (self.number is None):
            raise InvalidValueError("give either class or number")
        return self

    @property
    def column(self) -> int | str:
        return next(column for column in (self.label, self.number) if column is not None)


class Description(Section):
    version: Literal[1] = 1
    data: StringList = Field(default_factory=list)
    sensors: Annotated[
        dict[str, ColumnList],
        BeforeValidator(_normalize_sensors),
        Field(min_length=1, max_length=MAX_SENSORS),
    ]
    target: Annotated[Target, BeforeValidator(_require_target_kind)]
    window: Annotated[StrictInteger, Field(ge=1, le=MAX_WINDOW)] = 1
    stride: Annotated[StrictInteger, Field(ge=1)] = 1
    group: Column | None = None
    test: StringList = Field(default_factory=list)
    test_share: Annotated[Number, Field(ge=0, lt=1)] = 0.2
    time: Annotated[list[tuple[Column, TimeUnit]], BeforeValidator(_normalize_time)] = Field(
        default_factory=list
    )
    clock: Annotated[str, BeforeValidator(lambda name: str(name).strip().lower())] | None = None
    max_gap: Annotated[Number, Field(gt=0)] | None = None
    missing: Annotated[dict[str, MarkerList], BeforeValidator(_normalize_missing)] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        for key in "clock", "max_gap":
            if getattr(self, key) and not self.time:
                raise InvalidValueError("this needs `time`, the name of the time column", (key,))
        for key, name in ("clock", self.clock), *(("missing", name) for name in self.missing):
            if name and name not in self.sensors:
                raise InvalidValueError(format_unknown_name("sensor", name, self.sensors), (key,))
        return self

    @property
    def sensor_columns(self) -> list[int | str]:
        return [column for columns in self.sensors.values() for column in columns]

    @property
    def clock_columns(self) -> list[int | str]:
        """The columns whose readings may be the rows."""
        return self.sensors[self.clock] if self.clock else self.sensor_columns

    def get_failure_markers(self, column: int | str) -> list[float | str]:
        """Return the values that mark a failed reading in `column`. A target has none."""
        return [
            marker
            for name, markers in self.missing.items()
            if column in (self.sensors[name] if name else self.sensor_columns)
            for marker in markers
        ]

    def serialize(self) -> dict[str, Any]:
        """Return the keys to store in weights. Unused ones are omitted, as in weights that predate them."""
        unused_keys = {key for key in ("time", "clock", "max_gap", "missing") if not getattr(self, key)}
        return self.model_dump(mode="json", exclude={"data", *unused_keys})
