"""Tests `fsm`'s estimates of its motion and of its sensors' health against the simulator's ground truth."""

from itertools import pairwise
from math import dist, hypot
from pathlib import Path

import pytest

import sim
from hal import trig
from models.control.fsm.estimator import StateEstimator
from sim.scenario import EXAMPLES_DIRECTORY

WALL_WORLD = {"walls": [{"from": [-0.6, 1.2], "to": [0.6, 1.2]}]}
ROOM_CORNERS = [[-0.7, -0.7], [0.7, -0.7], [0.7, 0.9], [-0.7, 0.9], [-0.7, -0.7]]
ROOM_WORLD = {"walls": [{"from": start, "to": end} for start, end in pairwise(ROOM_CORNERS)]}
COUNTEREXAMPLE_PATHS = sorted(Path(__file__).with_name("counterexamples").glob("*.yaml"))
RECTANGULAR_CAR = {"model": str(EXAMPLES_DIRECTORY / "cars" / "rectangular.yaml")}


class Run:
    """A finished run, with a second estimator that has processed the same frames and commands."""

    def __init__(self, **data):
        scenario = sim.Scenario.from_dict({"goal": {"heading": 0, "distance": 1.6}, "duration": 60, **data})
        with sim.Episode(scenario) as episode:
            self.records = list(episode)
            self.result = episode.result()
        self._sensor_names = scenario.car.model.sensor_names
        estimator, self.heading_errors = StateEstimator(scenario.setup), []
        self.odometry = estimator.odometry
        for record in self.records:
            estimator.update(record.tick.frame)
            estimator.record_command(record.tick.wheels)
            self.heading_errors.append(trig.wrap(self.odometry.heading - record.pose.heading))

    def get_trust_values(self, sensor, start=0, end=1e9):
        index = self._sensor_names.index(sensor)
        return [record.tick.trust[index] for record in self.records if start <= record.tick.frame.time < end]

    def compute_mean_heading_error(self, tick_count=150):
        return sum(map(abs, self.heading_errors[-tick_count:])) / tick_count


def test_estimator_learns_wheel_gains_and_delay_with_noisy_compass():
    faults = [
        {"sensor": "left_wheel", "kind": "weak", "gain": 0.75},
        {"sensor": "right_wheel", "kind": "weak", "gain": 0.9},
        {"sensor": ["left_wheel", "right_wheel"], "kind": "delayed", "delay": 0.09},
        {"sensor": "compass", "kind": "noise", "sigma": 4},
    ]
    run = Run(world=WALL_WORLD, faults=faults, variation="none")
    assert run.result.failures == []
    assert run.odometry.wheel_gains == pytest.approx((0.75, 0.9), abs=0.04)
    assert run.odometry.delay == pytest.approx(0.06 + 0.09, abs=0.04)
    assert min(run.get_trust_values("compass", start=1)) == 1


@pytest.mark.parametrize("car", [{}, RECTANGULAR_CAR], ids=["compass", "gyro"])
def test_estimator_removes_motor_field(car):
    run = Run(car=car, variation={"preset": "none", "fixed": {"motor_field": 8}})
    assert run.compute_mean_heading_error() < 2


@pytest.mark.parametrize("model", [{}, {"encoders": True}], ids=["range_rate", "encoders"])
def test_estimator_calibrates_distance_despite_track_error(model):
    run = Run(
        car={"model": model},
        world={"walls": [{"from": [-2, 3], "to": [2, 3]}]},
        goal={"heading": 0, "distance": 2.4},
        variation={"preset": "none", "fixed": {"track": 0.08, "battery": 0.85}},
    )
    true_distance = dist(run.records[0].pose[:2], run.records[-1].pose[:2])
    assert hypot(run.odometry.x, run.odometry.y) == pytest.approx(true_distance, rel=0.035)


@pytest.mark.parametrize("noise_faults", [[], [{"sensor": "compass", "kind": "noise", "sigma": 1}]], ids=len)
@pytest.mark.parametrize("frozen_heading", [60, 238])
def test_fsm_stops_if_compass_is_frozen_from_start(frozen_heading, noise_faults):
    run = Run(
        duration=5, faults=[{"sensor": "compass", "kind": "stuck", "value": frozen_heading}, *noise_faults]
    )
    assert run.result.states[-1] == "no_compass"
    assert run.result.path_length < 0.1


