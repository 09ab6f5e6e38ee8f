"""The host's side of the protocol: requests, retransmission, timeouts and the lease's renewal."""

import logging
import mmap
import os
import platform
import re
import secrets
import threading
import time
import weakref
from contextlib import suppress
from typing import BinaryIO

from firmware.wire import (
    BoardBusyError,
    MessageKind,
    ProtocolError,
    Requester,
    compute_transmission_time,
    encode_notification,
)
from firmware.wire.lease import RENEWAL_INTERVAL, Host
from firmware.wire.payloads import unpack_failure
from hil.transport.port import LinkLostError, PortInUseError, SerialPort
from sonarbench_common.isolation import LOAD_TIMEOUT

RESPONSE_TIMEOUT = 3.0  # seconds without a response, a fragment or a keepalive
_MIN_RETRIES = 10  # so that a stall of this process isn't reported as a timeout of the agent
_REQUEST_TIMEOUT = LOAD_TIMEOUT + 10
_INITIAL_RETRY_INTERVAL, _MAX_RETRY_INTERVAL = 0.08, 0.25
_SESSION_INDEX, _LOST_FLAG_INDEX, _WRITE_FLAG_INDEX = range(3)
_PRINTABLE_TEXT_PATTERN = re.compile(rb"[ -~]{6,}")

logger = logging.getLogger(__name__)


class Connection:
    def __init__(self, url: str, capture_file: BinaryIO | None = None) -> None:
        self._port = SerialPort(url, capture_file)
        self._requester = Requester(0)
        # Shared memory, so that the parent detects a forked child's new session or lost link.
        self._shared_state = memoryview(mmap.mmap(-1, 12)).cast("I")
        self.retransmission_count = self.damaged_frame_count = 0
        self._host = Host(self._port.lease_token, f"process {os.getpid()} on {platform.node()}")
        stop_event = threading.Event()
        self._stop_renewal = weakref.finalize(self, stop_event.set)
        self._renewal_thread = threading.Thread(
            target=_renew_lease, args=(self._port, self._shared_state, stop_event), daemon=True
        )
        self._renewal_thread.start()

    @property
    def is_lost(self) -> bool:
        return bool(self._shared_state[_LOST_FLAG_INDEX])

    @property
    def is_ready(self) -> bool:
        """Whether this process's session is the current one, and no response is pending."""
        return (
            self._shared_state[_SESSION_INDEX] == self._requester.session
            and not self._requester.pending_count
        )

    def perform_handshake(self) -> bytes:
        """Start a new session, and return the agent's response. Earlier bytes don't count as damaged."""
        self._requester = Requester(secrets.randbits(32))
        self._shared_state[_SESSION_INDEX] = self._requester.session
        self._shared_state[_LOST_FLAG_INDEX] = False
        logger.debug("opening session %08x", self._requester.session)
        previous_damaged_count = self.damaged_frame_count
        self.send_request(MessageKind.HELLO, self._host.pack())
        response = self.receive_response()
        self.damaged_frame_count, self._port.is_established = previous_damaged_count, True
        return response

    def send_request(self, kind: MessageKind, payload: bytes = b"") -> None:
        try:
            self._write(self._requester.build_request(kind, payload))
        except LinkLostError:
            self._shared_state[_LOST_FLAG_INDEX] = True
            raise

    def receive_response(self) -> bytes:
        """Return the response to the oldest request. Raise the agent's exception, or `LinkLostError`."""
        try:
            if not self._requester.has_response:
                self._wait_for_response()
        except BoardBusyError as error:
            raise PortInUseError(f"{self._port.url}: {error}") from None
        except ProtocolError as error:
            raise LinkLostError(f"{self._port.url}: {error}") from None
        except LinkLostError:
            self._shared_state[_LOST_FLAG_INDEX] = True
            raise
        response = self._requester.pop_response()
        if response.kind == MessageKind.FAILED:
            raise unpack_failure(response.payload)
        return response.payload

    def close(self) -> None:
        self._stop_renewal()
        self._renewal_thread.join()
        if not self.is_lost:
            with suppress(LinkLostError):
                self._write(encode_notification(MessageKind.BYE, self._shared_state[_SESSION_INDEX]))
        self._port.close(discard_output=self.is_lost)

    def _write(self, data: bytes) -> None:
        self._shared_state[_WRITE_FLAG_INDEX] = True
        self._port.write(data)

    def _wait_for_response(self) -> None:
        requester, deframer = self._requester, self._requester.deframer
        transmission_time = compute_transmission_time(len(requester.build_retransmission()))
        start_time = last_activity_time = time.monotonic()
        retry_interval, retry_count = _INITIAL_RETRY_INTERVAL, 0
        has_fast_retransmitted, received_bytes = False, b""
        retry_time = start_time + transmission_time + retry_interval
        while True:
            previous_keepalive_count = requester.keepalive_count
            previous_fragment_count = deframer.fragment_count
            previous_damaged_count = deframer.damaged_frame_count
            data = self._port.read(max(0.0, retry_time - time.monotonic()))
            requester.feed_bytes(data)
            self.damaged_frame_count += deframer.damaged_frame_count - previous_damaged_count
            if requester.has_response:
                return
            now, received_bytes = time.monotonic(), (received_bytes + data)[-2000:]
            if requester.keepalive_count != previous_keepalive_count:
                last_activity_time, retry_count = now, 0
            if deframer.fragment_count != previous_fragment_count:  # more fragments follow
                last_activity_time, retry_time = now, now + retry_interval
            if last_activity_time - start_time > _REQUEST_TIMEOUT + _MIN_RETRIES * transmission_time:
                raise LinkLostError(
                    f"{self._port.url}: request timed out: "
                    f"the agent is still busy after {now - start_time:.0f} s"
                )
            if now >= retry_time or (requester.has_detected_loss and not has_fast_retransmitted):
                if now - last_activity_time > RESPONSE_TIMEOUT and retry_count >= _MIN_RETRIES:
                    raise LinkLostError(
                        f"{self._port.url}: {_diagnose_timeout(received_bytes, now - last_activity_time)}"
                    )
                logger.info(
                    "no response in %.2f s; retransmitting, with %d damaged frames so far",
                    now - start_time,
                    self.damaged_frame_count,
                )
                self._write(requester.build_retransmission())
                has_fast_retransmitted |= requester.has_detected_loss
                requester.has_detected_loss = False
                retry_time = now + transmission_time + retry_interval
                retry_interval = min(2 * retry_interval, _MAX_RETRY_INTERVAL)
                retry_count += 1
                self.retransmission_count += 1


