"""Checks that the regression tests share. Each failure message names the likely cause."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import NoReturn

import pytest

from firmware.drivers.sonars import Echo
from firmware.drivers.stimulus import Trigger
from hal import SONARS
from hal.errors import BenchError, FirmwareError
from hil.bench import DEFAULT_ECHO_DELAY_US, Bench
from hil.wiring_diagnostics import diagnose_echo, diagnose_trigger

TIMER_PERIOD_NS = 2**32
_SLOT_TOLERANCE_US = 20

parametrize_sonars = pytest.mark.sonarbench_each_sonar


def fail_test(message: str) -> NoReturn:
    raise pytest.fail.Exception(message, pytrace=False) from None


def require_sonar(bench: Bench, sonar: str) -> str:
    """Return `sonar`, or the sonar that has its channel: tests are collected before the board is known."""
    if sonar in bench.car.sonars:
        return sonar
    if (name := bench.channels[SONARS.index(sonar)].name) not in bench.car.sonars:
        pytest.skip(f"the bench is wired for a car with no {sonar} sonar")
    return name


def limit_width_us(bench: Bench, width_us: int, delay_us: int) -> int:
    """Return `width_us`, shortened if the car's tick ends the measurement first."""
    return min(width_us, bench.car.deadline_us - delay_us - 500)


@contextmanager
def report_firmware_failure(bench: Bench, context: str) -> Iterator[None]:
    """Convert a `FirmwareError` to a test failure whose message starts with `context`."""
    try:
        yield
    except FirmwareError as error:
        hint = ""
        with suppress(BenchError):
            hint = _get_timer_wrap_hint(bench, max(trigger.time_ns for trigger in bench.triggers().values()))
            if "missed heartbeats on PRU1" in bench.get_error_counts():
                hint = "; the PRUs' timer isn't running"  # the only resource that both cores depend on
        fail_test(f"{context}: {error}{hint}")


def check_reading(
    bench: Bench, echo: Echo, width_us: int, delay_us: int = DEFAULT_ECHO_DELAY_US, context: str = ""
) -> None:
    """Fail the test unless `echo` has status "ok" and exactly `width_us` and `delay_us`."""
    sonar, (_, measured_delay_us, measured_width_us) = bench.channels[echo.sonar].name, echo.ping
    if (echo.status, measured_delay_us, measured_width_us) == ("ok", delay_us, width_us):
        return
    if echo.status != "ok":
        message = f"{sonar} reported {echo.status} for a pulse of {width_us} µs"
    elif measured_width_us != width_us:
        error_us = measured_width_us - width_us
        error_description = (
            "a rounding error" if abs(error_us) == 1 else f"a timing error of {error_us / width_us:+.2%}"
        )
        message = f"{sonar} read a pulse of {width_us} µs as {measured_width_us} µs: {error_description}"
    else:
        message = f"{sonar} read a delay of {delay_us} µs as {measured_delay_us} µs"
    with suppress(BenchError):
        if wiring_problem := diagnose_trigger(bench, sonar) or diagnose_echo(bench, sonar):
            message = f"{wiring_problem}, so {message}"
    fail_test(", ".join(filter(None, [context, message])) + _get_timer_wrap_hint(bench, echo.time_ns))


def measure_pulse(
    bench: Bench, sonar: str, width_us: int, delay_us: int = DEFAULT_ECHO_DELAY_US, context: str = ""
) -> Echo:
    bench.play(sonar, width_us, delay_us)
    with report_firmware_failure(bench, context or f"pinging {sonar}, with an echo of {width_us} µs"):
        echo = bench.ping(sonar)
    check_reading(bench, echo, width_us, delay_us, context)
    return echo


def check_ping_schedule(bench: Bench, pings: list[tuple[Echo, Trigger]], context: str) -> None:
    """Fail the test unless `pings` follow the car's ping order, with triggers one slot apart."""
    names = [channel.name for channel in bench.channels]
    ping_numbers = [echo.number - pings[0][0].number for echo, _ in pings]
    if ping_numbers != list(range(len(pings))):
        fail_test(
            f"{context}, the sonars aren't pinged in order ({', '.join(bench.car.ping_order)}): "
            f"the ping numbers were {ping_numbers}"
        )
    installed_pings = [(echo, trigger) for echo, trigger in pings if names[echo.sonar] in bench.car.sonars]
    for (previous_echo, previous_trigger), (next_echo, next_trigger) in pairwise(installed_pings):
        gap_us = (next_trigger.time_ns - previous_trigger.time_ns) % TIMER_PERIOD_NS / 1000
        expected_gap_us = (next_echo.number - previous_echo.number) * bench.car.tick_us
        if abs(gap_us - expected_gap_us) > _SLOT_TOLERANCE_US:
            fail_test(
                f"{context}, the spacing is wrong: {names[next_echo.sonar]} was triggered "
                f"{gap_us / 1000:.3f} ms after {names[previous_echo.sonar]}, "
                f"not {expected_gap_us / 1000:g} ms" + _get_timer_wrap_hint(bench, previous_trigger.time_ns)
            )


def _get_timer_wrap_hint(bench: Bench, time_ns: int) -> str:
    """Return a message suffix if `time_ns` is within two ticks of the wrap, which any test may hit."""
    return "; the timer was about to wrap" if TIMER_PERIOD_NS - time_ns < 2000 * bench.car.tick_us else ""
