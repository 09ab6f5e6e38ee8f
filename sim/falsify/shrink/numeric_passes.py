"""Shrink passes that shorten fault windows and round numbers."""

import math
from collections.abc import Iterator

from sim.falsify.shrink.failure import Failure, ShrinkCandidate
from sim.falsify.shrink.removal_passes import find_unreferenced_faults
from sim.scenario.overrides import replace_value
from sim.scenario.scenario_data import iterate_leaves

_WINDOW_DURATIONS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128)
# Rounded to decimal places; other values are rounded to significant digits.
_FIXED_PRECISION_KEYS = ("at", "from", "to", "velocity", "path", "start", "end")


def shorten_fault_windows(failure: Failure) -> Iterator[ShrinkCandidate]:
    data, time = failure.data, failure.time
    for index in find_unreferenced_faults(data):
        fault = data["faults"][index]
        start, end = fault.get("start", 0), fault.get("end", math.inf)
        latest_end = min(end, math.ceil(time))
        starts = (math.floor(latest_end - window_duration) for window_duration in _WINDOW_DURATIONS[1:])
        ends = (
            _normalize_number(math.ceil(2 * (start + window_duration)) / 2)
            for window_duration in _WINDOW_DURATIONS
        )
        changes = [("start", value) for value in starts if value > start]
        ends_to_try = (*(value for value in ends if value < latest_end), latest_end)
        changes += (("end", value) for value in ends_to_try if start < value < end)
        for key, value in (
            changes if failure.is_event or latest_end < failure.result.sim_seconds else changes[:-1]
        ):
            yield ShrinkCandidate(
                (index, key, value), replace_value(data, ("faults", str(index), key), value)
            )


def round_numbers(failure: Failure) -> Iterator[ShrinkCandidate]:
    """Yield candidates with one number rounded. `expect`, zones, goal, car and controller are fixed."""
    fault_keys = {("faults", str(index)) for index in find_unreferenced_faults(failure.data)}
    for key, value in iterate_leaves(failure.data):
        is_roundable = key[0] in ("world", "sensors") or key[:2] in (
            *fault_keys,
            ("car", "at"),
            ("car", "heading"),
        )
        if type(value) not in (int, float) or not is_roundable or key[:2] == ("world", "zones"):
            continue
        if key[-1] == "heading":
            rounded_values = [round(value, digits) for digits in (-1, 0, 1)]
        elif {*key[-3:]} & {*_FIXED_PRECISION_KEYS}:
            # Rounding to integer metres could block the only path to the goal.
            rounded_values = [round(value, digits) for digits in (0, 1, 2)[not failure.is_event :]]
        elif isinstance(value, float):
            rounded_values = [float(f"{value:.{digits}g}") for digits in (1, 2, 3)]
        else:
            continue
        for rounded_value in (
            rounded_values[: rounded_values.index(value)] if value in rounded_values else rounded_values
        ):
            yield ShrinkCandidate(
                (key, rounded_value), replace_value(failure.data, key, _normalize_number(rounded_value))
            )


def _normalize_number(number: float) -> float:
    return int(number) if number == int(number) else number
