"""`run`, for the simulator and for the bench: the two differ only in their board."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import typer
from typer import Argument, Option

from sim.commands.options import ControllerOption, JobsOption, JsonOption, SeedOption, SettingsOption

if TYPE_CHECKING:
    from sim.board import Board

DIRECTORY_HELP_SUFFIX = "; with several scenarios, a directory"


@dataclass
class RunCommand:
    """Run and evaluate scenarios. Exit 0: all passed. 1: a check failed. 2: bad input. 3: not evaluated."""

    RUN_OUTPUTS: ClassVar[tuple[str, ...]] = ("trace", "plot", "log")  # options with a file for each run
    SUMMARY_OUTPUTS: ClassVar[tuple[str, ...]] = ("junit", "report")

    paths: Annotated[list[Path], Argument(help="Scenario files, or directories of them", show_default=False)]
    seed: SeedOption = None
    controller: ControllerOption = None
    settings: SettingsOption = None
    jobs: JobsOption = None
    as_json: JsonOption = False
    junit: Annotated[Path | None, Option(help="Write a JUnit XML file")] = None
    trace: Annotated[Path | None, Option(help=f"Write a CSV row per tick{DIRECTORY_HELP_SUFFIX}")] = None
    plot: Annotated[Path | None, Option(help=f"Plot a top view of the run{DIRECTORY_HELP_SUFFIX}")] = None
    log: Annotated[
        Path | None, Option(help=f"Write an MCAP log, for replay and Foxglove{DIRECTORY_HELP_SUFFIX}")
    ] = None
    report: Annotated[Path | None, Option(help="Write one HTML page that plays every run back")] = None
    gui: Annotated[bool, Option("--gui", help="Show each run live in PyBullet's window")] = False

    def __post_init__(self) -> None:
        with self._guard_outputs():
            exit_status = self.execute()
        raise typer.Exit(exit_status)

    def find_inputs(self) -> Iterator[Path]:
        """Yield every file that a run may read."""
        from sim.execution.batch import find_scenario_files
        from sim.scenario.inputs import find_input_files

        for file in find_scenario_files(self.paths)[0]:
            yield from find_input_files(file, [self.controller], self.settings)

    def _get_outputs(self, kinds: tuple[str, ...]) -> dict[str, Path]:
        return {kind: path for kind in kinds if (path := getattr(self, kind))}

    def _guard_outputs(self) -> AbstractContextManager[None]:
        if not self._get_outputs(self.RUN_OUTPUTS + self.SUMMARY_OUTPUTS):
            return nullcontext()  # Import nothing yet: `hil run` imports while the board boots.
        from sim.execution.batch import find_scenario_files
        from sim.outputs.output_paths import resolve_output_paths
        from sim.outputs.summaries import guard_outputs

        files, _ = find_scenario_files(self.paths)
        paths_by_run = resolve_output_paths(self._get_outputs(self.RUN_OUTPUTS), self.paths, files)
        run_outputs = [output for paths in paths_by_run for output in paths.items()]
        scenario_name = " ".join(map(str, self.paths))
        return guard_outputs(
            self._get_outputs(self.SUMMARY_OUTPUTS), run_outputs, self.find_inputs, scenario_name
        )

    def get_board_factory(self) -> Callable[[], "Board"]:
        """Return a callable that creates each run's board. With --jobs it must be picklable."""
        from sim.board import LocalBoard
        from sonarbench_common.isolation import allow_debugger

        if (self.jobs or 1) == 1:  # parallel runs would compete for the terminal
            allow_debugger()
        return LocalBoard

    def get_batch_options(self) -> dict[str, Any]:
        """Return the board's own keyword arguments of `ScenarioBatch`."""
        return {}

    def execute(self) -> int:
        from sim.evaluation.outcome import get_exit_status
        from sim.execution.batch import ScenarioBatch
        from sim.outputs.console import print_outcome, print_totals, reserve_stdout
        from sim.scenario.overrides import parse_settings

        overrides = parse_settings(self.settings or []) | ({} if self.seed is None else {"seed": self.seed})
        outputs = self._get_outputs(self.RUN_OUTPUTS)
        batch = ScenarioBatch(
            overrides,
            self.controller,
            outputs,
            self.get_board_factory(),
            self.jobs or 1,
            self.report,
            self.gui,
            **self.get_batch_options(),
        )
        outcomes = []
        with reserve_stdout() as stdout:
            for outcome in batch.run(self.paths):
                print_outcome(outcome, stdout, self.as_json, self.report)
                outcomes.append(outcome)
            if len(outcomes) > 1 and not self.as_json:
                print_totals(outcomes, stdout)
        if self.junit:
            from sim.outputs.junit import write_junit

            write_junit(self.junit, outcomes)
        return get_exit_status(outcomes)
