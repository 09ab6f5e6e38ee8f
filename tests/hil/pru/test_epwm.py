"""The emulated ePWM, programmed by firmware and by the model of Linux's driver."""

import random

import pytest

from hil.pru import CYCLES_PER_US, PruFault, Pruss
from hil.pru.devices import epwm
from hil.virtual.beaglebone.pwm import KernelPwmDriver, PwmState

CYCLES_PER_MS = 1000 * CYCLES_PER_US
OPEN_OCP_PORT = "lbco &r0, 4, 4, 4; clr r0, r0, 4; sbco &r0, 4, 4, 4"


def start_pwm(pruss):
    driver = KernelPwmDriver(pruss.pwm)
    for channel, width_ns in enumerate((1_500_000, 1_700_000)):
        driver.apply_state(channel, PwmState(20_000_000, width_ns, 1))
    return driver


def format_store(offset, value):
    return f"ldi r1, {offset}; ldi r2, {value}; sbco &r2, 19, r1, 2"


def test_kernel_settings_give_50_hz_in_steps_of_320_ns():
    start_pwm(pruss := Pruss())
    offsets = epwm.TBCTL, epwm.TBPRD, epwm.CMPA, epwm.AQCTLA, epwm.AQCTLB, epwm.AQCSFRC
    assert [pruss.pwm.read_halfword(offset) for offset in offsets] == [0xA00, 62_500, 4687, 0x1A, 0x10A, 0]
    pruss.idle(70 * CYCLES_PER_MS)
    assert pruss.pwm.get_pulse_widths_ns() == (4688 * 320, 5313 * 320)
    rise_cycles = [cycle for cycle, channel, level in pruss.pwm.output_edges if level and channel == 0]
    assert 5 * (rise_cycles[3] - rise_cycles[2]) == 62_501 * 320


def test_new_width_takes_effect_in_next_period():
    driver = start_pwm(pruss := Pruss())
    pruss.idle(21 * CYCLES_PER_MS)
    driver.apply_state(0, PwmState(20_000_000, 320_000, 1))
    pruss.idle(10 * CYCLES_PER_MS)
    assert pruss.pwm.get_pulse_widths_ns()[0] == 1_500_160
    pruss.idle(20 * CYCLES_PER_MS)
    assert pruss.pwm.get_pulse_widths_ns()[0] == 320_320


def test_disabling_truncates_pulse_of_that_channel():
    driver = start_pwm(pruss := Pruss())
    pruss.idle(21 * CYCLES_PER_MS)
    driver.apply_state(0, PwmState(20_000_000, 1_500_000, 0))
    pruss.idle(10 * CYCLES_PER_MS)
    assert pruss.pwm.get_pulse_widths_ns() == (pytest.approx(1_000_000, abs=640), 1_700_160)
    pruss.idle(40 * CYCLES_PER_MS)
    assert pruss.pwm.get_pulse_widths_ns() == (0, 1_700_160)


def test_wired_pin_has_same_edges_as_unobserved_pin():
    def run_random_settings(pruss):
        driver, rng = start_pwm(pruss), random.Random(0)
        for _ in range(100):
            pruss.idle(rng.randrange(30 * CYCLES_PER_MS))
            width_ns = rng.choice([0, 1_000_000, 2_000_000, 20_000_000])
            driver.apply_state(rng.randrange(2), PwmState(20_000_000, width_ns, rng.random() < 0.8))
        return pruss.pwm.output_edges

    (wired_pruss := Pruss()).wire("epwm1.b", "pru1.r31.1")
    edges = run_random_settings(wired_pruss)
    assert len(edges) > 100 and edges == run_random_settings(Pruss())
    assert wired_pruss.cores[1].input_edges == [edge for edge in edges if edge[1] == 1]


@pytest.mark.parametrize(
    "stores", [[(epwm.AQCSFRC, 5)], [(epwm.TZCTL, 0xA), (epwm.TZFRC, 4)]], ids=["force", "trip"]
)
def test_firmware_can_force_outputs_low(pruss, run_programs, stores):
    start_pwm(pruss)
    pruss.idle(30 * CYCLES_PER_MS)
    run_programs("; ".join([OPEN_OCP_PORT, *(format_store(*store) for store in stores)]))
    pruss.idle(50 * CYCLES_PER_MS)
    assert pruss.pwm.get_pulse_widths_ns() == (0, 0)


def test_firmware_can_enable_clock_and_read_counter(pruss, run_programs):
    pruss.pwm.set_clocks(time_base=True)
    enable_clock = "ldi32 r1, 0x44e000cc; lbbo &r5, r1, 0, 4; ldi r2, 2; sbbo &r2, r1, 0, 4"
    stores = format_store(epwm.TBCTL, 8), format_store(epwm.TBPRD, 60_000)
    read_twice = f"ldi r1, {epwm.TBCNT}; lbco &r3, 19, r1, 2; lbco &r4, 19, r1, 2"
    registers = run_programs("; ".join([OPEN_OCP_PORT, enable_clock, *stores, read_twice])).registers
    assert (registers[5], registers[4] - registers[3]) == (0x30000, 19)  # a load takes 38 cycles


@pytest.mark.parametrize(
    ("is_clocked", "store", "message"),
    [
        (False, (epwm.CMPA, 1), "PWMSS1, whose clock is disabled"),
        (True, (epwm.TBCTL, 2), r"isn't emulated \(PWMSS1.TBCTL\)"),
        (True, (epwm.TZFLG, 4), r"read-only register \(PWMSS1.TZFLG\)"),
    ],
)
def test_invalid_access_stops_core(pruss, run_programs, is_clocked, store, message):
    pruss.pwm.set_clocks(module=is_clocked)
    with pytest.raises(PruFault, match=message):
        run_programs(f"{OPEN_OCP_PORT}; {format_store(*store)}")
