"""Start-up, loading a scenario, each controller, and the plain outputs."""

from functools import partial
from pathlib import Path
from typing import Any

import sim
from benchmarks.courses import build_course_scenario
from benchmarks.entry_points import EntryPoints, build_command
from models.control import BUILT_IN
from sonarbench_common.yaml import to_yaml

_CUSTOM_CONTROLLER_SOURCE = """
class Circling:
    def __init__(self, setup): pass
    def step(self, frame): return 0.5, 1.0
"""
_FAULTS = [
    {"sensor": "sonars", "kind": "noise"},
    {"sensor": "left45", "kind": "intermittent"},
    {"sensor": "compass", "kind": "drift", "rate": 0.01},
    {"sensor": "left_wheel", "kind": "delayed", "delay": 0.1},
]


def _write_scenario(filename: str, **scenario: Any) -> str:
    Path(filename).write_text(to_yaml(scenario))
    return filename


def _build_clutter_world(obstacle_count: int) -> dict[str, Any]:
    return build_course_scenario(77, "parked", obstacle_count).source.data["world"]


def _step_episode_to_end(scenario_path: str) -> None:
    with sim.Episode(sim.load(scenario_path)) as episode:
        while episode.step():
            pass


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    if scale == 1:
        yield "sim --help", build_command("sim", "--help")
        yield "sim run --help", build_command("sim", "run", "--help")
        yield "sim schema", build_command("sim", "schema")
    sim.run(sim.Scenario.from_dict({"duration": 0.1}))  # imports are timed by the commands

    crowded = _write_scenario(
        "crowded.yaml", world=_build_clutter_world(500 * scale), duration=3, controller="parked"
    )
    yield "sim.load, 500 obstacles", partial(sim.load, crowded)
    yield "sim.run, 500 obstacles", partial(sim.run, sim.load(crowded))
    scattered = _write_scenario(
        "scattered.yaml", world={"clutter": 500 * scale}, duration=3, controller="parked"
    )
    yield "sim.run, clutter of 500", partial(sim.run, scattered)
    moving_posts = [{"at": [1 + n % 10, n // 10], "velocity": [0, 0.3]} for n in range(10 * scale)]
    yield (
        "sim.run, 10 movers",
        partial(sim.run, _write_scenario("moving.yaml", world={"posts": moving_posts}, duration=30)),
    )

    drive = _write_scenario(
        "drive.yaml", world=_build_clutter_world(60), duration=60 * scale, goal={"heading": 0}
    )
    scenario = sim.load(drive)
    Path("custom.py").write_text(_CUSTOM_CONTROLLER_SOURCE)
    for controller in (*BUILT_IN, "custom.py:Circling"):
        yield f"sim.run, 60 s, {controller}", partial(sim.run, scenario.driven_by(controller))
    yield "sim.run, 60 s, four faults", partial(sim.run, scenario.changed({"faults": _FAULTS}))
    yield "Episode.step, 60 s", partial(_step_episode_to_end, drive)
    yield "sim run, 60 s", build_command("sim", "run", drive)
    for option, file in (("--trace", "run.csv"), ("--plot", "run.png"), ("--junit", "run.xml")):
        yield f"sim run {option}, 60 s", build_command("sim", "run", drive, option, file)

    Path("suite").mkdir()
    for seed in range(4 * scale):
        _write_scenario(
            f"suite/{seed}.yaml", seed=seed, world={"clutter": 12}, goal={"distance": 6}, duration=30
        )
    yield "sim run --json, 4 files", build_command("sim", "run", "suite", "--json")
    yield "sim run --jobs 2, 4 files", build_command("sim", "run", "suite", "--jobs", 2)
