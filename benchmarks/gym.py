"""The cost of an environment's step, and the example policy against `thesis`. See docs/gym.md.

python -m benchmarks.gym [step] [policy] [--worlds 100]
"""

import argparse
import time
from statistics import median

import gymnasium
import numpy as np

import sim
import sim.gym
from benchmarks.measure import REPOSITORY_ROOT
from sim.campaign.statistics import SuccessRate

_FIRST_UNSEEN_SEED = 2**31  # training draws its worlds' seeds below this
_CHUNK_TICKS = 250
_ACTION = np.float32([0.6, 0.3])  # circles clear of the clutter


class ConstantController:
    """The cheapest controller, so that a plain tick is as short as possible."""

    def __init__(self, setup: object) -> None:
        self._command = _ACTION.tolist()

    def step(self, frame: object) -> list[float]:
        return self._command


def benchmark_step() -> None:
    """Alternate short stretches of the same run, so that machine load affects both equally."""
    data = {"duration": 400, "world": {"clutter": 12}, "expect": {"collisions": "any"}}
    scenario = sim.Scenario.from_dict(data)
    with (
        sim.Episode(scenario, sim.LocalBoard(ConstantController)) as episode,
        gymnasium.make(sim.gym.ENVIRONMENT_ID, scenario=scenario) as environment,
    ):
        environment.reset(seed=scenario.seed)
        durations = []
        for _ in range(50):
            start_time = time.process_time()
            for _ in range(_CHUNK_TICKS):
                episode.step()
            middle_time = time.process_time()
            for _ in range(_CHUNK_TICKS):
                environment.step(_ACTION)
            durations.append((middle_time - start_time, time.process_time() - middle_time))
    tick_us, step_us = np.median(durations, axis=0) / _CHUNK_TICKS * 1e6
    ratio = median(step / tick for tick, step in durations)
    print(f"a plain tick takes {tick_us:.0f} µs, and a step {step_us:.0f} µs: ratio {ratio:.2f}")


def benchmark_policy(world_count: int) -> None:
    policy_scenario = sim.load(REPOSITORY_ROOT / "examples/gym/clutter.yaml")
    for name, scenario in (("policy", policy_scenario), ("thesis", policy_scenario.driven_by("thesis"))):
        pass_count = 0
        for seed in range(_FIRST_UNSEEN_SEED, _FIRST_UNSEEN_SEED + world_count):
            with sim.Episode(scenario.changed({"seed": seed})) as episode:
                has_collided = any(record.contact for record in episode)
                pass_count += not has_collided and episode.result().passed
        print(
            f"{name} reaches the goal without contact in {SuccessRate(pass_count, world_count)}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["step", "policy"])
    parser.add_argument("--worlds", type=int, default=100)
    options = parser.parse_args()
    if "step" in options.parts:
        benchmark_step()
    if "policy" in options.parts:
        benchmark_policy(options.worlds)


if __name__ == "__main__":
    main()