def _renew_lease(port: SerialPort, shared_state: memoryview, stop_event: threading.Event) -> None:
    """Requests renew the lease too, so write only while the link is idle, where no frame can be split."""
    while not stop_event.wait(RENEWAL_INTERVAL):
        if not shared_state[_WRITE_FLAG_INDEX] and not shared_state[_LOST_FLAG_INDEX]:
            port.write_in_background(encode_notification(MessageKind.RENEW, shared_state[_SESSION_INDEX]))
        shared_state[_WRITE_FLAG_INDEX] = False


def _diagnose_timeout(received_bytes: bytes, elapsed_time: float) -> str:
    prefix = f"no response from the agent within {elapsed_time:.0f} s"
    if not received_bytes:
        return f"{prefix}: the cable is unplugged, the agent isn't running, or this isn't the board's port"
    # A getty that has already printed its prompt only echoes, with the frames' NUL bytes as ^@.
    if re.search(rb"login:|assword:|\^@.*\^@", received_bytes):
        return f"{prefix}: a login prompt is on the port; mask its getty, and start the agent"
    printable_text = b" ".join(_PRINTABLE_TEXT_PATTERN.findall(received_bytes))
    if len(printable_text) > len(received_bytes) / 2:
        return (
            f"{prefix}: another device or program is on this port, and sent {printable_text[-80:].decode()!r}"
        )
    return f"{prefix}, only invalid bytes: a noisy line, another baud rate or another device"
