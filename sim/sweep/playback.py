"""Repeating a sweep's run to build its section in a report. A sweep stores no logs."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sim.campaign.case_runner import InvalidCase, run_case
from sim.evaluation.outcome import RunError
from sim.execution.runner import run
from sim.outputs.log import open_log
from sim.outputs.report import RunSection, build_run_section
from sim.scenario.scenario_data import ScenarioData
from sonarbench_common.exit_status import ExitStatus
from sonarbench_common.yaml import Document


def repeat_run(data: ScenarioData, source: Document, title: str, stored_digest: str) -> RunSection:
    """Run the case `data`, and return its section, with a message if its digest isn't `stored_digest`."""
    with TemporaryDirectory(prefix="sonarbench-") as directory:
        log_path = Path(directory, "run.mcap")
        result = run_case(partial(run, outputs=[partial(open_log, log_path)]), data, source)
        if isinstance(result, InvalidCase):
            return build_run_section(RunError(title, ExitStatus.BAD_INPUT, result.message))
        section = build_run_section(result, log_path)
    section.name = title
    if result.digest != stored_digest:
        section.message = (
            f"This repetition differs from the sweep's run, whose digest was {stored_digest or 'none'}: "
            "an input has changed, or the controller is nondeterministic."
        )
    return section
