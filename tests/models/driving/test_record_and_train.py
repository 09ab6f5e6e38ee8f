"""Tests `sim record`, `models train` and `models evaluate`, and driving with the trained weights."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import models.__main__
import sim
import sim.__main__
from hal.car import SENSORS
from models.control.argate.format1.features import FeatureExtractor
from models.control.argate.network import INPUT_SCALE, WEIGHT_SCALE
from models.control.argate.weights import DEFAULT_WEIGHTS_PATH, FORMAT1_WEIGHTS_PATH, read_weights
from models.driving.dataset import read_drives
from models.driving.format1.samples import build_examples
from models.driving.samples import build_sequence
from models.driving.selection import select_drives
from models.driving.training import TrainableNetwork, collate_sequences
from models.driving.weights import MODELS
from models.training.checkpoint import Checkpoint
from sim.scenario import EXAMPLES_DIRECTORY

SWEEP = """\
duration: 9
world: {clutter: 12}
goal: {heading: 40}
car: {model: {sonars: {left: absent}}}
faults: [{sensor: front, kind: uniform, start: 3, end: 7}]
vary: {faults.0.sensor: [left45, front, right45, right]}
"""


def run_command(command_line, expected_status=0):
    package, *arguments = command_line.split()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exc_info:
        patch.setattr(sys, "argv", [package, *arguments])
        {"sim": sim, "models": models}[package].__main__.main()
    assert (exc_info.value.code or 0) == expected_status


@pytest.fixture(scope="module")
def recorded_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recorded")
    (directory / "sweep.yaml").write_text(SWEEP)
    run_command(f"sim record {directory}/sweep.yaml --runs 10 --jobs 1 --out {directory}/drives")
    return directory


@pytest.fixture(autouse=True)
def _copy_recorded_directory(recorded_directory, tmp_path, monkeypatch):
    shutil.copytree(recorded_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)


def test_record_stores_frames_commands_and_ground_truth():
    Path("one.yaml").write_text(SWEEP.partition("vary")[0].replace("uniform", "blind"))
    run_command("sim record one.yaml --runs 1 --jobs 1 --out one")
    (drive,) = read_drives(Path("one"))
    with sim.Episode(sim.load("one.yaml")) as episode:
        records = list(episode)
    assert list(drive.decode_frames()) == [record.tick.frame for record in records]
    assert drive.ticks["wheels"].tolist() == [list(record.tick.wheels) for record in records]
    echoes = np.array([record.echo for record in records], float)
    assert np.allclose(drive.ticks["echo"], echoes, equal_nan=True)
    faulty_ticks, faulty_sensors = drive.ticks["faulty"].nonzero()
    assert (faulty_ticks[0], faulty_ticks[-1], set(faulty_sensors)) == (100, 233, {SENSORS.index("front")})


def test_training_probabilities_match_controller_trust():
    Path("argate.yaml").write_text(
        "{duration: 15, world: {clutter: 12}, controller: argate, car: {model: {tick: 0.05}},"
        " faults: [{sensor: front, kind: bias, start: 3}]}"
    )
    run_command("sim record argate.yaml --runs 1 --jobs 1 --out argate")
    (drive,) = read_drives(Path("argate"))
    network = TrainableNetwork(5)
    for name, quantized in read_weights(DEFAULT_WEIGHTS_PATH).arrays.items():
        network.arrays[name].data = torch.tensor(quantized / WEIGHT_SCALE).float()
    inputs, slots, _, is_faulty, _ = collate_sequences([build_sequence(drive)], 5)
    expected = network(inputs / INPUT_SCALE, slots, *is_faulty.shape[:2])[1][:, 0].detach().numpy()
    with sim.Episode(sim.load("argate.yaml")) as episode:
        trust = np.array([record.tick.trust for record in episode])
    # A period of the filter has 5 of these ticks. The controller's trust is up to a period older.
    actual = 1 - trust[4::5, :5]
    assert expected[:, 2].max() > 0.9
    assert np.median(np.abs(actual - expected)) < 0.005 and np.abs(actual - expected).mean() < 0.02


def test_format1_training_inputs_match_controller_inputs(monkeypatch):
    faults = "[{sensor: front, kind: blind}, {sensor: compass, kind: uniform, start: 2, end: 4}]"
    controller = f"{{use: argate, params: {{weights: {FORMAT1_WEIGHTS_PATH}}}}}"
    Path("argate.yaml").write_text(
        f"{{duration: 9, world: {{clutter: 12}}, faults: {faults}, controller: {controller}}}"
    )
    controller_inputs, build_inputs = [], FeatureExtractor.build_inputs
    with monkeypatch.context() as patch:
        patch.setattr(
            FeatureExtractor,
            "build_inputs",
            lambda self: controller_inputs.append(build_inputs(self)) or controller_inputs[-1],
        )
        run_command("sim record argate.yaml --runs 1 --jobs 1 --out argate")
    assert np.array_equal(build_examples(select_drives(Path("argate"))).inputs, controller_inputs)


def test_record_is_independent_of_job_count():
    run_command("sim record sweep.yaml --runs 10 --jobs 2 --out parallel")
    first, second = (
        {file.name: file.read_bytes() for file in Path(directory).iterdir()}
        for directory in ("drives", "parallel")
    )
    assert len(first) == 11
    assert first == second


@pytest.mark.parametrize("options", ["--batch-size 2", "--batch-size 32 --model argate-plus"])
def test_custom_weights_detect_faults_and_drive_custom_car(options, capsys):
    run_command(f"models train drives --out custom.npz --epochs 12 {options}")
    run_command("sim record sweep.yaml --runs 3 --jobs 1 --seed 9 --out unseen")
    capsys.readouterr()
    run_command("models evaluate custom.npz unseen --json")
    score = json.loads(capsys.readouterr().out)
    assert score["faults_found"] > 85 and score["false_alarms"] < 5
    Path("custom.yaml").write_text(SWEEP + "controller: {use: argate, params: {weights: custom.npz}}")
    assert sim.run("custom.yaml").path_length > 0.3


def test_evaluate_rejects_format1_weights_of_another_car(capsys):
    run_command(f"models evaluate {FORMAT1_WEIGHTS_PATH} drives", expected_status=2)
    assert "this car has left45, front, right45, right" in capsys.readouterr().err


@pytest.mark.parametrize("model", MODELS)
def test_train_is_deterministic(model):
    for name in ("first", "second"):
        run_command(f"models train drives --model {model} --out {name} --epochs 1")
    assert read_weights(Path("first")).training_metadata["model"] == model
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_train_merges_datasets_in_subdirectories():
    run_command("sim record sweep.yaml --runs 2 --jobs 1 --controller thesis --out more")
    run_command("models train . --out both.npz --epochs 1")
    assert read_weights(Path("both.npz")).training_metadata["drives"] == {"fsm": 10, "thesis": 2}


def test_train_resumes_after_interrupt(monkeypatch, capsys):
    run_command("models train drives --out expected.npz --epochs 3")
    save_checkpoint = Checkpoint.save

    def save_and_interrupt(checkpoint, *arguments):
        checkpoint._interval_s = 0
        save_checkpoint(checkpoint, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_interrupt)
        run_command("models train drives --out actual.npz --epochs 3", expected_status=130)
    run_command("models train drives --out actual.npz --epochs 3")
    assert "after epoch 1" in capsys.readouterr().err
    assert Path("actual.npz").read_bytes() == Path("expected.npz").read_bytes()


def test_only_format1_rejects_mixed_sonar_layouts(capsys):
    for name in ("thesis", "rectangular", "three_sonars"):
        options = f"--set car.model={EXAMPLES_DIRECTORY}/cars/{name}.yaml --set faults.0.sensor=front"
        run_command(f"sim record sweep.yaml --runs 1 --jobs 1 {options} --set duration=4 --out {name}")
    run_command("models train . --out both.npz --epochs 1")
    assert read_weights(Path("both.npz")).training_metadata["drives"] == {"fsm": 13}
    shutil.rmtree("rectangular")
    run_command("models train . --out both.npz --model argate-plus", expected_status=2)
    assert "same sonar layout" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("sim record sweep.yaml --out drives", "must be a new or empty directory"),
        ("models train drives --out drives/000001.npz", "would destroy it"),
        ("models train drives --out w.npz --model cmode", "unknown model 'cmode'"),
        ("models train drives --out w.npz --failure zero", "takes no --failure"),
        (f"models evaluate {DEFAULT_WEIGHTS_PATH} sweep.yaml", "specify a directory written by `sim record`"),
    ],
)
def test_commands_reject_invalid_arguments(command_line, message, capsys):
    run_command(command_line, expected_status=2)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("000003.npz", "", "000003.npz: the file is corrupt"),
        ("drives.json", '{"format": 1, "drives": [{}]}', "drives.json: the file is corrupt"),
        ("drives.json", '{"format": 2}', "upgrade it"),
    ],
)
def test_train_rejects_corrupt_dataset(file, content, message, capsys):
    Path("drives", file).write_text(content)
    run_command("models train drives --out w.npz", expected_status=2)
    assert message in capsys.readouterr().err


def test_record_writes_no_dataset_when_controller_fails(capsys):
    Path("custom.py").write_text(
        "class Failing:\n def __init__(self, setup): pass\n def step(self, frame): 1 / 0\n"
    )
    run_command(
        "sim record sweep.yaml --runs 2 --jobs 1 --controller custom.py:Failing --out failed",
        expected_status=2,
    )
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert not list(Path("failed").iterdir())


def test_evaluate_excludes_training_drives(capsys):
    run_command("models train drives --out w.npz --epochs 1")
    run_command("models evaluate w.npz drives", expected_status=2)
    assert "trained on all 10 drives" in capsys.readouterr().err
    run_command("models evaluate w.npz drives --part all")
    assert "not a test score" in capsys.readouterr().out

    run_command("sim record sweep.yaml --runs 2 --jobs 1 --seed 9 --out mixed/new")
    capsys.readouterr()
    run_command("models evaluate w.npz mixed --json")
    expected = json.loads(capsys.readouterr().out)
    run_command("sim record sweep.yaml --runs 2 --jobs 1 --set duration=10 --out mixed/longer")
    ticks = np.load("mixed/longer/000001.npz")["ticks"]
    np.savez("mixed/longer/000001.npz", ticks=ticks[35:85])
    capsys.readouterr()
    run_command("models evaluate w.npz mixed --json")
    stdout, stderr = capsys.readouterr()
    assert (json.loads(stdout), "note" in expected) == (expected, False)
    assert "2 of 4 drives are training drives" in stderr


def test_evaluate_without_record_gives_no_test_score(capsys):
    run_command("models train drives --out w.npz --epochs 1")
    with Path("old.npz").open("wb") as file:
        read_weights(Path("w.npz"))._replace(training_record=None).write(file)
    run_command("models evaluate old.npz drives", expected_status=2)
    assert "no training record" in capsys.readouterr().err
    run_command("sim record sweep.yaml --runs 1 --jobs 1 --out one")
    run_command("models evaluate old.npz one")
    assert "not a verified test score" in capsys.readouterr().out


def test_train_rejects_non_finite_last_step(capsys):
    run_command(
        "models train drives --out w.npz --epochs 1 --batch-size 9999 --learning-rate inf", expected_status=2
    )
    assert "NaN or infinity" in capsys.readouterr().err
    assert not list(Path().glob("w.npz*"))
