"""Custom controllers: loading, and isolation of their failures."""

from pathlib import Path

import pytest

import sim
from hal.errors import BadInput
from sonarbench_common import isolation

SOURCE = """\
import asyncio, contextlib, ctypes, os, signal, sys, time
from hal import Wheels

class Custom:
    def __init__(self, setup, speed=1.0):
        self.speed, self.state = speed, f"towards {setup.goal_heading:g}"

    def step(self, frame):
        if frame.time > 0.5:
            INJECTED_STATEMENT
        return Wheels(self.speed, self.speed)
"""


@pytest.fixture
def write_custom_scenario(write_file):
    def write_custom_scenario(injected_statement="pass", controller="custom.py:Custom", source=SOURCE):
        write_file("lab/custom.py", source.replace("INJECTED_STATEMENT", injected_statement))
        return write_file("lab/a.yaml", f"duration: 1.5\ngoal: {{heading: 30}}\ncontroller: {controller}")

    return write_custom_scenario


def test_controller_resolves_relative_to_scenario_and_receives_params(write_custom_scenario):
    path = write_custom_scenario(controller="{use: custom.py:Custom, params: {speed: 0.5}}")
    result = sim.run(sim.load(path).changed({"variation": "none"}))
    assert (result.passed, result.states) == (True, ["towards 30"])
    assert result.path_length == pytest.approx(0.14, abs=0.003)


def test_controller_option_resolves_relative_to_working_directory(write_custom_scenario, run_sim, write_file):
    write_file("here.py", SOURCE.replace("INJECTED_STATEMENT", "self.state = 'here'"))
    (run,) = run_sim("run", write_custom_scenario(), "--controller", "here.py:Custom", "--json").runs
    assert run["states"][-1] == "here"


def test_controller_local_imports_do_not_shadow_project_packages(write_custom_scenario, write_file):
    write_file("lab/gains.py", "STATE = 'imported'")
    write_file("lab/models/__init__.py", "raise ImportError")
    assert (
        sim.run(
            write_custom_scenario("import gains, models.control.parked; self.state = gains.STATE")
        ).states[-1]
        == "imported"
    )


@pytest.mark.parametrize(
    ("injected_statement", "message", "has_traceback"),
    [
        ("1 / 0", "failed at 0.51 s: ZeroDivisionError", True),
        ("sys.exit(0)", "failed at 0.51 s: SystemExit", True),
        ("raise asyncio.CancelledError", "failed at 0.51 s: CancelledError", True),
        ("self.step(frame)", "RecursionError", True),
        ("time.sleep(60)", "timed out", True),
        ("while True: pass", "timed out", True),
        ("signal.signal(signal.SIGUSR1, signal.SIG_IGN); time.sleep(60)", "timed out", False),
        ("with contextlib.suppress(Exception): time.sleep(60)", "timed out", False),
        ("os.fork() and os._exit(4); time.sleep(60)", "its process exited with status 4", False),
        ("os.kill(os.getpid(), signal.SIGTERM)", "killed by SIGTERM", False),
        ("os._exit(0)", "its process exited with status 0", False),
        ("ctypes.string_at(0)", "killed by SIGSEGV", True),
        ("return float('nan'), 0", "two finite numbers", False),
        ("return None", "step returned None", False),
        ("return '1', '1'", "two finite numbers", False),
        ("self.trust = {'front': float('nan')}", "trust", False),
    ],
)
def test_controller_failure_affects_only_its_run(
    write_custom_scenario, run_sim, write_file, monkeypatch, injected_statement, message, has_traceback
):
    if message == "timed out":
        monkeypatch.setattr(isolation, "STEP_TIMEOUT", 1.0)
    passing_scenario = write_file("b.yaml", "{controller: parked, duration: 0.1}")
    completed = run_sim("run", write_custom_scenario(injected_statement), passing_scenario, "--json")
    assert (completed.status, [run["passed"] for run in completed.runs]) == (1, [False, True])
    assert message in completed.runs[0]["checks"][0]["message"]
    assert ('custom.py", line 10' in completed.stderr) == has_traceback


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "SyntaxError"),
        ("import absent", "ModuleNotFoundError"),
        (SOURCE.replace("= speed,", "= sped,"), "NameError"),
    ],
    ids=["syntax", "import", "init"],
)
def test_controller_load_failure_reports_traceback(write_custom_scenario, source, message):
    result = sim.run(write_custom_scenario(source=source))
    assert not result.passed
    assert message in result.traceback
    assert "custom.py" in result.traceback


@pytest.mark.parametrize(
    ("controller", "message"),
    [
        ("custom.py:Cutsom", "did you mean 'Custom'?"),
        ("{use: custom.py:Custom, params: {sped: 1}}", "did you mean 'speed'?"),
    ],
)
def test_unknown_class_or_parameter_is_bad_input(write_custom_scenario, controller, message):
    with pytest.raises(BadInput, match=r"a\.yaml:3: ") as raised:
        sim.run(write_custom_scenario(controller=controller))
    assert message in str(raised.value)


@pytest.mark.parametrize("jobs", [1, 2])
def test_controller_output_is_excluded_from_json(write_custom_scenario, run_sim, jobs):
    scenario = write_custom_scenario("print('from Python'); os.write(1, b'from C')")
    completed = run_sim("run", scenario, scenario, "--json", "--jobs", jobs)
    assert [run["passed"] for run in completed.runs] == [True, True]
    assert (completed.stderr.count("from Python"), completed.stderr.count("from C")) == (66, 66)


def test_controller_process_state_does_not_persist_between_runs(write_custom_scenario):
    scenario = write_custom_scenario(
        "import hal.decode as d; self.speed = getattr(d, 'mark', 1); d.mark = 0.1; os.chdir('/')"
    )
    assert sim.run(scenario).digest == sim.run(scenario).digest


def test_random_controller_is_deterministic_per_seed(write_custom_scenario):
    scenario = sim.load(
        write_custom_scenario("import random, numpy; self.speed = random.random() * numpy.random.rand()")
    )
    first, repeated, other_seed = (
        sim.run(scenario.changed({"seed": seed})).path_length for seed in (-1, -1, 2)
    )
    assert first == repeated != other_seed


def test_controller_chdir_does_not_change_output_path(write_custom_scenario, run_sim):
    scenario = write_custom_scenario("os.chdir('lab' if frame.time < 0.52 else '.')")
    run_sim("run", scenario, "--plot", "a.svg")
    assert Path("a.svg").exists()


def test_controller_unclosed_file_is_flushed(write_custom_scenario):
    sim.run(write_custom_scenario("NOTES.write('x')", source="NOTES = open('notes.txt', 'w')\n" + SOURCE))
    assert Path("notes.txt").read_text() == "x" * 33
