"""Distinguishes scenarios, valid or not, from other YAML files by their keys, without the simulator."""

import codecs
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from enum import Enum, auto
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from sonarbench_pytest.imports import import_isolated

# A test compares these two with `sim.Scenario`, whose import would take too long here.
SECTION_KEYS = {
    "world": "temperature walls boxes posts clutter zones map physics_step",
    "car": "at heading model camera",
    "goal": "heading distance at via within stop",
    "sensors": "sonar compass gyro",
    "faults": "start end sensor kind value sigma offset rate delay probability field gain strength modality",
    "expect": "collisions min_clearance path_length iou states never always reach_goal time_to_goal during "
    "reactions requirements custom",
}
OTHER_KEYS = ("format", "seed", "duration", "controller", "variation", "vary")

_KEY_PATTERN = r"""["']?([\w-]+)["']?[ \t]*:"""
_MAX_BYTES = 16_000_000


class _ScenarioMatch(Enum):
    DISTINCTIVE = auto()  # it has sections that only a scenario has
    GENERIC = auto()  # every key is a scenario's, but a settings file could have them too
    AMBIGUOUS = auto()  # half of the keys or more are a scenario's, or it has no key
    FOREIGN = auto()


def is_scenario(file: Path, session: pytest.Session) -> bool:
    """Whether to collect `file`. An invalid scenario is collected, so that its test reports the error."""
    if not _is_yaml(file):
        return False
    if session.isinitpath(file):
        return _classify_file(file) is not _ScenarioMatch.FOREIGN
    if file.name.startswith("."):
        return False
    directories = (parent for parent in file.parents if parent not in session.config.rootpath.parents)
    scenario_directory = next((path for path in directories if path.name.lower() == "scenarios"), None)
    if scenario_directory is None:
        text = _read_text(file).lower()
        return any(key in text for key in SECTION_KEYS) and _classify_file(file) is _ScenarioMatch.DISTINCTIVE
    if (match := _classify_file(file)) is _ScenarioMatch.AMBIGUOUS:
        return any(_contains_scenario(directory) for directory in {file.parent, scenario_directory})
    return match is not _ScenarioMatch.FOREIGN


def _is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml") and file.is_file()


@cache
def _contains_scenario(directory: Path) -> bool:
    files = filter(_is_yaml, directory.rglob("*"))
    return any(_classify_file(file) in (_ScenarioMatch.DISTINCTIVE, _ScenarioMatch.GENERIC) for file in files)


def _classify_file(file: Path) -> _ScenarioMatch:
    parser = _import_parser()
    try:
        data = parser.read_yaml(file).data
    except parser.BadInput:
        data = _recover_keys(_read_text(file))
    if not isinstance(data, dict):
        return _ScenarioMatch.FOREIGN
    values = {name.strip().lower(): value for name, value in data.items()}
    values.pop("format", None)  # car files have it too
    if _import_car_parser().is_car_description(values):
        return _ScenarioMatch.FOREIGN
    counts = Counter(_classify_entry(key, value) for key, value in values.items())
    distinctive_count, foreign_count = counts[_ScenarioMatch.DISTINCTIVE], counts[_ScenarioMatch.FOREIGN]
    if distinctive_count and 2 * distinctive_count + counts[_ScenarioMatch.GENERIC] > foreign_count:
        return _ScenarioMatch.DISTINCTIVE
    if values and counts[_ScenarioMatch.GENERIC] == len(values):
        return _ScenarioMatch.DISTINCTIVE if values.keys() & SECTION_KEYS else _ScenarioMatch.GENERIC
    return _ScenarioMatch.AMBIGUOUS if 2 * foreign_count <= len(values) else _ScenarioMatch.FOREIGN


def _classify_entry(name: str, value: Any) -> _ScenarioMatch:
    """Classify one top-level key with its value."""
    key = _match_key(name, [*SECTION_KEYS, *OTHER_KEYS], min_similarity=0.8)
    if key is None:
        return _ScenarioMatch.FOREIGN
    if key in SECTION_KEYS and value not in (None, [], {}):
        nested_names, known_keys = _get_nested_keys(value), SECTION_KEYS[key].split()
        known_count = sum(
            bool(_match_key(nested, known_keys, min_similarity=0.85)) for nested in nested_names
        )
        if 2 * known_count > len(nested_names):
            return _ScenarioMatch.DISTINCTIVE
        if not known_count:
            return _ScenarioMatch.AMBIGUOUS
    return _ScenarioMatch.GENERIC if key == name else _ScenarioMatch.AMBIGUOUS


@cache
def _import_car_parser() -> ModuleType:
    return import_isolated("hal.car_parser")


@cache
def _import_parser() -> ModuleType:
    return import_isolated("sonarbench_common.yaml")


def _match_key(name: str, keys: Collection[str], min_similarity: float) -> str | None:
    """Return the element of `keys` that equals `name`, or that `name` is a misspelling of."""
    return next(iter(get_close_matches(name.strip().lower(), keys, n=1, cutoff=min_similarity)), None)


def _get_nested_keys(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [key for item in items if isinstance(item, dict) for key in item]


def _recover_keys(text: str) -> dict[str, Any]:
    """Approximate the data of a file that doesn't parse: each outermost key, with its first nested key."""
    text = re.sub(r"(?m)(^|\s)#.*", "", text)
    all_keys = re.findall(rf"(?<![\w-]){_KEY_PATTERN}", text)
    line_keys = re.findall(rf"(?m)^([^\S\n]*){_KEY_PATTERN}", text)
    min_indent = min((len(indent) for indent, _ in line_keys), default=0)
    outer_keys = {key for indent, key in line_keys if len(indent) == min_indent}
    if text.lstrip().startswith("{"):
        outer_keys |= {*all_keys[:1], *(key for key in all_keys if key in SECTION_KEYS)}
    data: dict[str, Any] = {}
    nested_keys: dict[str, None] = {}
    for key in all_keys:
        if key in outer_keys:
            nested_keys = data.setdefault(key, {})
        elif not nested_keys:  # deeper keys, which follow, are indistinguishable from this level's
            nested_keys[key] = None
    return data


def _read_text(file: Path) -> str:
    content = b""
    with suppress(OSError), file.open("rb") as stream:
        content = stream.read(_MAX_BYTES)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").replace("\0", "")
