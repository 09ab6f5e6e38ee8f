import csv
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageColor

import sim
from sim.outputs import palette
from sim.scenario import EXAMPLES_DIRECTORY

PASSING_SCENARIO = "controller: thesis\ngoal: {distance: 0.5}\nworld: {posts: [{at: [0, 1.2]}]}\n"
FAILING_SCENARIO = "controller: thesis\nduration: 4\nworld: {walls: [{from: [-1, 0.5], to: [1, 0.5]}]}\n"


def test_run_passes_wall_example_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "sim", "run", "scenarios/wall.yaml"]
    completed = subprocess.run(command, cwd=EXAMPLES_DIRECTORY.parent, capture_output=True, text=True)
    assert (completed.returncode, completed.stdout[:25]) == (0, "PASS  scenarios/wall.yaml")
    assert all(line.startswith("import time:") for line in completed.stderr.splitlines())
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in completed.stderr.splitlines()}
    assert imported & {"simpy", "torch", "numba", "matplotlib"} == {"simpy"}


def test_run_prints_result_summary(run_sim, write_file):
    paths = write_file("a.yaml", PASSING_SCENARIO), write_file("b.yaml", FAILING_SCENARIO)
    completed = run_sim("run", *paths, "--set", "variation=none")
    assert (completed.status, completed.stderr) == (1, "")
    assert completed.stdout.startswith(
        "PASS  a.yaml  (thesis, seed 0, simulation)\n      goal in 2.6 s, 0.50 m driven"
    )
    assert "✗ collisions: expected 0; had 1, hitting (0.00, 0.49) at 2.07 s" in completed.stdout
    assert completed.stdout.endswith("2 scenarios: 1 passed, 1 failed\n")


def test_run_json_equals_api_result(run_sim, write_file):
    (result,) = run_sim("run", write_file("a.yaml", PASSING_SCENARIO), "--json").runs
    assert result == {**sim.run("a.yaml").to_dict(), "wall_seconds": result["wall_seconds"]}
    documented_fields = (
        "scenario seed controller passed reached_goal collisions min_clearance path_length states checks"
    )
    assert result.keys() >= {*documented_fields.split(), "sim_seconds", "wall_seconds", "digest"}
    assert result["checks"][0].keys() >= {"name", "passed", "expected", "actual"}


def test_digest_depends_only_on_scenario_and_seed(run_sim, write_file):
    cluttered_yaml = "duration: 9\nworld: {clutter: 9, posts: [{at: [-1, 1], velocity: [0.2, 0]}]}\n"
    names = [
        write_file(
            f"all/{seed}.yaml", f"seed: {seed}\n{cluttered_yaml}faults: [{{sensor: sonars, kind: noise}}]"
        )
        for seed in range(3)
    ]
    write_file("all/00.yaml", FAILING_SCENARIO)

    def get_digests(*arguments):
        return [run["digest"] for run in run_sim("run", *arguments, "--json").runs]

    batch_digests = get_digests("all")
    assert len(set(batch_digests)) == 4
    assert get_digests("all", "--jobs", 3) == batch_digests
    assert get_digests(names[2], names[1]) == [batch_digests[3], batch_digests[2]]
    assert get_digests(names[0], "--seed", 2) == [batch_digests[3]] == [sim.run(names[2]).digest]


def test_set_and_controller_options_override_scenario(run_sim, write_file):
    settings = ["car.heading=030", "goal={distance: 1}", "faults.0.sensor=front", "faults.0.kind=off"]
    options = [argument for setting in settings for argument in ("--set", setting)]
    (changed,) = run_sim(
        "run", write_file("a.yaml", "controller: parked"), "--controller", "thesis", *options, "--json"
    ).runs
    equivalent_yaml = (
        "controller: thesis\ncar: {heading: 30}\ngoal: {distance: 1}\nfaults: [{sensor: front, kind: off}]"
    )
    assert changed["digest"] == sim.run(write_file("b.yaml", equivalent_yaml)).digest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "car.heading"], "--set takes KEY=VALUE"),
        (["--set", "car.headng=3"], "did you mean 'heading'?"),
        (["--set", "car.heading=left"], "car.heading, as changed for this run: expected a number"),
        (["--set", "world.posts.7.radius=1"], "there is no item '7'"),
        (["--set", "goal.distance.x=1"], "has no 'x'"),
        (["--set", "car.at=[1,"], "--set car.at"),
        (["--controller", "thesys"], "did you mean 'thesis'?"),
        (["--controller", "gone.py:Custom"], "there is no file"),
        (["--jobs", "0"], "--jobs"),
        (["--plot", "run.gif"], "end in one of .png"),
        (["--trace", "a.yaml"], "looks like an input"),
        (["--junit", "a.yaml"], "looks like an input"),
        (["--trace", "a.yaml/run.csv"], "can't be written"),
        (["--junit", "a.yaml/run.xml"], "can't be written"),
    ],
)
def test_run_rejects_invalid_option_before_running(run_sim, write_file, options, message):
    completed = run_sim("run", write_file("a.yaml", PASSING_SCENARIO), *options)
    assert (completed.status, completed.stdout, Path("a.yaml").read_text()) == (2, "", PASSING_SCENARIO)
    assert message in completed.stderr
    assert "Traceback" not in completed.stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_run_continues_after_invalid_file_and_exits_2(run_sim, write_file, jobs):
    Path("empty").mkdir()
    files = (
        write_file("a.yaml", FAILING_SCENARIO),
        write_file("bad.yaml", "\nsead: 1"),
        "gone.yaml",
        "empty",
        write_file("b.yaml", PASSING_SCENARIO),
    )
    completed = run_sim("run", *files, "--json", "--jobs", jobs)
    assert (completed.status, [run["passed"] for run in completed.runs]) == (2, [False, True])
    assert sorted(completed.stderr.splitlines()) == [
        "error: bad.yaml:2: sead: unknown key 'sead'; did you mean 'seed'?",
        "error: empty: there is no scenario (.yaml) in this directory",
        "error: gone.yaml: can't be read: No such file or directory",
    ]


