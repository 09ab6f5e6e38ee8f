"""Breakpoints, watchpoints, stepping, backtraces and coverage."""

import pytest

from hal.errors import BadInput
from hil.pru import DebugStop, PruFault
from hil.pru.coverage import format_lcov

# In the assembled file, the first of these statements is on line 4.
PROGRAM = (
    "ldi r1, total; ldi r2, 1000; next: sub r2, r2, 1; sbbo &r2, r1, 0, 8; qbne next, r2, 0;"
    "qbeq done, r2, 0; nop; done: halt; .data; .4byte 0; total: .4byte 0, 0"
)


@pytest.fixture
def core(assemble_elf, pruss):
    pruss.cores[0].load(assemble_elf(PROGRAM))
    return pruss.cores[0]


@pytest.mark.parametrize("location", ["next", "program.S:6", 2])
def test_breakpoint_stops_before_every_execution(core, pruss, location):
    pruss.run(52)  # the loop is already being fast-forwarded
    core.add_breakpoint(location)
    for expected_count in (990, 989, 988):
        pruss.run(100_000)
        assert (pruss.stop_reason, core.registers[2]) == (DebugStop("breakpoint", 0, 2), expected_count)
    core.remove_breakpoint(location)
    pruss.run(100_000)
    assert (pruss.stop_reason, core.halted, core.cycles) == (None, True, 5004)


def test_watchpoint_stops_after_matching_access(core, pruss):
    core.add_watchpoint(0, length=4, access="any")
    core.add_watchpoint("total", length=1, access="read")
    pruss.run(52)
    assert pruss.stop_reason is None
    core.add_watchpoint("total")
    pruss.run(100_000)
    address = core.debug_info.data_symbols["total"]
    assert (pruss.stop_reason, core.read(address, 2)) == (
        DebugStop("watchpoint", 0, 3, address),
        (989).to_bytes(2, "little"),
    )
    core.remove_watchpoint("total")
    pruss.run(100_000)
    assert (core.halted, core.cycles) == (True, 5004)


def test_step_executes_whole_instructions(core, pruss):
    core.add_breakpoint("next")
    positions = []
    for count in (2, 1, 1, 100):
        core.step(count)
        positions.append((core.pc, pruss.cycles))
    assert positions == [(2, 2), (3, 3), (4, 6), (2, 7)]
    assert pruss.stop_reason == DebugStop("breakpoint", 0, 2)


def test_get_write_cycle_returns_last_store_of_range(core, pruss):
    for location in ("total", 0):
        core.track_writes(location, 4)
    pruss.run(4000)
    assert (core.get_write_cycle("total", 4), core.get_write_cycle(0, 4)) == (3998, -1)


def test_debugger_rejects_invalid_arguments(core):
    for invalid_call, message in (
        (lambda: core.add_breakpoint("nxt"), "did you mean 'next'"),
        (lambda: core.add_breakpoint("program.S:1"), "no instruction at"),
        (lambda: core.add_breakpoint(-1), "no instruction at"),
        (lambda: core.remove_breakpoint("next"), "no breakpoint"),
        (lambda: core.add_watchpoint(0x4000), "nothing is emulated"),
        (lambda: core.add_watchpoint(0, access="execute"), "access must be"),
        (lambda: core.set_register(31, 0), "index must be"),
    ):
        with pytest.raises(BadInput, match=message):
            invalid_call()


def test_fault_shows_source_line_and_last_instructions(assemble_elf, pruss, tmp_path):
    pruss.source_directories = [tmp_path]
    pruss.cores[0].load(
        assemble_elf("ldi r1, 0x4000; 1: sub r2.w0, r2.w0, 1; qbne 1b, r2, 0; sbbo &r2, r1, 0, 4 // x")
    )
    with pytest.raises(PruFault) as fault:
        pruss.run(200_000)
    _, source_line, *instructions = str(fault.value).splitlines()
    assert source_line == "program.S:7: sbbo &r2, r1, 0, 4 // x"
    assert [line.split()[-1] for line in instructions] == ["program.S:5", "program.S:6"] * 4 + ["program.S:7"]


def test_format_lcov_counts_executed_lines(core, pruss, tmp_path):
    pruss.run(100_000)
    counts = [f"DA:{line},{int(line != 10)}" for line in range(4, 12)]
    assert format_lcov(core.debug_info, core.executed_pcs, [tmp_path]).splitlines() == [
        *("TN:", f"SF:{tmp_path / 'program.S'}", *counts, "LF:8", "LH:7", "end_of_record")
    ]
