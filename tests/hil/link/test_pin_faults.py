"""The `glitch` and `late_rise` faults, in the simulator and as waveforms on the bench."""

from functools import partial
from pathlib import Path

import pytest

import sim
from hal.errors import BadInput
from hal.glitches import get_glitches
from hil.bench import Bench
from hil.link import Link
from hil.serial_board import SerialBoard
from sim.board import LocalBoard

OLD_FIRMWARE = Path(__file__).parent / "release_0_1_0/sonar.elf"
GLITCH = {"sensor": "sonars", "kind": "glitch"}
LATE_RISE = {"sensor": "sonars", "kind": "late_rise"}


def create_scenario(*faults, **changes):
    walls = [{"from": [-1, 1], "to": [1, 1]}, {"from": [-3.5, -1], "to": [-3.5, 1]}]
    data = {"duration": 3, "variation": "none", "world": {"walls": walls}, "faults": list(faults)}
    return sim.Scenario.from_dict(data | changes)


def record_pings(scenario):
    class RecordingBoard(LocalBoard):
        def send(self, signals):
            pings.append(signals.ping)
            super().send(signals)

    pings = []
    sim.run(scenario, board=RecordingBoard)
    return pings


def test_glitch_fault_alters_waveform_but_no_reading():
    noise = {"sensor": "sonars", "kind": "noise"}  # later in the file, but applied first
    assert all(map(get_glitches, record_pings(create_scenario(GLITCH, noise))))
    assert sim.run(create_scenario(GLITCH, noise)).digest == sim.run(create_scenario(noise)).digest
    pings = record_pings(create_scenario(GLITCH | {"probability": 0.2}))
    assert 8 < sum(bool(get_glitches(ping)) for ping in pings) < 35


@pytest.mark.parametrize(
    ("keys", "delay_us"), [({}, 6000), ({"delay": 0.012}, 12_000), ({"delay": 0}, 100), ({"delay": 0.03}, 0)]
)
def test_late_rise_fault_delays_pulse_and_truncates_it_at_deadline(keys, delay_us):
    left, _, front, _, right = record_pings(create_scenario())[:5]
    max_width_us = 29_500 - delay_us if delay_us else 0
    assert record_pings(create_scenario(LATE_RISE | keys))[:5:2] == [
        (False, delay_us, min(width_us, max_width_us)) for width_us in (left.width_us, front.width_us, 38_000)
    ]
    assert right.delay_us + right.width_us == 29_500


@pytest.mark.parametrize(
    ("faults", "tick"),
    [
        ([GLITCH], 0.03),
        ([GLITCH, LATE_RISE | {"delay": 0.012}, {"sensor": "sonars", "kind": "intermittent"}], 0.03),
        ([GLITCH, LATE_RISE | {"delay": 0.026, "probability": 0.5}], 0.025),
    ],
)
def test_bench_matches_simulation_with_glitch_on_every_ping(board, faults, tick):
    scenario = create_scenario(*faults, car={"model": {"tick": tick}})
    assert sim.run(scenario, board=partial(SerialBoard, board.url)).digest == sim.run(scenario).digest


def test_firmware_without_filter_fails_with_glitches(board):
    result = sim.run(create_scenario(GLITCH), board=partial(SerialBoard, board.url, OLD_FIRMWARE))
    assert "same_as_simulation" in [check.name for check in result.failures]


@pytest.mark.parametrize("glitches", [[(100, 0)], [(-1, 1)], [(100, 1, 1)], [(100, 1)] * 16])
def test_bench_rejects_invalid_glitches(board, glitches):
    with Link(board.url) as link, pytest.raises(BadInput, match="glitch"):
        Bench(link).play("front", 1000, glitches=glitches)
