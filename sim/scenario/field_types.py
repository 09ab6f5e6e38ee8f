"""The constrained types of scenario fields, and their limits."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from hal.errors import InvalidValueError
from sonarbench_common.schema import Number, Section

MAX_OBSTACLES = 20_000
MAX_MOVING_OBSTACLES = 500
MAX_FAULTS = 1_000
MAX_ROUTE_POINTS = 1_000
MAX_DURATION = 24 * 3600
MAX_DISTANCE = 10_000

Coordinate = Annotated[Number, Field(ge=-MAX_DISTANCE, le=MAX_DISTANCE)]
Point = tuple[Coordinate, Coordinate]
Length = Annotated[Number, Field(ge=0.001, le=MAX_DISTANCE)]
Bearing = Annotated[Number, Field(ge=-3600, le=3600)]
Time = Annotated[Number, Field(ge=0, le=1e9)]
UnitFraction = Annotated[Number, Field(ge=0, le=1)]
NonNegativeNumber = Annotated[Number, Field(ge=0)]

_Item = TypeVar("_Item")
ObstacleTuple = Annotated[tuple[_Item, ...], Field(max_length=MAX_OBSTACLES, fail_fast=True)]


def _reject_single_point(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and isinstance(value[0], int | float):
        raise InvalidValueError("expected a list of points, each in its own brackets, as in [[1, 2]]")
    return value


Route = Annotated[
    tuple[Point, ...],
    Field(max_length=MAX_ROUTE_POINTS, fail_fast=True),
    BeforeValidator(_reject_single_point),
]


def ensure_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Window(Section):
    start: Time = 0.0
    end: Time | None = Field(default=None, description="Defaults to the end of the run")

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise InvalidValueError(
                f"the window's end ({self.end:g} s) isn't after its start ({self.start:g} s)", ("end",)
            )
        return self

    def contains_time(self, time: float) -> bool:
        return self.start <= time and (self.end is None or time < self.end)
