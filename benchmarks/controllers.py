"""How often a controller reaches its goal without contact, in each kind of world. See docs/controllers.md.

python -m benchmarks.controllers [--row traps] [--worlds 200] [--map MAP.yaml ...] [--final]
python -m benchmarks.controllers --row traps --export SEED FILE.yaml
"""

import argparse
from collections.abc import Sequence
from functools import partial
from math import dist
from pathlib import Path
from statistics import median

from benchmarks.worlds import ROOMS_ROW, ROWS, build_scenario_data
from sim import Episode, Scenario
from sim.campaign.statistics import SuccessRate
from sim.execution import create_executor
from sim.scenario.export import validate_scenario_output_path, write_scenario
from sim.scenario.scenario_data import normalize_scenario_data
from sonarbench_common.exit_status import run_command

FIRST_UNTUNED_SEED = 100_000  # controllers are developed on seeds below this
_SEEDS_PER_ROW = 1000  # so that the rows have different worlds


def run_case(row: str, controller: str, map_paths: Sequence[Path], seed: int) -> tuple[str, float]:
    data = build_scenario_data(row, seed, controller, map_paths)
    return run_until_contact(Scenario.from_dict(data, f"{row}-{seed}"))


def run_until_contact(scenario: Scenario) -> tuple[str, float]:
    """Run to the first contact; return the outcome, and the time as a multiple of the straight run's."""
    with Episode(scenario) as episode:
        if any(record.contact for record in episode):
            return "contact", 0.0
        result = episode.result()
    if result.traceback:
        raise RuntimeError(f"{scenario.name}: {result.traceback}")
    goal, car = scenario.goal, scenario.car
    straight_time = (goal.distance or dist(car.at, goal.waypoints[-1])) / car.model.speed
    return "passed" if result.passed else "timeout", result.sim_seconds / straight_time


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--controller", action="append", help="repeat for several (default: fsm)")
    parser.add_argument("--row", action="append", choices=ROWS, help="repeat for several (default: all)")
    parser.add_argument("--worlds", type=int, default=200, help="in each row (default: 200)")
    parser.add_argument(
        "--map", nargs="+", action="extend", type=Path, default=[], help=f"ROS maps, for the row {ROOMS_ROW}"
    )
    seeds = parser.add_mutually_exclusive_group()
    seeds.add_argument(
        "--final", action="store_true", help="use the held-out seeds, not the development seeds"
    )
    seeds.add_argument("--first", type=int, metavar="SEED", help="the first seed of every row")
    seeds.add_argument("--export", nargs=2, metavar=("SEED", "FILE.yaml"), help="write one world of --row")
    parser.add_argument("--jobs", type=int, help="default: every core")
    options = parser.parse_args()
    if options.worlds < 1:
        parser.error("--worlds must be at least 1")
    if ROOMS_ROW in (options.row or ()) and not options.map:
        parser.error(f"the row {ROOMS_ROW} needs --map")
    if options.export and (len(options.row or ()) != 1 or not options.export[0].isdecimal()):
        parser.error("--export needs an integer seed and exactly one --row")
    options.controller = options.controller or ["fsm"]
    return options


def _export_world(options: argparse.Namespace) -> None:
    (row,), seed, path = options.row, int(options.export[0]), Path(options.export[1])
    validate_scenario_output_path(path, options.map)
    data = normalize_scenario_data(build_scenario_data(row, seed, options.controller[0], options.map))
    write_scenario(path, data, Path(), [f"World {seed} of the row {row} in benchmarks.controllers"])


def _measure_rows(options: argparse.Namespace) -> None:
    with create_executor(options.jobs) as executor:
        for controller in options.controller:
            for row in options.row or ROWS:
                if row == ROOMS_ROW and not options.map:
                    print(f"{controller}, {row}: not measured without --map")
                    continue
                if row == "three_sonars_car" and controller != "fsm" and not options.row:
                    continue  # the other built-in controllers need a compass
                default_seed = FIRST_UNTUNED_SEED * options.final + _SEEDS_PER_ROW * ROWS.index(row)
                first_seed = default_seed if options.first is None else options.first
                seeds = range(first_seed, first_seed + options.worlds)
                outcomes = executor.map(partial(run_case, row, controller, options.map), seeds)
                title = f"{controller}, {row}, seeds {seeds[0]} to {seeds[-1]}"
                print_summary(title, dict(zip(seeds, outcomes, strict=True)))


def print_summary(title: str, outcomes: dict[int, tuple[str, float]]) -> None:
    times = [time for outcome, time in outcomes.values() if outcome == "passed"]
    time_summary = f", in a median {median(times):.2f} times the straight run" if times else ""
    print(f"{title}: {SuccessRate(len(times), len(outcomes))}{time_summary}")
    for failure in ("contact", "timeout"):
        seeds = [str(seed) for seed, (outcome, _) in outcomes.items() if outcome == failure]
        seed_list = f"; seeds {' '.join(seeds)}" if seeds else ""
        print(f"  {failure}: {SuccessRate(len(seeds), len(outcomes))}{seed_list}", flush=True)


def main() -> int:
    options = _parse_arguments()
    (_export_world if options.export else _measure_rows)(options)
    return 0


if __name__ == "__main__":
    run_command(main)
