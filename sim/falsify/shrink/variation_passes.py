"""Shrink passes that move a run's drawn values towards the nominal car."""

import math
from collections.abc import Iterator, Mapping

from sim.falsify.shrink.failure import Failure, ShrinkCandidate
from sim.falsify.shrink.removal_passes import generate_removal_subsets
from sim.scenario.scenario_data import ScenarioData, get_value
from sim.scenario.variation import flatten_values, get_nominal_value, nest_values

_DEVIATION_FACTORS = (0.25, 0.5, 0.75, 0.9)
_MIN_DEVIATION = 1e-3


def get_fixed_values(data: ScenarioData) -> dict[str, float]:
    return flatten_values(get_value(data, ("variation", "fixed")) or {})


def replace_variation(data: ScenarioData, values: Mapping[str, float]) -> ScenarioData:
    """Return `data` with a car that differs from the nominal one by exactly `values`, whatever the seed."""
    fixed = nest_values({name: value for name, value in values.items() if value != get_nominal_value(name)})
    return {**data, "variation": {"preset": "none", **({"fixed": fixed} if fixed else {})}}


def remove_variation(failure: Failure) -> Iterator[ShrinkCandidate]:
    values = get_fixed_values(failure.data)
    names = list(values)
    for removed_indices in generate_removal_subsets(range(len(names))):
        removed_names = frozenset(names[index] for index in removed_indices)
        kept_values = {name: value for name, value in values.items() if name not in removed_names}
        yield ShrinkCandidate(removed_names, replace_variation(failure.data, kept_values))


def reduce_variation(failure: Failure) -> Iterator[ShrinkCandidate]:
    """Yield candidates with one value nearer to nominal, by a deviation of one or two significant digits."""
    values = get_fixed_values(failure.data)
    for name, value in values.items():
        nominal = get_nominal_value(name)
        deviation = round(abs(value - nominal), 12)
        deviations = {_truncate_digits(deviation, 1), _truncate_digits(deviation, 2)}
        deviations |= {_truncate_digits(factor * deviation, 1) for factor in _DEVIATION_FACTORS}
        for new_deviation in sorted(deviations):
            if _MIN_DEVIATION <= new_deviation < deviation:
                new_value = round(nominal + math.copysign(new_deviation, value - nominal), 12)
                yield ShrinkCandidate(
                    (name, new_value), replace_variation(failure.data, {**values, name: new_value})
                )


def _truncate_digits(number: float, digit_count: int) -> float:
    """Round the non-negative `number` down to `digit_count` significant digits."""
    mantissa, exponent = f"{number:.10e}".split("e")
    return float(f"{mantissa[: digit_count + 1]}e{exponent}")
