"""`sim run` reports a run that didn't complete in its exit status, its JSON and its JUnit file."""

from xml.etree import ElementTree

import pytest

import sim

CONTROLLER = """
class Custom:
    def __init__(self, setup): pass
    def step(self, frame): return 0, 0
"""


@pytest.mark.parametrize("controller", ["parked", "custom.py:Custom"])
def test_run_exits_3_on_internal_error(run_sim, write_file, monkeypatch, controller):
    write_file("custom.py", CONTROLLER)
    monkeypatch.setattr("sim.world.physics.PhysicsWorld.advance_tick", lambda self: 1 / 0)
    completed = run_sim(
        "run", write_file("a.yaml", f"controller: {controller}"), "--json", "--junit", "a.xml"
    )
    assert (completed.status, completed.runs) == (3, [])
    assert "ZeroDivisionError" in ElementTree.parse("a.xml").find(".//error").get("message")


def test_run_exits_1_on_untested_check(run_sim, write_file):
    write_file("a.yaml", "duration: 0.1\nexpect: {during: {start: 5, collisions: 0}}")
    completed = run_sim("run", "a.yaml", "--json", "--junit", "a.xml")
    assert (completed.status, completed.runs[0]["passed"]) == (1, False)
    assert "never opened" in ElementTree.parse("a.xml").find(".//failure").get("message")


def test_run_fails_on_load_timeout(write_file, monkeypatch):
    monkeypatch.setattr("sonarbench_common.isolation.LOAD_TIMEOUT", 0.2)
    write_file("custom.py", "import time; time.sleep(60)" + CONTROLLER)
    (failure,) = sim.run(write_file("a.yaml", "controller: custom.py:Custom")).failures
    assert "timed out" in failure.message
