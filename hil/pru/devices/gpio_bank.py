"""The public interface of a GPIO bank, and the registers that `hil.pru.gpio` doesn't handle."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hal.errors import BadInput
from hil.pru import gpio
from hil.pru.devices.device import READ_ONLY, UNSUPPORTED_MODE, Device, RejectedWrite
from hil.pru.pin_trace import Edge
from hil.pru.state import GPIO_PORT, INPUT_ENTRY, OUTPUT_ENTRY, WORD_MASK, replace_bits

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

REVISION, SYSCONFIG, SYSSTATUS, CTRL, DEBOUNCINGTIME = 0x00, 0x10, 0x114, 0x130, 0x154
_SOFT_RESET = 2
# Offset: (name, writable bits, bits that enable an interrupt, debouncing or clock gating).
GPIO_REGISTERS = {
    REVISION: ("REVISION", 0, 0),
    SYSCONFIG: ("SYSCONFIG", 0x1D, 0),
    0x20: ("EOI", 0, 0),
    **{0x24 + 4 * line: (f"IRQSTATUS_RAW_{line}", 0, WORD_MASK) for line in range(2)},
    **{0x2C + 4 * line: (f"IRQSTATUS_{line}", 0, 0) for line in range(2)},
    **{0x34 + 4 * line: (f"IRQSTATUS_SET_{line}", 0, WORD_MASK) for line in range(2)},
    **{0x3C + 4 * line: (f"IRQSTATUS_CLR_{line}", 0, 0) for line in range(2)},
    **{0x44 + 4 * line: (f"IRQWAKEN_{line}", 0, WORD_MASK) for line in range(2)},
    SYSSTATUS: ("SYSSTATUS", 0, 0),
    CTRL: ("CTRL", 6, 1),
    0x140: ("LEVELDETECT0", 0, WORD_MASK),
    0x144: ("LEVELDETECT1", 0, WORD_MASK),
    0x148: ("RISINGDETECT", 0, WORD_MASK),
    0x14C: ("FALLINGDETECT", 0, WORD_MASK),
    0x150: ("DEBOUNCENABLE", 0, WORD_MASK),
    DEBOUNCINGTIME: ("DEBOUNCINGTIME", 0xFF, 0),
}
_RESET_VALUES = dict.fromkeys(GPIO_REGISTERS, 0) | {REVISION: 0x5060_0801, SYSSTATUS: 1}


class GpioBank(Device):
    """One bank of 32 pins, obtained from `Pruss.gpio`. Every pin starts as an input.

    Attributes:
        number: The bank's number, from 0 to 3.
    """

    def __init__(self, pruss: Pruss, number: int) -> None:
        super().__init__(pruss, gpio.BANK_ADDRESSES[number])
        self.number = number
        self._words = dict(_RESET_VALUES)
        pruss.state.gpio_input_masks[number] = WORD_MASK

    @property
    def output_edges(self) -> list[Edge]:
        """(cycle, bit, level) for each change that the bank drives. An input pin counts as low."""
        return self._pruss.history.get_edges(OUTPUT_ENTRY + GPIO_PORT + self.number)

    @property
    def input_edges(self) -> list[Edge]:
        """(cycle, bit, level) for each change from `set_input` or a wire."""
        return self._pruss.history.get_edges(INPUT_ENTRY + GPIO_PORT + self.number)

    def set_input(self, bit: int, level: bool, at: int | None = None) -> None:
        """Set the level that DATAIN shows while a pin is an input. A wire connected to the pin overrides it.

        Args:
            bit: The pin's bit, from 0 to 31.
            level: True for high.
            at: The cycle of the change, on the subsystem's clock. None applies it immediately.

        Raises:
            BadInput: `bit` is out of range, or `at` is in the past.
        """
        self._pruss.set_input(f"gpio{self.number}.{bit}", level, at)

    def set_direction(self, bit: int, is_output: bool) -> None:
        """Set a pin's direction, as Linux does for firmware that doesn't write OE.

        Args:
            bit: The pin's bit, from 0 to 31.
            is_output: True for an output, and False for an input.

        Raises:
            BadInput: `bit` is out of range.
        """
        if not 0 <= bit < 32:
            raise BadInput(f"bit must be from 0 to 31, not {bit}")
        input_mask = int(self._pruss.state.gpio_input_masks[self.number])
        self._write_data_register(gpio.OE, replace_bits(input_mask, bit, 1, not is_output))

    def read_register(self, offset: int) -> int | None:
        word = gpio.read_register(self._pruss.state, self.number, offset)
        return int(word) if word >= 0 else self._words.get(offset)

    def write_register(self, offset: int, value: int, mask: int) -> None:
        if offset in (REVISION, SYSSTATUS, gpio.DATAIN):
            raise RejectedWrite(READ_ONLY)
        _, writable_mask, unsupported_mask = GPIO_REGISTERS[offset]
        if value & unsupported_mask:
            raise RejectedWrite(UNSUPPORTED_MODE)
        self._words[offset] = self._merge_write(offset, value, mask) & writable_mask
        if offset == SYSCONFIG and value & _SOFT_RESET:
            self._words = dict(_RESET_VALUES)
            self._write_data_register(gpio.OE, WORD_MASK)
            self._write_data_register(gpio.DATAOUT, 0)

    def _write_data_register(self, offset: int, word: int) -> None:
        self._pruss.address_space.write_word(self.base_address + offset, word, WORD_MASK)
