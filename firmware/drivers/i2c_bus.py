"""The I2C bus, with a timeout that is shorter than a tick."""

import errno
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol

from hal.errors import BenchError

TRANSFER_TIMEOUT = 0.01
_SECONDS_PER_BYTE = 0.0001  # nine bits at 100 kHz
_MIN_HANG_DURATION = 0.1  # a shorter transfer was late only because its thread was

logger = logging.getLogger(__name__)


class I2cBus(Protocol):
    """Both methods raise `OSError` if the chip does not acknowledge, or the bus has hung."""

    def write(self, address: int, register: int, value: int) -> None: ...

    def read(self, address: int, register: int, count: int) -> bytes: ...


class LinuxI2cBus:
    """While a chip holds a line low, each transfer blocks for 1 s (OMAP_I2C_TIMEOUT in i2c-omap.c)."""

    def __init__(self, path: Path) -> None:
        from periphery import I2C

        logger.info("opening the I2C bus %s", path)
        try:
            self._bus = I2C(str(path))
        except OSError as error:
            raise BenchError(f"can't use the I2C bus, {path}: {error.strerror}") from None

    def write(self, address: int, register: int, value: int) -> None:
        self._bus.transfer(address, [self._bus.Message([register, value])])

    def read(self, address: int, register: int, count: int) -> bytes:
        response = self._bus.Message(bytes(count), read=True)
        self._bus.transfer(address, [self._bus.Message([register]), response])
        return bytes(response.data)


class TimeoutI2cBus:
    """Runs the transfers of `bus` on a thread, and waits at most `timeout` seconds for one.

    After a timeout every call fails at once, until a transfer in the background has ended promptly. The
    result of a late transfer is discarded.
    """

    def __init__(self, bus: I2cBus, timeout: float = TRANSFER_TIMEOUT) -> None:
        self._bus, self._timeout = bus, timeout
        self._requests: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._late_transfer: Future[Any] | None = None
        self._last_transfer_duration = 0.0
        threading.Thread(target=self._serve_requests, name="i2c", daemon=True).start()

    def write(self, address: int, register: int, value: int) -> None:
        self._run_transfer(partial(self._bus.write, address, register, value), 1)

    def read(self, address: int, register: int, count: int) -> bytes:
        return self._run_transfer(partial(self._bus.read, address, register, count), count)

    def _run_transfer(self, transfer: Callable[[], Any], byte_count: int) -> Any:
        if self._late_transfer is None or self._late_transfer.done():
            is_hung = self._late_transfer is not None and self._last_transfer_duration >= _MIN_HANG_DURATION
            future: Future[Any] = Future()
            self._requests.put((transfer, future))
            if not is_hung and wait([future], self._timeout + byte_count * _SECONDS_PER_BYTE).done:
                self._late_transfer = None
                return future.result()
            self._late_transfer = future
        raise TimeoutError(errno.ETIMEDOUT, "the I2C bus has hung")

    def _serve_requests(self) -> None:
        while True:
            transfer, future = self._requests.get()
            start_time = time.monotonic()
            try:
                complete_future = partial(future.set_result, transfer())
            except Exception as error:
                complete_future = partial(future.set_exception, error)
            self._last_transfer_duration = time.monotonic() - start_time
            complete_future()
