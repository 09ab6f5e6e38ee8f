"""The camera, its data sets, and training, evaluating and segmenting with CMoDE."""

import shutil
from functools import partial
from pathlib import Path

import sim
from benchmarks.entry_points import EntryPoints, build_command
from benchmarks.measure import PythonCommand, measure_usage
from models.segmentation.data.dataset import infer_task, load_frames
from models.segmentation.data.dataset_formats import find_layout
from sonarbench_common.yaml import to_yaml


def _write_scenario(filename: str, duration: float, obstacle_count: int = 12, **camera: object) -> str:
    world, expect = {"clutter": obstacle_count}, {"collisions": "any"}
    scenario = {
        "seed": 700,
        "duration": duration,
        "world": world,
        "car": {"camera": camera},
        "expect": expect,
    }
    Path(filename).write_text(to_yaml(scenario))
    return filename


def _record_new_dataset(record_command: PythonCommand) -> None:
    shutil.rmtree("data", ignore_errors=True)
    measure_usage(record_command)


def _read_training_frames(data_directory: Path) -> None:
    layout = find_layout(data_directory)
    load_frames(layout.splits["train"], infer_task(layout))


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    sim.run(_write_scenario("first.yaml", 0.1))  # imports are timed by the commands
    yield "sim.run, 10 frames", partial(sim.run, _write_scenario("drive.yaml", 5 * scale))
    yield (
        "sim.run, a frame of 100 obstacles",
        partial(sim.run, _write_scenario("crowd.yaml", 0.1, 100 * scale)),
    )

    record = "record", _write_scenario("worlds.yaml", 2, size=[80, 60]), "--runs", 4 * scale, "--jobs", 1
    yield (
        "sim record, 16 frames",
        partial(_record_new_dataset, build_command("sim", *record, "--out", "data")),
    )
    yield "reading 8 frames", partial(_read_training_frames, directory / "data")
    short_training_options = "--encoder", "none", "--epochs", 1, "--gate-steps", 10
    yield (
        "models train, cmode",
        build_command("models", "train", "data", "--model", "cmode", "--out", "w", *short_training_options),
    )
    yield "models evaluate, 4 frames", build_command("models", "evaluate", "w", "data")
    yield "models segment, 4 frames", build_command("models", "segment", "w", "data")

    segmented_scenario = _write_scenario("segmented.yaml", 5 * scale, weights="w")
    yield (
        "sim run --log, 10 frames segmented",
        build_command("sim", "run", segmented_scenario, "--log", "run.mcap"),
    )
    yield "models segment, a log of 10 frames", build_command("models", "segment", "w", "run.mcap")
