"""The chip's ePWM1 module, which drives the servos: an up-counter, two compares and an action qualifier.

Its edges are computed when they are observed, so a running PWM doesn't interrupt fast-forwarding. Only a
wire or a callback on one of its pins makes it wake up for each edge.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from hil.pru import bus, pins
from hil.pru.devices.device import READ_ONLY, UNSUPPORTED_MODE, AccessError, Device, RejectedWrite
from hil.pru.pin_trace import Edge
from hil.pru.state import NEVER, NS_PER_CYCLE, OUTPUT_ENTRY, PWM_PORT

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

# The 16-bit registers, as offsets in PWMSS1.
TBCTL, TBCNT, TBPRD, CMPCTL = 0x200, 0x208, 0x20A, 0x20E
CMPA, CMPB, AQCTLA, AQCTLB, AQSFRC, AQCSFRC = range(0x212, 0x21E, 2)
TZCTL, TZFLG, TZCLR, TZFRC = 0x228, 0x22C, 0x22E, 0x230
# Offset: (name, writable bits, bits that enable a mode that isn't emulated).
EPWM_REGISTERS = {
    TBCTL: ("TBCTL", 0xFFBB, 0x44),
    0x202: ("TBSTS", 0, 0),
    0x204: ("TBPHSHR", 0xFF00, 0),
    0x206: ("TBPHS", 0xFFFF, 0),
    TBCNT: ("TBCNT", 0xFFFF, 0),
    TBPRD: ("TBPRD", 0xFFFF, 0),
    CMPCTL: ("CMPCTL", 0x5F, 0),
    0x210: ("CMPAHR", 0xFF00, 0),
    CMPA: ("CMPA", 0xFFFF, 0),
    CMPB: ("CMPB", 0xFFFF, 0),
    AQCTLA: ("AQCTLA", 0xFFF, 0),
    AQCTLB: ("AQCTLB", 0xFFF, 0),
    AQSFRC: ("AQSFRC", 0xDB, 0x24),
    AQCSFRC: ("AQCSFRC", 0xF, 0),
    0x21E: ("DBCTL", 0x3C, 3),
    0x224: ("TZSEL", 0, 0xFFFF),
    TZCTL: ("TZCTL", 0xF, 0),
    0x22A: ("TZEINT", 0, 6),
    TZFLG: ("TZFLG", 0, 0),
    TZCLR: ("TZCLR", 0, 0),
    TZFRC: ("TZFRC", 0, 2),
    0x232: ("ETSEL", 7, 8),
}
COUNTER_MODE_MASK, PERIOD_IS_IMMEDIATE, HSPCLKDIV_SHIFT, CLKDIV_SHIFT = 3, 8, 7, 10  # in TBCTL
ZERO_SHIFT, PERIOD_SHIFT, COMPARE_SHIFTS = 0, 2, (4, 8)  # of each event's action, in AQCTLA and AQCTLB
CLEAR, SET, TOGGLE = 1, 2, 3  # the actions. The first two are also the values of AQCSFRC's fields.
FORCE_LOAD_SHIFT = 6  # in AQSFRC
LOAD_AT_ZERO, LOAD_AT_PERIOD, LOAD_AT_EITHER, LOAD_IMMEDIATELY = range(4)
CYCLES_PER_CLOCK = 2  # the module's clock is 100 MHz
_COUNT_UP, _FREEZE = 0, 3
_NO_LOAD = -1
_ONE_SHOT_TRIP = 4
_TRIP_HIGH, _TRIP_IGNORED = (
    1,
    3,
)  # in TZCTL. The other values are low, and high impedance, which reads as low.
_ENTRY_KIND = OUTPUT_ENTRY + PWM_PORT


def compute_clock_divider(time_base_control: int) -> int:
    """Return the module clocks per count, for a value of TBCTL."""
    high_speed_divider = max(1, 2 * (time_base_control >> HSPCLKDIV_SHIFT & 7))
    return high_speed_divider << (time_base_control >> CLKDIV_SHIFT & 7)


class Epwm(Device):
    """ePWM1, obtained from `Pruss.pwm`. Its pins are "epwm1.a" (P9_14) and "epwm1.b" (P9_16).

    Attributes:
        is_module_clock_enabled: Whether its registers are accessible. It is False at reset.
    """

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.PWMSS1)
        self._registers = dict.fromkeys(EPWM_REGISTERS, 0) | {TBCTL: 0x83}
        self._active_values = dict.fromkeys((TBPRD, CMPA, CMPB, AQCSFRC), 0)  # of the shadowed registers
        self.is_module_clock_enabled = self._is_time_base_clock_enabled = self._needs_wakeups = False
        self._count_cycle = 0  # at which the counter got the value in `_registers`
        self._count_period = 0  # in cycles; 0 while the counter is stopped
        self._next_event_cycle = NEVER
        self._qualifier_levels, self._pin_levels = [False, False], 0
        self._rise_cycles = [0, 0]
        self._last_pulses = [(0, 0), (0, 0)]  # the cycles of both edges

    @property
    def output_edges(self) -> list[Edge]:
        """(cycle, channel, level) for each change of an output. Channel 0 is A."""
        return self._pruss.history.get_edges(_ENTRY_KIND)

    def get_pulse_widths_ns(self) -> tuple[int, ...]:
        """Measure the outputs, as a servo does.

        Returns:
            The width of the last complete pulse on A and on B, or 0 if none ended in the last 1.5 periods.
        """
        self.advance_counter()
        oldest_cycle = self._pruss.cycles - 3 * self._count_period * (self._active_values[TBPRD] + 1) // 2
        return tuple(
            NS_PER_CYCLE * (fall_cycle - rise_cycle) * (fall_cycle > oldest_cycle)
            for rise_cycle, fall_cycle in self._last_pulses
        )

    def set_clocks(self, module: bool | None = None, time_base: bool | None = None) -> None:
        """Enable or disable the clocks, as Linux does. None leaves a clock unchanged.

        Args:
            module: The clock of PWMSS1, which firmware can also enable.
            time_base: The counter's clock, which only the ARM can enable.
        """
        self.advance_counter()
        if module is not None:
            self.is_module_clock_enabled = module
        if time_base is not None:
            self._is_time_base_clock_enabled = time_base
        self._apply_settings()

    def enable_wakeups(self) -> None:
        """Apply each later edge on its own cycle, for wires and callbacks."""
        self.advance_counter()
        self._needs_wakeups = True
        self.publish_state()

    def read_halfword(self, offset: int) -> int:
        """Return the register at `offset`. Raise `AccessError` if the module's clock is disabled."""
        if not self.is_module_clock_enabled:
            raise AccessError(
                f"address {self.base_address + offset:#x} is in PWMSS1, whose clock is disabled: "
                "check CM_PER_EPWMSS1_CLKCTRL first"
            )
        self.advance_counter()
        if offset == TBCNT and self._count_period:
            return self._registers[TBCNT] + (self._pruss.cycles - self._count_cycle) // self._count_period
        if offset in self._active_values and self._get_load_mode(offset) == LOAD_IMMEDIATELY:
            return self._active_values[offset]
        return self._registers.get(offset, 0)

    def write_halfword(self, offset: int, value: int, mask: int = 0xFFFF) -> None:
        """Write the bits in `mask` of the register at `offset`. Raise `RejectedWrite` before any effect."""
        value = self.read_halfword(offset) & ~mask | value & mask
        if offset == TZFLG or offset not in EPWM_REGISTERS:
            raise RejectedWrite(READ_ONLY)
        _, writable_mask, unsupported_mask = EPWM_REGISTERS[offset]
        if value & unsupported_mask or (
            offset == TBCTL and value & COUNTER_MODE_MASK not in (_COUNT_UP, _FREEZE)
        ):
            raise RejectedWrite(UNSUPPORTED_MODE)
        is_immediate = offset in self._active_values and self._get_load_mode(offset) == LOAD_IMMEDIATELY
        if offset in (CMPA, CMPB) and not is_immediate:  # the frequent case, which has no effect yet
            self._registers[offset] = value
            return
        self._update_count()
        (self._active_values if is_immediate else self._registers)[offset] = value & writable_mask
        if offset in (TZFRC, TZCLR) and value & _ONE_SHOT_TRIP:
            self._registers[TZFLG] = _ONE_SHOT_TRIP * (offset == TZFRC)
        self._apply_settings()

    def read_register(self, offset: int) -> int | None:
        if offset not in EPWM_REGISTERS and offset + 2 not in EPWM_REGISTERS:
            return None
        return self.read_halfword(offset) | self.read_halfword(offset + 2) << 16

    def write_register(self, offset: int, value: int, mask: int) -> None:
        for shift in (0, 16):
            if halfword_mask := mask >> shift & 0xFFFF:
                self.write_halfword(offset + shift // 8, value >> shift, halfword_mask)

    def handle_wakeup(self) -> None:
        self.advance_counter()

    def get_next_wakeup(self) -> int:
        return self._next_event_cycle if self._needs_wakeups else NEVER

    def advance_counter(self) -> None:
        """Apply the counter's events up to the current cycle."""
        registers, active_values = self._registers, self._active_values
        while (cycle := self._next_event_cycle) <= self._pruss.cycles:
            count = registers[TBCNT] + (cycle - self._count_cycle) // self._count_period
            if count > 0xFFFF or registers[TBCNT] <= active_values[TBPRD] < count:
                count = 0
            registers[TBCNT], self._count_cycle = count, cycle
            if count == 0:
                self._load_shadow_registers(LOAD_AT_ZERO)
            if count == active_values[TBPRD]:
                self._load_shadow_registers(LOAD_AT_PERIOD)
            if self._apply_actions(count) or active_values[AQCSFRC] or registers[TZFLG]:
                self._drive_pins(cycle)
            self._schedule_next_event()

    def _get_load_mode(self, offset: int) -> int:
        """Return when the shadowed register at `offset` takes a written value."""
        if offset == TBPRD:
            return LOAD_IMMEDIATELY if self._registers[TBCTL] & PERIOD_IS_IMMEDIATE else LOAD_AT_ZERO
        if offset == AQCSFRC:
            return self._registers[AQSFRC] >> FORCE_LOAD_SHIFT
        control = self._registers[CMPCTL] >> 2 * (offset == CMPB)
        return LOAD_IMMEDIATELY if control & 0x10 else _NO_LOAD if control & 3 == 3 else control & 3

    def _load_shadow_registers(self, load_mode: int) -> None:
        for offset, active_value in self._active_values.items():
            value = self._registers[offset]
            if value != active_value and self._get_load_mode(offset) in (load_mode, LOAD_AT_EITHER):
                self._active_values[offset] = value

    def _apply_actions(self, count: int) -> bool:
        """Apply each output's matching action of the highest priority. Return whether a pin then differs."""
        values, levels = self._active_values, self._qualifier_levels
        events = (
            (values[TBPRD], PERIOD_SHIFT),
            (values[CMPB], COMPARE_SHIFTS[1]),
            (values[CMPA], COMPARE_SHIFTS[0]),
            (0, ZERO_SHIFT),
        )
        for channel, offset in enumerate((AQCTLA, AQCTLB)):
            for event_count, shift in events:
                if count == event_count and (action := self._registers[offset] >> shift & 3):
                    levels[channel] = not levels[channel] if action == TOGGLE else action == SET
                    break
        return levels[0] + 2 * levels[1] != self._pin_levels

    def _drive_pins(self, cycle: int) -> None:
        pin_levels = 0
        for channel in range(2):
            if (force := self._active_values[AQCSFRC] >> 2 * channel & 3) in (CLEAR, SET):
                self._qualifier_levels[channel] = force == SET
            level = self._qualifier_levels[channel]
            if (
                self._registers[TZFLG]
                and (action := self._registers[TZCTL] >> 2 * channel & 3) != _TRIP_IGNORED
            ):
                level = action == _TRIP_HIGH
            if level > self._pin_levels >> channel & 1:
                self._rise_cycles[channel] = cycle
            elif level < self._pin_levels >> channel & 1:
                self._last_pulses[channel] = self._rise_cycles[channel], cycle
            pin_levels |= level << channel
        if pin_levels == self._pin_levels:
            return
        self._pin_levels = pin_levels
        if self._needs_wakeups:
            pins.drive_outputs(self._pruss.state, PWM_PORT, pin_levels, cycle)
            self._pruss.collect_history()
        else:
            self._pruss.record_unobserved_levels(_ENTRY_KIND, pin_levels, cycle)

    def _update_count(self) -> None:
        """Advance TBCNT to the current cycle, which must be before the next event."""
        if self._count_period:
            increment = (self._pruss.cycles - self._count_cycle) // self._count_period
            self._registers[TBCNT] += increment
            self._count_cycle += increment * self._count_period

    def _apply_settings(self) -> None:
        self._update_count()
        control = self._registers[TBCTL]
        is_counting = (
            self.is_module_clock_enabled
            and self._is_time_base_clock_enabled
            and control & COUNTER_MODE_MASK == _COUNT_UP
            and bool(self._registers[TBPRD] or self._active_values[TBPRD])
        )
        count_period = CYCLES_PER_CLOCK * compute_clock_divider(control) * is_counting
        if count_period != self._count_period:
            self._count_period, self._count_cycle = count_period, self._pruss.cycles
        self._drive_pins(self._pruss.cycles)
        self._schedule_next_event()
        if self._needs_wakeups:
            self.publish_state()

    def _schedule_next_event(self) -> None:
        if not self._count_period:
            self._next_event_cycle = NEVER
            return
        count, values = self._registers[TBCNT], self._active_values
        next_count = 0x10000
        for event_count in (values[CMPA], values[CMPB], values[TBPRD] + (count == values[TBPRD])):
            if count < event_count < next_count:
                next_count = event_count
        self._next_event_cycle = self._count_cycle + (next_count - count) * self._count_period
