"""Validation of a controller's `states` and `trust`, on every simulation entry point."""

import enum
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

import sim
from hal.errors import BadInput
from models.control import BUILT_IN

SOURCE = """\
import os
open("pids.txt", "a").write(f"{os.getpid()} ")

class Undeclared:
    def __init__(self, setup):
        self.state = "cruise"

    def step(self, frame):
        self.state = "cruise" if frame.time < 0.27 else "wait"
        return 0, 0

class Declared(Undeclared):
    states = ("cruise", "wait", "reverse")

class Incomplete(Undeclared):
    states = ("cruise", "reverse")
"""
FAULT = "faults: [{sensor: compass, kind: off, start: 0.1}]"


@pytest.fixture
def write_scenario(write_file):
    """Write a scenario of ten ticks with `expect` on line 4. The controller enters `wait` in the last one."""
    write_file("custom.py", SOURCE)
    return lambda controller, expect: write_file(
        "a.yaml", f"duration: 0.3\ncontroller: {controller}\n{FAULT}\nexpect: {expect}\n"
    )


def run_controller_class(expect=None, **attributes):
    defaults = {"__init__": lambda self, setup: None, "step": lambda self, frame: (0, 0)}
    scenario = sim.Scenario.from_dict({"duration": 0.1, "expect": expect})
    with sim.Episode(scenario, sim.LocalBoard(type("Custom", (), defaults | attributes))) as episode:
        return episode.result()


@pytest.mark.parametrize("controller", [*BUILT_IN, "custom.py:Declared"])
@pytest.mark.parametrize(
    ("expect", "key"),
    [
        ("{states: halted}", "states.0"),
        ("{never: [halted]}", "never.0"),
        ("{always: halted}", "always.0"),
        ("{during: [{path_length: 1}, {never: halted}]}", "during.1.never.0"),
        ("{reactions: {state: halted, within: 1}}", "reactions.0.state"),
    ],
)
def test_run_rejects_unknown_expected_state(write_scenario, controller, expect, key):
    with pytest.raises(BadInput, match=rf"^a\.yaml:4: expect\.{key}: unknown state 'halted'"):
        sim.run(write_scenario(controller, expect))


def test_unknown_state_error_reports_list_item_line(write_scenario):
    with pytest.raises(BadInput, match=r"^a\.yaml:7: .*did you mean 'no_sonar'"):
        sim.run(write_scenario("fsm", "\n  never:\n    - boxed_in\n    - no_sonars"))


def test_unknown_state_error_suggests_brackets(write_scenario):
    with pytest.raises(BadInput, match=r"in brackets: \[go_to_goal, wall_follow\]"):
        sim.run(write_scenario("fsm", "\n  never: go_to_goal, wall_follow"))


@pytest.mark.parametrize("expect", ["{never: reverse}", "{during: {never: reverse}}"])
def test_never_requires_declaration(write_scenario, expect):
    with pytest.raises(BadInput, match=r"^a\.yaml:4: .*states = \('reverse',\)$"):
        sim.run(write_scenario("custom.py:Undeclared", expect))


def test_other_state_expectations_need_no_declaration(write_scenario):
    expect = "{states: [cruise, wait], always: [cruise, wait], reactions: {state: wait, within: 0.2}}"
    assert sim.run(write_scenario("custom.py:Undeclared", expect)).passed


def test_declaration_is_read_only_in_child_process(write_scenario):
    assert sim.run(write_scenario("custom.py:Declared", "{never: Reverse}")).passed
    (pid,) = Path("pids.txt").read_text().split()
    assert int(pid) != os.getpid()


def test_controller_option_selects_declaration(write_scenario, run_sim):
    scenario = write_scenario("fsm", "{never: reverse}")
    statuses = [
        run_sim("run", scenario, "--controller", controller).status
        for controller in ("custom.py:Declared", "custom.py:Undeclared", "parked")
    ]
    assert statuses == [0, 2, 2]


