"""Logs, replay and the report."""

from functools import partial
from pathlib import Path

import sim
from benchmarks.entry_points import EntryPoints, build_command
from benchmarks.logs import build_enclosure_data
from hal.log import Log
from hal.replay import replay
from models.control import ControllerSpec, load_controller
from sim.outputs.log import open_log
from sonarbench_common.yaml import to_yaml


def _replay_log(path: str) -> None:
    recorded_log = Log(path)
    assert replay(recorded_log, load_controller(ControllerSpec("fsm"), recorded_log.header.setup)).matches


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    Path("yard.yaml").write_text(to_yaml(build_enclosure_data("fsm", 60 * scale, seed=31)))
    scenario = sim.load("yard.yaml")
    sim.run(scenario.changed({"duration": 0.1}))  # imports are timed by the commands
    yield "sim.run, 60 s, no log", partial(sim.run, scenario)
    yield "sim.run, 60 s, with a log", partial(sim.run, scenario, [partial(open_log, Path("yard.mcap"))])
    yield "read a Log, 60 s", lambda: sum(1 for _ in Log("yard.mcap"))
    yield "hal.replay, 60 s", partial(_replay_log, "yard.mcap")
    yield "sim run --log, 60 s", build_command("sim", "run", "yard.yaml", "--log", "yard.mcap")
    yield "sim run --report, 60 s", build_command("sim", "run", "yard.yaml", "--report", "yard.html")
    yield "sim replay, 60 s", build_command("sim", "replay", "yard.mcap", allowed_statuses=(0,))
    yield (
        "sim report, 60 s",
        build_command("sim", "report", "yard.mcap", "--out", "yard.html", allowed_statuses=(0,)),
    )
