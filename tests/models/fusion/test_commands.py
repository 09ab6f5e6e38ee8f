import csv
import subprocess
import sys
from pathlib import Path

import pytest

from models.training.checkpoint import Checkpoint

CUSTOM_NETWORK_SOURCE = """\
import torch

class Flat(torch.nn.Linear):
    def __init__(self, shapes, outputs):
        super().__init__(sum(channels * samples for channels, samples in shapes.values()), outputs)

    def forward(self, sensors):
        return super().forward(torch.cat([readings.flatten(1) for readings in sensors], 1))
"""
TRAIN_ONE_EPOCH = "train walks.yaml --out w --epochs 1"


def parse_csv_rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_argate_plus_tolerates_failed_sensors(run_models, walks_csv):
    run_models("train walks.yaml --out w --epochs 25")
    assert run_models("evaluate w walks.yaml --json").json["accuracy"] > 90
    score = run_models("evaluate w walks.csv --failure uniform --clean 1 --json").json
    assert (score["examples"], score["failures"]) == (57, "uniform on 2 of the sensors")
    assert score["accuracy"] > 85
    assert score["auroc"] > 0.95

    Path("new.csv").write_text(
        "lux,range,ax,ay\n" + "".join(f"{400 + index},,4.0{index},-4.0{index}\n" for index in range(8))
    )
    (row,) = parse_csv_rows(run_models("predict w new.csv").stdout)
    assert (row["line"], row["target"], row["answer"]) == ("9", "", "run")
    assert float(row["weight_sonar"]) < 0.05
    assert "nothing to score" in run_models("evaluate w new.csv", status=2).stderr


def test_predict_returns_regression_target_in_original_unit(run_models, walks_csv, edit_line):
    edit_line(Path("walks.yaml"), 5, lambda line: "target: {number: speed}")
    run_models("train walks.yaml --model argate-f --out w --epochs 4")
    run_models("predict w walks.yaml --out predictions.csv")
    test_rows = [row for row in parse_csv_rows(Path("predictions.csv").read_text()) if row["part"] == "test"]
    error = sum(abs(float(row["answer"]) - float(row["target"])) for row in test_rows) / len(test_rows)
    assert error < 2.5
    assert run_models("evaluate w walks.yaml --json").json["mae"] == pytest.approx(error, rel=1e-4)


def test_train_is_deterministic_per_seed(run_models, walks_csv):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_models(f"train walks.yaml --out {name} --epochs 1 --seed {seed}")
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert parse_csv_rows(run_models("predict a walks.yaml").stdout) != parse_csv_rows(
        run_models("predict c walks.yaml").stdout
    )


@pytest.mark.parametrize("model", ["argate-plus", "argate-ws --failure zero"])
def test_train_resumes_to_identical_weights(run_models, walks_csv, monkeypatch, model):
    line = f"train walks.yaml --model {model} --epochs 2 --out"
    run_models(line, "uninterrupted")
    save = Checkpoint.save

    def save_and_raise(self, *state):
        self._interval_s = 0
        save(self, *state)
        raise OSError("injected failure")

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_raise)
        run_models(line, "resumed", status=3)
    assert not Path("resumed").exists()
    assert "after epoch 1" in run_models(line, "resumed").stderr
    assert Path("resumed").read_bytes() == Path("uninterrupted").read_bytes()
    assert not Path("resumed.checkpoint").exists()


def test_train_excludes_and_scores_held_out_groups(run_models, walks_csv):
    stderr = run_models(f"{TRAIN_ONE_EPOCH} --hold-out p0,P1").stderr
    assert "114 training examples" in stderr
    assert "epoch 1: loss" in stderr


def test_evaluate_matches_classes_by_name(run_models, walks_csv):
    run_models("train walks.yaml --model baseline --out w --epochs 4")
    header, *lines = walks_csv.read_text().splitlines()
    walk_lines = [line for line in lines[480:] if "walk" in line]
    Path("other.csv").write_text("\n".join([header, *walk_lines]))
    assert run_models("evaluate w other.csv --json").json["accuracy"] > 90
    Path("other.csv").write_text("\n".join([header, *walk_lines]).replace("walk", "skip"))
    assert run_models("evaluate w other.csv --json").json["accuracy"] == 0


def test_evaluate_splits_renamed_training_file(run_models, walks_csv):
    run_models(TRAIN_ONE_EPOCH)
    walks_csv.rename("moved.csv")
    assert run_models("evaluate w moved.csv --json").json["examples"] == 57


def test_predict_escapes_formula_in_class_name(run_models, walks_csv):
    walks_csv.write_text(walks_csv.read_text().replace("stand", "=1+1"))
    run_models(TRAIN_ONE_EPOCH)
    assert parse_csv_rows(run_models("predict w walks.yaml").stdout)[0]["target"] == "'=1+1"


def test_custom_network_requires_model_option(run_models, walks_csv):
    Path("custom.py").write_text(CUSTOM_NETWORK_SOURCE)
    run_models("train walks.yaml --model custom.py:Flat --out w --epochs 10 --learning-rate 0.05")
    assert "add --model file.py:Class" in run_models("evaluate w walks.yaml", status=2).stderr
    assert run_models("evaluate w walks.yaml --model custom.py:Flat --json").json["accuracy"] > 85
    Path("custom.py").write_text(CUSTOM_NETWORK_SOURCE.replace("flatten(1)", "flaten(1)"))
    assert (
        "custom.py:8: AttributeError"
        in run_models(f"{TRAIN_ONE_EPOCH} --model custom.py:Flat", status=2).stderr
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN_ONE_EPOCH} --model argate-plsu", "did you mean 'argate-plus'"),
        (f"{TRAIN_ONE_EPOCH} --failure gausian", "did you mean 'gaussian'"),
        (f"{TRAIN_ONE_EPOCH} --clean 4", "only 3 sensors"),
        (f"{TRAIN_ONE_EPOCH} --failing 2-1", "a range within 0-3"),
        (f"{TRAIN_ONE_EPOCH} --fixed sonr", "did you mean 'sonar'"),
        (f"{TRAIN_ONE_EPOCH} --clean 1 --fixed sonar", "only one of"),
        (f"{TRAIN_ONE_EPOCH} --model baseline --beta 1", "has no beta"),
        (f"{TRAIN_ONE_EPOCH} --device tpu", "no device 'tpu'"),
        (f"{TRAIN_ONE_EPOCH} --hold-out p4", "unknown training group"),
        ("train walks.yaml --out walks.csv", "would destroy it"),
        ("train walks.yaml --out walks.csv/w", "can't be written"),
        ("train missing --out w", "no such file or directory"),
        ("evaluate walks.csv walks.yaml", "not a readable safetensors file"),
        ("reproduce walks.yaml", "only for UCI HAR and CAD-60"),
    ],
)
def test_command_reports_bad_input(run_models, walks_csv, line, message):
    assert message in run_models(line, status=2).stderr


def test_evaluate_rejects_mismatched_sensor_shape(run_models, walks_csv, edit_line):
    run_models(TRAIN_ONE_EPOCH)
    edit_line(Path("walks.yaml"), 6, lambda line: "window: 9")
    assert "(2, 8) channels and samples from 'imu'" in run_models("evaluate w walks.yaml", status=2).stderr


def test_command_reports_install_hint_without_torch():
    script = "import sys; sys.modules['torch'] = None; from models.__main__ import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", script, *TRAIN_ONE_EPOCH.split()], capture_output=True, text=True
    )
    assert process.returncode == 2
    assert "pip install 'sonarbench[train]'" in process.stderr
