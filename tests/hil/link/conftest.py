import json
import os
import subprocess
import sys
import threading
import tty
from contextlib import suppress
from pathlib import Path
from select import select

import pytest

from hil.virtual import virtual_board
from sim import Scenario

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def board():
    with virtual_board() as started_board:
        yield started_board


@pytest.fixture
def make_scenario():
    """Build a scenario with a wall ahead and an intermittent fault of the left sonar."""

    def make_scenario(duration=12, name="scenario", **overrides):
        world = {"walls": [{"from": [-1, 0.8], "to": [1, 0.8]}]}
        faults = [{"sensor": "left", "kind": "intermittent"}]
        return Scenario.from_dict({"duration": duration, "world": world, "faults": faults, **overrides}, name)

    return make_scenario


@pytest.fixture
def start_python(tmp_path):
    """Start Python with `arguments` in `tmp_path`, and terminate it at teardown."""
    processes = []

    def start_python(*arguments, **options):
        options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "cwd": tmp_path, "text": True} | options
        run_json_command = [sys.executable, *map(str, arguments)]
        processes.append(
            subprocess.Popen(run_json_command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        )
        return processes[-1]

    yield start_python
    for process in processes:
        with process:
            process.terminate()


@pytest.fixture
def run_json_command(start_python):
    """Run a command with --json, and return its exit status, parsed JSON lines and stderr."""

    def run_json_command(package, *arguments):
        process = start_python("-m", package, *arguments, "--json")
        stdout, stderr = process.communicate(timeout=400)
        return process.returncode, [json.loads(line) for line in stdout.splitlines()], stderr

    return run_json_command


class SerialProxy:
    """Forwards bytes between a new pseudo-terminal and a board, through a filter in each direction."""

    def __init__(self, board_descriptor, to_board=lambda data: [data], to_host=lambda data: [data]):
        self.to_board, self.to_host = to_board, to_host
        self._master_descriptor, self._slave_descriptor = os.openpty()
        tty.setraw(self._slave_descriptor)
        self.url = os.ttyname(self._slave_descriptor)
        self._board_descriptor = board_descriptor
        self._disconnected = threading.Event()
        self._thread = threading.Thread(target=self._forward_bytes, daemon=True)
        self._thread.start()

    def disconnect(self):
        self._disconnected.set()

    def close(self):
        self.disconnect()
        self._thread.join()
        os.close(self._slave_descriptor)

    def _forward_bytes(self):
        with suppress(OSError):
            while not self._disconnected.is_set():
                for source in select([self._master_descriptor, self._board_descriptor], [], [], 0.02)[0]:
                    data = os.read(source, 4096)
                    filter_bytes, destination = (
                        (self.to_board, self._board_descriptor)
                        if source == self._master_descriptor
                        else (self.to_host, self._master_descriptor)
                    )
                    for chunk in filter_bytes(data):
                        os.write(destination, chunk)
        os.close(self._master_descriptor)
        os.close(self._board_descriptor)


@pytest.fixture
def make_proxy(board):
    proxies = []

    def make_proxy(*arguments, board_descriptor=None, **options):
        proxies.append(
            SerialProxy(
                board_descriptor or os.open(board.url, os.O_RDWR | os.O_NOCTTY), *arguments, **options
            )
        )
        return proxies[-1]

    yield make_proxy
    for proxy in proxies:
        proxy.close()
