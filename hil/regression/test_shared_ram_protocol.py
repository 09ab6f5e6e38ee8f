"""The protocol of layout.py, cycle by cycle: requests, records, interrupts, and what must not change."""

from random import Random

import pytest

from firmware import pins
from firmware.pru import layout
from firmware.pru.layout import Header, Schedule, Sonar
from hal import DEADLINE_US, LONGEST_ECHO_US, SHORTEST_ECHO_US, TICK_US
from hil.bench import Bench
from hil.pru.state import NS_PER_CYCLE, WORD_MASK
from hil.regression.checks import fail_test
from hil.regression.firmware_rig import (
    DEFAULT_CHANNELS,
    PULSE_KINDS,
    FirmwareRig,
    Pulse,
    read_emulated_firmware,
)

_PUBLISH_CYCLES = 400  # before the interrupt; the record is read on each of them
_MAX_ROUNDING_OFFSET_US = 0.25  # leaves the same again for the firmware's polling error


def test_unrelated_pins_and_memory_are_untouched(bench: Bench) -> None:
    rig = _start_rig(bench)
    for channel in range(len(DEFAULT_CHANNELS)):
        for pulse in PULSE_KINDS:
            rig.ping_channel(channel, pulse)
        rig.check_idle()
    rig.run_schedule(PULSE_KINDS * len(DEFAULT_CHANNELS))


def test_interrupt_follows_complete_record(bench: Bench) -> None:
    """The rig reads each record on the cycle after its event, and it must not change afterwards."""
    rig = _start_rig(bench)
    rig.run_schedule(PULSE_KINDS)
    for pulse in PULSE_KINDS:
        rig.ping_channel(0, pulse)
        rig.check_idle(1)


@pytest.mark.parametrize("is_free_running", [False, True], ids=["on_request", "free_running"])
def test_record_changes_only_while_sequence_is_odd(bench: Bench, is_free_running: bool) -> None:
    def run_pings(rig: FirmwareRig) -> None:
        rig.ping_channel(0, Pulse(700, 900))
        for pulse in PULSE_KINDS:
            if is_free_running:
                rig.run_schedule([pulse])
            else:
                rig.ping_channel(0, pulse)

    def check_record() -> None:
        sequence, *record = rig.read_record(0)
        if sequence % 2 == 0 and (previous_record := records.setdefault(sequence, record)) != record:
            fail_test(
                f"a record is torn: it changed from {previous_record} to {record} at SEQUENCE {sequence}"
            )

    # The emulator is deterministic, so a first run gives the cycles to observe in a second.
    run_pings(reference_rig := _start_rig(bench))
    rig = _start_rig(bench)
    records: dict[int, list[int]] = {}
    for event_cycle in reference_rig.event_cycles:
        for cycle in range(event_cycle - _PUBLISH_CYCLES, event_cycle + 1):
            rig.pruss.schedule(cycle, check_record)
    run_pings(rig)


def test_random_pulses_round_to_nearest_microsecond(bench: Bench) -> None:
    rig = _start_rig(bench)
    for _ in range(60):
        delay_us = rig.random.choice([450, rig.random.randrange(50, DEADLINE_US)])
        pulse = _add_rounding_offsets(rig.random, delay_us, rig.random.randrange(SHORTEST_ECHO_US, 25_000))
        rig.ping_channel(rig.random.randrange(len(DEFAULT_CHANNELS)), pulse)


def test_status_changes_exactly_at_range_limit_and_deadline(bench: Bench) -> None:
    rig = _start_rig(bench)
    for offset_us in (-2, -1, 0, 1, 2):
        for delay_us, width_us in (
            (450, LONGEST_ECHO_US + offset_us),
            (10_000, DEADLINE_US - 10_000 + offset_us),
            (DEADLINE_US - SHORTEST_ECHO_US + offset_us, SHORTEST_ECHO_US),
            (DEADLINE_US + offset_us, 200),
        ):
            for _ in range(3):
                rig.ping_channel(0, _add_rounding_offsets(rig.random, delay_us, width_us))


def test_truncated_echo_ends_at_deadline_for_any_delay(bench: Bench) -> None:
    """The delay and the width may both round up, but their sum must not exceed the deadline."""
    rig = _start_rig(bench)
    for offset_ns in range(0, 2000, 15):
        rig.ping_channel(0, Pulse(450 + offset_ns / 1000, 38_000))


def test_timer_wrap_within_cycles_of_each_edge(bench: Bench) -> None:
    """This detects a count that is assembled from two reads of the timer."""
    rig, pulse = _start_rig(bench), Pulse(100, 200)
    request_cycle = rig.pruss.cycles
    rig.ping_channel(0, pulse)
    rise_ns, fall_ns = (NS_PER_CYCLE * (cycle - request_cycle) for cycle in rig.last_trigger_cycles)
    for edge_ns in (rise_ns - 5000, rise_ns, fall_ns, fall_ns + 100_000, fall_ns + 300_000):
        for offset_ns in range(-300, 300, 10):
            rig.set_time_to_boundary(2**32, edge_ns + offset_ns)
            rig.ping_channel(0, pulse)


