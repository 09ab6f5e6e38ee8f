"""Proves that a loop is an affine wait loop, for any sequence of instructions.

One iteration is simulated on copies of the registers and of the RAM words that it accesses (its *cells*), to
estimate the slope of each. It is simulated again with those slopes assumed. If the resulting slopes equal the
assumed ones then, by induction, every iteration adds the same amounts, up to the limit that `affine`
computed.
"""

from hil.pru import affine, alu, bus, isa, transfers
from hil.pru.fast_forward import has_memory_conflict
from hil.pru.state import (
    BREAKPOINT,
    CARRY,
    EXECUTED,
    LOOP_COUNT,
    MAX_CELLS,
    PROGRAM_WORDS,
    STALLS,
    TRACE_LENGTH,
    VARIABLE_COUNT,
    WORD_MASK,
    Record,
    extract_bits,
    jitable,
)

MAX_ITERATIONS = 1 << 36
MAX_LOOP_INSTRUCTIONS = 1024  # per iteration, with inner loops unrolled
MIN_SKIPPED_ITERATIONS = 8  # a proof costs about as much as interpreting this many iterations


@jitable
def start_fast_forward(machine: Record, core: Record, loop_head: Record) -> bool:
    """Fast-forward the loop at `core.pc`. If it isn't affine, back off exponentially and return False."""
    if _prove_loop_affine(machine, core, 1 + loop_head.extra_iterations):
        loop_head.retry_countdown = loop_head.failure_count = 0
        core.is_fast_forwarding = 1
        return True
    loop_head.failure_count += 1
    loop_head.retry_countdown = 1 << min(loop_head.failure_count - 1, 10)
    # A loop that polls several pins in turn has a period of several iterations.
    if loop_head.failure_count > 2:
        loop_head.extra_iterations = loop_head.failure_count % 8
    return False


@jitable
def _prove_loop_affine(machine: Record, core: Record, iteration_count: int) -> bool:
    proof = core.proof
    proof.cell_count = proof.period = 0
    for index in range(VARIABLE_COUNT):
        proof.assumed_slopes[index] = 0
    if not _simulate_iterations(machine, core, iteration_count):
        return False
    value_count = VARIABLE_COUNT + proof.cell_count
    for index in range(value_count):
        proof.assumed_slopes[index] = proof.values[index] - _get_current_value(machine, core, index)
    if not _simulate_iterations(machine, core, iteration_count):
        return False
    mismatch_count = 0
    for index in range(value_count):
        mismatch_count += proof.slopes[index] != proof.assumed_slopes[index]
    return mismatch_count == 0


@jitable
def _get_current_value(machine: Record, core: Record, index: int) -> int:
    return (
        core.variables[index]
        if index < VARIABLE_COUNT
        else machine.ram[core.proof.cell_word_indices[index - VARIABLE_COUNT]] & WORD_MASK
    )


@jitable
def _simulate_iterations(machine: Record, core: Record, iteration_count: int) -> bool:
    """Simulate `iteration_count` iterations on the copies in `core.proof`.

    Return False if they exceed MAX_LOOP_INSTRUCTIONS, have a side effect, or repeat too few times.
    """
    proof = core.proof
    for index in range(VARIABLE_COUNT + proof.cell_count):
        proof.values[index] = _get_current_value(machine, core, index)
        proof.slopes[index] = proof.assumed_slopes[index]
    proof.pc, proof.time, proof.loop_top, proof.loop_end = core.pc, core.time, core.loop_top, core.loop_end
    proof.iteration_count, proof.trace_count = MAX_ITERATIONS, 0
    for index in range(machine.tracked_range_count):
        proof.write_offsets[index] = -1
    for _ in range(MAX_LOOP_INSTRUCTIONS):
        if not _simulate_instruction(machine, core, proof) or proof.iteration_count < MIN_SKIPPED_ITERATIONS:
            return False
        iteration_count -= proof.pc == core.pc
        if iteration_count == 0:
            proof.period = proof.time - core.time
            return proof.loop_end == core.loop_end and proof.loop_top == core.loop_top
    return False


