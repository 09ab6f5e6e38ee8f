"""Instructions that access memory, peripherals or other devices, or that move blocks of registers.

Each `execute_` function returns True if the instruction completed, and False if it trapped or must yield to
the scheduler first.
"""

from hil.pru import bus, control, fast_forward, isa, pins, state
from hil.pru.state import STALLS, WORD_MASK, Record, extract_bits, jitable, jitable_inline, replace_bits

REGISTER_BYTES = 128
MAC_DEVICE, FIRST_BANK, LAST_BANK = 0, 10, 12
ACCUMULATE, MAC_CARRY = 1, 2  # bits of r25
SHIFT_ENABLE = 2  # a bit of CFG's SPP


@jitable
def signal_trap(machine: Record, core: Record, trap: int, detail: int) -> bool:
    """Return to Python before the current instruction, once the other core has caught up. Return False."""
    if not fast_forward.end_fast_forward(machine, machine.cores[1 - core.number], core.time):
        core.trap, core.trap_detail = trap, detail
        machine.end, machine.needs_host = min(machine.end, core.time), 1
    return False


@jitable_inline
def get_block_length(instruction: Record, r0: int) -> int:
    r0_byte_index = instruction.length - isa.FIRST_LENGTH_IN_R0
    return extract_bits(r0, 8 * r0_byte_index, 8) if r0_byte_index >= 0 else instruction.length + 1


@jitable_inline
def get_first_register_byte(instruction: Record) -> int:
    return 4 * instruction.d + (instruction.d_shift >> 3)


@jitable_inline
def get_burst_address(core: Record, instruction: Record, a: int, b: int) -> int:
    return (
        control.get_constant(core, instruction.constant) if instruction.constant >= 0 else a
    ) + b & WORD_MASK


@jitable_inline
def get_chunk_length(address: int, register_byte: int, remaining_bytes: int) -> int:
    """Return how many of a burst's `remaining_bytes` lie within one memory word and one register."""
    return min(remaining_bytes, 4 - (address & 3), 4 - (register_byte & 3))


@jitable_inline
def get_chunk_cycles(
    instruction: Record, address: int, chunk_length: int, remaining_bytes: int, has_started: bool
) -> int:
    """Return the cycles for one chunk: one per completed memory word, plus bus latency for the first."""
    if chunk_length < remaining_bytes and (address + chunk_length) & 3:
        return 0
    return 1 if has_started else 1 + (bus.get_read_latency(address) if instruction.op == isa.LOAD else 1)


@jitable_inline
def execute_burst(machine: Record, core: Record, instruction: Record, a: int, b: int, end_cycle: int) -> bool:
    """Execute a load or store. It can yield between words, so a partial burst is visible, as on the chip."""
    other_core = machine.cores[1 - core.number]
    if not core.burst_remaining:
        length = get_block_length(instruction, core.variables[0])
        if get_first_register_byte(instruction) + length > REGISTER_BYTES:
            return signal_trap(machine, core, state.REGISTER_OVERRUN, length)
        core.burst_remaining, core.burst_started = length, 0
        core.burst_byte = get_first_register_byte(instruction)
        core.burst_address = get_burst_address(core, instruction, a, b)
        core.time += length == 0
    while core.burst_remaining:
        address, byte = bus.resolve_address(core.number, core.burst_address), core.burst_byte
        chunk_length = get_chunk_length(address, byte, core.burst_remaining)
        word_index = bus.find_word_index(machine, address)
        is_watched = bus.is_watched(machine, address, chunk_length, instruction.op == isa.STORE)
        if word_index >= 0 and byte < 4 * 30 and not is_watched:
            register = byte >> 2 & 31
            if other_core.is_fast_forwarding and fast_forward.has_memory_conflict(
                other_core, word_index, instruction.op == isa.STORE
            ):
                return not fast_forward.end_fast_forward(machine, other_core, core.time)
            if instruction.op == isa.LOAD:
                data = machine.ram[word_index] >> 8 * (address & 3)
                core.variables[register] = replace_bits(
                    core.variables[register], 8 * (byte & 3), 8 * chunk_length, data
                )
            else:
                data = core.variables[register] >> 8 * (byte & 3)
                machine.ram[word_index] = replace_bits(
                    machine.ram[word_index] & WORD_MASK, 8 * (address & 3), 8 * chunk_length, data
                )
                bus.record_store(machine, machine.write_cycles, address, chunk_length, core.time)
        elif not _transfer_io_chunk(machine, core, instruction, address, chunk_length, is_watched):
            return False
        elif instruction.op == isa.STORE or byte >= 4 * 30 or is_watched:
            # The write may have rescheduled a timer event or ended the run.
            machine.needs_reschedule, end_cycle = 1, core.time + 1
        cycles = get_chunk_cycles(
            instruction, address, chunk_length, core.burst_remaining, core.burst_started != 0
        )
        core.time += cycles
        core.variables[STALLS] += max(0, cycles - 1 + core.burst_started)
        core.burst_started |= cycles > 0
        core.burst_address += chunk_length
        core.burst_byte += chunk_length
        core.burst_remaining = max(0, core.burst_remaining - chunk_length)
        if core.burst_remaining and core.time >= end_cycle:
            return False
    return True


