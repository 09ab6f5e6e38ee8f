"""The GPIO banks and external memory, through the OCP port."""

import pytest

from hal.errors import BadInput
from hil.pru import CYCLES_PER_US, PruFault, Pruss

ENABLE_OCP = "lbco &r1, 4, 4, 4; clr r1, r1, 4; sbco &r1, 4, 4, 4"
BANK_ADDRESSES = (0x44E07000, 0x4804C000, 0x481AC000, 0x481AE000)
# Triggers on GPIO1's bit 12, and counts the iterations, of 189 cycles, in which bit 13 is high.
SONAR_PROGRAM = (
    f"{ENABLE_OCP}; ldi32 r2, 0x4804c100; ldi r3, 1 << 12; not r1, r3; sbbo &r1, r2, 0x34, 4;"
    "sbbo &r3, r2, 0x94, 4; ldi r1, 1000; 1: sub r1, r1, 1; qbne 1b, r1, 0; sbbo &r3, r2, 0x90, 4;"
    "2: lbbo &r1, r2, 0x38, 4; qbbc 2b, r1, 13; ldi r4, 0;"
    "3: ldi r1, 76; 4: sub r1, r1, 1; qbne 4b, r1, 0; add r4, r4, 1;"
    "lbbo &r1, r2, 0x38, 4; qbbs 3b, r1, 13; halt"
)


@pytest.mark.parametrize("bank", range(4))
def test_gpio_drives_only_outputs_and_reads_pins(run_programs, pruss, bank):
    for bit in (0, 31):
        pruss.gpio[bank].set_input(bit, True)
    core = run_programs(
        f"{ENABLE_OCP}; ldi32 r2, {BANK_ADDRESSES[bank] + 0x100}; ldi r1, 6; sbbo &r1, r2, 0x94, 4;"
        "ldi r1, 0xfc; sbbo &r1, r2, 0x34, 1; lbbo &r3, r2, 0x34, 12; ldi r1, 2; sbbo &r1, r2, 0x90, 4;"
        "ldi r1, 1; sbbo &r1, r2, 0x3c, 4"
    )
    assert core.registers[3:6] == [0xFFFFFFFC, 0x80000002, 6]
    assert [edge[1:] for edge in pruss.gpio[bank].output_edges] == [(1, True), (1, False), (0, True)]
    assert sum(bool(other_bank.output_edges) for other_bank in pruss.gpio) == 1


def test_load_cycles_include_interconnect_latency(assemble_elf):
    expected_cycles = {
        0x4804C138: 34,
        0x44E07138: 38,
        0x40300000: 27,
        0x80001000: 43,
        0x30000: 4,
        0x28014: 14,
    }
    image, cycles = assemble_elf("lbbo &r1, r2, 0, 4; halt"), {}
    for address in expected_cycles:
        pruss = Pruss()
        pruss.enable_ocp_port()
        pruss.cores[0].set_register(2, address)
        pruss.cores[0].load(image)
        pruss.run(1000)
        cycles[address] = pruss.cycles - 1
    assert cycles == expected_cycles


def test_edge_callback_answers_trigger_and_poll_loops_are_skipped(assemble_elf):
    pruss = Pruss()

    def answer_trigger(cycle, level):
        if not level:
            pruss.set_input("gpio1.13", True, at=cycle + 450 * CYCLES_PER_US)
            pruss.set_input("gpio1.13", False, at=cycle + 450 * CYCLES_PER_US + 189 * 20_000)

    pruss.add_edge_callback("gpio1.12", answer_trigger)
    (core := pruss.cores[0]).load(assemble_elf(SONAR_PROGRAM))
    pruss.run(10_000_000)
    assert core.halted
    assert core.registers[4] == 20_000
    assert core.skipped_cycles > 0.99 * core.cycles


def test_run_until_edge_returns_on_next_cycle(assemble_elf, pruss):
    pruss.cores[0].load(assemble_elf(SONAR_PROGRAM))
    for _ in range(2):
        assert pruss.run(10_000, until_edge="gpio1.12")
        assert pruss.cycles == pruss.gpio[1].output_edges[-1][0] + 1
    assert not pruss.run(10_000, until_edge=["gpio1.12", "pru0.r30.0"])


def test_wire_connects_gpio_and_core_pins(run_programs, pruss, tmp_path):
    pruss.wire(["pru0.r30.14", "gpio1.12"], "pru1.r31.0")
    pruss.wire("pru1.r30.8", "gpio1.13")
    core = run_programs(
        SONAR_PROGRAM,
        "wbs r31, 0; wbc r31, 0; ldi r30, 256; ldi r1, 1840; loop 1f, r1; nop; nop; 1: ldi r30, 0",
    )
    assert core.registers[4] == 20
    pruss.write_vcd(tmp_path / "pins.vcd", {"gpio1.13": "echo"})
    assert "gpio1.13 echo $end" in (vcd := (tmp_path / "pins.vcd").read_text())
    assert f"#{5 * pruss.gpio[1].output_edges[0][0]}\n1gpio1.12\n" in vcd


@pytest.mark.parametrize("address", [0x8000FFFE, 0x9FFFFFF8, 0x40300000])
def test_external_memory_is_shared_with_host(run_programs, pruss, address):
    pruss.cores[1].write(address, b"host")
    core = run_programs(f"{ENABLE_OCP}; ldi32 r2, {address}; lbbo &r3, r2, 0, 4; sbbo &r3, r2, 4, 4")
    assert core.read(address, 8) == b"hosthost"


def test_external_memory_faults_in_standby(assemble_elf, pruss):
    pruss.cores[0].write(0x80000000, b"host")
    pruss.cores[0].load(assemble_elf("lbco &r1, 31, 0, 4"))
    with pytest.raises(PruFault, match="clear STANDBY_INIT"):
        pruss.run(100)


def test_external_memory_faults_past_page_limit(assemble_elf):
    pruss = Pruss()
    source = f"{ENABLE_OCP}; ldi32 r2, 0x80000000; 1: lbbo &r1, r2, 0, 4; add r2.w2, r2.w2, 1; qba 1b"
    pruss.cores[0].load(assemble_elf(source))
    with pytest.raises(PruFault, match="0x82000000 exceeds the limit of 512 DDR pages"):
        pruss.run(1_000_000)


def test_pin_arguments_are_validated():
    pruss = Pruss()
    for invalid_call in (
        lambda: pruss.gpio[0].set_input(32, True),
        lambda: pruss.gpio[0].set_direction(-1, True),
        lambda: pruss.wire("gpio4.0", "gpio1.0"),
        lambda: pruss.wire("pru0.r31.0", "gpio1.0"),
        lambda: pruss.run(1, until_edge="P8_12"),
    ):
        with pytest.raises(BadInput):
            invalid_call()
