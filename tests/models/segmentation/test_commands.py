"""Recording, training and scenario evaluation, with small images and no pretrained encoder."""

import json
import shutil
import sys
from io import BytesIO
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import sim
from hal.log import Log, LogWriter
from models.__main__ import main as models_main
from models.segmentation.networks.expert import Encoder
from sim.__main__ import main as sim_main

SCENARIO_YAML = """
duration: 0.1
controller: parked
world: {walls: [{from: [-9, 0.7], to: [9, 0.7]}]}
car: {camera: {size: [32, 32]}}
vary: {car.heading: {min: -20, max: 20}, car.at: [[0, 0], [0, -1.5], [0, 0.3]]}
"""
CMODE_OPTIONS = "--model", "cmode", "--encoder", "none"


def run_main(program, *arguments):
    """Run a command line and return its exit status. It runs in-process, so torch is imported once."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", ["sonarbench", *map(str, arguments)])
        program()
    return exit_info.value.code or 0


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cmode")
    worlds, data = directory / "worlds.yaml", directory / "data"
    worlds.write_text(SCENARIO_YAML)
    assert run_main(sim_main, "record", worlds, "--runs", 12, "--out", data, "--jobs", 1) == 0
    assert (
        run_main(
            models_main,
            "train",
            data,
            *CMODE_OPTIONS,
            "--epochs",
            24,
            "--gate-steps",
            50,
            "--out",
            directory / "w",
        )
        == 0
    )
    return directory


@pytest.fixture(autouse=True)
def _use_trained_directory(trained_directory, monkeypatch):
    monkeypatch.chdir(trained_directory)


@pytest.fixture
def run_json_command(capsys):
    def run_command(*arguments):
        capsys.readouterr()
        assert run_main(models_main, *arguments, "--json") == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run_command


def load_camera_scenario(**overrides):
    return sim.load("worlds.yaml").changed(
        {"seed": 99, "car.at": [0, 0.3], "car.camera.weights": "w", **overrides}
    )


def test_cmode_learns_and_tolerates_dead_modality(run_json_command):
    (clean,) = run_json_command("evaluate", "w", "data")
    (dead,) = run_json_command("evaluate", "w", "data", "--disturbance", "dead", "--modality", "depth")
    assert clean["frames"] == 2 and clean["iou"] > 60
    assert dead["gate"]["depth"] < clean["gate"]["depth"]
    assert dead["iou"] > dead["baselines"]["depth alone"]["iou"]


def test_iou_check_fails_on_short_fault_despite_passing_mean():
    scenario = load_camera_scenario(duration=4, faults=[{"sensor": "camera", "kind": "dead", "start": 3.4}])
    iou = {check.name: check.actual for check in sim.run(scenario.changed({"expect.iou": 2})).checks}
    assert iou["iou"] > iou["faults.0.iou"]
    result = sim.run(scenario.changed({"expect.iou": (iou["iou"] + iou["faults.0.iou"]) / 2}))
    assert [check.name for check in result.failures] == ["faults.0.iou"]


def test_iou_check_is_not_evaluated_without_frames():
    assert sim.run(load_camera_scenario(duration=0.5, expect={"during": {"start": 0.1, "iou": 2}})).is_invalid


def test_segment_log_matches_logged_segmentation(run_json_command, tmp_path):
    options = "--set", "car.camera.weights=w", "--set", "duration=0.6", "--log", tmp_path / "run.mcap"
    assert run_main(sim_main, "run", "worlds.yaml", *options) == 0
    lines = run_json_command("segment", "w", tmp_path / "run.mcap", "--out", tmp_path / "out")
    assert [sum(line["gate"].values()) for line in lines] == pytest.approx([1, 1])
    logged = [
        image.data for image in Log(tmp_path / "run.mcap").iter_images() if image.camera == "segmentation"
    ]
    for png, path in zip(logged, sorted(tmp_path.glob("out/predicted/*")), strict=True):
        assert np.array_equal(Image.open(BytesIO(png)), Image.open(path))


def test_segment_rgb_only_log_requires_dead_depth(trained_directory, tmp_path, capsys):
    assert run_main(sim_main, "run", "worlds.yaml", "--log", tmp_path / "run.mcap") == 0
    run, jpeg = Log(tmp_path / "run.mcap"), BytesIO()
    Image.new("RGB", (64, 48), "red").save(jpeg, "JPEG")
    with LogWriter(tmp_path / "car.mcap", run.header) as log:
        log.write_tick(*next(iter(run))[:2])
        log.write_image(jpeg.getvalue())
    segment = "segment", "w", tmp_path / "car.mcap", "--out", tmp_path / "one.png"
    assert run_main(models_main, *segment) == 2
    assert "--disturbance dead --modality depth" in capsys.readouterr().err
    assert run_main(models_main, *segment, "--disturbance", "dead", "--modality", "depth") == 0
    assert Image.open(tmp_path / "one.png").width == 960


def test_segment_pairs_images_by_name_in_any_order(run_json_command, trained_directory, tmp_path):
    rgb, depth = (min(trained_directory.glob(f"data/test/{name}/*")) for name in ("rgb", "depth"))
    out = "--out", tmp_path / "one.png", "--disturbance", "dead"
    assert run_json_command("segment", "w", rgb, depth, *out) == run_json_command(
        "segment", "w", depth, rgb, *out
    )


def test_reproduce_writes_outputs_with_custom_encoder(tmp_path):
    encoder_weights = Encoder().state_dict()
    torch.save(encoder_weights, tmp_path / "custom.pth")
    options = "--encoder", tmp_path / "custom.pth", "--epochs", 1, "--gate-steps", 2, "--seeds", 2
    assert run_main(models_main, "reproduce", "data", "--model", "cmode", *options, "--out", tmp_path) == 0
    by_seed = json.loads((tmp_path / "results.json").read_text())["disturbed"]["by_seed"]
    assert {name: len(seeds) for name, seeds in by_seed.items()} == {
        **dict.fromkeys(["rgb alone", "depth alone", "average"], 1),
        **dict.fromkeys(["late fusion", "CMoDE", "CMoDE per class"], 2),
    }
    assert f"{by_seed['average'][0]['iou']:.2f}" in (tmp_path / "table.md").read_text()
    assert Image.open(tmp_path / "gate.png").width > 500
    expert, all_weights = (
        load_file(tmp_path / "experts/rgb.safetensors"),
        load_file(tmp_path / "cmode.safetensors"),
    )
    assert torch.equal(expert["encoder.conv1.weight"], encoder_weights["conv1.weight"])
    assert all(torch.equal(all_weights[f"experts.0.{name}"], frozen) for name, frozen in expert.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("evaluate", "w", "data", "--disturbance", "glair"), "did you mean 'glare'"),
        (("evaluate", "w", "data", "--failure", "zero"), "takes no --failure"),
        (("train", "data", *CMODE_OPTIONS, "--out", "x", "--modalities", "rgb,thermal"), "no thermal images"),
        (("train", "data", *CMODE_OPTIONS, "--out", "data/classes.yaml"), "looks like an input"),
        (("train", "data", "--model", "cmode", "--out", "x", "--encoder", "w"), "expected a safetensors"),
        (("segment", "w", "data", "--out", "one.png"), "must be a directory"),
        (("segment", "worlds.yaml", "data"), "not a readable safetensors"),
    ],
)
def test_command_reports_bad_input(arguments, message, capsys):
    assert run_main(models_main, *arguments) == 2
    assert message in capsys.readouterr().err


def copy_training_frames(source, destination, edit_image=lambda image: image, rgb_suffix=".png"):
    """Copy the data set, and add its training frames to the test split under other names."""
    shutil.copytree(source, destination)
    for path in source.glob("train/*/*"):
        suffix = rgb_suffix if path.parent.name == "rgb" else ".png"
        edit_image(Image.open(path)).save(
            destination / "test" / path.parent.name / f"copy{path.stem}{suffix}"
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rgb_suffix": ".jpg"},
        {"edit_image": lambda image: image.resize((64, 64), Image.Resampling.NEAREST)},
    ],
)
def test_evaluate_excludes_training_frames(run_json_command, trained_directory, tmp_path, capsys, options):
    copy_training_frames(trained_directory / "data", data := tmp_path / "data", **options)
    assert run_json_command("evaluate", "w", data) == run_json_command("evaluate", "w", "data")
    for path in data.glob("test/*/[!c]*"):
        path.unlink()
    assert run_main(models_main, "evaluate", "w", data) == 2
    assert "all 8 frames to score are training frames" in capsys.readouterr().err
    assert run_main(models_main, "reproduce", data, *CMODE_OPTIONS, "--out", tmp_path / "tables") == 2
    assert "no test score" in capsys.readouterr().err


def test_train_reports_no_score_for_copied_validation_frames(trained_directory, tmp_path, capsys):
    shutil.copytree(
        trained_directory / "data", data := tmp_path / "data", ignore=shutil.ignore_patterns("validation")
    )
    shutil.copytree(data / "train", data / "validation")
    assert (
        run_main(
            models_main,
            "train",
            data,
            *CMODE_OPTIONS,
            "--epochs",
            1,
            "--gate-steps",
            1,
            "--out",
            tmp_path / "w",
        )
        == 0
    )
    stdout, stderr = capsys.readouterr()
    assert "IoU" not in stdout and "8 of 8 frames are training frames" in stderr


def test_iou_check_is_not_evaluated_on_training_frames(tmp_path):
    (scenario_path := tmp_path / "one.yaml").write_text(SCENARIO_YAML.partition("vary")[0])
    assert (
        run_main(sim_main, "record", scenario_path, "--runs", 6, "--out", tmp_path / "data", "--jobs", 1) == 0
    )
    options = "--epochs", 1, "--gate-steps", 1, "--out", tmp_path / "w"
    assert run_main(models_main, "train", tmp_path / "data", *CMODE_OPTIONS, *options) == 0
    scenario = sim.load(scenario_path).changed({"car.camera.weights": "w", "expect.iou": 2})
    assert sim.run(scenario).is_invalid  # the recording's first run has the scenario's own seed
    assert not sim.run(scenario.changed({"seed": 20000})).is_invalid


@pytest.mark.parametrize("epoch_count", [1, 3])
def test_train_rejects_divergence_without_writing(tmp_path, capsys, monkeypatch, epoch_count):
    """With one epoch of one step, the loss is finite and only the weights aren't."""
    monkeypatch.setattr("models.training.checkpoint.time", SimpleNamespace(monotonic=count(step=99).__next__))
    options = "--epochs", epoch_count, "--learning-rate", "inf", "--out", tmp_path / "w"
    assert run_main(models_main, "train", "data", *CMODE_OPTIONS, *options) == 2
    assert "diverged" in capsys.readouterr().err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
