"""No output of a `sim` command replaces an input."""

import inspect
import os
from pathlib import Path

import pytest
from PIL import Image

from sim.__main__ import app

SCENARIO = """
duration: 0.3
world: {map: maps/room.yaml}
car: {model: car.txt}
controller: {use: 'driver.py:Driver', params: {weights: weights.bin, tuning: tuning.json}}
vary: {car.heading: [0, 10]}
"""
DRIVER = """
import helper

class Driver:
    def __init__(self, setup, weights, tuning):
        open("started", "w").close()
        open("gains.txt").close()

    def step(self, frame):
        return 0, 0
"""
INPUTS = [
    *("run.yaml", "maps/room.yaml", "maps/room.png", "car.txt"),
    *("driver.py", "helper.py", "package/module.py", "weights.bin", "tuning.json", "gains.txt"),
]
# Each command line, and the file that it writes.
OUTPUTS = [
    ("run run.yaml --trace a.csv", "a.csv"),
    ("run run.yaml --plot a.png", "a.png"),
    ("run run.yaml --log a.mcap", "a.mcap"),
    ("run run.yaml --report a.html", "a.html"),
    ("run run.yaml --junit a.xml", "a.xml"),
    ("run other.yaml run.yaml --trace out", "out/other.csv"),
    ("sweep run.yaml --out out", "out/results.csv"),
    ("falsify run.yaml --out found.yaml", "found.yaml"),
    ("shrink run.yaml --out found.yaml", "found.yaml"),
]


@pytest.fixture(autouse=True)
def _write_inputs(write_file):
    write_file("run.yaml", SCENARIO)
    write_file("other.yaml", "{duration: 0.3, controller: parked}")
    write_file("maps/room.yaml", "{image: room.png, resolution: 0.1, origin: [-1, -1, 0]}")
    Image.new("L", (20, 20), 254).save("maps/room.png")
    write_file("car.txt", "format: 1")
    write_file("driver.py", DRIVER)
    write_file("helper.py", "from package import module")
    for name in ("package/module.py", "weights.bin", "tuning.json", "gains.txt"):
        write_file(name, "{}")
    Path("out").mkdir()


def assert_rejected(run_sim, command_line, input_name):
    content = Path(input_name).read_bytes()
    completed = run_sim(*command_line.split())
    assert (completed.status, "is an input" in completed.stderr) == (2, True), (input_name, completed.stderr)
    assert Path(input_name).read_bytes() == content
    assert not Path("started").exists()


def test_inputs_fixture_runs(run_sim):
    assert run_sim("run", "run.yaml", "--plot", "a.png").status == 0
    assert Path("started").exists()


@pytest.mark.parametrize(("command_line", "output_name"), OUTPUTS)
def test_output_linked_to_input_is_rejected(run_sim, command_line, output_name):
    for index, input_name in enumerate(INPUTS):
        (os.symlink, os.link)[index % 2](Path(input_name).absolute(), output_name)
        assert_rejected(run_sim, command_line, input_name)
        Path(output_name).unlink()


@pytest.mark.parametrize("output_name", ["maps/room.png", "absent/../maps/./room.png", "link/room.png"])
def test_output_path_equivalent_to_input_is_rejected(run_sim, output_name):
    Path("link").symlink_to("maps")
    assert_rejected(run_sim, f"run run.yaml --plot {output_name}", "maps/room.png")


@pytest.mark.parametrize("invalid_yaml", ["typo: 1", "goal: [unclosed"])
def test_summary_does_not_replace_input_of_invalid_scenario(run_sim, write_file, invalid_yaml):
    write_file("run.yaml", SCENARIO + invalid_yaml)
    assert_rejected(run_sim, "run run.yaml --junit maps/room.png", "maps/room.png")


def test_inputs_named_by_options_are_protected(run_sim):
    assert_rejected(run_sim, "run other.yaml --set car.model=car.txt --trace car.txt", "car.txt")
    Path("a.csv").symlink_to("helper.py")
    assert_rejected(run_sim, "run other.yaml --controller driver.py:Driver --trace a.csv", "helper.py")


@pytest.mark.parametrize("statement", ["pass", "1 / 0", "os._exit(0)"])
@pytest.mark.parametrize(
    ("method", "option"), [("__init__", "--trace"), ("step", "--trace"), ("step", "--log")]
)
def test_input_with_computed_name_is_protected(run_sim, write_file, method, option, statement):
    source = f"""
import os

class Base:
    def __init__(self, setup): pass
    def step(self, frame): return 0, 0

class Reader(Base):
    def {method}(self, argument):
        open("route" + str(1) + ".dat").close()
        {statement}
        return super().{method}(argument)
"""
    write_file("reader.py", source)
    write_file("route1.dat", "0,1")
    assert_rejected(
        run_sim, f"run other.yaml --controller reader.py:Reader {option} route1.dat", "route1.dat"
    )


def test_linked_outputs_of_two_scenarios_are_rejected(run_sim):
    Path("out/other.csv").symlink_to("run.csv")
    completed = run_sim("run", "run.yaml", "other.yaml", "--trace", "out")
    assert (completed.status, "the same file" in completed.stderr) == (2, True)


def test_report_does_not_replace_log(run_sim):
    run_sim("run", "other.yaml", "--log", "out/a.mcap")
    os.link("out/a.mcap", "a.html")
    assert_rejected(run_sim, "report out --out a.html", "out/a.mcap")


def test_case_does_not_replace_inputs(run_sim):
    assert run_sim("sweep", "run.yaml", "--grid", "--jobs", 1, "--out", "out").status == 0
    Path("started").unlink()
    Path("case.yaml").symlink_to("out/results.jsonl")
    assert_rejected(run_sim, "case out 0 --out case.yaml", "out/results.jsonl")
    assert_rejected(run_sim, "case out 0 --out maps/room.yaml", "maps/room.yaml")
    for input_name in ("out/results.jsonl", *INPUTS):
        Path("a.html").symlink_to(input_name)
        assert_rejected(run_sim, "case out 0 --report a.html", input_name)
        Path("a.html").unlink()


def test_record_rejects_directory_with_inputs(run_sim):
    completed = run_sim("record", "run.yaml", "--out", "maps")
    assert (completed.status, Path("started").exists()) == (2, False)


def test_every_path_option_is_covered():
    path_options = {
        (command.name or command.callback.__name__, name)
        for command in app.registered_commands
        for name, parameter in inspect.signature(command.callback).parameters.items()
        if "Path" in str(parameter.annotation) and "OptionInfo" in str(parameter.annotation)
    }
    covered = {(line.split()[0], line.split()[-2].removeprefix("--")) for line, _ in OUTPUTS}
    covered |= {("report", "out"), ("case", "out"), ("case", "report"), ("record", "out")}
    input_options = {("check", "scenario")}
    assert path_options == covered | input_options
