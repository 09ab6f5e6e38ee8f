"""Print the cost of each entry point, and how that grows with its input."""

import argparse
import json
import os
import pkgutil
import sys
import tempfile
from contextlib import chdir
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.measure import ResourceUsage, measure_usage
from sim.execution.process_executor import ProcessExecutor

AREAS = [
    module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"
]
_COLUMN_HEADERS = ("CPU s", "at 10×", "growth", "wall s", "at 10×", "peak MB", "at 10×")


def _measure_area(area: str, scale: int, repeat_count: int) -> dict[str, ResourceUsage]:
    os.dup2(2, 1)  # the workloads' output stays out of the table
    generate_entry_points = import_module(f"benchmarks.entry_points.{area}").generate_entry_points
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        return {
            name: measure_usage(workload, repeat_count)
            for name, workload in generate_entry_points(Path(directory), scale)
        }


def _measure_area_in_subprocess(area: str, scale: int, repeat_count: int) -> dict[str, ResourceUsage]:
    with ProcessExecutor(1) as executor:
        return next(executor.map(partial(_measure_area, scale=scale, repeat_count=repeat_count), [area]))


def _format_table_row(name: str, small_usage: ResourceUsage, large_usage: ResourceUsage | None) -> str:
    cells = [
        f"{small_usage.cpu_seconds:.3f}",
        "",
        "",
        f"{small_usage.wall_seconds:.3f}",
        "",
        f"{small_usage.peak_mb:.0f}",
        "",
    ]
    if large_usage:
        cells[1], cells[2] = (
            f"{large_usage.cpu_seconds:.3f}",
            f"{large_usage.cpu_seconds / small_usage.cpu_seconds:.1f}×",
        )
        cells[4], cells[6] = f"{large_usage.wall_seconds:.3f}", f"{large_usage.peak_mb:.0f}"
    return f"  {name:44}" + "".join(f"{cell:>9}" for cell in cells).rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.entry_points", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"by default all: {', '.join(AREAS)}")
    parser.add_argument("--repeats", type=int, default=1, help="report the fastest of this many repetitions")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each entry point")
    options = parser.parse_args()
    if unknown_areas := set(options.areas) - set(AREAS):
        parser.error(f"there is no area {', '.join(unknown_areas)}; there are {', '.join(AREAS)}")
    status = 0
    for area in options.areas or AREAS:
        try:
            small, large = (_measure_area_in_subprocess(area, scale, options.repeats) for scale in (1, 10))
        except Exception as error:
            print(f"{area} couldn't be timed: {error!r}", file=sys.stderr)
            status = 1
            continue
        if not options.json:
            print(f"{area:46}" + "".join(f"{column:>9}" for column in _COLUMN_HEADERS))
        for name, usage in small.items():
            usages = {"small": usage._asdict(), "large": large[name]._asdict() if name in large else None}
            line = json.dumps({"area": area, "entry_point": name, **usages})
            print(line if options.json else _format_table_row(name, usage, large.get(name)), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
