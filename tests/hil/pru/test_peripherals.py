"""Tests memory, timers, interrupts, the scratchpad and the pins with programs that use them."""

import pytest

COUNT_CYCLES = "ldi32 r20, 0x22000; lbbo &r21, r20, 0, 4; set r21, r21, 3; sbbo &r21, r20, 0, 4"
# Event 17 goes through channel 1 to host 1, which is bit 31 of R31.
ROUTE_EVENT = (
    "ldi32 r20, 0x20410; ldi r1, 0x100; sbbo &r1, r20, 0, 4; ldi32 r20, 0x20800; sbbo &r1, r20, 0, 4;"
    "ldi r1, 17; sbco &r1, 0, 0x28, 4; ldi r1, 1; sbco &r1, 0, 0x34, 4; sbco &r1, 0, 0x10, 4"
)


def read_word(core, address):
    return int.from_bytes(core.read(address, 4), "little")


def test_instruction_cycles_include_bus_latency(run_programs):
    def count_cycles(instruction):
        return run_programs(f"ldi r1, 0; ldi32 r2, 0x22000; ldi32 r3, 0x10000; {instruction}").cycles

    baseline_cycles = count_cycles("")
    expected_cycles = {
        "add r4, r4, 1": 1,
        "qba 1f; 1:": 1,
        "lbbo &r4, r1, 0, 4": 3,
        "lbbo &r4, r3, 0, 16": 6,
        "sbbo &r4, r3, 0, 4": 2,
        "lbco &r4, 4, 4, 4": 3,
        "lbbo &r4, r2, 12, 4": 4,
        "lbco &r4, 26, 12, 4": 12,
        "loop 1f, 10; add r4, r4, 1; add r4, r4, 1; 1:": 21,
    }
    assert {
        instruction: count_cycles(instruction) - baseline_cycles for instruction in expected_cycles
    } == expected_cycles


def test_address_map_swaps_data_ram_and_shares_shared_ram(run_programs, pruss):
    store_template = "ldi r1, {}; ldi r2, 0; sbbo &r1, r2, 0, 4; ldi32 r2, {}; sbbo &r1, r2, 0, 4"
    pru0 = run_programs(store_template.format(10, 0x10000), store_template.format(11, 0x4A310004))
    assert [read_word(core, address) for core in pruss.cores for address in (0, 0x2000)] == [10, 11, 11, 10]
    assert pru0.read(0x10000, 8) == bytes(pruss.shared_ram[:8]) == bytes([10, 0, 0, 0, 11, 0, 0, 0])


def test_load_copies_elf_data_without_clearing_ram(run_programs, pruss):
    pruss.cores[0].write(0x1000, b"kept")
    core = run_programs("ldi r1, answer; lbbo &r2, r1, 0, 4; halt; .data; answer: .4byte 42; .text")
    assert (core.registers[2], core.read(0x1000, 4)) == (42, b"kept")


def test_c28_defaults_to_zero_and_follows_pointer(run_programs):
    core = run_programs(
        "ldi r1, 7; sbco &r1, 28, 0x80, 4;"
        "ldi32 r2, 0x22028; ldi r3, 0x100; sbbo &r3, r2, 0, 4; ldi r1, 8; sbco &r1, 28, 0x80, 4"
    )
    assert (read_word(core, 0x80), read_word(core, 0x10080)) == (7, 8)


def test_cycle_counter_requires_enable_and_saturates(run_programs, pruss):
    delay_loop = "ldi r2, 500; 1: sub r2, r2, 1; qbne 1b, r2, 0"
    start_count = pruss.cores[0].cycle_count = 2**32 - 1500
    core = run_programs(
        f"{delay_loop}; ldi32 r20, 0x22000; lbbo &r3, r20, 12, 4; {COUNT_CYCLES};"
        f"lbbo &r4, r20, 12, 4; {delay_loop}; lbbo &r5, r20, 12, 4;"
        f"{delay_loop}; lbbo &r6, r20, 12, 4; lbbo &r7, r20, 0, 4"
    )
    disabled, before, after, saturated, control = core.registers[3:8]
    assert (disabled, after - before, saturated, control & 8) == (start_count, 4 + 1001, 0xFFFFFFFF, 0)


@pytest.mark.parametrize("value", [0, 0xFFFFFFFF])
def test_cycle_counter_write_clears_cycle_and_stall(run_programs, value):
    core = run_programs(
        f"{COUNT_CYCLES}; lbco &r1, 26, 12, 4; clr r21, r21, 3; sbbo &r21, r20, 0, 4; lbbo &r3, r20, 12, 8;"
        f"ldi32 r1, {value}; sbbo &r1, r20, 12, 4; lbbo &r5, r20, 12, 8"
    )
    assert all(core.registers[3:5])
    assert core.registers[5:7] == [0, 0]


def test_control_write_wakes_sleeping_core(run_programs, pruss):
    core = run_programs(
        "ldi32 r2, 0x24000; loop 1f, 100; nop; nop; 1: lbbo &r3, r2, 0, 4; clr r1, r3, 2; sbbo &r1, r2, 0, 4",
        "slp 0; set r30, r30, 1",
    )
    assert core.registers[3] & 4
    assert pruss.cores[1].output_edges == [(208, 1, True)]


def test_iep_counts_nanoseconds_and_wraps(run_programs, pruss):
    pruss.iep_count = 2**32 - 1000
    core = run_programs(
        "ldi r1, 0x551; sbco &r1, 26, 0, 4; lbco &r3, 26, 12, 4;"
        "ldi r2, 500; 1: sub r2, r2, 1; qbne 1b, r2, 0; lbco &r4, 26, 12, 4; lbco &r5, 26, 4, 4"
    )
    before, after, overflowed = core.registers[3:6]
    assert ((after - before) % 2**32, after < before, overflowed) == (5 * (12 + 1001), True, 1)


