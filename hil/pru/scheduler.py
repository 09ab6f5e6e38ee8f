"""Runs the two cores and the timer events in cycle order. On a tie, PRU0 runs first."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

from hil.pru import bus, fast_forward, interpreter
from hil.pru.state import HISTORY_CAPACITY, NEVER, Record, jitable

_HISTORY_MARGIN = 64  # exceeds the number of entries that one instruction can append


@jitable
def _run_cores(machine: Record, idle: bool) -> bool:
    pru0, pru1 = machine.cores[0], machine.cores[1]
    while machine.history_length < HISTORY_CAPACITY - _HISTORY_MARGIN:
        pru0_cycle, pru1_cycle = fast_forward.get_next_cycle(pru0), fast_forward.get_next_cycle(pru1)
        if pru0_cycle == pru1_cycle == NEVER and not idle:
            machine.end = min(machine.end, max(machine.now, pru0.time, pru1.time))
        sync_cycle = min(machine.next_timer_event, machine.end)
        if min(pru0_cycle, pru1_cycle) < sync_cycle:
            if pru0_cycle <= pru1_cycle:
                core, start_cycle, end_cycle = pru0, pru0_cycle, min(sync_cycle, pru1_cycle + 1)
            else:
                core, start_cycle, end_cycle = pru1, pru1_cycle, min(sync_cycle, pru0_cycle)
            fast_forward.end_fast_forward(machine, core, start_cycle)
            interpreter.execute_until(machine, core, end_cycle)
        elif fast_forward.end_fast_forward(machine, pru0, sync_cycle) | fast_forward.end_fast_forward(
            machine, pru1, sync_cycle
        ):
            continue
        elif machine.next_timer_event <= machine.end:
            bus.handle_timer_event(machine)
        else:
            machine.now = machine.end
            return True
    return False


def _compile_scheduler() -> Callable[[np.ndarray, bool], bool]:
    # Numba invalidates its cache only when this file changes, but closure variables are part of the cache
    # key. Capturing a digest of the compiled modules, and of the opcodes, makes a change to any recompile.
    sources = {path.name: path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))}
    compiled_sources = [text for name, text in sources.items() if b"jitable" in text or name == "isa.py"]
    source_digest = hashlib.sha256(b"".join(compiled_sources)).digest()[:8]
    cache_key = int.from_bytes(source_digest, signed=True)

    @numba.njit(cache=True, nogil=True)
    def run_machine(machine: np.ndarray, idle: bool) -> bool:
        """Run until cycle `machine.end`. Return False if the history buffer filled first."""
        _ = cache_key
        return _run_cores(machine[0], idle)

    return run_machine


run_machine = _compile_scheduler()