def test_undeclared_state_in_last_tick_fails_every_output(write_scenario, run_sim):
    completed = run_sim("run", write_scenario("custom.py:Incomplete", "{}"), "--json", "--junit", "a.xml")
    (run,) = completed.runs
    assert (completed.status, run["passed"]) == (1, False)
    message = ElementTree.parse("a.xml").find(".//failure").get("message")
    assert message == f"controller: {run['checks'][0]['message']}"
    assert "at 0.27 s: undeclared state: `state` is 'wait'" in message


@pytest.mark.parametrize("command", ["sweep --runs 2", "falsify", "shrink"])
def test_campaign_rejects_unknown_expected_state(write_scenario, run_sim, command):
    scenario = write_scenario("custom.py:Declared", "{never: halted}\nvary: {car.heading: [0, 9]}")
    completed = run_sim(*command.split(), scenario, "--out", "out" if "sweep" in command else "out.yaml")
    assert completed.status == 2
    assert "a.yaml:4: expect.never.0: unknown state 'halted'" in completed.stderr


def test_episode_uses_declaration_of_board_class():
    assert run_controller_class({"never": "b"}, states=["a", "b"], state="a").passed
    with pytest.raises(BadInput, match="unknown state 'go_to_goal'"):
        run_controller_class({"never": "go_to_goal"}, states=["a", "b"], state="a")
    with pytest.raises(BadInput, match="declares its states"):
        run_controller_class({"never": "go_to_goal"}, state="a")


Mode = enum.Enum("Mode", ["cruise", "wait"])


@pytest.mark.parametrize(
    ("states", "state"),
    [({"a", "b"}, "a"), ({"a": 1}, "a"), (Mode, Mode.wait), (range(3), 2), (property(lambda _: ["a"]), "a")],
)
def test_declaration_accepts_any_collection(states, state):
    assert run_controller_class(states=states, state=state).passed
    assert "undeclared state" in run_controller_class(states=states, state="c").failures[0].message


@pytest.mark.parametrize(
    "states", ["cruise", "a, b", b"a", (), 3, [("a", "b")], iter("a"), lambda self: ["a"]]
)
def test_malformed_declaration_is_bad_input(states):
    with pytest.raises(BadInput, match=r"controller: Custom\.states must list .* `states = \(\"cruise\","):
        run_controller_class(states=states, state="a")


def test_declaration_without_state_attribute_fails_run():
    assert "`state` is ''" in run_controller_class({"never": "a"}, states=["a"]).failures[0].message


def test_instance_attribute_is_not_declaration():
    assert run_controller_class(__init__=lambda self, setup: setattr(self, "states", []), state="a").passed


@pytest.mark.parametrize(
    ("trust", "message"),
    [
        ({"front": 1, "x_estimate": 1.5}, "unknown sensor 'x_estimate'"),
        ({"Front": 1}, "did you mean 'front'?"),
        ({2: None}, "unknown sensor '2'"),
        ([1] * 7, "trust is too long"),
        ("101", "a finite number for each sensor"),
        ({0.5, 1}, "a finite number for each sensor"),
        (0.5, "a finite number for each sensor"),
    ],
)
def test_invalid_trust_fails_run(trust, message):
    (failure,) = run_controller_class(trust=trust).failures
    assert message in failure.message


@pytest.mark.parametrize("command", [{0, 1}, {0: 1, 1: 1}, b"ab", (1, 1, 1), (1, float("inf"))])
def test_invalid_command_fails_run(command):
    (failure,) = run_controller_class(step=lambda self, frame: command).failures
    assert "two finite numbers" in failure.message


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"state": property(lambda self: self.misspelt)}, "AttributeError"),
        ({"trust": property(lambda self: self.misspelt)}, "AttributeError"),
        ({"step": lambda self, frame: (1 / speed for speed in (1, 0))}, "ZeroDivisionError"),
    ],
)
def test_exception_outside_step_call_fails_run(attributes, message):
    (failure,) = run_controller_class(**attributes).failures
    assert message in failure.message
