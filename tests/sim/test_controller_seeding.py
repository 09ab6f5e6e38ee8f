"""A custom controller draws the same random numbers for a given seed, in every command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import sim

CONTROLLER = """\
import random, sys
{module_statement}

class Noisy:
    def __init__(self, setup):
        {constructor_statement}

    def step(self, frame):
        self.state = str("torch" in sys.modules)
        return {speed}, 0
"""
TORCH_SPEED = "float(sys.modules['torch'].rand(1))"


def write_scenario(write_file, speed, module_statement="", constructor_statement="pass"):
    write_file("noisy.py", CONTROLLER.format(**locals()))
    return write_file("s.yaml", "duration: 0.3\ncontroller: noisy.py:Noisy\n")


def run_in_new_interpreter(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(sim.__file__).parents[1])}
    command = [sys.executable, "-m", *arguments, "--json"]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def test_torch_seed_is_independent_of_import_time(write_file):
    scenario = write_scenario(write_file, TORCH_SPEED, module_statement="import torch.nn")
    expected = run_in_new_interpreter("sim", "run", scenario, "--log", "run.mcap")["digest"]
    write_scenario(write_file, TORCH_SPEED, constructor_statement="import torch")
    assert run_in_new_interpreter("sim", "replay", "run.mcap", "--controller", "noisy.py:Noisy")["matches"]
    assert run_in_new_interpreter("hil", "run", scenario)["digest"] == expected

    import torch  # noqa: F401

    assert sim.run(scenario).digest == expected
    assert sim.run(sim.load(scenario).changed({"seed": 1})).digest != expected


def test_seeding_does_not_import_torch(write_file):
    assert run_in_new_interpreter("sim", "run", write_scenario(write_file, 1))["states"] == ["False"]


def test_record_seeds_controller(write_file, run_sim):
    scenario = write_scenario(write_file, "print(random.random(), file=open('draws.txt', 'a')) or 1")
    for directory in ("first", "second"):
        assert run_sim("record", scenario, "--runs", 1, "--out", directory).status == 0
    draws = Path("draws.txt").read_text().split()
    assert draws[:10] == draws[10:] != []
