"""The YAML adapter: its file format, and the `Adapter` that interprets it."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import inf, nan
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from hal.errors import BadInput, InvalidValueError
from hal.value_rules import parse_integer, parse_number
from hil.adapter.base import NO_ECHO, Adapter
from hil.adapter.host import VALUE_FORMATS, Host, pack_value
from hil.adapter.settings import AdapterSettings, LoadedAdapter, SonarPins
from sonarbench_common.schema import Flag, Number, Section, make_keyword_validator, validate_document
from sonarbench_common.yaml import Document, read_yaml

_MAX_DATA_FILE_BYTES = 1 << 16
_NUMBER_PATTERN = re.compile(r"(-?\d+(?:\.\d+)?)")


def _convert_hexadecimal(value: Any) -> Any:
    is_hexadecimal = isinstance(value, str) and re.fullmatch(r"0[xX](_?[0-9a-fA-F]){1,16}", value)
    return int(value, 16) if is_hexadecimal else value


def _parse_address(value: Any) -> int | str:
    value = _convert_hexadecimal(value)
    return value if isinstance(value, str) and re.match("[A-Za-z_]", value) else parse_integer(value)


def _parse_raw_value(value: Any) -> float:
    value = _convert_hexadecimal(value)
    parse_number(value)
    return value  # an integer stays one


def _compile_pattern(value: Any) -> re.Pattern[str]:
    try:
        pattern = re.compile(str(value))
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidValueError(f"invalid regular expression: {error}") from None
    if pattern.groups != 1:
        raise InvalidValueError(f"expected one group in parentheses, around the number, not {pattern.groups}")
    return pattern


def _expand_intervals(value: Any) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"min": item, "max": item} for item in items]


Address = Annotated[Any, BeforeValidator(_parse_address)]
RawValue = Annotated[Any, BeforeValidator(_parse_raw_value)]


class Interval(Section):
    min: RawValue = -inf
    max: RawValue = inf

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if not self.model_fields_set or self.min > self.max:
            raise InvalidValueError("expected min, max or both, with min not above max")
        return self


class HostAction(Section):
    address: Address = None
    type: Annotated[str, make_keyword_validator("type", *VALUE_FORMATS)] = "u32"
    value: RawValue = None
    file: str | None = None
    rpmsg: Annotated[str, Field(min_length=1, max_length=120)] | None = None
    uart: Annotated[str, Field(min_length=1, max_length=120)] | None = None
    event: Annotated[int, BeforeValidator(parse_integer), Field(ge=0, le=63)] | None = None
    restart: Flag = False

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if not self.model_fields_set or (self.address is None) != (self.value is None and self.file is None):
            raise InvalidValueError("expected address with value or file, or rpmsg, uart, event or restart")
        if self.value is not None and self.file is not None:
            raise InvalidValueError("expected value or file, not both")
        return self


class YamlSonar(SonarPins):
    source: Annotated[str, make_keyword_validator("source", "memory", "rpmsg", "uart")] = "memory"
    address: Address = None
    type: Annotated[str, make_keyword_validator("type", *VALUE_FORMATS, "text")] = ""
    pattern: Annotated[Any, BeforeValidator(_compile_pattern)] = _NUMBER_PATTERN
    scale: Annotated[Number, Field(gt=0)]
    offset: Annotated[Number, Field(ge=-1, le=1)] = 0.0
    no_echo: Annotated[tuple[Interval, ...], BeforeValidator(_expand_intervals), Field(max_length=16)] = ()
    request: HostAction | None = None

    @property
    def value_type(self) -> str:
        return self.type or ("u32" if self.source == "memory" else "text")

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        is_text = self.value_type == "text"
        if self.source == "memory" and self.address is None:
            raise InvalidValueError("this is needed, and is missing", ("address",))
        if self.source == "memory" and is_text:
            raise InvalidValueError("text needs the source rpmsg or uart", ("type",))
        if "pattern" in self.model_fields_set and not is_text:
            raise InvalidValueError("this applies only to the type text", ("pattern",))
        is_offset = self.source == "rpmsg" and not is_text and self.address in range(496)
        if self.source != "memory" and self.address is not None and not is_offset:
            message = "this applies only to memory, or as an offset of 0 to 495 in a binary RPMsg message"
            raise InvalidValueError(message, ("address",))
        return self


class YamlSettings(AdapterSettings):
    sonars: dict[str, YamlSonar]  # type: ignore[assignment]
    writes: Annotated[tuple[HostAction, ...], Field(max_length=256)] = ()

    @model_validator(mode="after")
    def _validate_writes(self) -> Self:
        for index, action in enumerate(self.writes):
            if action.model_fields_set - {"address", "type", "value", "file"}:
                raise InvalidValueError("expected only address, with value or file", ("writes", index))
        return self


class YamlAdapter(Adapter):
    def __init__(self, settings: YamlSettings, document: Document) -> None:
        self._settings, self._document = settings, document

    def prepare(self, host: Host) -> None:
        for index, action in enumerate(self._settings.writes):
            self._execute_action(host, action, ("writes", index))
        for name, sonar in self._settings.sonars.items():
            if sonar.request and sonar.request.address is not None:  # so that an error precedes the run
                self._resolve_write(host, sonar.request, ("sonars", name, "request"))

    def request_ping(self, host: Host, sonar: str) -> None:
        if request := self._settings.sonars[sonar].request:
            self._execute_action(host, request, ("sonars", sonar, "request"))

    def read_range(self, host: Host, sonar: str) -> float | None:
        settings = self._settings.sonars[sonar]
        with self._locate_errors(("sonars", sonar, "address")):
            raw_values = _read_raw_values(host, settings)
        if not raw_values:
            return None
        if any(interval.min <= raw_values[-1] <= interval.max for interval in settings.no_echo):
            return NO_ECHO
        return raw_values[-1] * settings.scale + settings.offset

    def _execute_action(self, host: Host, action: HostAction, key: tuple[str | int, ...]) -> None:
        if action.restart:
            host.restart()
        if action.address is not None:
            host.write(*self._resolve_write(host, action, key))
        if action.rpmsg:
            host.send_rpmsg(action.rpmsg.encode())
        if action.uart:
            host.send_uart(action.uart.encode())
        if action.event is not None:
            host.raise_event(action.event)

    def _resolve_write(self, host: Host, action: HostAction, key: tuple[str | int, ...]) -> tuple[int, bytes]:
        with self._locate_errors(key):
            data = (
                pack_value(action.value, action.type)
                if action.file is None
                else _read_data_file(Path(self._document.file).parent / action.file)
            )
            return host.resolve_address(action.address, len(data)), data

    @contextmanager
    def _locate_errors(self, key: tuple[str | int, ...]) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise self._document.locate_error(InvalidValueError(str(error), key)) from None


def _read_raw_values(host: Host, sonar: YamlSonar) -> list[float]:
    if sonar.source == "memory":
        return [host.read_value(sonar.address, sonar.value_type)]
    if sonar.value_type == "text":
        messages = host.receive_rpmsg() if sonar.source == "rpmsg" else host.receive_uart()
        matches = (sonar.pattern.search(message.decode(errors="replace")) for message in messages)
        return [_parse_text(match[1]) for match in matches if match]
    value_format, start = struct.Struct(VALUE_FORMATS[sonar.value_type]), sonar.address or 0
    messages = host.receive_rpmsg() if sonar.source == "rpmsg" else host.receive_uart(value_format.size)
    return [
        value_format.unpack_from(message, start)[0]
        for message in messages
        if len(message) >= start + value_format.size
    ]


def _parse_text(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return nan


def _read_data_file(path: Path) -> bytes:
    try:
        if not path.is_file() or not 0 < path.stat().st_size <= _MAX_DATA_FILE_BYTES:
            raise BadInput(f"expected an existing file of 1 to {_MAX_DATA_FILE_BYTES} bytes", path)
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", path) from None


def load_yaml_adapter(path: Path) -> LoadedAdapter:
    document = read_yaml(path)
    settings = validate_document(YamlSettings, document)
    requests = {name: sonar.request for name, sonar in settings.sonars.items() if sonar.request}
    data_files = [
        path.parent / action.file for action in (*settings.writes, *requests.values()) if action.file
    ]
    create_instance = partial(YamlAdapter, settings, document)
    return LoadedAdapter(settings, document, create_instance, frozenset(requests), [path, *data_files])
