"""Configuration registers: the subsystem's CFG, and the chip's clock module and pads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hal.errors import BadInput
from hil.pru import bus
from hil.pru.devices.device import READ_ONLY, UNSUPPORTED_MODE, Device, RejectedWrite

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

# Offset: (name, value at reset, writable bits, bits that must keep their value at reset).
CFG_REGISTERS = {
    0x00: ("REVID", 0x4700_0000, 0, 0),
    0x04: ("SYSCFG", 0x1A, 0x1F, 0),
    0x08: ("GPCFG0", 0, 0x1FF_9FFC, 0x4003),  # parallel capture, shift in and shift out
    0x0C: ("GPCFG1", 0, 0x1FF_9FFC, 0x4003),
    0x10: ("CGR", 0x24924, 0, 0x2DB6D),  # clock gating
    0x14: ("ISRP", 0, 0, 0xF_FFFF),  # parity errors
    0x18: ("ISP", 0, 0, 0),
    0x1C: ("IESP", 0, 0, 0xF_FFFF),
    0x20: ("IECP", 0, 0, 0),
    0x28: ("PMAO", 0, 0, 3),
    0x2C: ("MII_RT", 1, 1, 0),
    0x30: ("IEPCLK", 0, 1, 0),  # both sources run at 200 MHz
    0x34: ("SPP", 0, 3, 0),
    0x40: ("PIN_MX", 0, 0, 0xFF),
}
PWM_CLOCK_CONTROL = 0x0CC
CLOCK_REGISTER_NAMES = {
    0x02C: "CM_PER_OCMCRAM_CLKCTRL",
    0x0AC: "CM_PER_GPIO1_CLKCTRL",
    0x0B0: "CM_PER_GPIO2_CLKCTRL",
    0x0B4: "CM_PER_GPIO3_CLKCTRL",
    PWM_CLOCK_CONTROL: "CM_PER_EPWMSS1_CLKCTRL",
    0x0E8: "CM_PER_PRU_ICSS_CLKCTRL",
    0x110: "CM_PER_MAILBOX0_CLKCTRL",
    0x408: "CM_WKUP_GPIO0_CLKCTRL",
}
_MODULE_MODE_MASK, _MODULE_ENABLED, _DEBOUNCE_CLOCK_ENABLE = 3, 2, 1 << 18
_MODULE_DISABLED = 3 << 16  # in IDLEST
PAD_OFFSETS = range(0x800, 0xA38, 4)
_GPIO_INPUT_PAD = 0x27  # mode 7, with the receiver and the pull-down enabled


class SubsystemConfig(Device):
    """CFG. Its values are in `machine.config`, which compiled code reads."""

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.CFG)
        self._words = pruss.state.config
        for offset, (_, reset_value, _, _) in CFG_REGISTERS.items():
            self._words[offset >> 2] = reset_value

    def read_register(self, offset: int) -> int | None:
        return int(self._words[offset >> 2]) if offset >> 2 < len(self._words) else None

    def write_register(self, offset: int, value: int, mask: int) -> None:
        if offset == 0 or offset not in CFG_REGISTERS:
            raise RejectedWrite(READ_ONLY)
        _, reset_value, writable_mask, fixed_mask = CFG_REGISTERS[offset]
        if (value ^ reset_value) & fixed_mask & mask:
            raise RejectedWrite(UNSUPPORTED_MODE)
        self._words[offset >> 2] = self._merge_write(offset, value & writable_mask, mask & writable_mask)


class ClockModule(Device):
    """The clocks of the emulated modules. Firmware can't disable one, and only PWMSS1's starts disabled."""

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.CLOCK_MODULE)
        self._words = dict.fromkeys(CLOCK_REGISTER_NAMES, _MODULE_ENABLED)

    def read_register(self, offset: int) -> int | None:
        if offset == PWM_CLOCK_CONTROL and not self._pruss.pwm.is_module_clock_enabled:
            return _MODULE_DISABLED
        return self._words.get(offset)

    def write_register(self, offset: int, value: int, mask: int) -> None:
        word = self._merge_write(offset, value, mask)
        if word & _MODULE_MODE_MASK != _MODULE_ENABLED:
            raise RejectedWrite(UNSUPPORTED_MODE)
        optional_mask = _DEBOUNCE_CLOCK_ENABLE if "GPIO" in CLOCK_REGISTER_NAMES[offset] else 0
        self._words[offset] = _MODULE_ENABLED | word & optional_mask
        if offset == PWM_CLOCK_CONTROL:
            self._pruss.pwm.set_clocks(module=True)


class ControlModule(Device):
    """The pad registers, obtained from `Pruss.control_module`. Only the ARM can change them."""

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.CONTROL_MODULE)
        self._pads = dict.fromkeys(PAD_OFFSETS, _GPIO_INPUT_PAD)

    def set_pad(self, offset: int, value: int) -> None:
        """Set the value that firmware reads from a pad's register, as an overlay does.

        Args:
            offset: The pad's offset from the first pad, as in a device tree.
            value: The pad's seven bits.

        Raises:
            BadInput: `offset` isn't a pad's, or `value` is out of range.
        """
        if PAD_OFFSETS.start + offset not in PAD_OFFSETS or not 0 <= value < 0x80:
            raise BadInput(
                f"offset must be a multiple of 4 up to 0x234, and value at most 0x7f, "
                f"not {offset:#x} and {value:#x}"
            )
        self._pads[PAD_OFFSETS.start + offset] = value

    def read_register(self, offset: int) -> int | None:
        return self._pads.get(offset)

    def write_register(self, offset: int, value: int, mask: int) -> None:
        if self._merge_write(offset, value, mask) != self._pads[offset]:
            raise RejectedWrite("requires the ARM's privileged mode; set the pad in an overlay")
