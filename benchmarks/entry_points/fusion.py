"""Reading sensor data, and training, evaluating and predicting with the fusion models."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.entry_points import EntryPoints, build_command
from models.fusion.failures import Failures
from models.fusion.family import get_default_recipe
from models.fusion.model import Model
from models.fusion.readers import read_data
from models.fusion.readers.har import CHANNELS, WINDOW_SAMPLE_COUNT

_DATASET_DESCRIPTION_YAML = (
    "{sensors: {imu: [a, b, c], gyro: [d, e], sonar: f}, target: {class: y}, window: 32, stride: 8}"
)


def _write_har_dataset(directory: Path, window_count: int, rng: np.random.Generator) -> None:
    for split in ("train", "test"):
        (directory / split / "Inertial Signals").mkdir(parents=True)
        for name in ("y", "subject"):
            np.savetxt(directory / split / f"{name}_{split}.txt", rng.integers(1, 7, window_count), "%d")
        for name in CHANNELS:
            file = directory / split / "Inertial Signals" / f"{name}_{split}.txt"
            np.savetxt(file, rng.normal(size=(window_count, WINDOW_SAMPLE_COUNT)), "%15.7e")


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    if scale == 1:
        yield "models --help", build_command("models", "--help")
    random = np.random.default_rng(5)
    rows = np.c_[random.normal(size=(20_000 * scale, 6)).round(4), random.integers(4, size=20_000 * scale)]
    np.savetxt("log.csv", rows, "%g", ",", header="a,b,c,d,e,f,y", comments="")
    np.savez("arrays.npz", **dict(zip("abcdefy", rows.T, strict=True)))
    for name in ("log.yaml", "arrays.yaml"):
        Path(name).write_text(_DATASET_DESCRIPTION_YAML)
    _write_har_dataset(directory / "har", 200 * scale, random)
    yield "read_data, CSV of 20,000 rows", partial(read_data, "log.yaml")
    yield "read_data, NPZ of 20,000 rows", partial(read_data, "arrays.yaml")
    yield "read_data, HAR of 400 windows", partial(read_data, "har")

    data = read_data("log.yaml")
    for name in ("argate-ws-fwr", "argate-plus"):
        model, recipe = Model.untrained(name, data), replace(get_default_recipe(name, 3, data.name), epochs=1)
        model.train(data.train.select_subset(np.arange(8)), recipe)  # imports are timed by the commands
        yield f"Model.train, 2,000 windows, {name}", partial(model.train, data.train, recipe)
    yield "Model.score, 500 windows", partial(model.score, data.test, Failures(count=(1, 2)))
    yield "Model.predict, 2,000 windows", partial(model.predict, data.train)
    yield "models train, 1 epoch", build_command("models", "train", "log.yaml", "--out", "w", "--epochs", 1)
    yield "models evaluate", build_command("models", "evaluate", "w", "log.yaml", "--failure", "uniform")
    yield "models predict", build_command("models", "predict", "w", "log.yaml", "--out", "answers.csv")
    one_table = ("--tables", 1, "--model", "argate-plus", "--plus-epochs", 1, "--seeds", 1)
    yield "models reproduce, 1 run", build_command("models", "reproduce", "har", *one_table)
