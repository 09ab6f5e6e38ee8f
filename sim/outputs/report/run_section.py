"""The report's section for one run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hal.errors import BadInput
from hal.log import Log
from hal.log.reader import MALFORMED_DATA_ERRORS, EmptyLogError, build_damaged_log_error
from sim.evaluation.outcome import RunError
from sim.evaluation.result import Check, Result
from sim.outputs.palette import format_board_name
from sim.outputs.report.playback import Playback, read_playback

RUN_STATUSES = ("failed", "not judged", "passed")  # in the table's order
_FAILURE_LEAD_TIME = 1.0
_TRUNCATED_LOG_MESSAGE = (
    "This log is truncated: the run was killed or interrupted, and has no result. The logged ticks are shown."
)


@dataclass
class RunSection:
    name: str
    status: str = "not judged"
    message: str = ""  # why the run was not evaluated
    metadata: dict[str, str] = field(default_factory=dict)  # board, controller and seed
    metrics: dict[str, str] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)  # failures first, then by time
    details: dict[str, str] = field(default_factory=dict)  # the board's measurements
    variation: dict[str, str] = field(default_factory=dict)  # the drawn values
    traceback: str = ""
    scenario_text: str = ""
    playback: Playback | None = None
    start_time: float = 0.0  # at which the player opens
    run_id: str = ""  # in links; assigned when the page is written


def build_run_section(outcome: Result | RunError, log_path: Path | None = None) -> RunSection:
    """Build a finished run's section. Its log is empty if the controller failed before the first tick."""
    section = RunSection(outcome.scenario)
    if log_path:
        with suppress(BadInput):
            section = _build_playback_section(Log(log_path))
    if isinstance(outcome, Result):
        return _apply_result(section, outcome)
    section.message = outcome.message
    return section


def read_run_section(path: Path) -> RunSection:
    """Build a section from the log at `path`. Raises BadInput if the log is unreadable, empty or damaged."""
    log = Log(path)
    try:
        try:
            section = _build_playback_section(log)
        except EmptyLogError:
            if "checks" not in (log.result or {}):
                raise
            section = RunSection(log.header.name)  # the controller failed before the first tick
        if log.result is None:
            section.message = _TRUNCATED_LOG_MESSAGE
        elif "checks" in log.result:
            _apply_result(section, Result.from_dict(log.result))
        else:
            end_reason = f" It ended: {log.result['ended']}." if "ended" in log.result else ""
            section.message = f"This is the log of a drive, which has no expectations.{end_reason}"
            section.details = dict(_flatten_details(log.result.get("details", {})))
    except MALFORMED_DATA_ERRORS as error:
        raise build_damaged_log_error(path, error) from None
    section.metadata["log"] = str(path)
    return section


def _build_playback_section(log: Log) -> RunSection:
    header, playback = log.header, read_playback(log)
    metadata = {"board": format_board_name(header.board), "controller": header.controller}
    section = RunSection(header.name, metadata=metadata, playback=playback)
    section.metrics["Ran for"] = f"{playback.tick_count * header.setup.car.tick:.1f} s"
    if header.scenario:
        metadata["seed"] = str(header.scenario["seed"])
        section.scenario_text = "\n".join(
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in header.scenario.items()
        )
    return section


def _apply_result(section: RunSection, result: Result) -> RunSection:
    section.status = "passed" if result.passed else "failed"
    section.metadata = {
        "board": format_board_name(result.board),
        "controller": result.controller,
        "seed": str(result.seed),
    }
    section.checks = sorted(result.checks, key=lambda check: (check.passed, check.time or 0))
    if result.failures:
        section.start_time = round(max(_find_first_failure_time(result) - _FAILURE_LEAD_TIME, 0), 3)
    section.details, section.traceback = dict(_flatten_details(result.details)), result.traceback
    section.variation = dict(_flatten_details(result.variation))
    if result.digest:  # otherwise nothing was measured
        goal_shortfall = "none" if result.goal_distance is None else f"{result.goal_distance:.2f} m short"
        goal_shortfall = "not reached" if result.goal_distance == 0 else goal_shortfall  # as with `goal.stop`
        section.metrics = {
            "Ran for": f"{result.sim_seconds:.1f} s",
            "Goal": "reached" if result.reached_goal else goal_shortfall,
            "Collisions": str(result.collisions),
            "Closest": "–" if result.min_clearance is None else f"{result.min_clearance:.3f} m",
            "Driven": f"{result.path_length:.2f} m",
        }
        if latency := result.details.get("latency_ms"):
            section.metrics |= {f"Latency {name}": f"{latency[name]:.2f} ms" for name in ("p50", "p99")}
        section.metadata["digest"] = result.digest
    return section


def _find_first_failure_time(result: Result) -> float:
    """A missing state, or a check without a time, is known to have failed only at the run's end."""
    return min(
        result.sim_seconds if check.time is None or check.name.split(".")[-1] == "states" else check.time
        for check in result.failures
    )


def _flatten_details(details: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield `(name, text)` for each scalar in `details`, and then for each innermost mapping."""
    for key, value in sorted(details.items(), key=lambda item: isinstance(item[1], Mapping)):
        name = f"{prefix} {key.replace('_', ' ')}".strip()
        if not isinstance(value, Mapping):
            yield name, _format_metric(value)
        elif any(isinstance(child, Mapping) for child in value.values()):
            yield from _flatten_details(value, name)
        else:
            cells = (f"{label.replace('_', ' ')} {_format_metric(metric)}" for label, metric in value.items())
            yield name, " · ".join(cells)


def _format_metric(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
