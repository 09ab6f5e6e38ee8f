"""Custom controllers run on the board, and fail there as they do in the simulator."""

import os
from functools import partial

import pytest

import sim
from hal.errors import BadInput, BenchError
from hil.link import Link
from hil.serial_board import SerialBoard

CONTROLLER_SOURCE = """
import os, random, signal, sys, time
import numpy
from pathlib import Path
from hal import Wheels
from helpers.gain import GAIN

steps = 0

class Custom:
    def __init__(self, setup, weights, action="pass", host_pid=0):
        self.speed = float(Path(weights).read_text()) * GAIN
        self.action = action if host_pid not in (os.getpid(), os.getppid()) else "pass"

    def step(self, frame):
        global steps
        steps += 1
        self.state, self.trust = "é" * (steps // 10 * 150), {"front": random.random()}
        self.speed -= numpy.random.random() if steps > 25 else 0
        if steps == 20:
            exec(self.action)
        return Wheels(self.speed, self.speed / steps)
"""


@pytest.fixture
def make_custom_scenario(tmp_path, make_scenario):
    controller_directory = tmp_path / "my é car"
    (controller_directory / "helpers").mkdir(parents=True)
    (controller_directory / "custom.py").write_text(CONTROLLER_SOURCE)
    (controller_directory / "helpers/gain.py").write_text("GAIN = 2")
    (controller_directory / "speed.txt").write_text("0.3")

    def make_custom_scenario(**params):
        controller = {"use": "custom.py:Custom", "params": {"weights": "speed.txt", **params}}
        return make_scenario(1, controller_directory / "a.yaml", controller=controller)

    make_custom_scenario.directory = controller_directory
    return make_custom_scenario


def test_board_uses_current_weights_and_resets_state_between_runs(board, make_custom_scenario):
    digests = []
    with Link(board.url) as link:
        for speed in ("0.3", "0.3", "0.4"):
            (make_custom_scenario.directory / "speed.txt").write_text(speed)
            result = sim.run(make_custom_scenario(), board=partial(SerialBoard, link))
            assert result.passed
            assert result.digest == sim.run(make_custom_scenario()).digest
            assert link.health()["board_errors"] == 0
            digests.append(result.digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "action",
    ["1 / 0", "sys.exit(0)", "os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)", "self.speed = 1e999"],
)
def test_controller_failure_matches_simulation_and_board_recovers(board, make_custom_scenario, action):
    with Link(board.url) as link:
        simulation_result = sim.run(make_custom_scenario(action=action))
        bench_result = sim.run(make_custom_scenario(action=action), board=lambda: SerialBoard(link))
        assert not bench_result.passed
        assert (bench_result.checks, bench_result.traceback) == (
            simulation_result.checks,
            simulation_result.traceback,
        )
        assert sim.run(make_custom_scenario(), board=lambda: SerialBoard(link)).passed


def test_controller_timeout_fails_only_current_run(board, make_custom_scenario, run_json_command):
    for name, action in [("a", "while True: pass"), ("b", "print('hello')")]:
        params = {"weights": "speed.txt", "action": action.replace("pass", "time.sleep(1)")}
        (make_custom_scenario.directory / f"{name}.yaml").write_text(
            str({"duration": 1, "controller": {"use": "custom.py:Custom", "params": params}})
        )
    status, (hung_result, next_result), _ = run_json_command(
        "hil", "run", make_custom_scenario.directory, "--port", board.url
    )
    assert (status, next_result["passed"], hung_result["board"]) == (1, True, "virtual")
    assert "timed out" in hung_result["checks"][0]["message"]


@pytest.mark.parametrize(
    ("action", "expected_message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("os._exit(7)", "exited with status 7"),
        ("time.sleep(60)", "timed out"),
    ],
)
def test_board_only_controller_failure_fails_run(board, make_custom_scenario, action, expected_message):
    result = sim.run(
        make_custom_scenario(action=action, host_pid=os.getpid()), board=partial(SerialBoard, board.url)
    )
    (check,) = result.failures
    assert expected_message in check.message
    assert "on the board only" in check.message


def test_parity_failure_reports_command(board, make_custom_scenario):
    scenario = make_custom_scenario(action="self.speed = 0.5", host_pid=os.getpid())
    (check,) = sim.run(scenario, board=partial(SerialBoard, board.url)).failures
    assert check.message == (
        "first at tick 19 (0.57 s): the command is (0.5, 0.025) on the board, "
        "and (0.6, 0.03) in the simulation"
    )


def test_unknown_parameter_is_bad_input(board, make_custom_scenario):
    with pytest.raises(BadInput, match="unknown parameter 'acton'"):
        sim.run(make_custom_scenario(acton="pass"), board=partial(SerialBoard, board.url))


def test_controller_files_are_uploaded_without_shared_filesystem(
    start_python, make_custom_scenario, make_proxy
):
    """Runs `firmware agent` on a serial port with the host's paths unreadable, as on a BeagleBone."""
    program = f"""
import pathlib, sys
from firmware.__main__ import main
from hil.virtual.beaglebone.emulated import EmulatedMachine

read_bytes = pathlib.Path.read_bytes
host_directory = pathlib.Path({str(make_custom_scenario.directory)!r})
pathlib.Path.read_bytes = lambda path: read_bytes(
    path / "missing" if path.is_relative_to(host_directory) else path
)
machine = EmulatedMachine(pathlib.Path("root").absolute())
machine.sleep(0.001)
machine.kind = "real"
main(["agent", "--port", sys.argv[1]], machine)
"""
    master_descriptor, slave_descriptor = os.openpty()
    agent = start_python("-c", program, os.ttyname(slave_descriptor))
    assert "listening" in agent.stderr.readline()
    result = sim.run(
        make_custom_scenario(), board=partial(SerialBoard, make_proxy(board_descriptor=master_descriptor).url)
    )
    assert (result.passed, result.board, result.digest) == (
        True,
        "real",
        sim.run(make_custom_scenario()).digest,
    )
    assert set(result.details["hashes"]["controller"]) == {"custom.py", "gain.py", "speed.txt"}
    agent.terminate()
    assert agent.wait(20) == 3
    os.close(slave_descriptor)


def test_tcp_board_binds_loopback_and_rejects_code_by_default(
    start_python, make_custom_scenario, make_scenario
):
    server = start_python("-m", "hil", "board", "--tcp", 0)
    pty_path, url = server.stdout.readline().strip(), server.stdout.readline().strip()
    assert url.startswith("socket://127.0.0.1:")
    for port in (url, pty_path):
        assert (
            sim.run(make_scenario(2), board=partial(SerialBoard, port)).digest
            == sim.run(make_scenario(2)).digest
        )
    with pytest.raises(BenchError, match="--accept-code"):
        sim.run(make_custom_scenario(), board=partial(SerialBoard, url))
    with Link(url) as first_link:
        with pytest.raises(BenchError, match="another run or program is using"):
            Link(url)
        assert first_link.health()["board_errors"] == 0
    server.terminate()
    assert server.wait(20) == 3
