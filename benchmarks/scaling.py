"""What the simulator's long steps cost in accuracy, and how it grows with obstacles and with time.

python -m benchmarks.scaling [--seed N] [--courses N]
"""

import argparse
import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import sim
from benchmarks.courses import build_course_scenario
from benchmarks.measure import build_command, measure_usage
from hal import TICK, Frame, Setup, Wheels


def replay_commands(
    commands: Sequence[Wheels], scenario: sim.Scenario, physics_step: float
) -> list[sim.Record]:
    class ReplayController:
        def __init__(self, setup: Setup) -> None:
            self._commands = iter(commands)

        def step(self, frame: Frame) -> Wheels:
            return next(self._commands)

    open_loop = scenario.changed(
        {"duration": len(commands) * TICK, "goal": None, "world.physics_step": physics_step}
    )
    with sim.Episode(open_loop, sim.LocalBoard(ReplayController)) as episode:
        return list(episode)


def compute_max_deviation(
    trajectory: Sequence[sim.Record], reference_trajectory: Sequence[sim.Record]
) -> float:
    return max(
        math.dist(a.pose[:2], b.pose[:2]) for a, b in zip(trajectory, reference_trajectory, strict=False)
    )


def benchmark_accuracy(seeds: range) -> None:
    print("Maximum deviation from the path with 1 ms steps and the same commands, relative to its length:")
    for seed in seeds:
        scenario = build_course_scenario(seed, "thesis")
        with sim.Episode(scenario) as episode:
            records, length = list(episode), episode.result().path_length
        commands = [record.tick.wheels for record in records]
        reference = replay_commands(commands, scenario, 0.001)
        line = f"  course {seed}: {compute_max_deviation(records, reference) / length:.2%} of {length:.1f} m"
        # The direction in which the car slides off an obstacle is chaotic at any step size.
        if contact_tick := next((record.tick.number for record in records if record.contact), None):
            deviation_before_contact, deviation_at_2_ms = (
                compute_max_deviation(records[:contact_tick], reference),
                compute_max_deviation(replay_commands(commands, scenario, 0.002), reference),
            )
            line += (
                f"; {deviation_before_contact / length:.2%} before its collision; "
                f"2 ms steps give {deviation_at_2_ms / length:.2%}"
            )
        print(line)


def benchmark_obstacle_scaling(seeds: range) -> None:
    tick_seconds = {}
    for count in (20, 200, 2000):
        build_seconds = run_seconds = ticks = 0.0
        for seed in seeds:
            scenario, start_time = build_course_scenario(seed, "thesis", count), time.process_time()
            with sim.Episode(scenario) as episode:
                build_end_time = time.process_time()
                ticks += sum(1 for _ in episode)
                build_seconds, run_seconds = (
                    build_seconds + build_end_time - start_time,
                    run_seconds + time.process_time() - build_end_time,
                )
        tick_seconds[count] = run_seconds / ticks
        print(
            f"{count} obstacles: {tick_seconds[count] * 1e6:.0f} µs a "
            f"tick ({tick_seconds[count] / tick_seconds[20]:.2f} times), "
            f"after {build_seconds / len(seeds) * 1e3:.0f} ms to build the world"
        )


def benchmark_duration_scaling() -> None:
    """Measure long runs in a closed room, where the car never stops driving."""
    room = [[-3, -3], [-3, 3], [3, 3], [3, -3], [-3, -3]]
    walls = [{"from": room[side], "to": room[side + 1], "material": "rough"} for side in range(4)]
    Path("room.yaml").write_text(f"controller: thesis\nworld: {{walls: {walls}}}")
    for seconds in (360, 3600):
        usage = measure_usage(
            build_command("sim", "run", "room.yaml", "--set", f"duration={seconds}", "--trace", "room.csv")
        )
        print(f"{seconds} s with a trace: {usage.peak_mb:.1f} MB, {usage.cpu_seconds:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--seed", type=int, default=9000, help="the first course's")
    parser.add_argument("--courses", type=int, default=8)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.courses)
    benchmark_accuracy(seeds)
    benchmark_obstacle_scaling(seeds)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        benchmark_duration_scaling()


if __name__ == "__main__":
    main()
