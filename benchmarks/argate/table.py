"""How often argate and fsm reach the goal in the same worlds, with a paired test. See docs/argate.md.

python -m benchmarks.argate.table [--keep runs.jsonl] [--row two_sonars] [--worlds 300]
"""

import argparse
import json
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks import worlds
from benchmarks.controllers import FIRST_UNTUNED_SEED, run_until_contact
from benchmarks.worlds.faults import FORWARD_SONARS, build_sonar_fault_data
from sim import Scenario
from sim.campaign.statistics import compute_wilson_interval
from sim.execution import create_executor
from sim.sweep.summary import PairedComparison

HELD_OUT_FAULT_KINDS = ("crosstalk", "noise", "gaussian", "intermittent")  # of scenarios/training.yaml
FACTORY_BY_ROW: dict[str, worlds.ScenarioDataFactory] = {
    "held_out": partial(build_sonar_fault_data, 2, FORWARD_SONARS, HELD_OUT_FAULT_KINDS),
    **worlds.FACTORY_BY_ROW,
}
DEFAULT_ROWS = ("clutter", "two_sonars", "held_out", "mild", "clone_200ms")

OutcomesBySeed = dict[int, tuple[str, float]]


def build_scenario(row: str, controller: str, seed: int) -> Scenario:
    data = {"seed": seed, "controller": controller, **FACTORY_BY_ROW[row](seed)}
    return Scenario.from_dict(data, f"{row}-{seed}")


def run_case(row: str, controller: str, seed: int) -> tuple[str, float]:
    return run_until_contact(build_scenario(row, controller, seed))


def format_sign_test(outcomes: OutcomesBySeed, reference_outcomes: OutcomesBySeed) -> str:
    """Format the counts of worlds that only one controller passed, and the sign test's p-value."""
    passes = [(outcomes[seed][0] == "passed", reference_outcomes[seed][0] == "passed") for seed in outcomes]
    comparison = PairedComparison(passes.count((True, False)), passes.count((False, True)))
    return f"+{comparison.win_count} −{comparison.loss_count}, p = {comparison.p_value:.2g}"


def _format_table_row(
    row: str, controller: str, outcomes: OutcomesBySeed, fsm_outcomes: OutcomesBySeed | None
) -> str:
    def format_rate(count: int) -> str:
        low, high = compute_wilson_interval(count, len(outcomes))
        return f"{100 * count / len(outcomes):.1f} ({100 * low:.1f}–{100 * high:.1f})"

    times = [time for outcome, time in outcomes.values() if outcome == "passed"]
    contacts = sum(outcome == "contact" for outcome, _ in outcomes.values())
    median_time, paired = (
        f"{median(times):.2f}" if times else "",
        format_sign_test(outcomes, fsm_outcomes) if fsm_outcomes else "",
    )
    return (
        f"| {row} | {controller} | {format_rate(len(times))} "
        f"| {format_rate(contacts)} | {median_time} | {paired} |"
    )


def _read_cached_outcomes(
    cache_path: Path | None,
) -> Iterable[tuple[tuple[str, str, int], tuple[str, float]]]:
    for line in cache_path.read_text().splitlines() if cache_path and cache_path.exists() else ():
        row, controller, seed, outcome, time = json.loads(line)
        yield (row, controller, seed), (outcome, time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--controller", action="append", help="repeat for several (default: fsm, argate)")
    parser.add_argument(
        "--row", action="append", choices=FACTORY_BY_ROW, help=f"default: {', '.join(DEFAULT_ROWS)}"
    )
    parser.add_argument("--worlds", type=int, default=300)
    parser.add_argument("--first", type=int, default=2 * FIRST_UNTUNED_SEED, help="the first world's seed")
    parser.add_argument("--keep", type=Path, help="a file of finished runs, which aren't run again")
    parser.add_argument("--jobs", type=int, help="default: every core")
    options = parser.parse_args()
    cached_outcomes, table_outcomes = (
        dict(_read_cached_outcomes(options.keep)),
        dict[tuple[str, str], OutcomesBySeed](),
    )
    seeds = range(options.first, options.first + options.worlds)
    print("| row | controller | success % | collision % | time | against fsm |\n|---|---|---|---|---|---|")
    with create_executor(options.jobs) as executor:
        for row, controller in product(options.row or DEFAULT_ROWS, options.controller or ("fsm", "argate")):
            pending_seeds = [seed for seed in seeds if (row, controller, seed) not in cached_outcomes]
            for seed, outcome in zip(
                pending_seeds, executor.map(partial(run_case, row, controller), pending_seeds), strict=True
            ):
                cached_outcomes[row, controller, seed] = outcome
                if options.keep:
                    with options.keep.open("a") as cache_file:
                        print(json.dumps([row, controller, seed, *outcome]), file=cache_file)
            outcomes = {seed: cached_outcomes[row, controller, seed] for seed in seeds}
            print(_format_table_row(row, controller, outcomes, table_outcomes.get((row, "fsm"))), flush=True)
            table_outcomes[row, controller] = outcomes


if __name__ == "__main__":
    main()
