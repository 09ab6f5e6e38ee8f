"""Validated overrides of nested dataclasses. The board reads car files too, and has no pydantic."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from hal.errors import InvalidValueError, KeyPath
from hal.value_rules import (
    format_value,
    get_length_hint,
    normalize_keyword,
    parse_flag,
    parse_integer,
    parse_keyword,
    parse_number,
    validate_keys,
)

ABSENT = "absent"
_Limits = tuple[float, float]
_DEFAULT_LIMITS: _Limits = (-1e6, 1e6)


def make_range_metadata(low: float, high: float) -> dict[str, _Limits]:
    """Return field metadata that limits a number, or each number in a tuple, to [`low`, `high`]."""
    return {"limits": (low, high)}


def apply_overrides(
    default: Any, overrides: Any, key: KeyPath = (), limits: _Limits = _DEFAULT_LIMITS
) -> Any:
    """Return `default` with the items named in `overrides` replaced by values of the same type."""
    if overrides is None:
        return default
    if is_dataclass(default) and not isinstance(default, type):
        metadata = {field.name: field.metadata for field in fields(default)}
        changes = {}
        for name, value in validate_keys(overrides, metadata, key).items():
            field_limits, choices = (
                metadata[name].get("limits", _DEFAULT_LIMITS),
                metadata[name].get("choices"),
            )
            changes[name] = apply_overrides(getattr(default, name), value, (*key, name), field_limits)
            if choices and changes[name] not in choices:
                message = f"expected one of {', '.join(map(str, choices))}, not {format_value(value)}"
                raise InvalidValueError(message, (*key, name))
        return replace(default, **changes)
    if isinstance(default, tuple):
        if not isinstance(overrides, list | tuple) or len(overrides) != len(default) or None in overrides:
            hint = get_length_hint(len(overrides), len(default)) if isinstance(overrides, list) else ""
            raise InvalidValueError(
                f"expected a list like {to_builtin_types(default)}, not {format_value(overrides)}{hint}", key
            )
        return tuple(
            apply_overrides(item, overrides[index], (*key, index), limits)
            for index, item in enumerate(default)
        )
    return _parse_scalar(default, overrides, key, limits)


def to_builtin_types(value: Any) -> Any:
    """Convert nested dataclasses to dictionaries and lists."""
    if is_dataclass(value):
        return {field.name: to_builtin_types(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {name: to_builtin_types(item) for name, item in value.items()}
    return [to_builtin_types(item) for item in value] if isinstance(value, tuple) else value


def is_absent(value: object, key: KeyPath) -> bool:
    """Return whether `value` is the keyword `absent`. Raise InvalidValueError for any other string."""
    return isinstance(value, str) and parse_keyword(value, [ABSENT], "keyword", key) == ABSENT


def _parse_scalar(default: object, value: Any, key: KeyPath, limits: _Limits) -> object:
    if isinstance(default, bool):
        return parse_flag(value, key)
    if isinstance(default, float):
        return parse_number(value, key, limits)
    if isinstance(default, int):
        return int(parse_number(parse_integer(value, key), key, limits))
    if not isinstance(value, str):  # the only strings are pin names
        raise InvalidValueError(
            f"expected a pin name like {default or 'P9_25'}, not {format_value(value)}", key
        )
    return normalize_keyword(value).upper()
