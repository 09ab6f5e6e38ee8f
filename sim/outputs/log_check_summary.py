"""The output of `sim check`, as text or as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from typer import echo, style

from sim.evaluation.log_checks import LogEvaluation
from sonarbench_common.exit_status import ExitStatus
from sonarbench_common.text import escape_control_characters

_BADGES = {
    ExitStatus.PASSED: style("PASS", fg="green", bold=True),
    ExitStatus.FAILED: style("FAIL", fg="red", bold=True),
    ExitStatus.NOT_EVALUATED: style("INCOMPLETE", fg="yellow", bold=True),
}


def print_log_evaluation(path: Path, evaluation: LogEvaluation, stdout: TextIO, as_json: bool) -> None:
    if as_json:
        fields = {"log": str(path), "passed": evaluation.passed, **evaluation._asdict()}
        echo(json.dumps(fields | {"checks": list(map(asdict, evaluation.checks))}), stdout)
        return
    lines = [f"{_BADGES[evaluation.exit_status]}  {escape_control_characters(str(path), keep='')}"]
    for check in evaluation.checks:
        mark = style("✓", fg="green") if check.passed else style("✗", fg="red")
        text = f"{check.name} (margin {check.margin:.4g}): {check.message}"
        lines.append(f"{mark} {escape_control_characters(text, keep='')}")
    if not evaluation.is_complete:
        lines.append("The log is truncated, or its controller failed, so the rest of the run is unknown.")
    if count := evaluation.skipped_custom_count:
        lines.append(f"Custom checks not run: {count}. To run their code, name the scenario with --scenario.")
    echo("\n      ".join(lines), stdout)
