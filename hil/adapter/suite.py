"""The regression tests that apply to any sonar firmware. A test raises `FirmwareError` to fail."""

from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf
from typing import NamedTuple

from hal.decode import METRES_PER_US
from hal.errors import FirmwareError
from hil.adapter.echo_generator import NO_ECHO_WIDTH_US, PingRecord, Pulse
from hil.adapter.rig import CYCLES_PER_SECOND, Rig, SonarChannel
from hil.adapter.settings import LoadedAdapter

# Of the firmware's range. Nonmonotonic, so that a result from the previous ping differs.
_RANGE_FRACTIONS = (0.99, 0.02, 0.8, 0.1, 0.7, 0.25, 0.9, 0.4, 0.05, 0.55, 0.15, 0.95)
_LONG_RUN_SECONDS = 23  # CTRL.CYCLE saturates, and a count of cycles wraps, after 21.5 s
_INTERVAL_MARGIN = 0.001  # a fraction, for the jitter of a loop that aims at the minimum interval
_ECHO_FAULTS = {
    "missing": ("never rises", Pulse(0)),
    "stuck": ("stays high", Pulse(inf)),
    "late": ("rises after 6 ms", Pulse(4000, 6000)),
    "very_late": ("rises after 35 ms", Pulse(2000, 35_000)),
    "out_of_range": ("lasts 38 ms", Pulse(NO_ECHO_WIDTH_US)),
}


class AdapterTest(NamedTuple):
    name: str
    check: Callable[[Rig], None]
    skip_reason: str | None = None


def list_tests(adapter: LoadedAdapter) -> list[AdapterTest]:
    """Return the tests for `adapter`, with the quickest first."""
    sonars = list(adapter.settings.sonars)
    spacing_skip_reason = "the host requests each ping" if adapter.requested_sonars else None
    return [
        AdapterTest("test_trigger_width", _check_trigger_width),
        *(AdapterTest(f"test_accuracy[{sonar}]", partial(_check_accuracy, sonar)) for sonar in sonars),
        AdapterTest("test_ping_spacing", _check_ping_spacing, spacing_skip_reason),
        *(
            AdapterTest(f"test_recovery[{sonar}-{fault}]", partial(_check_recovery, sonar, fault))
            for sonar in sonars
            for fault in _ECHO_FAULTS
        ),
        AdapterTest("test_accuracy_across_timer_wrap", _check_long_run),
    ]


def run_test(test: AdapterTest, adapter: LoadedAdapter, image: bytes, seed: int = 0) -> Rig:
    """Run `test` on a new rig, whose RAM and registers are random from `seed`. Return the rig."""
    rig = Rig(adapter, image, seed)
    test.check(rig)
    return rig


def _create_pulse(rig: Rig, range_fraction: float) -> Pulse:
    min_range, max_range = rig.settings.min_range, rig.settings.max_range
    return Pulse(round((min_range + range_fraction * (max_range - min_range)) / METRES_PER_US))


def _set_pulses(rig: Rig, sonar: str | None = None, pulse: Pulse | None = None) -> None:
    """Respond to `sonar` with `pulse`, and to each other sonar with a different valid echo."""
    pulses = {name: _create_pulse(rig, 0.12 + 0.06 * index) for index, name in enumerate(rig.channels)}
    rig.get_pulse = lambda name: pulse if pulse and name == sonar else pulses[name]


def _run_until(rig: Rig, condition: Callable[[], bool], goal: str, checks_results: bool = True) -> None:
    """Run until `condition` holds. Fail on a short trigger, a stall or (if checked) a wrong result."""
    end_cycle = rig.pruss.cycles + 4 * rig.timeout_cycles
    while not condition():
        rig.run_next_slot()
        if short_triggers := rig.find_short_triggers():
            raise FirmwareError("; ".join(short_triggers))
        if checks_results and (mismatch := rig.find_first_mismatch()):
            raise FirmwareError(mismatch.message)
        if stall := rig.find_stall():
            raise FirmwareError(stall)
        if rig.pruss.cycles > end_cycle:
            raise FirmwareError(f"timed out waiting for {goal}; {rig.describe_core()}")


