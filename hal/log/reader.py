"""Reading a complete or truncated log. No file that a log names is opened or executed."""

import json
from base64 import b64decode
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from mcap.exceptions import McapError
from mcap.records import Channel, Footer, Message, Metadata
from mcap.writer import MCAP0_MAGIC

from hal.controller import Setup
from hal.errors import BadInput
from hal.log.framing import read_records
from hal.log.records import (
    CAMERA_TOPIC_PREFIX,
    FORMAT_VERSION,
    METADATA_NAME,
    OBSTACLE_WAIT_TOPIC,
    RESULT_TOPIC,
    RUN_TOPIC,
    TICK_TOPIC,
    UNANSWERED_TOPIC,
    Header,
    Image,
    LogEntry,
)
from hal.log.tick_codec import TickDecoder
from hal.signals import Signals
from hal.value_rules import normalize_keyword

MALFORMED_DATA_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_EMPTY_LOG_MESSAGE = "this log contains no tick"


class EmptyLogError(BadInput):
    """The log is intact, but its run ended before the first tick."""


class Log:
    """A streaming log reader. Iteration yields each tick's `LogEntry`.

    `result`, `is_truncated`, `obstacle_waits` and `unanswered_signals` are valid only after a full iteration.

    Args:
        path: The MCAP file.

    Attributes:
        header: The run's description.
        result: The run's `--json` fields, or None if the log is truncated.
        unanswered_signals: The signals on which the controller failed, if it did.
        obstacle_waits: The start and end of each wait of a yielding obstacle.

    Raises:
        BadInput: The file is unreadable or damaged, or has no tick. Iteration raises it too.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.result: dict[str, Any] | None = None
        self.unanswered_signals: Signals | None = None
        self.obstacle_waits: list[dict[str, Any]] = []
        with self._translate_errors(), closing(self._iter_messages()) as messages:
            run_message = next((message for topic, message in messages if topic == RUN_TOPIC), None)
            if run_message is None:
                raise EmptyLogError(_EMPTY_LOG_MESSAGE, self.path)
            self.header = self._parse_header(json.loads(run_message.data))

    @property
    def is_truncated(self) -> bool:
        """Whether the log has no result: the run was killed or interrupted, or the file's end is missing."""
        return self.result is None

    def __iter__(self) -> Iterator[LogEntry]:
        return (item for item in self.iter_contents(include_images=False) if isinstance(item, LogEntry))

    def iter_images(self) -> Iterator[Image]:
        return (item for item in self.iter_contents() if isinstance(item, Image))

    def iter_contents(self, include_images: bool = True) -> Iterator[LogEntry | Image]:
        """Yield ticks and images in the order in which they were written."""
        decoder, self.obstacle_waits = TickDecoder(self.header.setup.car), []
        with self._translate_errors():
            for topic, message in self._iter_messages():
                if topic == TICK_TOPIC:
                    yield decoder.decode_tick(json.loads(message.data.decode()))
                elif topic == UNANSWERED_TOPIC:
                    self.unanswered_signals = decoder.decode_signals(json.loads(message.data))
                elif topic == OBSTACLE_WAIT_TOPIC:
                    self.obstacle_waits.append(json.loads(message.data))
                elif topic == RESULT_TOPIC:
                    self.result = {**json.loads(message.data)}
                elif include_images and topic.startswith(CAMERA_TOPIC_PREFIX):
                    fields, camera = json.loads(message.data), topic.removeprefix(CAMERA_TOPIC_PREFIX)
                    yield Image(message.log_time / 1e9, camera, fields["format"], b64decode(fields["data"]))
        if not decoder.tick_count:
            raise EmptyLogError(_EMPTY_LOG_MESSAGE, self.path)

    def _parse_header(self, fields: dict[str, Any]) -> Header:
        setup = Setup.from_dict(fields["setup"])
        name, board, controller = (str(fields[key]) for key in ("name", "board", "controller"))
        directory, scenario = str(self.path.parent / fields["folder"]), fields["scenario"]
        if isinstance(scenario, dict) and "format" not in map(normalize_keyword, scenario):
            scenario = {"format": 1, **scenario}  # only release 0.1.0 omitted it, and its defaults differ
        return Header(
            name,
            board,
            setup,
            controller,
            {**fields["params"]},
            directory,
            scenario,
            fields["scene"],
            tuple(map(str, fields["states"])) if fields.get("states") else None,
            str(fields["controller_hash"]) if fields.get("controller_hash") else None,
        )

    def _iter_messages(self) -> Generator[tuple[str, Message], None, None]:
        topics: dict[int, str] = {}
        has_metadata = False
        with self.path.open("rb") as file:
            if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
                raise BadInput("this is not an MCAP log" if file.tell() else _EMPTY_LOG_MESSAGE, self.path)
            for record in read_records(file):
                if isinstance(record, Message):
                    yield topics[record.channel_id], record
                elif isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Metadata) and record.name == METADATA_NAME:
                    has_metadata = True
                    if (version := int(record.metadata["format"])) > FORMAT_VERSION:
                        message = f"this log has format {version}, and needs a newer sonarbench"
                        raise BadInput(message, self.path)
                elif isinstance(record, Footer) and not has_metadata:
                    raise BadInput("this MCAP file was not written by sonarbench", self.path)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInput(f"can't be read: {error.strerror}", self.path) from None
        except (McapError, *MALFORMED_DATA_ERRORS) as error:
            raise build_damaged_log_error(self.path, error) from None


def build_damaged_log_error(path: Path, error: Exception) -> BadInput:
    reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return BadInput(f"this log is damaged: {reason:.200}", path)
