"""The `falsify` and `shrink` commands."""

import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer
from typer import Option, echo

from hal.errors import BadInput, BenchError
from sim.commands.campaign import read_scenario
from sim.commands.options import (
    DEFAULT_MAX_INVALID,
    ControllerOption,
    JobsOption,
    MaxInvalidOption,
    ScenarioArgument,
    ScenarioOutputOption,
    SchedulerOption,
    SeedOption,
    SettingsOption,
)
from sonarbench_common.exit_status import ExitStatus
from sonarbench_common.text import escape_control_characters

if TYPE_CHECKING:
    from sim.falsify import FailureSearch

ShrinkSecondsOption = Annotated[
    float, Option(min=0, help="Timeout for shrinking, in seconds; 0 disables shrinking")
]


def falsify(
    file: ScenarioArgument,
    out: ScenarioOutputOption,
    runs: Annotated[int, Option(min=1, help="Maximum number of runs in the search")] = 500,
    seconds: Annotated[float | None, Option(min=0, help="Timeout for the search, in seconds")] = None,
    shrink_seconds: ShrinkSecondsOption = 120,
    max_invalid: MaxInvalidOption = DEFAULT_MAX_INVALID,
    controller: ControllerOption = None,
    seed: SeedOption = None,
    settings: SettingsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Search a scenario's `vary` key for a failure, and shrink it. Exits with 1 if it finds one."""
    from sim.campaign.case_executor import create_case_executor
    from sim.campaign.plan import CampaignPlan
    from sim.campaign.statistics import describe_excess_invalid
    from sim.falsify import FailureSearch
    from sim.falsify.counterexample import shrink_and_write_counterexample
    from sim.outputs.console import reserve_stdout
    from sim.scenario.export import validate_scenario_output_path
    from sim.scenario.inputs import find_input_files
    from sonarbench_common.progress import show_progress

    plan = CampaignPlan(read_scenario(file, seed, settings, controller), runs)
    validate_scenario_output_path(out, [*plan.inputs.paths, *find_input_files(file, [controller], settings)])
    search, start_time = FailureSearch(plan), time.monotonic()
    with reserve_stdout() as stdout, create_case_executor(plan.inputs, jobs, scheduler) as executor:
        with show_progress("search", runs) as update_progress:
            for failure in search.run(executor):
                if failure or (seconds is not None and time.monotonic() - start_time > seconds):
                    break
                update_progress(search.run_count, "no failure yet")
        if not failure:
            if search.invalid_count == search.run_count:
                raise BadInput(f"every run was invalid. First error: {search.first_invalid_message}", file)
            _print_lines(_format_no_failure_summary(search, time.monotonic() - start_time, out), stdout)
            if message := describe_excess_invalid(search.invalid_count, search.run_count, max_invalid):
                raise BenchError(f"not evaluated: {message}. First error: {search.first_invalid_message}")
            return
        trial, result = failure
        origin_lines = [
            f"Found in run {search.run_count:,} of a search of {file.name}, at:",
            *_format_case_values(trial.values),
        ]
        _print_lines(origin_lines, stdout)
        lines = shrink_and_write_counterexample(
            out, trial.data, result, origin_lines, executor, shrink_seconds
        )
        _print_lines([*lines, _format_output_message(out)], stdout)
    raise typer.Exit(ExitStatus.FAILED)


def shrink(
    file: ScenarioArgument,
    out: ScenarioOutputOption,
    shrink_seconds: ShrinkSecondsOption = 120,
    controller: ControllerOption = None,
    seed: SeedOption = None,
    settings: SettingsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Reduce a failing scenario while the same expectation fails. Exits with 1, or with 0 if it passes."""
    from sim.campaign.case_executor import create_case_executor
    from sim.campaign.case_runner import InvalidCase
    from sim.campaign.inputs import CampaignInputs
    from sim.execution.runner import run
    from sim.falsify.counterexample import shrink_and_write_counterexample
    from sim.falsify.shrink.failure import ShrinkCandidate
    from sim.outputs.console import reserve_stdout
    from sim.scenario.export import validate_scenario_output_path
    from sim.scenario.inputs import find_input_files
    from sim.scenario.scenario_data import normalize_scenario_data

    scenario = read_scenario(file, seed, settings, controller)
    inputs = CampaignInputs(scenario.source, [data := normalize_scenario_data(scenario.source.data)])
    validate_scenario_output_path(out, [*inputs.paths, *find_input_files(file, [controller], settings)])
    with reserve_stdout() as stdout, create_case_executor(inputs, jobs, scheduler) as executor:
        ((_, result),) = executor.map(run, [ShrinkCandidate(None, data)])
        if isinstance(result, InvalidCase):
            raise BadInput(f"can't shrink an invalid run: {result.message}", file)
        if result.passed:
            echo(f"{file} passes, so there is nothing to shrink.", stdout)
            return
        if result.is_invalid:
            raise BadInput(f"can't shrink an invalid run: {result.failures[0].message}", file)
        lines = shrink_and_write_counterexample(
            out, data, result, [f"From {file.name}."], executor, shrink_seconds
        )
        _print_lines([*lines, _format_output_message(out)], stdout)
    raise typer.Exit(ExitStatus.FAILED)


def _print_lines(lines: Iterable[str], stdout: TextIO) -> None:
    echo(escape_control_characters("\n".join(lines)), stdout)


def _format_output_message(output_path: Path) -> str:
    command = f"python -m sim run {shlex.quote(str(output_path))} --report found.html"
    return f"Wrote {output_path}. To view it: {command}"


def _format_case_values(values: Mapping[str, Any]) -> list[str]:
    from sim.campaign.dimensions import format_value

    return [f"  {key}: {format_value(value):.200}" for key, value in values.items()]


def _format_no_failure_summary(
    search: "FailureSearch", elapsed_time: float, output_path: Path
) -> Iterator[str]:
    invalid_note = f", of which {search.invalid_count:,} were invalid" if search.invalid_count else ""
    coverage_note = "The search was exhaustive." if search.is_exhausted else "The search was not exhaustive."
    yield f"No failure in {search.run_count:,} runs ({elapsed_time:.0f} s){invalid_note}. {coverage_note}"
    for name, (margin, values) in search.min_margins.items():
        yield from (f"The smallest margin for {name} was {margin:.4g}, at:", *_format_case_values(values))
    if output_path.is_file():
        yield f"{output_path} already existed, and was not modified."
