"""Hours of emulated operation, and every counter's wrap. Wait loops are skipped, so this takes seconds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from firmware import pins
from firmware.drivers.sonars import SonarDriver
from firmware.drivers.stimulus import StimulusDriver
from firmware.pru import STIMULUS_ELF, layout
from firmware.pru.layout import Header, Sonar, SonarChannel
from hal import LONGEST_ECHO_US, SHORTEST_ECHO_US, TICK_US, Car, Ping
from hil.bench import Bench
from hil.pru import CYCLES_PER_US, Pruss
from hil.pru.bus import DATA_RAM_BYTES
from hil.pru.state import WORD_MASK
from hil.regression.checks import fail_test
from hil.regression.firmware_rig import (
    DEFAULT_CHANNELS,
    SHARED_RAM_INDEX,
    SLOT_TOLERANCE_US,
    FirmwareRig,
    MemoryMonitor,
    Pulse,
    get_channel_offset,
    get_signed_difference,
    read_emulated_firmware,
    run_emulator,
)
from hil.virtual.beaglebone.emulated import EmulatedMachine

_SOAK_US = 73 * 60 * 10**6  # a 32-bit count of microseconds wraps after 71.6 minutes
_COUNTER_BOUNDARIES = (2**24, 2**31, 2**32)  # days to years away
_CHANNEL_COUNT = len(DEFAULT_CHANNELS)
_SWEEP_US = _CHANNEL_COUNT * TICK_US
_SWEEPS_PER_BATCH = 200  # with the same echoes
_MAX_INTERPRETED_CYCLES = 10**9  # bounds the CPU time of a firmware whose wait loops can't be skipped
_EXPECTED_EVENTS = [pins.FIRST_EVENT + channel for channel in range(_CHANNEL_COUNT)]
_EXPECTED_EDGE_BITS = [bits.trigger_bit for bits in DEFAULT_CHANNELS for _ in range(2)]


def test_soak_idle(bench: Bench) -> None:
    rig = FirmwareRig(read_emulated_firmware(bench), bench.seed)
    while rig.pruss.cycles < _SOAK_US * CYCLES_PER_US:
        rig.check_idle(1)
        rig.run_cycles(10**6 * CYCLES_PER_US)
        _limit_interpreted_cycles(rig.core.cycles, rig.core.skipped_cycles)
    for boundary in _COUNTER_BOUNDARIES:
        _advance_counters(rig.pruss, [rig.ram[Header.HEARTBEAT]], boundary - 4)
        rig.check_idle(3)
    rig.ping_channel(0, Pulse(450, 5822))
    rig.run_schedule([Pulse(450, 5822)] * _CHANNEL_COUNT)


def test_soak_free_running(bench: Bench) -> None:
    with _start_soak(read_emulated_firmware(bench), bench.seed) as soak:
        while soak.sweep_count * _SWEEP_US < _SOAK_US:
            soak.run_batch(_SWEEPS_PER_BATCH)
        for boundary in _COUNTER_BOUNDARIES:
            soak.advance_counters(boundary - 4 * _CHANNEL_COUNT)
            soak.run_batch(20)


def _advance_counters(pruss: Pruss, old_counts: list[int], new_count: int) -> None:
    """Advance each register and word of RAM that is within 1 of one of `old_counts`, wherever it is kept.

    After a soak, the counts are too large to equal an index or a constant by chance.
    """
    for words in (pruss.state.cores[0].variables[:30], pruss.ram):
        old_words = words.astype(np.int64)
        for old_count in old_counts:
            is_counter = abs(old_words - old_count) <= 1
            words[is_counter] = old_words[is_counter] - old_count + new_count


def _limit_interpreted_cycles(cycle_count: int, skipped_cycle_count: int) -> None:
    if cycle_count - skipped_cycle_count > _MAX_INTERPRETED_CYCLES:
        pytest.skip(
            f"the soak was stopped after {cycle_count / CYCLES_PER_US / 1e6:.0f} emulated seconds: "
            "the emulator can't skip this firmware's wait loops"
        )


class _Soak:
    """Checks every record, trigger and event. PRU1 plays the echoes, which is faster than Python."""

    def __init__(self, machine: EmulatedMachine, stimulus: StimulusDriver, image: bytes, seed: int) -> None:
        self._pruss, self._ram, self._stimulus = machine.pruss, machine.shared_ram, stimulus
        self._random, self._core = Random(seed), machine.pruss.cores[0]
        self._memory = MemoryMonitor(self._pruss, image)
        self._memory.unprotect_words(layout.SONAR_BLOCK, layout.BLOCK_WORDS)
        self._memory.unprotect_words(layout.STIMULUS_BLOCK, layout.BLOCK_WORDS)
        self._memory.unprotect_words(DATA_RAM_BYTES // 4 - SHARED_RAM_INDEX, DATA_RAM_BYTES // 4)  # PRU1's
        self._record_views = [
            self._ram[get_channel_offset(channel) :][SonarChannel.SEQUENCE : SonarChannel.SIZE]
            for channel in range(_CHANNEL_COUNT)
        ]
        self._start_cycle, self._first_time_ns = self._pruss.cycles, 0
        self.sweep_count = self._ping_count = self._sequence = 0

    def get_context(self) -> str:
        elapsed_time = (self._pruss.cycles - self._start_cycle) / CYCLES_PER_US / 1e6
        return f"after {elapsed_time:.1f} s of free running, at ping {self._ping_count}"

    def run_batch(self, sweep_count: int) -> None:
        expected_fields = [self._set_random_echo(channel) for channel in range(_CHANNEL_COUNT)]
        for _ in range(sweep_count):
            heartbeat = self._ram[Header.HEARTBEAT]
            # Between the last ping's deadline and the next trigger.
            end_us = (self.sweep_count + 1) * _SWEEP_US - 200
            cycle_count = self._start_cycle + end_us * CYCLES_PER_US - self._pruss.cycles
            run_emulator(self._pruss, cycle_count, self.get_context)
            self._check_sweep(expected_fields)
            if get_signed_difference(self._ram[Header.HEARTBEAT], heartbeat) < _CHANNEL_COUNT:
                self._fail(f"HEARTBEAT went from {heartbeat} to {self._ram[Header.HEARTBEAT]} in one sweep")
            self.sweep_count += 1
            _limit_interpreted_cycles(self._core.cycles, self._core.skipped_cycles)
        self._memory.check_memory(self.get_context())

    def advance_counters(self, count: int) -> None:
        """Set HEARTBEAT, each SEQUENCE and PINGS to `count`."""
        _advance_counters(self._pruss, [self._ram[Header.HEARTBEAT], self._sequence, self._ping_count], count)
        self._ping_count = self._sequence = count

    def _fail(self, message: str) -> None:
        fail_test(f"{self.get_context()}, {message}")

    def _set_random_echo(self, channel: int) -> list[int]:
        valid_pulse = Pulse(450, self._random.randint(SHORTEST_ECHO_US, LONGEST_ECHO_US))
        pulse = self._random.choice([valid_pulse] * 3 + [Pulse(), Pulse(450, 38_000), Pulse(is_busy=True)])
        self._stimulus.set_response(channel, Ping(pulse.is_busy, int(pulse.delay_us), int(pulse.width_us)))
        return pulse.get_expected_fields()

    def _check_sweep(self, expected_fields: list[list[int]]) -> None:
        self._sequence = self._sequence + 2 & WORD_MASK
        for channel, record_view in enumerate(self._record_views):
            *words, time_ns = record_view.tolist()
            if words != (expected_words := [self._sequence, self._ping_count, *expected_fields[channel]]):
                self._fail(f"channel {channel}'s SEQUENCE to WIDTH_US are {words}, not {expected_words}")
            if not (slot_index := self.sweep_count * _CHANNEL_COUNT + channel):
                self._first_time_ns = time_ns
            drift_ns = get_signed_difference(time_ns, self._first_time_ns + slot_index * TICK_US * 1000)
            if abs(drift_ns) > 1000 * SLOT_TOLERANCE_US:
                self._fail(f"the slots have drifted by {drift_ns / 1000:+.1f} µs")
            self._ping_count = self._ping_count + 1 & WORD_MASK
        if self._ram[Sonar.PINGS] != self._ping_count:
            self._fail(f"PINGS is {self._ram[Sonar.PINGS]}")
        if (events := [event for _, event in self._pruss.events]) != _EXPECTED_EVENTS:
            self._fail(f"one sweep raised the system events {events[:20]}, not {_EXPECTED_EVENTS}")
        if (edge_bits := [bit for _, bit, _ in self._core.output_edges]) != _EXPECTED_EDGE_BITS:
            self._fail(f"one sweep toggled bits {edge_bits[:20]} of R30, not {_EXPECTED_EDGE_BITS}")
        self._pruss.forget_history()


@contextmanager
def _start_soak(image: bytes, seed: int) -> Iterator[_Soak]:
    with ExitStack() as stack:
        machine = EmulatedMachine(Path(stack.enter_context(TemporaryDirectory(prefix="sonarbench-"))))
        machine.randomize_state(seed)
        stimulus = stack.enter_context(StimulusDriver(machine, STIMULUS_ELF.read_bytes()))
        sonars = stack.enter_context(SonarDriver(machine, image, Car()))
        machine.pruss.forget_history()
        soak = _Soak(machine, stimulus, image, seed)
        sonars.start_free_running()
        yield soak
