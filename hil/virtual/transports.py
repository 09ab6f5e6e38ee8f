"""The virtual board's transports: a pseudo-terminal and an optional TCP port."""

import os
import socket
import time
import tty
from collections import deque
from contextlib import suppress
from select import select

from firmware.agent.serial_transport import write_or_drop
from firmware.wire import compute_transmission_time
from hal.errors import BenchError
from hil.virtual.clock import WallClockMachine


class PtyTcpTransport:
    """Writes go to the source of the last read. The TCP port accepts one client at a time."""

    def __init__(self, tcp_address: tuple[str, int] | None = None) -> None:
        # The slave descriptor stays open; otherwise the terminal would hang up between clients.
        self._pty_descriptor, slave_descriptor = os.openpty()
        tty.setraw(slave_descriptor)
        os.set_blocking(self._pty_descriptor, False)
        self.urls = [os.ttyname(slave_descriptor)]
        self._listener = _create_listener(tcp_address) if tcp_address else None
        if self._listener:
            host, port = self._listener.getsockname()[:2]
            self.urls.append(f"socket://{f'[{host}]' if ':' in host else host}:{port}")
        self._client: socket.socket | None = None
        self._response_descriptor = self._pty_descriptor

    def read(self, timeout: float) -> bytes:
        sources: list[int | socket.socket] = [
            self._pty_descriptor,
            *filter(None, (self._client, self._listener)),
        ]
        readable, data = select(sources, [], [], timeout)[0], b""
        if self._client and self._client in readable:
            with suppress(OSError):
                data, self._response_descriptor = self._client.recv(4096), self._client.fileno()
            if not data:
                self._client.close()
                self._client, self._response_descriptor = None, self._pty_descriptor
        elif self._pty_descriptor in readable:
            data, self._response_descriptor = os.read(self._pty_descriptor, 4096), self._pty_descriptor
        elif self._listener and readable:
            with suppress(OSError):
                self._accept_client(self._listener.accept()[0])
        return data

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # the next read detects the disconnection
            write_or_drop(self._response_descriptor, data)

    def _accept_client(self, client: socket.socket) -> None:
        if self._client:
            client.close()
            return
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        client.setblocking(False)
        self._client = client


class ThrottledTransport:
    """Delays bytes at the baud rate while `machine.is_realtime`. The wrapped transport ignores that rate."""

    def __init__(self, transport: PtyTcpTransport, machine: WallClockMachine) -> None:
        self._transport, self._machine = transport, machine
        # Each entry is (delivery_time, data).
        self._receive_queue: deque[tuple[float, bytes]] = deque()
        self._transmit_queue: deque[tuple[float, bytes]] = deque()

    def read(self, timeout: float) -> bytes:
        if not (self._machine.is_realtime or self._receive_queue or self._transmit_queue):
            return self._transport.read(timeout)
        now = time.monotonic()
        delays = [queue[0][0] - now for queue in (self._receive_queue, self._transmit_queue) if queue]
        _enqueue_with_delay(self._receive_queue, self._transport.read(max(0.0, min([timeout, *delays]))))
        self._transport.write(_dequeue_due_bytes(self._transmit_queue))
        with suppress(BenchError):  # a crashed core is detected later, by a timeout
            self._machine.get_time()
        return _dequeue_due_bytes(self._receive_queue)

    def write(self, data: bytes) -> None:
        if self._machine.is_realtime or self._transmit_queue:
            _enqueue_with_delay(self._transmit_queue, data)
        else:
            self._transport.write(data)


def _enqueue_with_delay(queue: deque[tuple[float, bytes]], data: bytes) -> None:
    if data:
        start_time = max(time.monotonic(), queue[-1][0] if queue else 0.0)
        queue.append((start_time + compute_transmission_time(len(data)), data))


def _dequeue_due_bytes(queue: deque[tuple[float, bytes]]) -> bytes:
    data, now = b"", time.monotonic()
    while queue and queue[0][0] <= now:
        data += queue.popleft()[1]
    return data


def _create_listener(address: tuple[str, int]) -> socket.socket:
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    except OSError as error:
        raise BenchError(f"can't listen on {address[0]}:{address[1]}: {error.strerror}") from None
