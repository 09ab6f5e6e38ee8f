import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

import sim

BRAKE_CONTROLLER = """
from hal import Wheels

class Brake:
    def __init__(self, setup, gap=0.1):
        self.gap, self.state = gap, "driving"

    def step(self, frame):
        reading = frame.sonars.front.range
        return Wheels(0, 0) if reading is not None and reading < self.gap else Wheels(1, 1)
"""
WALL_SCENARIO = """
duration: 1.5
controller: brake.py:Brake
world:
  walls: [{from: [-1, 0.3], to: [1, 0.3]}]
faults: [{sensor: front, kind: blind}]
"""


@pytest.fixture
def write_wall_scenario(write_file):
    """Return a function that writes a scenario in which the car collides if its front sonar is blind."""
    write_file("brake.py", BRAKE_CONTROLLER)
    return lambda extra_keys="": write_file("wall.yaml", WALL_SCENARIO + extra_keys)


@pytest.fixture
def read_stored_rows():
    """Return a function that reads a sweep directory's complete rows, with `wall_seconds` set to 0."""

    def read_stored_rows(directory):
        results_path = Path(directory, "results.jsonl")
        lines = results_path.read_text().split("\n")[:-1] if results_path.exists() else []
        return [{**json.loads(line), "wall_seconds": 0} for line in lines]

    return read_stored_rows


@pytest.fixture
def start_module():
    """Return a function that starts `python -m ...` in the background. Teardown kills the processes."""
    processes = []

    def start_module(*arguments, **options):
        environment = {**os.environ, "PYTHONPATH": str(Path(sim.__file__).parents[1])}
        processes.append(
            subprocess.Popen([sys.executable, "-m", *map(str, arguments)], env=environment, **options)
        )
        return processes[-1]

    yield start_module
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def wait_until():
    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_until


@pytest.fixture
def scenario_with_all_inputs(write_file):
    """The path of a scenario that names a controller with a local import, weights, a map and a car."""
    write_file("in/helper.py", "SPEED = 1\n")
    write_file(
        "in/custom.py",
        "from helper import SPEED\nclass Custom:\n"
        "    def __init__(self, setup, weights): self.turn = float(weights.read_text())\n"
        "    def step(self, frame): return SPEED, self.turn\n",
    )
    write_file("in/turn.txt", "0.8")
    write_file("in/car.yaml", "radius: 0.12\n")
    write_file("in/maps/room.yaml", "image: room.pgm\nresolution: 0.05\norigin: [-0.4, -0.4, 0]\n")
    Image.new("L", (16, 16), 254).save("in/maps/room.pgm")
    return write_file(
        "in/s.yaml",
        "duration: 1.8\nworld: {map: maps/room.yaml}\ncar: {model: car.yaml}\n"
        "controller: {use: 'custom.py:Custom', params: {weights: turn.txt}}\n"
        "vary:\n  car.heading: {min: 0, max: 90}\n",
    )
