"""Declared states are enforced when the controller runs on the board."""

import os
from functools import partial

import pytest

import sim
from hal.errors import BadInput
from hil.link import Link
from hil.serial_board import SerialBoard

CONTROLLER_SOURCE = """
import os

class Declared:
    states = ("cruise", "wait")

    def __init__(self, setup, board_state="cruise", host_pid=None):
        self.state = "cruise" if os.getppid() == host_pid else board_state

    def step(self, frame):
        return 0, 0

class Undeclared(Declared):
    states = None
"""


@pytest.fixture
def run_on_board(board, make_scenario, tmp_path):
    (tmp_path / "custom.py").write_text(CONTROLLER_SOURCE)

    def run_on_board(class_name, expect, **params):
        controller = {"use": f"custom.py:{class_name}", "params": {"host_pid": os.getpid(), **params}}
        scenario = make_scenario(0.3, tmp_path / "a.yaml", controller=controller, expect=expect)
        return sim.run(scenario, board=partial(SerialBoard, link))

    with Link(board.url) as link:
        yield run_on_board


def test_serial_board_validates_expected_states(run_on_board):
    with pytest.raises(BadInput, match="unknown state 'halted'"):
        run_on_board("Declared", {"never": "halted"})
    with pytest.raises(BadInput, match="declares its states"):
        run_on_board("Undeclared", {"never": "wait"})
    assert run_on_board("Declared", {"never": "wait"}).passed


def test_serial_board_fails_on_undeclared_state(run_on_board):
    (failure,) = run_on_board("Declared", {}, board_state="halted").failures
    assert "undeclared state: `state` is 'halted'" in failure.message
    assert "on the board only" in failure.message
