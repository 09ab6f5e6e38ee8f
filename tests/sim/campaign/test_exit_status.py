"""The exit statuses of `sweep`, `falsify`, `shrink` and `record` for invalid runs and options."""

from pathlib import Path

import pytest


def build_start_vary(invalid_count, valid_count):
    """A car that starts at y = 0.3 is inside the wall."""
    positions = [0.3 + index / 1000 for index in range(invalid_count)]
    positions += [-index / 1000 for index in range(valid_count)]
    return f"vary: {{faults.0.sensor: [left], seed: [1], car.at.1: {positions}}}"


@pytest.mark.parametrize(
    ("invalid_count", "options", "expected_status"),
    [
        (1, (), 0),
        (2, (), 3),
        (9, ("--min-success", 0, "--json"), 3),
        (9, ("--max-invalid", "0.9"), 0),
        (9, ("--max-invalid", "89%"), 3),
        (1, ("--max-invalid", 0), 3),
        (10, ("--max-invalid", 1), 2),
    ],
)
def test_sweep_exit_status_follows_max_invalid(
    run_sim, write_wall_scenario, invalid_count, options, expected_status
):
    file = write_wall_scenario(build_start_vary(invalid_count, 10 - invalid_count))
    result = run_sim("sweep", file, "--grid", "--out", "out", "--set", "duration=0.3", *options)
    assert result.status == expected_status
    assert (f"{invalid_count} of 10 runs were invalid" in result.stderr) == (expected_status == 3)
    assert ("PASS" in result.stdout) == (expected_status == 0)
    assert ('class="card not-judged"' in Path("out/report.html").read_text()) == (expected_status != 0)


def test_sweep_applies_max_invalid_to_each_controller(run_sim, write_file):
    """`thesis` reaches the goal before the fault starts, so its runs are invalid."""
    write_file(
        "s.yaml", "{duration: 3, goal: {distance: 0.1}, faults: [{sensor: left, kind: blind, start: 2.5}]}"
    )
    controllers = ("--controller", "parked", "--controller", "thesis")
    limits = ("--max-invalid", 0.5, "--min-success", 0)
    result = run_sim("sweep", "s.yaml", *controllers, *limits, "--runs", 2, "--out", "out")
    assert (result.status, "with thesis, 2 of 2 runs were invalid" in result.stderr) == (3, True)


@pytest.mark.parametrize("value", ["nan", "-0.1", "101", "few"])
def test_sweep_rejects_bad_max_invalid(run_sim, write_wall_scenario, value):
    result = run_sim("sweep", write_wall_scenario(), "--out", "out", "--max-invalid", value)
    assert (result.status, "--max-invalid" in result.stderr, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize(("command", "out"), [("falsify", "found.yaml"), ("record", "drives")])
@pytest.mark.parametrize(("options", "expected_status"), [((), 3), (("--max-invalid", 0.95), 0)])
def test_campaign_exit_status_follows_max_invalid(
    run_sim, write_wall_scenario, command, out, options, expected_status
):
    result = run_sim(
        command, write_wall_scenario(build_start_vary(3, 3)), "--runs", 8, "--out", out, *options
    )
    assert (result.status, "more than --max-invalid" in result.stderr) == (
        expected_status,
        expected_status == 3,
    )


def test_shrink_rejects_invalid_run(run_sim, write_wall_scenario):
    result = run_sim(
        "shrink",
        write_wall_scenario(),
        "--set",
        "faults=[{sensor: left, kind: blind, start: 99}]",
        "--out",
        "small.yaml",
    )
    assert (result.status, Path("small.yaml").exists()) == (2, False)


@pytest.mark.parametrize("command", ["run", "sweep", "record", "falsify", "shrink"])
@pytest.mark.parametrize("job_count", [0, 1025])
def test_jobs_option_rejects_out_of_range_count(run_sim, write_wall_scenario, command, job_count):
    out = () if command == "run" else ("--out", "out.yaml")
    result = run_sim(command, write_wall_scenario(), *out, "--jobs", job_count)
    assert (result.status, "Invalid value for '--jobs'" in result.stderr) == (2, True)
