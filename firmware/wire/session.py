"""Sessions: each request is executed exactly once and in order, despite lost or duplicated frames.

The host numbers its requests, and retransmits each until it has a response. The agent accepts only the next
sequence number, and serves duplicates from a response cache. A random session ID identifies stale frames.
"""

from collections import deque

from firmware.wire.frames import (
    PROTOCOL_VERSION,
    SEQUENCE_MODULUS,
    Deframer,
    Message,
    MessageKind,
    encode_message,
)
from firmware.wire.lease import Host, Lease, LeaseStatus

WINDOW_SIZE = 4  # the maximum number of pending requests


class ProtocolError(Exception):
    """The peer is incompatible or has rejected the session, so a retry cannot succeed."""


class BoardBusyError(ProtocolError):
    """Another host holds the lease, and is renewing it."""


class Requester:
    """The host's side of a session."""

    def __init__(self, session: int) -> None:
        self.session = session
        self.deframer = Deframer()
        self.keepalive_count = 0  # WORKING and BUSY messages received
        # A later request has overtaken the oldest, which can be retransmitted without a timeout.
        self.has_detected_loss = False
        self._next_sequence_number = 0
        self._pending_requests: dict[int, bytes] = {}
        self._responses: dict[int, Message] = {}
        self._lease_status: LeaseStatus | None = None

    def build_request(self, kind: MessageKind, payload: bytes = b"") -> bytes:
        """Register a request and return its frames. The first request of a session must be HELLO."""
        if self.pending_count >= WINDOW_SIZE:
            raise OverflowError(f"at most {WINDOW_SIZE} requests may be pending")
        data = self._pending_requests[self._next_sequence_number] = encode_message(
            Message(kind, self.session, self._next_sequence_number, payload)
        )
        self._next_sequence_number = (self._next_sequence_number + 1) % SEQUENCE_MODULUS
        return data

    def build_retransmission(self) -> bytes:
        return b"".join(
            data
            for sequence_number, data in self._pending_requests.items()
            if sequence_number not in self._responses
        )

    @property
    def pending_count(self) -> int:
        return len(self._pending_requests)

    @property
    def has_response(self) -> bool:
        """Whether the oldest pending request's response has been received."""
        return next(iter(self._pending_requests)) in self._responses

    def feed_bytes(self, data: bytes) -> None:
        for message in self.deframer.feed_bytes(data):
            if message.session != self.session:
                continue
            if message.version != PROTOCOL_VERSION:
                raise ProtocolError(
                    f"the agent uses protocol version {message.version}, "
                    f"but the host uses {PROTOCOL_VERSION}; deploy to the board again"
                )
            if message.kind < MessageKind.DONE:
                raise ProtocolError(
                    "it echoes the host's requests: the peer is a terminal or a loopback, not the agent"
                )
            if (
                message.sequence_number not in self._pending_requests
                or message.sequence_number in self._responses
            ):
                continue
            if message.kind == MessageKind.REFUSED:
                raise ProtocolError("the agent has restarted, or another host has taken the expired lease")
            if message.kind == MessageKind.WORKING:
                self.keepalive_count += 1
            elif message.kind == MessageKind.BUSY:
                self._check_lease(LeaseStatus.unpack(message.payload))
            elif message.kind == MessageKind.GAP:
                self.has_detected_loss = True
            else:
                self._responses[message.sequence_number] = message
                self.has_detected_loss = not self.has_response

    def pop_response(self) -> Message:
        """Remove the oldest request and return its response. Requires `has_response`."""
        response = self._responses.pop(next(iter(self._pending_requests)))
        del self._pending_requests[response.sequence_number]
        return response

    def _check_lease(self, status: LeaseStatus) -> None:
        """Raise `BoardBusyError` once the holder renews. A dead holder's lease expires during the retries."""
        if self._lease_status and status.renewal_count > self._lease_status.renewal_count:
            raise BoardBusyError(f"another run is using this board: {status.holder_description}")
        self._lease_status = status
        self.keepalive_count += 1


def encode_notification(kind: MessageKind, session: int) -> bytes:
    """Return a BYE or RENEW frame. They take effect even if the agent is busy, and have no response."""
    return encode_message(Message(kind, session, 0))


class Responder:
    """The agent's side of a session."""

    def __init__(self) -> None:
        self.deframer = Deframer()
        self.session: int | None = None
        self.lease = Lease()
        self.duplicate_count = 0
        self.pending_requests: deque[Message] = deque()  # `build_response` removes the first
        self._next_sequence_number = 0
        self._response_cache: dict[int, bytes] = {}
        self._recent_sessions: deque[int] = deque(maxlen=64)  # so that a stale HELLO cannot reopen one

    def feed_bytes(self, data: bytes, now: float) -> bytes:
        """Append requests received at `now` to `pending_requests`. Return the frames to send immediately."""
        return b"".join(
            [
                self._receive_request(message, now)
                for message in self.deframer.feed_bytes(data)
                if message.kind < MessageKind.DONE
            ]
        )

    def build_response(self, request: Message, kind: MessageKind, payload: bytes) -> bytes:
        """Complete `request` and return its response frames, or no bytes if its session has ended."""
        if request.session != self.session:
            return b""
        data = self._response_cache[request.sequence_number] = encode_message(
            Message(kind, request.session, request.sequence_number, payload)
        )
        self._response_cache.pop((request.sequence_number - WINDOW_SIZE) % SEQUENCE_MODULUS, None)
        self.pending_requests.popleft()
        return data

    def _receive_request(self, request: Message, now: float) -> bytes:
        is_supported_version = request.version == PROTOCOL_VERSION
        if (
            is_supported_version
            and request.kind == MessageKind.HELLO
            and request.session not in self._recent_sessions
        ):
            if status := self.lease.acquire(Host.unpack(request.payload), now):
                return _encode_status(MessageKind.BUSY, request, status.pack())
            self._recent_sessions.append(request.session)
            self._reset_session(request.session)
        if not is_supported_version or request.session != self.session:
            is_notification = request.kind in (MessageKind.BYE, MessageKind.RENEW)
            return b"" if is_notification else _encode_status(MessageKind.REFUSED, request)
        if request.kind == MessageKind.BYE:
            self.lease.release()
            self._reset_session(None)
            return b""
        self.lease.renew(now)
        if request.kind == MessageKind.RENEW:
            return b""
        sequence_distance = (request.sequence_number - self._next_sequence_number) % SEQUENCE_MODULUS
        if sequence_distance == 0 and len(self.pending_requests) < WINDOW_SIZE:
            self._next_sequence_number = (self._next_sequence_number + 1) % SEQUENCE_MODULUS
            self.pending_requests.append(request)
            return b""
        if sequence_distance < SEQUENCE_MODULUS // 2:
            return _encode_status(MessageKind.GAP, request)
        self.duplicate_count += 1
        return self._response_cache.get(request.sequence_number) or _encode_status(
            MessageKind.WORKING, request
        )

    def _reset_session(self, session: int | None) -> None:
        self.session, self._next_sequence_number = session, 0
        self.pending_requests.clear()
        self._response_cache.clear()


def _encode_status(kind: MessageKind, request: Message, payload: bytes = b"") -> bytes:
    return encode_message(Message(kind, request.session, request.sequence_number, payload))