@jitable
def _simulate_instruction(machine: Record, core: Record, proof: Record) -> bool:
    values, slopes, pc = proof.values, proof.slopes, proof.pc
    if core.instruction_flags[min(pc, PROGRAM_WORDS)] & (EXECUTED | BREAKPOINT) != EXECUTED:
        return False
    proof.trace[proof.trace_count & TRACE_LENGTH - 1] = pc
    proof.trace_count += 1
    instruction = core.program[min(pc, PROGRAM_WORDS)]
    a = extract_bits(values[instruction.a], instruction.a_shift, instruction.a_width)
    b = extract_bits(values[instruction.b], instruction.b_shift, instruction.b_width) | instruction.immediate
    a_slope = affine.read_slope(proof, instruction.a, instruction.a_shift, instruction.a_width)
    b_slope = affine.read_slope(proof, instruction.b, instruction.b_shift, instruction.b_width)
    next_pc = pc + 1
    if instruction.op <= isa.LAST_WITH_RESULT:
        raw_result = alu.compute_result(instruction, a, b, values[CARRY], pc)
        slope = affine.compute_result_slope(proof, instruction.op, a, a_slope, b, b_slope, slopes[CARRY])
        if not _write_register(
            core, instruction.d, instruction.d_shift, instruction.d_width, raw_result, slope
        ):
            return False
        if instruction.op <= isa.LAST_WITH_CARRY:
            affine.constrain_constant(
                proof, affine.compute_field_slope(proof, raw_result, slope, instruction.d_width, 1)
            )
            values[CARRY], slopes[CARRY] = alu.compute_carry(instruction, raw_result), 0
        elif instruction.op == isa.JAL:
            next_pc = b & 0xFFFF
        proof.time += 1
    elif instruction.op <= isa.LAST_JUMP:
        next_pc = alu.compute_next_pc(instruction, a, b, pc, core.wakeup_enable)
        _constrain_branch(proof, instruction, a, a_slope, b, b_slope)
        if instruction.op == isa.LOOP and b & 0xFFFF:
            proof.loop_top, proof.loop_end = pc + 1, pc + instruction.offset
            values[LOOP_COUNT], slopes[LOOP_COUNT] = b & 0xFFFF, 0
        proof.time += 1
    else:
        affine.constrain_constant(proof, a_slope + b_slope)  # a burst's address
        if not _simulate_block_transfer(machine, core, instruction, a, b):
            return False

    if next_pc == proof.loop_end:
        values[LOOP_COUNT] -= 1
        affine.constrain_sign(proof, values[LOOP_COUNT], slopes[LOOP_COUNT])
        if values[LOOP_COUNT]:
            next_pc = proof.loop_top
        else:
            proof.loop_end = -1
    proof.pc = next_pc & 0xFFFF
    return True


@jitable
def _constrain_branch(proof: Record, instruction: Record, a: int, a_slope: int, b: int, b_slope: int) -> None:
    if instruction.op != isa.COMPARE:
        affine.constrain_constant(proof, b_slope)
        if instruction.op == isa.TEST_BIT:
            affine.constrain_constant(proof, affine.compute_field_slope(proof, a, a_slope, b & 31, 1))
    elif instruction.mode != isa.LESS | isa.EQUAL | isa.GREATER:
        affine.constrain_sign(proof, b - a, b_slope - a_slope)


@jitable
def _write_register(core: Record, register: int, shift: int, width: int, value: int, slope: int) -> bool:
    """Write an affine value to a register's copy. Return False if it could change a pin or raise an event."""
    proof = core.proof
    affine.write_variable(proof, register, shift, width, value, slope)
    return register < 30 or (
        register == 30 and proof.values[30] == core.variables[30] and not proof.slopes[30]
    )


