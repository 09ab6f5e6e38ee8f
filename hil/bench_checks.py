"""The checks that a bench adds to a run: simulation parity, triggers, heartbeats and deadlines."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, cycle, islice

from firmware.wire.payloads import TickTiming
from hal import Reading, Tick
from hal.decode import METRES_PER_US
from sim.evaluation.result import Check

_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}


def build_parity_check(tick_count: int) -> Check:
    message = f"all {tick_count} frames and commands are the simulation's"
    return Check("same_as_simulation", True, "no difference", message, message)


def build_parity_failure(simulated: Tick, measured: Tick) -> Check:
    """Return a failed check for the first field that differs, in the order in which fields are computed."""
    expected, actual = _format_tick_fields(simulated), _format_tick_fields(measured)
    field_name = next(name for name in expected if expected[name] != actual[name])
    time = simulated.frame.time
    message = (
        f"first at tick {simulated.number} ({time:.2f} s): "
        f"{field_name} is {actual[field_name]} on the board, and {expected[field_name]} in the simulation"
    )
    return Check("same_as_simulation", False, expected[field_name], actual[field_name], message, time)


def _format_tick_fields(tick: Tick) -> dict[str, str]:
    frame = tick.frame
    return {
        f"the {frame.sonars._fields[frame.fresh]} sonar": _format_reading(frame.sonars[frame.fresh]),
        "the heading": str(frame.heading),
        "the field": str(frame.field),
        **{f"the sensor {name}": repr(reading) for name, reading in frame.sensors.items()},
        "the command": str(tuple(tick.wheels)),
        "the state": repr(tick.state),
        "the trust": str(tick.trust),
        "the telemetry": str(tick.telemetry and dict(sorted(tick.telemetry.items()))),
    }


def _format_reading(reading: Reading) -> str:
    if reading.range is None:
        return reading.status
    return f"{reading.range:.4f} m ({round(reading.range / METRES_PER_US)} µs)"


def check_triggers(
    trigger_counts: Mapping[str, Sequence[int]], tick_count: int, ping_order: Sequence[str]
) -> Check:
    """Check for one valid trigger per ping. An extra one is harmless on a bench, but crosstalk on a car."""
    expected_counts = Counter(islice(cycle(ping_order), tick_count))
    problems = [
        f"{name} had {total_count} triggers for {expected_counts[name]} pings"
        + f", and {short_count} were too short" * bool(short_count)
        for name, (total_count, short_count) in trigger_counts.items()
        if short_count or total_count != expected_counts[name]
    ]
    return _build_triggers_check(problems)


def check_realtime_triggers(trigger_counts: Mapping[str, Sequence[int]], ping_count: int) -> Check:
    """Compare only the total over all sonars with `ping_count`, because late pings are repeated."""
    problems = [
        f"{name} had {short_count} short triggers"
        for name, (_, short_count) in trigger_counts.items()
        if short_count
    ]
    if (trigger_count := sum(total_count for total_count, _ in trigger_counts.values())) > ping_count:
        problems.append(f"there were {trigger_count} triggers for {ping_count} pings")
    return _build_triggers_check(problems)


def _build_triggers_check(problems: Sequence[str]) -> Check:
    expected = "one valid trigger for each ping"
    message = "; ".join(problems) or expected
    return Check("triggers", not problems, expected, message, message)


def check_heartbeats(health_counters: Mapping[str, int]) -> Check:
    """Check both cores: PRU1's heartbeat stops if the firmware stops the shared timer."""
    stopped_cores = [core for core in ("PRU0", "PRU1") if health_counters[f"missed heartbeats on {core}"]]
    expected = "a heartbeat at the end of the run"
    message = f"no heartbeat on {' or '.join(stopped_cores)}" if stopped_cores else expected
    return Check("firmware", not stopped_cores, expected, message, message)


class DeadlineMonitor:
    """Deadline misses and latencies of a `--realtime` run. A histogram of 10 µs bins bounds the memory."""

    def __init__(self, allowance_percent: float) -> None:
        self._allowance_percent = allowance_percent
        self._latency_histogram: Counter[int] = Counter()
        self._tick_count = self._miss_count = 0
        self._first_miss_time: float | None = None

    def add_timing(self, timing: TickTiming, time: float) -> None:
        if timing.missed_slot_count and self._first_miss_time is None:
            self._first_miss_time = round(time, 2)
        self._latency_histogram[round(timing.latency_us / 10)] += 1
        self._tick_count += 1
        self._miss_count += timing.missed_slot_count

    def check_deadlines(self) -> Check:
        max_miss_count = int(self._tick_count * self._allowance_percent / 100)
        first_miss_text = (
            "" if self._first_miss_time is None else f", the first at {self._first_miss_time:.2f} s"
        )
        message = (
            f"{self._miss_count} missed in {self._tick_count} ticks{first_miss_text}; "
            f"{self._allowance_percent:g}% allows {max_miss_count}"
        )
        passed = self._miss_count <= max_miss_count
        return Check(
            "deadlines", passed, {"max": max_miss_count}, self._miss_count, message, self._first_miss_time
        )

    def get_details(self) -> dict[str, object]:
        bins = sorted(self._latency_histogram)
        cumulative_counts = list(accumulate(self._latency_histogram[bin_index] for bin_index in bins))
        latency_ms = {
            name: bins[bisect_left(cumulative_counts, fraction * self._tick_count)] / 100
            for name, fraction in _PERCENTILES.items()
        }
        return {
            "latency_ms": latency_ms,
            "missed_deadlines": self._miss_count,
            "latency": ", ".join(f"{name} {value:.2f} ms" for name, value in latency_ms.items()),
            "deadlines": self.check_deadlines().message,
        }
