"""The subsystem's state as one NumPy record, shared by compiled code and Python."""

from typing import Any, TypeAlias

import numpy as np
from numba.extending import register_jitable

from hil.pru.isa import Instruction

Record: TypeAlias = Any  # a value of one of the dtypes below, with its fields as attributes

# A `jitable` function is callable from Python, and is compiled into the scheduler that calls it. No such
# function allocates memory, so Numba's reference counting is disabled.
_NUMBA_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
jitable = register_jitable(**_NUMBA_OPTIONS)
# for functions called on every instruction
jitable_inline = register_jitable(**_NUMBA_OPTIONS, forceinline=True)

WORD_MASK = 0xFFFF_FFFF
NEVER = 1 << 62
NS_PER_CYCLE = 5
PROGRAM_WORDS = 2048
RAM_BYTES = 0x13000  # two data RAMs from address 0, an unmapped gap, and shared RAM
SHARED_RAM_ADDRESS = 0x10000
# DDR and on-chip RAM are allocated in pages on first access, and stored in `machine.ram` after RAM_BYTES.
PAGE_SHIFT, MAX_PAGES = 16, 512
PAGE_BYTES = 1 << PAGE_SHIFT

# Indices in `core.variables` after the 32 registers. Index 31 holds the value that reading R31 returns.
CARRY, LOOP_COUNT, STALLS = 32, 33, 34
VARIABLE_COUNT = 35
MAX_CELLS = 64  # words of RAM that a fast-forwarded loop may access

# A port is a group of up to 32 pins. The core number is added to CORE_PORT, and the bank number to GPIO_PORT.
CORE_PORT, GPIO_PORT, ECAP_PORT, PWM_PORT, PORT_COUNT = 0, 2, 6, 7, 8
GPIO_BANK_COUNT = 4
MAX_WIRES = 256

# Values of a history entry's `kind`. The port number is added to OUTPUT_ENTRY and INPUT_ENTRY.
OUTPUT_ENTRY, INPUT_ENTRY, EVENT_ENTRY = 0, PORT_COUNT, 2 * PORT_COUNT
HISTORY_CAPACITY = 4096

# Bits of `core.instruction_flags`. An instruction's `is_simple` is set only after its first execution, and
# never with a breakpoint, so coverage and breakpoints cost nothing in the interpreter's inner loop.
EXECUTED, BREAKPOINT, SIMPLE = 1, 2, 4
TRACE_LENGTH = 16  # a power of two
MAX_WATCHPOINTS = 16
WATCH_READ, WATCH_WRITE = 1, 2
MAX_TRACKED_RANGES = 64
MAX_CACHED_REGISTERS = 32

# Values of `core.trap`: why the core's current instruction needs Python. The last four are faults.
NO_TRAP, LOAD_TRAP, STORE_TRAP, BREAKPOINT_TRAP = range(4)
BAD_OPCODE, PC_OUT_OF_RANGE, REGISTER_OVERRUN, BAD_DEVICE = range(4, 8)


def _build_dtype(scalar_names: str, **compound_fields: Any) -> np.dtype:
    """Build a record dtype of 64-bit integers, in which 32-bit arithmetic never overflows.

    `scalar_names` is space-separated. Each value in `compound_fields` is a dtype, or an array length.
    """
    fields: list[Any] = [(name, np.int64) for name in scalar_names.split()]
    fields += [
        (name, (np.int64, spec) if isinstance(spec, int) else spec) for name, spec in compound_fields.items()
    ]
    return np.dtype(fields, align=True)


INSTRUCTION_DTYPE = _build_dtype(" ".join(Instruction._fields))

# Fast-forward retry state of the loop that starts at an instruction.
LOOP_HEAD_DTYPE = _build_dtype("retry_countdown failure_count extra_iterations")

# A proof that each of a loop's next `iteration_count` iterations takes `period` cycles and adds `slopes` to
# `values`.
LOOP_PROOF_DTYPE = _build_dtype(
    "iteration_count period cell_count pc time loop_top loop_end trace_count",
    trace=TRACE_LENGTH,
    write_offsets=MAX_TRACKED_RANGES,  # cycle within an iteration of the last store to each range, or -1
    values=VARIABLE_COUNT + MAX_CELLS,
    slopes=VARIABLE_COUNT + MAX_CELLS,
    assumed_slopes=VARIABLE_COUNT + MAX_CELLS,
    cell_word_indices=MAX_CELLS,
    cell_is_written=MAX_CELLS,
)

