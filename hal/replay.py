"""Running a controller on a log's signals, and comparing its commands with the logged ones."""

from collections.abc import Callable
from dataclasses import dataclass

from hal.controller import Controller, ControllerError
from hal.log import Log
from hal.signals import Signals
from hal.step import Digest, Pilot, Tick


@dataclass
class ReplayResult:
    """The comparison of a replay with its log.

    Attributes:
        tick_count: The number of ticks in the log.
        mismatch_count: The number of ticks whose command differs from the logged one.
        logged_tick: The first such tick, as logged.
        replayed_tick: The same tick, as replayed; None if the controller had failed.
        failure: The controller's error, if it failed.
        failure_tick: The tick number of `failure`; `tick_count` if the logged controller failed there too.
        first_frame_mismatch: The first tick whose signals were decoded to a different frame.
        first_state_mismatch: The first tick with a different `state`.
        digest: The digest of the replayed frames and commands.
        is_truncated: Whether the log has no result.
    """

    tick_count: int = 0
    mismatch_count: int = 0
    logged_tick: Tick | None = None
    replayed_tick: Tick | None = None
    failure: ControllerError | None = None
    failure_tick: int | None = None
    first_frame_mismatch: int | None = None
    first_state_mismatch: int | None = None
    digest: str = ""
    is_truncated: bool = False

    @property
    def matches(self) -> bool:
        """Whether the log has a tick, and every replayed command equals the logged one."""
        return self.tick_count > 0 and self.mismatch_count == 0


def replay(log: Log, controller: Controller) -> ReplayResult:
    """Run `controller` on the signals in `log`, and compare each command with the logged one.

    Args:
        log: The log to replay.
        controller: A new controller, created with `log.header.setup`.

    Returns:
        The comparison. An exception from the controller's `step` is stored in its `failure`.

    Raises:
        BadInput: The log is damaged or has no tick.
        InvalidValueError: The controller's `states` attribute is malformed.
    """
    return replay_signals(log, Pilot(log.header.setup.car, controller).step)


def replay_signals(log: Log, step: Callable[[Signals], Tick]) -> ReplayResult:
    """Like `replay`, with any `step` function from signals to a tick."""
    result, digest = ReplayResult(), Digest()

    def try_step(signals: Signals) -> Tick | None:
        try:
            return None if result.failure else step(signals)
        except ControllerError as failure:
            result.failure, result.failure_tick = failure, result.tick_count
            return None

    for logged_tick, signals, _ in log:
        if tick := try_step(signals):
            digest.add_tick(tick)
            if tick.frame != logged_tick.frame and result.first_frame_mismatch is None:
                result.first_frame_mismatch = tick.number
            if tick.state != logged_tick.state and result.first_state_mismatch is None:
                result.first_state_mismatch = tick.number
        if not tick or tick.wheels != logged_tick.wheels:
            if not result.mismatch_count:
                result.logged_tick, result.replayed_tick = logged_tick, tick
            result.mismatch_count += 1
        result.tick_count += 1
    if log.unanswered_signals:
        try_step(log.unanswered_signals)
    result.digest, result.is_truncated = str(digest), log.is_truncated
    return result
