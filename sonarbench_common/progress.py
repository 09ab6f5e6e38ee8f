"""Progress and status messages, on standard error so that standard output holds only results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_REDRAW_INTERVAL, _LOG_INTERVAL = 0.2, 10.0

ProgressCallback = Callable[[int, str], None]  # takes the completed count and a note


def print_status(message: str) -> None:
    """Print a line on standard error, above any progress bar."""
    if sys.stderr.isatty():
        _get_console().print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)
    else:
        print(message, file=sys.stderr, flush=True)


@contextmanager
def show_progress(
    title: str, total: int | None = None, unit: str = "runs", completed: int = 0
) -> Iterator[ProgressCallback]:
    """Yield `update(completed, note)`, which redraws a bar on a terminal and otherwise logs a line.

    Updates are rate-limited, so `update` may be called in a tight loop. Bars may nest.
    """

    def log_progress(count: int, note: str) -> None:
        total_text = f" of {total:,}" if total else ""
        print_status(f"{title}: {count:,}{total_text} {unit}{f', {note}' if note else ''}")

    if not sys.stderr.isatty():
        yield _limit_rate(log_progress, _LOG_INTERVAL)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    # No refresh thread and no redirected streams, because the process may fork.
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=_get_console(),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(title, total=total, completed=completed, note="")
        yield _limit_rate(
            lambda count, note: bar.update(task, completed=count, note=note, refresh=True), _REDRAW_INTERVAL
        )


@cache
def _get_console() -> "Console":
    """Nested bars must share one console."""
    from rich.console import Console

    return Console(stderr=True)


def _limit_rate(update: ProgressCallback, interval: float) -> ProgressCallback:
    last_time = time.monotonic()

    def update_if_due(completed: int, note: str) -> None:
        nonlocal last_time
        if time.monotonic() - last_time >= interval:
            last_time = time.monotonic()
            update(completed, note)

    return update_if_due
