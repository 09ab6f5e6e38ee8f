"""`firmware drive` with a user's controller that blocks, crashes or keeps a file open."""

import multiprocessing
import os
import signal
import time
from pathlib import Path
from select import select

import pytest

from firmware.__main__ import main
from hal.log import Log
from sonarbench_common import isolation

CONTROLLER_SOURCE = """\
import ctypes, os
from pathlib import Path

class Custom:
    def __init__(self, setup):
        self.output_file = open("notes.txt", "w")

    def step(self, frame):
        self.output_file.write("x")
        if frame.time > 0.29:
            Path("pid.txt").write_text(f"{{os.getpid()}}\\n")
            {statement}
        return 1, 1
"""
C_CALL = "sum(range(10**15))"
ARGUMENTS = ["drive", "--seconds", "0.6", "--controller", "custom.py:Custom"]


@pytest.mark.parametrize(("signal_number", "expected_exit_code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_drive_signal_stops_controller_in_c_call(car, signal_number, expected_exit_code):
    Path("custom.py").write_text(CONTROLLER_SOURCE.format(statement=C_CALL))
    pid_file = Path("pid.txt")
    pid_file.touch()
    process = multiprocessing.get_context("fork").Process(target=main, args=(ARGUMENTS, car))
    process.start()
    while not pid_file.read_text() and process.is_alive():
        time.sleep(0.01)
    pidfd = os.pidfd_open(int(pid_file.read_text()))
    os.kill(process.pid, signal_number)
    has_exited = select([pidfd], [], [], 30)[0]
    if not has_exited:
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    os.close(pidfd)
    process.join(30)
    assert (bool(has_exited), process.exitcode) == (True, expected_exit_code)
    car.wait_for_pwm("enable", (0, 0))


@pytest.mark.parametrize(
    ("statement", "message"), [(C_CALL, "timed out"), ("ctypes.string_at(0)", "SIGSEGV")]
)
def test_drive_logs_controller_failure_in_c_call(car, run_firmware, monkeypatch, statement, message):
    monkeypatch.setattr(isolation, "STEP_TIMEOUT", 1.0)
    Path("custom.py").write_text(CONTROLLER_SOURCE.format(statement=statement))
    status, output = run_firmware(*ARGUMENTS)
    log = Log("drive-1.mcap")
    assert (status, car.is_stopped, len(list(log))) == (1, True, 10)
    assert message in log.result["ended"]
    assert 'custom.py", line 12' in output


def test_drive_times_out_hung_builtin_controller(car, run_firmware, monkeypatch):
    monkeypatch.setattr(isolation, "STEP_TIMEOUT", 0.2)
    monkeypatch.setattr("models.control.parked.Parked.step", lambda *_: time.sleep(30))
    status, output = run_firmware("drive", "--seconds", "0.6", "--controller", "parked")
    assert (status, car.is_stopped) == (1, True)
    assert "timed out: no response within 0.2 s" in output


def test_drive_flushes_controller_files(car, run_firmware):
    Path("custom.py").write_text(CONTROLLER_SOURCE.format(statement="pass"))
    assert run_firmware(*ARGUMENTS)[0] == 0
    assert Path("notes.txt").read_text() == "x" * 20