@jitable
def _simulate_block_transfer(machine: Record, core: Record, instruction: Record, a: int, b: int) -> bool:
    proof = core.proof
    register_byte = transfers.get_first_register_byte(instruction)
    remaining_bytes = transfers.get_block_length(instruction, proof.values[0])
    if instruction.length >= isa.FIRST_LENGTH_IN_R0:
        affine.constrain_constant(
            proof, affine.read_slope(proof, 0, 8 * (instruction.length - isa.FIRST_LENGTH_IN_R0), 8)
        )
    if remaining_bytes == 0 or register_byte + remaining_bytes > transfers.REGISTER_BYTES:
        return False
    if instruction.op > isa.STORE:
        proof.time += 1
        return (
            instruction.op == isa.XIN
            and instruction.mode >= isa.FILL_DEVICE
            and _simulate_fill(core, instruction, register_byte, remaining_bytes)
        )
    burst_address, start_time = transfers.get_burst_address(core, instruction, a, b), proof.time
    while remaining_bytes:
        address = bus.resolve_address(core.number, burst_address)
        chunk_length = transfers.get_chunk_length(address, register_byte, remaining_bytes)
        if not _simulate_chunk_transfer(
            machine, core, instruction.op == isa.STORE, address, register_byte, 8 * chunk_length
        ):
            return False
        proof.time += transfers.get_chunk_cycles(
            instruction, address, chunk_length, remaining_bytes, proof.time > start_time
        )
        burst_address += chunk_length
        register_byte += chunk_length
        remaining_bytes -= chunk_length
    proof.values[STALLS] += proof.time - start_time - 1
    return True


@jitable
def _simulate_fill(core: Record, instruction: Record, register_byte: int, remaining_bytes: int) -> bool:
    while remaining_bytes:
        chunk_length = transfers.get_chunk_length(register_byte, register_byte, remaining_bytes)
        if not _write_register(
            core,
            register_byte >> 2,
            8 * (register_byte & 3),
            8 * chunk_length,
            -(instruction.mode == isa.FILL_DEVICE),
            0,
        ):
            return False
        register_byte, remaining_bytes = register_byte + chunk_length, remaining_bytes - chunk_length
    return True


@jitable
def _simulate_chunk_transfer(
    machine: Record, core: Record, is_store: bool, address: int, register_byte: int, width: int
) -> bool:
    proof = core.proof
    register, shift, memory_shift = register_byte >> 2, 8 * (register_byte & 3), 8 * (address & 3)
    if bus.is_watched(machine, address, width >> 3, is_store) or not bus.is_reachable(machine, address):
        return False
    word_index = bus.find_word_index(machine, address)
    if word_index >= 0:
        index = _find_or_add_cell(machine, core, word_index, is_store)
        if index < 0:
            return False
        if is_store:
            bus.record_store(machine, proof.write_offsets, address, width >> 3, proof.time - core.time)
            slope = affine.read_slope(proof, register, shift, width)
            affine.write_variable(proof, index, memory_shift, width, proof.values[register] >> shift, slope)
            return True
        value, slope = proof.values[index], proof.slopes[index]
    else:
        value, rate = bus.read_register(machine, address, proof.time), bus.get_register_rate(machine, address)
        if is_store or value < 0 or rate < 0:
            return False
        slope = rate * proof.period
    slope = affine.compute_field_slope(proof, value, slope, memory_shift, width)
    return _write_register(core, register, shift, width, value >> memory_shift, slope)


@jitable
def _find_or_add_cell(machine: Record, core: Record, word_index: int, is_store: bool) -> int:
    """Return the index in `proof.values` of RAM word `word_index`, adding a cell if necessary.

    Return -1 if all MAX_CELLS are in use, or if the access conflicts with the other core's fast-forward.
    """
    proof, cell = core.proof, 0
    while cell < proof.cell_count and proof.cell_word_indices[cell] != word_index:
        cell += 1
    if cell == MAX_CELLS or has_memory_conflict(machine.cores[1 - core.number], word_index, is_store):
        return -1
    if cell == proof.cell_count:
        proof.cell_count += 1
        proof.cell_word_indices[cell], proof.cell_is_written[cell] = word_index, 0
        proof.values[VARIABLE_COUNT + cell], proof.slopes[VARIABLE_COUNT + cell] = machine.ram[word_index], 0
    proof.cell_is_written[cell] |= is_store
    return VARIABLE_COUNT + cell
