"""The protocol between the host and the agent. It converts bytes to messages, with no I/O and no clock."""

from firmware.wire.frames import (
    BAUD_RATE,
    MAX_PAYLOAD_BYTES,
    PROTOCOL_VERSION,
    Deframer,
    Message,
    MessageKind,
    compute_transmission_time,
    encode_message,
)
from firmware.wire.session import BoardBusyError, ProtocolError, Requester, Responder, encode_notification

__all__ = [
    "BAUD_RATE",
    "MAX_PAYLOAD_BYTES",
    "PROTOCOL_VERSION",
    "BoardBusyError",
    "Deframer",
    "Message",
    "MessageKind",
    "ProtocolError",
    "Requester",
    "Responder",
    "compute_transmission_time",
    "encode_message",
    "encode_notification",
]
