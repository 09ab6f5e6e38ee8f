"""What a program on the ARM can do with a PRU: access memory, exchange messages and raise events."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress

from hal.errors import BadInput, format_unknown_name
from hil.pru import Core, Pruss, bus, intc
from hil.pru.address_space import is_memory

VALUE_FORMATS = {"u8": "<B", "i8": "<b", "u16": "<H", "i16": "<h", "u32": "<I", "i32": "<i", "f32": "<f"}
_MEMORY_ALIGNMENT = 0x1000  # of every memory's start and size
_MAX_UART_BYTES = 4096  # the size of a Linux terminal's input buffer
_SYMBOL_PATTERN = re.compile(r"([A-Za-z_][\w.$]*)(?:\s*\+\s*(0[xX][0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,9}))?")


class Host:
    """An adapter's access to the emulated board. Each sonar has its own, which receives every message.

    An address is a number in the core's address space, or a symbol of the ELF file such as `"result+4"`.
    A method raises `BadInput` for an unknown symbol or type, or an address outside the core's memory.
    """

    def __init__(self, pruss: Pruss, core: Core, restart: Callable[[], None]) -> None:
        self._pruss, self._core, self._restart = pruss, core, restart
        self._rpmsg_messages: list[bytes] = []
        self._uart_bytes = b""
        # The time of the newest data that the adapter has accessed, or -1.
        self.newest_data_cycle = -1
        self.result_sources: dict[str, None] = {}  # what the adapter has accessed, for error messages

    def read(self, address: int | str, length: int) -> bytes:
        """Return `length` bytes of memory at `address`."""
        start = self.resolve_address(address, length)
        with suppress(BadInput):  # past the limit of tracked ranges, data counts as unwritten
            self._core.track_writes(start, length)
            self.newest_data_cycle = max(self.newest_data_cycle, self._core.get_write_cycle(start, length))
        self._add_source(f"at {start:#x}")
        return self._core.read(start, length)

    def read_value(self, address: int | str, value_type: str = "u32") -> float:
        """Return the number at `address`. `value_type` is u8, i8, u16, i16, u32, i32 or f32."""
        value_format = _get_value_format(value_type)
        return struct.unpack(value_format, self.read(address, struct.calcsize(value_format)))[0]

    def write(self, address: int | str, data: bytes) -> None:
        """Write `data` to memory at `address`."""
        self._core.write(self.resolve_address(address, len(data)), data)

    def write_value(self, address: int | str, value: float, value_type: str = "u32") -> None:
        """Write the number `value` at `address`. `value_type` is as for `read_value`."""
        self.write(address, pack_value(value, value_type))

    def send_rpmsg(self, data: bytes, port: int | None = None) -> None:
        """Send `data` to `port`, by default the first channel's. It is dropped until a channel exists."""
        rpmsg = self._pruss.rpmsg[self._core.number]
        if rpmsg.channels:
            rpmsg.send(data, next(iter(rpmsg.channels.values())) if port is None else port)

    def receive_rpmsg(self) -> list[bytes]:
        """Return the RPMsg messages that have arrived since the previous call."""
        messages, self._rpmsg_messages = self._rpmsg_messages, []
        return self._record_receipt(messages, "over RPMsg")

    def send_uart(self, data: bytes) -> None:
        """Send `data` to the PRU subsystem's UART."""
        self._pruss.uart.send(data)

    def receive_uart(self, record_length: int | None = None) -> list[bytes]:
        """Return the UART's new complete lines, or its new records of `record_length` bytes."""
        if record_length:
            end = len(self._uart_bytes) // record_length * record_length
            records = [self._uart_bytes[start:][:record_length] for start in range(0, end, record_length)]
            self._uart_bytes = self._uart_bytes[end:]
        else:
            *lines, self._uart_bytes = re.split(rb"[\r\n]", self._uart_bytes)
            records = [line for line in lines if line]
        return self._record_receipt(records, "over the UART")

    def raise_event(self, event: int) -> None:
        """Raise the system event `event`, routed to bit 30 of R31 for PRU0 and to bit 31 for PRU1."""
        if not 0 <= event < 64:
            raise BadInput(f"event must be from 0 to 63, not {event}")
        channel = self._core.number  # also the host interrupt, as in prussdrv's default mapping
        for offset in (intc.CMR + event, intc.HMR + channel):
            self._core.write(bus.INTC + offset, bytes([channel]))
        for offset, value in ((intc.EISR, event), (intc.HIEISR, channel), (intc.GER, 1)):
            self._core.write(bus.INTC + offset, pack_value(value, "u32"))
        self._pruss.raise_event(event)

    def restart(self) -> None:
        """Load and start the firmware again, for a program that halts after one ping."""
        self._restart()

    def resolve_address(self, address: int | str, length: int) -> int:
        """Return `address` as a number, after checking that `length` bytes of memory are there."""
        if isinstance(address, str):
            match, symbols = _SYMBOL_PATTERN.fullmatch(address.strip()), self._core.debug_info.data_symbols
            if not match or match[1] not in symbols:
                names = [name for name in symbols if not name.startswith("_")]
                raise BadInput(format_unknown_name("symbol", match[1] if match else address, names))
            address = symbols[match[1]] + int(match[2] or "0", 0)
        samples = (*range(address, address + length, _MEMORY_ALIGNMENT), address + length - 1)
        if address < 0 or not all(
            is_memory(bus.resolve_address(self._core.number, byte)) for byte in samples
        ):
            raise BadInput(
                f"{length} bytes at {address:#x} are outside the memory of PRU{self._core.number}, which has "
                "data RAM at 0 to 0x3fff, shared RAM at 0x10000 to 0x12fff, and DDR from 0x80000000"
            )
        return address

    def deliver_messages(self, rpmsg_messages: list[bytes], uart_bytes: bytes) -> None:
        """Queue the firmware's output. RPMsg messages that the adapter didn't receive are replaced."""
        self._rpmsg_messages = rpmsg_messages
        self._uart_bytes = (self._uart_bytes + uart_bytes)[-_MAX_UART_BYTES:]

    def _record_receipt(self, messages: list[bytes], source: str) -> list[bytes]:
        self._add_source(source)
        if messages:
            self.newest_data_cycle = self._pruss.cycles
        return messages

    def _add_source(self, source: str) -> None:
        if len(self.result_sources) < 4:
            self.result_sources[source] = None


def pack_value(value: float, value_type: str) -> bytes:
    try:
        return struct.pack(_get_value_format(value_type), value)
    except (struct.error, OverflowError):
        raise BadInput(f"{value!r:.60} isn't a valid {value_type}") from None


def _get_value_format(value_type: str) -> str:
    if value_type not in VALUE_FORMATS:
        raise BadInput(format_unknown_name("type", value_type, VALUE_FORMATS))
    return VALUE_FORMATS[value_type]
