"""The API of the `bench` fixture, for a real or a virtual board. Sonars are identified by name."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firmware.drivers.sonars import Echo
from firmware.drivers.stimulus import MAX_GLITCHES, Trigger
from firmware.pins import Channel, Jumper
from firmware.probes import MAX_FREE_RUNNING_PINGS, MAX_WAIT
from firmware.pru import SONAR_ELF
from firmware.pru.build import read_firmware
from hal import Car, Ping
from hal.errors import BadInput, FirmwareError, format_unknown_name
from hil.link import Link

if TYPE_CHECKING:
    from sim import Result, Scenario

DEFAULT_ECHO_DELAY_US = 450  # from the trigger's falling edge to the echo's rising edge on an HC-SR04


class Bench:
    """A board with the firmware under test on PRU0 and the stimulus program on PRU1.

    Every method raises `BenchError` if the board or the link fails, and its subclass `FirmwareError` if the
    firmware does.

    Attributes:
        link: The link to the agent.
        kind: "real" or "virtual".
        car: The car whose sonars, ping order and tick are tested.
        channels: The firmware's channels, which a record's `sonar` indexes.
        firmware_path: The ELF file under test.
        seed: The seed of a virtual board's initial registers and RAM, and of a test's random inputs.
        firmware_hashes: The hashes of the two ELF files, keyed by "sonar" and "stimulus".
    """

    def __init__(
        self,
        link: Link,
        firmware: Path = SONAR_ELF,
        log_directory: Path | None = None,
        car: Car | None = None,
        *,
        seed: int = 0,
    ) -> None:
        """Load `firmware` for `car`, or for the board's own car. `run` writes logs to `log_directory`."""
        self.link, self.kind = link, link.identity["kind"]
        self.car = car or Car.from_dict(link.identity["car"])
        self.firmware_path, self._log_directory, self._run_count = firmware, log_directory, 0
        # Accumulated here, because a restart resets the board's counters.
        self._previous_error_counts: Counter[str] = Counter()
        self._initial_link_counters = link.health()
        link.verify_code_hashes()  # repeated, because the agent may have been restarted
        self.seed = seed
        link.call_agent("randomize", seed)
        self.firmware_hashes = link.load_firmware(read_firmware(firmware), self.car)
        self.channels = [
            Channel(name, trigger, echo, Jumper(*jumper))
            for name, trigger, echo, jumper in link.call_probe("get_channels")
        ]
        self._channel_indices = {
            channel.name: index for index, channel in enumerate(self.channels) if channel.name
        }

    def get_channel(self, sonar: str) -> Channel:
        """Look up a sonar's wiring.

        Args:
            sonar: The sonar's name.

        Returns:
            Its `trigger` and `echo` pins on PRU0, and in `jumper` those on PRU1.

        Raises:
            BadInput: `sonar` is unknown.
        """
        return self.channels[self._get_sonar_index(sonar)]

    def play(
        self,
        sonar: str,
        width_us: float,
        delay_us: float = DEFAULT_ECHO_DELAY_US,
        busy: bool = False,
        glitches: Sequence[tuple[float, float]] = (),
    ) -> None:
        """Set the echo pulse with which PRU1 responds to each later trigger of `sonar`.

        Args:
            sonar: The sonar's name.
            width_us: The pulse width. 0 is no pulse.
            delay_us: The time from the trigger's falling edge to the echo's rising edge.
            busy: Hold the echo pin high instead.
            glitches: (start_us, width_us) of each inversion of the pin, from the trigger's falling edge.

        Raises:
            BadInput: `sonar` is unknown, `width_us` or `delay_us` is negative, or `glitches` has more than
                `MAX_GLITCHES` items or a time that isn't from 1 to 1,000,000 µs.
        """
        if min(width_us, delay_us) < 0:
            raise BadInput(f"width_us and delay_us must not be negative, got {width_us} and {delay_us}")
        if len(glitches) > MAX_GLITCHES:
            raise BadInput(f"glitches must have at most {MAX_GLITCHES} items, got {len(glitches)}")
        for glitch in glitches:
            if len(glitch) != 2 or not all(1 <= time_us <= 1e6 for time_us in glitch):
                raise BadInput(f"a glitch must be (start_us, width_us), each from 1 to 1000000, got {glitch}")
        self.link.call_probe(
            "play", self._get_sonar_index(sonar), busy, round(delay_us), round(width_us), *glitches
        )

    def ping(self, sonar: str) -> Echo:
        """Request one ping.

        Args:
            sonar: The sonar's name.

        Returns:
            The firmware's record of the ping.

        Raises:
            BadInput: `sonar` is unknown.
        """
        return self.ping_at(sonar, 0)[1]

    def ping_at(self, sonar: str, board_time: float) -> tuple[float, Echo]:
        """Ping at `board_time`, in seconds on the board's clock. Return the actual time and the record."""
        self._wait_until_near(board_time)
        request_time, echo_fields = self.link.call_probe("ping", self._get_sonar_index(sonar), board_time)
        return request_time, _parse_echo(echo_fields)

    def run_freely(self, pings: int, time: float = 0) -> list[tuple[Echo, Trigger]]:
        """Let the firmware ping on its own clock.

        Args:
            pings: The number of pings.
            time: The start time, in seconds on the board's clock. 0 starts immediately.

        Returns:
            Each ping's record, with the last trigger on its sonar's wire.

        Raises:
            BadInput: `pings` exceeds `MAX_FREE_RUNNING_PINGS`.
        """
        if pings > MAX_FREE_RUNNING_PINGS:
            raise BadInput(f"pings must be at most {MAX_FREE_RUNNING_PINGS}, got {pings}")
        self._wait_until_near(time)
        return [
            (_parse_echo(echo_fields), Trigger(*trigger_fields))
            for echo_fields, trigger_fields in self.link.call_probe("run_freely", pings, time)
        ]

    def triggers(self) -> dict[str, Trigger]:
        """Read PRU1's trigger counters.

        Returns:
            By sonar name, the counts since the firmware started, and the last trigger's width and time.
        """
        triggers = self.link.call_probe("triggers")
        return {name: Trigger(*triggers[index]) for name, index in self._channel_indices.items()}

    def drive(self, left: float, right: float) -> tuple[float, ...]:
        """Command the wheels.

        Args:
            left: The left wheel's command, from -1 to 1.
            right: The right wheel's command, from -1 to 1.

        Returns:
            The left and right pulse widths in µs, read back from the PWM.

        Raises:
            BadInput: `left` or `right` is out of range.
        """
        if not (-1 <= left <= 1 and -1 <= right <= 1):
            raise BadInput(f"left and right must be from -1 to 1, got {left} and {right}")
        return tuple(width_ns / 1000 for width_ns in self.link.call_probe("drive", left, right))

    def pulses(self) -> tuple[float, ...]:
        """Read the PWM.

        Returns:
            The left and right pulse widths in µs.
        """
        return tuple(width_ns / 1000 for width_ns in self.link.call_probe("pulses"))

    def restart(self) -> None:
        """Reload the firmware and restart both PRUs. Error counts from before the restart are kept."""
        self._previous_error_counts.update(self.link.call_probe("health"))
        self.link.load_firmware(read_firmware(self.firmware_path), self.car)

    def run(self, scenario: "Scenario | Path | str") -> "Result":
        """Run a scenario on this board, as `hil run` does.

        Args:
            scenario: A scenario, or the path of its file.

        Returns:
            The result, which includes the bench checks. A firmware failure is a failed check.

        Raises:
            BadInput: The scenario or its controller is invalid.
        """
        from hil.serial_board import SerialBoard
        from sim.execution.runner import OutputFactory, run
        from sim.outputs.log import open_log
        from sim.scenario import Scenario, load

        self._previous_error_counts.update(self.link.call_probe("health"))
        self._run_count += 1
        outputs: list[OutputFactory] = []
        if self._log_directory:
            self._log_directory.mkdir(parents=True, exist_ok=True)
            outputs.append(partial(open_log, self._log_directory / f"run-{self._run_count}.mcap"))
        scenario = scenario if isinstance(scenario, Scenario) else load(scenario)
        result = run(scenario, outputs, partial(SerialBoard, self.link, self.firmware_path))
        if scenario.car.model != self.car:
            with suppress(FirmwareError):  # `result` reports it
                self.restart()  # the run has loaded the scenario's channels
        return result

    def get_error_counts(self) -> dict[str, int]:
        """Return the nonzero health counters of the board and the link."""
        link_counters = Counter(self.link.health()) - Counter(self._initial_link_counters)
        damaged_frame_count = link_counters["host_damaged"] + link_counters["board_damaged"]
        if link_counters["board_refusals"]:  # a port server can interleave that host's bytes with ours
            damaged_frame_count = 0
        current_counts = Counter(
            self.link.call_probe("health") | {"damaged frames on the link": damaged_frame_count}
        )
        return dict(self._previous_error_counts + current_counts)

    def _wait_until_near(self, board_time: float) -> None:
        while (
            board_time
            and board_time - self.link.call_probe("wait_until", board_time - MAX_WAIT / 2) > MAX_WAIT
        ):
            pass

    def _get_sonar_index(self, sonar: str) -> int:
        if sonar not in self._channel_indices:
            raise BadInput(format_unknown_name("sonar", sonar, self._channel_indices))
        return self._channel_indices[sonar]


def _parse_echo(fields: Sequence[Any]) -> Echo:
    sonar, ping_number, status, ping_fields, time_ns = fields
    return Echo(sonar, ping_number, status, Ping(*ping_fields), time_ns)
