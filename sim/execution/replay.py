"""Replay on the host, with a custom controller isolated so that its hang or crash doesn't end the command."""

from functools import partial
from itertools import count

from hal import ControllerError, Pilot, Signals, Tick
from hal.errors import BadInput, InvalidValueError
from hal.log import Log
from hal.replay import ReplayResult, replay_signals
from models.control import ControllerSpec, load_controller
from models.control.loader import seed_generators
from sonarbench_common.isolation import (
    ControllerProcessError,
    load_with_timeout,
    run_in_subprocess,
    step_with_timeout,
)


def replay_log(log: Log, spec: ControllerSpec) -> ReplayResult:
    """Replay `log` with the controller `spec`, which runs in a child process unless it is built in.

    Raises:
        BadInput: The log is damaged or empty, or `spec` is invalid.
    """
    if not spec.source_path:
        return _replay_in_process(log, spec)
    crash = None
    while True:
        try:
            return run_in_subprocess(partial(_replay_in_process, log, spec, crash))
        except ControllerProcessError as error:
            if not error.tick_count:
                return _build_no_response_result(log, error)
            crash = error  # the comparison was lost with the process, so repeat it up to the crash


def _build_no_response_result(log: Log, failure: ControllerError) -> ReplayResult:
    tick_count = sum(1 for _ in log)
    return ReplayResult(tick_count, mismatch_count=tick_count, failure=failure, is_truncated=log.is_truncated)


def _replay_in_process(
    log: Log, spec: ControllerSpec, crash: ControllerProcessError | None = None
) -> ReplayResult:
    """Replay in this process. `crash` is raised instead of running the step that crashed."""
    setup, tick_numbers = log.header.setup, count()
    if spec.source_path:
        seed_generators(log.header.seed)
    try:
        pilot = load_with_timeout(lambda: Pilot(setup.car, load_controller(spec, setup)))
    except InvalidValueError as error:
        raise BadInput(error.message) from None
    except ControllerError as failure:
        return _build_no_response_result(log, failure)

    def run_step(signals: Signals) -> Tick:
        if crash and next(tick_numbers) == crash.tick_count:
            raise crash
        return step_with_timeout(pilot, signals)

    return replay_signals(log, run_step)
