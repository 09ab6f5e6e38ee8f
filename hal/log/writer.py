"""Writing a log incrementally during a run."""

import json
import os
import sys
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self

from mcap.writer import CompressionType, Writer

from hal.errors import BadInput
from hal.files import replace_file, set_error_filename, sync_path
from hal.log import foxglove
from hal.log.records import (
    CAMERA_TOPIC_PREFIX,
    FORMAT_VERSION,
    METADATA_NAME,
    RESULT_TOPIC,
    RUN_TOPIC,
    TICK_TOPIC,
    UNANSWERED_TOPIC,
    Header,
)
from hal.log.tick_codec import TickEncoder
from hal.signals import Signals
from hal.step import Tick

VIEWER_INTERVAL_TICKS = 10  # of the topics that only repeat /tick for a 3D viewer, which interpolates
# Whichever elapses first, so that a kill loses under a second of both run time and wall-clock time.
_FLUSH_RUN_TIME_US, _FLUSH_SECONDS = 900_000, 0.5
_SCHEMA_EXAMPLES = {  # for the topics whose first message lacks fields or contains nulls
    RUN_TOPIC: {"name": "", "board": "", "controller": ""},
    RESULT_TOPIC: {"passed": False, "digest": ""},
}


class _Message(NamedTuple):
    topic: str
    schema: str
    time_ns: int
    data: bytes