def test_fsm_resumes_when_compass_frozen_from_start_recovers():
    run = Run(faults=[{"sensor": "compass", "kind": "stuck", "value": 238, "end": 3}])
    assert "no_compass" in run.result.states
    assert run.result.failures == []


@pytest.mark.parametrize("variation", ["none", "harsh"])
def test_stalled_wheel_is_not_attributed_to_compass(variation):
    faults = [{"sensor": "right_wheel", "kind": "weak", "gain": 0, "start": 3}]
    run = Run(duration=8, faults=faults, variation=variation)
    assert run.result.states[-1] == "wheel_failed"
    assert min(run.get_trust_values("compass", start=1)) == 1


def test_estimator_compensates_late_compass():
    run = Run(world=WALL_WORLD, faults=[{"sensor": "compass", "kind": "delayed", "delay": 0.6, "start": 4}])
    assert run.result.failures == []
    assert run.get_trust_values("compass")[-1] == 0
    assert run.compute_mean_heading_error() < 8


@pytest.mark.parametrize(
    "faults",
    [
        [
            {"sensor": "front", "kind": "stuck", "value": 0.5},
            {"sensor": "front", "kind": "noise", "sigma": 0.002},
        ],
        [
            {"sensor": "left45", "kind": "stuck", "value": 0.1},
            {"sensor": "left45", "kind": "noise", "sigma": 0.005},
        ],
        [{"sensor": "front", "kind": "ghost", "value": 0.25}],
        [{"sensor": "right45", "kind": "ghost", "value": 0.15, "probability": 0.7}],
    ],
    ids=["frozen_front", "frozen_diagonal", "ghost", "intermittent_ghost"],
)
def test_fsm_excludes_sonar_whose_range_ignores_motion(faults):
    run = Run(world=WALL_WORLD, faults=faults)
    assert run.result.failures == []
    assert min(run.get_trust_values(faults[0]["sensor"], end=6)) == 0


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "bias", "offset": 0.3},
        {"kind": "bias", "offset": -0.15},
        {"kind": "drift", "rate": 0.03},
        {"kind": "delayed", "delay": 1.5},
    ],
    ids=["positive_bias", "negative_bias", "drift", "delayed"],
)
def test_fsm_excludes_only_sonar_that_others_contradict(fault):
    run = Run(world=ROOM_WORLD, duration=22, faults=[{"sensor": "front", "start": 1, **fault}])
    assert run.result.collisions == 0
    assert run.get_trust_values("front")[-1] == 0
    assert min(run.get_trust_values(name)[-1] for name in ("left", "left45", "right45", "right")) > 0.5


@pytest.mark.parametrize("fault", [{"kind": "blind"}, {"kind": "bias"}, {"kind": "ghost"}], ids=str)
def test_fsm_restores_front_and_rear_sonars_after_fault(fault):
    faults = [{"sensor": ["front", "rear"], "end": 8, **fault}]
    run = Run(car=RECTANGULAR_CAR, world=ROOM_WORLD, duration=24, faults=faults)
    assert min(run.get_trust_values("front", end=8)) == 0
    assert min(run.get_trust_values(name)[-1] for name in ("front", "rear")) > 0.5


@pytest.mark.parametrize("no_echo_pulse", [0.2, 0.5])
def test_fsm_trusts_clone_that_holds_echo_pin(no_echo_pulse):
    run = Run(world=WALL_WORLD, sensors={"sonar": {"no_echo_pulse": no_echo_pulse}})
    assert run.result.failures == []
    assert min(run.get_trust_values("front")) > 0
    assert "no_sonar" not in run.result.states


def test_fsm_ignores_isolated_false_echoes():
    run = Run(variation={"preset": "none", "false_echo": 0.05})
    assert (run.result.failures, run.result.states) == ([], ["go_to_goal"])


@pytest.mark.parametrize("path", COUNTEREXAMPLE_PATHS, ids=lambda path: path.stem)
def test_fsm_passes_counterexample(path):
    assert sim.run(path).failures == []
