"""Scenario data as normalized builtin types, which a campaign can edit without validating each step."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sim.scenario.field_types import ensure_list
from sim.scenario.overrides import replace_value

ScenarioData = dict[str, Any]
_Key = tuple[str, ...]  # in a pattern, "*" matches any name or index
_SENSOR_PATTERN = ("car", "model", "sensors", "*")
_CHECK_PATTERN = ("expect", "custom", "*")
# The keys below these keep their case.
_VERBATIM_PATTERNS = (("controller", "params"), (*_SENSOR_PATTERN, "params"), (*_CHECK_PATTERN, "params"))
_SHORTHAND_KEYS = {
    ("controller",): "use",
    ("variation",): "preset",
    ("world", "clutter"): "count",
    _SENSOR_PATTERN: "use",
    _CHECK_PATTERN: "use",
}


class FileReference(NamedTuple):
    """A file that a scenario names."""

    kind: str  # a key of FILE_REFERENCE_KEYS
    name: str  # relative to the scenario


FILE_REFERENCE_KEYS = {
    "controller": ("controller", "use"),
    "weights": ("controller", "params", "weights"),
    "map": ("world", "map"),
    "car": ("car", "model"),
    "camera": ("car", "camera", "weights"),
    "sensor": (*_SENSOR_PATTERN, "use"),
    "check": (*_CHECK_PATTERN, "use"),
}
CLASS_REFERENCE_KINDS = ("controller", "sensor", "check")  # written as file.py:Class


def _starts_with(key: _Key, pattern: _Key) -> bool:
    return len(key) >= len(pattern) and all(
        part in ("*", name) for name, part in zip(key, pattern, strict=False)
    )


def normalize_scenario_data(value: Any, key: tuple[str, ...] = ()) -> Any:
    """Return `value` with lower-case keys, no empty keys, and shorthands expanded."""
    if value is None or (
        "params" in key and any(_starts_with(key, pattern) for pattern in _VERBATIM_PATTERNS)
    ):
        return value
    if key == _CHECK_PATTERN[:-1]:
        value = ensure_list(value)
    if isinstance(value, Mapping):
        # {radius: 0,075} has an empty key `075`, which stays to be reported.
        items = ((str(name).strip().lower(), child) for name, child in value.items())
        entries = {name: child for name, child in items if child is not None or name.isdigit()}
        return {
            name: normalize_scenario_data(child, (*key, name))
            for name, child in entries.items()
            if key or name != "vary"
        }
    if isinstance(value, list | tuple):
        return [normalize_scenario_data(child, (*key, str(index))) for index, child in enumerate(value)]
    for pattern, shorthand_key in _SHORTHAND_KEYS.items():
        if len(key) == len(pattern) and _starts_with(key, pattern):
            return {shorthand_key: value}
    return value


def split_dotted_key(dotted_key: str) -> tuple[str, ...]:
    parts = [part.strip() for part in dotted_key.split(".")]
    lowered = tuple(part.lower() for part in parts)
    length = next(
        (len(pattern) for pattern in _VERBATIM_PATTERNS if _starts_with(lowered, pattern)), len(parts)
    )
    return (*lowered[:length], *parts[length:])


def get_value(data: Any, key: tuple[str, ...]) -> Any:
    """Return the value at `key`, or None if `data` has no such key."""
    for part in key:
        if isinstance(data, list | tuple):
            data = data[int(part)] if part.isdecimal() and int(part) < len(data) else None
        else:
            data = data.get(part) if isinstance(data, dict) else None
    return data


def replace_values(data: ScenarioData, values: Mapping[str, Any]) -> ScenarioData:
    """Return a copy with `values` at their dotted keys, parents first. Raises InvalidValueError."""
    for dotted_key in sorted(values, key=lambda dotted_key: dotted_key.count(".")):
        key = split_dotted_key(dotted_key)
        data = replace_value(data, key, normalize_scenario_data(values[dotted_key], key))
    return data


def remove_key(data: ScenarioData, key: tuple[str, ...]) -> ScenarioData:
    remaining = {name: value for name, value in get_value(data, key[:-1]).items() if name != key[-1]}
    return replace_value(data, key[:-1], remaining)


def iterate_leaves(value: Any, key: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield `(key, scalar)` for each scalar in `value`."""
    if isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_leaves(child, (*key, str(name)))
    else:
        yield key, value


def _expand_pattern(data: Any, pattern: _Key) -> list[_Key]:
    if "*" not in pattern:
        return [pattern]
    index = pattern.index("*")
    parent = get_value(data, pattern[:index])
    names = parent if isinstance(parent, dict) else range(len(parent)) if isinstance(parent, list) else ()
    return [(*pattern[:index], str(name), *pattern[index + 1 :]) for name in names]


def find_file_references(data: ScenarioData) -> dict[_Key, FileReference]:
    """Return the files that `data` names, by their keys."""
    references = {}
    for kind, pattern in FILE_REFERENCE_KEYS.items():
        for key in _expand_pattern(data, pattern):
            name, is_class = get_value(data, key), kind in CLASS_REFERENCE_KINDS
            if isinstance(name, str) and (not is_class or ":" in name):
                references[key] = FileReference(kind, name.rpartition(":")[0].strip() if is_class else name)
    return references


def rename_file_references(data: ScenarioData, get_new_name: Callable[[FileReference], str]) -> ScenarioData:
    """Return a copy with each file name replaced by `get_new_name(reference)`."""
    for key, reference in find_file_references(data).items():
        name = get_new_name(reference)
        if reference.kind in CLASS_REFERENCE_KINDS:
            name += ":" + get_value(data, key).rpartition(":")[2]
        data = replace_value(data, key, name)
    return data


def rebase_paths(data: ScenarioData, old_directory: Path, new_directory: Path) -> ScenarioData:
    """Return a copy whose relative paths are converted from `old_directory` to `new_directory`."""

    def get_rebased_name(reference: FileReference) -> str:
        file = old_directory / reference.name
        relative_path = os.path.relpath(file.parent.resolve() / file.name, new_directory.resolve())
        return reference.name if Path(reference.name).is_absolute() else relative_path

    return rename_file_references(data, get_rebased_name)
