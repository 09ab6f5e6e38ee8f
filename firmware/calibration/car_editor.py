"""Changes keys of a car file, and keeps its comments, key order and styles."""

import codecs
import io
import re
from collections.abc import Mapping
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

from hal.errors import BadInput
from hal.value_rules import normalize_keys
from sonarbench_common.atomic_write import check_writable, write_file
from sonarbench_common.car_file import FORMAT_VERSION, load_car, parse_car_document
from sonarbench_common.yaml import parse_yaml

# ruamel.yaml would drop the comments before a document's start marker.
_PREAMBLE_PATTERN = re.compile(r"(?:[ \t]*(?:[#%].*)?\n)*---[ \t]*(?:#.*)?\n")
_INDENTED_KEY_PATTERN = re.compile(r"^( +)[^\s#-]", re.MULTILINE)


class CarEditor:
    """Updates keys of a car file, which need not exist. A backup keeps the old values."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_saved = path, False
        self.backup_path: Path | None = None
        if path.exists():
            load_car(path)
        check_writable(path)

    def save_changes(self, changes: Mapping[str, Any]) -> None:
        """Raise `BadInput`, and write nothing, if the changed car is invalid."""
        text = edit_car_text(self.path, changes)
        if self.path.exists() and not self.is_saved:
            candidates = (self.path.with_name(f"{self.path.name}.{number}") for number in count(1))
            self.backup_path = next(
                candidate for candidate in candidates if not (candidate.exists() or candidate.is_symlink())
            )
            write_file(self.backup_path, self.path.read_bytes())
        write_file(self.path, text.encode())
        self.is_saved = True


def edit_car_text(path: Path, changes: Mapping[str, Any]) -> str:
    """Return the text of the car file `path`, which need not exist, with the nested keys in `changes` set."""
    from ruamel.yaml import YAML, YAMLError

    source = path.read_bytes() if path.exists() else b""
    is_utf16 = source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = source.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\u00a0", " ")
    newline, text = "\r\n" if "\r\n" in text else "\n", text.replace("\r\n", "\n")
    preamble = match[0] if (match := _PREAMBLE_PATTERN.match(text)) else ""
    yaml, output = YAML(pure=True), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=min(map(len, _INDENTED_KEY_PATTERN.findall(text)), default=2), sequence=4, offset=2)
    try:
        root = yaml.load(text.removeprefix(preamble) or f"format: {FORMAT_VERSION}")
    except YAMLError as error:
        raise BadInput(f"can't be edited: {error}", path) from None
    if "format" not in normalize_keys(root, ()):
        if root.fa.flow_style() or text.startswith(" "):
            root["format"] = FORMAT_VERSION
        else:
            preamble += f"format: {FORMAT_VERSION}\n"
    yaml.dump(_apply_changes(root, changes), output)
    text = preamble + output.getvalue()
    parse_car_document(parse_yaml(text, path))
    return text.replace("\n", newline)


def _apply_changes(node: Any, change: Any) -> Any:
    """Return `node` with `change` applied. Collections change in place, because they hold the comments."""
    from ruamel.yaml.comments import CommentedMap, CommentedSeq

    if not isinstance(change, Mapping | list):
        return change
    node_type = CommentedMap if isinstance(change, Mapping) else CommentedSeq
    if not isinstance(node, node_type):
        node = node_type()
        node.fa.set_flow_style()
    elif node.anchor.value:  # its aliases must keep the old values
        node = deepcopy(node)
        node.yaml_set_anchor(None)
    if isinstance(change, Mapping):
        keys = {str(key).strip().lower(): key for key in node}
        for name, value in change.items():
            key = keys.get(name, name)
            node[key] = _apply_changes(node.get(key), value)
    else:
        node.extend([None] * (len(change) - len(node)))
        for index, value in enumerate(change):
            node[index] = _apply_changes(node[index], value)
    return node
