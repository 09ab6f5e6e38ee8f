"""Message framing: a header, a payload and a CRC-32, COBS-encoded between two zero bytes.

Zero bytes occur only as delimiters, so the decoder resynchronizes after noise. The framing is the same in
every protocol version, so that both ends can report a version mismatch.
"""

import struct
from binascii import crc32
from enum import IntEnum
from typing import NamedTuple

from cobs import cobs

PROTOCOL_VERSION = 2
BAUD_RATE = 115_200
MAX_PAYLOAD_BYTES = 1 << 20
SEQUENCE_MODULUS = 1 << 16

_HEADER = struct.Struct("<BBIH")  # version, kind, session, sequence number
_FRAGMENT_HEADER = struct.Struct("<HH")  # fragment index, fragment count
_FRAGMENT_FLAG = 0x80  # a bit of the kind field
_FRAGMENT_BYTES = 200  # short enough that most fragments survive a noisy link
_CRC_BYTES = 4
_MAX_FRAME_BYTES = 255
_REASSEMBLY_WINDOW = 16  # fragments this many sequence numbers old are discarded


class MessageKind(IntEnum):
    # From the host.
    HELLO = 1
    CALL = 2
    TICK = 3
    BYE = 4
    RENEW = 5
    # From the agent: a request's result, or its status.
    DONE = 64
    FAILED = 65
    WORKING = 66
    GAP = 67
    REFUSED = 68
    BUSY = 69


class Message(NamedTuple):
    kind: int
    session: int
    sequence_number: int
    payload: bytes = b""
    version: int = PROTOCOL_VERSION


def compute_transmission_time(byte_count: int) -> float:
    return byte_count * 10 / BAUD_RATE  # with a start bit and a stop bit


def encode_message(message: Message) -> bytes:
    """Return the frames of `message`. A payload longer than `_FRAGMENT_BYTES` is fragmented."""
    kind, session, sequence_number, payload, version = message
    if len(payload) <= _FRAGMENT_BYTES:
        return _encode_frame(_HEADER.pack(version, kind, session, sequence_number) + payload)
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise OverflowError(f"a message of {len(payload):,} bytes exceeds the limit of {MAX_PAYLOAD_BYTES:,}")
    header = _HEADER.pack(version, kind | _FRAGMENT_FLAG, session, sequence_number)
    offsets = range(0, len(payload), _FRAGMENT_BYTES)
    return b"".join(
        _encode_frame(
            header + _FRAGMENT_HEADER.pack(index, len(offsets)) + payload[offset : offset + _FRAGMENT_BYTES]
        )
        for index, offset in enumerate(offsets)
    )


def _encode_frame(body: bytes) -> bytes:
    return b"\0%b\0" % cobs.encode(body + crc32(body).to_bytes(_CRC_BYTES, "little"))


class Deframer:
    """Decodes messages from a byte stream. Fragments accumulate across retransmissions."""

    def __init__(self) -> None:
        self.damaged_frame_count = self.fragment_count = 0
        self._partial_frame = b""
        self._fragments: dict[tuple[int, int, int, int], dict[int, bytes]] = {}

    def feed_bytes(self, data: bytes) -> list[Message]:
        *chunks, partial_frame = (self._partial_frame + data).split(b"\0")
        self._partial_frame = partial_frame[: _MAX_FRAME_BYTES + 1]
        return [message for chunk in chunks if chunk and (message := self._decode_frame(chunk))]

    def _decode_frame(self, chunk: bytes) -> Message | None:
        try:
            content = cobs.decode(chunk) if len(chunk) <= _MAX_FRAME_BYTES else b""
        except cobs.DecodeError:
            content = b""
        body, crc = content[:-_CRC_BYTES], int.from_bytes(content[-_CRC_BYTES:], "little")
        if len(body) < _HEADER.size or crc32(body) != crc:
            self.damaged_frame_count += 1
            return None
        version, kind, session, sequence_number = _HEADER.unpack_from(body)
        payload: bytes | None = body[_HEADER.size :]
        if self._fragments:
            self._fragments = {
                key: fragments
                for key, fragments in self._fragments.items()
                if key[0] == session
                and (key[1] - sequence_number + _REASSEMBLY_WINDOW) % SEQUENCE_MODULUS
                < 2 * _REASSEMBLY_WINDOW
            }
        if kind & _FRAGMENT_FLAG:
            payload = self._reassemble_payload(session, sequence_number, kind, body[_HEADER.size :])
        return (
            None
            if payload is None
            else Message(kind & ~_FRAGMENT_FLAG, session, sequence_number, payload, version)
        )

    def _reassemble_payload(
        self, session: int, sequence_number: int, kind: int, fragment: bytes
    ) -> bytes | None:
        index, count = _FRAGMENT_HEADER.unpack_from(fragment.ljust(_FRAGMENT_HEADER.size, b"\0"))
        if not index < count <= MAX_PAYLOAD_BYTES // _FRAGMENT_BYTES + 1:
            self.damaged_frame_count += 1
            return None
        key = session, sequence_number, kind, count
        fragments = self._fragments.setdefault(key, {})
        self.fragment_count += index not in fragments
        fragments[index] = fragment[_FRAGMENT_HEADER.size :]
        if len(fragments) < count:
            return None
        del self._fragments[key]
        return b"".join(fragments[index] for index in range(count))
