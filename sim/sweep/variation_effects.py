"""The drawn values as parameters of a sweep, named `variation.ROW` or `variation.ROW.PART`."""

from sim.campaign.dimensions import Range
from sim.campaign.parameter_space import ParameterSpace
from sim.scenario.variation import ROWS, flatten_values
from sim.sweep.rows import ResultRow

# Unequal wheels steer the car, which the value of neither wheel shows alone.
_WHEEL_KEYS = [f"variation.{name}" for name, row in ROWS.items() if row.parts == "each_wheel"]
_DIFFERENCE_PART = "left_minus_right"


def build_drawn_dimensions(space: ParameterSpace) -> dict[str, Range]:
    """Return the range of each value that is drawn, and of each difference between the wheels."""
    dimensions = {f"variation.{name}": dimension for name, dimension in space.drawn_dimensions.items()}
    for key in _WHEEL_KEYS:
        if (left := dimensions.get(f"{key}.left")) and (right := dimensions.get(f"{key}.right")):
            dimensions[f"{key}.{_DIFFERENCE_PART}"] = Range(
                min=round(left.min - right.max, 12), max=round(left.max - right.min, 12)
            )
    return dimensions


def get_drawn_values(row: ResultRow) -> dict[str, float]:
    """Return the values of a run. An invalid run has none, and nor has a run of release 0.1.0."""
    values = {f"variation.{name}": value for name, value in flatten_values(row.get("variation", {})).items()}
    for key in _WHEEL_KEYS:
        if f"{key}.left" in values and f"{key}.right" in values:
            values[f"{key}.{_DIFFERENCE_PART}"] = round(values[f"{key}.left"] - values[f"{key}.right"], 12)
    return values
