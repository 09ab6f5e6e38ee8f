import os
from pathlib import Path

import pytest

from sim.scenario import find_scenarios

PASSING_SCENARIO = "{duration: 0.1, controller: parked}"
FAILING_SCENARIO = "{duration: 0.1, controller: parked, goal: {distance: 1}}"


def test_run_follows_symlinked_directory(run_sim, write_file):
    write_file("suite/a.yaml", PASSING_SCENARIO)
    write_file("shared/deep/b.YML", FAILING_SCENARIO)
    Path("suite/linked").symlink_to("../shared")
    completed = run_sim("run", "suite", "--json")
    assert [run["scenario"] for run in completed.runs] == ["suite/a.yaml", "suite/linked/deep/b.YML"]
    assert completed.status == 1


def test_find_scenarios_visits_each_directory_once(write_file):
    write_file("suite/real.yaml/a.yaml", PASSING_SCENARIO)
    Path("suite/alias").symlink_to("real.yaml")
    Path("suite/real.yaml/cycle").symlink_to("..")
    assert find_scenarios(Path("suite")) == [Path("suite/real.yaml/a.yaml")]


@pytest.mark.parametrize(("name", "target"), [("b.yaml", "gone.yaml"), ("more", "gone"), ("loop", "loop")])
def test_run_reports_dangling_link(run_sim, write_file, name, target):
    write_file("suite/a.yaml", PASSING_SCENARIO)
    Path("suite", name).symlink_to(target)
    completed = run_sim("run", "suite")
    assert completed.status == 2
    assert f"suite/{name}: can't be read" in completed.stdout + completed.stderr
    assert "suite/a.yaml" in completed.stdout


def test_run_reports_unreadable_directory(run_sim, write_file, monkeypatch):
    write_file("suite/a.yaml", PASSING_SCENARIO)
    write_file("suite/locked/b.yaml", FAILING_SCENARIO)
    list_directory = Path.iterdir

    def deny_locked_directory(path):  # chmod doesn't restrict root
        if path.name == "locked":
            raise PermissionError(13, os.strerror(13))
        return list_directory(path)

    monkeypatch.setattr(Path, "iterdir", deny_locked_directory)
    completed = run_sim("run", "suite")
    assert (completed.status, "suite/locked: can't be read" in completed.stdout + completed.stderr) == (
        2,
        True,
    )


def test_run_reports_scenario_with_misplaced_map_keys(run_sim, write_file):
    write_file("suite/a.yaml", PASSING_SCENARIO)
    write_file("suite/b.yaml", "{goal: {distance: 1}, image: room.pgm, resolution: 0.05}")
    assert run_sim("run", "suite").status == 2


def test_report_follows_symlinked_directory(run_sim, write_file):
    write_file("logs/notes.txt", "")
    run_sim("run", write_file("a.yaml", PASSING_SCENARIO), "--log", "elsewhere/a.MCAP")
    Path("logs/linked").symlink_to("../elsewhere")
    assert "from 1 log" in run_sim("report", "logs", "--out", "report.html").stdout
