"""A sweep as one HTML page."""

from pathlib import Path

from sim.campaign.dimensions import format_value
from sim.outputs.html import write_page
from sim.outputs.report import RunSection, build_player_variables
from sim.sweep.playback import repeat_run
from sim.sweep.summary import MAX_DETAILED_VARIANTS, SweepSummary

_PLAYBACKS_PER_VARIANT = 3
_MAX_PLAYBACKS = 24


def repeat_worst_runs(summary: SweepSummary) -> list[RunSection]:
    """Return a section for each variant's worst failed runs."""
    titles = {
        example.title
        for statistics in summary.variant_statistics
        for example in statistics.worst_runs[:_PLAYBACKS_PER_VARIANT]
    }
    examples = [example for example in summary.examples["failed"] if example.title in titles]
    plan = summary.plan
    return [
        repeat_run(plan.build_run(example.run_index).data, plan.inputs.source, example.title, example.digest)
        for example in examples[:_MAX_PLAYBACKS]
    ]


def write_report(
    path: Path,
    summary: SweepSummary,
    sections: list[RunSection],
    min_success: float,
    case_command: str,
    error_message: str | None,
) -> None:
    """Write the report to `path`. `error_message` is set if the sweep was not evaluated."""
    variables = {
        **build_player_variables(sections),
        "summary": summary,
        "plan": summary.plan,
        "min_success": min_success,
        "case_command": case_command,
        "max_detailed_variants": MAX_DETAILED_VARIANTS,
        "error_message": error_message,
    }
    write_page(path, __package__, "sweep.html", variables, {"format_value": format_value})