@jitable
def _transfer_io_chunk(
    machine: Record, core: Record, instruction: Record, address: int, chunk_length: int, is_watched: bool
) -> bool:
    """Transfer one chunk of a burst that accesses a peripheral, a watched address, R30 or R31.

    An access that compiled code doesn't handle traps. Python performs it, sets `core.is_access_complete`, and
    leaves a load's result in `core.trap_value`. The chunk is then retried.
    """
    register, shift, memory_shift = core.burst_byte >> 2, 8 * (core.burst_byte & 3), 8 * (address & 3)
    word_index, is_load = bus.find_word_index(machine, address), instruction.op == isa.LOAD
    is_independent_load = (
        is_load and register < 30 and not is_watched and bus.get_register_rate(machine, address) >= 0
    )
    if not is_independent_load and fast_forward.end_fast_forward(
        machine, machine.cores[1 - core.number], core.time
    ):
        return False
    if core.is_access_complete:
        word = core.trap_value
    elif word_index >= 0:
        word = machine.ram[word_index] & WORD_MASK
    else:
        word = bus.read_register(machine, address, core.time) if bus.is_reachable(machine, address) else -1
    if is_load:
        if word < 0:
            return signal_trap(machine, core, state.LOAD_TRAP, address)
        pins.write_register_bits(machine, core, register, shift, 8 * chunk_length, word >> memory_shift)
    elif not core.is_access_complete:
        mask = replace_bits(0, memory_shift, 8 * chunk_length, WORD_MASK)
        value = core.variables[register] >> shift << memory_shift & mask
        if word_index >= 0:
            machine.ram[word_index] = word & ~mask | value
        elif word < 0 or not bus.write_register(machine, address, value, word & ~mask | value, core.time):
            core.trap_value, core.trap_mask = value, mask
            return signal_trap(machine, core, state.STORE_TRAP, address)
    core.is_access_complete = 0
    if not is_load:
        bus.record_store(machine, machine.write_cycles, address, chunk_length, core.time)
    if is_watched:
        core.watch_pc, core.watch_address = core.pc, core.burst_address
        machine.end, machine.needs_host = min(machine.end, core.time + 1), 1
    return True


