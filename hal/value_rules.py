"""The rules for keys, keywords, flags and numbers in every file that users write.

`hal.dataclass_validation` applies them to dataclasses, and `sonarbench_common.schema` to pydantic models.
Each `parse_` function raises InvalidValueError at `key`.
"""

import re
from collections.abc import Collection, Mapping
from math import inf
from numbers import Real
from typing import Any

from hal.errors import DECIMAL_COMMA_HINT, InvalidValueError, KeyPath, format_unknown_name

_FLAG_VALUES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def normalize_keys(mapping: object, key: KeyPath) -> dict[str, Any]:
    """Return `mapping` with its keys stripped and in lower case. None counts as an empty mapping."""
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping):
        raise InvalidValueError(f"expected keys with values, not {mapping!r:.60}", key)
    normalized: dict[str, Any] = {}
    for name, value in mapping.items():
        if (normalized_name := str(name).strip().lower()) in normalized:
            raise InvalidValueError(f"the key '{normalized_name}' is repeated", (*key, name))
        normalized[normalized_name] = value
    return normalized


def validate_keys(mapping: object, allowed_keys: Collection[str], key: KeyPath) -> dict[str, Any]:
    normalized = normalize_keys(mapping, key)
    for name in normalized:
        if name not in allowed_keys and name.isdigit():  # in {radius: 0,075} the digits are read as a key
            raise InvalidValueError(f"'{name}' is not a key{DECIMAL_COMMA_HINT}", (*key, name))
        if name not in allowed_keys:
            raise InvalidValueError(format_unknown_name("key", name, allowed_keys), (*key, name))
    return normalized


def normalize_keyword(value: Any) -> Any:
    """Normalize a keyword: `Front` is `front`, and `Stuck-High` is `stuck_high`. Other types pass through."""
    return re.sub(r"[ -]", "_", value.strip().lower()) if isinstance(value, str) else value


def parse_keyword(value: object, choices: Collection[str], description: str, key: KeyPath = ()) -> str:
    """Accept one of `choices`. The error names `description` and the nearest choice."""
    if not isinstance(value, str) or normalize_keyword(value) not in choices:
        raise InvalidValueError(format_unknown_name(description, value, choices), key)
    return normalize_keyword(value)


def parse_flag(value: object, key: KeyPath = ()) -> bool:
    """Accept true, yes or on, and false, no or off, in any letter case."""
    flag = _FLAG_VALUES.get(normalize_keyword(value)) if isinstance(value, str) else value
    if not isinstance(flag, bool):
        raise InvalidValueError(f"expected true or false, not {format_value(value)}", key)
    return flag


def parse_number(value: Any, key: KeyPath = (), limits: tuple[float, float] | None = None) -> float:
    """Accept a finite number within the inclusive `limits`, but no Boolean or string."""
    if not _is_number(value):
        raise InvalidValueError(f"expected a number, not {format_value(value)}{get_number_hint(value)}", key)
    if limits and not limits[0] <= value <= limits[1]:
        raise InvalidValueError(
            f"expected a number from {limits[0]:g} to {limits[1]:g}, not {value!s:.60}", key
        )
    if not -inf < value < inf or (isinstance(value, int) and value.bit_length() > 1023):
        raise InvalidValueError(f"expected a finite number, not {value!s:.60}", key)
    return float(value)


def parse_integer(value: Any, key: KeyPath = ()) -> int:
    """Accept a number without a fractional part, such as 3 or 1e3."""
    if not _is_number(value) or value % 1 != 0:
        raise InvalidValueError(
            f"expected an integer, not {format_value(value)}{get_number_hint(value)}", key
        )
    return int(value)


def format_value(value: object) -> str:
    """Format `value` for an error message, with Booleans as YAML spells them."""
    return str(value).lower() if isinstance(value, bool) else f"{value!r:.60}"


def get_length_hint(length: int, expected_length: int) -> str:
    """Return a hint if decimal commas could explain a list of `length` values, as in [0,5, 1,5]."""
    return DECIMAL_COMMA_HINT if expected_length < length <= 2 * expected_length else ""


def get_number_hint(value: object) -> str:
    """Return a hint if `value` is a string that resembles a number, or an empty string."""
    match = re.fullmatch(r"-?\d+(?:(,)\d+|\.\d+)?", value) if isinstance(value, str) else None
    return "" if not match else DECIMAL_COMMA_HINT if match[1] else "; in quotes it is text"


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real)) and not isinstance(value, bool)  # Real alone is slower
