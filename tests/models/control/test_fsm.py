"""Tests `fsm` in specific scenarios, through the car's motion and the reported states and trust."""

from itertools import pairwise
from math import hypot

import pytest

import sim
from hal.car import SENSORS
from sim.scenario import EXAMPLES_DIRECTORY

WALL_WORLD = {"walls": [{"from": [-0.6, 1], "to": [0.6, 1]}]}
NORTH_GOAL = {"heading": 0, "distance": 2}


def run_scenario(**scenario):
    with sim.Episode(sim.Scenario.from_dict({"goal": NORTH_GOAL, "duration": 60, **scenario})) as episode:
        records = list(episode)
        return episode.result(), records


def get_trust_values(sensor, records, start, end):
    return [
        record.tick.trust[SENSORS.index(sensor)]
        for record in records
        if start <= record.tick.frame.time < end
    ]


def build_enclosure(half_width):
    corners = [
        [-half_width, -half_width],
        [half_width, -half_width],
        [half_width, half_width],
        [-half_width, half_width],
        [-half_width, -half_width],
    ]
    return {"walls": [{"from": start, "to": end} for start, end in pairwise(corners)]}


@pytest.mark.parametrize("path", sorted(EXAMPLES_DIRECTORY.glob("*.yaml")), ids=lambda path: path.stem)
def test_example_scenario_passes(path):
    assert sim.run(path).failures == []


def test_default_controller_stays_in_go_to_goal_in_empty_world():
    result, records = run_scenario()
    assert (result.controller, result.states, result.passed) == ("fsm", ["go_to_goal"], True)
    assert max(abs(record.pose[0]) for record in records) < 0.05


def test_fsm_drives_at_full_speed_with_large_proof_distance():
    result, _ = run_scenario(controller={"use": "fsm", "params": {"proof": 1000}}, variation="none")
    assert result.sim_seconds == pytest.approx(2 / 0.2, abs=0.6)


@pytest.mark.parametrize("heading", [0, 100, 180, 359.5])
def test_fsm_reaches_goal_from_any_start_heading(heading):
    result, _ = run_scenario(car={"heading": heading}, goal={"at": [-1, -1], "within": 0.15})
    assert result.passed


def test_fsm_returns_to_start_line_for_position_goal():
    world = {"walls": [{"from": [-1, 2], "to": [1, 2]}]}
    assert run_scenario(world=world, goal={"at": [0, 4], "within": 0.3})[0].passed


@pytest.mark.parametrize("kind", ["off", "stuck", "zero", "uniform", "gaussian", "stuck_high"])
def test_sonar_trust_drops_during_fault_and_recovers(kind):
    world = {"walls": [{"from": [-2, 3], "to": [2, 3]}]}
    _, records = run_scenario(world=world, faults=[{"sensor": "front", "kind": kind, "start": 3, "end": 7}])
    assert min(get_trust_values("front", records, 1, 3)) > 0.5
    assert max(get_trust_values("front", records, 5, 7)) == 0
    assert min(get_trust_values("front", records, 9, 11)) > 0.5
    assert min(get_trust_values("left45", records, 0, 11)) > 0


def test_cross_check_detects_blind_sonar():
    result, records = run_scenario(
        world=build_enclosure(0.5), duration=15, faults=[{"sensor": "front", "kind": "blind"}]
    )
    assert result.collisions == 0
    assert get_trust_values("front", records, 0, 15)[-1] == 0


@pytest.mark.parametrize("kind", ["off", "stuck", "uniform", "saturated", "bias", "interference"])
def test_fsm_detects_compass_fault_and_keeps_bearing(kind):
    result, records = run_scenario(
        goal={"at": [0, 2.5]}, faults=[{"sensor": "compass", "kind": kind, "start": 4}]
    )
    assert result.passed
    assert max(get_trust_values("compass", records, 9, 60)) <= 0.5


def test_compass_trust_recovers_after_fault():
    _, records = run_scenario(faults=[{"sensor": "compass", "kind": "stuck", "start": 2, "end": 7}])
    assert min(get_trust_values("compass", records, 2, 7)) == 0
    assert records[-1].tick.trust[-1] == 1


def test_fsm_stops_at_dead_reckoning_limit():
    controller = {"use": "fsm", "params": {"reckoning": 0.5}}
    result, _ = run_scenario(
        controller=controller, duration=10, faults=[{"sensor": "compass", "kind": "off"}]
    )
    assert result.states == ["go_to_goal", "no_compass"]
    assert result.path_length == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("kind", ["off", "zero", "uniform", "stuck_high"])
def test_fsm_stops_when_all_sonars_fail(kind):
    result, records = run_scenario(
        world=WALL_WORLD, duration=12, faults=[{"sensor": "sonars", "kind": kind, "start": 2}]
    )
    assert (result.collisions, result.states[-1]) == (0, "no_sonar")
    assert records[-1].tick.wheels == (0, 0)


def test_fsm_resumes_after_wheel_recovers():
    result, _ = run_scenario(
        faults=[{"sensor": "left_wheel", "kind": "weak", "gain": 0, "start": 2, "end": 6}]
    )
    assert "wheel_failed" in result.states
    assert result.passed


def test_fsm_enters_boxed_in_inside_enclosure():
    result, _ = run_scenario(world=build_enclosure(0.45))
    assert "boxed_in" in result.states
    assert result.collisions == 0


@pytest.mark.parametrize(
    "model",
    [
        {"sonars": {"left": "absent", "right": "absent"}},
        {"radius": 0.15, "speed": 0.3},
        {"speed": 0.8},
        {"lag": 0.3, "dead_band": 0.2},
    ],
    ids=["three_sonars", "large_radius", "high_speed", "high_lag"],
)
def test_fsm_passes_with_other_car_models(model):
    assert run_scenario(world=WALL_WORLD, car={"model": model})[0].passed


def test_fsm_is_stationary_during_startup():
    _, records = run_scenario(world=WALL_WORLD, duration=0.3)
    assert hypot(*records[-1].pose[:2]) < 0.001
