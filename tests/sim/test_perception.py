import math

import pytest

import sim
from hal import Car, Wheels
from hal.errors import BadInput
from hal.log import Log
from models.control.observation import ObservationEncoder
from sim.scenario import EXAMPLES_DIRECTORY

LOW_BOX = {"boxes": [{"at": [0.3, 0.7], "size": [0.5, 0.2], "height": 0.03}]}
FALSE_OBSTACLES = pytest.mark.xfail(
    reason="the default colour expert reports false obstacles on this seed's floor", strict=True
)


@pytest.fixture
def run_perception(run_scenario):
    def run_perception(camera=None, duration=0.5, **scenario_data):
        car = {"camera": {"perception": True, **(camera or {})}}
        return run_scenario(world=LOW_BOX, car=car, duration=duration, **scenario_data)

    return run_perception


@pytest.mark.parametrize(
    "camera",
    [
        {},
        pytest.param({"depth": False}, marks=FALSE_OBSTACLES),
        {"size": [160, 90], "tilt": 15, "height": 0.15, "field_of_view": 90},
    ],
    ids=["default", "colour", "other_pose"],
)
def test_profile_matches_geometry(run_perception, camera):
    profile = run_perception(camera).records[-1].tick.frame.free_space
    distances = dict(zip(profile.bearings, profile.distances, strict=True))
    for bearing, distance in distances.items():
        if 9 < bearing < 33:
            assert distance == pytest.approx(0.6 / math.cos(math.radians(bearing)), abs=0.07)
        elif bearing < 0:
            assert distance is None or distance > 1
    assert profile.distances.count(None) < len(distances) / 2
    assert profile.confidence > 0.5


def test_profile_has_rate_and_latency(run_perception):
    frames = [record.tick.frame for record in run_perception({"rate": 2, "latency": 0.2}, 1).records]
    first_times = {}
    for frame in frames:
        first_times.setdefault(frame.free_space and frame.free_space.time, frame.time)
    assert first_times == {None: 0, 0: 0.21, 0.51: 0.72}


@pytest.mark.parametrize(
    ("kind", "modality"), [("glare", "rgb"), ("low_light", "rgb"), ("dead", "rgb"), ("dead", "depth")]
)
def test_gate_excludes_disturbed_modality(run_perception, kind, modality):
    run = run_perception(faults=[{"sensor": "camera", "kind": kind, "modality": modality}])
    profile = run.records[-1].tick.frame.free_space
    assert getattr(profile, f"{modality}_weight") < 0.1 and profile.confidence > 0.5


@pytest.mark.parametrize("controller", ["fsm", "argate"])
def test_dead_camera_loses_and_regains_trust(run_perception, controller):
    fault = {"sensor": "camera", "kind": "dead", "start": 0.5, "end": 1}
    records = run_perception(duration=2, controller=controller, faults=[fault]).records
    assert [records[index].tick.trust[-1] > 0.5 for index in (15, 30, -1)] == [True, False, True]


def test_dead_camera_leaves_sonars_decisions_unchanged(run_scenario):
    data = {"world": {"clutter": 12}, "controller": "fsm", "duration": 6, "variation": "typical"}
    faults = [{"sensor": "camera", "kind": "dead"}]
    runs = run_scenario(**data), run_scenario(car={"camera": {"perception": True}}, faults=faults, **data)
    expected, actual = ([record.tick.wheels for record in run.records] for run in runs)
    assert actual == expected


def test_low_obstacles_need_perception():
    scenario = sim.load(EXAMPLES_DIRECTORY / "low_obstacles.yaml")
    assert sim.run(scenario.driven_by("argate")).passed
    failures = sim.run(scenario.changed({"car.camera": False, "duration": 8})).failures
    assert "collisions" in [check.name for check in failures]


def test_profile_is_logged_and_replays(run_sim):
    path = EXAMPLES_DIRECTORY / "low_obstacles.yaml"
    run_sim("run", path, "--set", "duration=3", "--log", "a.mcap", "--trace", "a.csv", "--plot", "a.png")
    log = Log("a.mcap")
    assert min(list(log)[-1].tick.frame.free_space.distances, key=lambda distance: distance or 9) < 0.8
    assert {image.camera for image in log.iter_images()} == {"rgb", "depth", "labels", "floor"}
    assert sim.Scenario.from_dict(log.header.scenario).car.model == log.header.setup.car
    assert run_sim("replay", "a.mcap").status == 0


@pytest.mark.parametrize(
    ("car", "expected"),
    [
        ({"camera": True}, None),
        ({"camera": {"perception": True, "tilt": 0}}, (0, True)),
        ({"model": {"camera": {"tilt": 30}}}, (30, False)),
        ({"model": {"camera": {"tilt": 30}}, "camera": {"depth": True}}, (30, True)),
        ({"model": {"camera": True}, "camera": False}, None),
        ({"model": {"camera": True}, "camera": {"perception": False}}, None),
        ({"model": {"sonars": {"left": "absent"}}, "camera": {"perception": True}}, (25, True)),
    ],
)
def test_scenario_and_car_file_describe_one_camera(car, expected):
    config = sim.Scenario.from_dict({"car": car}).car
    fitted_camera = config.model.camera
    assert (fitted_camera and (fitted_camera.tilt, fitted_camera.depth)) == expected
    assert Car.from_dict(config.model.to_dict()) == config.model
    if expected:
        assert (config.camera.tilt, config.camera.depth, config.camera.size) == (*expected, (64, 48))


def test_observation_includes_profile(run_perception):
    encoder = ObservationEncoder(sim.Scenario.from_dict({"car": {"camera": {"perception": True}}}).setup)
    for record in run_perception().records:
        assert len(encoder.encode_frame(record.tick.frame, Wheels(0, 0))) == len(encoder.bounds)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ncar: {camera: {perception: true, tilt: -30}}", ":2: .*too little of the floor"),
        ("seed: 1\ncar: {model: {camera: {height: 3}}}", ":2: .*too little of the floor"),
        ("seed: 1\ncar: {camera: {perception: true, weights: s.yaml}}", ":2: .*isn't perception weights"),
        ("car: {camera: {perception: true, weights: absent.npz}}", "absent.npz: can't be read"),
        ("car: {camera: {perception: true, weights: w}}\nexpect: {iou: 50}", ":2: .*no perception"),
        (
            "car: {camera: {depth: false}}\nfaults: [{sensor: camera, kind: dead, modality: depth}]",
            ":2: .*has no depth",
        ),
    ],
)
def test_perception_config_error_reports_cause(write_file, text, message):
    with pytest.raises(BadInput, match=message):
        sim.run(write_file("s.yaml", text))
