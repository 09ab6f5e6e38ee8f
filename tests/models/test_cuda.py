"""The training and evaluation commands with `--device cuda`."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from models.__main__ import main
from models.fusion import fit
from models.fusion.dataset import Batch
from models.fusion.family import build, get_loss_function
from models.training.checkpoint import Checkpoint

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SHAPES = [(3, 20), (1, 1), (2, 7), (3, 20)]


@pytest.fixture
def run_models(tmp_path, monkeypatch, capsys):
    shutil.copytree(Path(__file__).parents[1] / "stored_formats" / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path / "data")

    def run_command(command_line):
        monkeypatch.setattr(sys, "argv", ["models", *command_line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert not exit_info.value.code, output.err
        return output.out

    return run_command


def train_on_random_data(name, **options):
    """Return the trained state. The batches have two sizes, and the learning rate changes in each step."""
    torch.manual_seed(0)
    sensors = [torch.randn(30, *shape) for shape in SHAPES]
    batch = Batch(sensors, torch.arange(30) % 3, torch.zeros(30, len(SHAPES), dtype=torch.bool))
    network = build(name, SHAPES, 3)
    recipe = fit.Recipe(epochs=4, batch_size=8, anneal=True)
    fit.fit_network(network, get_loss_function(name), batch, recipe, "cuda", **options)
    return network.state_dict()


def test_cuda_training_resumes_with_same_weights(tmp_path):
    def interrupt_training(epoch, loss):
        if epoch == 2:
            raise InterruptedError

    checkpoint = Checkpoint(tmp_path / "checkpoint", {}, interval_s=0)
    with pytest.raises(InterruptedError):
        train_on_random_data("argate-f", checkpoint=checkpoint, after_epoch=interrupt_training)
    resumed = train_on_random_data("argate-f", checkpoint=checkpoint)
    torch.testing.assert_close(resumed, train_on_random_data("argate-f"), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("data", "model"),
    [
        ("walks.yaml", "argate-plus"),
        ("walks.yaml", "argate-aux --competitor imu --scaling standard"),
        ("walks.yaml", "network.py:Flat"),
        ("ranges.yaml", "argate-f"),
        ("long.yaml", "argate-plus"),  # enough examples for the agreement check
    ],
)
def test_fusion_weights_from_cuda_score_equally_on_cpu(run_models, data, model):
    readings = np.random.default_rng(0).normal(size=(1500, 2, 40))
    np.savez("long.npz", a=readings, b=readings[:, :1, ::2] * 2, label=readings[:, 0].mean(1))
    Path("long.yaml").write_text("sensors: {a: a, b: b}\ntarget: {number: label}\n")
    run_models(f"train {data} --model {model} --epochs 6 --out w --device cuda")
    arguments = f"w {data} --model {model.split()[0]}"
    actual, expected = (
        json.loads(run_models(f"evaluate {arguments} --json --device {device}")) for device in ("cuda", "cpu")
    )
    metric = "rmse" if "rmse" in expected else "accuracy"
    assert actual[metric] == pytest.approx(expected[metric], rel=0.01)
    assert run_models(f"predict {arguments} --device cuda").startswith("part,group,line,target,answer")


@pytest.mark.parametrize("model", ["argate-plus", "argate-ws-fwr", "baseline"])
def test_driving_training_on_cuda_matches_cpu(run_models, model):
    scores = []
    for device in "cuda", "cpu":
        run_models(f"train drives/train --model {model} --epochs 6 --out {device}.npz --device {device}")
        scores.append(json.loads(run_models(f"evaluate {device}.npz drives/test --json")))
    assert scores[0]["nearness_error"] == pytest.approx(scores[1]["nearness_error"], abs=1)


def test_segmentation_commands_run_on_cuda(run_models):
    options = "--model cmode --encoder none --modalities rgb,depth --epochs 30 --gate-steps 4 --device cuda"
    run_models(f"train images {options} --out w")
    actual, expected = (
        json.loads(run_models(f"evaluate w images --json --device {device}").splitlines()[0])
        for device in ("cuda", "cpu")
    )
    assert actual["iou"] == pytest.approx(expected["iou"], abs=2)
    run_models("segment w images --out segmented --device cuda")
    assert list(Path("segmented").rglob("*.png"))
    assert "CMoDE" in run_models(f"reproduce images {options} --seeds 1 --out new")
