"""The subsystem's UART, a 16550 on a 192 MHz clock. It transfers whole characters, at the programmed rate."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hil.pru import bus
from hil.pru.devices.device import READ_ONLY, UNSUPPORTED_MODE, Device, RejectedWrite
from hil.pru.state import NEVER

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

# DATA is RBR on a load and THR on a store. Likewise, IIR is FCR on a store.
DATA, IER, IIR, LCR, MCR, LSR, MSR, SCR, DLL, DLH, REVID1, REVID2, PWREMU_MGMT, MDR = range(0, 0x38, 4)
RECEIVE_EVENT, TRANSMIT_EVENT, UART_EVENT = 4, 5, 6
_WRITABLE_MASKS = {
    IER: 0xF,
    LCR: 0xFF,
    MCR: 0x3E,
    SCR: 0xFF,
    DLL: 0xFF,
    DLH: 0xFF,
    PWREMU_MGMT: 0x6001,
    MDR: 1,
}
_FIFO_ENABLE, _CLEAR_RECEIVER, _CLEAR_TRANSMITTER, _DMA_MODE = 1, 2, 4, 8
_TWO_STOP_BITS, _PARITY, _BREAK, _DIVISOR_ACCESS = 4, 8, 0x40, 0x80
_LOOPBACK, _AUTO_FLOW_CONTROL = 0x10, 0x20
_RECEIVER_ENABLE, _TRANSMITTER_ENABLE = 1 << 13, 1 << 14
_NO_INTERRUPT, _TRANSMITTER_EMPTY, _DATA_READY, _LINE_STATUS, _RECEIVER_TIMEOUT = 1, 2, 4, 6, 12
_CLEAR_TO_SEND = 0x10
_FIFO_BYTES, _TRIGGER_LEVELS, _TIMEOUT_CHARACTERS = 16, (1, 4, 8, 14), 4
_CYCLES_PER_CLOCK = 200 / 192


class Uart(Device):
    """The UART, obtained from `Pruss.uart`. The host's end uses the firmware's rate and format."""

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.UART)
        self._words = dict.fromkeys(_WRITABLE_MASKS, 0) | {
            MSR: _CLEAR_TO_SEND,
            REVID1: 0x1102_0002,
            REVID2: 0,
        }
        self._fifo_control = 0
        self._transmit_fifo: deque[int] = deque()
        self._receive_fifo: deque[int] = deque()
        self._host_input: deque[int] = deque()
        self._host_output = bytearray()
        self._shift_register = 0
        self._transmit_end_cycle = self._receive_end_cycle = self._timeout_cycle = NEVER
        self._has_overrun = self._has_timed_out = self._is_empty_interrupt_pending = False

    def send(self, data: bytes) -> None:
        """Queue bytes for the firmware. They arrive at the programmed rate, once the receiver is enabled.

        Args:
            data: The bytes to send.
        """
        self._host_input.extend(data)
        self._update_state()
        self.publish_state()

    def receive(self) -> bytes:
        """Take the firmware's output.

        Returns:
            The bytes whose transmission has completed since the previous call.
        """
        data, self._host_output = bytes(self._host_output), bytearray()
        return data

    def read_register(self, offset: int) -> int | None:
        offset = self._resolve_offset(offset)
        if offset == DATA:
            return self._receive_fifo[0] if self._receive_fifo else 0
        if offset == IIR:
            return self._get_interrupt_id() | 0xC0 * (self._fifo_control & _FIFO_ENABLE)
        if offset == LSR:
            is_empty = not self._transmit_fifo
            is_idle = is_empty and self._transmit_end_cycle == NEVER
            return bool(self._receive_fifo) | self._has_overrun << 1 | is_empty << 5 | is_idle << 6
        return self._words.get(offset)

    def handle_load(self, offset: int) -> None:
        offset = self._resolve_offset(offset)
        if offset == DATA and self._receive_fifo:
            self._receive_fifo.popleft()
            self._restart_timeout()
        elif offset == IIR and self._get_interrupt_id() == _TRANSMITTER_EMPTY:
            self._is_empty_interrupt_pending = False
        elif offset == LSR:
            self._has_overrun = False

    def write_register(self, offset: int, value: int, mask: int) -> None:
        offset = self._resolve_offset(offset)
        if offset in (LSR, MSR, REVID1, REVID2):
            raise RejectedWrite(READ_ONLY)
        if (offset == LCR and value & _BREAK) or (offset == MCR and value & _AUTO_FLOW_CONTROL):
            raise RejectedWrite(UNSUPPORTED_MODE)
        if offset in _WRITABLE_MASKS:
            word = self._merge_write(offset, value, mask) & _WRITABLE_MASKS[offset]
            if offset == IER and word & ~self._words[IER] & 2:
                self._is_empty_interrupt_pending = not self._transmit_fifo
            self._words[offset] = word
        elif offset == DATA and mask & 0xFF:
            self._queue_character(value & 0xFF)
        elif mask & 0xFF:
            self._write_fifo_control(value & 0xFF)
        self._update_state()

    def handle_wakeup(self) -> None:
        cycle, character_mask = self._pruss.cycles, 0xFF >> 3 - (self._words[LCR] & 3)
        is_loopback = self._words[MCR] & _LOOPBACK
        if cycle == self._transmit_end_cycle:
            self._transmit_end_cycle = NEVER
            deliver_character = self._receive_character if is_loopback else self._host_output.append
            deliver_character(self._shift_register & character_mask)
        if cycle == self._receive_end_cycle:
            self._receive_end_cycle = NEVER
            character = self._host_input.popleft()
            if not is_loopback:
                self._receive_character(character & character_mask)
        if cycle == self._timeout_cycle:
            self._timeout_cycle, self._has_timed_out = NEVER, True
        self._update_state()

    def get_cached_rates(self) -> Mapping[int, int | None]:
        return {
            LSR: None if self._has_overrun else 0,
            IIR: None if self._get_interrupt_id() == _TRANSMITTER_EMPTY else 0,
        }

    def get_next_wakeup(self) -> int:
        return min(self._transmit_end_cycle, self._receive_end_cycle, self._timeout_cycle)

    def _resolve_offset(self, offset: int) -> int:
        return offset + DLL if offset <= IER and self._words[LCR] & _DIVISOR_ACCESS else offset

    def _get_fifo_capacity(self) -> int:
        return _FIFO_BYTES if self._fifo_control & _FIFO_ENABLE else 1

    def _get_character_cycles(self) -> int:
        """Return the duration of one character, which is 0 until the divisor is set."""
        words = self._words
        data_bits = 5 + (words[LCR] & 3)
        stop_bits = 1 if not words[LCR] & _TWO_STOP_BITS else 1.5 if data_bits == 5 else 2
        clocks_per_bit = (words[DLH] << 8 | words[DLL]) * (13 if words[MDR] else 16)
        bit_count = 1 + data_bits + bool(words[LCR] & _PARITY) + stop_bits
        return round(bit_count * clocks_per_bit * _CYCLES_PER_CLOCK)

    def _is_at_trigger_level(self) -> bool:
        return len(self._receive_fifo) >= _TRIGGER_LEVELS[self._fifo_control >> 6]

    def _get_interrupt_id(self) -> int:
        enables = self._words[IER]
        if enables & 4 and self._has_overrun:
            return _LINE_STATUS
        if enables & 1 and self._is_at_trigger_level():
            return _DATA_READY
        if enables & 1 and self._has_timed_out and self._receive_fifo:
            return _RECEIVER_TIMEOUT
        return _TRANSMITTER_EMPTY if enables & 2 and self._is_empty_interrupt_pending else _NO_INTERRUPT

    def _queue_character(self, character: int) -> None:
        if not self._words[PWREMU_MGMT] & _TRANSMITTER_ENABLE:
            raise RejectedWrite("is lost, because PWREMU_MGMT holds the transmitter in reset")
        if len(self._transmit_fifo) >= self._get_fifo_capacity():
            raise RejectedWrite("is lost, because the transmitter's FIFO is full")
        self._transmit_fifo.append(character)
        self._is_empty_interrupt_pending = False

    def _write_fifo_control(self, value: int) -> None:
        value = value if value & _FIFO_ENABLE else 0
        is_mode_changed = (value ^ self._fifo_control) & _FIFO_ENABLE
        if is_mode_changed or value & _CLEAR_RECEIVER:
            self._receive_fifo.clear()
        if is_mode_changed or value & _CLEAR_TRANSMITTER:
            self._transmit_fifo.clear()
        self._fifo_control = value

    def _receive_character(self, character: int) -> None:
        if not self._words[PWREMU_MGMT] & _RECEIVER_ENABLE:
            return
        if len(self._receive_fifo) < self._get_fifo_capacity():
            self._receive_fifo.append(character)
        else:
            self._has_overrun = True
            if not self._fifo_control & _FIFO_ENABLE:
                self._receive_fifo[0] = character
        self._restart_timeout()

    def _restart_timeout(self) -> None:
        self._has_timed_out = False
        timeout_cycle = self._pruss.cycles + _TIMEOUT_CHARACTERS * self._get_character_cycles()
        self._timeout_cycle = timeout_cycle if self._receive_fifo else NEVER

    def _update_state(self) -> None:
        """Apply the resets, start the next character in each direction, and raise interrupts."""
        enables, character_cycles = self._words[PWREMU_MGMT], self._get_character_cycles()
        if not enables & _TRANSMITTER_ENABLE:
            self._transmit_fifo.clear()
            self._transmit_end_cycle = NEVER
        elif self._transmit_fifo and character_cycles and self._transmit_end_cycle == NEVER:
            self._shift_register = self._transmit_fifo.popleft()
            self._transmit_end_cycle = self._pruss.cycles + character_cycles
            self._is_empty_interrupt_pending = not self._transmit_fifo
            if not self._transmit_fifo and self._fifo_control & _DMA_MODE:
                self._assert_interrupt(TRANSMIT_EVENT)
        if not enables & _RECEIVER_ENABLE:
            self._receive_fifo.clear()
        elif self._host_input and character_cycles and self._receive_end_cycle == NEVER:
            self._receive_end_cycle = self._pruss.cycles + character_cycles
        if self._fifo_control & _DMA_MODE and (self._is_at_trigger_level() or self._has_timed_out):
            self._assert_interrupt(RECEIVE_EVENT)
        if self._get_interrupt_id() != _NO_INTERRUPT:
            self._assert_interrupt(UART_EVENT)
