"""Memory and register accesses from Python: the host's, and those of a core that trapped."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hil.pru import bus, intc, state
from hil.pru.devices.device import READ_ONLY, UNSUPPORTED_MODE, AccessError, Device, RejectedWrite
from hil.pru.register_names import find_register_name
from hil.pru.state import PAGE_BYTES, PAGE_SHIFT, Record

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

_BLOCK_BYTES = 0x1000  # every memory and device is aligned to this


class AddressSpace:
    """An `address` is as a core sees it, and a `target` is as `bus.resolve_address` returns it."""

    def __init__(self, pruss: Pruss) -> None:
        self._pruss, self._machine = pruss, pruss.state
        self._bytes = memoryview(pruss.state.ram).cast("B")
        self._devices: dict[int, Device] = {}
        self._cache_indices: dict[int, int] = {}
        self._page_count = 0

    def add_device(self, device: Device) -> None:
        self._devices[device.base_address] = device

    def cache_register(self, target: int, value: int | None, rate: int) -> None:
        """Let compiled code read `target` as `value`, plus `rate` per cycle. None makes the load trap."""
        index = self._cache_indices.setdefault(target, len(self._cache_indices))
        self._machine.cached_register_count = len(self._cache_indices)
        self._machine.cached_registers[index] = (
            target,
            -1 if value is None else value,
            rate,
            self._pruss.cycles,
        )

    def read_bytes(self, core_number: int, address: int, length: int) -> bytes:
        chunks = []
        for target, chunk_length in self._split_range(core_number, address, length):
            if not is_memory(target):
                chunks.append(self._read_register(target).to_bytes(4, "little")[target & 3 :][:chunk_length])
            elif bus.is_ram(target) or self._machine.page_table[target >> PAGE_SHIFT]:
                chunks.append(bytes(self._get_memory_view(target, chunk_length)))
            else:
                chunks.append(bytes(chunk_length))
        return b"".join(chunks)

    def write_bytes(self, core_number: int, address: int, data: bytes) -> None:
        self.read_bytes(core_number, address, len(data))  # raises before any byte is written
        start = 0
        for target, chunk_length in self._split_range(core_number, address, len(data)):
            chunk, shift = bytes(data[start : start + chunk_length]), 8 * (target & 3)
            if is_memory(target):
                self._get_memory_view(target, chunk_length)[:] = chunk
            else:
                mask = (1 << 8 * chunk_length) - 1 << shift
                self.write_word(target, int.from_bytes(chunk, "little") << shift, mask)
            start += chunk_length

    def write_word(self, target: int, value: int, mask: int) -> None:
        """Write the bits in `mask` of the register that contains `target`."""
        machine, cycle = self._machine, self._pruss.cycles
        merged_value = self._read_register(target) & ~mask | value
        if not bus.write_register(machine, target, value, merged_value, cycle):
            device = self._devices.get(target & -_BLOCK_BYTES)
            try:
                if device is None:
                    raise RejectedWrite(READ_ONLY if _is_read_only(target & ~3) else UNSUPPORTED_MODE)
                device.write_register(target - device.base_address & ~3, value, mask)
            except RejectedWrite as reason:
                raise AccessError(f"this write to {target:#x} {reason}{_format_name(target)}") from None
            device.publish_state()
        self._pruss.collect_history()

    def complete_access(self, core: Record, is_store: bool) -> None:
        """Perform the access on which `core` trapped, or allocate the page that it needs."""
        target = core.trap_detail
        word = 0 if is_memory(target) else self._read_register(target)
        if not bus.is_reachable(self._machine, target):
            raise AccessError(
                f"address {target:#x}{_format_name(target)} is behind the OCP port, which is in standby: "
                "clear STANDBY_INIT (bit 4 of CFG.SYSCFG) first"
            )
        if is_memory(target):
            self._get_memory_view(target, 1)
            return
        if is_store:
            self.write_word(target, core.trap_value, core.trap_mask)
        else:
            device = self._devices[target & -_BLOCK_BYTES]
            device.handle_load(target - device.base_address & ~3)
            device.publish_state()
        core.trap_value, core.is_access_complete = word, 1

    def _split_range(self, core_number: int, address: int, length: int) -> Iterator[tuple[int, int]]:
        """Yield (target, length) for each part of a range that is within one register or block of memory."""
        if address < 0 or length < 0:
            raise AccessError(f"address and length must be non-negative, not {address:#x} and {length}")
        end_address = address + length
        while address < end_address:
            target = bus.resolve_address(core_number, address)
            alignment = _BLOCK_BYTES if is_memory(target) else 4
            chunk_length = min(end_address - address, alignment - address % alignment)
            yield target, chunk_length
            address += chunk_length

    def _read_register(self, target: int) -> int:
        if device := self._devices.get(target & -_BLOCK_BYTES):
            word = device.read_register(target - device.base_address & ~3)
        else:
            word = int(bus.read_register(self._machine, target, self._pruss.cycles))
        if word is None or word < 0:
            raise AccessError(f"nothing is emulated at address {target:#x}{_format_name(target)}")
        return word

    def _get_memory_view(self, target: int, length: int) -> memoryview:
        """Return a view of `length` bytes at `target`, and allocate their page if necessary."""
        if bus.is_ram(target):
            return self._bytes[target : target + length]
        page_table, page = self._machine.page_table, target >> PAGE_SHIFT
        if not page_table[page]:
            if self._page_count == state.MAX_PAGES:
                raise AccessError(
                    f"address {target:#x} exceeds the limit of {state.MAX_PAGES} DDR pages of 64 KiB"
                )
            page_table[page] = (state.RAM_BYTES + self._page_count * PAGE_BYTES) // 4
            self._page_count += 1
        start = 4 * int(page_table[page]) + target % PAGE_BYTES
        return self._bytes[start : start + length]


def is_memory(target: int) -> bool:
    return bus.is_ram(target) or bus.DDR <= target < bus.DDR_END or 0 <= target - bus.ON_CHIP_RAM < PAGE_BYTES


def _is_read_only(target: int) -> bool:
    """Return whether `target`, a register of CTRL, the IEP or the INTC, is read-only."""
    return target in (bus.CTRL0 + 4, bus.CTRL1 + 4) or intc.is_read_only(target - bus.INTC)


def _format_name(target: int) -> str:
    name = find_register_name(target)
    return f" ({name})" if name else ""
