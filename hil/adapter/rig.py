"""A firmware on the emulator, with its adapter as the host and an `EchoGenerator` on each sonar's pins."""

from collections.abc import Callable
from functools import partial
from math import inf

from hal import TICK_US
from hal.errors import FirmwareError
from hil.adapter.echo_generator import MIN_TRIGGER_US, EchoGenerator, PingRecord, Pulse
from hil.adapter.header_pins import ECAP_INPUT, find_header_pin
from hil.adapter.host import Host
from hil.adapter.result_monitor import Mismatch, ResultMonitor
from hil.adapter.settings import LoadedAdapter
from hil.pru import CYCLES_PER_US, PruFault, Pruss
from hil.pru.snapshot import Snapshot, take_snapshot

CYCLES_PER_SECOND = CYCLES_PER_US * 1_000_000
_FIRST_POLL_DELAY_CYCLES = 50 * CYCLES_PER_US  # after an echo; it doubles until there is a result
_SETTLING_CYCLES = 20 * CYCLES_PER_US  # for the firmware to complete a result of several fields
_MAX_EDGES_PER_SLOT = 100_000
_MIN_SWEEP_SLOTS = 3  # so that requests leave time for a 38 ms pulse and for echoes to decay


class SonarChannel:
    """One sonar's pins, results and host."""

    def __init__(self, rig: "Rig", name: str) -> None:
        self._rig, self._pruss, self.name = rig, rig.pruss, name
        self.pins = rig.settings.sonars[name]
        self.host = Host(rig.pruss, rig.core, rig.load_firmware)
        self.monitor = ResultMonitor(name, rig.settings)
        self.generator = EchoGenerator(
            rig.pruss,
            rig.core.number,
            self.pins,
            lambda: rig.get_pulse(name),
            self._handle_rise,
            self._add_ping,
        )
        self.activity_cycle = 0  # of the last trigger, or the last result while the echo pin was high
        self.request_cycle = -inf  # of a request that the firmware hasn't acted on
        self._result_cycle = -1
        self._rpmsg_messages: list[bytes] = []
        self._uart_bytes = b""

    def queue_messages(self, rpmsg_messages: list[bytes], uart_bytes: bytes) -> None:
        self._rpmsg_messages += rpmsg_messages
        self._uart_bytes += uart_bytes

    def poll_result(self, is_final: bool = False) -> None:
        """Pass a new result to the monitor. Unless `is_final`, one that is still being written waits."""
        self._rig.collect_messages()
        host, now = self.host, self._pruss.cycles
        host.deliver_messages(self._rpmsg_messages, self._uart_bytes)
        self._rpmsg_messages, self._uart_bytes, host.newest_data_cycle = [], b"", -1
        distance = self._rig.instance.read_range(host, self.name)
        cycle = host.newest_data_cycle
        is_incomplete = 0 < now - cycle < _SETTLING_CYCLES and not is_final
        if distance is None or cycle <= self._result_cycle or is_incomplete:
            return
        self._result_cycle, self.request_cycle = cycle, -inf
        if self.generator.is_echo_high:
            self.activity_cycle = now
        self.monitor.add_result(distance, cycle)

    def _handle_rise(self) -> None:
        self.poll_result(is_final=True)
        self.monitor.accept_provisional_result()
        self._result_cycle = max(self._result_cycle, self._pruss.cycles - 1)
        self._rig.handle_trigger_rise()

    def _add_ping(self, ping: PingRecord) -> None:
        self.activity_cycle, self.request_cycle = self._pruss.cycles, -inf
        self.monitor.add_ping(ping)
        self._rig.on_ping(self.name, ping)
        if ping.end_cycle < inf:
            self._schedule_poll(ping, _FIRST_POLL_DELAY_CYCLES)

    def _schedule_poll(self, ping: PingRecord, delay_cycles: int) -> None:
        def poll_until_answered() -> None:
            if self.generator.last_ping is ping:
                self.poll_result()
                if self.monitor.last_answered_ping is not ping and delay_cycles < CYCLES_PER_SECOND:
                    self._schedule_poll(ping, 2 * delay_cycles)

        self._pruss.schedule(int(ping.end_cycle) + delay_cycles, poll_until_answered)


