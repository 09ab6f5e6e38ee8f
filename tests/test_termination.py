"""A terminated command leaves no controller process, and after SIGTERM or SIGHUP no temporary file."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from select import select

import pytest
from distributed import LocalCluster

import sim
from sim.outputs.log import open_log

ROOT = Path(__file__).parents[1]
TIMEOUT = 120
CONTROLLER = """\
import os, subprocess, time

class Blocking:
    def __init__(self, setup):
        pass

    def step(self, frame):
        if frame.time > 0.1:
            child = subprocess.Popen(["sleep", "600"])
            with open(os.environ["PID_FILE"], "a") as file:
                print(os.getpid(), child.pid, file=file)
            {statement}
        return 1, 1
"""
STATEMENTS = {"spin": "while True: pass", "sleep": "time.sleep(600)", "c_call": "sum(range(10**15))"}
COMMANDS = {
    "run": "sim run s.yaml --log out/a.mcap --trace out/a.csv --report out/a.html --junit out/a.xml",
    "jobs": "sim run s.yaml t.yaml --jobs 2 --log out --report out/a.html",
    "sweep": "sim sweep s.yaml --jobs 2 --out out",
    "falsify": "sim falsify s.yaml --jobs 2 --out found.yaml",
    "record": "sim record s.yaml --jobs 2 --out out",
    "replay": "sim replay parked.mcap --controller blocking.py:Blocking",
    "hil_run": "hil run s.yaml",
    "hil_regress": "hil regress s.yaml -k s.yaml",
}


@pytest.fixture
def start_command(tmp_path, monkeypatch):
    """Return a command's process and the pidfds of its controller and grandchild, once that blocks."""
    monkeypatch.chdir(tmp_path)
    processes, pidfds, pid_file = [], [], tmp_path / "pids.txt"

    def start_command(command, statement, prefix=()):
        Path("blocking.py").write_text(CONTROLLER.format(statement=statement))
        scenario = "{duration: 1, controller: 'blocking.py:Blocking', vary: {car.heading: {min: 0, max: 9}}}"
        for name in ("s.yaml", "t.yaml"):
            Path(name).write_text(scenario)
        sim.run(
            sim.load("s.yaml").driven_by("parked"), [lambda episode: open_log(Path("parked.mcap"), episode)]
        )
        Path("tmp").mkdir()
        pid_file.touch()
        variables = {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path / "tmp"), "PID_FILE": str(pid_file)}
        arguments = [*prefix, sys.executable, "-m", *command.split()]
        process = subprocess.Popen(arguments, env=os.environ | variables, start_new_session=True)
        processes.append(process)
        deadline = time.monotonic() + TIMEOUT
        while not pid_file.read_text().endswith("\n"):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        pidfds.extend(os.pidfd_open(int(pid)) for pid in pid_file.read_text().split())
        return process, pidfds

    yield start_command
    for process in processes:
        process.kill()
        process.wait()
    for pidfd in pidfds:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        os.close(pidfd)


def have_exited(pidfds, timeout=30):
    return all(select([pidfd], [], [], timeout)[0] for pidfd in pidfds)


def find_temporary_files():
    paths = [*Path("tmp").iterdir(), *Path().rglob(".*"), *Path().rglob("*.partial*")]
    return [path for path in paths if path.name != ".lock"]  # a permanent part of a sweep directory


@pytest.mark.parametrize("command", COMMANDS)
def test_sigterm_stops_controller_and_removes_temporary_files(start_command, command):
    process, pidfds = start_command(COMMANDS[command], STATEMENTS["c_call" if command == "jobs" else "spin"])
    process.terminate()
    assert process.wait(TIMEOUT) == 3
    assert have_exited(pidfds)
    assert find_temporary_files() == []


@pytest.mark.parametrize(
    ("command", "statement"),
    [("run", "sleep"), ("run", "c_call"), ("jobs", "c_call"), ("sweep", "spin"), ("hil_run", "c_call")],
)
def test_sigkill_stops_controller(start_command, command, statement):
    process, pidfds = start_command(COMMANDS[command], STATEMENTS[statement])
    process.kill()
    assert have_exited(pidfds)


def test_repeated_sighup_to_group_does_not_interrupt_cleanup(start_command):
    process, pidfds = start_command(COMMANDS["jobs"], STATEMENTS["c_call"])
    for _ in range(5):
        os.killpg(process.pid, signal.SIGHUP)
        time.sleep(0.02)
    assert process.wait(TIMEOUT) == 3
    assert have_exited(pidfds)
    assert find_temporary_files() == []


def test_sighup_is_ignored_under_nohup(start_command):
    process, _ = start_command("sim run s.yaml", "time.sleep(0.02)", prefix=["nohup"])
    os.killpg(process.pid, signal.SIGHUP)
    assert process.wait(TIMEOUT) == 0


def test_sigkill_of_client_stops_controller_on_dask_worker(start_command, tmp_path, monkeypatch):
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pids.txt"))
    options = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0, "processes": False}
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options, **addresses) as cluster:
        command = f"sim sweep s.yaml --set duration=600 --out out --scheduler {cluster.scheduler_address}"
        process, pidfds = start_command(command, "time.sleep(2)")
        process.kill()
        assert have_exited(pidfds)
