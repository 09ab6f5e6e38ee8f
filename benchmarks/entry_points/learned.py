"""Recording drives, and training and scoring the `argate` controller's network on them."""

import shutil
from pathlib import Path

from benchmarks.entry_points import EntryPoints, build_command
from benchmarks.measure import measure_usage
from sim.scenario import EXAMPLES_DIRECTORY


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    sweep = EXAMPLES_DIRECTORY / "training.yaml"
    recording = build_command("sim", "record", sweep, "--runs", 4 * scale, "--seed", 77, "--out", "drives")

    def record_drives() -> None:
        shutil.rmtree("drives", ignore_errors=True)  # --out must be a new directory
        measure_usage(recording)

    yield "sim record, 4 runs", record_drives
    yield "models train, 4 drives", build_command("models", "train", "drives", "--out", "custom.npz")
    yield "models evaluate, 4 drives", build_command("models", "evaluate", "custom.npz", "drives")
