"""The base class of the peripherals that are emulated in Python."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hal.errors import BadInput
from hil.pru.state import NEVER

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

UNSUPPORTED_MODE = "enables a mode that isn't emulated"
READ_ONLY = "targets a read-only register"


class AccessError(BadInput):
    """An access to an unmapped address or an unclocked module, or a write that has no emulated effect."""


class RejectedWrite(Exception):
    """A register write has no emulated effect. The message completes "this write to ADDRESS ..."."""


class Device:
    """A block of 32-bit registers, at `base_address` in PRU0's address space."""

    def __init__(self, pruss: Pruss, base_address: int) -> None:
        self._pruss = pruss
        self.base_address = base_address
        self._wakeup_cycle = NEVER

    def read_register(self, offset: int) -> int | None:
        """Return the register at `offset` without side effects, or None if it isn't emulated."""
        raise NotImplementedError

    def write_register(self, offset: int, value: int, mask: int) -> None:
        """Write the bits in `mask` of the register at `offset`. Raise `RejectedWrite` before any effect."""
        raise NotImplementedError

    def handle_load(self, offset: int) -> None:
        """Apply the side effects of a core's load from the register at `offset`."""

    def handle_wakeup(self) -> None:
        """Process the state changes that are due. It can be called when none is."""

    def get_cached_rates(self) -> Mapping[int, int | None]:
        """Return the increment per cycle of each register that firmware may poll, by offset.

        The increment is None while a load from the register has side effects.
        """
        return {}

    def get_next_wakeup(self) -> int:
        """Return the cycle of the next change that isn't caused by an access, or NEVER."""
        return NEVER

    def publish_state(self) -> None:
        """Update the register cache and the wake-up time. Call this after each state change."""
        for offset, rate in self.get_cached_rates().items():
            value = None if rate is None else self.read_register(offset)
            self._pruss.address_space.cache_register(self.base_address + offset, value, rate or 0)
        if (cycle := self.get_next_wakeup()) < self._wakeup_cycle:
            self._wakeup_cycle = cycle
            self._pruss.schedule(cycle, self._run_wakeup)

    def _run_wakeup(self) -> None:
        if self._pruss.cycles == self._wakeup_cycle:
            self._wakeup_cycle = NEVER
            self.handle_wakeup()
            self.publish_state()

    def _merge_write(self, offset: int, value: int, mask: int) -> int:
        return (self.read_register(offset) or 0) & ~mask | value

    def _assert_interrupt(self, event: int) -> None:
        """Raise system event `event`, unless it is already pending."""
        if not self._pruss.state.intc.raised[event >> 5] >> (event & 31) & 1:
            self._pruss.raise_event(event)
