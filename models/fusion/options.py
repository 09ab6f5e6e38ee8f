"""Parsing of the name lists and failure options of the command line."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hal.errors import BadInput, format_unknown_name
from models.fusion.failures import FAILURE_KINDS, NO_FAILURES, Failures


def parse_name_list(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip().lower() for name in text.split(",") if name.strip()))


def find_name_indexes(
    noun: str, requested_names: Sequence[str], known_names: Sequence[str]
) -> tuple[int, ...]:
    """Return the index in `known_names` of each of `requested_names`, ignoring case."""
    lowercase_names = [name.lower() for name in known_names]
    for name in requested_names:
        if name.lower() not in lowercase_names:
            raise BadInput(format_unknown_name(noun, name, known_names))
    return tuple(lowercase_names.index(name.lower()) for name in requested_names)


def parse_failure_options(
    sensor_names: Sequence[str],
    failure: str,
    clean_count: int | None,
    failing: str,
    fixed: str,
    clean_fraction: float | None,
    default: Failures = NO_FAILURES,
) -> Failures:
    """Return `default`, overridden by the given options.

    If `failure` is given without a sensor selection, from one to all but one of the sensors fail.
    """
    selector_count = sum((clean_count is not None, bool(failing), bool(fixed)))
    if selector_count > 1:
        raise BadInput("give only one of --clean, --failing and --fixed")
    kinds = parse_name_list(failure)
    if kinds == ["none"]:
        if selector_count and clean_count != len(sensor_names):
            raise BadInput("with --failure none, no sensor fails: omit --clean, --failing and --fixed")
        return NO_FAILURES
    find_name_indexes("failure", kinds, list(FAILURE_KINDS))
    failures = replace(default, kinds=tuple(kinds) or default.kinds)
    if clean_fraction is not None:
        failures = replace(failures, clean_share=clean_fraction)
    if fixed:
        return replace(
            failures, count=(0, 0), fixed=find_name_indexes("sensor", parse_name_list(fixed), sensor_names)
        )
    if clean_count is not None:
        if clean_count > len(sensor_names):
            raise BadInput(f"--clean is {clean_count}, and there are only {len(sensor_names)} sensors")
        return replace(failures, count=(len(sensor_names) - clean_count,) * 2)
    if failing:
        return replace(failures, count=_parse_count_range(failing, len(sensor_names)))
    return replace(failures, count=(1, max(1, len(sensor_names) - 1))) if kinds else failures


def _parse_count_range(text: str, sensor_count: int) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d{1,6})(?: *[-,] *(\d{1,6}))?", text.strip()):
        min_count, max_count = int(match[1]), int(match[2] or match[1])
        if min_count <= max_count <= sensor_count:
            return min_count, max_count
    raise BadInput(f"--failing takes an integer or a range within 0-{sensor_count}, not '{text}'")