CORE_DTYPE = _build_dtype(
    "number running pc time started_at loop_top loop_end is_fast_forwarding skipped_cycles next_proof_time"
    " trace_count resume_time has_sleep_instruction watch_pc watch_address"
    " trap trap_detail trap_value trap_mask is_access_complete"
    " burst_remaining burst_address burst_byte burst_started"
    " control wakeup_enable cycle_count stall_count counted_at counted_stalls mac_mode mac_low mac_high",
    variables=VARIABLE_COUNT,
    table_pointers=4,
    trace=TRACE_LENGTH,  # ring buffer of the last instructions' addresses
    proof=LOOP_PROOF_DTYPE,
    program=(INSTRUCTION_DTYPE, PROGRAM_WORDS + 1),
    instruction_flags=PROGRAM_WORDS + 1,
    loop_heads=(LOOP_HEAD_DTYPE, PROGRAM_WORDS + 1),
)

IEP_DTYPE = _build_dtype(
    "config overflowed count count_time reset_pending compare_config compare_status", compares=8
)
INTC_DTYPE = _build_dtype("enabled host_enables", raised=2, enables=2, settings=0x1200 // 4)

# The value at `time` of a register that Python emulates, and its increment per cycle. A load of a cached
# register doesn't trap, so loops that poll it can be fast-forwarded. A `value` of -1 disables the entry.
CACHED_REGISTER_DTYPE = _build_dtype("address value rate time")

MACHINE_DTYPE = _build_dtype(
    "now end next_timer_event skip_waits stop_on_event event_end_cycle needs_reschedule needs_host"
    " history_length wire_count watchpoint_count tracked_range_count cached_register_count",
    scratchpad=3 * 30,
    config=0x44 // 4,
    port_levels=EVENT_ENTRY,  # indexed by history entry kind
    callback_masks=EVENT_ENTRY + 1,  # the pins and events that have a Python callback
    unwired_levels=PORT_COUNT,
    next_inputs=PORT_COUNT,
    wire_sources=MAX_WIRES,  # 32 × port + bit
    wire_targets=MAX_WIRES,
    gpio_input_masks=GPIO_BANK_COUNT,
    gpio_data=GPIO_BANK_COUNT,
    watchpoints=(_build_dtype("start end access_mask"), MAX_WATCHPOINTS),
    tracked_starts=MAX_TRACKED_RANGES,
    tracked_ends=MAX_TRACKED_RANGES,
    write_cycles=MAX_TRACKED_RANGES,  # of the last store to each tracked range, or -1
    cached_registers=(CACHED_REGISTER_DTYPE, MAX_CACHED_REGISTERS),
    iep=IEP_DTYPE,
    intc=INTC_DTYPE,
    cores=(CORE_DTYPE, 2),
    history=(_build_dtype("time kind value"), HISTORY_CAPACITY),
    page_table=(np.int32, 1 << 32 - PAGE_SHIFT),  # each page's index in `ram`, or 0
    ram=(np.uint32, (RAM_BYTES + MAX_PAGES * PAGE_BYTES) // 4),
)


class RecordView:
    """Exposes a record's fields as attributes, as in compiled code. `np.recarray` is far slower."""

    _record: np.void

    def __init__(self, record: np.void) -> None:
        vars(self)["_record"] = record

    def __getattr__(self, name: str) -> Any:
        value = self._record[name]
        if isinstance(value, np.integer):
            return int(value)
        if isinstance(value, np.void):
            value = RecordView(value)
        elif value.dtype == CORE_DTYPE:
            value = [RecordView(core) for core in value]
        vars(self)[name] = value  # safe to cache: arrays and nested records are views
        return value

    def __setattr__(self, name: str, value: int) -> None:
        self._record[name] = value


@jitable_inline
def extract_bits(value: int, shift: int, width: int) -> int:
    return value >> (shift & 63) & (1 << (width & 63)) - 1


@jitable_inline
def replace_bits(value: int, shift: int, width: int, new_bits: int) -> int:
    mask = (1 << (width & 63)) - 1 << (shift & 63)
    return value & ~mask | new_bits << (shift & 63) & mask


@jitable
def append_history(machine: Record, time: int, entry_kind: int, value: int, changed_bits: int) -> None:
    """Record a change. If any of `changed_bits` has a callback, return to Python after cycle `time`."""
    entry = machine.history[machine.history_length]
    entry["time"], entry["kind"], entry["value"] = time, entry_kind, value
    machine.history_length += 1
    if changed_bits & machine.callback_masks[entry_kind]:
        machine.end, machine.needs_host = min(machine.end, time + 1), 1
