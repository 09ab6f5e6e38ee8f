"""The outcome of a scenario in a command: a result, or the error that prevented its evaluation."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.evaluation.result import Result
from sonarbench_common.exit_status import ExitStatus


class RunError(NamedTuple):
    scenario: str
    exit_status: ExitStatus
    message: str


def get_exit_status(outcomes: Sequence[Result | RunError]) -> ExitStatus:
    """Return the highest exit status among `outcomes`."""
    return max(
        outcome.exit_status if isinstance(outcome, RunError) else ExitStatus(not outcome.passed)
        for outcome in outcomes
    )
