"""eCAP, the UART, the mailbox and the configuration registers."""

import re
import struct

import pytest

from hal.errors import BadInput
from hil.pru import PruFault, Pruss

# 115,385 baud and 8N1, with FIFOs. A character takes 10 × 16 × 104 clocks of 192 MHz.
START_UART = (
    "ldi r1, 104; sbco &r1, 7, 0x20, 4; ldi r1, 3; sbco &r1, 7, 0x0c, 4; ldi r1, 7; sbco &r1, 7, 8, 4;"
    "ldi r1, 0x6001; sbco &r1, 7, 0x30, 4"
)
CHARACTER_CYCLES = 17_333


def read_word(pruss, address):
    return int.from_bytes(pruss.cores[0].read(address, 4), "little")


def write_words(pruss, words):
    for address, word in words.items():
        pruss.cores[0].write(address, struct.pack("<I", word))


def test_ecap_captures_pulse_width_and_raises_event(run_programs, pruss):
    for cycle, level in ((1000, True), (117_000, False), (200_000, True)):
        pruss.ecap.set_input(level, at=cycle)
    # The rising edge resets the counter, and the falling edge ends the one-shot sequence.
    core = run_programs(
        "ldi r1, 4; sbco &r1, 3, 0x2c, 2; ldi32 r1, 0x001b0106; sbco &r1, 3, 0x28, 4;"
        "1: lbco &r3, 3, 0x2e, 2; qbbc 1b, r3, 2; lbco &r4, 3, 0x0c, 4; sbco &r3, 3, 0x30, 2"
    )
    pruss.idle(200_000)
    assert core.registers[3:5] == [7, 116_000]
    assert pruss.events == [(117_001, 15)]
    assert read_word(pruss, 0x3002C) == 4


def test_ecap_pwm_loads_shadow_registers_at_period_end():
    pruss = Pruss()
    write_words(pruss, {0x30028: 0x02000000, 0x30008: 999, 0x3000C: 100})
    write_words(pruss, {0x30028: 0x02100000, 0x30014: 300})
    pruss.idle(2000)
    assert [(cycle, level) for cycle, _, level in pruss.ecap.output_edges] == [
        *((0, True), (100, False), (1000, True), (1300, False), (2000, True))
    ]


def test_ecap_counter_wraps_and_sets_overflow_flag():
    pruss = Pruss()
    write_words(pruss, {0x30000: 2**32 - 10, 0x30028: 0x00100000})
    pruss.idle(25)
    assert (read_word(pruss, 0x30000), read_word(pruss, 0x3002C) >> 16) == (15, 0x20)


def test_uart_echoes_host_bytes_at_baud_rate(run_programs, pruss):
    pruss.uart.send(b"hal")
    core = run_programs(
        f"{START_UART}; ldi r5, 3; 1: lbco &r1, 7, 0x14, 4; qbbc 1b, r1, 0; lbco &r2, 7, 0, 1; add r2, r2, 1;"
        "sbco &r2, 7, 0, 1; sub r5, r5, 1; qbne 1b, r5, 0; 2: lbco &r1, 7, 0x14, 4; qbbc 2b, r1, 6"
    )
    assert (pruss.uart.receive(), pruss.uart.receive()) == (b"ibm", b"")
    assert core.cycles == pytest.approx(4 * CHARACTER_CYCLES, abs=100)


def test_uart_loopback_raises_interrupt(run_programs, pruss):
    core = run_programs(
        f"{START_UART}; ldi r1, 0x10; sbco &r1, 7, 0x10, 4; ldi r1, 1; sbco &r1, 7, 4, 4; ldi r1, 42;"
        "sbco &r1, 7, 0, 4; 1: lbco &r3, 7, 8, 4; qbbs 1b, r3, 0; lbco &r4, 7, 0, 4; lbco &r5, 7, 8, 4"
    )
    assert core.registers[3:6] == [0xC4, 42, 0xC1]
    assert ([event for _, event in pruss.events], pruss.uart.receive()) == ([6], b"")


