"""The episode's `Board` for a firmware with an adapter."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hal import LONGEST_ECHO_US, Ping
from hal.decode import METRES_PER_US
from hal.errors import InvalidValueError, format_unknown_name
from hal.signals import NO_RESPONSE_PING
from hil import MAX_VCD_EDGES
from hil.adapter.echo_generator import (
    MIN_TRIGGER_US,
    NO_ECHO_WIDTH_US,
    RISE_DELAY_US,
    Pulse,
    convert_ping_to_pulse,
)
from hil.adapter.loader import load_adapter, read_firmware_image
from hil.adapter.rig import CYCLES_PER_SECOND, Rig
from hil.pru.snapshot import Snapshot
from sim.board import LocalBoard
from sim.evaluation.result import Check
from sim.scenario import Scenario
from sim.sensors.sonar import NO_ECHO


class AdapterBoard(LocalBoard):
    """Measures the adapter's sonars with a firmware on the emulator. The controller runs on the host.

    Args:
        adapter: The path of a YAML adapter, or `file.py:Class`.
        firmware: The path of an ELF file or a raw image.

    Raises:
        BadInput: `adapter` or `firmware` is invalid.
        BenchError: `firmware` is out of date with its source.
    """

    kind = "virtual"

    def __init__(self, adapter: str | Path, firmware: str | Path) -> None:
        super().__init__()
        self._adapter, self._image = load_adapter(adapter), read_firmware_image(Path(firmware))
        self.rig = Rig(self._adapter, self._image)
        self.rig.pruss.history.restart_recent_changes(0, MAX_VCD_EDGES)
        self._last_pulses: dict[str, Pulse] = {}
        self._first_stall: tuple[int, str] | None = None

    def start(self, scenario: Scenario) -> None:
        self._car = scenario.car.model
        for name in self.rig.channels:
            if name not in self._car.sonars:
                message = format_unknown_name("sonar", name, self._car.sonars)
                error = InvalidValueError(f"in the car of {scenario.name}, {message}", ("sonars", name))
                raise self._adapter.document.locate_error(error)
        self._no_echo_width_us = scenario.sensors.sonar.no_echo_pulse * 1e6
        super().start(scenario)
        self.rig.wait_for_first_trigger()
        self._start_cycle = self.rig.pruss.cycles

    def measure_ping(self, sonar: str, time: float, simulate_ping: Callable[[str, float], Ping]) -> Ping:
        """Run the firmware through the slot of `sonar` at `time`, and return the slot's ping."""

        def get_world_pulse(name: str) -> Pulse:
            ping = simulate_ping(name, self._get_time(self.rig.pruss.cycles))
            self._last_pulses[name] = convert_ping_to_pulse(ping, self._no_echo_width_us)
            return self._last_pulses[name]

        channel = self.rig.channels.get(sonar)
        simulated_ping = None if channel else simulate_ping(sonar, time)
        self.rig.get_pulse = get_world_pulse
        self.rig.run_slot(sonar, self._car.tick_us)
        self._record_stall()
        return simulated_ping or self._convert_to_ping(self.rig.channels[sonar].monitor.pop_distance())

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        self._wait_for_last_results()
        channels = self.rig.channels
        expected = f"triggers of at least {MIN_TRIGGER_US} µs"
        problems = self.rig.find_short_triggers()
        message = "; ".join(problems) or expected
        sonar_details = {
            name: {
                "trigger_count": channel.generator.trigger_count,
                "result_count": channel.monitor.result_count,
                "mismatch_count": channel.monitor.mismatch_count,
                "max_error": round(channel.monitor.max_error, 4),
            }
            for name, channel in channels.items()
        }
        details = {"hashes": {"sonar": hashlib.sha256(self._image).hexdigest()}, "sonars": sonar_details}
        return [Check("triggers", not problems, expected, message, message), self._check_results()], details

    def take_snapshot(self, edge_limit: int) -> Snapshot:
        return self.rig.take_snapshot(edge_limit)

    def _wait_for_last_results(self) -> None:
        """Repeat the last echoes until each sonar has responded, so that a hang near the end is detected."""
        rig, end_cycle = self.rig, self.rig.pruss.cycles
        rig.get_pulse = lambda name: self._last_pulses.get(name, Pulse(NO_ECHO_WIDTH_US))
        for channel in rig.channels.values():
            while not self._first_stall and (
                channel.activity_cycle <= end_cycle
                or ((echo := channel.monitor.oldest_unanswered_echo) and echo.start_cycle <= end_cycle)
            ):
                rig.run_next_slot()
                self._record_stall()

    def _check_results(self) -> Check:
        rig, monitors = self.rig, [channel.monitor for channel in self.rig.channels.values()]
        result_count = sum(monitor.result_count for monitor in monitors)
        expected = f"every result within {rig.settings.tolerance:g} m of its echo"
        failures = [self._first_stall] if self._first_stall else []
        if mismatch := rig.find_first_mismatch():
            mismatch_count = sum(monitor.mismatch_count for monitor in monitors)
            failures.append((mismatch.cycle, f"{mismatch.message} ({mismatch_count} results differ)"))
        for channel in rig.channels.values():
            if not channel.monitor.result_count:
                message = rig.describe_missing_result(channel)
                return Check("matches_world", False, expected, message, message)
        if failures:
            cycle, actual = min(failures)
            time = round(self._get_time(cycle), 2)
            return Check("matches_world", False, expected, actual, f"first at {time:.2f} s: {actual}", time)
        message = (
            f"all {result_count} results match the world; {sum(monitor.range_count for monitor in monitors)} "
            f"are ranges, with a largest error of {max(monitor.max_error for monitor in monitors):.3f} m"
        )
        return Check("matches_world", True, expected, message, message)

    def _record_stall(self) -> None:
        if not self._first_stall and (message := self.rig.find_stall()):
            self._first_stall = (
                max(self.rig.pruss.cycles - self.rig.timeout_cycles, self._start_cycle),
                message,
            )

    def _get_time(self, cycle: int) -> float:
        return (cycle - self._start_cycle) / CYCLES_PER_SECOND

    def _convert_to_ping(self, distance: float | None) -> Ping:
        """Return a ping that decodes to `distance`. A slot without a new, valid result is no_response."""
        if distance is None or not distance >= 0:
            return NO_RESPONSE_PING
        if distance >= min(self.rig.settings.max_range, LONGEST_ECHO_US * METRES_PER_US):
            return NO_ECHO
        return Ping(False, RISE_DELAY_US, max(round(distance / METRES_PER_US), 1))