def _wait_for_result(rig: Rig, sonar: str) -> None:
    """Run until `sonar` has a result for a valid echo that starts after this call."""
    start_cycle, monitor = rig.pruss.cycles, rig.channels[sonar].monitor

    def has_new_result() -> bool:
        ping = monitor.last_answered_ping
        return bool(ping and ping.start_cycle >= start_cycle and ping.distance < rig.settings.max_range)

    _run_until(rig, has_new_result, f"a result of {sonar}")


def _wait_for_triggers(rig: Rig) -> None:
    """Run until each sonar has had three more triggers."""
    for channel in 3 * list(rig.channels.values()):
        _wait_for_activity(rig, channel, checks_results=False)


def _wait_for_activity(rig: Rig, channel: SonarChannel, checks_results: bool) -> None:
    start_cycle = rig.pruss.cycles
    _run_until(
        rig, lambda: channel.activity_cycle > start_cycle, f"a trigger of {channel.name}", checks_results
    )


def _measure_range(rig: Rig, sonar: str, range_fraction: float) -> None:
    _set_pulses(rig, sonar, _create_pulse(rig, range_fraction))
    _wait_for_result(rig, sonar)


def _check_trigger_width(rig: Rig) -> None:
    """`_run_until` fails on a short trigger."""
    _set_pulses(rig)
    _wait_for_triggers(rig)


def _check_accuracy(sonar: str, rig: Rig) -> None:
    for range_fraction in _RANGE_FRACTIONS:
        _measure_range(rig, sonar, range_fraction)


def _check_long_run(rig: Rig) -> None:
    for index in count():
        for sonar in rig.channels:
            _measure_range(rig, sonar, _RANGE_FRACTIONS[index % len(_RANGE_FRACTIONS)])
        if rig.pruss.cycles > _LONG_RUN_SECONDS * CYCLES_PER_SECOND:
            return


def _check_ping_spacing(rig: Rig) -> None:
    """A sonar's own pings need min_ping_interval, and those on different trigger pins need half of it."""
    start_cycles: dict[str, int] = {}
    sonars = rig.settings.sonars

    def check_interval(name: str, ping: PingRecord) -> None:
        for previous_name, previous_cycle in start_cycles.items():
            if name != previous_name and sonars[name].trigger == sonars[previous_name].trigger:
                continue
            interval = (ping.start_cycle - previous_cycle) / CYCLES_PER_SECOND
            min_interval = rig.settings.min_ping_interval / (1 if name == previous_name else 2)
            if interval < min_interval * (1 - _INTERVAL_MARGIN):
                raise FirmwareError(
                    f"the ping spacing is too short: {name} was triggered {1000 * interval:.2f} ms after "
                    f"{'its previous trigger' if name == previous_name else previous_name}, and needs "
                    f"{1000 * min_interval:g} ms for the earlier echoes to decay"
                )
        start_cycles[name] = ping.start_cycle

    rig.on_ping = check_interval
    for range_fraction in (0.01, 0.5, 0.99):
        rig.get_pulse = partial(lambda pulse, name: pulse, _create_pulse(rig, range_fraction))
        _wait_for_triggers(rig)


def _check_recovery(sonar: str, fault: str, rig: Rig) -> None:
    """The firmware must keep running during the fault, report no false range, and then measure again."""
    description, pulse = _ECHO_FAULTS[fault]
    channel = rig.channels[sonar]
    _measure_range(rig, sonar, 0.3)
    try:
        _set_pulses(rig, sonar, pulse)
        for _ in range(3):
            _wait_for_activity(rig, channel, checks_results=True)
        for range_fraction in (0.15, 0.4):
            _measure_range(rig, sonar, range_fraction)
    except FirmwareError as error:
        raise FirmwareError(f"no recovery when the echo of {sonar} {description}: {error}") from None
