"""Writes a drive's log on a background thread, because an SD card can stall for longer than a tick."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from queue import SimpleQueue
from typing import Any

from hal import Signals, Tick
from hal.errors import BenchError
from hal.log import LogWriter

_MAX_QUEUE_LENGTH = 50  # above this, camera frames are dropped; ticks are never dropped


class Recorder:
    def __init__(self, log: LogWriter) -> None:
        self.frame_count = self.dropped_frame_count = 0
        self._log = log
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._process_queue, daemon=True)
        self._thread.start()

    def record_tick(self, tick: Tick, signals: Signals) -> None:
        """Queue `tick` without blocking. Raise `BenchError` if an earlier write failed."""
        self._raise_write_error()
        self._queue.put(partial(self._log.write_tick, tick, signals))

    def record_image(self, jpeg: bytes) -> None:
        if self._queue.qsize() > _MAX_QUEUE_LENGTH:
            self.dropped_frame_count += 1
        else:
            self.frame_count += 1
            self._queue.put(partial(self._log.write_image, jpeg))

    def record_unanswered_signals(self, signals: Signals) -> None:
        self._queue.put(partial(self._log.write_unanswered_signals, signals))

    def finish_recording(self, result: Mapping[str, Any]) -> None:
        """Queue `result`, and block until the queue has been written."""
        self._queue.put(partial(self._log.write_result, result))
        self._queue.put(None)
        self._thread.join()
        self._raise_write_error()

    def _raise_write_error(self) -> None:
        if self._error:
            raise BenchError(f"can't write {self._log.path}: {self._error}")

    def _process_queue(self) -> None:
        try:
            while write_entry := self._queue.get():
                write_entry()
        except Exception as error:
            self._error = error
