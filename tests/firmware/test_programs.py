"""Tests of both PRU programs on the emulator, for behaviour that is not observable from Linux."""

import random

import pytest

from firmware import pins
from firmware.drivers.sonars import SonarDriver
from firmware.drivers.stimulus import INFINITE_WIDTH_US, MAX_GLITCHES, StimulusDriver
from firmware.pru import SONAR_ELF, STIMULUS_ELF, layout
from firmware.pru.layout import Sonar, SonarChannel
from hal import DEADLINE_US, LONGEST_ECHO_US, Car, Ping, pulse_status
from hal.decode import METRES_PER_US
from hal.glitches import Glitch, add_glitches, compute_edge_times
from hal.signals import BUSY_PING, NO_RESPONSE_PING
from hil.pru import CYCLES_PER_US
from hil.virtual.beaglebone.emulated import EmulatedMachine


@pytest.fixture
def start_programs(tmp_path):
    programs = []

    def start_programs(car=None, state_rng=None):
        machine = EmulatedMachine(tmp_path, car, keep_history=True)
        if state_rng:
            machine.pruss.cores[0].write(0, state_rng.randbytes(0x4000))
            machine.pruss.shared_ram[:] = state_rng.randbytes(layout.SIZE)
            for core in machine.pruss.state.cores:
                core.variables[:30] = [state_rng.getrandbits(32) for _ in range(30)]
        programs.append(StimulusDriver(machine, STIMULUS_ELF.read_bytes()))
        programs.append(SonarDriver(machine, SONAR_ELF.read_bytes(), car or Car()))
        return machine, *programs[-2:]

    yield start_programs
    for program in programs:
        program.close()


def test_sonar_measures_width_to_nearest_microsecond(start_programs):
    machine, stimulus, sonars = start_programs()
    rng = random.Random(0)
    stimulus.set_torn_record_detection(True)
    for sonar in range(5):
        for width_us in [116, 117, 23_000, LONGEST_ECHO_US, *range(118 + sonar, 23_000, 29)]:
            ping = Ping(False, rng.randint(100, 6000), width_us)
            stimulus.set_response(sonar, ping)
            machine.sleep(rng.uniform(10e-6, 11e-6))  # varies the phase between the cores' loops
            assert sonars.ping_sonar(sonar)[2:4] == ("ok", ping)
    assert stimulus.torn_record_count == 0


@pytest.mark.parametrize("width_us", range(DEADLINE_US - 6500 - 2, DEADLINE_US - 6500 + 3))
def test_sonar_status_matches_hal_at_deadline(start_programs, width_us):
    _, stimulus, sonars = start_programs()
    stimulus.set_response(2, Ping(False, 6500, width_us))
    echo = sonars.ping_sonar(2)
    assert echo.ping == (False, 6500, min(width_us, DEADLINE_US - 6500))
    assert echo.status == pulse_status(Ping(False, 6500, width_us))


def measure_waveform(machine, sonars, glitches):
    """Return the range for an echo from 1 m with `glitches`, whose times are from the trigger's rise."""

    def play_waveform(cycle, level):
        for index, time_us in enumerate(compute_edge_times(462, 5822, glitches) if level else []):
            machine.pruss.set_input("pru0.r31.3", index % 2 == 0, cycle + round(time_us * CYCLES_PER_US))

    machine.pruss.unwire("pru0.r31.3")
    machine.pruss.add_edge_callback("pru0.r30.0", play_waveform)
    echo = sonars.ping_sonar(0)
    machine.sleep(0.001)
    machine.pruss.wiring.remove_callback(0, 0, play_waveform)
    assert echo.status == "ok"
    return echo.ping.width_us * METRES_PER_US


@pytest.mark.parametrize(
    "glitch",
    [Glitch(1, 15), Glitch(200, 1), Glitch(464, 1), Glitch(2000, 1)],
    ids=["trigger_copy", "spike", "bounce", "dip"],
)
def test_sonar_ignores_glitch(start_programs, glitch):
    machine, _, sonars = start_programs()
    assert measure_waveform(machine, sonars, [glitch]) == pytest.approx(1, abs=0.0003)


def test_sonar_reads_within_2_mm_with_random_glitches(start_programs):
    machine, _, sonars = start_programs()
    rng = random.Random(0)
    for _ in range(60):
        glitches = []
        for edge_us in (462, 6284):
            width_us, gap_us = rng.uniform(0.05, 4.99), rng.uniform(0.2, 8)
            glitches.append(Glitch(edge_us + rng.choice([gap_us, -gap_us - width_us]), width_us))
        for start_us in (rng.uniform(1, 200), rng.uniform(500, 6000)):
            for _ in range(rng.randint(1, 15)):
                glitches.append(Glitch(start_us, width_us := rng.uniform(0.05, 4.99)))
                start_us += width_us + rng.uniform(0.2, 8)
        assert measure_waveform(machine, sonars, glitches) == pytest.approx(1, abs=0.002), glitches


@pytest.mark.parametrize(("width_us", "edge_count"), [(0, 30), (1000, 32), (INFINITE_WIDTH_US, 31)])
def test_stimulus_plays_glitches(start_programs, width_us, edge_count):
    machine, stimulus, sonars = start_programs()
    glitches = [Glitch(2 + 70 * index, 1 + index % 4) for index in range(MAX_GLITCHES)]
    stimulus.set_response(1, add_glitches(Ping(False, 450, width_us), glitches))
    sonars.ping_sonar(1)
    trigger_cycle = machine.pruss.cores[0].output_edges[-1][0]
    times_us = [(cycle - trigger_cycle) / CYCLES_PER_US for cycle, *_ in machine.pruss.cores[1].output_edges]
    assert times_us == pytest.approx(compute_edge_times(450, width_us, glitches)[:edge_count], abs=0.2)
    stimulus.set_response(1, Ping(False, 450, 777))
    assert sonars.ping_sonar(1).ping == (False, 450, 777)
    assert len(machine.pruss.cores[1].output_edges) == edge_count + edge_count % 2 + 2