def test_junit_has_case_per_file_with_escaped_names(run_sim, write_file):
    files = (
        write_file('<b>&"é.yaml', PASSING_SCENARIO),
        write_file("b.yaml", FAILING_SCENARIO),
        write_file("c.yaml", '"\\x01": 1'),
    )
    assert run_sim("run", *files, "--junit", "out/junit.xml").status == 2
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(attribute) for attribute in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert tuple(case.get("name") for case in suite) == files
    assert suite[1].find("failure").get("message").startswith("collisions: expected 0; had 1")


def test_trace_contains_ground_truth_and_readings(run_sim, write_file):
    write_file("a.yaml", PASSING_SCENARIO + "faults: [{sensor: compass, kind: off, start: 1, end: 1.1}]")
    (run,) = run_sim("run", "a.yaml", "--trace", "a.csv", "--json").runs
    lines = Path("a.csv").read_text().splitlines()
    assert lines[0] == (
        "time,x,y,heading,left,left45,front,right45,right,compass,state,left_wheel,right_wheel,speed,clearance,"
        "left.status,left45.status,front.status,right45.status,right.status,compass.status"
    )
    rows = list(csv.DictReader(lines))
    assert len(rows) == round(run["sim_seconds"] / 0.03)
    assert (rows[1]["front"], rows[32]["left"], rows[32]["time"]) == ("", "", "0.96")
    assert float(rows[32]["y"]) + float(rows[32]["front"]) == pytest.approx(1.07, abs=0.007)
    assert [rows[34][name] for name in ("compass", "state", "left_wheel")] == ["", "go_to_goal", "0.0"]


def test_trace_escapes_state(run_sim, write_file):
    write_file(
        "m.py",
        "class M:\n state = '=1+1, \"x\"\\ny'\n def __init__(s, _): pass\n def step(s, _): return 0, 0",
    )
    run_sim("run", write_file("a.yaml", "{controller: m.py:M, duration: 0.03}"), "--trace", "a.csv")
    with Path("a.csv").open(newline="") as file:
        assert [row["state"] for row in csv.DictReader(file)] == ['\'=1+1, "x"\ny']


def test_trace_files_are_distinct_for_equal_scenario_names(run_sim, write_file):
    run_sim(
        "run",
        write_file("x/a.yaml", PASSING_SCENARIO),
        write_file("y/a.yaml", FAILING_SCENARIO),
        write_file("b.yaml", PASSING_SCENARIO),
        "--trace",
        "out",
    )
    assert sorted(path.name for path in Path("out").iterdir()) == ["a-1.csv", "a-2.csv", "b.csv"]


def test_bad_input_keeps_earlier_trace(run_sim, write_file):
    write_file("a.csv", "earlier")
    assert run_sim("run", write_file("a.yaml", "controller: nobody"), "--trace", "a.csv").status == 2
    assert (Path("a.csv").read_text(), len(list(Path().iterdir()))) == ("earlier", 2)


def test_plot_marks_contact(run_sim, write_file):
    assert run_sim("run", write_file("$x^.yaml", FAILING_SCENARIO), "--plot", "a.png").status == 1
    colours = {colour for _, colour in Image.open("a.png").convert("RGB").getcolors(1 << 20)}
    assert ImageColor.getrgb(palette.CONTACT) in colours


def test_examples_copies_files_without_overwriting(run_sim):
    assert run_sim("examples", "copy").status == 0
    assert Path("copy/wall.yaml").read_text() == (EXAMPLES_DIRECTORY / "wall.yaml").read_text()
    assert run_sim("examples", "copy").status == 2


def test_episodes_step_independently_when_interleaved(write_file):
    scenarios = [
        sim.load(write_file(name, text))
        for name, text in (("a.yaml", PASSING_SCENARIO), ("b.yaml", FAILING_SCENARIO))
    ]
    with sim.Episode(scenarios[0]) as first, sim.Episode(scenarios[1]) as second:
        tick_numbers = [(first.step().tick.number, second.step().tick.number) for _ in range(50)]
        assert tick_numbers[-1] == (49, 49)
        assert [first.result().digest, second.result().digest] == [
            sim.run(scenario).digest for scenario in scenarios
        ]
        assert first.step() is None


def test_episode_result_raises_after_early_close(write_file):
    with sim.Episode(sim.load(write_file("b.yaml", FAILING_SCENARIO))) as episode:
        episode.step()
    with pytest.raises(RuntimeError, match="closed before its last tick"):
        episode.result()
