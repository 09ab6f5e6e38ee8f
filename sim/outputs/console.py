"""Results on standard output, as text or as JSON lines."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TextIO

from typer import echo, style

from sim.evaluation.outcome import RunError
from sim.evaluation.result import Result
from sim.outputs.links import format_report_url
from sim.outputs.palette import format_board_name
from sonarbench_common.text import escape_control_characters

_MAX_PRINTED_STATES = 7


@contextmanager
def reserve_stdout() -> Iterator[TextIO]:
    """Yield stdout, reserved for results. Output of a controller or of PyBullet is redirected to stderr."""
    sys.stdout.flush()
    with os.fdopen(
        os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding, errors="replace"
    ) as reserved_stdout:
        os.dup2(2, 1)  # Never restored: C code may flush its buffers as late as process exit.
        with redirect_stdout(sys.stderr):
            yield reserved_stdout


def print_outcome(
    outcome: Result | RunError, stdout: TextIO, as_json: bool, report_path: Path | None = None
) -> None:
    if not isinstance(outcome, Result):
        prefix = "" if outcome.scenario in outcome.message else f"{outcome.scenario}: "
        message = prefix + outcome.message
        echo(f"{style('error', fg='red', bold=True)}: {escape_control_characters(message)}", err=True)
        return
    echo(json.dumps(outcome.to_dict()) if as_json else _format_result(outcome, report_path), stdout)
    if outcome.traceback:
        echo(escape_control_characters(outcome.traceback), err=True, nl=False)


def print_totals(outcomes: Sequence[Result | RunError], stdout: TextIO) -> None:
    counts = Counter(
        "not judged" if not isinstance(outcome, Result) else "passed" if outcome.passed else "failed"
        for outcome in outcomes
    )
    totals = [f"{counts[status]} {status}" for status in ("passed", "failed", "not judged") if counts[status]]
    echo(f"\n{len(outcomes)} scenarios: {', '.join(totals)}", stdout)


def _format_result(result: Result, report_path: Path | None) -> str:
    escape = partial(escape_control_characters, keep="")
    badge = style("PASS", fg="green", bold=True) if result.passed else style("FAIL", fg="red", bold=True)
    metrics = [
        f"goal in {result.sim_seconds:.1f} s" if result.reached_goal else f"ran {result.sim_seconds:.1f} s",
        f"{result.path_length:.2f} m driven",
        f"{result.collisions or 'no'} collision{'' if result.collisions == 1 else 's'}",
        *([] if result.min_clearance is None else [f"closest {result.min_clearance:.3f} m"]),
    ]
    title = f"{result.scenario}  ({result.controller}, seed {result.seed}, {format_board_name(result.board)})"
    lines = [f"{badge}  {escape(title)}", ", ".join(metrics)]
    if any(result.states):
        omitted_count = len(result.states) - _MAX_PRINTED_STATES
        lines.append(
            escape(" → ".join(result.states[:_MAX_PRINTED_STATES]))
            + (f" → … {omitted_count} more" if omitted_count > 0 else "")
        )
    lines += (escape(f"{name}: {value}") for name, value in result.details.items() if isinstance(value, str))
    for check in result.failures:
        lines.append(f"{style('✗', fg='red')} {check.name}: {escape(check.message)}")
        if report_path:
            lines.append(f"  {format_report_url(report_path, result.scenario, check.time)}")
    return "\n      ".join(lines)
