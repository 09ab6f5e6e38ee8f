"""Interprets one core's instructions."""

from hil.pru import alu, bus, control, fast_forward, inner_loop, isa, loop_analysis, pins, state, transfers
from hil.pru.state import (
    BREAKPOINT,
    CARRY,
    EXECUTED,
    LOOP_COUNT,
    PROGRAM_WORDS,
    SIMPLE,
    TRACE_LENGTH,
    Record,
    extract_bits,
    jitable,
    replace_bits,
)


@jitable
def execute_until(machine: Record, core: Record, end_cycle: int) -> None:
    """Execute each instruction that starts before `end_cycle`. Return early if rescheduling is needed."""
    variables, other_core = core.variables, machine.cores[1 - core.number]
    pc, time, loop_end, skip_waits = core.pc, core.time, core.loop_end, machine.skip_waits
    while True:
        pc, time = inner_loop.execute_simple_instructions(machine, core, pc, time, end_cycle, loop_end)
        if time >= end_cycle:
            break
        index = min(pc & 0xFFFF, PROGRAM_WORDS)
        instruction, flags = core.program[index], core.instruction_flags[index]
        if flags & (EXECUTED | BREAKPOINT) != EXECUTED:
            if flags & BREAKPOINT and time != core.resume_time and not core.burst_remaining:
                core.time = time
                transfers.signal_trap(machine, core, state.BREAKPOINT_TRAP, 0)
                break
            core.instruction_flags[index] = flags | EXECUTED
            instruction.is_simple = flags & (SIMPLE | BREAKPOINT) == SIMPLE
        a = extract_bits(variables[instruction.a & 31], instruction.a_shift, instruction.a_width)
        b = (
            extract_bits(variables[instruction.b & 31], instruction.b_shift, instruction.b_width)
            | instruction.immediate
        )
        next_pc = pc + 1
        if instruction.op <= isa.LAST_WITH_RESULT:
            raw_result = alu.compute_result(instruction, a, b, variables[CARRY], pc)
            if instruction.d < 30:
                variables[instruction.d & 31] = replace_bits(
                    variables[instruction.d & 31], instruction.d_shift, instruction.d_width, raw_result
                )
            else:
                if fast_forward.end_fast_forward(machine, other_core, time):
                    break
                core.time, end_cycle = time, 0
                pins.write_register_bits(
                    machine, core, instruction.d, instruction.d_shift, instruction.d_width, raw_result
                )
            if instruction.op <= isa.LAST_WITH_CARRY:
                variables[CARRY] = alu.compute_carry(instruction, raw_result)
            elif instruction.op == isa.JAL:
                next_pc = b & 0xFFFF
            time += 1
        elif instruction.op <= isa.LAST_JUMP:
            next_pc = alu.compute_next_pc(instruction, a, b, pc, core.wakeup_enable)
            if instruction.op == isa.LOOP and b & 0xFFFF:
                core.loop_top, loop_end, variables[LOOP_COUNT] = pc + 1, pc + instruction.offset, b & 0xFFFF
            time += 1
        else:
            core.pc, core.time, core.loop_end = pc, time, loop_end
            machine.needs_reschedule = 0
            if instruction.op <= isa.STORE:
                is_complete = transfers.execute_burst(machine, core, instruction, a, b, end_cycle)
            else:
                is_complete = _execute_special_instruction(machine, core, instruction, a)
            if not is_complete or core.pc != pc:  # a core can reset itself through CTRL
                return
            time = core.time
            if machine.needs_reschedule:
                end_cycle = 0

        core.trace[core.trace_count & TRACE_LENGTH - 1] = pc
        core.trace_count += 1
        if next_pc == loop_end:
            variables[LOOP_COUNT] -= 1
            if variables[LOOP_COUNT]:
                next_pc = core.loop_top
            else:
                loop_end = -1
        is_backward_jump = next_pc <= pc
        pc = next_pc & 0xFFFF
        if skip_waits and is_backward_jump and time >= core.next_proof_time and core.running:
            loop_head = core.loop_heads[min(pc, PROGRAM_WORDS)]
            loop_head.retry_countdown -= 1
            if loop_head.retry_countdown < 0:
                core.pc, core.time, core.loop_end = pc, time, loop_end
                if loop_analysis.start_fast_forward(machine, core, loop_head):
                    return
    core.pc, core.time, core.loop_end = pc, time, loop_end


@jitable
def _execute_special_instruction(machine: Record, core: Record, instruction: Record, a: int) -> bool:
    if fast_forward.end_fast_forward(machine, machine.cores[1 - core.number], core.time):
        return False
    machine.needs_reschedule = 1
    if instruction.op == isa.HALT:
        control.stop_core(core, core.time)
        bus.schedule_timer_event(machine)
        core.time += 1
        return False
    if instruction.op >= isa.UNKNOWN:
        return transfers.signal_trap(
            machine, core, state.BAD_OPCODE if instruction.op == isa.UNKNOWN else state.PC_OUT_OF_RANGE, 0
        )
    is_complete = (
        transfers.execute_indirect_move(machine, core, instruction, a)
        if instruction.op == isa.MVI
        else transfers.execute_exchange(machine, core, instruction)
    )
    core.time += is_complete
    return is_complete
