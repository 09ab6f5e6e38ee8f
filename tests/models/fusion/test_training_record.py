"""No test score includes training rows, and readings that repeat by chance are still scored."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hal.errors import BadInput
from models.fusion.fit import Recipe
from models.fusion.model import Model
from models.fusion.readers import read_data
from models.training.weights import load_weights, save_weights

COLUMNS = ["person", "a", "b", "c", "label"]
TRAIN = "train data.yaml --model baseline --epochs 1 --batch-size 128 --out w"


def make_table(kind="continuous", seed=0, row_count=500):
    """Five people with random labels. The default split tests on the last fifth."""
    rng = np.random.default_rng(seed)
    readings = rng.normal(size=(row_count, 3))
    if kind == "idle":  # a third of the rows are one saturated reading
        readings[np.arange(row_count) // 10 % 3 == 0] = 4
    elif kind == "held":  # the logger is five times as fast as the sensors
        readings = readings[np.arange(row_count) // 5]
    elif kind == "coarse":
        readings = rng.integers(0, 8, (row_count, 3))
    elif kind == "binary":
        readings = rng.integers(0, 2, (row_count, 3))
    elif kind == "correlated":
        readings = np.rint(20 * np.sin(np.arange(row_count) / 9)[:, None] + readings)
    return np.c_[np.arange(row_count) * 5 // row_count, readings, rng.integers(0, 2, row_count)]


def write_table(
    name, table, description_keys="group: person", number_format="%.17g", order=range(5), newline="\n"
):
    header = ",".join(COLUMNS[index] for index in order)
    np.savetxt(f"{name}.csv", table[:, order], number_format, ",", newline, header, comments="")
    Path(f"{name}.yaml").write_text(
        f"{{sensors: {{x: [a, b], y: c}}, target: {{class: label}}, {description_keys}}}"
    )


def shuffle_rows(table):
    return np.random.default_rng(1).permutation(table)


def remove_record(path):
    """Rewrite weights as 0.1.0 stored them."""
    tensors, config = load_weights(Path(path), "fusion")
    del config["training_records"]
    tensors = {key: value for key, value in tensors.items() if not key.startswith("training_record")}
    save_weights(Path(path), tensors, "fusion", config)


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        (lambda table: table[::-1], {}),
        (shuffle_rows, {"description_keys": "test_share: 0.5"}),
        (lambda table: table, {"description_keys": "group: person, test: 1"}),
        (lambda table: table[::-1], {"number_format": "%.20e", "order": [4, 3, 1, 0, 2], "newline": "\r\n"}),
        (lambda table: table[::-1].astype(np.float32), {"number_format": "%.9g"}),
    ],
)
def test_evaluate_gives_held_out_score_after_resplit(run_models, edit, options):
    write_table("data", table := make_table())
    run_models(TRAIN)
    write_table("edited", edit(table), **options)
    expected = run_models("evaluate w data.yaml --json").json
    assert (expected["examples"], "note" in expected) == (100, False)
    assert run_models("evaluate w edited.yaml --json").json == expected
    Path("edited.yaml").unlink()
    assert run_models("evaluate w edited.csv --json").json == expected


@pytest.mark.parametrize("window", [1, 8])
@pytest.mark.parametrize("kind", ["continuous", "idle", "held", "coarse", "binary", "correlated"])
def test_evaluate_separates_copies_from_repeated_readings(run_models, kind, window):
    description_keys = f"window: {window}"
    write_table("data", table := make_table(kind), description_keys)
    run_models(TRAIN)
    assert run_models("evaluate w data.yaml --json").json["examples"] == 101 - window
    write_table("new", make_table(kind, seed=2), description_keys)
    Path("new.yaml").unlink()
    assert run_models("evaluate w new.csv --json").json["examples"] == 501 - window

    write_table("part", table[37:300], description_keys)
    assert "no test score" in run_models("evaluate w part.yaml", status=2).stderr
    write_table("sorted", table[np.argsort(table[:, 4], kind="stable")][::-1], description_keys)
    if kind in ("continuous", "held"):
        assert run_models("evaluate w sorted.yaml --json").json["examples"] <= 100
    else:
        assert "no test score" in run_models("evaluate w sorted.yaml", status=2).stderr


@pytest.mark.parametrize("kind", ["continuous", "coarse"])
def test_evaluate_rejects_windows_of_shuffled_training_rows(run_models, kind):
    write_table("data", table := make_table(kind), "window: 4")
    run_models(TRAIN)
    write_table("shuffled", shuffle_rows(table[:390]), "window: 4, test_share: 0.8")
    assert "no test score" in run_models("evaluate w shuffled.yaml", status=2).stderr


def test_evaluate_drops_windows_overlapping_training_rows(run_models):
    write_table("data", table := make_table(), "window: 8")
    run_models(TRAIN)
    write_table("tail", table[397:], "window: 8")
    Path("tail.yaml").unlink()
    result = run_models("evaluate w tail.csv --json")
    assert result.json == run_models("evaluate w data.yaml --json").json
    assert "3 of 96 examples hold training rows" in result.stderr


def test_evaluate_drops_overlapping_npz_windows(run_models):
    table = make_table()
    windows = np.lib.stride_tricks.sliding_window_view(table[:, 1:4], 10, axis=0)[::5]
    np.savez("data.npz", x=windows, label=table[9::5, 4])
    Path("data.yaml").write_text("{sensors: x, target: {class: label}}")
    run_models(TRAIN)
    assert (len(read_data("data.yaml").test), run_models("evaluate w data.yaml --json").json["examples"]) == (
        20,
        19,
    )


@pytest.mark.parametrize("number_format", ["%.2f", "%.4f", "%.3g", "%g", "%.4e"])
def test_evaluate_rejects_rounded_training_rows(run_models, number_format):
    write_table("data", table := make_table())
    run_models(TRAIN)
    write_table("rounded", table[::-1], number_format=number_format)
    assert "fewer digits" in run_models("evaluate w rounded.yaml", status=2).stderr
    write_table("rounded", table, number_format=number_format)
    assert run_models("evaluate w rounded.yaml --json").json["examples"] == 100


def test_commands_reject_test_group_copied_from_training(run_models):
    table = make_table()
    table[400:, 1:] = table[:100, 1:]
    table[300:400, 1:] = table[100:200, 1:]
    write_table("data", table)
    assert "no test score" in run_models(f"{TRAIN} --hold-out 3", status=2).stderr
    run_models(TRAIN)
    assert "all 100 examples hold rows" in run_models("evaluate w data.yaml", status=2).stderr


def test_reproduce_rejects_test_split_copied_from_training(run_models, har_directory):
    for path in (har_directory / "train" / "Inertial Signals").iterdir():
        (har_directory / "test" / "Inertial Signals" / path.name.replace("train", "test")).write_text(
            path.read_text()
        )
    assert (
        "no test score"
        in run_models("reproduce --tables 2 --epochs 1 --plus-epochs 1", har_directory, status=2).stderr
    )


@pytest.mark.parametrize(("part", "example_count"), [("train", 400), ("all", 500)])
def test_evaluate_labels_training_score(run_models, part, example_count):
    write_table("data", make_table())
    run_models(TRAIN)
    result = run_models(f"evaluate w data.yaml --part {part} --json").json
    assert (result["examples"], result["note"].startswith("not a test score")) == (example_count, True)
    assert "not a test score" in run_models(f"evaluate w data.yaml --part {part}").stdout


def test_predict_labels_training_rows_in_test_part(run_models):
    write_table("data", table := make_table())
    run_models(TRAIN)
    write_table("reversed", table[::-1])
    assert {
        row["part"] for row in csv.DictReader(run_models("predict w reversed.yaml").stdout.splitlines())
    } == {"train"}


def test_score_excludes_every_training_call_after_reload():
    write_table("data", make_table())
    data = read_data("data.yaml")
    model = Model.untrained("baseline", data)
    for examples in data.train, data.test.select_subset(np.arange(30)):
        model.train(examples, Recipe(epochs=1, batch_size=128))
    model.save(Path("w"))
    model = Model.load(Path("w"))
    assert model.score(data.test).examples == 70
    with pytest.raises(BadInput, match="no test score"):
        model.score(data.train)
    assert model.score(data.train, include_training=True).examples == 400


@pytest.mark.parametrize("options", ["", "--hold-out 1"])
def test_evaluate_without_record_verifies_or_labels_score(run_models, options):
    write_table("data", table := make_table())
    run_models(f"{TRAIN} {options}")
    expected = run_models("evaluate w data.yaml --json").json
    remove_record("w")
    assert run_models("evaluate w data.yaml --json").json == expected
    write_table("reversed", table[::-1])
    assert "no training record" in run_models("evaluate w reversed.yaml", status=2).stderr
    assert ",test," not in run_models("predict w reversed.yaml").stdout.replace("\n", ",")
    write_table("new", make_table(seed=2))
    assert run_models("evaluate w new.yaml --json").json["note"].startswith("not a verified test score")


def test_training_record_size_is_bounded(run_models):
    write_table("data", make_table(row_count=50_000), "window: 4")
    run_models(f"{TRAIN} --batch-size 10000")
    tensors, config = load_weights(Path("w"), "fusion")
    byte_count = sum(value.numel() for key, value in tensors.items() if key.startswith("training_record"))
    assert 40_000 < byte_count + len(json.dumps(config["training_records"])) < 6 * 40_000 + 120_000


@pytest.mark.parametrize(
    "options",
    ["--learning-rate 1e30 --epochs 3", "--learning-rate inf --batch-size 400", "--learning-rate 1e39"],
)
def test_train_rejects_divergence_without_writing(run_models, options):
    write_table("data", make_table())
    assert "diverged" in run_models(f"{TRAIN} {options}", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "data.yaml"]


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_command_rejects_non_finite_output(run_models, command):
    write_table("data", make_table())
    run_models(TRAIN)
    tensors, config = load_weights(Path("w"), "fusion")
    tensors |= {
        key: torch.full_like(value, 1e30) for key, value in tensors.items() if value.is_floating_point()
    }
    save_weights(Path("w"), tensors, "fusion", config)
    assert "NaN or infinite" in run_models(f"{command} w data.yaml", status=2).stderr
