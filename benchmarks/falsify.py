"""How many runs `falsify` needs against random sampling, and how far it shrinks. See docs/falsify.md.

python -m benchmarks.falsify [search] [requirements] [shrink] [--seeds 15] [--samples 2000] [--bug NAME]
"""

import argparse
import math
import time
from itertools import count, islice
from pathlib import Path
from statistics import median

import sim
from sim.campaign.case_executor import CaseExecutor
from sim.campaign.case_runner import InvalidCase
from sim.campaign.plan import CampaignPlan
from sim.campaign.statistics import SuccessRate
from sim.falsify import FailureSearch
from sim.falsify.shrink.shrinker import ScenarioSize, Shrinker

SEEDED_BUGS_DIRECTORY = Path(__file__).with_name("seeded_bugs")
REQUIREMENT_BUGS_DIRECTORY = Path(__file__).with_name("requirement_bugs")
_MAX_SEARCH_RUNS = 400
_CLUTTER_SCENARIO_DATA = {
    "duration": 60,
    "controller": "thesis",
    "variation": "none",
    "world": {"clutter": 12},
    "goal": {"distance": 6},
    "faults": [
        {"sensor": "front", "kind": "noise"},
        {"sensor": "left45", "kind": "off"},
        {"sensor": "compass", "kind": "bias"},
    ],
    "vary": {
        "faults.0.sensor": ["front", "right45", "sonars"],
        "faults.0.kind": ["noise", "stuck", "delayed", "uniform"],
        "faults.0.start": {"min": 0, "max": 5},
        "faults.1.sensor": [["left", "left45"], "front", "right"],
        "faults.1.kind": ["off", "blind", "intermittent"],
        "faults.2.offset": {"min": -20, "max": 20},
    },
}


def _run_in_process(scenario: sim.Scenario) -> sim.Result:
    with sim.Episode(scenario) as episode:
        return episode.result()


def estimate_failure_rate(scenario: sim.Scenario, sample_count: int) -> SuccessRate:
    plan = CampaignPlan(scenario.changed({"seed": -1}), sample_count)
    results = (result for _, result in CaseExecutor(plan.inputs).map(_run_in_process, plan))
    return SuccessRate(
        sum(
            not (isinstance(result, InvalidCase) or result.is_invalid or result.passed) for result in results
        ),
        sample_count,
    )


def count_runs_to_falsify(scenario: sim.Scenario, seed: int) -> float:
    plan = CampaignPlan(scenario.changed({"seed": seed}), _MAX_SEARCH_RUNS)
    search = FailureSearch(plan)
    found = any(search.run(CaseExecutor(plan.inputs)))
    return search.run_count if found else math.inf


def benchmark_search(scenario_paths: list[Path], seed_count: int, sample_count: int) -> None:
    for file in scenario_paths:
        scenario = sim.load(file)
        run_counts = sorted(count_runs_to_falsify(scenario, seed) for seed in range(seed_count))
        print(f"{file.stem}: falsify's median is {median(run_counts):g} runs, of {run_counts}", flush=True)
        if failure_fraction := (rate := estimate_failure_rate(scenario, sample_count)).fraction:
            random_median = math.log(0.5) / math.log(1 - failure_fraction)
            print(f"  random cases hit it in {rate}, so their median is {random_median:.0f} runs")
            print(f"  ratio {median(run_counts) / random_median:.2f}", flush=True)
        else:
            print(f"  random cases hit it in {rate}", flush=True)


def benchmark_shrinking(case_count: int) -> None:
    plan = CampaignPlan(sim.Scenario.from_dict({**_CLUTTER_SCENARIO_DATA, "seed": 4100}))
    executor = CaseExecutor(plan.inputs)
    results = executor.map(sim.run, map(plan.build_run, count()))
    for run, result in islice(((run, result) for run, result in results if result.collisions), case_count):
        start_time, shrinker = time.process_time(), Shrinker(run.data, result, "cluttered", executor)
        size = ScenarioSize.from_data(shrinker.shrink().data)
        cost_summary = f"{shrinker.run_count} runs, {time.process_time() - start_time:.1f} s of CPU"
        print(f"case {run.run_index}: {shrinker.original_size} to {size}; {cost_summary}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["search", "requirements", "shrink"])
    parser.add_argument(
        "--seeds", type=int, default=15, help="searches for each bug, and collisions to shrink"
    )
    parser.add_argument("--samples", type=int, default=2000, help="random cases, for each bug's rate")
    parser.add_argument("--bug", default="*")
    options = parser.parse_args()
    for part, directory in (("search", SEEDED_BUGS_DIRECTORY), ("requirements", REQUIREMENT_BUGS_DIRECTORY)):
        if part in options.parts:
            benchmark_search(sorted(directory.glob(f"{options.bug}.yaml")), options.seeds, options.samples)
    if "shrink" in options.parts:
        benchmark_shrinking(options.seeds)


if __name__ == "__main__":
    main()
