"""The firmware alone on an emulated PRU0, with this process as both its host and its sonars.

Unlike a bench, the rig observes every pin, event and word of RAM on every cycle. It checks them at each ping.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, NoReturn

import numpy as np
import pytest

from firmware import pins
from firmware.pru import layout
from firmware.pru.build import read_firmware
from firmware.pru.layout import Failsafe, Header, Schedule, Sonar, SonarChannel
from hal import DEADLINE_US, TICK_US, Car, Ping, pulse_status
from hal.glitches import Glitch, compute_edge_times
from hil.bench import Bench
from hil.pru import CYCLES_PER_US, PruFault, Pruss, iep
from hil.pru.bus import DATA_RAM_BYTES, IEP
from hil.pru.image import read_image
from hil.pru.pins import INPUT_PIN_COUNT
from hil.pru.state import CARRY, NS_PER_CYCLE, PAGE_SHIFT, WORD_MASK
from hil.regression.checks import fail_test

SHARED_RAM_INDEX = layout.PRU_ADDRESS // 4  # in `Pruss.ram`
SLOT_TOLERANCE_US = 20
DEFAULT_CHANNELS = tuple(bits for bits in pins.get_sonar_bits(Car()) if bits)

_POLL_CYCLES = 20 * CYCLES_PER_US  # an echo's delay must exceed this
_MAX_SINGLE_STEPS = 2000
_SETTLING_CYCLES = 10_000  # for the firmware to read the timer after it is set
_RESPONSE_TIMEOUT_US = 100_000
_TIMESTAMP_TOLERANCE_NS = 2000
_POLLING_ERROR_US = 0.24


class Pulse(NamedTuple):
    """The response to one trigger. A `width_us` of 0 is no pulse, and `is_busy` holds the pin high.

    The measured delay and width may each differ by `tolerance_us`.
    """

    delay_us: float = 450
    width_us: float = 0
    is_busy: bool = False
    glitches: tuple[Glitch, ...] = ()
    tolerance_us: float = 0

    def get_expected_fields(self, deadline_us: int = DEADLINE_US) -> list[int]:
        """Return the record's STATUS, DELAY_US and WIDTH_US."""
        delay_us = round(self.delay_us)
        width_us = min(round(self.width_us), deadline_us - delay_us)
        if self.is_busy or width_us <= 0:
            delay_us = width_us = 0
        status = pulse_status(Ping(self.is_busy, delay_us, width_us), deadline_us)
        return [layout.STATUS_CODES.index(status), delay_us, width_us]

    def __str__(self) -> str:
        text = f"an echo of {self.width_us:.1f} µs after {self.delay_us:.1f} µs"
        if self.is_busy or not self.width_us:
            text = "an echo pin that is already high" if self.is_busy else "no echo"
        glitch_texts = [f"{width_us:g} µs at {start_us:.1f} µs" for start_us, width_us in self.glitches[:6]]
        return f"{text} and glitches of {', '.join(glitch_texts)}" if glitch_texts else text


# One for each path through the firmware: ok, beyond the range, truncated, missing, late and busy.
PULSE_KINDS = (
    Pulse(450, 583),
    Pulse(500, 24_000),
    Pulse(550, 38_000),
    Pulse(),
    Pulse(DEADLINE_US - 0.2, 200),
    Pulse(is_busy=True),
)


def _set_stale_timer_configuration(pruss: Pruss, random: Random) -> None:
    """Run the timer at another rate, and make compare register 0 reset it within 3 ms."""
    pruss.iep_count = count = random.getrandbits(31)
    for offset, value in ((iep.CMP0, count + 3_000_000), (iep.CMP_CFG, 0x1FF), (iep.GLOBAL_CFG, 0x111)):
        pruss.cores[0].write(IEP + offset, value.to_bytes(4, "little"))


def _build_register_setter(index: int, mask: int = WORD_MASK) -> Callable[[Pruss, Random], None]:
    def set_register(pruss: Pruss, random: Random) -> None:
        pruss.state.cores[0].variables[index] = random.getrandbits(32) & mask  # `index` may be CARRY

    return set_register


def _build_ram_setter(words: slice) -> Callable[[Pruss, Random], None]:
    def set_ram(pruss: Pruss, random: Random) -> None:
        pruss.ram[words] = np.frombuffer(random.randbytes(pruss.ram[words].nbytes), np.uint32)

    return set_ram


def _set_scratchpad(pruss: Pruss, random: Random) -> None:
    pruss.state.scratchpad[:] = [random.getrandbits(32) for _ in pruss.state.scratchpad]