class LogWriter:
    """A context manager for one thread. A log closed without `write_result` reads as truncated.

    An existing file at `path` is replaced only by a finished log, which is `NAME.partial.mcap` until then.
    """

    def __init__(self, path: Path, header: Header) -> None:
        self._final_path, self._tick_count, self._is_finished = path, 0, False
        self.path = find_partial_path(path) if path.is_file() else path
        try:
            self._file = self.path.open("wb", buffering=1 << 16)
        except OSError as error:
            raise BadInput(f"can't be written: {error.strerror}", path) from None
        # Uncompressed, because the board has neither zstd nor LZ4.
        self._mcap = Writer(self._file, compression=CompressionType.NONE, enable_data_crcs=True)
        self._mcap.start()
        self._mcap.add_metadata(METADATA_NAME, {"format": str(FORMAT_VERSION)})
        self._channel_ids: dict[str, int] = {}
        self._schema_examples: dict[str, Any] = dict(_SCHEMA_EXAMPLES)
        self.tick_ns = header.setup.car.tick_us * 1000
        self._flush_interval_ticks = _FLUSH_RUN_TIME_US // header.setup.car.tick_us
        self._tick_encoder = TickEncoder(header.setup.car)
        self._cloud_encoder = foxglove.EchoCloudEncoder(header.setup.car)
        # Encoded together at each flush, which costs half as much as one at a time between physics steps.
        self._pending: list[tuple[Tick, Signals, Any] | _Message] = []
        self._has_partial_write = False
        self.always_replace = False  # replace an existing log even if this one is empty or unfinished
        header_fields = header._asdict() | {
            "setup": header.setup.to_dict(),
            "folder": os.path.relpath(header.folder, path.parent),  # so that a project can move with its logs
        }
        self.write_message(RUN_TOPIC, "sonarbench.Run", header_fields)
        self.write_message("/car", foxglove.SCENE_SCHEMA, foxglove.build_car_scene(header.setup.car))
        try:
            self.flush()
        except OSError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write_tick(self, tick: Tick, signals: Signals, truth: tuple[Any, ...] | None = None) -> None:
        """Append `tick`. Ticks must be consecutive from 0. `truth` has the fields of `Truth`."""
        if not self._tick_count:
            self._schema_examples[TICK_TOPIC] = self._tick_encoder.build_schema_example(tick)
        self._tick_count += 1
        self._pending.append((tick, signals, truth))
        if self._tick_count % self._flush_interval_ticks == 0 or monotonic() > self._flush_deadline:
            self.flush()

    def write_image(self, data: bytes, image_format: str = "jpeg", camera: str = "rgb") -> None:
        """Append the JPEG or PNG file `data`, with the latest tick's timestamp."""
        self.write_message(
            CAMERA_TOPIC_PREFIX + camera,
            foxglove.IMAGE_SCHEMA,
            foxglove.build_image_message(self._time_ns, camera, image_format, data),
        )

    def write_unanswered_signals(self, signals: Signals) -> None:
        """Append the `signals` on which the controller failed, so that a replay reproduces the failure."""
        self.write_message(UNANSWERED_TOPIC, "sonarbench.Signals", self._tick_encoder.encode_signals(signals))

    def write_message(self, topic: str, schema: str, message: Mapping[str, Any] | bytes) -> None:
        """Append `message` as JSON at the latest tick's time. A topic's first message defines its schema."""
        data = message if isinstance(message, bytes) else json.dumps(message, default=str).encode()
        self._pending.append(_Message(topic, schema, self._time_ns, data))

    def flush(self) -> None:
        if self._has_partial_write:
            return
        # Remains set after Ctrl-C or a full disk, because nothing may follow a partial record.
        self._has_partial_write = True
        with set_error_filename(self._final_path):
            self._write_pending()
        self._flush_deadline, self._has_partial_write = monotonic() + _FLUSH_SECONDS, False

    def _write_pending(self) -> None:
        add_message, encode_tick = self._add_message, self._tick_encoder.encode_tick
        for item in self._pending:
            if isinstance(item, _Message):
                add_message(*item)
                continue
            tick, signals, truth = item
            time_ns = tick.number * self.tick_ns
            add_message(TICK_TOPIC, "sonarbench.Tick", time_ns, encode_tick(tick, signals, truth))
            if tick.number % VIEWER_INTERVAL_TICKS == 0:
                cloud = self._cloud_encoder.encode_cloud(time_ns, tick.frame.sonars)
                add_message("/echoes", foxglove.POINT_CLOUD_SCHEMA, time_ns, cloud)
                if truth:
                    transform = foxglove.encode_transform(time_ns, b"car", *truth[0])
                    add_message("/tf", foxglove.TRANSFORM_SCHEMA, time_ns, transform)
        self._pending.clear()
        self._mcap.flush()

    def write_result(self, result: Mapping[str, Any] | None = None) -> None:
        """Mark the log as finished. `result` holds a run's `--json` fields, or a drive's summary."""
        self.write_message(RESULT_TOPIC, "sonarbench.Result", result or {})
        self.flush()
        self._is_finished = not self._has_partial_write

    def close(self) -> None:
        if self._file.closed:
            return
        with set_error_filename(self._final_path):
            try:
                with self._file:
                    self.flush()
                    if not self._has_partial_write:
                        self._mcap.finish()
            except OSError:
                self._has_partial_write = True
                raise
            finally:
                self._commit_file()

    def _commit_file(self) -> None:
        """Sync the closed file and, if it is finished, rename it over the existing log."""
        if self.path == self._final_path:
            if self.path.is_file():
                sync_path(self.path)
                sync_path(self.path.resolve().parent)
        elif not self._has_partial_write and (
            self.always_replace or (self._is_finished and self._tick_count)
        ):
            replace_file(self.path, self._final_path.resolve())
            self.path = self._final_path
        elif not self._tick_count:
            self.path.unlink()
            print(f"No tick was logged, so {self._final_path} is still an earlier run's.", file=sys.stderr)
        else:
            print(
                f"The unfinished log is {self.path}; {self._final_path} is an earlier run's.", file=sys.stderr
            )

    @property
    def _time_ns(self) -> int:
        return max(self._tick_count - 1, 0) * self.tick_ns

    def _add_message(self, topic: str, schema: str, time_ns: int, data: bytes) -> None:
        if topic not in self._channel_ids:
            json_schema = foxglove.infer_json_schema(self._schema_examples.get(topic) or json.loads(data))
            schema_id = self._mcap.register_schema(schema, "jsonschema", json.dumps(json_schema).encode())
            self._channel_ids[topic] = self._mcap.register_channel(topic, "json", schema_id)
        self._mcap.add_message(self._channel_ids[topic], time_ns, data, time_ns)


def find_partial_path(path: Path) -> Path:
    """Return an unused name for the unfinished log of `path`, so that a killed run's log is kept."""
    path = path.resolve() if path.is_symlink() else path
    candidates = (
        path.with_stem(f"{path.stem}.partial{f'-{number}' if number > 1 else ''}") for number in count(1)
    )
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
