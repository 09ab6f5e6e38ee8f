"""The CPU time of each of argate's steps, beside fsm's, with two faulty sonars.

python -m benchmarks.argate.step
"""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.argate.table import build_scenario
from benchmarks.controllers import FIRST_UNTUNED_SEED
from hal import Pilot
from models.control import load_controller
from sim import Episode, Scenario

_WORLD_COUNT, _REPEAT_COUNT = 5, 3


def measure_step_times_us(scenario: Scenario) -> np.ndarray:
    """Return each step's minimum CPU time over `_REPEAT_COUNT` replays."""
    with Episode(scenario) as episode:
        recorded_signals = [record.signals for record in episode]

    def iter_step_times_us() -> Iterator[float]:
        pilot = Pilot(scenario.car.model, load_controller(scenario.controller_spec, scenario.setup))
        for signals in recorded_signals:
            start_time = time.thread_time_ns()
            pilot.step(signals)
            yield (time.thread_time_ns() - start_time) / 1000

    return np.min([list(iter_step_times_us()) for _ in range(_REPEAT_COUNT)], axis=0)


def print_step_times(title: str, scenarios: list[Scenario]) -> None:
    times = np.concatenate([measure_step_times_us(scenario) for scenario in scenarios])
    print(
        f"{title}, {len(times):,} steps with their decoding: mean {times.mean():.0f} µs, "
        f"99th percentile {np.percentile(times, 99):.0f} µs, maximum {times.max():.0f} µs"
    )


def main() -> None:
    for controller in ("fsm", "argate"):
        seeds = range(FIRST_UNTUNED_SEED, FIRST_UNTUNED_SEED + _WORLD_COUNT)
        scenarios = [build_scenario("two_sonars", controller, seed) for seed in seeds]
        print_step_times(controller, scenarios)


if __name__ == "__main__":
    main()
