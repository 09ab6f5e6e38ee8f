"""Runs one scenario to completion, and writes its outputs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol

from hal.errors import BenchError
from models.control.loader import seed_generators
from sim.board import Board, LocalBoard
from sim.episode import Episode
from sim.evaluation.result import Record, Result
from sim.execution.journal import Journal, JournalBoard
from sim.scenario import Scenario, load
from sonarbench_common.isolation import ControllerProcessError, run_in_subprocess


class RunObserver(Protocol):
    def record_tick(self, record: Record) -> None: ...

    def finish_run(self, result: Result) -> Result | None:
        """Optionally return `result` with more diagnostics, for the later observers and the caller.

        After a BenchError, `result` has no checks. Not called after an interrupt or another error.
        """


OutputFactory = Callable[[Episode], AbstractContextManager[RunObserver]]


def run(
    scenario: Scenario | Path | str,
    outputs: Sequence[OutputFactory] = (),
    board: Callable[[], Board] = LocalBoard,
    viewer: OutputFactory | None = None,
) -> Result:
    """Run a scenario and evaluate it.

    A custom controller or sensor runs in a child process, together with the board and the outputs. If that
    process dies, this one repeats the run from a journal of the decisions, and writes the outputs.

    Args:
        scenario: A scenario, or the path of its file.
        outputs: Context managers that take the `Episode` and yield a `RunObserver`.
        board: A callable that returns the `Board` on which the controller runs.
        viewer: An output that shows the run live, and so isn't repeated.

    Returns:
        The result, which is a failure if the controller or a sensor raised, crashed or timed out.

    Raises:
        BadInput: The scenario or its controller can't be used.
        BenchError: The board failed.
    """
    scenario = scenario if isinstance(scenario, Scenario) else load(scenario)
    live_outputs = [viewer, *outputs] if viewer else outputs
    if not scenario.has_custom_code:
        return _run_in_process(scenario, live_outputs, board)
    import_module("numpy.random")  # before the fork, which saves 9 ms in each child
    journal = Journal(scenario)
    try:
        return run_in_subprocess(partial(_run_seeded, scenario, [journal.open, *live_outputs], board))
    except (ControllerProcessError, BenchError) as error:
        if isinstance(error, BenchError) and journal.is_closed:
            raise
        return _run_in_process(scenario, outputs, partial(JournalBoard, journal, error))


def _run_seeded(
    scenario: Scenario, outputs: Sequence[OutputFactory], board_factory: Callable[[], Board]
) -> Result:
    seed_generators(scenario.seed)
    return _run_in_process(scenario, outputs, board_factory)


def _run_in_process(
    scenario: Scenario, outputs: Sequence[OutputFactory], board_factory: Callable[[], Board]
) -> Result:
    return run_episode(Episode(scenario, board_factory()), outputs)


def run_episode(episode: Episode, outputs: Sequence[OutputFactory]) -> Result:
    """Run `episode` to its end in this process, write `outputs`, and close it."""
    scenario = episode.scenario
    with episode, ExitStack() as stack:
        observers = [stack.enter_context(output(episode)) for output in outputs]
        tick_callbacks = [observer.record_tick for observer in observers]
        try:
            for record in episode:
                for tick_callback in tick_callbacks:
                    tick_callback(record)
            result = episode.result()
        except BenchError:
            controller_name, board_kind = scenario.controller_spec.use, episode.board.kind
            for observer in observers:
                observer.finish_run(
                    Result(scenario.name, scenario.seed, controller_name, [], board=board_kind)
                )
            raise
        for observer in observers:
            result = observer.finish_run(result) or result
    return result
