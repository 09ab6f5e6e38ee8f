"""What a log adds to a run, and how the report of a long run behaves in Chromium.

python -m benchmarks.logs [--minutes 60]
"""

import argparse
import shutil
import statistics
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sim
from benchmarks.measure import build_command, measure_usage
from sim.outputs.log import open_log

_RUN_PAIR_COUNT, _SEEK_COUNT = 15, 60
# Reading a pixel back makes the browser finish drawing.
_SEEK_SCRIPT = """fraction => {
  const [slider, ...canvases] = document.querySelectorAll("#time, canvas");
  slider.value = Math.round(fraction * slider.max);
  slider.dispatchEvent(new Event("input"));
  for (const canvas of canvases) canvas.getContext("2d").getImageData(0, 0, 1, 1);
}"""


def build_enclosure_data(controller: str, duration: float, seed: int) -> dict[str, Any]:
    """Return a walled enclosure that the car can't leave, so that it drives for the whole `duration`."""
    corners = [[-4, -1], [4, -1], [4, 7], [-4, 7]]
    walls = [{"from": corners[n - 1], "to": corners[n], "material": "rough"} for n in range(4)]
    return {
        "seed": seed,
        "duration": duration,
        "controller": controller,
        "world": {"walls": walls, "clutter": {"count": 10, "material": "rough"}},
        "goal": {"heading": 0},
        "faults": [{"sensor": "left45", "kind": "uniform", "start": duration / 4, "end": duration / 2}],
    }


def benchmark_log_overhead(directory: Path) -> None:
    for controller in ("parked", "thesis", "fsm"):
        scenario = sim.Scenario.from_dict(build_enclosure_data(controller, 60, seed=5))
        outputs = [], [partial(open_log, directory / "run.mcap")]
        pairs = [
            [measure_usage(partial(sim.run, scenario, item)).cpu_seconds for item in outputs]
            for _ in range(_RUN_PAIR_COUNT)
        ]
        unlogged, logged = (statistics.median(times) / 2000 * 1e6 for times in zip(*pairs, strict=True))
        overhead = statistics.median(with_log / without_log for without_log, with_log in pairs) - 1
        print(f"{controller:7} {unlogged:5.1f} µs a tick, {logged:5.1f} with a log: {overhead:+.0%}")


def benchmark_long_report(directory: Path, minutes: float) -> None:
    from playwright.sync_api import sync_playwright

    logged, report = directory / "long.mcap", directory / "long.html"
    sim.run(
        sim.Scenario.from_dict(build_enclosure_data("fsm", 60 * minutes, seed=6)), [partial(open_log, logged)]
    )
    usage = measure_usage(build_command("sim", "report", logged, "--out", report, allowed_statuses=(0,)))
    log_mb, report_mb = (file.stat().st_size / 1e6 for file in (logged, report))
    print(f"{minutes:g} minutes: log {log_mb:.0f} MB, report {report_mb:.1f} MB")
    print(f"made in {usage.cpu_seconds:.1f} s of CPU and {usage.peak_mb:.0f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_page_cpu_ms() -> float:
            """Return the CPU time of the page's thread."""
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(item["value"] * 1000 for item in metrics if item["name"] == "TaskDuration")

        page.goto(report.as_uri())
        page.wait_for_selector("#player")
        print(f"opens in {get_page_cpu_ms():.0f} ms of CPU")
        for span in ("whole run", "5 minutes", "10 seconds"):
            page.select_option("#span", label=span)
            start_cpu_ms = get_page_cpu_ms()
            for seek_index in range(_SEEK_COUNT):
                page.evaluate(_SEEK_SCRIPT, seek_index * 0.618 % 1)
            print(
                f"a jump of the slider, charts of {span}: "
                f"{(get_page_cpu_ms() - start_cpu_ms) / _SEEK_COUNT:.1f} ms of CPU"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="of the long run; 0 skips it")
    minutes = parser.parse_args().minutes
    with TemporaryDirectory() as directory:
        benchmark_log_overhead(Path(directory))
        if minutes:
            benchmark_long_report(Path(directory), minutes)


if __name__ == "__main__":
    main()
