import csv
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

VARY_SENSORS = "vary:\n  faults.0.sensor: [left, front]\n  car.heading: {min: -5, max: 5}\n"


def read_results_csv(directory="out"):
    with Path(directory, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_sweep_reports_success_rate_and_effects(run_sim, write_wall_scenario):
    result = run_sim("sweep", write_wall_scenario(VARY_SENSORS), "--runs", 24, "--out", "out")
    rows = read_results_csv()
    pass_count = sum(row["faults.0.sensor"] == "left" for row in rows)
    assert result.status == 1
    assert [row["run"] for row in rows] == list(map(str, range(24)))
    assert all(row["passed"] == str(int(row["faults.0.sensor"] == "left")) for row in rows)
    assert f"({pass_count} of 24; 95% interval" in result.stdout
    assert "faults.0.sensor   explains 100%   worst front (0%)   best left (100%)" in result.stdout
    assert "no clear effect: car.heading" in result.stdout
    report = Path("out/report.html").read_text()
    assert f"<small>{pass_count} of {pass_count}</small>" in report
    assert f"<small>0 of {24 - pass_count}</small>" in report


@pytest.mark.parametrize(
    ("rate", "expected_status"), [("50%", 0), ("0.5", 0), ("50", 0), ("51%", 1), ("1", 1), ("most", 2)]
)
def test_sweep_exit_status_follows_min_success(run_sim, write_wall_scenario, rate, expected_status):
    file = write_wall_scenario("vary: {faults.0.sensor: [left, front]}")
    assert run_sim("sweep", file, "--grid", "--out", "out", "--min-success", rate).status == expected_status


def test_sweep_results_are_independent_of_job_count(run_sim, write_wall_scenario, read_stored_rows):
    for job_count in (1, 2):
        result = run_sim(
            "sweep",
            write_wall_scenario(VARY_SENSORS),
            "--runs",
            8,
            "--out",
            job_count,
            "--jobs",
            job_count,
            "--json",
        )
    assert (
        read_stored_rows("1") == read_stored_rows("2") == [{**run, "wall_seconds": 0} for run in result.runs]
    )
    assert len({run["digest"] for run in result.runs}) == 8


def test_sweep_runs_all_variants_on_same_cases(run_sim, write_wall_scenario):
    file = write_wall_scenario(
        "vary: {controller.params.gap: [0.01, 0.1, 0.15], car.heading: {min: -5, max: 5}}"
    )
    result = run_sim("sweep", file, "--set", "faults=[]", "--rank", "--runs", 6, "--out", "out")
    ranking_lines = [line for line in result.stdout.splitlines() if "95% interval" in line]
    assert [line.split()[1] for line in ranking_lines] == ["gap=0.15", "gap=0.1", "gap=0.01"]
    assert ranking_lines[1].endswith("won 0, lost 0: not significant")
    assert ranking_lines[2].endswith("won 0, lost 6: worse")
    assert result.status == 0
    assert len({(row["case"], row["seed"], row["car.heading"]) for row in read_results_csv()}) == 6

    controller_options = ("--controller", "parked", "--controller", "brake.py:Brake")
    result = run_sim(
        "sweep", write_wall_scenario(), *controller_options, "--runs", 2, "--out", "both", "--json"
    )
    assert [(run["controller"], run["passed"]) for run in result.runs] == [
        ("parked", True),
        ("brake.py:Brake", False),
    ] * 2
    assert result.runs[2]["seed"] == result.runs[3]["seed"] != result.runs[0]["seed"]
    assert result.status == 1


def test_sweep_excludes_invalid_runs_from_rates(run_sim, write_wall_scenario):
    vary = "vary: {faults.0.sensor: [left], car.at.1: [0, 0.3], faults.0.start: [0, 99]}"
    result = run_sim("sweep", write_wall_scenario(vary), "--grid", "--out", "out", "--max-invalid", 0.75)
    assert [(row["outcome"], row["passed"]) for row in read_results_csv()] == [
        ("passed", "1"),
        *[("invalid", "")] * 3,
    ]
    assert (result.status, "(1 of 1;" in result.stdout) == (0, True)
    result = run_sim(
        "sweep", write_wall_scenario("vary: {faults.0.start: [99]}"), "--runs", 2, "--out", "none"
    )
    assert (result.status, "every run was invalid" in result.stderr) == (2, True)


def test_sweep_rejects_unknown_param_and_keeps_directory_reusable(run_sim, write_wall_scenario):
    result = run_sim(
        "sweep", write_wall_scenario("vary: {controller.params.gaps: [1]}"), "--runs", 4, "--out", "out"
    )
    assert (result.status, "did you mean 'gap'" in result.stderr) == (2, True)
    assert (
        run_sim(
            "sweep", write_wall_scenario("vary: {controller.params.gap: [1]}"), "--runs", 1, "--out", "out"
        ).status
        == 1
    )


@pytest.mark.parametrize("job_count", [1, 2])
def test_sweep_isolates_controller_hang_or_crash(run_sim, write_file, monkeypatch, job_count):
    monkeypatch.setattr("sonarbench_common.isolation.STEP_TIMEOUT", 1.0)
    write_file(
        "bad.py",
        "import os\nclass Bad:\n"
        "    def __init__(self, setup, statement): self.statement = statement\n"
        "    def step(self, frame):\n        exec(self.statement)\n        return 0, 0\n",
    )
    statements = '["pass", "os.abort()", "import time; time.sleep(99)", "os._exit(0)", "print(1)"]'
    write_file(
        "s.yaml",
        f"duration: 0.1\ncontroller: bad.py:Bad\nvary:\n  controller.params.statement: {statements}\n",
    )
    result = run_sim("sweep", "s.yaml", "--grid", "--out", "out", "--json", "--jobs", job_count)
    assert [run["outcome"] for run in result.runs] == ["passed", "failed", "failed", "failed", "passed"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_sweep_resumes_after_kill_without_missing_or_duplicate_runs(
    run_sim, write_wall_scenario, start_module, read_stored_rows, wait_until, signal_number
):
    sweep_arguments = ("sweep", write_wall_scenario(VARY_SENSORS), "--jobs", 2, "--out")
    process = start_module("sim", *sweep_arguments, "out", "--runs", 100_000, stderr=subprocess.PIPE)
    wait_until(lambda: len(read_stored_rows("out")) >= 3)
    os.kill(process.pid, signal.SIGSTOP)
    assert "another sweep is writing" in run_sim(*sweep_arguments, "out").stderr
    process.send_signal(signal_number)
    os.kill(process.pid, signal.SIGCONT)
    assert b"Traceback" not in process.communicate(timeout=60)[1]  # this also waits for its workers to exit
    original_results = Path("out/results.jsonl").read_text()
    Path("out/results.jsonl").write_text(original_results + '{"run": ')
    run_count = len(read_stored_rows("out")) + 3
    assert len(run_sim(*sweep_arguments, "out", "--runs", run_count, "--json").runs) == run_count
    run_sim(*sweep_arguments, "uninterrupted", "--runs", run_count)
    assert read_stored_rows("out") == read_stored_rows("uninterrupted")
    assert Path("out/results.jsonl").read_text().startswith(original_results)


@pytest.mark.parametrize(
    ("file", "old", "new", "expected_input"),
    [
        ("s.yaml", b"1.8", b"1.9", "the scenario"),
        ("s.yaml", b"90", b"80", "vary"),
        ("custom.py", b"SPEED,", b"0,", "controller custom.py"),
        ("helper.py", b"1", b"0", "controller custom.py"),
        ("turn.txt", b"8", b"7", "weights turn.txt"),
        ("car.yaml", b"12", b"11", "car car.yaml"),
        ("maps/room.yaml", b"05", b"06", "map maps/room.yaml"),
        ("maps/room.pgm", b"\n\xfe", b"\n\x00", "map maps/room.yaml"),
    ],
)
def test_sweep_rejects_resume_after_input_changes(
    run_sim, scenario_with_all_inputs, read_stored_rows, file, old, new, expected_input
):
    run_sim("sweep", scenario_with_all_inputs, "--runs", 1, "--out", "out", "--jobs", 1)
    original_results = read_stored_rows("out")
    Path("in", file).write_bytes(Path("in", file).read_bytes().replace(old, new))
    result = run_sim("sweep", scenario_with_all_inputs, "--runs", 2, "--out", "out")
    assert (result.status, read_stored_rows("out"), len(original_results)) == (2, original_results, 1)
    assert f"a different sweep (changed: {expected_input})" in result.stderr


def test_sweep_preserves_existing_directory_contents(
    run_sim, write_wall_scenario, write_file, read_stored_rows
):
    write_file("user/report.html", "user data")
    assert run_sim("sweep", write_wall_scenario(), "--out", "user").status == 2
    assert Path("user/report.html").read_text() == "user data"
    run_sim("sweep", write_wall_scenario(), "--runs", 3, "--out", "out")
    assert (
        "--runs 3 or more"
        in run_sim("sweep", write_wall_scenario("# a comment"), "--runs", 2, "--out", "out").stderr
    )
    lines = Path("out/results.jsonl").read_text().splitlines(keepends=True)
    write_file("out/results.jsonl", lines[0] + lines[2])
    assert (
        "results.jsonl:2: expected run 1 on this line" in run_sim("sweep", "wall.yaml", "--out", "out").stderr
    )
    assert len(read_stored_rows("out")) == 2


def test_sweep_stops_when_input_changes_during_run(run_sim, write_file, read_stored_rows):
    write_file(
        "edits.py",
        "class Edits:\n    def __init__(self, _): open(__file__, 'a').write('#')\n"
        "    step = lambda *_: (0, 0)\n",
    )
    result = run_sim(
        "sweep", write_file("s.yaml", "{duration: 0.1, controller: 'edits.py:Edits'}"), "--out", "out"
    )
    assert (result.status, read_stored_rows("out")) == (2, [])
    assert "edits.py: this file changed" in result.stderr


def test_case_exports_reproducible_scenario(run_sim, scenario_with_all_inputs):
    runs = run_sim("sweep", scenario_with_all_inputs, "--runs", 3, "--out", "out", "--json").runs
    assert run_sim("case", "out", 2, "--out", "nested/directory/case.yaml").stderr == ""
    (repeated_run,) = run_sim("run", "nested/directory/case.yaml", "--json").runs
    assert (repeated_run["digest"], repeated_run["checks"]) == (runs[2]["digest"], runs[2]["checks"])
    assert "no run 3" in run_sim("case", "out", 3, "--out", "case.yaml").stderr
    assert "is an input" in run_sim("case", "out", 0, "--out", scenario_with_all_inputs).stderr
    Path("in/turn.txt").write_text("1")
    assert "weights turn.txt" in run_sim("case", "out", 0, "--out", "case.yaml").stderr


def test_sweep_escapes_user_text_in_outputs(run_sim, write_file):
    write_file("raising.py", "class Raising:\n    def __init__(self, _, word): raise ValueError(word)\n")
    words = ["=1+1", "<script>x</script>", "1e3", "two\nlines: [é"]
    write_file(
        "s.yaml",
        f"controller: raising.py:Raising\nvary:\n  controller.params.word: {json.dumps(words)}",
    )
    run_sim("sweep", "s.yaml", "--grid", "--out", "out")
    assert read_results_csv()[0]["controller.params.word"] == "'=1+1"
    assert "<script>x" not in Path("out/report.html").read_text()
    for run_index in (2, 3):
        run_sim("case", "out", run_index, "--out", "case.yaml")
        assert (
            run_sim("run", "case.yaml", "--json").runs[0]["checks"][0]["actual"]
            == f"ValueError: {words[run_index]}"
        )
