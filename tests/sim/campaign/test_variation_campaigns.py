import csv
from pathlib import Path

import pytest

import sim

OPEN_LOOP_CONTROLLER = """
class OpenLoop:
    def __init__(self, setup): pass
    def step(self, frame): return (1, 1) if frame.time < 2 else (0, 0)
"""


@pytest.fixture
def write_open_loop_scenario(write_file):
    """Return a function that writes a scenario in which the nominal car drives 0.4 m north, and stops."""
    write_file("open_loop.py", OPEN_LOOP_CONTROLLER)
    return lambda extra_keys: write_file(
        "s.yaml", f"duration: 2.4\ncontroller: open_loop.py:OpenLoop\n{extra_keys}"
    )


def test_sweep_ranks_drawn_values(run_sim, write_open_loop_scenario, read_stored_rows):
    file = write_open_loop_scenario(
        "goal: {at: [0, 0.35], within: 0.015}\nvary: {world.temperature: [10, 20]}"
    )
    output = run_sim("sweep", file, "--runs", 60, "--out", "out", "--jobs", 1, "--min-success", 0).stdout
    first_effect, *other_lines = output.partition("Parameter effects")[2].splitlines()[1:]
    assert first_effect.split()[:2] == ["variation.wheel_gain.left_minus_right", "explains"]
    assert other_lines[0].startswith("  no clear effect: world.temperature, ")
    assert "variation.wheel_gain.left_minus_right" in Path("out/report.html").read_text()
    row, table_row = (
        read_stored_rows("out")[7],
        list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))[7],
    )
    assert float(table_row["variation.battery"]) == row["variation"]["battery"]
    run_sim("case", "out", 7, "--out", "case.yaml")
    assert sim.run("case.yaml").digest == row["digest"]


def test_sweep_varies_preset_and_sensors(run_sim, write_open_loop_scenario, read_stored_rows):
    file = write_open_loop_scenario(
        "vary: {variation: [none, harsh], car.model: [{gyro: true}, {compass: absent}]}"
    )
    assert run_sim("sweep", file, "--grid", "--out", "out", "--jobs", 1).status == 0
    draws = [row["variation"] for row in read_stored_rows("out")]
    assert [("gyro_bias" in values, values.get("vibration")) for values in draws] == [
        (False, None),
        (False, None),
        (True, 4),
        (False, None),
    ]


@pytest.mark.parametrize("vary", ["{seed: [1]}", "{world.temperature: {min: 10, max: 30}}"])
def test_falsify_finds_worst_car_and_shrinks_it(run_sim, write_open_loop_scenario, vary):
    """A collision needs 7.5% more speed, which about one random car in 150 has."""
    file = write_open_loop_scenario(
        f"variation: {{slip: 0}}\nworld: {{walls: [{{from: [-1, 0.53], to: [1, 0.53]}}]}}\nvary: {vary}"
    )
    result = run_sim("falsify", file, "--out", "found.yaml", "--runs", 70, "--jobs", 1)
    assert result.status == 1, result.stdout
    assert [check.name for check in sim.run("found.yaml").failures] == ["collisions"]
    values = sim.load("found.yaml").draw_variation()
    assert (
        {"battery"}
        <= values.keys()
        <= {"battery", "wheel_gain.left", "wheel_gain.right", "wheel_radius.left", "wheel_radius.right"}
    )


def test_shrink_moves_values_towards_nominal(run_sim, write_open_loop_scenario):
    file = write_open_loop_scenario("variation: {preset: harsh, battery: 1.9}\nexpect: {path_length: 0.5}")
    result = run_sim("shrink", file, "--out", "small.yaml", "--jobs", 1)
    assert sim.load("small.yaml").draw_variation() == {"battery": 1.3}
    assert "the others are nominal:\n  battery: 1.3\n" in result.stdout


def test_shrink_removes_irrelevant_variation(run_sim, write_wall_scenario):
    result = run_sim("shrink", write_wall_scenario("variation: harsh"), "--out", "small.yaml", "--jobs", 1)
    assert "\nvariation: none\n" in Path("small.yaml").read_text()
    assert "It fails with the nominal car too." in result.stdout
