"""The agent's lock on the board. It works over any transport, including a port server with many clients."""

import struct
from typing import NamedTuple, Self

LEASE_DURATION = 5.0  # seconds after the holder's last frame
RENEWAL_INTERVAL = 1.0  # an idle holder sends RENEW this often
TOKEN_BYTES = 8

_MAX_DESCRIPTION_BYTES = 100
_RENEWAL_COUNT = struct.Struct("<Q")


class Host(NamedTuple):
    """A HELLO's payload. Every session of one link has the same `token`."""

    token: bytes
    description: str  # for the error message of a host that is refused

    def pack(self) -> bytes:
        return self.token + self.description.encode(errors="replace")[:_MAX_DESCRIPTION_BYTES]

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        return cls(payload[:TOKEN_BYTES], _decode_description(payload[TOKEN_BYTES:]))


class LeaseStatus(NamedTuple):
    """A BUSY's payload. If `renewal_count` differs between two, the holder is still running."""

    renewal_count: int
    holder_description: str

    def pack(self) -> bytes:
        return _RENEWAL_COUNT.pack(self.renewal_count) + self.holder_description.encode()

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        count_bytes, description = payload[: _RENEWAL_COUNT.size], payload[_RENEWAL_COUNT.size :]
        return cls(int.from_bytes(count_bytes, "little"), _decode_description(description))


class Lease:
    """An expired lease ends only when another host asks for it, so a paused host alone can continue."""

    def __init__(self) -> None:
        self.refusal_count = 0
        self._holder: Host | None = None
        self._renewal_time, self._renewal_count = 0.0, 0

    def acquire(self, host: Host, now: float) -> LeaseStatus | None:
        """Give `host` the lease and return None, or return the status of the lease that prevents it."""
        holder = self._holder
        if holder and holder.token != host.token and now - self._renewal_time < LEASE_DURATION:
            self.refusal_count += 1
            return LeaseStatus(self._renewal_count, holder.description)
        self._holder = host
        self.renew(now)
        return None

    def renew(self, now: float) -> None:
        self._renewal_time = now
        self._renewal_count += 1

    def release(self) -> None:
        self._holder = None


def _decode_description(data: bytes) -> str:
    """Control characters are dropped, since another host's text is printed on a terminal."""
    return "".join(filter(str.isprintable, data[:_MAX_DESCRIPTION_BYTES].decode(errors="ignore")))
