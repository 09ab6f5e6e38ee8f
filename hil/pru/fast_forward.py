"""Fast-forwarding: a core in a proven wait loop isn't interpreted, and its iterations are applied in bulk.

The proof assumes that pins, memory and peripherals don't change. Any operation that would change them first
ends the fast-forward, and the core catches up instruction by instruction. Each core therefore observes each
change on the same cycle as without fast-forwarding.
"""

from hil.pru.state import NEVER, TRACE_LENGTH, VARIABLE_COUNT, Record, jitable


@jitable
def get_next_cycle(core: Record) -> int:
    """Return the cycle at which `core` next needs the interpreter, or NEVER if it is halted."""
    if not core.running:
        return NEVER
    return (
        core.time + core.proof.iteration_count * core.proof.period if core.is_fast_forwarding else core.time
    )


@jitable
def end_fast_forward(machine: Record, core: Record, time: int) -> bool:
    """Apply the iterations that complete by `time`. Return False if `core` wasn't fast-forwarding."""
    if not core.is_fast_forwarding:
        return False
    proof = core.proof
    iteration_count = max(0, min(proof.iteration_count, (time - core.time) // proof.period))
    for index in range(VARIABLE_COUNT):
        core.variables[index] += iteration_count * proof.slopes[index]
    for cell in range(proof.cell_count):
        word_index = proof.cell_word_indices[cell]
        machine.ram[word_index] = (
            machine.ram[word_index] + iteration_count * proof.slopes[VARIABLE_COUNT + cell]
        )
    for index in range(machine.tracked_range_count if iteration_count else 0):
        if proof.write_offsets[index] >= 0:
            write_cycle = core.time + (iteration_count - 1) * proof.period + proof.write_offsets[index]
            machine.write_cycles[index] = max(machine.write_cycles[index], write_cycle)
    _append_trace(core, min(TRACE_LENGTH, iteration_count * proof.trace_count))
    core.time += iteration_count * proof.period
    core.skipped_cycles += iteration_count * proof.period
    core.is_fast_forwarding = 0
    core.next_proof_time = time + 1
    return True


@jitable
def _append_trace(core: Record, instruction_count: int) -> None:
    """Append the last `instruction_count` fast-forwarded instructions to `core.trace`."""
    core.trace_count += instruction_count
    loop_index = 0
    for age in range(1, instruction_count + 1):
        loop_index = (loop_index or core.proof.trace_count) - 1
        core.trace[core.trace_count - age & TRACE_LENGTH - 1] = core.proof.trace[
            loop_index & TRACE_LENGTH - 1
        ]


@jitable
def has_memory_conflict(core: Record, word_index: int, is_store: bool) -> bool:
    """Return whether the other core's access to RAM word `word_index` must end `core`'s fast-forward."""
    if core.is_fast_forwarding:
        for cell in range(core.proof.cell_count):
            if core.proof.cell_word_indices[cell] == word_index:
                return is_store or core.proof.cell_is_written[cell] != 0
    return False
