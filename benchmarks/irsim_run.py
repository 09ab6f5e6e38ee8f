"""IR-SIM's side of `benchmarks.speed`. It doesn't import sonarbench, so its whole process can be timed.

python -m benchmarks.irsim_run WORLD.yaml ACTIONS.json
"""

import json
import sys
from pathlib import Path

import irsim
import numpy as np


def replay_actions(world_path: str, actions_path: str) -> tuple[float, float]:
    """Build the world, scan and step for each action, and return the robot's final position."""
    env = irsim.make(world_path, headless=True, log_level="CRITICAL")
    for obstacle in env.obstacle_list:
        obstacle.set_goal(None)  # otherwise each step tests its arrival
    lidar = env.robot.lidar
    for action in np.array(json.loads(Path(actions_path).read_text())).reshape(-1, 2, 1):
        lidar.range_data.tolist()
        env.step(action)
    x, y, _ = env.robot.state.ravel()
    return x, y


if __name__ == "__main__":
    replay_actions(*sys.argv[1:])
