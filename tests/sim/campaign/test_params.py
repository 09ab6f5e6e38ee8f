"""The scenario's `controller.params` are passed unchanged to every custom controller."""

import shutil

import pytest

import sim

# With the default gap of 0.1 m the car stops too close to the wall.
SCENARIO = """
duration: 3
controller: {use: "brake.py:Brake", params: {gap: 0.34}}
world: {walls: [{from: [-1, 0.6], to: [1, 0.6]}]}
expect: {min_clearance: 0.27}
"""


@pytest.fixture
def write_scenario(write_wall_scenario, write_file):
    shutil.copy("brake.py", "second.py")
    return lambda extra_keys="": write_file("gap.yaml", SCENARIO + extra_keys)


def test_run_controller_option_keeps_params(run_sim, write_scenario):
    assert run_sim("run", write_scenario(), "--controller", "second.py:Brake").status == 0
    options_without_params = ("--controller", "second.py:Brake", "--set", "controller.params={}")
    assert run_sim("run", write_scenario(), *options_without_params).status == 1


def test_run_controller_option_rejects_unknown_param(run_sim, write_scenario, write_file):
    write_file("other.py", "class Other:\n    def __init__(self, setup): pass\n")
    result = run_sim("run", write_scenario(), "--controller", "other.py:Other")
    assert (result.status, "unknown parameter 'gap'" in result.stdout + result.stderr) == (2, True)


def test_driven_by_keeps_built_in_params_only_for_same_controller():
    scenario = sim.Scenario.from_dict({"controller": {"use": "thesis", "params": {"near": 0.3}}})
    assert scenario.driven_by("Thesis").controller.params == {"near": 0.3}
    assert scenario.driven_by("fsm").controller.params == {}


@pytest.mark.parametrize(
    ("extra_keys", "options"),
    [
        ("", ("--controller", "brake.py:Brake", "--controller", "second.py:Brake")),
        ("vary: {controller: ['brake.py:Brake', 'second.py:Brake']}", ("--grid",)),
        ("vary: {controller: ['brake.py:Brake', 'second.py:Brake']}", ("--rank",)),
        ("vary: {controller.use: ['brake.py:Brake', 'second.py:Brake']}", ("--rank",)),
    ],
)
def test_sweep_keeps_params_for_every_controller(run_sim, write_scenario, extra_keys, options):
    result = run_sim("sweep", write_scenario(extra_keys), *options, "--runs", 2, "--out", "out", "--json")
    assert [(run["controller"], run["passed"]) for run in result.runs[:2]] == [
        ("brake.py:Brake", True),
        ("second.py:Brake", True),
    ]
    run_sim("case", "out", 1, "--out", "case.yaml")
    assert sim.load("case.yaml").controller.params == {"gap": 0.34}


@pytest.mark.parametrize("command", ["shrink", "falsify"])
def test_shrinking_keeps_params_and_causal_fault(run_sim, write_scenario, command):
    file = write_scenario("faults: [{sensor: front, kind: bias, offset: 0.1}]")
    assert run_sim(command, file, "--out", "small.yaml").status == 1
    shrunk_scenario = sim.load("small.yaml")
    assert shrunk_scenario.controller.params == {"gap": 0.34}
    assert [fault.kind for fault in shrunk_scenario.faults] == ["bias"]
