"""Each channel's accuracy over the whole range, and its isolation from the other channels."""

import pytest

from hal import LONGEST_ECHO_US, SHORTEST_ECHO_US
from hil.bench import Bench
from hil.regression.checks import (
    fail_test,
    limit_width_us,
    measure_pulse,
    parametrize_sonars,
    report_firmware_failure,
    require_sonar,
)
from hil.wiring_diagnostics import diagnose_echo, diagnose_trigger

# Longest first, because a scale error is largest there. Then each power of two and its predecessor.
WIDTHS_US = [
    *range(LONGEST_ECHO_US, SHORTEST_ECHO_US, -997),
    *(2**power + offset for power in range(7, 15) for offset in (-1, 0)),
    SHORTEST_ECHO_US,
]


@parametrize_sonars
def test_echo_width_is_exact_over_full_range(bench: Bench, sonar: str) -> None:
    sonar = require_sonar(bench, sonar)
    for width_us in WIDTHS_US:
        measure_pulse(bench, sonar, width_us)


@pytest.mark.parametrize("delay_us", [100, 2300, 6000, 12_000])
def test_echo_width_is_independent_of_delay(bench: Bench, delay_us: int) -> None:
    width_us = limit_width_us(bench, 23_000, delay_us)
    for sonar in bench.car.sonars:
        measure_pulse(bench, sonar, width_us, delay_us, f"with an echo that rises after {delay_us} µs")


@parametrize_sonars
def test_channel_is_isolated(bench: Bench, sonar: str) -> None:
    sonar = require_sonar(bench, sonar)
    measure_pulse(bench, sonar, 5000)
    with report_firmware_failure(
        bench, f"when the echo of {sonar} never rises (the wait for its rise needs a time-out)"
    ):
        if problem := diagnose_trigger(bench, sonar) or diagnose_echo(bench, sonar):
            fail_test(problem)
    for other_sonar in bench.car.sonars:
        bench.play(other_sonar, 0, busy=other_sonar != sonar)
    measure_pulse(bench, sonar, 5000, context="with the other echo pins high")
