"""The IEP timer. Its count is linear in time between timer events: compare matches, resets and wraps."""

from hil.pru import intc
from hil.pru.state import NEVER, WORD_MASK, Record, extract_bits, jitable

GLOBAL_CFG, GLOBAL_STATUS, COMPEN, COUNT, CMP_CFG, CMP_STATUS, CMP0 = 0x00, 0x04, 0x08, 0x0C, 0x40, 0x44, 0x48
CONFIG_AT_RESET = 0x550
COMPARE_EVENT = 7


@jitable
def get_count_rate(iep: Record) -> int:
    """Return the increment of COUNT per cycle."""
    return extract_bits(iep.config, 4, 4) * (iep.config & 1)


@jitable
def read_register(iep: Record, offset: int, time: int) -> int:
    """Return the register at `offset` at cycle `time`, or -1 if `offset` is unmapped."""
    if offset == COUNT:
        return iep.count + get_count_rate(iep) * (time - iep.count_time) & WORD_MASK
    if offset == GLOBAL_CFG:
        return iep.config
    if offset == GLOBAL_STATUS:
        return iep.overflowed
    if offset == COMPEN:
        return 0
    if offset == CMP_CFG:
        return iep.compare_config
    if offset == CMP_STATUS:
        return iep.compare_status
    return iep.compares[(offset - CMP0) >> 2] if CMP0 <= offset < CMP0 + 32 else -1


@jitable
def write_register(machine: Record, offset: int, value: int, merged_value: int, time: int) -> bool:
    """Write the register at `offset`. Return False if that enables (unsupported) drift compensation."""
    if offset == COMPEN:
        return value == 0
    iep = machine.iep
    advance_counter(machine, time)
    if offset == COUNT:
        # TI's manual clears the count by writing ones, and TI's examples by writing zero. Both work here.
        iep.count = 0 if value == WORD_MASK else merged_value
    elif offset == GLOBAL_CFG:
        iep.config = merged_value & 0xF_FFF1
    elif offset == GLOBAL_STATUS:
        iep.overflowed &= ~value
    elif offset == CMP_CFG:
        iep.compare_config = merged_value & 0x1FF
    elif offset == CMP_STATUS:
        iep.compare_status &= ~value
    elif offset >= CMP0:
        iep.compares[(offset - CMP0) >> 2] = merged_value
    return True


@jitable
def get_next_timer_event(iep: Record) -> int:
    if get_count_rate(iep) == 0:
        return NEVER
    counts_to_event = 1 if iep.reset_pending else WORD_MASK + 1 - iep.count
    for index in range(8):
        if iep.compare_config >> index + 1 & 1 and iep.compares[index] > iep.count:
            counts_to_event = min(counts_to_event, iep.compares[index] - iep.count)
    return iep.count_time + (counts_to_event + get_count_rate(iep) - 1) // get_count_rate(iep)


@jitable
def advance_counter(machine: Record, time: int) -> None:
    """Advance COUNT to `time`, which must not be after the next timer event."""
    iep = machine.iep
    old_count, new_count = iep.count, iep.count + get_count_rate(iep) * (time - iep.count_time)
    iep.count_time = time
    if new_count == old_count:
        return
    if iep.reset_pending:
        old_count, new_count, iep.reset_pending = -1, 0, 0
    match_mask = 0
    for index in range(8):
        compare = iep.compares[index]
        if iep.compare_config >> index + 1 & 1 and (
            old_count < compare <= new_count or compare + WORD_MASK < new_count
        ):
            match_mask |= 1 << index
    iep.count = new_count & WORD_MASK
    iep.overflowed |= new_count >> 32
    iep.reset_pending = match_mask & iep.compare_config & 1
    if match_mask & ~iep.compare_status:
        intc.raise_event(machine, COMPARE_EVENT, time)
    iep.compare_status |= match_mask