@pytest.mark.parametrize("boundary_ns", [2**31, 2**32], ids=["sign_bit", "wrap"])
def test_timer_overflow_in_each_phase_of_ping(bench: Bench, boundary_ns: int) -> None:
    """A bench can't aim at the short phases, such as the trigger."""
    rig = _start_rig(bench)
    rig.check_idle(1)
    for lead_time_us in (0.2, 6, 200, 700, 15_000, DEADLINE_US, TICK_US - 100, TICK_US + 6):
        for pulse in (*PULSE_KINDS[::2], Pulse()):
            rig.set_time_to_boundary(boundary_ns, round(1000 * lead_time_us))
            try:
                rig.run_schedule([pulse, pulse])
            except pytest.fail.Exception as failure:
                fail_test(
                    f"when the timer passes {boundary_ns:#x} {lead_time_us} µs after a request: {failure}"
                )
            rig.send_request(layout.STOP_INDEX)


def test_any_change_of_request_word_is_served_once(bench: Bench) -> None:
    rig = _start_rig(bench)
    for request in (2**8, 2**16, 2**24, 2**31 - 1, 2**31, WORD_MASK, 0, 1):
        rig.ping_channel(1, PULSE_KINDS[0], request)
        rig.check_idle(1)
    for request in (2**31, WORD_MASK - 1, 0):
        rig.run_schedule(PULSE_KINDS[:1])
        rig.ping_channel(3, PULSE_KINDS[0], request)


def test_request_interrupts_free_running(bench: Bench) -> None:
    rig = _start_rig(bench)
    for first_slot in range(len(DEFAULT_CHANNELS)):
        rig.run_schedule(PULSE_KINDS[:1] * 2, first_slot, free=1 << 7 * first_slot)
        rig.run_schedule(PULSE_KINDS[:1] * 2, first_slot)
        rig.ping_channel(first_slot, PULSE_KINDS[0])
        rig.check_idle()


def test_out_of_range_request_stops_pinging(bench: Bench) -> None:
    rig = _start_rig(bench)
    channel_count = len(pins.CHANNEL_JUMPERS if rig.has_schedule else DEFAULT_CHANNELS)
    for free, first_invalid_index in enumerate([channel_count, len(DEFAULT_CHANNELS)]):
        for which in (first_invalid_index, first_invalid_index + 1, layout.STOP_INDEX, 2**8, 2**16, 2**31):
            rig.run_schedule(PULSE_KINDS[:1])
            rig.send_request(which, free)
            # After the acknowledgement, the host may prepare its next request.
            rig.write_word(Sonar.WHICH, 0)
            rig.check_idle()


def test_idle_heartbeat_period(bench: Bench) -> None:
    rig = _start_rig(bench)
    for _ in range(2):
        rig.check_idle(1)
        heartbeat = rig.ram[Header.HEARTBEAT]
        rig.run_cycles(100 * layout.HEARTBEAT_NS // NS_PER_CYCLE)
        if abs((increment := rig.ram[Header.HEARTBEAT] - heartbeat) - 100) > 1:
            fail_test(f"HEARTBEAT increased by {increment} in 100 idle periods of {layout.HEARTBEAT_NS} ns")
        rig.ping_channel(0, PULSE_KINDS[0])


def test_default_schedule_is_published(bench: Bench) -> None:
    rig = _start_schedule_rig(bench)
    expected_words = _build_schedule_words(rig)
    actual_words = rig.ram[layout.SCHEDULE_BLOCK + Schedule.TICK_NS :][: len(expected_words)].tolist()
    if actual_words != expected_words:
        fail_test(f"the schedule from TICK_NS is {actual_words} at start-up, not {expected_words}")


@pytest.mark.parametrize(("tick_us", "slot_count"), [(25_000, 1), (50_001, 7), (200_000, 32)])
def test_host_schedule_is_followed(bench: Bench, tick_us: int, slot_count: int) -> None:
    rig = _start_schedule_rig(bench)
    channel_count = len(pins.CHANNEL_JUMPERS)
    trigger_bits, echo_bits = (rig.random.sample(range(count), channel_count) for count in (16, 17))
    for channel, bits in enumerate(map(pins.SonarBits, trigger_bits, echo_bits)):
        rig.connect_channel(channel, bits)
    rig.tick_us, rig.deadline_us = tick_us, tick_us - (TICK_US - DEADLINE_US)
    rig.ping_order = [rig.random.randrange(channel_count) for _ in range(slot_count)]
    for offset, value in enumerate(_build_schedule_words(rig), layout.SCHEDULE_BLOCK + Schedule.TICK_NS):
        rig.write_word(offset, value)
    pulses = [Pulse(450, 5000), Pulse(450, tick_us), Pulse(), Pulse(rig.deadline_us - 300, 200)]
    pulses += [Pulse(450, tick_us * 3 // 4 + offset_us) for offset_us in (0, 1)]
    for channel in range(channel_count):
        rig.ping_channel(channel, pulses[channel % len(pulses)])
    rig.run_schedule(pulses * (slot_count // len(pulses) + 2), slot_count - 1)
    rig.send_request(slot_count, free=1)
    rig.check_idle()


def _start_rig(bench: Bench) -> FirmwareRig:
    return FirmwareRig(read_emulated_firmware(bench), bench.seed)


def _start_schedule_rig(bench: Bench) -> FirmwareRig:
    if not (rig := _start_rig(bench)).has_schedule:
        pytest.skip("the firmware supports only the default car's schedule")
    return rig


def _build_schedule_words(rig: FirmwareRig) -> list[int]:
    return [1000 * rig.tick_us, 1000 * rig.deadline_us, rig.deadline_us, len(rig.ping_order), *rig.ping_order]


def _add_rounding_offsets(random: Random, *times_us: int) -> Pulse:
    delay_us, width_us = (time_us + random.uniform(-1, 1) * _MAX_ROUNDING_OFFSET_US for time_us in times_us)
    return Pulse(delay_us, width_us)
