"""A real Dask scheduler and workers on loopback. Their working directory has none of the client's files."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(start_module, wait_until, tmp_path_factory):
    """Start a scheduler, and return its address and a function that starts a worker."""
    directory = tmp_path_factory.mktemp("cluster")
    info_file = directory / "scheduler.json"
    start_module(
        "distributed.cli.dask_scheduler",
        *LOOPBACK_OPTIONS,
        "--port",
        0,
        "--scheduler-file",
        info_file,
        cwd=directory,
    )
    wait_until(lambda: info_file.exists() and info_file.read_text().endswith("}"))
    address = json.loads(info_file.read_text())["address"]
    worker_arguments = (
        "distributed.cli.dask_worker",
        address,
        *LOOPBACK_OPTIONS,
        "--no-nanny",
        "--local-directory",
        directory,
    )
    return address, lambda thread_count: start_module(
        *worker_arguments, "--nthreads", thread_count, cwd=directory
    )


def test_cluster_matches_local_results_after_worker_kill(
    run_sim, scenario_with_all_inputs, write_file, start_module, read_stored_rows, wait_until, cluster
):
    address, start_worker = cluster
    first_worker = start_worker(1)
    sweep_arguments = ("sweep", scenario_with_all_inputs, "--runs", 40, "--out")
    remote_sweep = start_module(
        "sim", *sweep_arguments, "remote", "--scheduler", address, stdout=subprocess.DEVNULL
    )
    wait_until(lambda: read_stored_rows("remote"))
    first_worker.kill()
    assert len(read_stored_rows("remote")) < 40
    start_worker(2)
    assert remote_sweep.wait(timeout=240) == run_sim(*sweep_arguments, "local").status == 1
    assert read_stored_rows("remote") == read_stored_rows("local")

    write_file("in/helper.py", "import os\nos.abort()\n")
    falsify_process = start_module(
        "sim", "falsify", scenario_with_all_inputs, "--out", "found.yaml", "--scheduler", address
    )
    assert falsify_process.wait(timeout=240) == 1
    assert Path("found.yaml").read_text().startswith("# custom.py:Custom fails controller")


DATA_CONTROLLER = """
import os
from pathlib import Path

class Custom:
    def __init__(self, setup, table):
        optional = Path(__file__).with_name("optional.txt")
        self.left = float(optional.read_text()) if optional.exists() else 0
        self.table = Path(__file__).parent / "../tables" / table
        self.gain = float(Path("gain.txt").read_text())

    def step(self, frame):
        return self.gain * self.left, float(self.table.read_text())

class NeedsEnvironment:
    def __init__(self, setup, table):
        self.speed = float(os.environ["CLIENT_ONLY"])

    def step(self, frame):
        return self.speed, self.speed
"""
DATA_SENSOR = """
from pathlib import Path

class Gauge:
    def simulate_signal(self, world):
        return Path(__file__).with_name("level.txt").read_bytes()

    def decode_signal(self, signal):
        return float(signal)
"""


def test_cluster_sends_and_tracks_opened_files(
    run_sim, write_file, start_module, read_stored_rows, cluster, monkeypatch
):
    address, start_worker = cluster
    start_worker(1)
    write_file("in/custom.py", DATA_CONTROLLER)
    write_file("robot/car.yaml", "sensors: {gauge: gauge.py:Gauge}")
    write_file("robot/gauge.py", DATA_SENSOR)
    for name in ("in/optional.txt", "robot/level.txt", "gain.txt", "tables/a.txt", "tables/b.txt"):
        write_file(name, "0.9")
    write_file(
        "in/s.yaml",
        "duration: 0.3\ncar: {model: ../robot/car.yaml}\ncontroller: custom.py:Custom\n"
        "vary: {controller.params.table: [a.txt, b.txt]}",
    )
    sweep_arguments = ("sweep", "in/s.yaml", "--grid", "--runs", 4, "--out")

    def sweep_on_cluster(*arguments):
        process = start_module(
            "sim", *sweep_arguments, *arguments, "--scheduler", address, stderr=subprocess.PIPE, text=True
        )
        stderr = process.communicate(timeout=240)[1]
        return process.returncode, stderr

    assert sweep_on_cluster("remote")[0] == run_sim(*sweep_arguments, "local").status == 0
    assert read_stored_rows("remote") == read_stored_rows("local")
    write_file("tables/b.txt", "0.8")
    status, stderr = sweep_on_cluster("remote")
    assert (status, "changed: tables/b.txt" in stderr) == (2, True)

    monkeypatch.setenv("CLIENT_ONLY", "1")
    status, stderr = sweep_on_cluster("other", "--controller", "in/custom.py:NeedsEnvironment")
    assert (status, "not on a worker" in stderr, read_stored_rows("other")) == (3, True, [])


@pytest.mark.parametrize(
    ("address", "expected_status"), [("tcp://127.0.0.1:{port}", 3), ("nonsense://127.0.0.1:{port}", 2)]
)
def test_sweep_reports_unreachable_or_invalid_scheduler(
    run_sim, write_wall_scenario, monkeypatch, address, expected_status
):
    monkeypatch.setattr("sim.execution.dask_executor.CONNECT_TIMEOUT", 0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = address.format(port=unlistening_socket.getsockname()[1])
        result = run_sim("sweep", write_wall_scenario(), "--out", "out", "--scheduler", address)
    assert (result.status, address in result.stderr, "Traceback" in result.stderr) == (
        expected_status,
        True,
        False,
    )
