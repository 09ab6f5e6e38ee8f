import json
import multiprocessing
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import sim


class RecordedRun(NamedTuple):
    result: sim.Result
    records: list[sim.Record]

    def get_readings(self, sonar, start=0.0, end=1e9):
        """Return one reading per ping of `sonar` with a frame time in [start, end)."""
        frames = (record.tick.frame for record in self.records)
        sonar_frames = (frame for frame in frames if frame.sonars._fields[frame.fresh] == sonar)
        return [frame.sonars[frame.fresh] for frame in sonar_frames if start <= frame.time < end]

    def get_ranges(self, sonar, start=0.0, end=1e9):
        return [reading.range for reading in self.get_readings(sonar, start, end)]

    def get_headings(self, start=0.0, end=1e9):
        frames = (record.tick.frame for record in self.records)
        return [frame.heading for frame in frames if start <= frame.time < end]

    def get_check(self, name):
        (check,) = (check for check in self.result.checks if check.name == name)
        return check


@pytest.fixture(scope="session")
def run_scenario():
    """Run a scenario passed as keyword arguments, by default with the nominal car, whose values are exact.

    `wheels` is a constant command or a function of time.
    """

    def run_scenario(wheels=None, **scenario_data):
        class ScriptedController:
            def __init__(self, setup):
                self.state = "scripted"

            def step(self, frame):
                return wheels(frame.time) if callable(wheels) else wheels

        scenario = sim.Scenario.from_dict(
            {"controller": "parked", "duration": 3, "variation": "none", **scenario_data}
        )
        with sim.Episode(scenario, sim.LocalBoard(ScriptedController if wheels else None)) as episode:
            records = list(episode)
            return RecordedRun(episode.result(), records)

    return run_scenario


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def runs(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def _run_main(arguments, stream_directory):
    from sim.__main__ import main

    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(stream_directory / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        setattr(sys, name, os.fdopen(descriptor, "w", closefd=False))
    sys.argv = ["sonarbench-sim", *map(str, arguments)]
    main()


@pytest.fixture
def run_sim(tmp_path, tmp_path_factory, monkeypatch):
    """Run `python -m sim` in an empty working directory, in a forked process to save the import time."""
    import sim.__main__
    import sim.execution.batch  # noqa: F401

    monkeypatch.chdir(tmp_path)
    stream_directory = tmp_path_factory.mktemp("streams")

    def run_sim(*arguments):
        context = multiprocessing.get_context("fork")
        process = context.Process(target=_run_main, args=(arguments, stream_directory))
        process.start()
        process.join()
        stdout, stderr = ((stream_directory / name).read_text() for name in ("stdout", "stderr"))
        return CommandResult(process.exitcode, stdout, stderr)

    return run_sim


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Write `content` to the file `name` in an empty working directory, and return `name`."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write_file
