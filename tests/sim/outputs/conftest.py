import pytest

_CONTROLLER = """
import os, signal

class Custom:
    def __init__(self, setup, speed=1, failure=None, failure_tick=50, state="cruise"):
        self.speed, self.failure, self.failure_tick, self.state = speed, failure, failure_tick, state

    def step(self, frame):
        tick = round(frame.time / 0.03)
        print("controller output")
        self.trust = {"front": 0.25 if 1 <= frame.time < 2 else 1}
        if tick == self.failure_tick and self.failure == "raise":
            raise ValueError("<img src=x> lost")
        if tick == self.failure_tick and self.failure == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return self.speed if tick >= self.failure_tick else 1, 1
"""


@pytest.fixture
def write_custom_scenario(write_file):
    """Write a 3 s scenario for a custom controller with `params`, and return its file name."""
    write_file("custom.py", _CONTROLLER)

    def write_custom_scenario(params="", name="run.yaml", extra_yaml=""):
        controller = f"{{use: 'custom.py:Custom', params: {{{params}}}}}"
        return write_file(name, f"duration: 3\ncontroller: {controller}\n{extra_yaml}")

    return write_custom_scenario
