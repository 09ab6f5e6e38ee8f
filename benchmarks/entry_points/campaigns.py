"""Sweeps, falsifying, shrinking, maps and strategies."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from PIL import Image, ImageDraw

import sim
from benchmarks.entry_points import EntryPoints, build_command
from sim import strategies
from sim.campaign.plan import CampaignPlan
from sim.sweep.result_store import ResultStore
from sim.sweep.runner import run_sweep
from sim.world.maps import read_map
from sonarbench_common.yaml import to_yaml

_PASSING_SCENARIO_DATA = {
    "duration": 3,
    "controller": "thesis",
    "world": {"posts": [{"at": [1, 0.5]}]},
    "faults": [{"sensor": "left", "kind": "noise"}],
    "vary": {"car.at.0": {"min": -1, "max": 0.5}, "faults.0.sensor": ["left", "front", "right"]},
}


def _write_map_image(side_pixels: int) -> None:
    image, random = Image.new("L", (side_pixels, side_pixels), 254), np.random.default_rng(5)
    for x, y, rotation in random.uniform(60, side_pixels, (side_pixels * side_pixels // 2500, 3)).tolist():
        ImageDraw.Draw(image).regular_polygon((x, y, 12), 4, rotation, fill=0)
    image.save("plan.png")


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    Path("safe.yaml").write_text(to_yaml(_PASSING_SCENARIO_DATA))
    runs, calls = 40 * scale, count()

    def run_new_sweep() -> None:
        shutil.rmtree("out", ignore_errors=True)
        list(run_sweep(CampaignPlan(sim.load("safe.yaml"), runs), ResultStore(Path("out")), jobs=1))

    yield "sweep in Python, 40 runs of 3 s", run_new_sweep
    yield (
        "sim sweep, 40 runs already done",
        build_command("sim", "sweep", "safe.yaml", "--runs", runs, "--out", "out"),
    )
    yield "sim case, last of 40", build_command("sim", "case", "out", runs - 1, "--out", "case.yaml")
    yield (
        "sim falsify, 40 runs of 3 s",
        build_command("sim", "falsify", "safe.yaml", "--runs", runs, "--out", "found.yaml"),
    )

    posts = [{"at": [1 + n % 10, n // 10]} for n in range(20 * scale)] + [{"at": [0.01, 0.53]}]
    failing_data = {"controller": "thesis", "duration": 9, "world": {"posts": posts}}
    Path("fails.yaml").write_text(to_yaml(failing_data))
    yield "sim shrink, 20 obstacles", build_command("sim", "shrink", "fails.yaml", "--out", "found.yaml")

    def read_uncached_map() -> None:  # another origin each time, or it would come from the cache
        Path("plan.yaml").write_text(f"{{image: plan.png, resolution: 0.05, origin: [-1, {next(calls)}, 0]}}")
        read_map(Path("plan.yaml"))

    _write_map_image(round(1000 * scale**0.5))
    yield "read_map, a million cells", read_uncached_map
    Path("mapped.yaml").write_text(
        "{world: {map: plan.yaml}, car: {at: [0, 20]}, duration: 30, controller: thesis}"
    )
    yield "sim run, 30 s in that map", build_command("sim", "run", "mapped.yaml")

    draw = given(strategies.scenarios())(lambda scenario: None)
    yield (
        "strategies.scenarios, 20 examples",
        settings(max_examples=20 * scale, database=None, deadline=None)(draw),
    )
