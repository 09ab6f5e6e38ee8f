"""The console output of `replay`, as text or JSON."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from typer import echo, style

from hal import Tick
from hal.log import Log
from hal.replay import ReplayResult
from models.control.replay_spec import has_controller_changed
from sim.outputs.palette import format_board_name
from sonarbench_common.text import escape_control_characters


def print_replay_summary(
    log: Log, controller: str, result: ReplayResult, stdout: TextIO, as_json: bool
) -> None:
    if as_json:
        echo(json.dumps(_build_json_summary(log, controller, result)), stdout)
    else:
        badge = style("SAME", fg="green", bold=True) if result.matches else style("DIFF", fg="red", bold=True)
        origin = f"logged with {log.header.controller}, {format_board_name(log.header.board)}"
        lines = [
            f"{log.path}  ({controller}; {origin})",
            *_format_summary_lines(result, log.header.setup.car.tick),
        ]
        if not result.matches and has_controller_changed(log, controller):
            lines.append(
                f"{controller} has changed since this log was written; "
                "only the version of sonarbench that wrote it can repeat its commands"
            )
        echo(
            f"{badge}  " + "\n      ".join(escape_control_characters(line, keep="") for line in lines), stdout
        )
    if result.failure:
        echo(escape_control_characters(result.failure.details), err=True, nl=False)


def _build_json_summary(log: Log, controller: str, result: ReplayResult) -> dict[str, Any]:
    logged_tick = result.logged_tick
    return {
        "log": str(log.path),
        "board": log.header.board,
        "controller": controller,
        "controller_changed": has_controller_changed(log, controller),
        "matches": result.matches,
        "ticks": result.tick_count,
        "cut": result.is_truncated,
        "differing": result.mismatch_count,
        "first_difference": logged_tick
        and {
            "tick": logged_tick.number,
            "time": logged_tick.frame.time,
            "logged": _serialize_decision(logged_tick),
            "replayed": result.replayed_tick and _serialize_decision(result.replayed_tick),
        },
        "first_other_frame": result.first_frame_mismatch,
        "first_other_state": result.first_state_mismatch,
        "failure": result.failure and result.failure.message,
        "digest": result.digest,
    }


def _serialize_decision(tick: Tick) -> dict[str, Any]:
    return {"left_wheel": tick.wheels.left, "right_wheel": tick.wheels.right, "state": tick.state}


def _format_summary_lines(result: ReplayResult, tick_seconds: float) -> Iterator[str]:
    def format_tick_time(tick_number: int) -> str:
        return f"tick {tick_number} ({tick_number * tick_seconds:.2f} s)"

    duration = result.tick_count * tick_seconds
    if result.matches:
        yield f"all {result.tick_count} commands are the logged ones ({duration:.2f} s)"
    if logged_tick := result.logged_tick:
        tick_time = format_tick_time(logged_tick.number)
        yield f"{result.mismatch_count} of {result.tick_count} commands differ, the first at {tick_time}"
        for name, tick in (("logged  ", logged_tick), ("replayed", result.replayed_tick)):
            if tick:
                yield f"{name}  left {tick.wheels.left:z6.3f}  right {tick.wheels.right:z6.3f}  {tick.state}"
        frame = logged_tick.frame
        readings = [
            f"{name} {reading.status if reading.range is None else f'{reading.range:.3f}'}"
            for name, reading in zip(frame.sonars._fields, frame.sonars, strict=True)
        ]
        readings += [
            f"{name} {value}" for name, value in (("heading", frame.heading), *frame.sensors.items())
        ]
        yield f"frame     {', '.join(readings)}"
    if result.first_state_mismatch is not None:
        yield f"the state first differs at {format_tick_time(result.first_state_mismatch)}"
    if result.first_frame_mismatch is not None:
        yield f"the same signals gave a different frame at {format_tick_time(result.first_frame_mismatch)}"
    if result.failure:
        time_suffix = "" if result.failure_tick is None else f" at {format_tick_time(result.failure_tick)}"
        repeat_suffix = (
            ", where the logged run failed too" if result.failure_tick == result.tick_count else ""
        )
        yield f"the controller failed{time_suffix}{repeat_suffix}: {result.failure}"
    if result.is_truncated:
        yield f"the log is truncated after {duration:.2f} s, and was replayed up to that time"
