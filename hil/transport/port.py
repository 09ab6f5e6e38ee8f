"""A pyserial wrapper that converts I/O errors to `LinkLostError`, with a hint at the cause."""

import errno
import hashlib
import io
import logging
import platform
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from select import select
from typing import BinaryIO

import serial

from firmware.wire import BAUD_RATE
from firmware.wire.lease import TOKEN_BYTES
from hal.errors import BadInput, BenchError
from hil.transport import network

_WRITE_TIMEOUT = 3.0
_CHUNK_BYTES = 4096  # bytes per write; a working link sends them within `_WRITE_TIMEOUT`

_ERRNO_MESSAGES = {
    errno.ENOENT: "there is no such port; is the board plugged in, and has it booted?",
    errno.EACCES: "no permission to open it; join the group that owns it (usually dialout), and log in again",
    errno.EISDIR: "this is a directory, not a serial port",
}
_IN_USE_ERRNOS = (errno.EAGAIN, errno.EBUSY)
_IN_USE_MESSAGE = "another run or program is using this port"

logger = logging.getLogger(__name__)


class LinkLostError(BenchError):
    """The agent is unreachable, or the peer isn't the agent."""


class PortInUseError(LinkLostError):
    pass


class SerialPort:
    """A port at any pyserial URL.

    Attributes:
        is_established: Set once the agent has responded. Before that, a server that closes the connection
            has rejected it.
        lease_token: Identifies this link to the agent.
    """

    def __init__(self, url: str, capture_file: BinaryIO | None = None) -> None:
        """Open `url`. `capture_file` gets a line per read and write: time, `<` or `>`, and hex bytes."""
        self.url, self._capture_file, self._open_time = url, capture_file, time.monotonic()
        self.is_established = False
        # Evaluated once, so that a tick makes no call into `logging`.
        self._logs_traffic = logger.isEnabledFor(logging.DEBUG)
        logger.info("opening %s at %d baud", url, BAUD_RATE)
        try:
            self._serial = _open_port(url)
        except OSError as error:
            if error.errno in _IN_USE_ERRNOS:
                raise PortInUseError(f"{url}: {_IN_USE_MESSAGE}") from None
            if "configure port" in str(error):
                raise LinkLostError(f"{url}: this isn't a serial port") from None
            message = _ERRNO_MESSAGES.get(error.errno or 0, error)
            # pyserial's own errors, such as a failed negotiation, have no errno.
            rejection = self._diagnose_rejection(is_closed=error.errno is not None)
            raise rejection or LinkLostError(f"{url}: {message}") from None
        except ValueError as error:
            raise BadInput(f"{url} isn't a port's name or a pyserial URL: {error}") from None
        self._descriptor: int = self._serial.fileno()
        self.lease_token = _create_lease_token(url)

    def read(self, timeout: float) -> bytes:
        """Return the available bytes, waiting at most `timeout` seconds for the first."""
        try:
            data = self._serial.read(_CHUNK_BYTES) if select([self._descriptor], [], [], timeout)[0] else b""
        except OSError as error:
            raise self._build_disconnect_error(error) from None
        self._record_traffic("<", data)
        return data

    def write(self, data: bytes) -> None:
        self._record_traffic(">", data)
        try:
            for start in range(0, len(data), _CHUNK_BYTES):
                self._serial.write(data[start : start + _CHUNK_BYTES])
        except (serial.SerialTimeoutException, TimeoutError):
            raise LinkLostError(
                f"{self.url}: write timed out after {_WRITE_TIMEOUT:g} s; the agent may have hung"
            ) from None
        except OSError as error:
            raise self._build_disconnect_error(error) from None

    def write_in_background(self, data: bytes) -> None:
        """Write from another thread. It takes no lock, so a fork is safe; the next request reports errors."""
        with suppress(OSError):
            self._serial.write(data)

    def close(self, discard_output: bool = False) -> None:
        """Close the port. Unless `discard_output` is set, this waits up to 30 s for unsent bytes."""
        if discard_output and not isinstance(self._serial, network.PortRelay):
            with suppress(Exception):  # a removed port raises termios.error, which isn't an OSError
                self._serial.reset_output_buffer()
        self._serial.close()

    def _build_disconnect_error(self, error: OSError) -> LinkLostError:
        return self._diagnose_rejection(is_closed=True) or LinkLostError(
            f"{self.url}: the link closed: the cable was unplugged, the agent exited, "
            f"or another program has the port ({error})"
        )

    def _diagnose_rejection(self, is_closed: bool) -> LinkLostError | None:
        """Ask a port server why it rejected this client. Without a reason, assume that the port is in use."""
        if self.is_established or not self.url.lower().startswith(("socket://", "rfc2217://")):
            return None
        greeting = network.read_server_greeting(self.url)
        if greeting is None:
            return None
        if b"in use" in greeting:
            return PortInUseError(f"{self.url}: {_IN_USE_MESSAGE}")
        if match := re.search(rb"Device open failure[ -~]*", greeting):
            return LinkLostError(f"{self.url}: the server can't open the board's port: {match[0].decode()}")
        if is_closed:
            return PortInUseError(f"{self.url}: the server closed the connection; probably {_IN_USE_MESSAGE}")
        return None

    def _record_traffic(self, direction: str, data: bytes) -> None:
        if self._logs_traffic and data:
            logger.debug("%s %s", direction, data.hex())
        if self._capture_file and data:
            self._capture_file.write(
                f"{time.monotonic() - self._open_time:.6f} {direction} {data.hex()}\n".encode()
            )
            self._capture_file.flush()


def _open_port(url: str) -> serial.SerialBase | network.PortRelay:
    if url.lower().startswith("rfc2217://"):
        return network.PortRelay(network.Rfc2217Port(url, BAUD_RATE), _WRITE_TIMEOUT)
    port = serial.serial_for_url(url, BAUD_RATE, timeout=0, write_timeout=_WRITE_TIMEOUT, exclusive=True)
    try:
        port.fileno()
    except io.UnsupportedOperation:
        return network.PortRelay(port, _WRITE_TIMEOUT)
    return port


def _create_lease_token(url: str) -> bytes:
    """A device file is locked, so its previous user has exited: the same token takes over that lease."""
    if not Path(url).is_char_device():
        return secrets.token_bytes(TOKEN_BYTES)
    status = Path(url).stat()
    device_identity = platform.node(), status.st_dev, status.st_ino, status.st_ctime_ns
    return hashlib.sha256(repr(device_identity).encode()).digest()[:TOKEN_BYTES]
