"""Dry runs of `calibrate` and then `drive` across clutter, for several seeds. See docs/dry-run.md.

python -m benchmarks.dry_run [--seeds 200 212] [--variation harsh] [--car CAR.yaml] [--uncalibrated]
"""

import argparse
import os
import resource
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import sim
from firmware.__main__ import parse_arguments
from hal.log import Log
from hal.replay import replay
from hil.dry_run.process import Command
from hil.dry_run.runner import run_dry
from hil.pru import Pruss
from models.control import ControllerSpec, load_controller

_SCENARIO = {
    "duration": 240,
    "world": {"clutter": 12, "walls": [{"from": [-2, -1.5], "to": [2, -1.5]}]},
    "goal": {"heading": 0, "distance": 6},
}


def run_command(scenario: sim.Scenario, *arguments: str, is_uncalibrated: bool = False) -> sim.Result:
    with Path(os.devnull).open("wb") as stdout:
        command = Command(arguments[0], parse_arguments(arguments), "hmc5883l", stdout.fileno())
        return run_dry(scenario, [], command, is_uncalibrated)


def measure_cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs=2, type=int, default=(200, 212), metavar=("FIRST", "END"))
    parser.add_argument("--variation", default="harsh")
    parser.add_argument("--car", help="a car file (default: the default car)")
    parser.add_argument("--uncalibrated", action="store_true", help="also drive without calibrating")
    args = parser.parse_args()
    Pruss().idle(1)  # loads the compiled emulator once, and not in each child
    counts, errors, speed_ratios = Counter[str](), defaultdict(list), []
    for seed in range(*args.seeds):
        car = {"heading": 180, "model": args.car or {}}
        scenario = sim.Scenario.from_dict(_SCENARIO | {"seed": seed, "variation": args.variation, "car": car})
        with tempfile.TemporaryDirectory() as directory:
            car_option, log_path = ("--car", f"{directory}/car.yaml"), Path(directory, "drive.mcap")
            drive_arguments = "drive", "--seconds", "240", "--bearing", "0", "--log", str(log_path)
            start_seconds = measure_cpu_seconds()
            results = {
                "calibrate": run_command(scenario, "calibrate", *car_option),
                "drive": run_command(scenario, *drive_arguments, *car_option),
            }
            emulated_seconds = sum(result.sim_seconds for result in results.values())
            speed_ratios.append(emulated_seconds / (measure_cpu_seconds() - start_seconds))
            log = Log(log_path)
            replayed = replay(log, load_controller(ControllerSpec("fsm"), log.header.setup))
            counts["replay"] += replayed.matches and replayed.digest == results["drive"].digest
            if args.uncalibrated:
                results["uncalibrated drive"] = run_command(scenario, *drive_arguments, is_uncalibrated=True)
        comparisons = results["calibrate"].details.get("calibration", {})
        for name, comparison in comparisons.items():
            errors[name].append(comparison["error"])
        seed_errors = ", ".join(f"{name} {errors[name][-1]:.2f}" for name in comparisons)
        print(f"seed {seed}: {seed_errors}; {speed_ratios[-1]:.1f} times real time", flush=True)
        for name, result in results.items():
            counts[name] += result.passed
            for check in result.failures:
                print(f"seed {seed}, {name}: {check.name}: {check.message}", flush=True)
    print(f"Passed, of {len(speed_ratios)}: {dict(counts)}")
    for name, values in errors.items():
        print(f"error of {name}: median {median(values):.2f}, maximum {max(values):.2f}")
    print(f"emulated seconds per CPU second: {median(speed_ratios):.1f}")


if __name__ == "__main__":
    main()
