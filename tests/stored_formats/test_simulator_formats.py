"""Scenarios, car files, logs, sweeps and regression summaries that release 0.1.0 wrote."""

import csv
import hashlib
import json
from pathlib import Path

import pytest
import yaml

import sim
from hal import Digest
from hal.log import Log

VERSION_KEY = "sonarbench's version"


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


@pytest.mark.parametrize("name", ["scenario.yaml", "custom.yaml", "camera.yaml", "counterexample.yaml"])
def test_load_scenario_preserves_values(name, assert_recorded):
    assert_recorded(name, sim.load(name).model_dump(mode="json", exclude_unset=True))


def test_run_applies_car_calibration(run_command, assert_recorded):
    assert json.loads(run_command("sim run scenario.yaml --json --log new.mcap").stdout)["passed"]
    assert_recorded("car.yaml", Log("new.mcap").header.setup.car.to_dict())


def test_counterexample_still_fails(run_command):
    result = json.loads(run_command("sim run counterexample.yaml --json", status=1).stdout)
    assert [check["name"] for check in result["checks"] if not check["passed"]] == ["collisions"]


LOG_NAMES = ["simulation", "fsm", "custom", "camera", "bench", "drive", "truncated", "controller_failure"]


@pytest.mark.parametrize("name", LOG_NAMES)
def test_log_preserves_content(name, assert_recorded):
    log, digest, content_hash = Log(f"logs/{name}.mcap"), Digest(), hashlib.sha256()
    for tick, signals, truth in log:
        digest.add_tick(tick)
        values = [tick.state, tick.trust, tuple(signals.ping), signals.compass]
        values += [truth.pose, truth.echo, truth.clearance, truth.contact, truth.faults] if truth else []
        content_hash.update(repr(values).encode())
    header = log.header
    actual = {
        "header": [header.name, header.board, header.controller, header.params, header.setup.goal_heading],
        "radius": header.setup.car.radius,
        "tick_count": tick.number + 1,
        "digest": str(digest),
        "content_hash": content_hash.hexdigest(),
        "images": [[image.time, image.camera, len(image.data)] for image in log.iter_images()],
        "result": log.result,
    }
    assert_recorded(f"log {name}", actual)


@pytest.mark.parametrize("name", ["simulation", "drive", "truncated", "custom", "bench"])
def test_replay_matches_log(name, run_command, assert_recorded):
    option = "--controller controller.py:Cruise" if name in ("custom", "bench") else ""
    assert_recorded(
        f"replay {name}", json.loads(run_command(f"sim replay logs/{name}.mcap --json {option}").stdout)
    )


def test_replay_reports_changed_controller_only_for_old_log(run_command):
    assert "fsm has changed since this log" in run_command("sim replay logs/fsm.mcap", status=1).stdout
    Path("short.yaml").write_text("duration: 2\nexpect: {collisions: 0}\n")
    run_command("sim run short.yaml --log new.mcap")
    summary = json.loads(run_command("sim replay new.mcap --param proof=1000 --json", status=1).stdout)
    assert not summary["controller_changed"]


def test_report_includes_every_log(run_command):
    run_command("sim report logs --out report.html")
    page = Path("report.html").read_text()
    assert [name for name in LOG_NAMES if f"logs/{name}.mcap" not in page] == []
    assert "injected failure" in page


@pytest.mark.parametrize("directory", ["sweep", "sweep_unfinished"])
def test_case_exports_sweep_row(directory, run_command, assert_recorded):
    run_command(f"sim case {directory} 2 --out case.yaml")
    assert_recorded(f"case {directory}", yaml.safe_load(Path("case.yaml").read_text()))
    run_command("sim run case.yaml", status=1)


def test_exported_case_reproduces_stored_digest(run_command):
    stored_row = json.loads(Path("sweep/results.jsonl").read_text().splitlines()[2])
    run_command("sim case sweep 2 --out case.yaml")
    result = sim.run("case.yaml")
    assert (result.digest, result.variation) == (stored_row["digest"], {})


@pytest.mark.parametrize("name", ["fsm", "custom", "camera", "bench"])
def test_logged_scenario_has_no_variation(name):
    assert sim.Scenario.from_dict(Log(f"logs/{name}.mcap").header.scenario).draw_variation() == {}


def test_counterexample_has_no_variation():
    assert sim.load("counterexample.yaml").draw_variation() == {}


@pytest.mark.parametrize("suffix", ["", "variation: none\n"])
def test_finished_sweep_prints_stored_rows(suffix, run_command):
    Path("survey.yaml").write_text(Path("survey.yaml").read_text() + suffix)
    Path("sweep/results.csv").unlink()
    process = run_command("sim sweep survey.yaml --runs 6 --out sweep --json", status=2)
    assert process.stdout == Path("sweep/results.jsonl").read_text()
    assert len(read_csv("sweep/results.csv")) == 6


def test_case_rejects_truncated_row(run_command):
    run_command("sim case sweep_unfinished 3 --out case.yaml", status=2)


def set_simulator_fingerprint(directory, fingerprint):
    manifest = read_json(f"{directory}/sweep.json")
    manifest["identity"][VERSION_KEY] = fingerprint
    Path(directory, "sweep.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("directory", ["sweep", "sweep_unfinished"])
def test_sweep_preserves_results_of_other_simulator_version(directory, run_command):
    set_simulator_fingerprint(directory, "0" * 24)
    original_files = read_files(directory)
    process = run_command(f"sim sweep survey.yaml --runs 6 --out {directory}", status=2)
    assert VERSION_KEY in process.stderr
    assert read_files(directory) == original_files


@pytest.mark.parametrize(("directory", "row_count"), [("sweep", 6), ("sweep_unfinished", 3)])
def test_sweep_reports_stored_rows(directory, row_count, run_command, assert_contains):
    """Apart from the simulator's fingerprint, the upgraded scenario gives the same sweep."""
    Path("survey.yaml").write_text(Path("survey.yaml").read_text() + "variation: none\n")
    expected_rows = [json.loads(line) for line in Path("sweep/results.jsonl").read_text().splitlines()]
    expected_table = read_csv("sweep/results.csv")
    Path("sweep/results.csv").unlink()
    command_line = "sim sweep survey.yaml --jobs 1 --min-success 0 --json"
    run_command(f"{command_line} --runs 1 --out new")
    set_simulator_fingerprint(directory, read_json("new/sweep.json")["identity"][VERSION_KEY])
    process = run_command(f"{command_line} --runs 6 --out {directory}")
    rows = [json.loads(line) for line in process.stdout.splitlines()]
    assert_contains(rows[:row_count], expected_rows[:row_count])
    assert [row["values"] for row in rows] == [row["values"] for row in expected_rows]
    assert_contains(read_csv(f"{directory}/results.csv")[:row_count], expected_table[:row_count])


def get_key_paths(mapping, prefix=""):
    for key, value in mapping.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from get_key_paths(value, f"{prefix}{key}.")


def test_regression_summary_keeps_stored_keys(run_command):
    """No command reads a summary, so a program that reads the stored one must be able to read a new one."""
    stored = read_json("regression/summary.json")
    run_command("hil regress custom.yaml -k custom --evidence new")
    (current,) = map(read_json, Path("new").glob("*/summary.json"))
    for summary in (stored, current):
        (summary["tests"],) = summary["tests"].values()
        assert (summary["format"], summary["tests"]["outcome"]) == (1, "passed")
        summary["board"]["code"] = None  # its keys are package names
    assert set(get_key_paths(stored)) <= set(get_key_paths(current))