@jitable
def execute_exchange(machine: Record, core: Record, instruction: Record) -> bool:
    """Execute XIN, XOUT or XCHG on a scratchpad bank or the multiplier, or `fill` or `zero`."""
    start_byte, device = get_first_register_byte(instruction), instruction.mode
    length = get_block_length(instruction, core.variables[0])
    if device >= isa.FILL_DEVICE and instruction.op == isa.XIN:
        if start_byte + length > REGISTER_BYTES:
            return signal_trap(machine, core, state.REGISTER_OVERRUN, length)
        for byte in range(start_byte, start_byte + length):
            pins.write_register_bits(
                machine, core, byte >> 2, 8 * (byte & 3), 8, -(device == isa.FILL_DEVICE)
            )
        return True
    if (
        device == MAC_DEVICE
        and instruction.op != isa.XCHG
        and start_byte >= 4 * 25
        and start_byte + length <= 4 * 28
    ):
        _access_multiplier(core, instruction.op == isa.XOUT, start_byte, length)
        return True
    if not FIRST_BANK <= device <= LAST_BANK:
        return signal_trap(machine, core, state.BAD_DEVICE, device)
    offset = core.variables[0] & 31 if machine.config[bus.SPP] & SHIFT_ENABLE else 0
    for byte in range(start_byte, min(start_byte + length, 4 * 30)):  # a bank has no R30 or R31
        register, shift = byte >> 2, 8 * (byte & 3)
        slot_index = 30 * (device - FIRST_BANK) + (register + offset) % 30
        register_value, bank_value = core.variables[register], machine.scratchpad[slot_index]
        if instruction.op != isa.XOUT:
            core.variables[register] = replace_bits(register_value, shift, 8, bank_value >> shift)
        if instruction.op != isa.XIN:
            machine.scratchpad[slot_index] = replace_bits(bank_value, shift, 8, register_value >> shift)
    return True


@jitable
def _access_multiplier(core: Record, is_xout: bool, start_byte: int, length: int) -> None:
    """Execute XIN or XOUT on the multiplier. r25 is the mode, r28-r29 the operands, r26-r27 the result."""
    variables = core.variables
    low_product = variables[28] * (variables[29] & 0xFFFF)
    high_product = variables[28] * (variables[29] >> 16)
    low = low_product + ((high_product & 0xFFFF) << 16)
    low, high = low & WORD_MASK, (high_product >> 16) + (low >> 32)
    if not is_xout:
        if core.mac_mode & ACCUMULATE:
            low, high = core.mac_low, core.mac_high
        for byte in range(start_byte, start_byte + length):
            register, shift = byte >> 2, 8 * (byte & 3)
            value = core.mac_mode if register == 25 else low if register == 26 else high
            variables[register] = replace_bits(variables[register], shift, 8, value >> shift)
    elif start_byte == 4 * 25:
        if variables[25] & (ACCUMULATE | MAC_CARRY) == ACCUMULATE:
            low += core.mac_low
            high += core.mac_high + (low >> 32)
            core.mac_mode |= ACCUMULATE | MAC_CARRY * (high >> 32)
            core.mac_low, core.mac_high = low & WORD_MASK, high & WORD_MASK
        else:
            core.mac_mode, core.mac_low, core.mac_high = variables[25] & ACCUMULATE, 0, 0


@jitable
def execute_indirect_move(machine: Record, core: Record, instruction: Record, a: int) -> bool:
    """Execute MVIB, MVIW or MVID, whose operands may be pointers into the register file."""
    variables, size = core.variables, instruction.length
    value = extract_bits(a, 0, 8 * size)
    if instruction.mode & 3 != isa.DIRECT:
        start_byte = _resolve_register_pointer(
            core, instruction.a, instruction.a_shift, instruction.mode & 3, size
        )
        value = 0
        for index in range(size):
            byte = start_byte + index & REGISTER_BYTES - 1
            value |= extract_bits(variables[byte >> 2], 8 * (byte & 3), 8) << 8 * index
    if instruction.mode >> 2 == isa.DIRECT:
        pins.write_register_bits(
            machine, core, instruction.d, instruction.d_shift, instruction.d_width, value
        )
        return True
    start_byte = _resolve_register_pointer(
        core, instruction.d, instruction.d_shift, instruction.mode >> 2, size
    )
    for index in range(size):
        byte = start_byte + index & REGISTER_BYTES - 1
        pins.write_register_bits(machine, core, byte >> 2, 8 * (byte & 3), 8, value >> 8 * index)
    return True


@jitable
def _resolve_register_pointer(core: Record, register: int, shift: int, mode: int, size: int) -> int:
    pointer = extract_bits(core.variables[register], shift, 8) - size * (mode == isa.PRE_DECREMENT)
    updated_pointer = pointer + size * (mode == isa.POST_INCREMENT)
    core.variables[register] = replace_bits(core.variables[register], shift, 8, updated_pointer)
    return pointer
