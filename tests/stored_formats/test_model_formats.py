"""Data sets, weights, checkpoints and result tables that release 0.1.0 wrote."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from models.__main__ import main
from models.fusion.model import Model
from models.fusion.readers import read_data
from models.segmentation.segmenter import Segmenter

THESIS_MODELS = ["baseline", "netgated", "argate-aux", "argate-ws", "argate-ws-fwr", "argate-f"]
PLUS_MODELS = ["argate-plus", "plus-mean", "plus-gate", "plus-trust"]
TRAINING_ARGUMENTS = {
    **{name: f"walks.yaml --model {name} --epochs 6" for name in THESIS_MODELS},
    **{name: f"walks.yaml --model {name} --epochs 12 --batch-size 4" for name in PLUS_MODELS},
    "competitor": "walks.yaml --model argate-aux --competitor imu --epochs 6",
    "regression": "ranges.yaml --model argate-f --epochs 6",
    "custom": "walks.yaml --model network.py:Flat --epochs 6",
}


@pytest.fixture
def run_models(monkeypatch, capsys):
    """Run `python -m models` in this process, so that torch is imported once, and return its stdout."""

    def run_main(command_line):
        monkeypatch.setattr(sys, "argv", ["models", *command_line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert not exit_info.value.code, output.err
        return output.out

    return run_main


def predict_test_examples(weights_path, name):
    model = Model.load(weights_path, "network.py:Flat" if name == "custom" else "", "cpu")
    output = model.predict(read_data(TRAINING_ARGUMENTS[name].split()[0]).test)
    return [values if values is None else values.tolist() for values in (output.prediction, output.weights)]


@pytest.mark.parametrize("name", TRAINING_ARGUMENTS)
def test_fusion_weights_preserve_predictions(name, decompress, assert_recorded):
    weights_path = decompress(f"weights/{name}.safetensors")
    assert_recorded(f"predictions {name}", predict_test_examples(weights_path, name), tolerance=1e-4)


def test_evaluate_scores_fusion_weights(decompress, run_models, assert_recorded):
    output = run_models(f"evaluate {decompress('weights/regression.safetensors')} ranges.yaml --json")
    assert_recorded("evaluate regression", json.loads(output), tolerance=1e-4)


@pytest.mark.parametrize("name", TRAINING_ARGUMENTS)
def test_fusion_training_resumes_from_checkpoint(name, decompress, run_models, assert_recorded):
    """One epoch remains. Only some processors train the `plus` models in bfloat16."""
    decompress(f"checkpoints/{name}.safetensors.checkpoint")
    weights_path = Path(f"checkpoints/{name}.safetensors")
    run_models(f"train {TRAINING_ARGUMENTS[name]} --device cpu --out {weights_path}")
    tolerance = 0.01 if name in PLUS_MODELS else 0.001
    assert_recorded(f"resumed {name}", predict_test_examples(weights_path, name), tolerance)


@pytest.mark.parametrize("name", ["argate", "argate-baseline", "argate-netgated"])
def test_evaluate_scores_driving_weights(name, run_models, assert_recorded):
    output = run_models(f"evaluate weights/{name}.npz drives/test --json")
    assert_recorded(f"evaluate {name}", json.loads(output), tolerance=1e-6)


def test_driving_training_resumes_from_checkpoint(decompress, run_models, assert_recorded):
    decompress("checkpoints/argate.npz.checkpoint")
    run_models("train drives/train --epochs 3 --device cpu --out checkpoints/argate.npz")
    with np.load("checkpoints/argate.npz") as arrays:
        samples = {key: array.flat[-4:].tolist() for key, array in arrays.items() if array.dtype == np.int16}
    assert_recorded("resumed driving", samples, tolerance=2)


def test_segmentation_weights_preserve_scores(decompress, run_models, assert_recorded):
    """The tolerances allow for experts that run in bfloat16 on some processors."""
    weights_path = decompress("weights/cmode.safetensors")
    images = {
        name: np.asarray(Image.open(min(Path("images/test", name).iterdir()))) for name in ("rgb", "depth")
    }
    labels, gate = Segmenter.load(weights_path, "cpu").segment(images)
    assert_recorded("segmentation gate", gate, tolerance=0.01)
    assert_recorded("segmentation labels", labels.mean(axis=1).tolist(), tolerance=0.2)
    lines = run_models(f"evaluate {weights_path} images --device cpu --json").splitlines()
    assert_recorded("evaluate cmode", [json.loads(line) for line in lines], tolerance=1)


def test_segmentation_training_resumes_from_checkpoint(decompress, run_models):
    """The directory holds the finished rgb expert, and the depth expert at epoch 29 of 30."""
    for name in ("rgb.safetensors", "depth.checkpoint"):
        decompress(f"checkpoints/cmode.safetensors.checkpoint/{name}")
    options = "--model cmode --encoder none --modalities rgb,depth --epochs 30 --gate-steps 2 --device cpu"
    run_models(f"train images {options} --out checkpoints/cmode.safetensors")
    actual = load_file("checkpoints/cmode.safetensors")
    for key, expected in load_file(decompress("weights/cmode.safetensors")).items():
        if key.startswith("experts.0."):
            assert torch.equal(actual[key], expected), key
        elif key.startswith("experts.1.") and key.endswith("weight"):
            assert (actual[key] - expected).abs().max() < 1e-3, key


def test_reproduce_reuses_stored_results(run_models):
    expected = Path("tables/tables.md").read_text().splitlines()
    Path("tables/tables.md").unlink()
    output = run_models(
        "reproduce har.zip --tables 2 --model argate-plus --plus-epochs 2 --seeds 1 --dry-run"
    )
    actual_rows, expected_rows = (
        [line.split("|")[2:] for line in lines if line.startswith("|") and "." in line]
        for lines in (output.splitlines(), expected)
    )
    assert actual_rows == expected_rows != []
