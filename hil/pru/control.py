"""A core's CTRL registers, with its cycle counter, and the constants table that they program."""

import numpy as np

from hil.pru import isa
from hil.pru.state import NEVER, PROGRAM_WORDS, STALLS, WORD_MASK, Record, extract_bits, jitable

CONTROL, STATUS, WAKEUP_EN, CYCLE, STALL, CTBIR0, CTPPR1 = 0x00, 0x04, 0x08, 0x0C, 0x10, 0x20, 0x2C
NOT_RESET, ENABLE, SLEEPING, COUNTER_ENABLE, SINGLE_STEP, RUNSTATE = 1, 2, 4, 8, 1 << 8, 1 << 15

_CONSTANTS_TABLE = np.array(
    [
        *(0x00020000, 0x48040000, 0x4802A000, 0x00030000, 0x00026000, 0x48060000, 0x48030000, 0x00028000),
        *(0x46000000, 0x4A100000, 0x48318000, 0x48022000, 0x48024000, 0x48310000, 0x481CC000, 0x481D0000),
        *(0x481A0000, 0x4819C000, 0x48300000, 0x48302000, 0x48304000, 0x00032400, 0x480C8000, 0x480CA000),
        *(0x00000000, 0x00002000, 0x0002E000, 0x00032000, 0x00000000, 0x49000000, 0x40000000, 0x80000000),
    ],
    dtype=np.int64,
)


@jitable
def get_constant(core: Record, entry: int) -> int:
    """Return an entry of the constants table.

    C24 to C27 take a 4-bit block index, and C28 to C31 a 16-bit pointer; each register holds two.
    """
    if entry < 24:
        return _CONSTANTS_TABLE[entry]
    pointers = core.table_pointers[(entry - 24) >> 1]
    return _CONSTANTS_TABLE[entry] + (extract_bits(pointers, 16 * (entry & 1), 4 if entry < 28 else 16) << 8)


@jitable
def get_count_rate(core: Record) -> int:
    """Return the increment of CYCLE per cycle."""
    return 1 if core.running and core.control & COUNTER_ENABLE else 0


@jitable
def get_register_rate(core: Record, offset: int) -> int:
    """Return the increment per cycle of the register at `offset`, or -1 if it depends on each instruction."""
    if offset in (STATUS, STALL) or (offset == CONTROL and core.has_sleep_instruction):
        return -1
    return get_count_rate(core) if offset == CYCLE else 0


@jitable
def _is_sleeping(core: Record) -> bool:
    return core.running != 0 and core.program[min(core.pc, PROGRAM_WORDS)]["op"] == isa.SLP


@jitable
def read_register(core: Record, offset: int, time: int) -> int:
    """Return the register at `offset` at cycle `time`, or -1 if `offset` is unmapped."""
    if offset == CONTROL:
        return core.control | NOT_RESET | (ENABLE | RUNSTATE) * core.running | SLEEPING * _is_sleeping(core)
    if offset == STATUS:
        return core.pc
    if offset == WAKEUP_EN:
        return core.wakeup_enable
    if offset == CYCLE:
        return min(core.cycle_count + get_count_rate(core) * (time - core.counted_at), WORD_MASK)
    if offset == STALL:
        return min(
            core.stall_count + get_count_rate(core) * (core.variables[STALLS] - core.counted_stalls),
            WORD_MASK,
        )
    return core.table_pointers[(offset - CTBIR0) >> 2] if CTBIR0 <= offset <= CTPPR1 else -1


@jitable
def write_register(core: Record, offset: int, merged_value: int, time: int) -> bool:
    """Write the register at `offset`. Return False for STATUS, which is read-only, and single-step mode."""
    if offset == STATUS or (offset == CONTROL and merged_value & SINGLE_STEP):
        return False
    advance_counters(core, time)
    if offset == CONTROL:
        core.control = merged_value & (0xFFFF_0000 | COUNTER_ENABLE)
        if not merged_value & NOT_RESET:
            core.pc, core.loop_end, core.burst_remaining = merged_value >> 16, -1, 0
        elif merged_value & (ENABLE | SLEEPING) == ENABLE and _is_sleeping(core):
            core.pc += 1
        core.running = 1 if merged_value & ENABLE else 0
        if core.running:
            core.time = max(core.time, time)
    elif offset == WAKEUP_EN:
        core.wakeup_enable = merged_value
    elif offset == CYCLE:
        # The register is write-to-clear. Firmware in field use writes zero or ones, running or stopped.
        core.cycle_count = core.stall_count = 0
    elif offset == STALL:
        core.stall_count = 0
    elif offset >= CTBIR0:
        core.table_pointers[(offset - CTBIR0) >> 2] = merged_value
    return True


@jitable
def get_next_timer_event(core: Record) -> int:
    return core.counted_at + WORD_MASK - core.cycle_count if get_count_rate(core) else NEVER


@jitable
def advance_counters(core: Record, time: int) -> None:
    """Advance CYCLE and STALL to `time`. CYCLE saturates at its maximum, which clears COUNTER_ENABLE."""
    core.cycle_count, core.stall_count = read_register(core, CYCLE, time), read_register(core, STALL, time)
    core.counted_at, core.counted_stalls = time, core.variables[STALLS]
    if core.cycle_count == WORD_MASK:
        core.control &= ~COUNTER_ENABLE


@jitable
def stop_core(core: Record, time: int) -> None:
    advance_counters(core, time)
    core.running = 0
