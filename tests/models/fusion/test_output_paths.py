import os
from pathlib import Path

import pytest

TRAIN = "train walks.yaml --model baseline --epochs 1 --out"


def assert_output_rejected(run_models, command_line, output_name, input_name, *arguments):
    content = Path(input_name).read_bytes()
    Path(output_name).parent.mkdir(exist_ok=True)
    os.link(input_name, output_name)
    assert "is an input" in run_models(command_line, *arguments, status=2).stderr
    assert Path(input_name).read_bytes() == content
    Path(output_name).unlink()


@pytest.mark.parametrize("output_name", ["w", "w.checkpoint"])
@pytest.mark.parametrize("input_name", ["walks.yaml", "walks.csv", "network.py", "helper.py"])
def test_train_does_not_replace_input(run_models, walks_csv, output_name, input_name):
    Path("network.py").write_text("import helper")
    Path("helper.py").touch()
    assert_output_rejected(
        run_models, "train walks.yaml --model network.py:Network --out w", output_name, input_name
    )


def test_predict_does_not_replace_input(run_models, walks_csv):
    run_models(f"{TRAIN} w")
    for input_name in ("w", "walks.yaml", "walks.csv"):
        assert_output_rejected(run_models, "predict w walks.yaml --out a.csv", "a.csv", input_name)


@pytest.mark.parametrize(
    ("command_line", "output_name"),
    [
        ("train --out w", "w"),
        ("reproduce --out out", "out/tables.md"),
        ("reproduce --out out", "out/figure21.png"),
    ],
)
def test_output_does_not_replace_file_in_data_directory(run_models, har_directory, command_line, output_name):
    assert_output_rejected(
        run_models, command_line, output_name, har_directory / "train/y_train.txt", har_directory
    )


def test_full_device_names_output(run_models, walks_csv):
    Path("full").symlink_to("/dev/full")
    run_models(f"{TRAIN} w")
    for command_line in (f"{TRAIN} full", "predict w walks.yaml --out full"):
        assert "No space left on device: 'full'" in run_models(command_line, status=3).stderr
