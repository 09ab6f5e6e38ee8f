"""The `sweep` command, and `case`, which exports one of its runs."""

import json
import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo, style

from hal.errors import BadInput, BenchError
from sim.commands.campaign import read_scenario
from sim.commands.options import (
    CONTROLLER_HELP,
    DEFAULT_MAX_INVALID,
    JobsOption,
    JsonOption,
    MaxInvalidOption,
    ScenarioArgument,
    SchedulerOption,
    SeedOption,
    SettingsOption,
    parse_fraction,
)
from sonarbench_common.exit_status import ExitStatus


def sweep(
    file: ScenarioArgument,
    out: Annotated[Path, Option(help="Output directory. A sweep that it contains is resumed")],
    runs: Annotated[
        int | None, Option(min=1, help="Cases for each controller  [default: 100, or the grid size]")
    ] = None,
    controller: Annotated[
        list[str] | None, Option(help=f"{CONTROLLER_HELP}. Repeat it to compare several on the same cases")
    ] = None,
    grid: Annotated[bool, Option("--grid", help="Run every combination instead of random samples")] = False,
    rank: Annotated[
        bool, Option("--rank", help="Run each setting of the varied controller.params on the same cases")
    ] = False,
    levels: Annotated[int, Option(min=2, max=10_000, help="Values per range, for --grid and --rank")] = 5,
    min_success: Annotated[
        float,
        Option(metavar="RATE", parser=parse_fraction, help="Minimum success rate, such as 95% or 0.95"),
    ] = 1.0,
    max_invalid: MaxInvalidOption = DEFAULT_MAX_INVALID,
    seed: SeedOption = None,
    settings: SettingsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a scenario many times over its `vary` key, and report success rates and failures."""
    from sim.campaign.plan import CampaignPlan
    from sim.outputs.console import reserve_stdout
    from sim.scenario.inputs import find_input_files
    from sim.sweep import runner
    from sim.sweep.console_summary import format_summary
    from sim.sweep.csv_export import write_results_csv
    from sim.sweep.report import repeat_worst_runs, write_report
    from sim.sweep.result_store import ResultStore
    from sim.sweep.summary import SweepSummary
    from sonarbench_common.progress import show_progress

    plan = CampaignPlan(read_scenario(file, seed, settings), runs, controller or (), grid, rank, levels)
    store, summary = ResultStore(out), SweepSummary(plan)
    store.check_files([*plan.inputs.paths, *find_input_files(file, controller or (), settings)])
    is_outdated = store.is_finished_by_other_version(plan)
    with reserve_stdout() as stdout:
        with (
            show_progress("sweep", len(plan)) as update_progress,
            closing(
                store.read_rows() if is_outdated else runner.run_sweep(plan, store, jobs, scheduler)
            ) as rows,
        ):
            for row_count, row in enumerate(rows, 1):
                summary.add_row(row)
                update_progress(row_count, f"{summary.outcome_counts['failed']:,} failed")
                if as_json:
                    print(json.dumps(row), file=stdout)
        case_command = f"python -m sim case {shlex.quote(str(out))}"
        error_message = summary.describe_excess_invalid(max_invalid)
        if is_outdated:
            differences = ", ".join(store.find_differences(plan))
            error_message = f"these are the stored runs of a different sweep (changed: {differences})"
        if not (is_outdated and store.csv_path.exists()):
            write_results_csv(
                store.csv_path, list(plan.space.dimensions), list(summary.drawn_dimensions), store.read_rows()
            )
        if not (is_outdated and store.report_path.exists()):
            sections = [] if is_outdated else repeat_worst_runs(summary)
            write_report(store.report_path, summary, sections, min_success, case_command, error_message)
        if summary.outcome_counts["invalid"] == len(plan):
            first_error = summary.examples["invalid"][0].message
            raise BadInput(f"every run was invalid. First error: {first_error}", file)
        failing_variants = [statistics.name for statistics in summary.get_below_threshold(min_success)]
        if not as_json:
            output_lines = [
                f"Report: {store.report_path}",
                f"Table:  {store.csv_path}",
                f"To watch a run:  {case_command} RUN --report run.html",
                f"To export a run: {case_command} RUN --out case.yaml",
            ]
            echo("\n".join([*format_summary(summary), "", *output_lines, ""]), stdout)
        if is_outdated:
            raise BadInput(f"not evaluated: {error_message}; use another --out to repeat them", out)
        if error_message:
            raise BenchError(f"not evaluated: {error_message}")
        if not as_json:
            echo(_format_status_line(failing_variants, min_success), stdout)
    raise typer.Exit(ExitStatus.FAILED if failing_variants else ExitStatus.PASSED)


def case(
    directory: Annotated[Path, Argument(help="A sweep's output directory", show_default=False)],
    run: Annotated[int, Argument(min=0, help="The run index, from the `run` column", show_default=False)],
    out: Annotated[Path | None, Option(help="Write the run as a scenario")] = None,
    report: Annotated[Path | None, Option(help="Repeat the run, and write its HTML report")] = None,
) -> None:
    """Write one run of a sweep as a scenario that reproduces it, or as a report to watch."""
    from sim.outputs.console import reserve_stdout
    from sim.sweep.case_export import write_case
    from sim.sweep.result_store import ResultStore

    if not (out or report):
        raise BadInput("give --out FILE.yaml, --report FILE.html or both")
    with reserve_stdout() as stdout:
        changed_inputs = write_case(ResultStore(directory), run, out, report)
        if out:
            echo(f"Wrote {out}. To run it: python -m sim run {shlex.quote(str(out))}", stdout)
        if report:
            echo(f"Wrote {report}.", stdout)
    if changed_inputs:
        echo(
            f"The result may differ, because these fingerprints have changed: {', '.join(changed_inputs)}",
            err=True,
        )


def _format_status_line(failing_variants: list[str], min_success: float) -> str:
    if failing_variants:
        names = ", ".join(failing_variants)
        return f"{style('FAIL', 'red', bold=True)}  success is below {100 * min_success:g}% for {names}"
    return f"{style('PASS', 'green', bold=True)}  success is at least {100 * min_success:g}%"
