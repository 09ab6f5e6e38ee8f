"""The BARN obstacle courses (Perille, Truong, Xiao and Stone, 2020). See docs/sweeps.md.

python -m benchmarks.barn cylinder_grids.npz [--controller fsm] [--first 100] [--last 199]
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from sim import Episode, Scenario
from sim.campaign.statistics import SuccessRate
from sim.execution import create_executor

RUN_TIMEOUT = 240.0  # the straight path takes 50 s
_CYLINDER_RADIUS, _GRID_PITCH, _GRID_ORIGIN = 0.075, 0.15, (-4.425, 0.075)


def read_grids(path: Path | str) -> np.ndarray:
    """Return each course's cylinder occupancy grid: Booleans, 30 across by 64 along."""
    with np.load(path) as file:
        return file["grids"]


def build_course_scenario(grids: np.ndarray, course_index: int, controller: str = "fsm") -> Scenario:
    """The car has no position sensor, so its goal is the line 10 m ahead, not a point on that line."""
    centres = (np.argwhere(grids[course_index]) * _GRID_PITCH + _GRID_ORIGIN).round(3).tolist()
    data = {
        "seed": course_index,
        "duration": RUN_TIMEOUT,
        "world": {"posts": [{"at": centre, "radius": _CYLINDER_RADIUS} for centre in centres]},
        "car": {"at": [-2.25, 3], "heading": 0},
        "goal": {"heading": 0, "distance": 10},
        "controller": controller,
    }
    return Scenario.from_dict(data, f"barn-{course_index}")


def run_course(grids_path: Path, controller: str, course_index: int) -> tuple[str, float]:
    """Return the run's outcome and end time. The run ends at the first contact."""
    with Episode(build_course_scenario(read_grids(grids_path), course_index, controller)) as episode:
        for record in episode:
            if record.contact:
                return "contact", record.tick.frame.time
        result = episode.result()
    if result.traceback:
        raise RuntimeError(result.traceback)
    return "passed" if result.passed else "timeout", result.sim_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("grids", type=Path, help="cylinder_grids.npz")
    parser.add_argument("--controller", action="append", help="repeat for several (default: thesis and fsm)")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--last", type=int, default=199)
    parser.add_argument("--jobs", type=int, help="default: every core")
    options = parser.parse_args()
    course_indices = range(options.first, options.last + 1)
    with create_executor(options.jobs) as executor:
        for controller in options.controller or ["thesis", "fsm"]:
            outcomes = dict(
                zip(
                    course_indices,
                    executor.map(partial(run_course, options.grids, controller), course_indices),
                    strict=True,
                )
            )
            for group_index in sorted({course_index // 100 for course_index in course_indices}):
                _print_summary(
                    controller,
                    {index: outcome for index, outcome in outcomes.items() if index // 100 == group_index},
                )


def _print_summary(controller: str, outcomes: dict[int, tuple[str, float]]) -> None:
    times = [seconds for outcome, seconds in outcomes.values() if outcome == "passed"]
    print(
        f"{controller}, courses {min(outcomes)} to {max(outcomes)}: {SuccessRate(len(times), len(outcomes))}"
    )
    if times:
        print(f"  median time {median(times):.0f} s; {sum(seconds <= 120 for seconds in times)} within 120 s")
    for failure in ("contact", "timeout"):
        failed = [str(course_index) for course_index, (outcome, _) in outcomes.items() if outcome == failure]
        print(f"  {failure}: {len(failed)}" + (f" ({' '.join(failed)})" if failed else ""))


if __name__ == "__main__":
    main()
