import os
import signal
import time
from itertools import count, islice
from pathlib import Path

import pytest
from junitparser import JUnitXml

from hal.errors import BadInput
from sim.execution import WorkerLostError, create_executor

WORKER_KILLER = """\
import os, signal, time

class Killer:
    def __init__(self, setup):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)  # Otherwise this short run could finish before the worker dies.

    def step(self, frame):
        return 0, 0
"""


def square_or_fail(item):
    if item == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if item == "raise":
        raise BadInput("bad item", "items.txt", 3)
    time.sleep(0.05 * (item == 0))
    return item * item


@pytest.mark.parametrize("job_count", [1, 3])
@pytest.mark.parametrize("eager", [True, False])
def test_map_keeps_order_of_infinite_input(job_count, eager):
    with create_executor(job_count) as executor:
        assert list(islice(executor.map(square_or_fail, count(), eager), 200)) == [n * n for n in range(200)]


@pytest.mark.parametrize("job_count", [1, 2])
def test_map_raises_task_error(job_count):
    with create_executor(job_count) as executor, pytest.raises(BadInput, match=r"items\.txt:3: bad item"):
        list(executor.map(square_or_fail, [1, "raise"]))


def test_map_transfers_items_larger_than_pipe_buffer():
    items = [bytes([index]) * 2_000_000 for index in range(6)]
    with create_executor(2) as executor:
        assert list(executor.map(bytes, items)) == items


def test_map_replaces_killed_workers():
    with create_executor(2) as executor:
        values = executor.map(square_or_fail, ["kill", "kill", 2, "kill", 3], on_worker_lost=lambda *_: None)
        assert list(values) == [None, None, 4, None, 9]
        with pytest.raises(WorkerLostError, match="killed by SIGKILL"):
            list(executor.map(square_or_fail, ["kill"]))


def test_run_reports_killed_worker_and_writes_junit(run_sim, write_file):
    write_file("killer.py", WORKER_KILLER)
    for name in "abc":
        write_file(f"suite/{name}.yaml", "{controller: parked, duration: 0.1}")
    arguments = ("run", "suite", "--jobs", 2, "--junit", "junit.xml", "--trace", "traces")
    assert run_sim(*arguments).status == 0
    write_file("suite/a.yaml", "{controller: '../killer.py:Killer', duration: 0.1}")
    completed = run_sim(*arguments)
    (line,) = completed.stderr.splitlines()
    assert (completed.status, "suite/a.yaml: a worker process was killed by SIGKILL" in line) == (3, True)
    passed_flags = [case.is_passed for suite in JUnitXml.fromfile("junit.xml") for case in suite]
    assert passed_flags == [False, True, True]
    assert sorted(path.name for path in Path("traces").iterdir()) == ["b.csv", "c.csv"]


def test_sweep_reports_killed_worker(run_sim, write_file):
    write_file("killer.py", WORKER_KILLER)
    write_file("s.yaml", "{controller: 'killer.py:Killer', duration: 0.1}")
    completed = run_sim("sweep", "s.yaml", "--runs", 4, "--jobs", 2, "--out", "out")
    assert (completed.status, "Traceback" in completed.stderr) == (3, False)
    assert completed.stderr.count("a worker process was killed by SIGKILL") == 1
