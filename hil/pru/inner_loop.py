"""The interpreter's fast path, for `is_simple` instructions: those on whole registers and words of RAM.

Indices are cast to unsigned, so that Numba omits its handling of negative ones.
"""

from numpy import uint64

from hil.pru import alu, bus, isa
from hil.pru.state import CARRY, PROGRAM_WORDS, STALLS, TRACE_LENGTH, WORD_MASK, Record, jitable_inline


@jitable_inline
def execute_simple_instructions(
    machine: Record, core: Record, pc: int, time: int, end_cycle: int, loop_end: int
) -> tuple[int, int]:
    """Return `(pc, time)` at `end_cycle`, or at the first instruction that needs `execute_until`'s checks."""
    if pc >= PROGRAM_WORDS:
        return pc, time
    variables, skip_waits, trace_offset = core.variables, machine.skip_waits, core.trace_count - time
    last_op = isa.LOAD if machine.tracked_range_count else isa.STORE
    if core.burst_remaining or machine.watchpoint_count or machine.cores[1 - core.number].is_fast_forwarding:
        last_op = isa.LAST_JUMP
    while time < end_cycle:
        instruction, next_pc = core.program[uint64(pc)], pc + 1
        if not instruction.is_simple or next_pc == loop_end:
            break
        a = variables[uint64(instruction.a)]
        b = variables[uint64(instruction.b)] if instruction.b_width else instruction.immediate
        if instruction.op <= isa.LAST_WITH_CARRY:
            raw_result = alu.compute_result(instruction, a, b, variables[CARRY], pc)
            variables[CARRY] = alu.compute_carry(instruction, raw_result)
            variables[uint64(instruction.d)] = raw_result & WORD_MASK
        elif instruction.op <= isa.LDI:
            variables[uint64(instruction.d)] = alu.compute_result(instruction, a, b, 0, pc) & WORD_MASK
        elif instruction.op <= isa.LAST_JUMP:
            if alu.is_branch_taken(instruction, a, b):
                next_pc = pc + instruction.offset
                if next_pc == loop_end or not 0 <= next_pc < PROGRAM_WORDS:
                    break
                if skip_waits and next_pc <= pc:
                    loop_head = core.loop_heads[uint64(next_pc)]
                    if loop_head.retry_countdown <= 0:  # a loop proof is due
                        break
                    loop_head.retry_countdown -= 1
        else:
            address = bus.resolve_address(core.number, a + b & WORD_MASK)
            stall_count = (instruction.length >> 2) + (2 if instruction.op == isa.LOAD else 1)
            # Each RAM is aligned to 4 KiB, so a burst within one such block stays in its RAM.
            is_in_one_ram = bus.is_ram(address) and address ^ address + instruction.length < 0x1000
            if (
                instruction.op > last_op
                or address & 3
                or not is_in_one_ram
                or time + stall_count >= end_cycle
            ):
                break
            _transfer_words(machine, variables, instruction, address >> 2)
            variables[STALLS] += stall_count
            time, trace_offset = time + stall_count, trace_offset - stall_count
        core.trace[trace_offset + time & TRACE_LENGTH - 1] = pc
        pc, time = next_pc, time + 1
    core.trace_count = trace_offset + time
    return pc, time


@jitable_inline
def _transfer_words(machine: Record, variables: Record, instruction: Record, word_index: int) -> None:
    for index in range((instruction.length >> 2) + 1):
        register = instruction.d + index & 31  # the mask keeps LLVM from vectorizing this short loop
        if instruction.op == isa.LOAD:
            variables[register] = machine.ram[uint64(word_index + index)]
        else:
            machine.ram[uint64(word_index + index)] = variables[register]
