"""Timing modes, which turn simulated pings into measured ones: on request, or on the firmware's clock."""

from collections import deque
from collections.abc import Callable
from itertools import cycle
from math import ceil

from firmware.drivers.platform_io import Machine
from firmware.drivers.remoteproc import WORD_MASK
from firmware.drivers.sonars import PING_TIMEOUT_TICKS, Echo, SonarDriver
from firmware.drivers.stimulus import StimulusDriver
from firmware.wire.payloads import TickTiming
from hal import Car, Ping

_POLL_INTERVAL = 0.001


class Lockstep:
    """Triggers each ping after its signals are received, so no deadline can be missed."""

    def __init__(self, sonars: SonarDriver, stimulus: StimulusDriver) -> None:
        self._sonars, self._stimulus = sonars, stimulus
        self._ping_order = cycle(sonars.ping_order)

    def prepare_ping(self, ping: Ping) -> None:
        """Handle the receipt of `ping`, possibly before earlier pings are measured."""

    def measure_ping(self, ping: Ping) -> Ping:
        sonar = next(self._ping_order)
        self._stimulus.set_response(sonar, ping)
        return self._sonars.ping_sonar(sonar).ping

    def get_timing(self) -> TickTiming:
        """Return the timing of the last measured ping. Call this after setting its wheel command."""
        return TickTiming()


class Realtime:
    """The firmware pings every tick regardless, so each response is passed to PRU1 on receipt.

    A ping triggered before its response was set counts as missed, and free-running mode restarts from it.
    """

    def __init__(
        self,
        machine: Machine,
        car: Car,
        sonars: SonarDriver,
        stimulus: StimulusDriver,
        poll_link: Callable[[float], None],
    ) -> None:
        self._machine, self._sonars, self._stimulus, self._poll_link = machine, sonars, stimulus, poll_link
        self._car = car
        self._received_pings: deque[Ping] = deque()  # not yet passed to PRU1
        self._prepared_count = self._measured_count = 0
        self._is_prepared_in_time: dict[int, bool] = {}
        self._expected_trigger_counts = [0] * len(sonars.channels)  # per trigger wire, as counted by PRU1
        self._ping_count = 0  # pings that the firmware completed before the pending one
        self._slot_start = self._echo_end = self._last_pending_time = 0.0
        self._missed_slot_count = 0

    def prepare_ping(self, ping: Ping) -> None:
        self._received_pings.append(ping)
        self._set_responses()

    def measure_ping(self, ping: Ping) -> Ping:
        sonar, self._missed_slot_count = self._get_sonar(self._measured_count), 0
        if not self._is_prepared_in_time.pop(self._measured_count) or not self._measured_count:
            self._restart_pinging(sonar, ping)
        finish_time = self._wait_for_record()
        echo = self._sonars.read_next_echo()
        if echo.number != self._ping_count:  # the record was overwritten one round later
            self._restart_pinging(sonar, ping)
            finish_time = self._wait_for_record()
            echo = self._sonars.read_next_echo()
        busy, delay_us, width_us = echo.ping
        ping_duration = (delay_us + width_us if busy or width_us else self._car.deadline_us) / 1e6
        # The PRU's timer gives the echo's end. Clamping to the poll times aligns it with Linux's clock.
        self._echo_end = min(max(self._slot_start + ping_duration, self._last_pending_time), finish_time)
        self._slot_start = self._echo_end - ping_duration + self._car.tick
        self._expected_trigger_counts[sonar] = self._count_triggers_until(echo)
        self._ping_count += 1
        self._measured_count += 1
        self._set_responses()
        return echo.ping

    def get_timing(self) -> TickTiming:
        latency = self._machine.get_time() - self._echo_end
        return TickTiming(round(latency * 1e6), max(self._missed_slot_count, latency > self._car.tick))

    def _get_sonar(self, tick_index: int) -> int:
        return self._sonars.ping_order[tick_index % len(self._sonars.ping_order)]

    def _set_responses(self) -> None:
        """Pass the received pings to PRU1, which holds one response for each sonar."""
        while self._received_pings:
            sonar = self._get_sonar(self._prepared_count)
            if sonar in map(self._get_sonar, range(self._measured_count, self._prepared_count)):
                return
            self._stimulus.set_response(sonar, self._received_pings.popleft())
            trigger = self._stimulus.read_trigger(sonar)
            self._is_prepared_in_time[self._prepared_count] = (
                trigger.total == self._expected_trigger_counts[sonar] and not trigger.is_high
            )
            self._prepared_count += 1

    def _count_triggers_until(self, echo: Echo) -> int:
        """Return the count on the trigger wire of `echo`, excluding the trigger of the sonar's next slot."""
        trigger = self._stimulus.read_trigger(echo.sonar)
        delay_ns = (trigger.time_ns - echo.time_ns) & WORD_MASK
        return max(0, trigger.total - (500 * self._car.tick_us < delay_ns < WORD_MASK // 2))

    def _wait_for_record(self) -> float:
        """Return the time of the record, or of the timeout, which `read_next_echo` then reports."""
        deadline = self._machine.get_time() + PING_TIMEOUT_TICKS * self._car.tick
        while (now := self._machine.get_time()) < deadline and self._sonars.ping_count <= self._ping_count:
            self._last_pending_time = now
            self._poll_link(_POLL_INTERVAL)
        return self._machine.get_time()

    def _restart_pinging(self, sonar: int, ping: Ping) -> None:
        self._sonars.stop_pinging()
        self._stimulus.set_response(sonar, ping)
        self._expected_trigger_counts = [
            self._stimulus.read_trigger(index).total for index in range(len(self._sonars.channels))
        ]
        self._is_prepared_in_time = dict.fromkeys(self._is_prepared_in_time, True)
        self._ping_count, now = self._sonars.ping_count, self._machine.get_time()
        self._sonars.start_free_running(self._measured_count % len(self._sonars.ping_order))
        if self._measured_count:
            self._missed_slot_count = max(1, ceil((now - self._slot_start) / self._car.tick))
        self._slot_start = self._last_pending_time = now
