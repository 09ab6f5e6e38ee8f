"""Other cars on a bench. As on a real one, `board` has fixed jumpers, for the default car."""

from functools import partial

import pytest

import sim
from hal.errors import BenchError
from hil.serial_board import SerialBoard


def build_scenario(**sonars):
    model = {"tick": 0.04, "gyro": True, "sonars": sonars}
    return sim.Scenario.from_dict(
        {"duration": 1, "car": {"model": model}, "world": {"clutter": {"count": 9}}}
    )


def test_fixed_bench_plays_other_sonars_on_its_jumpers(board):
    scenario = build_scenario(left="absent", right="absent", rear={"bearing": 180, "trigger": "P9_25"})
    result = sim.run(scenario, board=partial(SerialBoard, board.port))
    assert (result.passed, result.digest) == (True, sim.run(scenario).digest)


def test_fixed_bench_refuses_six_sonars_with_reason(board):
    with pytest.raises(BenchError, match=r"6 sonars, but the bench is wired for 5: .* eMMC"):
        sim.run(build_scenario(rear={"bearing": 180}), board=partial(SerialBoard, board.port))


def test_regress_takes_sonars_order_and_tick_from_car(run_module):
    (run_module.directory / "car.yaml").write_text(
        "tick: 0.025\nsonars: {rear: {bearing: 180}}\n"
        "ping_order: [front, front, left45, right45, rear, left, right]"
    )
    keywords = "rear or order_and_spacing or wrap_during or independent_of_delay"
    status, output = run_module("hil", "regress", "--car", "car.yaml", "--no-scenarios", "-k", keywords)
    assert status == 0, output
    assert "20 passed" in output
