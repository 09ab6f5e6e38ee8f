import csv
from pathlib import Path

import pytest
from junitparser import Error, Failure, JUnitXml

from hal.log import Log

CONTROLLER = """
import ctypes, os, signal, threading, time

class Crashing:
    def __init__(self, setup, action="pass", at=70):
        self.action, self.at = action, at
        if at is None:
            exec(action)

    def step(self, frame):
        tick = round(frame.time / 0.03)
        self.state, self.trust = f"phase{tick // 25}", {"front": tick / 100}
        if tick == self.at:
            exec(self.action)
        return 1, 1 - tick / 200
"""
OUTPUTS = {"--log": "a.mcap", "--trace": "a.csv", "--plot": "a.svg", "--report": "a.html", "--junit": "a.xml"}
OPTIONS = [argument for option in OUTPUTS.items() for argument in option]
SEGFAULT, KILL = "ctypes.string_at(0)", "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def write_scenario(write_file):
    write_file("crashing.py", CONTROLLER)

    def write_scenario(action="pass", at=70, name="run.yaml"):
        controller = f"{{use: 'crashing.py:Crashing', params: {{action: '{action}', at: {at}}}}}"
        return write_file(name, f"duration: 3\nworld: {{posts: [{{at: [2, 2]}}]}}\ncontroller: {controller}")

    return write_scenario


def list_files(directory="."):
    return {path.name for path in Path(directory).iterdir()}


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def read_logged_result(path):
    log = Log(path)
    assert list(log)
    return log.result


def read_junit_results(path="a.xml"):
    return [result for suite in JUnitXml.fromfile(path) for case in suite for result in case.result]


@pytest.mark.parametrize("action", [SEGFAULT, "os._exit(0)", KILL])
def test_crash_outputs_equal_exception_outputs(run_sim, write_scenario, action):
    (expected,) = run_sim("run", write_scenario("1 / 0"), "--json", *OPTIONS).runs
    expected_rows, expected_ticks = read_rows("a.csv"), list(Log("a.mcap"))
    assert run_sim("run", write_scenario(), *OPTIONS).status == 0
    file_names = list_files()

    completed = run_sim("run", write_scenario(action), "--json", *OPTIONS)

    (result,) = completed.runs
    assert (completed.status, list_files()) == (1, file_names)
    assert "failed at 2.10 s: its process" in result["checks"][0]["message"]
    for key in ("digest", "sim_seconds", "path_length", "min_clearance", "states"):
        assert result[key] == expected[key]
    assert len(expected_rows) == 70
    assert (read_rows("a.csv"), list(Log("a.mcap"))) == (expected_rows, expected_ticks)
    assert read_logged_result("a.mcap") == result
    assert "FAILED, controller failure at 2.10 s" in Path("a.svg").read_text()
    assert "failed at 2.10 s: its process" in Path("a.html").read_text()
    assert [type(result) for result in read_junit_results()] == [Failure]


@pytest.mark.parametrize(("action", "at"), [(SEGFAULT, "null"), ("1 / 0", "null"), (KILL, 0)])
def test_failure_before_first_tick_replaces_outputs(run_sim, write_scenario, action, at):
    run_sim("run", write_scenario(), *OPTIONS)
    file_names = list_files()
    assert run_sim("run", write_scenario(action, at), *OPTIONS).status == 1
    assert (list_files(), read_rows("a.csv")) == (file_names, [])
    assert b'"passed": false' in Path("a.mcap").read_bytes()
    assert "FAILED" in Path("a.svg").read_text()


def test_uninterruptible_hang_keeps_ticks(run_sim, write_scenario, monkeypatch):
    monkeypatch.setattr("sonarbench_common.isolation.STEP_TIMEOUT", 1.0)
    action = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(600)"
    assert run_sim("run", write_scenario(action), *OPTIONS).status == 1
    assert len(read_rows("a.csv")) == len(list(Log("a.mcap"))) == 70
    assert list_files() == {"crashing.py", "run.yaml", *OUTPUTS.values()}


def test_crash_without_outputs_reports_measured_metrics(run_sim, write_scenario):
    options = "--json", "--set", "world.posts=[{at: [0, 0.3]}]"
    (expected,) = run_sim("run", write_scenario("1 / 0"), *options).runs
    (result,) = run_sim("run", write_scenario(SEGFAULT), *options).runs
    assert result["collisions"] > 0 and "failed at 2.10 s" in result["checks"][0]["message"]
    for key in ("collisions", "digest", "sim_seconds", "path_length", "min_clearance", "states"):
        assert result[key] == expected[key]


def test_crash_with_jobs_replaces_only_crashed_run_outputs(run_sim, write_scenario):
    options = "--log", "out", "--trace", "out", "--jobs", 2
    run_sim("run", write_scenario(name="a.yaml"), write_scenario(name="b.yaml"), *options)
    assert run_sim("run", "a.yaml", write_scenario(KILL, name="b.yaml"), *options).status == 1
    assert list_files("out") == {"a.csv", "a.mcap", "b.csv", "b.mcap"}
    assert [len(read_rows(f"out/{name}.csv")) for name in "ab"] == [100, 70]
    assert [read_logged_result(f"out/{name}.mcap")["passed"] for name in "ab"] == [True, False]


def test_killed_worker_removes_stale_outputs(run_sim, write_scenario):
    options = "--log", "out", "--trace", "out", "--jobs", 2
    run_sim("run", write_scenario(name="a.yaml"), write_scenario(name="b.yaml"), *options)
    kill_worker = "os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)"
    assert run_sim("run", "a.yaml", write_scenario(kill_worker, name="b.yaml"), *options).status == 3
    assert list_files("out") == {"a.csv", "a.mcap", "b.mcap"}
    assert read_logged_result("out/b.mcap") is None


def test_exit_between_steps_writes_outputs_without_result(run_sim, write_scenario):
    run_sim("run", write_scenario(), *OPTIONS)
    file_names = list_files()
    action = "import sim.episode; sim.episode.Episode._send_signals = lambda *_: os._exit(1)"
    assert run_sim("run", write_scenario(action), *OPTIONS).status == 3
    assert (list_files(), len(read_rows("a.csv")), len(list(Log("a.mcap")))) == (file_names, 71, 71)
    assert read_logged_result("a.mcap") is None
    assert "not judged" in Path("a.svg").read_text()
    assert [type(result) for result in read_junit_results()] == [Error]


@pytest.mark.parametrize(
    "arguments",
    [["--set", "nonsense"], ["--set", "duration=-1"], ["--plot", "a.txt"], ["--trace", "run.yaml"]],
)
def test_bad_input_replaces_passing_summaries(run_sim, write_scenario, arguments):
    command = "run", write_scenario(), "--junit", "a.xml", "--report", "a.html"
    assert run_sim(*command).status == 0
    completed = run_sim(*command, *arguments)
    (error,) = read_junit_results()
    assert (completed.status, type(error)) == (2, Error)
    assert error.message in completed.stderr
    assert "run.yaml: not judged" in Path("a.html").read_text()


def test_killed_command_leaves_no_passing_summaries(run_sim, write_scenario):
    options = "--junit", "a.xml", "--report", "a.html"
    run_sim("run", write_scenario(), *options)
    run_sim("run", write_scenario("os.kill(os.getppid(), signal.SIGKILL); os._exit(0)"), *options)
    assert "was killed" in read_junit_results()[0].message
    assert "was killed" in Path("a.html").read_text()
