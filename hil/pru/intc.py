"""The interrupt controller: 64 system events, through ten channels, to ten host interrupts.

Host interrupts 0 and 1 are bits 30 and 31 of both cores' R31.
"""

from hil.pru.state import EVENT_ENTRY, WORD_MASK, Record, append_history, extract_bits, jitable

REVID, CR, GER, GNLR, SISR, SICR, EISR, EICR = 0x00, 0x04, 0x10, 0x1C, 0x20, 0x24, 0x28, 0x2C
HIEISR, HIDISR, GPIR, HIER = 0x34, 0x38, 0x80, 0x1500
SRSR, SECR, ESR, ECR, CMR, HMR, HIPIR = 0x200, 0x280, 0x300, 0x380, 0x400, 0x800, 0x900
SIPR, SITR, HINLR = 0xD00, 0xD80, 0x1100
NONE_PENDING = 1 << 31
ANY_HOST = -1
EVENT_COUNT, HOST_COUNT = 64, 10
_NEST_MODE_MASK, _INDEX_MASK = 0xC, 0x3FF


@jitable
def raise_event(machine: Record, event: int, time: int) -> None:
    machine.intc.raised[event >> 5] |= 1 << (event & 31)
    append_history(machine, time, EVENT_ENTRY, event, 1 << event & WORD_MASK)
    _update_host_interrupts(machine)


@jitable
def read_register(machine: Record, offset: int) -> int:
    """Return the register at `offset`, or -1 if `offset` is unmapped."""
    intc, pair_offset, word_index = machine.intc, offset & ~4, offset >> 2 & 1
    if offset == REVID:
        return 0x4E82_A900
    if offset == GER:
        return intc.enabled
    if offset == HIER:
        return intc.host_enables
    if offset == GPIR:
        return _find_highest_priority_event(intc, ANY_HOST)
    if pair_offset == SRSR:
        return intc.raised[word_index]
    if pair_offset == SECR:
        return intc.raised[word_index] & intc.enables[word_index]
    if pair_offset in (ESR, ECR):
        return intc.enables[word_index]
    if HIPIR <= offset < HIPIR + 40:
        return _find_highest_priority_event(intc, (offset - HIPIR) >> 2)
    if offset in (SISR, SICR, EISR, EICR, HIEISR, HIDISR):
        return 0
    return intc.settings[offset >> 2] if _is_config_register(offset) else -1


@jitable
def is_read_only(offset: int) -> bool:
    return offset in (REVID, GPIR) or HIPIR <= offset < HIPIR + 40


@jitable
def _is_write_supported(offset: int, merged_value: int) -> bool:
    if offset in (SISR, SICR, EISR, EICR):
        return merged_value & _INDEX_MASK < EVENT_COUNT
    if offset in (HIEISR, HIDISR):
        return merged_value & _INDEX_MASK < HOST_COUNT
    if offset == CR:
        return merged_value & _NEST_MODE_MASK == 0
    if offset & ~4 in (SIPR, SITR):  # TI's manual requires active-high pulses
        return merged_value == (WORD_MASK if offset < SITR else 0)
    return not is_read_only(offset)


@jitable
def write_register(machine: Record, offset: int, value: int, merged_value: int) -> bool:
    """Write the register at `offset`. Return False if it is read-only, or the value is unsupported.

    `value` has only the bytes written; `merged_value` has all four.
    """
    if not _is_write_supported(offset, merged_value):
        return False
    intc, pair_offset, word_index = machine.intc, offset & ~4, offset >> 2 & 1
    indexed_word, indexed_bit = value >> 5 & 1, 1 << (value & 31)
    if offset == GER:
        intc.enabled = merged_value & 1
    elif offset == HIER:
        intc.host_enables = merged_value & 0x3FF
    elif offset == HIEISR:
        intc.host_enables |= indexed_bit & 0x3FF
    elif offset == HIDISR:
        intc.host_enables &= ~indexed_bit
    elif offset == SISR:
        intc.raised[indexed_word] |= indexed_bit
    elif offset == SICR:
        intc.raised[indexed_word] &= ~indexed_bit
    elif offset == EISR:
        intc.enables[indexed_word] |= indexed_bit
    elif offset == EICR:
        intc.enables[indexed_word] &= ~indexed_bit
    elif pair_offset == SRSR:
        intc.raised[word_index] |= value
    elif pair_offset == SECR:
        intc.raised[word_index] &= ~value
    elif pair_offset == ESR:
        intc.enables[word_index] |= value
    elif pair_offset == ECR:
        intc.enables[word_index] &= ~value
    elif _is_config_register(offset):
        intc.settings[offset >> 2] = merged_value
    _update_host_interrupts(machine)
    return True


@jitable
def _is_config_register(offset: int) -> bool:
    return (
        offset in (CR, GNLR)
        or offset & ~4 in (SIPR, SITR)
        or CMR <= offset < CMR + 64
        or HMR <= offset < HMR + 12
        or HINLR <= offset < HINLR + 40
    )


@jitable
def _find_highest_priority_event(intc: Record, host: int) -> int:
    """Return the lowest-numbered pending event on `host`'s lowest channel that has one, or NONE_PENDING."""
    best_event, best_channel = NONE_PENDING, 10
    for event in range(64):
        if extract_bits(intc.raised[event >> 5] & intc.enables[event >> 5], event & 31, 1):
            channel = extract_bits(intc.settings[(CMR + event) >> 2], 8 * (event & 3), 4)
            channel_host = extract_bits(intc.settings[(HMR + channel) >> 2], 8 * (channel & 3), 4)
            if channel < best_channel and host in (ANY_HOST, channel_host):
                best_event, best_channel = event, channel
    return best_event


@jitable
def _update_host_interrupts(machine: Record) -> None:
    host_bits = 0
    for host in range(2):
        if (
            machine.intc.enabled
            and machine.intc.host_enables >> host & 1
            and _find_highest_priority_event(machine.intc, host) != NONE_PENDING
        ):
            host_bits |= 1 << 30 + host
    for core_number in range(2):
        variables = machine.cores[core_number].variables
        variables[31] = variables[31] & WORD_MASK >> 2 | host_bits