class Rig:
    """Every method that advances the clock raises `FirmwareError` if the firmware crashes.

    Attributes:
        get_pulse: Returns the response to a trigger of the named sonar, at the current cycle.
        on_ping: Called with the sonar's name and the record of each trigger.
    """

    def __init__(self, adapter: LoadedAdapter, image: bytes, seed: int | None = None) -> None:
        """Load `image`, over random RAM and registers if there is a `seed`. Raises BadInput."""
        self.settings, self._image, self._requested_sonars = adapter.settings, image, adapter.requested_sonars
        self.get_pulse: Callable[[str], Pulse] = lambda name: Pulse(0)
        self.on_ping: Callable[[str, PingRecord], None] = lambda name, ping: None
        self.pruss, self.instance = Pruss(), adapter.create_instance()
        self.core = self.pruss.cores[adapter.core]
        self.timeout_cycles = round(self.settings.timeout * CYCLES_PER_SECOND)
        self._has_triggered, self._slot_count = False, 0
        self._driven_pins: set[str] = set()
        if seed is not None:
            self.pruss.randomize_state(seed)
        self.channels = {name: SonarChannel(self, name) for name in self.settings.sonars}
        self.load_firmware()
        for channel in self.channels.values():
            channel.poll_result()  # so that an invalid address is reported before the firmware runs

    def load_firmware(self) -> None:
        self.core.load(self._image)
        self.instance.prepare(Host(self.pruss, self.core, partial(self.core.load, self._image)))

    def wait_for_first_trigger(self) -> None:
        """Run the firmware's start-up, until the rising edge of its first trigger."""
        while not self._has_triggered:
            self.run_next_slot()

    def run_next_slot(self) -> None:
        """Run one slot of the default length, in which the adapter's sonars take turns."""
        names = [None] * (_MIN_SWEEP_SLOTS - 1) + list(self.channels)
        self._slot_count += 1
        self.run_slot(names[self._slot_count % len(names)], TICK_US)

    def run_slot(self, sonar: str | None, duration_us: int) -> None:
        """Request a ping of `sonar` if the firmware needs that, run for `duration_us`, and poll."""
        self.pruss.forget_history()
        for channel in self.channels.values():
            channel.generator.start_slot()
        if sonar in self._requested_sonars:
            self._request_ping(self.channels[sonar])
        try:
            self.pruss.idle(duration_us * CYCLES_PER_US)
        except PruFault as fault:
            raise FirmwareError(f"the firmware crashed: {fault}") from None
        self._inspect_edges()
        for channel in self.channels.values():
            channel.poll_result()
            self._check_started(channel)

    def collect_messages(self) -> None:
        rpmsg_messages = [message.data for message in self.pruss.rpmsg[self.core.number].receive()]
        uart_bytes = self.pruss.uart.receive()
        for channel in self.channels.values():
            channel.queue_messages(rpmsg_messages, uart_bytes)

    def handle_trigger_rise(self) -> None:
        if not self._has_triggered:
            self._has_triggered = True
            self.pruss.request_stop()

    def find_first_mismatch(self) -> Mismatch | None:
        mismatches = (channel.monitor.first_mismatch for channel in self.channels.values())
        return min(filter(None, mismatches), default=None)

    def find_short_triggers(self) -> list[str]:
        """Return a message for each sonar that has had a trigger of less than MIN_TRIGGER_US."""
        return [
            f"{name} had {generator.short_trigger_count} of {generator.trigger_count} triggers shorter than "
            f"{MIN_TRIGGER_US} µs, down to {generator.min_trigger_us:g} µs"
            for name, channel in self.channels.items()
            if (generator := channel.generator).short_trigger_count
        ]

    def find_stall(self) -> str | None:
        """Return a message if a sonar has had no trigger, or an echo no result, within the timeout."""
        start_cycle, timeout = self.pruss.cycles - self.timeout_cycles, self.settings.timeout
        for channel in sorted(self.channels.values(), key=lambda channel: channel.activity_cycle):
            if channel.generator.last_ping and channel.activity_cycle < start_cycle:
                # Sonars are usually pinged in turn, so the cause is the latest ping of any.
                latest = max(self.channels.values(), key=lambda channel: channel.activity_cycle)
                ping = latest.generator.last_ping or channel.generator.last_ping
                return (
                    f"the firmware stopped triggering {channel.name} for {timeout:g} s, "
                    f"after {latest.name} had {ping.description}; {self.describe_core()}"
                )
            if (echo := channel.monitor.oldest_unanswered_echo) and echo.end_cycle < start_cycle:
                return (
                    f"the firmware stopped writing results of {channel.name} for {timeout:g} s, "
                    f"after {echo.description}; {self.describe_core()}"
                )
        return None

    def describe_missing_result(self, channel: SonarChannel) -> str:
        causes = "".join(f"; {message}" for message in self.find_short_triggers())
        return (
            f"the firmware never wrote a result of {channel.name} {' or '.join(channel.host.result_sources)} "
            f"after {channel.generator.trigger_count} triggers, with the echo on {channel.pins.echo} "
            f"({', '.join(channel.generator.echo_pins)}){causes}; {self.describe_core()}"
        )

    def describe_core(self) -> str:
        core = self.core
        return (
            f"PRU{core.number} {'halted' if core.halted else 'is'} at "
            f"{core.debug_info.describe_location(core.pc)}, `{core.disassemble_at(core.pc)}`"
        )

    def take_snapshot(self, edge_limit: int) -> Snapshot:
        """Return the backtrace, the coverage and the last `edge_limit` edges, with the sonars' pins named."""
        pin_names = {
            pin: f"{name}_{role}_{pin.partition('.')[0]}"
            for name, channel in self.channels.items()
            for role, pins in (
                ("trigger", channel.generator.trigger_pins),
                ("echo", channel.generator.echo_pins),
            )
            for pin in pins
            if pin != ECAP_INPUT
        }
        return take_snapshot(self.core, pin_names, edge_limit)

    def _request_ping(self, channel: SonarChannel) -> None:
        """Send a request, unless an earlier one is outstanding. It is repeated in case it was lost."""
        if self.pruss.cycles - channel.request_cycle > self.timeout_cycles / 4:
            channel.request_cycle = self.pruss.cycles
            self.instance.request_ping(channel.host, channel.name)

    def _inspect_edges(self) -> None:
        ports = {f"gpio{bank}": self.pruss.gpio[bank].output_edges for bank in range(4)}
        ports[f"pru{self.core.number}.r30"] = self.core.output_edges
        edge_count = sum(map(len, ports.values())) + len(self.pruss.events)
        if any(not channel.generator.trigger_count for channel in self.channels.values()):
            self._driven_pins.update(f"{port}.{bit}" for port, edges in ports.items() for _, bit, _ in edges)
        if edge_count > _MAX_EDGES_PER_SLOT:
            raise FirmwareError(
                f"the firmware's pins or events changed more than {_MAX_EDGES_PER_SLOT} times in one "
                f"tick, which is the limit; {self.describe_core()}"
            )

    def _check_started(self, channel: SonarChannel) -> None:
        start_cycle, generator = self.pruss.cycles - self.timeout_cycles, channel.generator
        if not generator.trigger_count and start_cycle > 0:
            driven_pins = sorted(find_header_pin(pin, self.core.number) for pin in self._driven_pins)
            cause = (
                "the pin rose and never fell"
                if generator.is_trigger_high
                else f"it drove {', '.join(driven_pins[:8]) or 'no pin'}"
            )
            raise FirmwareError(
                f"the firmware never triggered {channel.name} on {channel.pins.trigger} "
                f"({', '.join(generator.trigger_pins)}) in {self.settings.timeout:g} s: {cause}; "
                f"{self.describe_core()}"
            )
        echo = channel.monitor.oldest_unanswered_echo
        if not channel.monitor.result_count and echo and echo.end_cycle < start_cycle:
            raise FirmwareError(self.describe_missing_result(channel))
