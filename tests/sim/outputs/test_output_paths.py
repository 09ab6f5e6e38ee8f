from pathlib import Path

import pytest

from hal.log import Log

OUTPUTS = {"--trace": "a.csv", "--log": "a.mcap", "--report": "a.html", "--plot": "a.png"}


@pytest.mark.parametrize(("option", "name"), OUTPUTS.items())
def test_unwritable_output_is_rejected_before_run(run_sim, write_custom_scenario, option, name):
    for path in (f"custom.py/{name}", "run.yaml"):
        completed = run_sim("run", write_custom_scenario(), option, path)
        assert (
            completed.status == 2 and path in completed.stderr and "controller output" not in completed.stderr
        )
    assert Path("run.yaml").read_text().startswith("duration")


@pytest.mark.parametrize("options", [("--log", "--trace"), ("--log", "--report"), ("--junit", "--report")])
def test_outputs_with_same_path_are_rejected(run_sim, write_custom_scenario, options):
    completed = run_sim("run", write_custom_scenario(), options[0], "out", options[1], "./out")
    assert completed.status == 2 and "the same file" in completed.stderr


def test_bad_input_keeps_earlier_run_outputs_and_replaces_report(run_sim, write_file):
    invalid_scenario = write_file("bad.yaml", "world: {posts: [{at: [0, 0]}]}")
    options = [
        argument for option, name in OUTPUTS.items() for argument in (option, write_file(name, "earlier"))
    ]
    assert run_sim("run", invalid_scenario, *options).status == 2
    assert "not judged" in Path("a.html").read_text()
    write_file("a.html", "earlier")
    assert run_sim("report", "a.mcap", "--out", "a.html").status == 2
    contents = {path.name: path.read_text() for path in Path().glob("*a.*")}
    assert "not judged" in contents.pop("a.html")
    assert contents == dict.fromkeys(["a.csv", "a.mcap", "a.png"], "earlier")


def test_multiple_scenarios_get_separate_output_files(run_sim, write_file):
    for name in ("x/wall.yaml", "y/wall.yaml", "y/é a.yaml"):
        write_file(name, "{duration: 0.3, controller: parked}")
    assert run_sim("run", "x", "y", "--log", "out", "--trace", "out", "--jobs", 2).status == 0
    expected_names = {
        f"{stem}.{suffix}" for stem in ("wall-1", "wall-2", "é a") for suffix in ("mcap", "csv")
    }
    assert {path.name for path in Path("out").iterdir()} == expected_names
    assert Log("out/wall-2.mcap").header.name == "y/wall.yaml"
