"""Overriding nested values in scenario data."""

from collections.abc import Sequence
from typing import Any

from hal.errors import BadInput, InvalidValueError
from sonarbench_common.yaml import parse_yaml


def replace_value(data: Any, key: Sequence[str], value: Any) -> Any:
    """Return a copy of `data` with `value` at `key`.

    Only the containers along `key` are copied. None is mutated, so YAML aliases keep their values.
    """
    if not key:
        return value
    first_key, *remaining_keys = key
    if isinstance(data, list | tuple) or (data is None and first_key.isdecimal()):
        items = list(data or ())
        if not first_key.isdecimal() or int(first_key) > len(items):
            raise InvalidValueError(
                f"there is no item '{first_key}' in a list of {len(items)}; the first is 0"
            )
        index = int(first_key)
        old_item = items[index] if index < len(items) else None
        return [*items[:index], replace_value(old_item, remaining_keys, value), *items[index + 1 :]]
    if data is not None and not isinstance(data, dict):
        raise InvalidValueError(f"the scenario has {data!r:.40} there, which has no '{first_key}'")
    entries = data or {}
    name = (
        first_key
        if first_key in entries
        else next((entry_key for entry_key in entries if entry_key.lower() == first_key.lower()), first_key)
    )
    return {**entries, name: replace_value(entries.get(name), remaining_keys, value)}


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Parse each `KEY=VALUE`, such as `car.heading=30`, into a dotted key and a YAML value."""
    values = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        if not key.strip() or not value.strip():
            raise BadInput(f"--set takes KEY=VALUE, such as car.heading=30, not '{setting}'")
        values[key.strip()] = parse_yaml(value, f"--set {key}").data
    return values
