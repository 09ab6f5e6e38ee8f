"""What variation does to a drive without sensors, and what it costs. See docs/variation.md.

python -m benchmarks.variation [--seeds 100]
"""

import argparse
import time
from statistics import median

import sim
from hal import Frame, Setup, Wheels
from sim.campaign.statistics import SuccessRate

_OPEN_LOOP_DATA = {"duration": 32, "goal": {"at": [0, 4], "within": 0.1}}
# Every car takes about the same path here, so that the runs differ only in the variation's own cost.
_CORRIDOR_DATA = {
    "duration": 20,
    "controller": "thesis",
    "world": {"walls": [{"from": [x, -1], "to": [x, 6], "material": "rough"} for x in (-1, 1)]},
}
_PRESETS = ("none", "typical")
_FIRST_SEED = 1000
_TIMING_ROUNDS = 15


class OpenLoop:
    def __init__(self, setup: Setup) -> None:
        pass

    def step(self, frame: Frame) -> Wheels:
        return Wheels(1, 1)


def measure_open_loop_rate(preset: str, seed_count: int) -> SuccessRate:
    arrival_count = 0
    for seed in range(_FIRST_SEED, _FIRST_SEED + seed_count):
        scenario = sim.Scenario.from_dict({**_OPEN_LOOP_DATA, "variation": preset, "seed": seed})
        with sim.Episode(scenario, sim.LocalBoard(OpenLoop)) as episode:
            arrival_count += episode.result().reached_goal
    return SuccessRate(arrival_count, seed_count)


def measure_cpu_time(scenario: sim.Scenario) -> float:
    start_time = time.process_time()
    sim.run(scenario)
    return time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=100)
    seed_count = parser.parse_args().seeds
    scenarios = [sim.Scenario.from_dict({**_CORRIDOR_DATA, "variation": name}) for name in _PRESETS]
    rounds = [list(map(measure_cpu_time, scenarios)) for _ in range(_TIMING_ROUNDS)]
    ratio = median(typical_time / nominal_time for nominal_time, typical_time in rounds)
    print(f"a run under typical takes {ratio:.2f} times the CPU time of one under none", flush=True)
    for preset in _PRESETS:
        print(
            f"{preset}: the open-loop drive arrives in {measure_open_loop_rate(preset, seed_count)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
