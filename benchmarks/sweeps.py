"""A sweep's overhead, its gain from a second core, and its memory. See docs/sweeps.md.

    python -m benchmarks.sweeps [overhead] [cores] [memory] [--runs 200]

`cores` is in wall time, so it needs a quiet machine.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.measure import ResourceUsage, build_child_environment, build_command, measure_usage
from sim.sweep.result_store import ResultStore

_SWEEP_SCENARIO_YAML = """
duration: 60
controller: thesis
world: {clutter: 12}
goal: {distance: 6}
faults: [{sensor: front, kind: noise}]
vary:
  car.heading: {min: -30, max: 30}
  faults.0.sensor: [left45, front, right45]
  faults.0.kind: [noise, stuck, blind, intermittent]
"""
_CUSTOM_CONTROLLER = "custom.py:Thesis"
_BUSY_LOOP_SOURCE = "for _ in range(40_000_000): pass"


def measure_sweep(run_count: int, job_count: int, *options: str) -> ResourceUsage:
    shutil.rmtree("out", ignore_errors=True)
    return measure_usage(
        build_command(
            "sim", "sweep", "drive.yaml", "--out", "out", "--runs", run_count, "--jobs", job_count, *options
        )
    )


def benchmark_overhead(run_count: int) -> None:
    """Compare the whole command's time with one job against the sum of its runs' times."""
    for name, controller in (
        ("a built-in controller", "thesis"),
        ("a custom controller", _CUSTOM_CONTROLLER),
    ):
        total_seconds = measure_sweep(run_count, 1, "--controller", controller).wall_seconds
        run_seconds = sum(row["wall_seconds"] for row in ResultStore(Path("out")).read_rows())
        print(
            f"{run_count} runs with {name}: {run_seconds:.1f} s in runs, "
            f"and {total_seconds / run_seconds - 1:.1%} more in all",
            flush=True,
        )


def benchmark_cores(run_count: int) -> None:
    serial_seconds, parallel_seconds = (measure_sweep(run_count, jobs).wall_seconds for jobs in (1, 2))
    print(
        f"{run_count} runs: {serial_seconds:.1f} s with one job, {parallel_seconds:.1f} s with two: "
        f"{serial_seconds / parallel_seconds:.2f} times"
    )
    max_speedup = 2 * _measure_busy_loop_seconds(1) / _measure_busy_loop_seconds(2)
    print(f"  two independent processes get {max_speedup:.2f} times here")


def _measure_busy_loop_seconds(process_count: int) -> float:
    start_time = time.perf_counter()
    for process in [
        subprocess.Popen([sys.executable, "-c", _BUSY_LOOP_SOURCE], env=build_child_environment())
        for _ in range(process_count)
    ]:
        process.wait()
    return time.perf_counter() - start_time


def benchmark_memory(_: int) -> None:
    """With one job, one process holds both the runs and the bookkeeping."""
    short_run_options = ("--set", "duration=0.15", "--set", "world.clutter=1")
    small_peak_mb, large_peak_mb = (
        measure_sweep(runs, 1, *short_run_options).peak_mb for runs in (1_000, 10_000)
    )
    print(
        f"peak memory: {small_peak_mb:.1f} MB for 1,000 runs, {large_peak_mb:.1f} MB for 10,000: "
        f"{large_peak_mb / small_peak_mb:.2f} times"
    )


def main() -> None:
    parts = {"overhead": benchmark_overhead, "cores": benchmark_cores, "memory": benchmark_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("drive.yaml").write_text(_SWEEP_SCENARIO_YAML)
        Path("custom.py").write_text("from models.control.thesis import Thesis\n")
        for part in options.parts:
            parts[part](options.runs)


if __name__ == "__main__":
    main()
