"""Each echo fault's status, its effect on the other sonars, and the recovery from it."""

from typing import NamedTuple

import pytest

from firmware.drivers.stimulus import INFINITE_WIDTH_US
from hal import LONGEST_ECHO_US
from hil.bench import DEFAULT_ECHO_DELAY_US, Bench
from hil.regression.checks import (
    check_ping_schedule,
    check_reading,
    fail_test,
    measure_pulse,
    parametrize_sonars,
    report_firmware_failure,
    require_sonar,
)


class EchoFault(NamedTuple):
    expected_status: str
    fix_hint: str
    width_us: int
    delay_us: int = DEFAULT_ECHO_DELAY_US
    is_after_deadline: bool = False  # whether `delay_us` is from the car's deadline
    busy: bool = False

    def inject_into(self, bench: Bench, sonar: str) -> None:
        delay_us = self.delay_us + bench.car.deadline_us * self.is_after_deadline
        bench.play(sonar, self.width_us, delay_us, self.busy)


ECHO_FAULTS = {
    "never rises": EchoFault("no_response", "the wait for its rise needs a time-out", 0),
    "never falls": EchoFault("no_echo", "the wait for its fall needs a time-out", INFINITE_WIDTH_US),
    "is already high": EchoFault("busy", "the pin must be read before the trigger", 0, busy=True),
    "lasts 38 ms": EchoFault("no_echo", "the wait for its fall must end within the slot", 38_000),
    "is from beyond 4 m": EchoFault("no_echo", "the range limit is wrong", LONGEST_ECHO_US + 1),
    "rises after the slot": EchoFault(
        "no_response", "the wait for its rise must end within the slot", 500, 300, is_after_deadline=True
    ),
}
parametrize_faults = pytest.mark.parametrize(
    "fault_name", ECHO_FAULTS, ids=lambda name: name.replace(" ", "_")
)


@parametrize_sonars
@parametrize_faults
def test_echo_fault_status_and_recovery(bench: Bench, sonar: str, fault_name: str) -> None:
    sonar = require_sonar(bench, sonar)
    expected_status, fix_hint = ECHO_FAULTS[fault_name][:2]
    context = f"when the echo of {sonar} {fault_name} ({fix_hint})"
    ECHO_FAULTS[fault_name].inject_into(bench, sonar)
    with report_firmware_failure(bench, context):
        if (actual_status := bench.ping(sonar).status) != expected_status:
            fail_test(f"{context}, the status is {actual_status}, not {expected_status}")
    measure_pulse(bench, sonar, 3000, context=f"recovering from an echo that {fault_name}")


@parametrize_faults
def test_echo_fault_does_not_affect_other_sonars(bench: Bench, fault_name: str) -> None:
    faulty_sonar, *other_sonars = bench.car.sonars
    context = f"when the echo of {faulty_sonar} {fault_name}"
    ECHO_FAULTS[fault_name].inject_into(bench, faulty_sonar)
    for sonar in other_sonars:
        bench.play(sonar, 4000)
    with report_firmware_failure(bench, f"running freely, {context}"):
        pings = bench.run_freely(2 * len(bench.car.ping_order))
    check_ping_schedule(bench, pings, context)
    for echo, _ in pings:
        if bench.channels[echo.sonar].name in other_sonars:
            check_reading(bench, echo, 4000, context=context)
