import re
from pathlib import Path

import pytest

import sim
import sim.falsify.descent  # imported once, and not by each command

SEEDED_BUGS_DIRECTORY = Path(__file__).parents[3] / "benchmarks" / "seeded_bugs"


def get_failed_check_names(scenario):
    return [check.name for check in sim.run(scenario).failures]


def test_falsify_finds_rare_failure_within_run_limit(run_sim):
    """About one random case in 200 triggers this bug."""
    result = run_sim(
        "falsify", SEEDED_BUGS_DIRECTORY / "jaywalker.yaml", "--out", "found.yaml", "--runs", 50, "--jobs", 2
    )
    assert result.status == 1
    assert get_failed_check_names("found.yaml") == ["collisions"]
    assert Path("found.yaml").read_text().startswith("# controllers.py:Jaywalker fails collisions")
    assert not sim.load("found.yaml").vary


def test_falsify_reports_run_count_and_margins_without_failure(run_sim, write_wall_scenario):
    file = write_wall_scenario("vary: {faults.0.sensor: [left, right], car.at.1: {min: -0.3, max: 0.05}}")
    result = run_sim("falsify", file, "--out", "found.yaml", "--runs", 14)
    assert (result.status, Path("found.yaml").exists()) == (0, False)
    assert re.match(
        r"No failure in 14 runs .* The search was not exhaustive.\nThe smallest margin for min_clearance",
        result.stdout,
    )


def test_falsify_exhausts_finite_space(run_sim, write_wall_scenario):
    file = write_wall_scenario(
        "variation: none\n"
        "vary: {faults.0.sensor: [left, right], seed: [1], car.at.1: [-0.2, -0.1, 0, 0.3, 0.05]}"
    )
    result = run_sim("falsify", file, "--out", "found.yaml")
    assert re.match(
        r"No failure in 10 runs .*, of which 2 were invalid. The search was exhaustive", result.stdout
    )


def test_falsify_rejects_all_invalid_cases(run_sim, write_wall_scenario):
    result = run_sim(
        "falsify", write_wall_scenario("vary: {car.at.1: [0.3]}"), "--out", "found.yaml", "--runs", 20
    )
    assert (result.status, "every run was invalid" in result.stderr, Path("found.yaml").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize("out", ["wall.yaml", "brake.py", "."])
def test_falsify_rejects_input_as_output(run_sim, write_wall_scenario, out):
    assert run_sim("falsify", write_wall_scenario(), "--out", out).status == 2


def test_falsify_shrinks_clutter_collision(run_sim, write_file):
    write_file(
        "big.yaml",
        """
        seed: 3
        duration: 60
        controller: thesis
        world: {clutter: 12}
        car: {heading: -20.854}
        goal: {distance: 6}
        faults:
          - {sensor: [left, left45], kind: intermittent, probability: 0.31}
          - {sensor: [front, right45], kind: blind, start: 5.27}
          - {sensor: compass, kind: bias, offset: 7.31}
        """,
    )
    assert run_sim("falsify", "big.yaml", "--out", "found/small.yaml").status == 1
    shrunk_scenario = sim.load("found/small.yaml")
    assert "collisions" in get_failed_check_names(shrunk_scenario)
    assert len(shrunk_scenario.world.obstacles) <= 2
    assert len(shrunk_scenario.faults) <= 1
    assert (shrunk_scenario.world.clutter, shrunk_scenario.duration) == (None, 60)


def test_shrink_keeps_causes_and_rounds_numbers(run_sim, write_wall_scenario):
    settings = {
        "duration": 30,
        "world": "{walls: [{from: [-1.237, 1.013], to: [1.118, 0.994], material: rough}],"
        " posts: [{at: [3, 3]}]}",
        "faults": "[{sensor: compass, kind: noise}, {sensor: sonars, kind: blind, start: 0.123}]",
    }
    options = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    for job_count in (1, 2):
        assert (
            run_sim(
                "shrink", write_wall_scenario(), "--out", f"{job_count}.yaml", "--jobs", job_count, *options
            ).status
            == 1
        )
    shrunk_scenario = sim.load("1.yaml")
    (fault,) = shrunk_scenario.faults
    assert shrunk_scenario.source.data == sim.load("2.yaml").source.data
    assert shrunk_scenario.source.data["world"] == {"walls": [{"from": [-1, 1], "to": [1, 1]}]}
    assert (fault.sensor, fault.kind) == (("front",), "blind")
    assert fault.end - fault.start <= 2
    assert shrunk_scenario.duration < 15
    assert get_failed_check_names(shrunk_scenario) == ["collisions"]


def test_shrink_keeps_duration_for_missed_goal(run_sim, write_wall_scenario):
    file = write_wall_scenario("goal: {distance: 0.5}")
    run_sim("shrink", file, "--set", "duration=4", "--set", "faults.0.sensor=left", "--out", "small.yaml")
    shrunk_scenario = sim.load("small.yaml")
    assert (
        shrunk_scenario.duration,
        len(shrunk_scenario.world.walls),
        shrunk_scenario.faults,
        get_failed_check_names(shrunk_scenario),
    ) == (
        4,
        1,
        (),
        ["reach_goal"],
    )


def test_shrink_keeps_fault_referenced_by_expectation(run_sim, write_file):
    write_file(
        "s.yaml",
        "duration: 1\ncontroller: thesis\nexpect: {reactions: {fault: 1, within: 0.5, state: wall_follow}}\n"
        "faults: [{sensor: front, kind: blind}, {sensor: left, kind: zero, start: 0.25}]",
    )
    run_sim("shrink", "s.yaml", "--out", "small.yaml")
    shrunk_scenario = sim.load("small.yaml")
    assert shrunk_scenario.source.data["faults"] == [{"sensor": "left", "kind": "zero", "start": 0.25}]
    assert get_failed_check_names(shrunk_scenario) == ["reactions.0"]


def test_shrink_preserves_exception_type(run_sim, write_file):
    write_file(
        "raising.py",
        "class Raising:\n    def __init__(self, setup): pass\n    def step(self, frame):\n"
        "        return (0, 0) if frame.time < 0.2 else 1 / (frame.sonars.front.range > 1)\n",
    )
    write_file("s.yaml", "controller: raising.py:Raising\nworld: {posts: [{at: [0, 0.6]}, {at: [2, 2]}]}")
    run_sim("shrink", "s.yaml", "--out", "small.yaml")
    assert sim.run("small.yaml").failures[0].actual.startswith("ZeroDivisionError")
    assert len(sim.load("small.yaml").world.posts) == 1


def test_shrink_reduces_late_crash(run_sim, write_file):
    write_file(
        "exiting.py",
        "import os\nclass Exiting:\n    def __init__(self, setup): pass\n"
        "    def step(self, frame): return (0, 0) if frame.time < 6 else os._exit(1)\n",
    )
    write_file("s.yaml", "duration: 7\ncontroller: exiting.py:Exiting\nworld: {clutter: 3}")
    run_sim("shrink", "s.yaml", "--out", "small.yaml")
    assert (sim.load("small.yaml").world.obstacles, get_failed_check_names("small.yaml")) == (
        (),
        ["controller"],
    )


def test_shrink_skips_passing_scenario(run_sim, write_wall_scenario):
    result = run_sim("shrink", write_wall_scenario(), "--controller", "parked", "--out", "small.yaml")
    assert (result.status, Path("small.yaml").exists()) == (0, False)
