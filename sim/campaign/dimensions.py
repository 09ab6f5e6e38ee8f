"""The domain of one key under `vary`: a range or a list of choices."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from hal.errors import InvalidValueError
from sonarbench_common.schema import Flag, Number, Section

MAX_CHOICES = 10_000
_BIN_COUNT = 5  # bins for a range in a sweep summary
_MAX_SINGLE_VALUE_BINS = 12  # a discrete range of up to this many values gets one bin for each
_RangeBound = Annotated[Number, Field(ge=-1e15, le=1e15)]


def format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Range(Section):
    min: _RangeBound
    max: _RangeBound
    step: Annotated[Number, Field(ge=1e-12)] | None = None
    log: Flag = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.min > self.max:
            raise InvalidValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        if self.log and (self.min <= 0 or self.step):
            raise InvalidValueError("a log range requires a min above 0, and no step", ("log",))
        return self

    @property
    def value_count(self) -> int | None:
        """The number of values, or None for a continuous range."""
        if self.step:
            return math.floor((self.max - self.min) / self.step + 1e-9) + 1
        return 1 if self.min == self.max else None

    def get_value(self, index: int) -> float:
        value = round(self.min + index * (self.step or 0), 12)
        return int(value) if self.min.is_integer() and (self.step or 1.0).is_integer() else value

    def get_quantile(self, fraction: float) -> float:
        """Return the value at `fraction` of the range, rounded to about five significant digits."""
        if count := self.value_count:
            return self.get_value(min(int(fraction * count), count - 1))
        if self.log:
            value = float(f"{self.min * (self.max / self.min) ** fraction:.5g}")
        else:
            span = self.max - self.min
            value = round(self.min + fraction * span, 4 - math.floor(math.log10(span)))
        return min(max(value, self.min), self.max)

    def get_fraction(self, value: float) -> float:
        if count := self.value_count:
            return (round((value - self.min) / (self.step or 1)) + 0.5) / count
        if self.log:
            return math.log(value / self.min) / math.log(self.max / self.min)
        return (value - self.min) / (self.max - self.min)

    def get_bin(self, value: float) -> tuple[int, str]:
        """Return the index and label of the bin that contains `value`."""
        value_count = self.value_count
        bin_count = value_count if value_count and value_count <= _MAX_SINGLE_VALUE_BINS else _BIN_COUNT
        index = min(max(int(self.get_fraction(value) * bin_count), 0), bin_count - 1)
        if bin_count == value_count:
            return index, f"{value:g}"
        low, high = index / bin_count, (index + 1) / bin_count
        if value_count:
            start_index, stop_index = (math.ceil(edge * value_count - 0.5) for edge in (low, high))
            return index, f"{self.get_value(start_index):g} to {self.get_value(stop_index - 1):g}"
        return index, f"{self.get_quantile(low):g} to {self.get_quantile(high):g}"


@dataclass(frozen=True)
class Choices:
    values: Sequence[Any]

    def __post_init__(self) -> None:
        if not 0 < len(self.values) <= MAX_CHOICES:
            raise InvalidValueError(f"expected from 1 to {MAX_CHOICES:,} choices, not {len(self.values):,}")

    @property
    def value_count(self) -> int:
        return len(self.values)

    def get_value(self, index: int) -> Any:
        return self.values[index]

    def get_quantile(self, fraction: float) -> Any:
        return self.values[min(int(fraction * self.value_count), self.value_count - 1)]

    def get_bin(self, value: Any) -> tuple[int, str]:
        return self._indices[format_value(value)], format_value(value)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {format_value(value): index for index, value in enumerate(self.values)}


Dimension = Range | Choices
