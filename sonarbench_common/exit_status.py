"""Exit statuses, the same for every command."""

import gc
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import NoReturn

from hal.errors import BadInput, BenchError
from sonarbench_common.text import escape_control_characters

TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]
_CLEANUP_TIMEOUT = 10.0


class ExitStatus(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_EVALUATED = 3


class TerminationRequest(KeyboardInterrupt):
    """A termination signal arrived. Like Ctrl-C it unwinds the stack, which stops and removes everything."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def install_termination_handlers() -> list[float]:
    """Make TERMINATION_SIGNALS raise TerminationRequest, except those that are ignored, as under `nohup`.

    Returns a list to which the time of each request is appended. A signal within _CLEANUP_TIMEOUT of a
    request is dropped: `timeout` and process groups deliver duplicates, which would interrupt the clean-up.
    """
    request_times: list[float] = []

    def raise_request(number: int, _: object) -> None:
        if not request_times or time.monotonic() - request_times[-1] > _CLEANUP_TIMEOUT:
            request_times.append(time.monotonic())
            raise TerminationRequest(number)

    for number in TERMINATION_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, raise_request)
    return request_times


def classify_error(error: BaseException) -> tuple[ExitStatus, str]:
    """Return the exit status and the message for `error`."""
    if isinstance(error, BadInput):
        return ExitStatus.BAD_INPUT, str(error)
    if isinstance(error, KeyboardInterrupt):
        return ExitStatus.NOT_EVALUATED, "interrupted"
    if isinstance(error, BenchError | OSError):
        return ExitStatus.NOT_EVALUATED, str(error)
    return ExitStatus.NOT_EVALUATED, "sonarbench itself failed:\n" + "".join(
        traceback.format_exception(error)
    )


def run_command(command: Callable[[], int | None]) -> NoReturn:
    """Call `command`, and exit with the status that it returns or that `classify_error` gives."""
    termination_times = install_termination_handlers()
    try:
        try:
            sys.exit(command())
        except SystemExit:
            if termination_times:  # typer, pytest or the command handled it as Ctrl-C
                raise KeyboardInterrupt from None
            raise
    except (Exception, KeyboardInterrupt) as error:
        status, message = classify_error(error)
        with suppress(OSError):  # after SIGHUP the terminal is gone
            print(f"error: {escape_control_characters(message)}", file=sys.stderr)
        sys.exit(status)
    finally:
        gc.freeze()  # otherwise Python spends a sixth of a short run collecting the libraries as it exits
