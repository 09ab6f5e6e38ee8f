import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from models.fusion.failures import Failures
from models.fusion.family import get_default_recipe
from models.fusion.gates import TrustGate
from models.fusion.model import Model
from models.fusion.readers import read_data
from models.fusion.scoring import compute_calibration_error

SENSOR_NAMES = ["a", "b", "c"]


def write_data(path, example_count):
    """Three noisy sensors measure one random signal, whose amplitude depends on the class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=example_count)
    signal = rng.normal(size=(example_count, 1, 32)) * (1 + 3 * labels[:, None, None])
    readings = {name: signal + rng.normal(0, 0.2, signal.shape) for name in SENSOR_NAMES}
    np.savez(path, label=labels, **readings)
    path.with_suffix(".yaml").write_text("sensors: [a, b, c]\ntarget: {class: label}\n")


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    """data.npz, and the weights `w` of an argate-plus that was trained on the thesis's failure kinds only."""
    directory = tmp_path_factory.mktemp("agreement")
    write_data(directory / "data.npz", 1300)
    data = read_data(directory / "data.npz")
    model = Model.untrained("argate-plus", data)
    model.train(
        data.train, replace(get_default_recipe("argate-plus", 3, data.name), epochs=8), "cpu", directory / "w"
    )
    return directory


@pytest.mark.parametrize("kind", ["stuck", "bias", "delay"])
def test_agreement_check_detects_unseen_failure(trained_directory, run_models, kind):
    data_path, weights_path = trained_directory / "data.npz", trained_directory / "w"
    score = run_models(f"evaluate {weights_path} {data_path} --failure {kind} --failing 1 --json").json
    assert min(score["auroc"], score["trust_auroc"]) > 0.95
    assert score["calibration_error"] < 0.1
    assert score["accuracy"] > 95
    model = Model.load(weights_path)
    model.network.agreement = None
    assert (
        model.score(read_data(data_path).test, Failures((kind,), (1, 1))).trust_auroc < score["trust_auroc"]
    )


def test_predict_flags_examples_without_trusted_sensor(trained_directory, run_models):
    with np.load(trained_directory / "data.npz") as file:
        arrays = {name: file[name][-5:] for name in file}
    for name in SENSOR_NAMES:
        arrays[name][0] = np.nan
        arrays[name][1] = 3.0
        arrays[name][2] += 1e4
    arrays["b"][3] = 3.0
    np.savez("new.npz", **arrays)
    rows = list(csv.DictReader(run_models(f"predict {trained_directory / 'w'} new.npz").stdout.splitlines()))
    assert [row["no_trusted_sensor"] for row in rows] == ["1", "1", "1", "0", "0"]
    assert [float(rows[3][f"trust_{name}"]) > 0.5 for name in SENSOR_NAMES] == [True, False, True]
    for row in rows:
        assert sum(float(row[f"weight_{name}"]) for name in SENSOR_NAMES) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("example_count", "option"), [(1300, "--no-agreement"), (100, "")])
def test_train_omits_agreement_check(run_models, example_count, option):
    write_data(Path("data.npz"), example_count)
    run_models(f"train data.npz --epochs 1 --out w {option}")
    assert Model.load(Path("w")).network.agreement is None


def test_calibration_error_compares_trust_with_frequency():
    trust, failure_mask = (
        torch.tensor([[0.75] * 4, [1.0] * 4]),
        torch.tensor([[True, False, False, False]] * 2),
    )
    assert compute_calibration_error(trust, failure_mask) == 0.125


def test_gate_barely_changes_weight_for_slight_distrust():
    gate, features = TrustGate(3, 4), torch.zeros(1, 3, 4)

    def compute_weight_ratio(trust):
        weights = gate(features, lambda _: torch.tensor([[trust, 1.0, 1.0]])).weights[0]
        return (weights[0] / weights[1]).item()

    relative_weights = [compute_weight_ratio(trust) / compute_weight_ratio(1.0) for trust in (0.9, 0.1, 0.0)]
    assert relative_weights == pytest.approx([0.92, 0.05, 0.0], abs=0.01)
