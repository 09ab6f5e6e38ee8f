"""Runs a batch of scenario files. An error in one doesn't stop the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from hal.errors import BadInput, BenchError
from sim.board import Board, LocalBoard
from sim.evaluation.outcome import RunError
from sim.evaluation.result import Result
from sim.execution import WorkerLostError, create_executor
from sim.execution.runner import OutputFactory
from sim.execution.runner import run as run_scenario
from sim.outputs import import_output
from sim.outputs.input_guard import InputGuard
from sim.outputs.output_paths import PreviousOutputs, resolve_output_paths
from sim.scenario import find_scenarios, load
from sonarbench_common.exit_status import classify_error

if TYPE_CHECKING:
    from sim.outputs.report import RunSection


class _Task(NamedTuple):
    scenario_path: Path
    output_paths: Mapping[str, Path]
    previous_outputs: PreviousOutputs
    report_log_path: Path | None  # a temporary log, from which the report is built


_TaskResult = tuple[Result | RunError, "RunSection | None"]


@dataclass(frozen=True)
class ScenarioBatch:
    overrides: Mapping[str, Any] = field(default_factory=dict)  # by dotted key
    controller: str | None = None
    output_paths: Mapping[str, Path] = field(
        default_factory=dict
    )  # directories, if there are several scenarios
    board_factory: Callable[[], Board] = LocalBoard
    jobs: int = 1
    report_path: Path | None = None  # written after the last outcome
    show_gui: bool = False
    # A board's own outputs: by kind, those that take a path from `output_paths`; then those of every run.
    board_outputs: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    board_observers: Sequence[OutputFactory] = ()
    runner: Callable[..., Result] = run_scenario  # has the parameters of `sim.run`

    def run(self, paths: Sequence[Path]) -> Iterator[Result | RunError]:
        """Yield an outcome for each scenario in `paths`, in order. The caller validates the output paths."""
        task_results = []
        for task_result in self._run_tasks(paths):
            task_results.append(task_result)
            yield task_result[0]
        if self.report_path:
            from sim.outputs.report import build_run_section, write_report

            sections = [section or build_run_section(outcome) for outcome, section in task_results]
            write_report(self.report_path, sections)

    def _run_tasks(self, paths: Sequence[Path]) -> Iterator[_TaskResult]:
        files, errors = find_scenario_files(paths)
        yield from ((error, None) for error in errors)
        paths_by_run = resolve_output_paths(self.output_paths, paths, files)
        with ExitStack() as stack:
            # This process owns the directory, so that a killed worker doesn't leave it behind.
            directory = self.report_path and stack.enter_context(TemporaryDirectory(prefix="sonarbench-"))
            log_paths = [
                Path(directory, f"{index}.mcap") if directory else None for index in range(len(files))
            ]
            tasks = list(map(_Task, files, paths_by_run, map(PreviousOutputs, paths_by_run), log_paths))
            executor = stack.enter_context(create_executor(min(self.jobs, len(tasks)) or 1))
            yield from executor.map(self._run_task, tasks, on_worker_lost=_handle_lost_worker)

    def _run_task(self, task: _Task) -> _TaskResult:
        try:
            scenario = load(task.scenario_path)
            scenario = scenario.driven_by(self.controller) if self.controller else scenario
            scenario = scenario.changed(self.overrides)
            paths = [
                *task.output_paths.items(),
                *([("log", task.report_log_path)] if task.report_log_path else []),
            ]
            outputs: list[OutputFactory] = [
                *self.board_observers,
                *(
                    partial(self.board_outputs.get(kind) or import_output(kind), path.absolute())
                    for kind, path in paths
                ),
            ]
            board_factory, guard = self.board_factory, InputGuard(task.output_paths.values())
            if scenario.has_custom_code and guard.existing_paths:
                outputs.insert(0, guard.open)
                board_factory = partial(guard.create_board, board_factory)
            outcome: Result | RunError
            try:
                outcome = self.runner(
                    scenario, outputs, board_factory, import_output("gui") if self.show_gui else None
                )
            except BenchError as error:
                outcome = RunError(str(task.scenario_path), *classify_error(error))
            return _finish_task(task, outcome)
        except Exception as error:
            if (
                isinstance(error, OSError)
                and task.report_log_path
                and error.filename == str(task.report_log_path)
            ):
                error.filename2 = str(self.report_path)
            return RunError(str(task.scenario_path), *classify_error(error)), None


def _handle_lost_worker(task: _Task, error: WorkerLostError) -> _TaskResult:
    return _finish_task(task, RunError(str(task.scenario_path), *classify_error(error)))


def _finish_task(task: _Task, outcome: Result | RunError) -> _TaskResult:
    task.previous_outputs.remove_stale_files()
    if not task.report_log_path:
        return outcome, None
    from sim.outputs.report import build_run_section

    section = build_run_section(outcome, task.report_log_path)
    task.report_log_path.unlink(missing_ok=True)
    return outcome, section


def find_scenario_files(paths: Sequence[Path]) -> tuple[list[Path], list[RunError]]:
    """Return the scenario files in `paths`, and an error for each path that has none."""
    files, errors = [], []
    for path in paths:
        try:
            files += find_scenarios(path)
        except BadInput as error:
            errors.append(RunError(str(path), *classify_error(error)))
    return files, errors
