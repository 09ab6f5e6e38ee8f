import json
import pickle
from functools import partial

import pytest
from hypothesis import given, settings

import sim
from hal import SONARS, Car
from hal.errors import BadInput
from hal.log import Log
from hal.replay import replay
from sim import strategies
from sim.outputs.log import open_log

NEW_SONARS = "".join(f"  extra{index}: {{bearing: {100 + index}}}\n" for index in range(4))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("sonars:\n  compass: {bearing: 180}", 2, "'compass' is taken"),
        ("sonars:\n  2nd: {bearing: 180}", 2, "not an identifier"),
        ("sonars:\n  rear-left: {bearing: 180}", 2, "not an identifier"),
        ("sonars:\n  class: {bearing: 180}", 2, "not an identifier"),
        ("sensors:\n  front: {use: a.py:B}", 2, "'front' is taken by a sonar"),
        ("sensors:\n  gyro: {use: a.py:B}", 2, "'gyro' is taken"),
        ("sensors:\n  tof:\n    use: tof", 3, "must be file.py:Class"),
        ("sensors:\n  tof:\n    use: a.py:B\n    params: [1]", 4, "expected keys with values"),
        ("sonars:\n  rigth: absent", 2, "did you mean 'right'?"),
        ("sonars:\n" + NEW_SONARS, 5, "at most 8 sonars"),
        (f"gyro: true\nsonars: {json.dumps(dict.fromkeys(SONARS, 'absent'))}", 2, "needs at least one"),
        ("mass: 1\nping_order: [front, left, right, left45]", 2, "leaves out right45"),
        ("ping_order:\n  - front\n  - rear", 3, "unknown sonar 'rear'"),
        ("mass: 1\nping_order: front", 2, "expected a list"),
        ("sonars:\n  rear:\n    bearing: 180\n    at: [0, 0]", 4, "inside the body"),
        ("size: [0.2, 0.3]\nsonars:\n  front: {at: [0, -0.15]}", 3, "inside the body"),
        ("size: [0.2, 0.3]\nsonars:\n  left: {at: [-0.15, 0]}", 3, "outside the car"),
        ("mass: 1\ntick: 0.02", 2, "too short for the sonars' range"),
        ("mass: 1\ntick: 30", 2, "from 0.025 to 0.2"),
        ("radius: 0.1\nsize: [0.2, 0.3]", 2, "not both"),
        ("size: [0.1, 0.3]\ntrack: 0.2", 2, "the wheels must fit"),
        (
            "sonars:\n  left:\n    trigger: P8_12",
            3,
            "P8_12 is used twice: here, and by sonars.right45.trigger",
        ),
        ("mass: 1\nbumper: {pin: p9_14}", 2, "P9_14 is used twice: here, and by left_servo.pin"),
        ("mass: 1\nbumper: {pin: P9_19}", 2, "by the I2C bus"),
        ("encoders:\n  counts_per_revolution: 0", 2, "from 1 to"),
        ("encoders:\n  counts_per_revolution: 2.5", 2, "expected an integer"),
        ("gyro:\n  range: 300", 2, "one of 250, 500, 1000, 2000"),
        ("mass: 1\ngyro: mpu6050", 2, "expected true, absent or keys"),
    ],
)
def test_invalid_car_reports_file_line_and_cause(write_file, text, line, message):
    write_file("car.yaml", text)
    with pytest.raises(BadInput) as raised:
        sim.load(write_file("scenario.yaml", "car: {model: car.yaml}"))
    assert (str(raised.value.file), raised.value.line) == ("car.yaml", line)
    assert message in raised.value.message


