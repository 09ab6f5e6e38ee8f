"""Requirements, custom checks and telemetry, through the commands."""

import csv
import os
import pty
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sim
from hal.log import Log

ROOT = Path(__file__).parents[3]
CONTROLLER = """
class Driver:
    states = ("drive", 'wait,"now"\\n', "unused")

    def __init__(self, setup):
        self.state, self.telemetry = self.states[1], {}

    def step(self, frame):
        if frame.time > 0.1:
            self.state, self.telemetry = "drive", {"y_estimate": 0.2 * (frame.time - 0.2)}
        if 0.5 < frame.time < 0.6:
            self.telemetry["late"] = 1e12
        return (1, 1) if self.state == "drive" and frame.time < 1.1 else (0, 0)
"""
CHECKS = """
class Budget:
    def __init__(self, limit=1.0):
        self.limit, self.max_y = limit, 0.0

    def record_tick(self, record):
        self.max_y = max(self.max_y, record.pose[1])

    def finish_run(self):
        return self.limit - self.max_y, f"drove to y = {self.max_y:.1f}"
"""
SCENARIO = """
duration: 2
controller: driver.py:Driver
world:
  walls: [{from: [-1, 1], to: [1, 1]}]
  zones: {kitchen: [[-1, 0.5], [1, 0.5], [1, 0.9], [-1, 0.9]]}
faults: [{sensor: front, kind: "off", start: 1}]
expect:
  requirements:
    - {when: front.fault, then: stopped, within: 0.5, hold: 0.3}
    - {always: not zone.kitchen and state != 'unused'}
    - {when: time > 0.5 and time < 1, then: abs(telemetry.y_estimate - y) < 0.05}
    - {always: speed < 0.3 and abs(turn_rate) < 50}
  custom: [checks.py:Budget]
"""


@pytest.fixture
def scenario(write_file):
    write_file("driver.py", CONTROLLER)
    write_file("checks.py", CHECKS)
    return write_file("scenario.yaml", SCENARIO)


def get_margins(run):
    checks = (check for check in run["checks"] if check["name"].startswith(("requirements.", "custom.")))
    return {check["name"]: check["margin"] for check in checks}


def test_check_reproduces_live_margins_from_log(run_sim, scenario):
    live = run_sim("run", scenario, "--json", "--log", "run.mcap")
    stored = run_sim("check", "run.mcap", "--scenario", scenario, "--json")
    assert (live.status, stored.status) == (0, 0) and len(get_margins(live.runs[0])) == 5
    assert get_margins(stored.runs[0]) == pytest.approx(get_margins(live.runs[0]), abs=1e-4)
    assert Log("run.mcap").header.scene["zones"] == {"kitchen": [[-1, 0.5], [1, 0.5], [1, 0.9], [-1, 0.9]]}

    Path("checks.py").write_text("open('marker', 'w')")
    own = run_sim("check", "run.mcap")
    assert own.status == 0 and "Custom checks not run: 1" in own.stdout and not Path("marker").exists()

    Path("new.yaml").write_text("expect:\n  requirements: {always: y < 0.1 and not zone.kitchen}")
    failed = run_sim("check", "run.mcap", "--scenario", "new.yaml")
    assert failed.status == 1 and "zone.kitchen = false" in failed.stdout

    Path("new.yaml").write_text("expect:\n  requirements: {always: rear.fault}")
    invalid = run_sim("check", "run.mcap", "--scenario", "new.yaml")
    assert invalid.status == 2 and "new.yaml:2" in invalid.stderr


@pytest.mark.parametrize(
    ("log_name", "requirement", "status"),
    [
        ("simulation", "always: speed < 0.3", 0),
        ("simulation", "always: speed < 0.01", 1),
        ("simulation", "always: stopped or time >= 0", 1),
        ("drive", "always: left_wheel <= 1", 0),
        ("drive", "always: not contact", 1),
        ("truncated", "always: time >= 0", 3),
        ("controller_failure", "always: time >= 0", 3),
    ],
)
def test_check_status_on_stored_log(run_sim, write_file, log_name, requirement, status):
    (log_path,) = (ROOT / "tests/stored_formats").rglob(f"{log_name}.mcap")
    write_file("new.yaml", f"expect:\n  requirements:\n    - {requirement}")
    assert run_sim("check", shutil.copy(log_path, "."), "--scenario", "new.yaml").status == status