def test_sonar_trigger_width_and_order_with_faulty_sensors(start_programs):
    machine, stimulus, sonars = start_programs()
    for sonar, ping in enumerate(
        [NO_RESPONSE_PING, BUSY_PING, Ping(False, 450, INFINITE_WIDTH_US), Ping(False, 450, 5000)]
    ):
        stimulus.set_response(sonar, ping)
    sonars.start_free_running()
    statuses = [sonars.read_next_echo().status for _ in range(10)]
    assert statuses[:5] == ["no_response", "busy", "no_echo", "ok", "no_response"]
    assert statuses[5:] == ["no_response", "busy", "busy", "ok", "no_response"]
    edges = machine.pruss.cores[0].output_edges
    rises, falls = edges[::2], edges[1::2]
    assert [bit for _, bit, _ in rises] == [0, 1, 2, 14, 15] * 2
    for index, (rise, fall) in enumerate(zip(rises, falls, strict=True)):
        assert 12 <= (fall[0] - rise[0]) / CYCLES_PER_US < 12.5
        assert (rise[0] - rises[0][0]) / CYCLES_PER_US == pytest.approx(30_000 * index, abs=0.5)
    assert [event for _, event in machine.pruss.events] == [20, 21, 22, 23, 24] * 2


@pytest.mark.parametrize("before_wrap_us", [*range(16), 300, 462, 463, 2000, 5462, 5463, 20_000, 30_005])
def test_sonar_timing_survives_timer_wraparound(start_programs, before_wrap_us):
    machine, stimulus, sonars = start_programs()
    for sonar in range(5):
        stimulus.set_response(sonar, Ping(False, 450, 5000))
    machine.pruss.iep_count = 2**32 - 1000 * (before_wrap_us + 100)
    machine.sleep(100e-6)
    sonars.start_free_running()
    first, second = sonars.read_next_echo(), sonars.read_next_echo()
    assert first.ping == second.ping == (False, 450, 5000)
    assert (second.time_ns - first.time_ns) % 2**32 == pytest.approx(30e6, abs=500)


@pytest.mark.parametrize("seed", range(5))
def test_programs_start_with_random_ram_and_registers(start_programs, seed):
    machine, stimulus, sonars = start_programs(state_rng=random.Random(seed))
    machine.sleep(0.1)
    assert (machine.pruss.cores[0].output_edges, machine.pruss.cores[1].output_edges) == ([], [])
    for sonar in range(5):
        stimulus.set_response(sonar, Ping(False, 450, 1000 + sonar))
        assert sonars.ping_sonar(sonar)[:4] == (sonar, sonar, "ok", (False, 450, 1000 + sonar))


def test_sonar_record_is_consistent_on_every_cycle(start_programs):
    machine, stimulus, sonars = start_programs()
    channel, ram = Sonar.CHANNELS + SonarChannel.SEQUENCE, machine.shared_ram
    stimulus.set_response(0, Ping(False, 100, 116))
    sonars.start_free_running()
    machine.sleep(237e-6)
    snapshots = set()
    for _ in range(5 * CYCLES_PER_US):
        snapshots.add(tuple(ram[channel : channel + 6]))
        machine.pruss.run(cycles=1)
    assert sorted(record[:5] for record in snapshots if record[0] % 2 == 0) == [(0,) * 5, (2, 0, 0, 100, 116)]
    assert any(record[0] % 2 for record in snapshots)


def test_sonar_uses_custom_pins_without_rebuild(start_programs):
    rewired = {"left": {"trigger": "P9_25", "echo": "P9_31"}, "right": "absent"}
    machine, stimulus, sonars = start_programs(Car.from_dict({"sonars": rewired}))
    stimulus.set_response(0, Ping(False, 450, 777))
    assert (sonars.ping_sonar(0).ping.width_us, sonars.ping_sonar(4).status) == (777, "no_response")
    assert {bit for _, bit, _ in machine.pruss.cores[0].output_edges} == {7}


@pytest.mark.parametrize(("trigger_us", "expects_echo"), [(2, False), (9.5, False), (10, True), (50, True)])
def test_stimulus_responds_only_to_valid_trigger_on_matching_pin(start_programs, trigger_us, expects_echo):
    machine, stimulus, _ = start_programs()
    core, jumper = machine.pruss.cores[1], pins.JUMPERS["front"]
    trigger_bit = pins.PRU1_INPUTS[jumper.trigger].bit
    for sonar in range(5):
        stimulus.set_response(sonar, Ping(False, 450, 1000))
    machine.pruss.unwire((1, trigger_bit))
    for level, microseconds in ((True, trigger_us), (False, 2000)):
        core.set_input(trigger_bit, level)
        machine.sleep(microseconds / 1e6)
    echo_bit = pins.PRU1_OUTPUTS[jumper.echo].bit
    assert [edge[1:] for edge in core.output_edges] == [(echo_bit, 1), (echo_bit, 0)] * expects_echo
    assert [stimulus.read_trigger(sonar).total for sonar in range(5)] == [0, 0, 1, 0, 0]
    assert stimulus.read_trigger(2).short == (not expects_echo)
    assert stimulus.read_trigger(2).width_ns == pytest.approx(1000 * trigger_us, abs=150)
