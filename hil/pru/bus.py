"""The address map: routes addresses to RAM or peripherals, and gives their read latencies."""

from hil.pru import control, gpio, iep, intc
from hil.pru.state import (
    PAGE_BYTES,
    PAGE_SHIFT,
    RAM_BYTES,
    SHARED_RAM_ADDRESS,
    WATCH_READ,
    WATCH_WRITE,
    WORD_MASK,
    Record,
    jitable,
    jitable_inline,
)

GLOBAL_BASE = 0x4A30_0000  # the subsystem's base address on the ARM; also valid on a PRU
SUBSYSTEM_BYTES = 0x80000  # higher addresses are accessed through the OCP port
DATA_RAM_BYTES = 0x2000
INTC, CTRL0, CTRL1, CFG, UART, IEP, ECAP = 0x20000, 0x22000, 0x24000, 0x26000, 0x28000, 0x2E000, 0x30000
BLOCK_MASK = ~0x1FFF
ON_CHIP_RAM, CLOCK_MODULE, CONTROL_MODULE, MAILBOX = 0x4030_0000, 0x44E0_0000, 0x44E1_0000, 0x480C_8000
PWMSS1 = 0x4830_2000
DDR, DDR_END = 0x8000_0000, 0xA000_0000

SYSCFG, SPP = 1, 13  # word indices in CFG
STANDBY_INIT = 1 << 4


@jitable_inline
def resolve_address(core_number: int, address: int) -> int:
    """Translate `address` to PRU0's address space. Each core has its own data RAM at address 0."""
    if address < 2 * DATA_RAM_BYTES:
        return address ^ DATA_RAM_BYTES * core_number
    return address - GLOBAL_BASE if GLOBAL_BASE <= address < GLOBAL_BASE + SUBSYSTEM_BYTES else address


@jitable_inline
def is_ram(address: int) -> bool:
    return address < 2 * DATA_RAM_BYTES or SHARED_RAM_ADDRESS <= address < RAM_BYTES


@jitable_inline
def is_reachable(machine: Record, address: int) -> bool:
    """Return False if `address` is outside the subsystem while the OCP port is in standby."""
    return address < SUBSYSTEM_BYTES or not machine.config[SYSCFG] & STANDBY_INIT


@jitable_inline
def find_word_index(machine: Record, address: int) -> int:
    """Return the index in `machine.ram` of `address`, or -1 if it isn't in reachable, allocated memory."""
    if is_ram(address):
        return address >> 2
    page_index = machine.page_table[(address & WORD_MASK) >> PAGE_SHIFT]
    if page_index and is_reachable(machine, address):
        return page_index + ((address & PAGE_BYTES - 1) >> 2)
    return -1


@jitable_inline
def is_watched(machine: Record, address: int, length: int, is_store: bool) -> bool:
    """Return whether an access to `length` bytes at `address` matches a watchpoint."""
    for index in range(machine.watchpoint_count):
        watchpoint = machine.watchpoints[index]
        if (
            watchpoint.access_mask & (WATCH_WRITE if is_store else WATCH_READ)
            and watchpoint.start - length < address < watchpoint.end
        ):
            return True
    return False


@jitable_inline
def record_store(machine: Record, write_times: Record, address: int, length: int, time: int) -> None:
    """Set `write_times` to `time` for each tracked range that overlaps the `length` bytes at `address`."""
    for index in range(machine.tracked_range_count):
        if machine.tracked_starts[index] - length < address < machine.tracked_ends[index]:
            write_times[index] = time


@jitable_inline
def get_read_latency(address: int) -> int:
    """Return the cycles that a load from `address` takes, in addition to one per word."""
    return 2 if address < RAM_BYTES else _get_remote_load_cycles(address) - 1


@jitable
def _get_remote_load_cycles(address: int) -> int:
    """Return the best case from TI's "AM335x PRU Read Latencies". DDR's is a user's measurement."""
    block = address & BLOCK_MASK
    if address < SUBSYSTEM_BYTES:
        return 12 if block == IEP else 14 if block == UART else 4 if block in (CTRL0, CTRL1, ECAP) else 3
    if address >= DDR:
        return 43
    if address < CLOCK_MODULE:
        return 27
    if gpio.find_bank(address) > 0:
        return 34
    return 88 if block == CLOCK_MODULE else 41 if block == CONTROL_MODULE else 38


@jitable
def _find_cached_register(machine: Record, address: int) -> int:
    for index in range(machine.cached_register_count):
        if machine.cached_registers[index]["address"] == address & ~3:
            return index
    return -1


@jitable
def read_register(machine: Record, address: int, time: int) -> int:
    """Return the register containing `address`, without side effects, or -1 if Python must handle it."""
    block, offset = address & BLOCK_MASK, address & ~BLOCK_MASK & ~3
    if block == IEP:
        return iep.read_register(machine.iep, offset, time)
    if block in (CTRL0, CTRL1):
        return control.read_register(machine.cores[int(block == CTRL1)], offset, time)
    if block == INTC:
        return intc.read_register(machine, offset)
    if block == CFG:
        return machine.config[offset >> 2] if offset >> 2 < len(machine.config) else -1
    bank = gpio.find_bank(address)
    if bank >= 0:
        return gpio.read_register(machine, bank, offset & gpio.BANK_BYTES - 1)
    index = _find_cached_register(machine, address)
    if index < 0 or machine.cached_registers[index]["value"] < 0:
        return -1
    register = machine.cached_registers[index]
    return register["value"] + register["rate"] * (time - register["time"]) & WORD_MASK


@jitable
def get_register_rate(machine: Record, address: int) -> int:
    """Return the increment per cycle of the register at `address`, valid until the next timer event.

    The result is -1 if the register depends on each instruction that a core executes.
    """
    block, offset = address & BLOCK_MASK, address & ~BLOCK_MASK & ~3
    if block == IEP:
        return iep.get_count_rate(machine.iep) if offset == iep.COUNT else 0
    if block in (CTRL0, CTRL1):
        return control.get_register_rate(machine.cores[int(block == CTRL1)], offset)
    index = _find_cached_register(machine, address)
    return machine.cached_registers[index].rate if index >= 0 else 0


@jitable
def write_register(machine: Record, address: int, value: int, merged_value: int, time: int) -> bool:
    """Write the mapped register at `address`. Return False, with no effect, if Python must handle the write.

    `value` has only the bytes written, for write-1-to-set and write-1-to-clear registers. `merged_value` also
    has the register's other bytes.
    """
    block, offset = address & BLOCK_MASK, address & ~BLOCK_MASK & ~3
    if block == INTC:
        return intc.write_register(machine, offset, value, merged_value)
    if block == IEP:
        is_written = iep.write_register(machine, offset, value, merged_value, time)
    elif block in (CTRL0, CTRL1):
        is_written = control.write_register(machine.cores[int(block == CTRL1)], offset, merged_value, time)
    else:
        bank, offset = gpio.find_bank(address), offset & gpio.BANK_BYTES - 1
        return bank >= 0 and gpio.write_register(machine, bank, offset, value, merged_value, time)
    schedule_timer_event(machine)
    return is_written


@jitable
def schedule_timer_event(machine: Record) -> None:
    machine.next_timer_event = min(
        iep.get_next_timer_event(machine.iep),
        control.get_next_timer_event(machine.cores[0]),
        control.get_next_timer_event(machine.cores[1]),
    )


@jitable
def handle_timer_event(machine: Record) -> None:
    iep.advance_counter(machine, machine.next_timer_event)
    for core_number in range(2):
        control.advance_counters(machine.cores[core_number], machine.next_timer_event)
    schedule_timer_event(machine)
