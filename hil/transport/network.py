"""Ports on a server such as ser2net: `socket://` and `rfc2217://`."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import serial
import serial.rfc2217

_READ_TIMEOUT = 0.1
_GREETING_TIMEOUT = 1.0
_CHUNK_BYTES = 4096


class Rfc2217Port(serial.rfc2217.Serial):
    def __init__(self, url: str, baud_rate: int) -> None:
        # The link uses no control line, and ser2net doesn't acknowledge a change of one.
        super().__init__(
            f"{url}{'&' if '?' in url else '?'}ign_set_control", baud_rate, timeout=_READ_TIMEOUT
        )

    def _telnet_read_loop(self) -> None:
        with suppress(OSError):  # pyserial would print a traceback when the server rejects the client
            super()._telnet_read_loop()


class PortRelay:
    """Gives a descriptor to a pyserial port that has none. Two threads copy bytes through a socket pair.

    pyserial's own reader thread doesn't survive a fork. The socket does, so a run in a child process can use
    its parent's link. When the port fails, the socket reaches end of file.
    """

    def __init__(self, port: serial.SerialBase, write_timeout: float) -> None:
        if port.timeout != _READ_TIMEOUT:  # an assignment reconfigures the port
            port.timeout = _READ_TIMEOUT
        self._port = port
        self._outer_socket, self._inner_socket = socket.socketpair()
        self._outer_socket.settimeout(write_timeout)
        self._writer = threading.Thread(target=self._copy_to_port, daemon=True)
        self._reader = threading.Thread(target=self._copy_from_port, daemon=True)
        self._writer.start()
        self._reader.start()

    def fileno(self) -> int:
        return self._outer_socket.fileno()

    def read(self, size: int) -> bytes:
        if data := self._outer_socket.recv(size):
            return data
        raise serial.SerialException("the server disconnected")

    def write(self, data: bytes) -> None:
        self._outer_socket.sendall(data)

    def close(self) -> None:
        """Send the pending bytes, and close the port."""
        self._outer_socket.shutdown(socket.SHUT_RDWR)
        self._writer.join()
        self._reader.join()
        self._port.close()
        self._outer_socket.close()
        self._inner_socket.close()

    def _copy_from_port(self) -> None:
        with suppress(OSError):
            while self._writer.is_alive():
                if data := self._port.read(self._port.in_waiting or 1):
                    self._inner_socket.sendall(data)
        self._inner_socket.shutdown(socket.SHUT_WR)

    def _copy_to_port(self) -> None:
        with suppress(OSError):
            while data := self._inner_socket.recv(_CHUNK_BYTES):
                self._port.write(data)


def read_server_greeting(url: str) -> bytes | None:
    """Return what the server sends to a new client, which pyserial discards; None if it isn't listening."""
    address = urlsplit(url)
    try:
        connection = socket.create_connection((address.hostname, address.port or 0), _GREETING_TIMEOUT)
    except OSError:
        return None
    greeting = b""
    with connection, suppress(OSError):
        while len(greeting) < _CHUNK_BYTES and (data := connection.recv(_CHUNK_BYTES)):
            greeting += data
    return greeting
