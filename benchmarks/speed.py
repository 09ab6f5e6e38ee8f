"""The simulator beside IR-SIM, on the same courses and along the same paths. Needs the `benchmarks` extra.

    python -m benchmarks.speed [--seed N] [--courses N]

IR-SIM has its fastest set-up: headless, one five-beam lidar without noise, and no controller, since it
replays the simulated car's speeds. Both sides' times include building the world.
"""

import argparse
import json
import math
import tempfile
from contextlib import chdir
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import sim
from benchmarks.courses import build_course_scenario
from benchmarks.irsim_run import replay_actions
from benchmarks.measure import build_command, measure_usage
from hal import TICK, trig
from sim.scenario import EXAMPLES_DIRECTORY
from sim.scenario.world import Box, Post, Wall
from sim.world.shapes import get_bounding_rectangle
from sim.world.surfaces import MAX_RANGE
from sonarbench_common.yaml import to_yaml

REPEAT_COUNT = 3


def _convert_obstacle_to_irsim(obstacle: Wall | Box | Post) -> dict[str, Any]:
    if isinstance(obstacle, Post):
        return {"shape": {"name": "circle", "radius": obstacle.radius}, "state": [*obstacle.at, 0]}
    x, y, half_width, half_length, heading = get_bounding_rectangle(obstacle)
    shape = {"name": "rectangle", "length": 2 * half_length, "width": 2 * half_width}
    return {"shape": shape, "state": [x, y, math.radians(90 - heading)]}


def write_irsim_inputs(scenario: sim.Scenario) -> tuple[int, tuple[float, float]]:
    """Write world.yaml and actions.json. Return the tick count and the car's final position."""
    with sim.Episode(scenario) as episode:
        poses = [record.pose for record in episode] + [episode.world.pose]
    actions = []
    for (x, y, heading), (next_x, next_y, next_heading) in pairwise(poses):
        forward_distance = (next_x - x) * trig.sin(heading) + (next_y - y) * trig.cos(heading)
        actions.append((forward_distance / TICK, -math.radians(trig.wrap(next_heading - heading)) / TICK))
    robot = {
        "kinematics": {"name": "diff"},
        "shape": {"name": "circle", "radius": scenario.car.model.radius},
        "state": [*scenario.car.at, math.radians(90 - scenario.car.heading)],
        "goal": [1000, 1000, 0],
        "vel_min": [-10, -10],
        "vel_max": [10, 10],
        "sensors": [{"name": "lidar2d", "number": 5, "angle_range": math.pi, "range_max": MAX_RANGE}],
    }
    world = {
        "width": 20,
        "height": 20,
        "offset": [-10, -5],
        "step_time": TICK,
        "collision_mode": "unobstructed",
    }
    obstacles = [_convert_obstacle_to_irsim(item) for item in scenario.world.obstacles]
    Path("world.yaml").write_text(to_yaml({"world": world, "robot": [robot], "obstacle": obstacles}))
    Path("actions.json").write_text(json.dumps(actions))
    return len(actions), poses[-1][:2]


def compare_runs(controller: str, seeds: range) -> None:
    ticks, sonarbench_costs, irsim_costs = 0, [], []
    for seed in seeds:
        scenario = build_course_scenario(seed, controller)
        count, end = write_irsim_inputs(scenario)
        replay = partial(replay_actions, "world.yaml", "actions.json")
        if math.dist(replay(), end) > 0.3:
            raise RuntimeError(f"IR-SIM's robot left the car's path on course {seed}")
        # Alternate the two, so that both run under the same machine load.
        measurements = [
            (measure_usage(partial(sim.run, scenario)), measure_usage(replay)) for _ in range(REPEAT_COUNT)
        ]
        ticks += count
        sonarbench_costs.append(min(usage.cpu_seconds for usage, _ in measurements))
        irsim_costs.append(min(usage.cpu_seconds for _, usage in measurements))
    ratios = [
        irsim_cost / sonarbench_cost
        for sonarbench_cost, irsim_cost in zip(sonarbench_costs, irsim_costs, strict=True)
    ]
    print(
        f"{controller}: {sum(sonarbench_costs) / ticks * 1e6:.0f} µs a tick, "
        f"IR-SIM {sum(irsim_costs) / ticks * 1e6:.0f}: "
        f"{sum(irsim_costs) / sum(sonarbench_costs):.1f} times as fast (by course {min(ratios):.1f} "
        f"to {max(ratios):.1f})"
    )


def compare_processes() -> None:
    wall = EXAMPLES_DIRECTORY / "wall.yaml"
    write_irsim_inputs(sim.load(wall))
    commands = (
        build_command("sim", "run", wall),
        build_command("benchmarks.irsim_run", "world.yaml", "actions.json", allowed_statuses=(0,)),
    )
    measurements = [[measure_usage(item) for item in commands] for _ in range(REPEAT_COUNT)]
    for field, unit in (("cpu_seconds", "s of CPU"), ("wall_seconds", "s"), ("peak_mb", "MB")):
        sonarbench_costs, irsim_costs = (
            median(getattr(usage, field) for usage in side) for side in zip(*measurements, strict=True)
        )
        print(f"the whole process on wall.yaml: {sonarbench_costs:.2f} {unit}, IR-SIM {irsim_costs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--seed", type=int, default=9000, help="the first course's")
    parser.add_argument("--courses", type=int, default=6)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for controller in ("thesis", "fsm"):
            compare_runs(controller, range(options.seed, options.seed + options.courses))
        compare_processes()


if __name__ == "__main__":
    main()
