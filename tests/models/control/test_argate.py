"""Tests the learned controller with its default weights."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sim
from hal import SONARS, Car
from hal.car import SENSORS
from hal.decode import Decoder
from hal.errors import BadInput
from models.control.argate.fault_filter import FaultFilter
from models.control.argate.network import AgreementNetwork
from models.control.argate.sonar_health import AgreementSonarHealth
from models.control.argate.weights import DEFAULT_WEIGHTS_PATH, FORMAT1_WEIGHTS_PATH, read_weights
from models.control.fsm.odometry import Odometry
from models.control.fsm.sonar_health import RuleBasedSonarHealth
from sim.scenario import EXAMPLES_DIRECTORY


def build_scenario(**overrides):
    defaults = {"controller": "argate", "world": {"clutter": 12}, "goal": {"heading": 0, "distance": 6}}
    return sim.Scenario.from_dict({**defaults, **overrides})


def build_scenario_with_weights(path, **overrides):
    return build_scenario(
        controller={"use": "argate", "params": {"weights": str(path)}}, duration=3, **overrides
    )


def record_trust(sensor, **overrides):
    """Return the trust in `sensor` at each integer second."""
    with sim.Episode(build_scenario(**overrides)) as episode:
        ticks = [record.tick for record in episode]
    return {int(tick.frame.time): tick.trust[SENSORS.index(sensor)] for tick in reversed(ticks)}


@pytest.mark.parametrize("seed", range(2))
def test_argate_passes_clutter_and_trusts_healthy_sonars(seed):
    with sim.Episode(build_scenario(seed=seed)) as episode:
        trust = np.array([record.tick.trust[: len(SONARS)] for record in episode])
        assert episode.result().passed
    assert (trust < 0.65).mean() < 0.05


@pytest.mark.parametrize("faulty_sonars", [("front", "left45"), ("left", "left45")])
def test_argate_passes_with_two_adjacent_blind_sonars(faulty_sonars):
    assert sim.run(build_scenario(seed=4, faults=[{"sensor": list(faulty_sonars), "kind": "blind"}])).passed


def test_argate_crosses_empty_world():
    assert sim.run(build_scenario(world={}, duration=75)).passed


@pytest.mark.parametrize(
    ("sensor", "fault"),
    [
        ("front", {"kind": "blind"}),
        ("left45", {"kind": "bias", "offset": 0.2}),
        ("right45", {"kind": "delayed", "delay": 1}),
        ("front", {"kind": "drift", "rate": 0.03}),
        ("right", {"kind": "off"}),
        ("compass", {"kind": "uniform"}),
    ],
)
def test_trust_drops_during_fault_and_recovers(sensor, fault):
    faults = [{"sensor": sensor, **fault, "start": 4, "end": 18}]
    trust = record_trust(sensor, world={"clutter": {"material": "rough"}}, duration=28, faults=faults)
    assert trust[17] < 0.3 and trust[27] > 0.6


@pytest.mark.parametrize("car", ["rectangular", "three_sonars"])
def test_default_weights_detect_bias_on_untrained_car(car):
    scenario = build_scenario(
        world={"clutter": {"material": "rough"}},
        car={"model": str(EXAMPLES_DIRECTORY / "cars" / f"{car}.yaml")},
        faults=[{"sensor": "left45", "kind": "bias", "offset": 0.25}],
        duration=25,
    )
    with sim.Episode(scenario) as episode:
        trust = dict(zip(scenario.car.model.sensor_names, list(episode)[-1].tick.trust, strict=True))
    assert trust["left45"] < 0.3 and min(trust["front"], trust["right45"]) > 0.7


def test_excluded_sonar_recovers_without_any_echo():
    car, network = Car(), AgreementNetwork(read_weights(DEFAULT_WEIGHTS_PATH).dequantize_arrays())
    decoder, odometry = Decoder(car), Odometry(car)
    health = AgreementSonarHealth(FaultFilter(car, odometry, network), RuleBasedSonarHealth(car))
    for tick_index in range(300):  # turning in a round room, with a front sonar that reads 0.3 m too much
        odometry.heading = odometry.total_rotation = 2.0 * tick_index
        width_us = 3000 + 2 * tick_index + 1750 * (tick_index % 5 == 2)
        health.classify_reading(decoder.build_frame("ok", width_us, None, None), odometry)
    assert health.is_usable == [True, True, False, True, True]
    for _ in range(round(70 / car.tick)):
        health.classify_reading(decoder.build_frame("no_echo", 0, None, None), odometry)
    assert all(health.is_usable)


def test_argate_imports_no_training_library():
    code = (
        "import sys, sim; sim.run(sim.Scenario.from_dict({'controller': 'argate', 'duration': 1}));"
        "assert 'models.control.argate' in sys.modules and not {'torch', 'safetensors'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(sim.__file__).parents[1])


def test_default_weights_are_small_and_have_training_record():
    assert DEFAULT_WEIGHTS_PATH.stat().st_size < 500_000
    assert read_weights(DEFAULT_WEIGHTS_PATH).training_record is not None


def test_network_steering_moves_car():
    result = sim.run(
        build_scenario(controller={"use": "argate", "params": {"steering": "network"}}, duration=5)
    )
    assert result.states == ["network"]
    assert result.path_length > 0.1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"sonars": {"left45": "absent"}}, "this car has left, front, right45, right"),
        (
            {"sonars": {"left45": {"bearing": -30}}},
            "left45 sonar points at -45°, and this car's points at -30°",
        ),
        ({"radius": 0.4}, "radius of 0.1 to 0.15 m, and this car's is 0.4 m"),
        ({"speed": 1}, "this car's is 1 m/s"),
        ({"compass": "absent"}, "lacks: compass"),
        ({"tick": 0.05}, "a tick of 0.03 s"),
    ],
)
def test_format1_weights_reject_car_outside_training_range(model, message):
    with pytest.raises(BadInput) as exc_info:
        sim.run(build_scenario_with_weights(FORMAT1_WEIGHTS_PATH, car={"model": model}))
    assert message in str(exc_info.value)


def write_modified_weights(path, metadata=None, source_path=DEFAULT_WEIGHTS_PATH, **arrays):
    with np.load(source_path) as npz_file:
        contents = {**npz_file, **arrays}
    contents["argate"] = json.dumps(json.loads(contents["argate"].item()) | (metadata or {}))
    np.savez_compressed(path, **contents)
    return path


@pytest.mark.parametrize(
    "overrides",
    [
        {"evidence3_bias": np.array([0, 0, 32000], np.int16)},
        {"source_path": FORMAT1_WEIGHTS_PATH, "verdict_bias": np.full((6, 1, 1), -32000, np.int16)},
    ],
)
def test_car_drives_when_weights_distrust_every_sonar(overrides, tmp_path):
    path = write_modified_weights(tmp_path / "distrusting.npz", **overrides)
    walls = [{"from": [-2, 1], "to": [2, 1]}, *({"from": [x, -1], "to": [x, 1]} for x in (-0.8, 0.8))]
    world = {"walls": [{**wall, "material": "rough"} for wall in walls]}
    with sim.Episode(build_scenario_with_weights(path, world=world)) as episode:
        last_tick = list(episode)[-1].tick
    assert max(last_tick.trust[: len(SONARS)]) < 0.01
    assert last_tick.state == "go_to_goal" and any(last_tick.wheels)


class UnpickleDetector:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"metadata": {"format": 3}}, "format 3"),
        (
            {"metadata": {"gate": "other"}, "source_path": FORMAT1_WEIGHTS_PATH},
            "isn't an argate weights file",
        ),
        ({"metadata": {"cars": {}}, "source_path": FORMAT1_WEIGHTS_PATH}, "isn't an argate weights file"),
        ({"evidence2": np.zeros((1, 3, 3), np.int16)}, "evidence2 must be"),
        ({"evidence2": np.full((40, 24), np.nan)}, "of int16"),
        ({"evidence2": np.zeros(60_000_000, np.uint8)}, "at most 50,000,000 bytes"),
        ({"evidence2": np.array([UnpickleDetector()])}, "isn't an argate weights file"),
    ],
)
def test_argate_rejects_invalid_weights(overrides, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match=message):
        sim.run(build_scenario_with_weights(write_modified_weights(tmp_path / "invalid.npz", **overrides)))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("byte_count", [0, 100, 5_000])
def test_argate_rejects_truncated_weights(byte_count, tmp_path):
    (tmp_path / "truncated.npz").write_bytes(DEFAULT_WEIGHTS_PATH.read_bytes()[:byte_count])
    with pytest.raises(
        BadInput, match=r"truncated\.npz: the file is corrupt, or isn't an argate weights file"
    ):
        sim.run(build_scenario_with_weights(tmp_path / "truncated.npz"))


@pytest.mark.parametrize(
    "params",
    [
        {"steering": "unknown_mode"},
        {"weights": 3},
        {"weights": "missing.npz"},
        {"steering": "network", "weights": str(DEFAULT_WEIGHTS_PATH)},
    ],
)
def test_argate_rejects_invalid_parameters(params):
    with pytest.raises(BadInput, match=r"unknown_mode|not 3|missing|predict no wheel commands"):
        sim.run(build_scenario(controller={"use": "argate", "params": params}))
