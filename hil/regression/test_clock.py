"""The width, order and spacing of the triggers, and the PRUs' timer."""

from collections.abc import Iterator

import pytest

from hil.bench import DEFAULT_ECHO_DELAY_US, Bench
from hil.regression.checks import (
    TIMER_PERIOD_NS,
    check_ping_schedule,
    check_reading,
    fail_test,
    limit_width_us,
    parametrize_sonars,
    report_firmware_failure,
    require_sonar,
)
from hil.wiring_diagnostics import diagnose_trigger

_MAX_ATTEMPTS = 4  # scheduling latency may make a ping miss the wrap


@parametrize_sonars
def test_trigger_is_single_10_to_100_us_pulse_on_correct_pin(bench: Bench, sonar: str) -> None:
    sonar = require_sonar(bench, sonar)
    bench.play(sonar, 1000)
    with report_firmware_failure(bench, f"pinging {sonar}"):
        if problem := diagnose_trigger(bench, sonar):
            fail_test(problem)
    if not 10 <= (width_us := bench.triggers()[sonar].width_ns / 1000) <= 100:
        fail_test(f"the trigger of {sonar} lasts {width_us:.1f} µs, where 10 to 100 are allowed")


@pytest.mark.parametrize("width_us", [200, 23_000])
def test_ping_order_and_spacing(bench: Bench, width_us: int) -> None:
    _play_on_all_sonars(bench, width_us)
    with report_firmware_failure(bench, "running freely, when each sonar in turn should be pinged"):
        pings = bench.run_freely(3 * len(bench.car.ping_order))
    check_ping_schedule(bench, pings, "running freely")
    for echo, _ in pings:
        if bench.channels[echo.sonar].name in bench.car.sonars:
            check_reading(bench, echo, width_us, context="running freely")


def test_timer_rate_matches_linux(bench: Bench) -> None:
    """Both PRUs read the same timer, so only an independent clock can detect a wrong rate."""
    sonar = _play_on_all_sonars(bench, 1000)
    start_time, first_echo = bench.ping_at(sonar, 0)
    end_time, second_echo = bench.ping_at(sonar, start_time + 3)
    trigger = bench.triggers()[sonar]
    half_period_ns = TIMER_PERIOD_NS // 2
    offset_ns = (second_echo.time_ns - trigger.time_ns + half_period_ns) % TIMER_PERIOD_NS - half_period_ns
    if abs(offset_ns) > 2000:
        fail_test(
            f"the record's time is {second_echo.time_ns} ns, but the trigger fell at {trigger.time_ns} ns"
        )
    rate_ratio = (second_echo.time_ns - first_echo.time_ns) % TIMER_PERIOD_NS / 1e9 / (end_time - start_time)
    if abs(rate_ratio - 1) > 0.004:
        fail_test(
            f"the PRUs' timer runs at {rate_ratio:.1%} of its proper rate, so every range is wrong: "
            "check its configuration"
        )


@pytest.mark.parametrize(
    ("phase", "start_ms", "end_ms"), [("before_the_echo", 0, 6), ("during_the_echo", 6, 28)]
)
def test_timer_wrap_during_ping(bench: Bench, phase: str, start_ms: int, end_ms: int) -> None:
    width_us = limit_width_us(bench, 22_000, 6000)
    end_ms = min(end_ms, 6 + width_us // 1000)
    sonar = _play_on_all_sonars(bench, width_us, 6000)
    context = f"when the timer wraps {phase.replace('_', ' ')}"
    for board_time in _generate_times_before_wrap(bench, sonar, (start_ms + end_ms) / 2000):
        with report_firmware_failure(bench, context):
            _, echo = bench.ping_at(sonar, board_time)
        time_to_wrap_ms = (TIMER_PERIOD_NS - bench.triggers()[sonar].time_ns) / 1e6
        check_reading(bench, echo, width_us, 6000, context)
        if start_ms < time_to_wrap_ms < end_ms:
            return


def test_timer_wrap_between_pings(bench: Bench) -> None:
    sonar, context = _play_on_all_sonars(bench, 1000), "when the timer wraps between two pings"
    for board_time in _generate_times_before_wrap(bench, sonar, 1.5 * bench.car.tick):
        with report_firmware_failure(bench, context):
            pings = bench.run_freely(5, board_time)
        check_ping_schedule(bench, pings, context)
        if pings[-1][0].time_ns < pings[0][0].time_ns:
            return


def _play_on_all_sonars(bench: Bench, width_us: int, delay_us: int = DEFAULT_ECHO_DELAY_US) -> str:
    """Set the same echo on every sonar, and return the name of the first installed one."""
    for sonar in bench.car.sonars:
        bench.play(sonar, width_us, delay_us)
    return next(iter(bench.car.sonars))


def _generate_times_before_wrap(bench: Bench, sonar: str, lead_time: float) -> Iterator[float]:
    """Yield times on the board's clock, each `lead_time` seconds before a timer wrap."""
    for _ in range(_MAX_ATTEMPTS):
        now = bench.ping_at(sonar, 0)[0]
        delay = (TIMER_PERIOD_NS - bench.triggers()[sonar].time_ns) / 1e9 - lead_time
        yield now + (delay if delay > 0.2 else delay + TIMER_PERIOD_NS / 1e9)
    fail_test(
        f"no ping coincided with the timer's wrap in {_MAX_ATTEMPTS} attempts: "
        "the timer runs at the wrong rate, or the board is busy"
    )
