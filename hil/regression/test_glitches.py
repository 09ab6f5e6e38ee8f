"""Spikes, dips and copies of the trigger on the echo pin, which must not change a reading."""

import pytest

from hal import DEADLINE_US, SHORTEST_ECHO_US
from hal.glitches import Glitch
from hil.bench import DEFAULT_ECHO_DELAY_US, Bench
from hil.pru import CYCLES_PER_US
from hil.regression.checks import (
    check_reading,
    fail_test,
    parametrize_sonars,
    report_firmware_failure,
    require_sonar,
)
from hil.regression.firmware_rig import DEFAULT_CHANNELS, FirmwareRig, Pulse, read_emulated_firmware

MAX_GLITCH_US = 4.99
_ECHO = Pulse(DEFAULT_ECHO_DELAY_US, 5822)  # 1 m
_FALL_US = _ECHO.delay_us + _ECHO.width_us
_MIN_GAP_US = 5.4  # between a glitch and an edge that it must not move
_TRIGGER_BIT, _ECHO_BIT = DEFAULT_CHANNELS[0]
_GLITCHES_BY_DESCRIPTION = {
    "a copy of the trigger": [Glitch(2, 12)],
    "a 1 µs spike before the echo": [Glitch(188, 1)],
    "a 1 µs dip during the echo": [Glitch(1988, 1)],
    "bursts of 4 µs spikes and dips": [
        Glitch(start_us + 6 * index, 4) for start_us in (300, 3000) for index in range(7)
    ],
}


@parametrize_sonars
def test_glitches_do_not_change_reading(bench: Bench, sonar: str) -> None:
    sonar = require_sonar(bench, sonar)
    for description, glitches in _GLITCHES_BY_DESCRIPTION.items():
        context = f"with {description} (the echo pin needs a glitch filter)"
        bench.play(sonar, _ECHO.width_us, glitches=glitches)
        with report_firmware_failure(bench, context):
            check_reading(bench, bench.ping(sonar), round(_ECHO.width_us), context=context)


def test_isolated_glitches_are_ignored_for_each_status(bench: Bench) -> None:
    rig = _start_rig(bench)
    for pulse in (_ECHO, Pulse(12_000, SHORTEST_ECHO_US), Pulse(450, 38_000), Pulse()):
        end_us = pulse.delay_us + pulse.width_us
        for width_us in (0.1, 1, MAX_GLITCH_US):
            for offset_us in (-_MIN_GAP_US - width_us, _MIN_GAP_US):
                start_times_us = {pulse.delay_us + offset_us, end_us + offset_us, rig.random.uniform(30, 400)}
                start_times_us.add(DEADLINE_US - rig.random.uniform(0, width_us))
                glitches = tuple(Glitch(start_us, width_us) for start_us in sorted(start_times_us))
                rig.ping_channel(0, pulse._replace(glitches=glitches))


def test_timer_wrap_during_glitch(bench: Bench) -> None:
    rig, pulse = _start_rig(bench), Pulse(100, 200, glitches=(Glitch(200, 4),))
    rig.ping_channel(0, pulse)
    for lead_time_us in range(210, 230):
        rig.set_time_to_boundary(2**32, 1000 * lead_time_us)
        rig.ping_channel(0, pulse)


def test_glitches_next_to_edge_move_it_by_at_most_their_duration(bench: Bench) -> None:
    rig = _start_rig(bench)
    for edge_us in (_ECHO.delay_us, _FALL_US):
        for glitch_count, width_us, gap_us in ((1, 1, 2), (1, MAX_GLITCH_US, 0.5), (12, 0.5, 4), (3, 3.5, 4)):
            offsets_us = [gap_us + index * (gap_us + width_us) for index in range(glitch_count)]
            for glitches in (
                tuple(Glitch(edge_us + offset_us, width_us) for offset_us in offsets_us),
                tuple(Glitch(edge_us - offset_us - width_us, width_us) for offset_us in offsets_us),
            ):
                tolerance_us = glitch_count * width_us + 1
                rig.ping_channel(0, _ECHO._replace(glitches=glitches, tolerance_us=tolerance_us))


def test_long_bounce_does_not_move_edge(bench: Bench) -> None:
    rig = _start_rig(bench)
    for edge_us in (_ECHO.delay_us, _FALL_US):
        for glitch_count, width_us, gap_us in ((4, 3, 3), (15, 1, 4), (15, 4, 1)):
            glitches = (
                Glitch(edge_us + gap_us + index * (gap_us + width_us), width_us)
                for index in range(glitch_count)
            )
            rig.ping_channel(0, _ECHO._replace(glitches=tuple(glitches)))


@pytest.mark.parametrize("lag_us", [1, 30])
def test_copy_of_trigger_is_ignored(bench: Bench, lag_us: int) -> None:
    def copy_edge(cycle: int, level: bool) -> None:
        rig.core.set_input(_ECHO_BIT, level, cycle + (lag_us + 30 * (not level)) * CYCLES_PER_US)

    rig = _start_rig(bench)
    rig.pruss.add_edge_callback(f"pru0.r30.{_TRIGGER_BIT}", copy_edge)
    for pulse in (_ECHO, Pulse(), Pulse(12_000, SHORTEST_ECHO_US)):
        rig.ping_channel(0, pulse)
    rig.ping_channel(0, Pulse(450, 55))  # within 1 cm


@pytest.mark.parametrize("pulse", [_ECHO, Pulse(is_busy=True)], ids=["low", "busy"])
def test_glitches_before_trigger_do_not_change_busy_status(bench: Bench, pulse: Pulse) -> None:
    rig = _start_rig(bench)
    for start_us, glitch_count in ((0.01, 1), (0.4, 1), (3, 1), (0.01, 20), (2, 30)):
        _schedule_burst(rig, not pulse.is_busy, start_us, glitch_count)
        rig.ping_channel(0, pulse)
        rig.check_idle(1)


def test_oscillating_pin_times_out(bench: Bench) -> None:
    rig = _start_rig(bench)
    for lead_time_us in (20, 22, 24, 26):
        glitches = tuple(Glitch(DEADLINE_US - lead_time_us + 8 * index, 4) for index in range(70))
        for pulse in (Pulse(450, 38_000), Pulse()):
            rig.ping_channel(0, pulse._replace(glitches=glitches))
    for start_us in (0.01, 3):
        request_cycle = rig.pruss.cycles
        _schedule_burst(rig, True, start_us, 80)
        rig.ping_channel(0, Pulse(is_busy=True), is_initially_high=False)
        if (delay_us := (rig.last_trigger_cycles[0] - request_cycle) / CYCLES_PER_US) > 215:
            fail_test(
                f"an oscillating echo pin delays the trigger by {delay_us:.0f} µs, where 215 are allowed"
            )
        rig.check_idle(1)


def _start_rig(bench: Bench) -> FirmwareRig:
    return FirmwareRig(read_emulated_firmware(bench), bench.seed)


def _schedule_burst(rig: FirmwareRig, level: bool, start_us: float, glitch_count: int) -> None:
    """From `start_us` after the current cycle, set the echo pin to `level` for 4 µs of every 5."""
    for index in range(glitch_count):
        cycle = rig.pruss.cycles + round((start_us + 5 * index) * CYCLES_PER_US)
        rig.core.set_input(_ECHO_BIT, level, cycle)
        rig.core.set_input(_ECHO_BIT, not level, cycle + 4 * CYCLES_PER_US)
