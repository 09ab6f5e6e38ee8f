"""The servos' pulse widths, read back from the kernel's PWM."""

import time

import pytest

from firmware.drivers.servos import get_command_timeout
from hil.bench import Bench
from hil.regression.checks import fail_test


@pytest.mark.parametrize(("left", "right"), [(0, 0), (1, 1), (-1, -1), (0.5, -0.25), (0.001, 0)])
def test_wheel_command_sets_pulse_widths(bench: Bench, left: float, right: float) -> None:
    servos = {"left": (bench.car.left_servo, left), "right": (bench.car.right_servo, right)}
    for (name, (servo, command)), width_us in zip(servos.items(), bench.drive(left, right), strict=True):
        expected_us = servo.neutral_us + servo.span_us * command * (-1 if servo.reversed else 1)
        if abs(width_us - expected_us) > 0.001:
            fail_test(f"a command of {command} gave the {name} servo {width_us} µs, not {expected_us:g} µs")


def test_wheels_stop_after_command_timeout(bench: Bench) -> None:
    neutral_us = bench.drive(0, 0)
    if bench.drive(1, -1) == neutral_us:
        fail_test("the wheels never started")
    time.sleep(wait_time := 3 * get_command_timeout(bench.car))
    if (pulses_us := bench.pulses()) != neutral_us:
        fail_test(
            f"after {wait_time:g} s without a command "
            f"the pulses are still {pulses_us} µs, not {neutral_us} µs"
        )
