"""The files that a scenario may read, so that no output replaces one.

Any text in the scenario, or string literal in a controller, that names an existing file counts. That covers
a controller's parameters and data, the values under `vary`, and scenarios that fail validation.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from hal.errors import BadInput
from sonarbench_common.local_imports import find_local_imports
from sonarbench_common.yaml import MAX_BYTES, parse_yaml, read_yaml

_YAML_KEYS = ("map", "model")  # these name YAML files with any suffix, and a map file names its image
_STRING_LITERAL = re.compile(r"""(?<=['"])[^'"\n\0]+(?=['"])""")
_TOKEN = re.compile(r"""[^\s,{}\[\]'"\0]+""")


def find_input_files(
    scenario_path: Path, controllers: Sequence[str | None] = (), settings: Sequence[str] | None = None
) -> Iterator[Path]:
    """Yield `scenario_path`, and the files named by it and by the `--controller` and `--set` options."""
    options: list[Any] = list(controllers)
    for key, _, value in (setting.partition("=") for setting in settings or ()):
        with suppress(BadInput):
            options.append({key: parse_yaml(value, key).data})
    yield scenario_path
    data = [_read_data_or_tokens(scenario_path), options]
    yield from _find_named_files(data, "", scenario_path.parent, set())


def _get_directory_entry(path: Path) -> Path:
    """Return the directory entry of `path`: a linked file's names are relative to the link."""
    return path.parent.resolve() / path.name


def _read_data_or_tokens(path: Path) -> Any:
    """Return a YAML file's data, or its tokens if it has a syntax error."""
    if not os.path.isfile(path):  # noqa: PTH113  # reading a pipe would consume it
        return None
    with suppress(BadInput):
        return read_yaml(path).data
    with suppress(OSError), path.open(errors="replace") as file:
        return _TOKEN.findall(file.read(MAX_BYTES))
    return None


def _find_named_files(data: Any, key: str, directory: Path, visited: set[Path]) -> Iterator[Path]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _find_named_files(value, str(name), directory, visited)
    elif isinstance(data, list):
        for value in data:
            yield from _find_named_files(value, key, directory, visited)
    elif isinstance(data, str):
        source_name = data.rpartition(":")[0].strip()  # of file.py:Class
        names = {data, source_name, PureWindowsPath(data).name} - {""}
        # `--controller` and a controller's `open` resolve paths in the working directory.
        for path in sorted({base / name for base in (directory, Path()) for name in names}):
            if not os.path.isfile(path) or _get_directory_entry(path) in visited:  # noqa: PTH113
                continue
            visited.add(_get_directory_entry(path))
            yield path
            if path.suffix == ".py" or path.name == Path(source_name).name:
                with suppress(OSError):
                    for source in find_local_imports(path.resolve()):
                        yield source
                        literals = _STRING_LITERAL.findall(source.read_text(errors="replace"))
                        yield from _find_named_files(literals, "", source.parent, visited)
            elif path.suffix.lower() in (".yaml", ".yml") or key.lower().endswith(_YAML_KEYS):
                yield from _find_named_files(_read_data_or_tokens(path), "", path.parent, visited)
