"""The agent's serial port transport."""

import os
from select import select

import serial

from firmware.wire import BAUD_RATE
from hal.errors import BenchError

_WRITE_TIMEOUT = 0.5  # seconds; after this, the peer is assumed not to be reading


class SerialTransport:
    """A port error ends the agent. systemd restarts it, since a reconnected USB port is a new device."""

    def __init__(self, path: str) -> None:
        try:
            self._port = serial.Serial(path, BAUD_RATE, timeout=0, exclusive=True)
        except serial.SerialException as error:
            raise BenchError(error.strerror or f"{path} isn't a serial port: {error}") from None

    def read(self, timeout: float) -> bytes:
        return self._port.read(4096) if select([self._port], [], [], timeout)[0] else b""

    def write(self, data: bytes) -> None:
        write_or_drop(self._port.fileno(), data)


def write_or_drop(descriptor: int, data: bytes) -> None:
    """Write `data` to a non-blocking descriptor. Drop the rest if it stalls for `_WRITE_TIMEOUT`."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            if not select([], [descriptor], [], _WRITE_TIMEOUT)[1]:
                return
