"""YAML 1.2 with a line number for every value, and limits on size, depth and aliases.

Values are built from the parser's events in a loop: loaders recurse, and would crash on deep nesting.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hal.errors import BadInput, InvalidValueError, KeyPath
from sonarbench_common.input_file import read_input_file

MAX_BYTES = 16_000_000
MAX_DEPTH = 32
MAX_VALUES = 500_000  # an alias counts as all the values that it expands to

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the board has only the pure-Python one
_NO_BREAK_SPACE = "\u00a0".encode()  # replaces spaces in text copied from a web page
_KEYWORD_VALUES = {"": None, "~": None, "null": None, "true": True, "false": False}
_SPECIAL_FLOATS = {".nan": "nan", ".inf": "inf", "+.inf": "inf", "-.inf": "-inf"}
_SYNTAX_HINTS = {
    b"\t": "YAML is indented with spaces, and this line has a tab",
    b"```": "this line is a Markdown fence, not YAML; delete it",
}
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,300}")
_FLOAT_PATTERN = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


@dataclass
class Document:
    """The data of a YAML file, with the line number of each key and list item."""

    data: Any
    file: Path | str
    line_numbers: dict[KeyPath, int] = field(default_factory=dict)

    def get_line_number(self, key: KeyPath) -> int:
        """Return the line number of `key`, or of its nearest ancestor that is in the file."""
        key = tuple(part.strip().lower() if isinstance(part, str) else part for part in key)
        prefixes = (key[:length] for length in range(len(key), 0, -1))
        return next((self.line_numbers[prefix] for prefix in prefixes if prefix in self.line_numbers), 1)

    def locate_error(self, error: InvalidValueError) -> BadInput:
        """Convert `error` to a BadInput with the file, line number and key."""
        name = ".".join(map(str, error.key))
        return BadInput(
            f"{name}: {error.message}" if name else error.message, self.file, self.get_line_number(error.key)
        )


def read_yaml(path: Path) -> Document:
    """Parse the file at `path`. Raises BadInput if it is missing, empty, malformed or exceeds a limit."""
    source = read_input_file(path, MAX_BYTES)
    document = parse_yaml(source.replace(_NO_BREAK_SPACE, b" "), path)
    if document.data is None:
        raise BadInput("the file is empty", path, 1)
    return document


def parse_yaml(source: bytes | str, file: Path | str) -> Document:
    builder = _DocumentBuilder(Document(None, file))
    try:
        for event in yaml.parse(source, _PARSER):
            builder.handle_event(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        text = source.encode() if isinstance(source, str) else source
        source_line = b"".join(text.splitlines()[line : line + 1])
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hints = (hint for marker, hint in _SYNTAX_HINTS.items() if marker in source_line)
        raise BadInput(next(hints, f"{error.problem}{context}"), file, line + 1) from None
    except yaml.reader.ReaderError as error:
        line = source[: error.position].count(b"\n") + 1 if isinstance(source, bytes) else 1
        raise BadInput(f"this isn't UTF-8 text ({error.reason}); save it as UTF-8", file, line) from None
    return builder.document


def to_yaml(data: Any) -> str:
    """Serialize builtin types as YAML, with each innermost list or mapping on one line."""
    return yaml.safe_dump(data, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


def _parse_unquoted_scalar(text: str) -> Any:
    if _INTEGER_PATTERN.fullmatch(text):
        return int(text)
    lowercase_text = text.lower()
    if lowercase_text in _SPECIAL_FLOATS or _FLOAT_PATTERN.fullmatch(text):
        return float(_SPECIAL_FLOATS.get(lowercase_text, text))
    return _KEYWORD_VALUES.get(lowercase_text, text)


@dataclass
class _OpenCollection:
    """A list or mapping whose end hasn't been read yet."""

    value: Any
    key: KeyPath
    anchor: str | None
    start_value_count: int
    height: int = 1
    pending_key: str | None = None  # in a mapping, the key whose value comes next


class _DocumentBuilder:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._stack: list[_OpenCollection] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its height
        self._value_count = 0
        self._line_number = 1

    def handle_event(self, event: Any) -> None:
        self._line_number = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            value = _parse_unquoted_scalar(event.value) if event.implicit[0] else event.value
            if event.anchor:
                self._anchors[event.anchor] = value, 1, 0
            if self._is_expecting_key():
                self._add_key(event.value)
            else:
                self._add_value(value, 1, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            value = {} if isinstance(event, yaml.MappingStartEvent) else []
            key = self._add_value(value, 1, 1)
            self._stack.append(_OpenCollection(value, key, event.anchor, self._value_count - 1))
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close_collection(self._stack.pop())
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._build_error(f"the alias *{event.anchor} has no finished anchor before it")
            self._add_value(*self._anchors[str(event.anchor)])

    def _build_error(self, message: str) -> BadInput:
        return BadInput(message, self.document.file, self._line_number)

    def _is_expecting_key(self) -> bool:
        return (
            bool(self._stack)
            and isinstance(self._stack[-1].value, dict)
            and self._stack[-1].pending_key is None
        )

    def _add_key(self, name: str) -> None:
        parent = self._stack[-1]
        if name in parent.value:
            raise self._build_error(f"the key '{name}' is repeated")
        parent.pending_key = name
        self.document.line_numbers[*parent.key, name.strip().lower()] = self._line_number

    def _add_value(self, value: Any, size: int, height: int) -> KeyPath:
        self._value_count += size
        if self._value_count > MAX_VALUES:
            raise self._build_error(
                f"more than the limit of {MAX_VALUES:,} values, counting what aliases stand for"
            )
        if len(self._stack) + height > MAX_DEPTH:
            raise self._build_error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if not self._stack:
            if self.document.data is not None and value is not None:
                raise self._build_error("a second YAML document starts here; keep one in each file")
            self.document.data = self.document.data if value is None else value
            return ()
        parent = self._stack[-1]
        parent.height = max(parent.height, height + 1)
        if isinstance(parent.value, list):
            key: KeyPath = (*parent.key, len(parent.value))
            self.document.line_numbers[key] = self._line_number
            parent.value.append(value)
            return key
        if parent.pending_key is None:
            raise self._build_error("a key must be a scalar")
        name, parent.pending_key = parent.pending_key, None
        parent.value[name] = value
        return (*parent.key, name.strip().lower())

    def _close_collection(self, collection: _OpenCollection) -> None:
        if isinstance(collection.value, dict) and "<<" in collection.value:
            merged = collection.value.pop("<<")
            for source in merged if isinstance(merged, list) else [merged]:
                if not isinstance(source, dict):
                    raise self._build_error("only mappings can be merged with <<")
                collection.value.update({**source, **collection.value})
        if collection.anchor:
            self._anchors[collection.anchor] = (
                collection.value,
                self._value_count - collection.start_value_count,
                collection.height,
            )
        if self._stack:
            self._stack[-1].height = max(self._stack[-1].height, collection.height + 1)