def test_uart_overrun_flag_clears_on_load_but_not_on_host_read(run_programs, pruss):
    run_programs(START_UART)
    pruss.uart.send(bytes(17))
    pruss.idle(18 * CHARACTER_CYCLES)
    assert read_word(pruss, 0x28014) == 0x63
    assert run_programs("lbco &r3, 7, 0x14, 4; lbco &r4, 7, 0x14, 4").registers[3:5] == [0x63, 0x61]


def test_uart_write_to_full_fifo_faults(assemble_elf, pruss):
    pruss.cores[0].load(assemble_elf(f"{START_UART}; 1: sbco &r2, 7, 0, 1; add r2, r2, 1; qba 1b"))
    with pytest.raises(PruFault, match="FIFO is full"):
        pruss.run(1000)
    assert pruss.cores[0].registers[2] == 17


def test_mailbox_queues_messages_and_raises_event(run_programs, pruss):
    pruss.enable_ocp_port()
    core = run_programs(
        "ldi32 r2, 0x480c8118; ldi r1, 1; sbbo &r1, r2, 0, 4; ldi r1, 7; sbco &r1, 22, 0x40, 4; ldi r1, 8;"
        "sbco &r1, 22, 0x40, 4; lbco &r3, 22, 0xc0, 4; lbco &r4, 22, 0x40, 4; lbco &r5, 22, 0x40, 4;"
        "lbco &r6, 22, 0xc0, 4"
    )
    assert (core.registers[3:7], [event for _, event in pruss.events]) == ([2, 7, 8, 0], [60])


@pytest.mark.parametrize(
    ("address", "value", "name"),
    [
        (0x20004, 4, "INTC.CR"),
        (0x20020, 64, "INTC.SISR"),
        (0x20080, 0, "INTC.GPIR"),
        (0x20D00, 0, "INTC.SIPR0"),
        (0x22000, 0x103, "PRU0_CTRL.CONTROL"),
        (0x24004, 0, "PRU1_CTRL.STATUS"),
        (0x26000, 0, "CFG.REVID"),
        (0x26010, 0, "CFG.CGR"),
        (0x26028, 1, "CFG.PMAO"),
        (0x28000, 65, "UART.RBR/THR"),
        (0x28014, 0, "UART.LSR"),
        (0x2E008, 1, "IEP.COMPEN"),
        (0x2E310, 1, "IEP.DIGIO_DATA_OUT"),
        (0x30028, 0x200, "ECAP.ECCTL1/ECCTL2"),
        (0x44E000AC, 0, "PRCM.CM_PER_GPIO1_CLKCTRL"),
        (0x44E10830, 7, "CONTROL_MODULE.conf_830"),
        (0x4804C138, 0, "GPIO1.DATAIN"),
        (0x481AC150, 1, "GPIO2.DEBOUNCENABLE"),
        (0x48040038, 1, "DMTIMER2+0x38"),
    ],
)
def test_write_without_emulated_effect_faults_with_register_name(address, value, name):
    pruss = Pruss()
    pruss.enable_ocp_port()
    core = pruss.cores[0]
    core.set_register(1, value)
    core.set_register(2, address)
    core.load(bytes.fromhex("812200e1"))  # sbbo &r1, r2, 0, 4
    with pytest.raises(PruFault, match=re.escape(f"({name})")):
        pruss.run(100)
    assert (core.halted, core.pc) == (True, 0)
    with pytest.raises(BadInput, match=re.escape(f"({name})")):
        write_words(pruss, {address: value})


def test_configuration_writes_have_documented_effect():
    pruss = Pruss()
    pruss.control_module.set_pad(0x30, 7)
    write_words(
        pruss, {0x44E10830: 7, 0x44E000AC: 0x40002, 0x26004: 0xFFFFFFEA, 0x4804C134: 0, 0x4804C13C: 1}
    )
    write_words(pruss, {0x4804C010: 2})  # a soft reset
    expected_words = {0x44E10830: 7, 0x44E000AC: 0x40002, 0x26004: 0x0A, 0x4804C134: 2**32 - 1, 0x4804C13C: 0}
    assert {address: read_word(pruss, address) for address in expected_words} == expected_words