def test_trace_has_truth_statuses_and_telemetry(run_sim, scenario):
    assert run_sim("run", scenario, "--trace", "run.csv").status == 0
    with Path("run.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 67 and all(None not in (*row, *row.values()) for row in rows)
    assert (rows[0]["state"], rows[0]["telemetry.y_estimate"]) == ('wait,"now"\n', "")
    assert [index for index, row in enumerate(rows) if row["telemetry.late"]] == [17, 18, 19]
    row = rows[30]
    assert float(row["telemetry.y_estimate"]) == 0.2 * (0.9 - 0.2)
    assert float(row["speed"]) == pytest.approx(0.2, abs=0.02)
    assert float(row["clearance"]) == pytest.approx(0.895 - float(row["y"]), abs=1e-3)
    assert [rows[index]["front.status"] for index in (0, 30, 60)] == ["waiting", "ok", "no_response"]
    assert row["compass.status"] == "ok"


def test_plot_draws_zones_and_telemetry(run_sim, scenario):
    assert run_sim("run", scenario, "--plot", "run.svg").status == 0
    assert all(label in Path("run.svg").read_text() for label in ("kitchen", "telemetry.y_estimate"))


@pytest.mark.parametrize(
    ("statement", "passed", "tested", "message"),
    [
        ("return 0", True, True, "returned 0"),
        ("return False", False, True, "returned False"),
        ("return -0.5, 'too rough', 0.03", False, True, "too rough"),
        ("return None", False, False, "expected a finite margin"),
        ("return float('nan')", False, False, "expected a finite margin"),
        ("return 1 / 0", False, False, "ZeroDivisionError: division by zero (checks.py:4)"),
        ("raise SystemExit(0)", False, False, "SystemExit"),
    ],
)
def test_custom_check_converts_return_value(write_file, statement, passed, tested, message):
    write_file(
        "checks.py", f"class A:\n def record_tick(self, _): pass\n def finish_run(self):\n  {statement}"
    )
    data = {"duration": 0.1, "controller": "parked", "expect": {"custom": "checks.py:A"}}
    check = sim.run(sim.Scenario.from_dict(data)).checks[-1]
    assert (check.name, check.passed, check.tested) == ("custom.A", passed, tested)
    assert message in check.message and (check.margin >= 0) == passed


def test_custom_check_exception_in_tick_does_not_pass(run_sim, scenario):
    Path("checks.py").write_text(CHECKS.replace("record.pose[1]", "record.height"))
    result = run_sim("run", scenario)
    assert result.status == 1 and "record_tick raised at 0.00 s: AttributeError" in result.stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Budget: pass", "no method record_tick"),
        ("class Other: pass", "unknown class"),
        ("(", "SyntaxError"),
    ],
)
def test_invalid_custom_check_reports_line(run_sim, scenario, source, message):
    Path("checks.py").write_text(source)
    result = run_sim("run", scenario)
    assert result.status == 2 and "scenario.yaml:14" in result.stderr and message in result.stderr


def test_sweep_refuses_to_resume_after_custom_check_changes(run_sim, scenario):
    arguments = ("sweep", scenario, "--runs", 1, "--jobs", 1, "--out", "results")
    assert run_sim(*arguments).status == 0
    Path("checks.py").write_text(CHECKS.replace("1.0", "0.01"))
    result = run_sim(*arguments)
    assert result.status == 2 and "checks.py" in result.stderr


def test_falsify_follows_requirement_margin_and_keeps_zone(run_sim, write_file):
    write_file("checks.py", CHECKS)
    write_file(
        "rare.yaml",
        """
duration: 0.1
controller: parked
world:
  posts: [{at: [3, 3]}]
  zones: {spot: [[0.612, 0.312], [0.642, 0.312], [0.642, 0.342], [0.612, 0.342]]}
expect:
  requirements: [{name: outside, always: not zone.spot}]
  custom: [{use: checks.py:Budget, params: {limit: 500}}]
vary:
  car.at: {min: [-1, -1], max: [1, 1]}
""",
    )
    Path("found").mkdir()
    # One random case in 4,400 starts in the zone.
    assert run_sim("falsify", "rare.yaml", "--runs", 80, "--jobs", 1, "--out", "found/small.yaml").status == 1
    shrunk = sim.load("found/small.yaml")
    assert not shrunk.world.posts and shrunk.world.zones == sim.load("rare.yaml").world.zones
    assert [check.name for check in sim.run(shrunk).failures] == ["requirements.outside"]


def test_breakpoint_outlasts_step_timeout_on_terminal(write_file):
    write_file(
        "driver.py", CONTROLLER.replace("if 0.5 <", "if frame.time == 0.3: breakpoint()\n        if 0.5 <")
    )
    write_file("scenario.yaml", "duration: 1\ncontroller: driver.py:Driver")
    source = "import sim.__main__, sonarbench_common.isolation as i; i.STEP_TIMEOUT = 1; sim.__main__.main()"
    terminal, child_terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", source, "run", "scenario.yaml"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), child_terminal),
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONBREAKPOINT": ""},
    )

    def read_until(expected):
        output = b""
        while expected not in output:
            assert select.select([terminal], [], [], 60)[0], output
            output += os.read(terminal, 4096)

    try:
        read_until(b"(Pdb) ")
        time.sleep(2.5)  # past the timeout, and the kill that follows it
        os.write(terminal, b"p frame.time * 1000\n")
        read_until(b"300.0")
        os.write(terminal, b"continue\n")
        read_until(b"PASS")
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(child_terminal)


def test_breakpoint_without_input_fails_run(write_file):
    write_file("driver.py", CONTROLLER.replace("if 0.5 <", "breakpoint()\n        if 0.5 <"))
    write_file("scenario.yaml", "duration: 1\ncontroller: driver.py:Driver")
    process = subprocess.run(
        [sys.executable, "-m", "sim", "run", "scenario.yaml"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONBREAKPOINT": ""},
        timeout=60,
    )
    assert process.returncode == 1 and b"FAIL" in process.stdout
