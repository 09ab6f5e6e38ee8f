"""The subsystem's eCAP module: a 200 MHz counter that timestamps a pin's edges, or generates PWM on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hil.pru import bus, pins
from hil.pru.devices.device import READ_ONLY, UNSUPPORTED_MODE, Device, RejectedWrite
from hil.pru.pin_trace import Edge
from hil.pru.state import ECAP_PORT, INPUT_ENTRY, NEVER, OUTPUT_ENTRY, WORD_MASK

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

# The 16-bit registers are in pairs: ECCTL1 and ECCTL2, ECEINT and ECFLG, ECCLR and ECFRC.
TSCTR, CTRPHS, CAP1, CAP2, CAP3, CAP4, ECCTL, ECEINT, ECCLR, REVID = *range(0, 24, 4), 0x28, 0x2C, 0x30, 0x5C
ECAP_EVENT = 15
_LOAD_ENABLE, _PRESCALE_MASK = 1 << 8, 0x1F << 9
_ONE_SHOT, _STOP_SHIFT, _REARM, _RUN, _SYNC_ENABLE = 1 << 16, 17, 1 << 19, 1 << 20, 1 << 21
_SOFTWARE_SYNC, _PWM_MODE, _PWM_ACTIVE_LOW = 1 << 24, 1 << 25, 1 << 26
_INTERRUPT, _FIRST_CAPTURE, _OVERFLOW, _PERIOD_MATCH, _COMPARE_MATCH = 1, 1 << 1, 1 << 5, 1 << 6, 1 << 7
_EVENT_FLAGS = 0xFE


class Ecap(Device):
    """The eCAP module, obtained from `Pruss.ecap`. Its pin is named "ecap.0"."""

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.ECAP)
        self._words = dict.fromkeys((TSCTR, CTRPHS, CAP1, CAP2, CAP3, CAP4, ECEINT, ECCLR), 0)
        self._words |= {ECCTL: 3 << _STOP_SHIFT, REVID: 0x44D2_2100}
        self._count_cycle = 0  # at which the counter had the value in `_words`
        self._flags = 0
        self._capture_index = 0
        self._is_frozen = False  # at the end of a one-shot sequence
        pruss.wiring.add_callback(INPUT_ENTRY + ECAP_PORT, 0, self._capture_edge)

    @property
    def output_edges(self) -> list[Edge]:
        """(cycle, 0, level) for each change of the PWM output."""
        return self._pruss.history.get_edges(OUTPUT_ENTRY + ECAP_PORT)

    def set_input(self, level: bool, at: int | None = None) -> None:
        """Set the level of the capture input. A wire connected to it overrides the level.

        Args:
            level: True for high.
            at: The cycle of the change, on the subsystem's clock. None applies it immediately.

        Raises:
            BadInput: `at` is in the past.
        """
        self._pruss.set_input("ecap.0", level, at)

    def read_register(self, offset: int) -> int | None:
        if offset == TSCTR:
            return (
                self._words[TSCTR] + self._get_rate() * (self._pruss.cycles - self._count_cycle) & WORD_MASK
            )
        return self._words[ECEINT] | self._flags << 16 if offset == ECEINT else self._words.get(offset)

    def write_register(self, offset: int, value: int, mask: int) -> None:
        if offset == REVID or (offset == ECEINT and not mask & 0xFFFF):
            raise RejectedWrite(READ_ONLY)
        if offset == ECCTL and value & _PRESCALE_MASK:
            raise RejectedWrite(UNSUPPORTED_MODE)
        self._advance_counter()
        words, word = self._words, self._merge_write(offset, value, mask)
        if offset == ECCLR:
            self._flags = self._flags & ~value | value >> 16 & _EVENT_FLAGS
        elif offset == ECEINT:
            words[ECEINT] = word & _EVENT_FLAGS
        elif offset == ECCTL:
            words[ECCTL] = word & 0x07FF_FFFF & ~(_REARM | _SOFTWARE_SYNC)
            if word & _REARM:
                self._capture_index, self._is_frozen = 0, False
            if word & _SOFTWARE_SYNC and word & _SYNC_ENABLE:
                words[TSCTR] = words[CTRPHS]
        else:
            words[offset] = word
            if offset in (CAP1, CAP2) and words[ECCTL] & _PWM_MODE:
                words[offset + CAP3 - CAP1] = word  # the shadow register
        self._update_outputs()

    def handle_wakeup(self) -> None:
        self._advance_counter()
        self._update_outputs()

    def get_cached_rates(self) -> Mapping[int, int | None]:
        return {TSCTR: self._get_rate(), **dict.fromkeys((CAP1, CAP2, CAP3, CAP4, ECEINT), 0)}

    def get_next_wakeup(self) -> int:
        if not self._get_rate():
            return NEVER
        count, limits = self._words[TSCTR], [WORD_MASK + 1]
        if self._words[ECCTL] & _PWM_MODE:
            limits += [self._words[CAP1] + 1, self._words[CAP2]]
        return self._count_cycle + min(limit - count for limit in limits if limit > count)

    def _get_rate(self) -> int:
        words = self._words
        has_zero_period = words[ECCTL] & _PWM_MODE and not (words[TSCTR] or words[CAP1] or words[CAP3])
        return int(bool(words[ECCTL] & _RUN) and not has_zero_period)

    def _advance_counter(self) -> None:
        """Advance TSCTR to the current cycle, which must not be after `get_next_wakeup`."""
        words = self._words
        increment = self._get_rate() * (self._pruss.cycles - self._count_cycle)
        count, self._count_cycle = words[TSCTR] + increment, self._pruss.cycles
        if count > WORD_MASK:
            self._flags |= _OVERFLOW
        if increment and words[ECCTL] & _PWM_MODE:
            if count == words[CAP1] + 1:
                count, words[CAP1], words[CAP2] = 0, words[CAP3], words[CAP4]
                self._flags |= _PERIOD_MATCH
            if count == words[CAP2]:
                self._flags |= _COMPARE_MATCH
        words[TSCTR] = count & WORD_MASK

    def _capture_edge(self, _cycle: int, level: bool) -> None:
        control, index = self._words[ECCTL], self._capture_index
        is_falling_edge_selected = bool(control >> 2 * index & 1)
        if control & _PWM_MODE or self._is_frozen or level == is_falling_edge_selected:
            return
        self._advance_counter()
        if control & _LOAD_ENABLE:
            self._words[CAP1 + 4 * index] = self._words[TSCTR]
        if control >> 2 * index & 2:
            self._words[TSCTR] = 0
        self._flags |= _FIRST_CAPTURE << index
        is_last_event = index == control >> _STOP_SHIFT & 3
        self._capture_index = 0 if is_last_event else (index + 1) % 4
        self._is_frozen = is_last_event and bool(control & _ONE_SHOT)
        self._update_outputs()
        self.publish_state()

    def _update_outputs(self) -> None:
        words, machine = self._words, self._pruss.state
        if self._flags & words[ECEINT] and not self._flags & _INTERRUPT:
            self._flags |= _INTERRUPT
            self._pruss.raise_event(ECAP_EVENT)
        is_active = words[TSCTR] < words[CAP2]
        level = int(bool(words[ECCTL] & _PWM_MODE) and is_active != bool(words[ECCTL] & _PWM_ACTIVE_LOW))
        if level != machine.port_levels[OUTPUT_ENTRY + ECAP_PORT]:
            pins.drive_outputs(machine, ECAP_PORT, level, self._pruss.cycles)
            self._pruss.collect_history()
