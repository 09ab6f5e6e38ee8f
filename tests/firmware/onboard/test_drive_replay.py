from pathlib import Path

from hal.log import Log
from hal.replay import replay
from models.control import ControllerSpec, load_controller
from models.control.loader import seed_generators

CONTROLLER_SOURCE = """
import random

class RandomWalk:
    def __init__(self, setup):
        pass

    def step(self, frame):
        return random.random(), random.random()
"""


def test_drive_seeds_custom_controller_for_replay(run_firmware):
    Path("walk.py").write_text(CONTROLLER_SOURCE)
    assert (
        run_firmware("drive", "--controller", "walk.py:RandomWalk", "--seconds", "1", "--log", "a.mcap")[0]
        == 0
    )
    log = Log("a.mcap")
    assert len({entry.tick.wheels for entry in log}) > 30
    seed_generators(log.header.seed)
    assert replay(log, load_controller(ControllerSpec("walk.py:RandomWalk"), log.header.setup)).matches