@pytest.mark.parametrize(
    ("model", "expected_order"),
    [
        ({"sonars": {"left": "absent"}}, SONARS),
        ({"sonars": {"left": "absent"}, "compass": "absent"}, SONARS[1:]),
        ({"sonars": {"left": "absent", "rear": {"bearing": 180}}}, (*SONARS[1:], "rear")),
        ({"ping_order": ["front", *SONARS]}, ("front", *SONARS)),
    ],
)
def test_frames_follow_ping_order_and_tick(run_scenario, model, expected_order):
    run = run_scenario(car={"model": {**model, "tick": 0.05}}, duration=1)
    frames = [record.tick.frame for record in run.records]
    assert [frame.time for frame in frames] == pytest.approx([0.05 * index for index in range(20)])
    assert tuple(frame.sonars._fields[frame.fresh] for frame in frames) == (expected_order * 5)[:20]
    assert (frames[-1].heading is None) == ("compass" in model)
    assert run.result.sim_seconds == 1


def test_new_sonar_measures_and_takes_faults(run_scenario):
    run = run_scenario(
        car={"model": {"size": [0.15, 0.22], "sonars": {"rear": {"at": [0, -0.11], "bearing": 180}}}},
        world={"walls": [{"from": [-2, -1], "to": [2, -1], "thickness": 0.02}]},
        faults=[
            {"sensor": "rear", "kind": "stuck", "value": 2, "start": 1},
            {"sensor": "sonars", "kind": "off", "start": 2},
        ],
    )
    assert run.get_ranges("rear", end=1) == pytest.approx([0.88] * 5, abs=0.015)
    assert run.get_ranges("rear", 1, 2) == pytest.approx([2] * 6, abs=0.001)
    assert {reading.status for reading in run.get_readings("rear", 2)} == {"no_response"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"sensor": "compass", "kind": "off"}, "this car has no compass"),
        ({"sensor": "gyro", "kind": "off"}, "this car has no gyro"),
        ({"sensor": "bumpr", "kind": "off"}, "did you mean 'bumper'?"),
        ({"sensor": "bumper", "kind": "drift"}, "bumper can't be 'drift'"),
        ({"sensor": "bumper", "kind": "stuck", "value": 2}, "from 0 to 1"),
    ],
)
def test_fault_is_validated_against_car(fault, message):
    with pytest.raises(BadInput) as raised:
        sim.Scenario.from_dict({"car": {"model": {"compass": "absent", "bumper": True}}, "faults": [fault]})
    assert message in raised.value.message


def test_missing_required_sensor_is_bad_input(write_file, run_sim):
    source = "class Mine:\n  required_sensors = ('front', 'gyro')\n  def __init__(self, setup): pass\n"
    write_file("mine.py", source + "  def step(self, frame): return 0, 0")
    write_file("scenario.yaml", "duration: 0.1\ncontroller: mine.py:Mine")
    status, _, stderr = run_sim("run", "scenario.yaml")
    assert status == 2
    assert "scenario.yaml:2" in stderr and "Mine needs sensors that this car lacks: gyro" in stderr
    assert run_sim("run", "scenario.yaml", "--set", "car.model.gyro=true").status == 0


class Spinner:
    def __init__(self, setup):
        self.trust = dict.fromkeys(setup.car.sensor_names[-2:], 0.5)

    def step(self, frame):
        self.telemetry = {"fresh": frame.fresh, "third": frame.time / 3}
        return 0.8, (frame.turn_rate or 0) / 500


@settings(max_examples=20, deadline=None, derandomize=True)
@given(strategies.scenarios(car_model=strategies.cars(), duration=2, controller="parked"))
def test_generated_car_round_trips_through_log_and_replay(tmp_path_factory, scenario):
    path, car = tmp_path_factory.mktemp("logs") / "run.mcap", scenario.car.model
    assert Car.from_dict(json.loads(json.dumps(car.to_dict()))) == car
    result = sim.run(scenario, [partial(open_log, path)], partial(sim.LocalBoard, Spinner))
    with sim.Episode(scenario, sim.LocalBoard(Spinner)) as episode:
        expected_entries = [(record.tick, record.signals) for record in episode]
    log = Log(path)
    assert pickle.loads(pickle.dumps([(tick, signals) for tick, signals, _ in log])) == expected_entries
    assert replay(log, Spinner(log.header.setup)).digest == result.digest
