"""The CPU time of each of fsm's steps, in clutter and on large maps. See docs/controllers.md.

python -m benchmarks.fsm_step [MAP.yaml ...]
"""

import argparse
from pathlib import Path

from benchmarks.argate.step import print_step_times
from benchmarks.worlds import ROOMS_ROW, build_scenario_data
from sim import Scenario


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", nargs="*", type=Path, help="ROS maps, each of which gives one world")
    map_paths = parser.parse_args().maps
    for row, world_count in (("clutter", 2), ("rectangular_car", 1), (ROOMS_ROW, len(map_paths))):
        scenarios = [
            Scenario.from_dict(build_scenario_data(row, seed, "fsm", map_paths))
            for seed in range(world_count)
        ]
        if scenarios:
            print_step_times(row, scenarios)


if __name__ == "__main__":
    main()
