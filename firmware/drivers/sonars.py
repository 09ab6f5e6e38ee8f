"""Driver for the sonars, which the firmware on PRU0 measures."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from firmware import pins
from firmware.drivers.failsafe import FailsafeDriver
from firmware.drivers.platform_io import Machine
from firmware.drivers.remoteproc import WORD_MASK, PruProgram
from firmware.pru import layout
from firmware.pru.layout import Header, Schedule, Sonar, SonarChannel
from hal import SONARS, TICK_US, Car, Ping, Status, pulse_status
from hal.errors import BenchError, FirmwareError

_CHANNEL_OFFSETS = [
    layout.SONAR_BLOCK + Sonar.CHANNELS + index * SonarChannel.SIZE
    for index in range(len(pins.CHANNEL_JUMPERS))
]
_RECORD_WORDS = SonarChannel.SIZE - SonarChannel.NUMBER
_FIRST_SONAR_OFFSET, _FREE_RUNNING_OFFSET = layout.SONAR_BLOCK + Sonar.WHICH, layout.SONAR_BLOCK + Sonar.FREE
PING_TIMEOUT_TICKS = 3  # two pings can end almost two slots apart

logger = logging.getLogger(__name__)


class Echo(NamedTuple):
    """The firmware's record of one ping.

    Attributes:
        sonar: The index of the sonar's channel. For the default car, it is the index in `hal.SONARS`.
        number: The count of earlier pings since the firmware started.
        status: `ok`, `no_echo`, `no_response` or `busy`.
        ping: The measured `busy`, `delay_us` and `width_us`.
        time_ns: The PRUs' timer at the trigger's falling edge. It wraps at 2**32.
    """

    sonar: int
    number: int
    status: Status
    ping: Ping
    time_ns: int


class SonarDriver(PruProgram):
    """Each `sonar` argument is an index in `channels`.

    Attributes:
        channels: The firmware's channels; by default, those of the car's own pins.
        ping_order: The channel of each slot.
    """

    def __init__(
        self, machine: Machine, elf: bytes, car: Car, channels: Sequence[pins.Channel] | None = None
    ) -> None:
        self.channels, self._car = channels or pins.get_channels(car), car
        channel_names = [channel.name for channel in self.channels]
        self.ping_order = [channel_names.index(name) for name in car.ping_order]
        super().__init__(machine, 0, elf, layout.SONAR_BLOCK, layout.SONAR_MAGIC)
        for channel, offset in zip(self.channels, _CHANNEL_OFFSETS, strict=False):
            self._ram[offset + SonarChannel.TRIGGER_MASK] = (
                1 << channel.trigger_bit if channel.is_wired else 0
            )
            self._ram[offset + SonarChannel.ECHO_MASK] = 1 << channel.echo_bit if channel.is_wired else 0
            logger.debug("%s: trigger %r, echo %r", *channel[:3])
        logger.info("sonar records are read by %s", "interrupt" if machine.has_interrupts else "polling")
        self._last_sequences = [0] * len(self.channels)
        self._last_echoes: dict[int, Echo] = {}
        self._next_slot = self._next_ping_number = 0
        self.missed_record_count = 0  # records that were overwritten before they were read
        self.interrupt_counts = [0] * len(self.channels)

    @property
    def ping_count(self) -> int:
        """The number of pings that the firmware has completed, whether read or not."""
        return self._ram[layout.SONAR_BLOCK + Sonar.PINGS]

    def _start_core(self, elf: bytes, magic: int) -> None:
        if self._is_core_running():  # its owner was killed, and may have left the wheels turning
            FailsafeDriver(self._machine).wait_for_stop()
        # On a bench, PRU1 also starts the timer, which would mask firmware that fails to start it.
        self._machine.stop_timer()
        super()._start_core(elf, magic)
        self._write_schedule()

    def _write_schedule(self) -> None:
        ram, car, offset = self._ram, self._car, layout.SCHEDULE_BLOCK
        has_schedule = ram[offset + Schedule.STARTED] == ram[layout.SONAR_BLOCK + Header.NONCE]
        if not has_schedule and (car.tick_us, self.ping_order) != (TICK_US, list(range(len(SONARS)))):
            raise BenchError(
                "the firmware on PRU0 has no schedule, so it can only ping five sonars in turn every 30 ms, "
                f"but this car pings {', '.join(car.ping_order)} every {1000 * car.tick:g} ms: run "
                "`python -m firmware build --copy NEW.S`, repeat your changes in that file, and build it"
            )
        ram[offset + Schedule.TICK_NS] = 1000 * car.tick_us
        ram[offset + Schedule.TIMEOUT_NS] = 1000 * car.deadline_us
        ram[offset + Schedule.TIMEOUT_US] = car.deadline_us
        ram[offset + Schedule.LENGTH] = len(self.ping_order)
        for slot, sonar in enumerate(self.ping_order):
            ram[offset + Schedule.ORDER + slot] = sonar

    def ping_sonar(self, sonar: int) -> Echo:
        """Trigger `sonar` and wait for its record. With real sonars, the caller must space the pings."""
        self._ram[_FIRST_SONAR_OFFSET], self._ram[_FREE_RUNNING_OFFSET] = sonar, 0
        self._post_request()
        return self._read_echo(sonar)

    def start_free_running(self, first_slot: int = 0) -> None:
        """Make the firmware follow `ping_order` on its own clock, until `stop_pinging`."""
        self._ram[_FIRST_SONAR_OFFSET], self._ram[_FREE_RUNNING_OFFSET] = first_slot, 1
        self._next_slot, self._next_ping_number = first_slot, self.ping_count
        self._last_echoes.clear()
        self._post_request()

    def read_next_echo(self) -> Echo:
        """Wait for the next slot's record in free-running mode. A late caller gets its sonar's newest one."""
        sonar, slot_count = self.ping_order[self._next_slot], len(self.ping_order)
        echo = self._last_echoes.get(sonar)
        # If the sonar has several slots, a late caller may have read this slot's record in an earlier one.
        if not echo or echo.number < self._next_ping_number:
            echo = self._last_echoes[sonar] = self._read_echo(sonar)
        skipped_sweep_count = max(0, echo.number - self._next_ping_number) // slot_count
        self._next_ping_number += skipped_sweep_count * slot_count + 1
        self._next_slot = (self._next_slot + 1) % slot_count
        return echo

    def stop_pinging(self) -> None:
        """Stop pinging, and discard unread records."""
        self._ram[_FIRST_SONAR_OFFSET] = layout.STOP_INDEX
        self._post_request_and_wait()
        self._last_sequences = [
            self._ram[channel_offset + SonarChannel.SEQUENCE] for channel_offset in _CHANNEL_OFFSETS
        ]

    def _read_echo(self, sonar: int) -> Echo:
        machine, last_sequence = self._machine, self._last_sequences[sonar]
        sequence_offset = _CHANNEL_OFFSETS[sonar] + SonarChannel.SEQUENCE
        heartbeat = self.heartbeat
        remaining_time = PING_TIMEOUT_TICKS * self._car.tick
        deadline = machine.get_time() + remaining_time
        while self._ram[sequence_offset] == last_sequence or not (
            snapshot := self._read_record(sequence_offset, _RECORD_WORDS)
        ):
            if remaining_time <= 0:
                heartbeat_state = (
                    "its heartbeat has stopped" if self.heartbeat == heartbeat else "its heartbeat continues"
                )
                raise FirmwareError(
                    f"the firmware gave no reading of {self.channels[sonar].name} in three slots, "
                    f"and {heartbeat_state}"
                )
            # The record is reread after the clock, so a stall of this process never causes a timeout.
            if (remaining_time := deadline - machine.get_time()) > 0:
                self.interrupt_counts[sonar] += machine.wait_for_echo(sonar, remaining_time)
        self._last_sequences[sonar], record = snapshot
        self.missed_record_count += max(0, ((snapshot[0] - last_sequence) & WORD_MASK) // 2 - 1)
        return self._parse_echo(sonar, *record)

    def _parse_echo(
        self, sonar: int, number: int, status_code: int, delay_us: int, width_us: int, time_ns: int
    ) -> Echo:
        status = (
            layout.STATUS_CODES[status_code]
            if status_code < len(layout.STATUS_CODES)
            else f"status {status_code}"
        )
        ping = Ping(status == "busy", delay_us, width_us)
        expected_status = pulse_status(ping, self._car.deadline_us)
        if status != expected_status:
            raise FirmwareError(
                f"the firmware reported {status} for {self.channels[sonar].name} with a delay of "
                f"{delay_us} µs and a width of {width_us} µs, for which the expected status is "
                f"{expected_status}"
            )
        return Echo(sonar, number, expected_status, ping, time_ns)