# What an earlier program can leave behind, by its name in a diagnosis.
STATE_SETTERS = {
    **{f"r{index}": _build_register_setter(index) for index in range(30)},
    "r30": _build_register_setter(30, sum(1 << bits.trigger_bit for bits in DEFAULT_CHANNELS)),
    "the carry flag": _build_register_setter(CARRY, 1),
    "the scratchpad": _set_scratchpad,
    "data RAM": _build_ram_setter(slice(2 * DATA_RAM_BYTES // 4)),
    "shared RAM": _build_ram_setter(slice(SHARED_RAM_INDEX, None)),
    "the timer's registers": _set_stale_timer_configuration,
}


def read_emulated_firmware(bench: Bench) -> bytes:
    """Return the image under test, or skip the test if `bench` is a real board."""
    if bench.kind != "virtual":
        pytest.skip("not applicable on a real board: only the emulator can observe this")
    return read_firmware(bench.firmware_path)


def run_emulator(
    pruss: Pruss, cycle_count: int, get_context: Callable[[], str], until_event: bool = False
) -> bool:
    """Call `pruss.idle`, and fail the test if the firmware crashes."""
    try:
        return pruss.idle(max(0, cycle_count), until_event)
    except PruFault as fault:
        message = f"{get_context()}, the firmware crashed: {fault}"
    # Outside the handler, because a `BenchError` as its context means not evaluated.
    raise pytest.fail.Exception(message, pytrace=False)


def get_channel_offset(channel: int) -> int:
    """Return the index in shared RAM of `channel`'s first word."""
    return layout.SONAR_BLOCK + Sonar.CHANNELS + channel * SonarChannel.SIZE


def get_signed_difference(minuend: int, subtrahend: int) -> int:
    """Subtract two 32-bit counts that may have wrapped."""
    return (minuend - subtrahend + 2**31 & WORD_MASK) - 2**31


class MemoryMonitor:
    """Detects changes to RAM outside PRU0's data RAM and the data segments of `image`."""

    def __init__(self, pruss: Pruss, image: bytes) -> None:
        self._ram, self._expected_ram = pruss.ram, pruss.ram.copy()
        self._page_table = pruss.state.page_table
        self._is_protected = np.ones(len(self._ram), bool)
        for address, content in [(0, bytes(DATA_RAM_BYTES)), *read_image(image).data]:
            self._is_protected[address // 4 : (address + len(content) + 3) // 4] = False

    def unprotect_words(self, offset: int, word_count: int) -> None:
        """Allow all changes to the words at `offset`, which is relative to shared RAM."""
        self._is_protected[SHARED_RAM_INDEX + offset :][:word_count] = False

    def accept_words(self, offset: int, word_count: int = 1) -> None:
        """Expect the current values of the words at `offset`, which is relative to shared RAM."""
        words = slice(SHARED_RAM_INDEX + offset, SHARED_RAM_INDEX + offset + word_count)
        self._expected_ram[words] = self._ram[words]

    def check_memory(self, context: str) -> None:
        if self._page_table.any():
            address = int(np.flatnonzero(self._page_table)[0]) << PAGE_SHIFT
            fail_test(f"{context}, the firmware accessed Linux's memory, in the page at {address:#x}")
        changed_indices = np.flatnonzero((self._ram != self._expected_ram) & self._is_protected)
        if changed_indices.size:
            index = int(changed_indices[0])
            fail_test(
                f"{context}, the firmware overwrote unrelated memory: {4 * changed_indices.size} bytes of "
                f"{'shared RAM' if index >= SHARED_RAM_INDEX else 'the data RAM of PRU1'}, from address "
                f"{4 * index:#x} ({self._expected_ram[index]:#x} became {self._ram[index]:#x})"
            )


class FirmwareRig:
    """Starts `image`. Every method fails the test if the firmware departs from layout.py's protocol.

    Args:
        image: The ELF file's content.
        seed: Determines the initial state and the levels of unrelated input pins.
        randomized_state: The keys of `STATE_SETTERS` to apply. All other state is zero.
    """

    def __init__(self, image: bytes, seed: int, randomized_state: Sequence[str] = (*STATE_SETTERS,)) -> None:
        self.pruss, self.random = Pruss(), Random(seed)
        self.core, self.ram = self.pruss.cores[0], self.pruss.shared_ram.cast("I")
        self.tick_us, self.deadline_us = TICK_US, DEADLINE_US
        self.ping_order: Sequence[int] = range(len(DEFAULT_CHANNELS))
        self.event_cycles: list[int] = []
        self.last_trigger_cycles = (0, 0)  # of the rising and the falling edge
        self._channels: dict[int, pins.SonarBits] = {}
        self._context = "at start-up"
        for name in randomized_state:
            STATE_SETTERS[name](self.pruss, Random(f"{seed} {name}"))
        self._memory = MemoryMonitor(self.pruss, image)
        self._start_firmware(image)
        for channel, bits in enumerate(DEFAULT_CHANNELS):
            self.connect_channel(channel, bits)

    def connect_channel(self, channel: int, bits: pins.SonarBits) -> None:
        self._channels[channel] = bits
        self.write_word(get_channel_offset(channel) + SonarChannel.TRIGGER_MASK, 1 << bits.trigger_bit)
        self.write_word(get_channel_offset(channel) + SonarChannel.ECHO_MASK, 1 << bits.echo_bit)

    def write_word(self, offset: int, value: int) -> None:
        self.ram[offset] = value
        self._memory.accept_words(offset)

    def set_timer(self, count_ns: int) -> None:
        self.pruss.iep_count = count_ns
        self._timer_offset_ns = count_ns - NS_PER_CYCLE * self.pruss.cycles

    def set_time_to_boundary(self, boundary_ns: int, lead_time_ns: int) -> None:
        """Set the timer so that it reaches `boundary_ns` at `lead_time_ns` after this call returns."""
        self.set_timer(boundary_ns - lead_time_ns - NS_PER_CYCLE * _SETTLING_CYCLES)
        self.run_cycles(_SETTLING_CYCLES)

    def read_record(self, channel: int) -> list[int]:
        """Return the words from SEQUENCE to TIME_NS."""
        return self.ram[get_channel_offset(channel) :][SonarChannel.SEQUENCE : SonarChannel.SIZE].tolist()

    def send_request(self, which: int, free: int = 0, request: int | None = None) -> None:
        """Write a request, and run until the cycle of its acknowledgement."""
        self._context = f"after a request with WHICH = {which} and FREE = {free}"
        if request is None:
            request = self.ram[Header.REQUEST] + 1 & WORD_MASK
        for offset, value in ((Sonar.WHICH, which), (Sonar.FREE, free), (Header.REQUEST, request)):
            self.write_word(offset, value)
        self._wait_for_word(Header.ANSWERED, request, f"request {request:#x} was never acknowledged")

    def ping_channel(
        self, channel: int, pulse: Pulse, request: int | None = None, is_initially_high: bool | None = None
    ) -> None:
        """Request and check one ping. By default, the echo pin is initially high if `pulse` is busy."""
        self._set_input_levels(channel, pulse.is_busy if is_initially_high is None else is_initially_high)
        self.send_request(channel, 0, request)
        self._check_ping(channel, pulse)

    def run_schedule(self, pulses: Sequence[Pulse], first_slot: int = 0, free: int = 1) -> None:
        """Start free-running mode, and check one slot for each of `pulses`. Pinging continues afterwards."""
        first_trigger_cycle = 0
        for index, pulse in enumerate(pulses):
            channel = self.ping_order[(first_slot + index) % len(self.ping_order)]
            self._set_input_levels(channel, pulse.is_busy)
            expected_cycle = first_trigger_cycle + index * self.tick_us * CYCLES_PER_US
            heartbeat = self.ram[Header.HEARTBEAT]
            if index:
                self.run_cycles(expected_cycle - 2 * _POLL_CYCLES - self.pruss.cycles)
            else:
                self.send_request(first_slot, free)
            trigger_cycle = self._check_ping(channel, pulse)
            if not index:
                first_trigger_cycle = trigger_cycle
            elif abs(error_us := (trigger_cycle - expected_cycle) / CYCLES_PER_US) > SLOT_TOLERANCE_US:
                self._fail(f"slot {index} starts {error_us:+.1f} µs from {index} × {self.tick_us} µs")
            self.run_cycles(_POLL_CYCLES)
            self._check_heartbeat(heartbeat)

    def check_idle(self, slot_count: int = 2) -> None:
        """Check that only the heartbeat changes for `slot_count` slots."""
        for _ in range(slot_count):
            heartbeat = self.ram[Header.HEARTBEAT]
            self.run_cycles(self.tick_us * CYCLES_PER_US)
            self._check_heartbeat(heartbeat)
        self._check_no_activity()

    def run_cycles(self, cycle_count: int, until_event: bool = False) -> bool:
        return run_emulator(self.pruss, cycle_count, lambda: self._context, until_event)

    def _fail(self, message: str) -> NoReturn:
        fail_test(f"{self._context}, {message}")

    def _start_firmware(self, image: bytes) -> None:
        nonce = self.random.getrandbits(32) | 1
        self.ram[Header.NONCE], self.ram[Header.STARTED] = nonce, 0
        self.core.load(image)
        self._wait_for_word(Header.STARTED, nonce, "the firmware never copied NONCE to STARTED")
        header = {Header.NONCE: nonce, Header.MAGIC: layout.SONAR_MAGIC, Header.STARTED: nonce}
        for offset in range(layout.BLOCK_WORDS):
            if offset != Header.HEARTBEAT and self.ram[offset] != header.get(offset, 0):
                self._fail(
                    f"STARTED was written while word {offset} of the block was {self.ram[offset]:#x}, "
                    f"not {header.get(offset, 0):#x}"
                )
        self.has_schedule = self.ram[layout.SCHEDULE_BLOCK + Schedule.STARTED] == nonce
        self.has_failsafe = self.ram[layout.SCHEDULE_BLOCK + Failsafe.STARTED] == nonce
        self._memory.unprotect_words(
            layout.SCHEDULE_BLOCK + Failsafe.SEEN, 2 * self.has_failsafe
        )  # and STOPS
        self._memory.accept_words(layout.SONAR_BLOCK, layout.BLOCK_WORDS)
        self._memory.accept_words(layout.SCHEDULE_BLOCK, layout.BLOCK_WORDS * self.has_schedule)
        self._memory.unprotect_words(Header.HEARTBEAT, 1)
        self._memory.unprotect_words(Header.ANSWERED, 1)
        spare_offset = get_channel_offset(len(pins.CHANNEL_JUMPERS))
        self._memory.unprotect_words(spare_offset, layout.BLOCK_WORDS - spare_offset)
        if self.core.registers[30]:
            self._fail(f"R30 is {self.core.registers[30]:#x}: every output pin must start low")
        self.set_timer(self.pruss.iep_count)
        self.pruss.forget_history()
        self._memory.check_memory(self._context)

    def _wait_for_word(self, offset: int, expected_value: int, timeout_message: str) -> None:
        start_cycle = self.pruss.cycles
        while self.ram[offset] != expected_value:
            elapsed_cycles = self.pruss.cycles - start_cycle
            if elapsed_cycles > _RESPONSE_TIMEOUT_US * CYCLES_PER_US:
                self._fail(timeout_message)
            self.run_cycles(1 if elapsed_cycles < _MAX_SINGLE_STEPS else _POLL_CYCLES)

    def _set_input_levels(self, channel: int, echo_level: bool) -> None:
        """Set `channel`'s echo pin to `echo_level`, and each other input at random."""
        for bit in range(INPUT_PIN_COUNT):
            is_echo = bit == self._channels[channel].echo_bit
            self.core.set_input(bit, echo_level if is_echo else self.random.random() < 0.5)

    def _check_ping(self, channel: int, pulse: Pulse) -> int:
        """Respond to the next trigger, and run until the interrupt. Return the trigger's first cycle."""
        self._context = f"pinging channel {channel} with {pulse}"
        previous_sequence = self.read_record(channel)[0]
        rise_cycle, fall_cycle = self._wait_for_trigger(channel)
        self.last_trigger_cycles = rise_cycle, fall_cycle
        trigger_time_ns = self.pruss.iep_count - NS_PER_CYCLE * (self.pruss.cycles - fall_cycle)
        self._wait_for_event(channel, pulse, fall_cycle, rise_cycle + self.tick_us * CYCLES_PER_US)
        ping_number = len(self.event_cycles) - 1
        sequence, number, *fields, time_ns = self.read_record(channel)
        if sequence == previous_sequence or sequence & 1 or self.ram[Sonar.PINGS] == ping_number:
            self._fail(
                f"the interrupt precedes its data: SEQUENCE went from {previous_sequence} to {sequence} "
                f"and PINGS was {self.ram[Sonar.PINGS]} when the event of ping {ping_number} was raised"
            )
        expected_fields = pulse.get_expected_fields(self.deadline_us)
        for offset_us in (-_POLLING_ERROR_US, _POLLING_ERROR_US):  # near a tie, a delay may round either way
            if fields == pulse._replace(delay_us=pulse.delay_us + offset_us).get_expected_fields(
                self.deadline_us
            ):
                expected_fields = fields
        if fields[0] == expected_fields[0] and all(
            abs(actual - expected) <= pulse.tolerance_us
            for actual, expected in zip(fields, expected_fields, strict=True)
        ):
            expected_fields = fields
        actual_words = [sequence, number, *fields, self.ram[Sonar.PINGS]]
        expected_words = [previous_sequence + 2, ping_number, *expected_fields]
        names = "SEQUENCE", "NUMBER", "STATUS", "DELAY_US", "WIDTH_US", "PINGS"
        for name, actual, expected in zip(
            names, actual_words, [*expected_words, ping_number + 1], strict=True
        ):
            if actual != expected:
                self._fail(f"{name} is {actual} at the interrupt, not {expected}")
        if abs(error_ns := get_signed_difference(time_ns, trigger_time_ns)) > _TIMESTAMP_TOLERANCE_NS:
            self._fail(f"TIME_NS is {error_ns:+} ns from the trigger's falling edge")
        self._memory.accept_words(get_channel_offset(channel) + SonarChannel.SEQUENCE, 2 + len(fields) + 1)
        self._memory.accept_words(Sonar.PINGS)
        self._check_no_activity(expected_edge_count=2, expected_event_count=1)
        return rise_cycle

    def _wait_for_trigger(self, channel: int) -> tuple[int, int]:
        """Return the cycles of the trigger's two edges."""
        trigger_bit = self._channels[channel].trigger_bit
        end_cycle = self.pruss.cycles + self.tick_us * CYCLES_PER_US
        while len(self.core.output_edges) < 2 and self.pruss.cycles < end_cycle:
            self.run_cycles(_POLL_CYCLES, until_event=True)
        edges = self.core.output_edges
        self._check_pins([bit for _, bit, _ in edges if bit != trigger_bit])
        if len(edges) < 2:
            self._fail("the trigger stays high" if edges else "there is no trigger within one slot")
        if not 10 <= (width_us := (edges[1][0] - edges[0][0]) / CYCLES_PER_US) <= 100:
            self._fail(f"the trigger lasts {width_us:.1f} µs, where 10 to 100 are allowed")
        return edges[0][0], edges[1][0]

    def _wait_for_event(self, channel: int, pulse: Pulse, fall_cycle: int, end_cycle: int) -> None:
        echo_bit = self._channels[channel].echo_bit
        for index, time_us in enumerate(compute_edge_times(pulse.delay_us, pulse.width_us, pulse.glitches)):
            cycle = fall_cycle + round(time_us * CYCLES_PER_US)
            if self.pruss.events or self.run_cycles(min(cycle, end_cycle) - self.pruss.cycles, True):
                break
            self.core.set_input(echo_bit, index % 2 == 0)
        if not (self.pruss.events or self.run_cycles(end_cycle - self.pruss.cycles, True)):
            self._fail("no interrupt is raised within the slot")
        event_cycle, event = self.pruss.events[0]
        if event != pins.FIRST_EVENT + channel:
            self._fail(f"system event {event} is raised, not {pins.FIRST_EVENT + channel}")
        self.event_cycles.append(event_cycle)

    def _check_pins(self, unrelated_bits: list[int]) -> None:
        if unrelated_bits:
            bit_list = ", ".join(map(str, sorted(set(unrelated_bits))))
            self._fail(f"the firmware drives unrelated output pins: bits {bit_list} of R30")

    def _check_no_activity(self, expected_edge_count: int = 0, expected_event_count: int = 0) -> None:
        if extra_bits := [bit for _, bit, _ in self.core.output_edges[expected_edge_count:]]:
            trigger_bits = [bits.trigger_bit for bits in self._channels.values()]
            self._check_pins([bit for bit in extra_bits if bit not in trigger_bits])
            self._fail(f"there is an unrequested trigger on bit {extra_bits[0]} of R30")
        if extra_events := self.pruss.events[expected_event_count:]:
            self._fail(f"system event {extra_events[0][1]} is raised with no new record")
        for bank, gpio in enumerate(self.pruss.gpio):
            if gpio.output_edges:
                self._fail(
                    f"the firmware drives an unrelated output pin: gpio{bank}.{gpio.output_edges[0][1]}"
                )
        expected_count = self._timer_offset_ns + NS_PER_CYCLE * self.pruss.cycles
        if error_ns := get_signed_difference(self.pruss.iep_count, expected_count):
            self._fail(
                f"the timer, which PRU1 shares, is off by {error_ns:+} ns: it was written or misconfigured"
            )
        self._memory.check_memory(self._context)
        self.pruss.forget_history()

    def _check_heartbeat(self, previous_heartbeat: int) -> None:
        if get_signed_difference(self.ram[Header.HEARTBEAT], previous_heartbeat) <= 0:
            self._fail(
                f"HEARTBEAT went from {previous_heartbeat} to {self.ram[Header.HEARTBEAT]} in one slot"
            )
