"""Probes: the operations that the regression suite and `hil doctor` call on the agent, by method name.

Arguments and results must be JSON-serializable. A probe that can take over a second serves the link.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from firmware import bootloader, overlay, pins
from firmware.drivers.platform_io import Machine
from firmware.drivers.remoteproc import find_core_directory
from firmware.drivers.servos import ServoDriver, convert_command_to_pulse_ns, find_pwm_chip
from firmware.drivers.sonars import Echo, SonarDriver
from firmware.drivers.stimulus import StimulusDriver, Trigger
from hal import TICK, Car, Ping
from hal.errors import BenchError
from hal.glitches import Glitch, add_glitches

MAX_WAIT = 0.4
_MIN_WAIT = 20e-6  # PRU1 may still be checking the last record, and would miss a trigger
MAX_FREE_RUNNING_PINGS = 96  # three sweeps of the longest ping order


@dataclass
class Probes:
    machine: Machine
    car: Car
    sonars: SonarDriver
    stimulus: StimulusDriver
    servos: ServoDriver
    poll_link: Callable[[float], None]

    def get_channels(self) -> Sequence[pins.Channel]:
        return self.sonars.channels

    def play(self, sonar: int, busy: bool, delay_us: int, width_us: int, *glitches: Sequence[float]) -> None:
        ping = add_glitches(Ping(busy, delay_us, width_us), map(Glitch._make, glitches))
        self.stimulus.set_response(sonar, ping)

    def wait_until(self, time: float) -> float:
        """Sleep until `time` on the board's clock, but at most `MAX_WAIT`. Return the current time."""
        self.machine.sleep(min(max(time - self.machine.get_time(), _MIN_WAIT), MAX_WAIT))
        return self.machine.get_time()

    def ping(self, sonar: int, start_time: float = 0) -> tuple[float, Echo]:
        """Ping `sonar` at `start_time`. Return the time of the request and the firmware's record."""
        return self.wait_until(start_time), self.sonars.ping_sonar(sonar)

    def run_freely(self, ping_count: int, start_time: float = 0) -> list[tuple[Echo, Trigger]]:
        """Ping in free-running mode. Return each ping's record from PRU0 and trigger record from PRU1."""
        self.wait_until(start_time)
        self.sonars.start_free_running()
        records = []
        for _ in range(min(ping_count, MAX_FREE_RUNNING_PINGS)):
            echo = self.sonars.read_next_echo()
            records.append((echo, self.stimulus.read_trigger(echo.sonar)))
            self.poll_link(0)
        self.sonars.stop_pinging()
        return records

    def triggers(self) -> list[Trigger]:
        return [self.stimulus.read_trigger(sonar) for sonar in range(len(self.sonars.channels))]

    def watch_records(self, enabled: bool) -> None:
        self.stimulus.set_torn_record_detection(enabled)

    def interrupts(self) -> list[int] | None:
        """Return each sonar's count of handled interrupts, or None if the driver polls."""
        return self.sonars.interrupt_counts if self.machine.has_interrupts else None

    def drive(self, left: float, right: float) -> tuple[int, ...]:
        return self.servos.set_pulses_ns(
            convert_command_to_pulse_ns(self.car.left_servo, left),
            convert_command_to_pulse_ns(self.car.right_servo, right),
        )

    def pulses(self) -> tuple[int, ...]:
        return self.servos.read_pulses_ns()

    def health(self) -> dict[str, int]:
        """Return the error counters since the firmware started, which are all 0 on a working bench."""
        programs = self.sonars, self.stimulus
        initial_heartbeats = [program.heartbeat for program in programs]
        self.machine.sleep(2 * TICK)
        sonar_stopped, stimulus_stopped = (
            int(program.heartbeat == heartbeat)
            for program, heartbeat in zip(programs, initial_heartbeats, strict=True)
        )
        return {
            "missed heartbeats on PRU0": sonar_stopped,
            "missed heartbeats on PRU1": stimulus_stopped,
            "records overwritten before they were read": self.sonars.missed_record_count,
            "torn records": self.stimulus.torn_record_count,
            "triggers shorter than 10 µs": sum(trigger.short for trigger in self.triggers()),
        }


PROBE_NAMES = tuple(name for name, member in vars(Probes).items() if callable(member) and name[0] != "_")


HARDWARE_DESCRIPTIONS = {  # of the components of `check_hardware` that are more than found
    "bootloader": "no old bootloader on the eMMC ignores the overlay",
    "overlay": "loaded, and built for this car's pins",
    "pins": "every pad register has the overlay's value",
}


def check_hardware(machine: Machine, car: Car, is_bench: bool = True) -> dict[str, str | None]:
    """Return an error message or None for each component that the drivers need. Starts no program."""
    checks: dict[str, Callable[[], Any]] = {
        "bootloader": partial(
            bootloader.check_bootloader, machine.root, (machine.root / overlay.STAMP_PATH).exists()
        ),
        "overlay": partial(overlay.require_overlay, machine, car, is_bench),
        "pins": partial(overlay.require_pad_values, machine, car, is_bench),
        "PRU0": partial(find_core_directory, machine, 0),
        "PRU1": partial(find_core_directory, machine, 1),
        "shared RAM": lambda: machine.shared_ram,
        "PWM": partial(find_pwm_chip, machine),
    }
    errors: dict[str, str | None] = dict.fromkeys(checks)
    for name, check in checks.items():
        try:
            check()
        except BenchError as error:
            errors[name] = str(error)
    return errors
