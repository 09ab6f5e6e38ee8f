"""Writing a counterexample: first unshrunk, so that an interrupt can't lose it, and again once shrunk."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sim.campaign.case_executor import CaseExecutor
from sim.evaluation.result import Result
from sim.falsify.shrink.failure import Failure
from sim.falsify.shrink.shrinker import ScenarioSize, Shrinker
from sim.falsify.shrink.variation_passes import get_fixed_values
from sim.scenario.export import validate_scenario_output_path, write_scenario
from sim.scenario.scenario_data import ScenarioData
from sonarbench_common.progress import show_progress


def shrink_and_write_counterexample(
    output_path: Path,
    data: ScenarioData,
    result: Result,
    origin_lines: Sequence[str],
    executor: CaseExecutor,
    shrink_timeout: float,
) -> list[str]:
    """Return the lines to print. `origin_lines` go in the file's header; `shrink_timeout` 0 only writes."""
    validate_scenario_output_path(output_path, map(Path, executor.inputs.opened_files.fingerprints))
    shrinker = Shrinker(data, result, result.scenario, executor)
    _write_counterexample(output_path, shrinker.failure, [*origin_lines, "Not shrunk."])
    if not shrink_timeout:
        return list(_format_failure(shrinker.failure))
    drawn_count = len(get_fixed_values(shrinker.failure.data))
    with show_progress("shrink") as update_progress:
        failure = shrinker.shrink(shrink_timeout, update_progress)
    final_size = ScenarioSize.from_data(failure.data)
    summary_line = f"Shrunk from {shrinker.original_size} to {final_size} in {shrinker.run_count:,} runs"
    summary_line += f"; shrinking timed out after {shrink_timeout:g} s." if shrinker.has_timed_out else "."
    summary_lines = [summary_line, *(_format_variation(failure, drawn_count) if drawn_count else ())]
    _write_counterexample(output_path, failure, [*origin_lines, *summary_lines])
    return [*summary_lines, *_format_failure(failure)]


def _format_variation(failure: Failure, drawn_count: int) -> Iterator[str]:
    if not (values := get_fixed_values(failure.data)):
        yield "It fails with the nominal car too."
        return
    yield f"Of {drawn_count} drawn values, these remain; the others are nominal:"
    yield from (f"  {name}: {value:g}" for name, value in values.items())


def _write_counterexample(output_path: Path, failure: Failure, header_lines: Sequence[str]) -> None:
    key_comments = {
        "faults": "Faults last the whole run unless they have a start or an end.",
        "expect": f"The failing check is {failure.check.name}.",
    }
    write_scenario(
        output_path,
        failure.data,
        Path(failure.result.scenario).parent,
        [*_format_failure(failure), *header_lines],
        key_comments,
    )


def _format_failure(failure: Failure) -> Iterator[str]:
    yield f"{failure.result.controller} fails {failure.check.name}: {failure.check.message}"
    for check in failure.result.failures:
        if check is not failure.check:
            yield f"  and {check.name}: {check.message}"
