import json
import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import sim
from hal.errors import BadInput
from sim.camera.frame import CLASSES
from sim.campaign.case_executor import CaseExecutor
from sim.campaign.plan import CampaignPlan
from sim.datasets.image_dataset import record_images

WALL = {"walls": [{"from": [-5, 2], "to": [5, 2]}]}


def make_scenario(camera=None, car=None, **scenario_data):
    car = {"camera": {"size": [64, 48], **(camera or {})}, **(car or {})}
    return sim.Scenario.from_dict({"duration": 0.1, "controller": "parked", "car": car, **scenario_data})


def capture_frames(scenario):
    with sim.Episode(scenario) as episode:
        return [record.camera_frame for record in episode if record.camera_frame]


def find_class_columns(class_name, frame):
    return np.flatnonzero((frame.labels == CLASSES.index(class_name)).any(0))


def test_camera_depth_and_labels_match_geometry():
    (frame,) = capture_frames(make_scenario(world=WALL))
    focal_length = 32 / math.tan(math.radians(35))
    wall = frame.labels == CLASSES.index("wall")
    assert frame.images["depth"][wall].mean() == pytest.approx(1990, abs=5)
    assert wall[:, 32].sum() == pytest.approx(focal_length * 0.5 / 1.99, abs=1)
    assert [CLASSES[label] for label in frame.labels[[0, -1], 32]] == ["background", "floor"]
    assert frame.images["depth"][0].max() == 0
    assert frame.images["depth"][-1].mean() == pytest.approx(1000 * 0.2 * focal_length / 23.5, rel=0.01)


@pytest.mark.parametrize(("at", "heading"), [((0, 0), 90), ((9000, -9000), 90)])
def test_camera_image_not_mirrored(at, heading):
    x, y = at
    world = {"posts": [{"at": [x + 1, y - 0.4]}], "boxes": [{"at": [x + 2, y + 0.8]}]}
    (frame,) = capture_frames(make_scenario(car={"at": at, "heading": heading}, world=world))
    assert find_class_columns("post", frame).mean() == pytest.approx(31.5 + 45.7 * 0.4, abs=1)
    assert find_class_columns("box", frame).max() < 32


def test_camera_tracks_moving_obstacle():
    world = {"posts": [{"at": [-0.5, 1.5], "velocity": [1, 0]}]}
    mean_columns = [
        find_class_columns("post", frame).mean()
        for frame in capture_frames(make_scenario(world=world, duration=1.2))
    ]
    assert mean_columns == pytest.approx([16.3, 31.8, 47.3], abs=1)


def test_camera_appearance_depends_on_seed():
    first, repeated, other = (capture_frames(make_scenario(world=WALL, seed=seed))[0] for seed in (1, 1, 2))
    assert first.encode_images() == repeated.encode_images()
    assert np.array_equal(first.labels, other.labels)
    assert np.abs(first.images["rgb"].astype(int) - other.images["rgb"]).mean() > 10


def test_camera_preserves_digest():
    scenario = make_scenario(world={"clutter": 12}, duration=5, controller="thesis")
    assert sim.run(scenario).digest == sim.run(scenario.changed({"car.camera": False})).digest


def test_run_without_camera_skips_camera_imports():
    code = "import sim, sys; sim.run(sim.Scenario.from_dict({'duration': 0.1})); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "sim.episode" in modules
    assert not {"sim.camera", "PIL", "torch"} & set(modules)


@pytest.mark.parametrize(
    ("fault", "altered_modalities"),
    [
        *(({"kind": kind}, {"rgb"}) for kind in ("shadow", "glare", "low_light")),
        *(({"kind": kind}, {"rgb", "depth"}) for kind in ("rain", "snow", "Motion blur", "dead")),
        ({"kind": "dead", "modality": "depth"}, {"depth"}),
    ],
)
def test_camera_fault_alters_modalities_in_window(fault, altered_modalities):
    clean = make_scenario(world=WALL, duration=1.2)
    faulty = clean.changed({"faults": [{"sensor": "camera", "start": 0.4, "end": 0.8, **fault}]})
    differences = [
        {
            name
            for name, image in clean_frame.images.items()
            if not np.array_equal(image, faulty_frame.images[name])
        }
        for clean_frame, faulty_frame in zip(capture_frames(clean), capture_frames(faulty), strict=True)
    ]
    assert differences == [set(), altered_modalities, set()]


def test_camera_fault_between_frames_is_invalid():
    result = sim.run(
        make_scenario(duration=1, faults=[{"sensor": "camera", "kind": "dead", "start": 0.1, "end": 0.4}])
    )
    assert result.is_invalid


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nfaults: [{sensor: camera, kind: rain}]", ":2: .*no camera"),
        ("faults: [{sensor: front, kind: rain}]", "front can't be 'rain'"),
        (
            "car: {camera: yes}\nfaults: [{sensor: camera, kind: glare, modality: depth}]",
            "doesn't affect depth",
        ),
        ("car: {camera: true}\nexpect: {iou: 50}", ":2: .*needs segmentation weights"),
        ("car: {camera: true}\nexpect: {during: {end: 1, iou: 50}}", "needs segmentation weights"),
        ("car: {camera: {weights: w}}\nexpect: {iou: 0.7}", "in per cent"),
        ("seed: 1\ncar: {camera: {weights: absent}}", ":2: .*no file"),
        ("car: {camera: {size: [64, 100000]}}", "2048"),
    ],
)
def test_camera_config_error_reports_cause(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(BadInput, match=message):
        sim.run(tmp_path / "s.yaml")


def test_record_images_splits_by_world_and_rejects_nonempty_directory(tmp_path):
    plan = CampaignPlan(make_scenario(duration=0.6, vary={"seed": [5, 6, 7, 8]}), 6)
    record_dataset = partial(record_images, plan, tmp_path, CaseExecutor(plan.inputs), lambda *_: None)
    assert record_dataset() == (6, {"train": 6, "test": 4, "validation": 2})
    runs = json.loads((tmp_path / "recording.json").read_text())["runs"]
    assert [run["seed"] for run in runs if run["split"] == "test"] == [6, 6]
    assert {path.name[:5] for path in tmp_path.glob("test/*/*.png")} == {"00001", "00005"}
    with pytest.raises(BadInput, match="must be a new or empty directory"):
        record_dataset()
