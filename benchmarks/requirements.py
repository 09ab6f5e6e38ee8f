"""The cost that ten requirements add to a tick. See docs/requirements.md.

python -m benchmarks.requirements
"""

import time
from statistics import median

import sim
from sim.evaluation.requirements.evaluator import BLOCK_TICKS

REQUIREMENTS = [
    {"when": "clearance < 0.2", "then": "speed <= 0.1"},
    {"when": "front.fault", "then": "stopped", "within": 0.5, "hold": 2},
    {"always": "not zone.kitchen"},
    {"eventually": "abs(x - 1) + abs(y - 3) < 0.1"},
    {"when": "front.range < 0.5", "then": "abs(turn_rate) > 10 or speed < 0.1", "within": 1},
    {"always": "min(left_wheel, right_wheel) > -0.9 and not contact"},
    {"when": "left.status == 'no_echo'", "then": "clearance > 0.05", "within": 0.3, "hold": 0.3},
    {"when": "time % 5 < 1", "then": "goal_distance < 100 - 0.05 * time", "within": 2},
    {"always": "right45.status != 'ok' or right45.range > 0.05"},
    {"when": "zone.hall", "then": "heading < 90 or heading > 270"},
]
_SCENARIO_DATA = {
    "duration": 400,
    "world": {
        "clutter": 12,
        "zones": {"kitchen": [[1, 0], [3, 0], [3, 2], [1, 2]], "hall": [[-1, 2], [1, 2], [1, 4], [-1, 4]]},
    },
    "goal": {"distance": 100},
    "faults": [{"sensor": "front", "kind": "noise", "start": 10, "end": 15}],
}


def measure_block_seconds(episode: sim.Episode) -> float:
    start_time = time.process_time()
    for _ in range(BLOCK_TICKS):
        episode.step()
    return time.process_time() - start_time


def main() -> None:
    """Alternate blocks of the same run with and without them, so that machine load affects both equally."""
    for controller in ("thesis", "fsm"):
        durations = []
        for seed in range(8):
            scenario = sim.Scenario.from_dict({**_SCENARIO_DATA, "controller": controller, "seed": seed})
            with (
                sim.Episode(scenario) as plain,
                sim.Episode(scenario.changed({"expect.requirements": REQUIREMENTS})) as monitored,
            ):
                durations += [
                    (measure_block_seconds(plain), measure_block_seconds(monitored)) for _ in range(2)
                ]
        tick_us = median(plain for plain, _ in durations) / BLOCK_TICKS * 1e6
        overhead = median(monitored / plain for plain, monitored in durations) - 1
        print(f"{controller}: a tick takes {tick_us:.0f} µs, and ten requirements add {overhead:.1%}")


if __name__ == "__main__":
    main()
