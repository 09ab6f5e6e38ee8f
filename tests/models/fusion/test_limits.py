"""Each documented limit and validation of the fusion commands rejects its bad input."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from models.training.weights import read_header

TRAIN = "train walks.yaml --model baseline --epochs 1 --out w"


@pytest.mark.parametrize(
    ("constant", "value", "message"),
    [
        ("models.fusion.readers.table_blocks.MAX_BYTES", 1000, "larger than the limit"),
        ("models.fusion.readers.windows.MAX_VALUES", 1000, "use a longer stride"),
        ("models.fusion.readers.custom.MAX_CLASSES", 2, "3 classes exceed the limit"),
    ],
)
def test_train_rejects_data_over_limit(run_models, walks_csv, monkeypatch, constant, value, message):
    monkeypatch.setattr(constant, value)
    assert message in run_models(TRAIN, status=2).stderr


def test_train_rejects_arrays_over_limit(run_models, monkeypatch):
    np.savez_compressed("walks.npz", x=np.zeros(1000), y=np.zeros(1000))
    Path("walks.yaml").write_text("{sensors: x, target: {class: y}}")
    monkeypatch.setattr("models.fusion.readers.columns.MAX_ARRAY_BYTES", 10_000)
    assert "arrays exceed the limit" in run_models(TRAIN, status=2).stderr


def test_train_rejects_too_many_sensors(run_models, walks_csv):
    Path("walks.yaml").write_text(f"sensors: {list(range(1, 1002))}\ntarget: {{class: gait}}")
    assert "walks.yaml:1: sensors" in run_models(TRAIN, status=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hold-out p0,p1,p2,p3", "leaves nothing to train on"),
        ("--competitor imu", "only argate-aux has a competitor"),
        ("--failure none --clean 1", "no sensor fails"),
    ],
)
def test_train_rejects_contradictory_options(run_models, walks_csv, options, message):
    assert message in run_models(f"{TRAIN} {options}", status=2).stderr


def test_evaluate_rejects_empty_test_part(run_models, walks_csv):
    Path("walks.yaml").write_text(Path("walks.yaml").read_text() + "test_share: 0")
    run_models(TRAIN)
    assert "no test examples" in run_models("evaluate w walks.yaml", status=2).stderr


@pytest.mark.parametrize(
    ("version", "edit", "message"),
    [
        (99, lambda key, tensor: tensor, "upgrade it"),
        (1, lambda key, tensor: tensor * torch.nan if tensor.is_floating_point() else tensor, "holds NaN"),
        (1, lambda key, tensor: tensor[:3] if key.startswith("training_record") else tensor, "damaged"),
    ],
)
def test_evaluate_rejects_unusable_weights(run_models, walks_csv, version, edit, message):
    run_models(TRAIN)
    header = json.dumps({"version": version, **read_header(Path("w"))._asdict()})
    tensors = {key: edit(key, tensor) for key, tensor in load_file("w").items()}
    save_file(tensors, "edited", {"sonarbench": header})
    assert message in run_models("evaluate edited walks.yaml", status=2).stderr