def test_iep_compare_reset_gives_constant_period(run_programs, pruss):
    run_programs(
        "ldi r1, 999; sbco &r1, 26, 0x48, 4; ldi r1, 3; sbco &r1, 26, 0x40, 4; ldi r1, 0x111;"
        "sbco &r1, 26, 0, 4; ldi r2, 4;"
        "1: lbco &r1, 26, 0x44, 4; qbbc 1b, r1, 0; sbco &r1, 26, 0x44, 4; sub r2, r2, 1; qbne 1b, r2, 0"
    )
    first_cycle = pruss.events[0][0]
    assert pruss.events == [(first_cycle + 1000 * index, 7) for index in range(4)]


def test_event_interrupts_other_core_until_cleared(run_programs, pruss):
    core = run_programs(
        f"{ROUTE_EVENT}; 1: qbbc 1b, r31, 31; set r30, r30, 0; lbco &r5, 0, 0x80, 4;"
        "ldi r1, 17; sbco &r1, 0, 0x24, 4; mov r6, r31",
        "ldi r31, 0x22; ldi r2, 5000; 1: sub r2, r2, 1; qbne 1b, r2, 0; ldi r31, 0x21",
    )
    assert pruss.events == [(0, 18), (10_002, 17)]
    assert core.output_edges == [(10_004, 0, True)]
    assert core.registers[5:7] == [17, 0]


def test_run_until_event_returns_at_event(assemble_elf, pruss):
    pruss.cores[0].load(
        assemble_elf("ldi r2, 100; 1: sub r2, r2, 1; qbne 1b, r2, 0; ldi r31, 0x24; 2: qba 2b")
    )
    assert (pruss.run(cycles=10_000, until_event=True), pruss.cycles) == (True, 202)
    assert (pruss.run(cycles=10_000, until_event=True), pruss.cycles) == (False, 10_202)


def test_sleep_wakes_only_on_enabled_pin(run_programs, pruss):
    pruss.cores[0].set_input(2, True, at=500)
    pruss.cores[0].set_input(3, True, at=1000)
    core = run_programs("ldi32 r2, 0x22008; ldi r1, 8; sbbo &r1, r2, 0, 4; slp 1; set r30, r30, 1")
    assert core.output_edges == [(1001, 1, True)]


def test_scratchpad_transfers_registers_between_cores(run_programs, pruss):
    run_programs("ldi r5, 55; ldi r6, 66; xout 11, &r5, 8", "nop; nop; nop; xin 10, &r5, 4; xin 11, &r6, 4")
    assert pruss.cores[1].registers[5:7] == [0, 66]


def test_scratchpad_shifts_by_r0_when_enabled(run_programs):
    core = run_programs(
        "ldi r5, 55; xout 10, &r5, 4; ldi r1, 2; sbco &r1, 4, 0x34, 4; ldi r0, 3; xin 10, &r2, 4"
    )
    assert core.registers[2] == 55


def test_multiplier_computes_product_and_accumulates(run_programs):
    operands = "ldi32 r28, 0xfedcba98; ldi32 r29, 0x12345678"
    product = 0xFEDCBA98 * 0x12345678
    low, high = run_programs(f"{operands}; nop; xin 0, &r26, 8").registers[26:28]
    assert high << 32 | low == product
    low, high = run_programs(
        f"{operands}; ldi r25, 1; xout 0, &r25, 1; xout 0, &r25, 1; xin 0, &r26, 8"
    ).registers[26:28]
    assert high << 32 | low == 2 * product


def test_wire_propagates_edge_to_other_core(run_programs, pruss):
    pruss.wire((0, 5), (1, 3))
    pruss.wire((1, 0), (0, 16))
    core = run_programs(
        "ldi r2, 1000; 1: sub r2, r2, 1; qbne 1b, r2, 0; set r30, r30, 5; wbs r31, 16; clr r30, r30, 5",
        "wbs r31, 3; set r30, r30, 0",
    )
    assert core.output_edges == [(2001, 5, True), (2004, 5, False)]
    assert pruss.cores[1].input_edges == [(2001, 3, True), (2004, 3, False)]
    assert core.input_edges == [(2002, 16, True)]


def test_counting_loop_measures_pulse_with_two_cycle_resolution(run_programs, pruss):
    pruss.cores[0].set_input(3, True, at=1000)
    pruss.cores[0].set_input(3, False, at=1000 + 200 * 2900)
    assert run_programs("ldi r3, 0; wbs r31, 3; 1: add r3, r3, 1; qbbs 1b, r31, 3").registers[3] == 100 * 2900


def test_write_vcd_records_edges_in_nanoseconds(run_programs, pruss, tmp_path):
    pruss.cores[0].set_input(3, True, at=1)
    run_programs("nop; nop; ldi r30, 0x21; ldi r30, 1")
    pruss.write_vcd(tmp_path / "pins.vcd", {"pru0.r30.5": "trigger $end", "pru1.r30.0": "idle"})
    header, changes = (tmp_path / "pins.vcd").read_text().split("$enddefinitions $end\n")
    names = dict(line.split()[3:5] for line in header.splitlines() if line.startswith("$var"))
    changes_by_signal = {name: [] for name in names.values()}
    for line in changes.split():
        if line.startswith("#"):
            time = int(line[1:])
        else:
            changes_by_signal[names[line[1:]]].append((time, int(line[0])))
    assert "$timescale 1 ns $end" in header
    assert changes_by_signal == {
        "pru0_r30_0": [(0, 0), (10, 1)],
        "trigger__end": [(0, 0), (10, 1), (15, 0)],
        "idle": [(0, 0)],
        "pru0_r31_3": [(0, 0), (5, 1)],
    }
