"""Writing scenario data as readable, editable YAML."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from hal.errors import BadInput
from sim.scenario import Scenario
from sim.scenario.scenario import FORMAT_VERSION
from sim.scenario.scenario_data import ScenarioData, rebase_paths
from sonarbench_common.atomic_write import check_outputs, write_file

_INLINE_SECTIONS = ("car", "goal", "controller")


def validate_scenario_output_path(path: Path, input_paths: Iterable[Path]) -> None:
    check_outputs([path], input_paths)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_char_device():
        raise BadInput("a scenario's file name must end in .yaml", path)


def write_scenario(
    path: Path,
    data: ScenarioData,
    base_directory: Path,
    header_lines: Iterable[str],
    key_comments: Mapping[str, str] = {},
) -> None:
    """Write `data`, whose paths are relative to `base_directory`, to `path`.

    `header_lines` become leading comments, and each of `key_comments` precedes its top-level key.
    """
    comments = map(_format_comment, [*header_lines, f"To run it: python -m sim run {shlex.quote(path.name)}"])
    text = "\n".join(
        [*comments, format_scenario(rebase_paths(data, base_directory, path.parent), key_comments)]
    )
    write_file(path, text)


def format_scenario(data: ScenarioData, key_comments: Mapping[str, str] = {}) -> str:
    data, lines = {"format": FORMAT_VERSION, **data}, []
    for key, shorthand_key in (("controller", "use"), ("variation", "preset")):
        if list(data.get(key) or ()) == [shorthand_key]:
            data[key] = data[key][shorthand_key]
    for key in (*Scenario.model_fields, *(key for key in data if key not in Scenario.model_fields)):
        if data.get(key) not in (None, [], {}):
            lines += [_format_comment(key_comments[key])] if key in key_comments else []
            lines += _format_block(key, data[key], "")
    return "\n".join(lines) + "\n"


def _format_comment(text: str) -> str:
    return f"# {''.join(character if character.isprintable() else ' ' for character in text)}".rstrip()


def _format_block(key: str, value: Any, indent: str) -> Iterator[str]:
    """Yield the YAML lines of `key`: one per obstacle, fault or expectation."""
    if isinstance(value, dict) and value and not indent and key not in _INLINE_SECTIONS:
        yield f"{key}:"
        for name, child in value.items():
            yield from _format_block(name, child, "  ")
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield f"{indent}{key}:"
        yield from (f"{indent}  - {_format_inline(item)}" for item in value)
    else:
        yield f"{indent}{key}: {_format_inline(value)}"


class _Yaml12Dumper(yaml.SafeDumper):
    """PyYAML writes YAML 1.1, in which the text `1e3` needs no quotes. In 1.2 it is a number."""


_Yaml12Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+.0-9][-+.0-9eE]*$"), list("-+.0123456789")
)


def _format_inline(value: Any) -> str:
    list_text = yaml.dump(
        [value], None, _Yaml12Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=1e9
    )
    return list_text.strip()[1:-1]
