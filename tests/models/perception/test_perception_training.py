import json
import shutil

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import sim
from benchmarks.perception.dataset import write_dataset
from hal.errors import BadInput
from models.__main__ import app
from models.control.perception.features import CHANNEL_COUNTS, HEIGHT_PX, MAX_VALUE, WIDTH_PX
from models.control.perception.network import Expert
from models.control.perception.weights import DEFAULT_WEIGHTS_PATH, read_perception_weights
from models.perception.training import TORCH_BACKEND


def run_models(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    write_dataset(directory := tmp_path_factory.mktemp("floors"), 13)
    return directory


@pytest.mark.parametrize("modality", CHANNEL_COUNTS)
def test_numpy_and_torch_outputs_are_identical(modality):
    arrays = {name: array.astype("f4") for name, array in read_perception_weights().arrays[modality].items()}
    shape = 2, CHANNEL_COUNTS[modality], HEIGHT_PX, WIDTH_PX
    features = np.random.default_rng(0).integers(-MAX_VALUE, MAX_VALUE, shape).astype("f4")
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    outputs = []
    for expert, inputs in (
        (Expert(modality, arrays), features),
        (Expert(modality, tensors, TORCH_BACKEND), torch.from_numpy(features)),
    ):
        logits, layers = expert.segment_floor(inputs)
        summary = expert.summarize_layers(layers)
        outputs.append([np.asarray(array) for array in (logits, summary, *expert.apply_gate(summary))])
    assert all(map(np.array_equal, *outputs))
    assert np.array_equal(outputs[0][0], outputs[0][0].astype(int))


def test_default_weights_are_small_and_segment_unseen_floors(dataset):
    assert DEFAULT_WEIGHTS_PATH.stat().st_size < 500_000
    scores = json.loads(run_models("evaluate", DEFAULT_WEIGHTS_PATH, dataset, "--json"))["conditions"]
    assert scores["clean"]["depth"] > 95 and scores["clean"]["cmode"] > scores["clean"]["rgb"] > 65
    assert scores["depth dead"]["depth trusted"] == 0


def test_trained_colour_weights_run_in_scenario(dataset, tmp_path):
    path = tmp_path / "colour.npz"
    run_models("train", dataset, "--model", "perception", "--modalities", "rgb", "--out", path)
    assert json.loads(run_models("evaluate", path, dataset, "--json"))["conditions"]["clean"]["rgb"] > 50
    data = {"duration": 0.3, "car": {"camera": {"perception": True, "weights": str(path)}}}
    with sim.Episode(sim.Scenario.from_dict(data)) as episode:
        assert list(episode)[-1].tick.frame.free_space.rgb_weight == 1
    shutil.copytree(dataset / "train", tmp_path / "copy" / "test")
    shutil.copy(dataset / "classes.yaml", tmp_path / "copy")
    with pytest.raises(BadInput, match="trained on all of these frames"):
        run_models("evaluate", path, tmp_path / "copy")


def test_training_needs_floor_class(dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "data")
    (tmp_path / "data" / "classes.yaml").write_text("[a, b, c, d, e]")
    with pytest.raises(BadInput, match="must name a class 'floor'"):
        run_models("train", tmp_path / "data", "--model", "perception", "--out", tmp_path / "w.npz")
