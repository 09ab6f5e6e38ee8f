"""Glitches on an echo pin, which a bench plays and the firmware must ignore."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from hal.signals import Ping


class Glitch(NamedTuple):
    """An inversion of the echo pin: a spike while it is low, and a dip while it is high.

    Attributes:
        start_us: The time from the trigger's falling edge.
        width_us: The duration.
    """

    start_us: float
    width_us: float


class GlitchedPing(Ping):
    """A ping with `glitches`. Its fields describe the true pulse, so it decodes and is logged as a `Ping`."""

    glitches: tuple[Glitch, ...] = ()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and self.glitches == get_glitches(other)

    __hash__ = Ping.__hash__


def add_glitches(ping: Ping, glitches: Iterable[Glitch]) -> Ping:
    """Return `ping` with `glitches` in addition to its own."""
    if not (all_glitches := (*get_glitches(ping), *glitches)):
        return ping
    glitched_ping = GlitchedPing(*ping)
    glitched_ping.glitches = all_glitches
    return glitched_ping


def get_glitches(ping: Any) -> tuple[Glitch, ...]:
    return getattr(ping, "glitches", ())


def compute_edge_times(delay_us: float, width_us: float, glitches: Iterable[Glitch]) -> list[float]:
    """Return the times in µs at which a low pin toggles, for a pulse and its `glitches`."""
    edge_times: set[float] = set()
    for start_us, duration_us in ((delay_us, width_us), *glitches):
        edge_times ^= {start_us} ^ {start_us + duration_us}  # coincident edges cancel
    return sorted(edge_times)
