"""`dry-run`: a `firmware` command on the virtual board, in a scenario's world."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hal.errors import BadInput
from sim.commands.options import JsonOption, ScenarioArgument, SeedOption, SettingsOption
from sim.commands.run import RunCommand

if TYPE_CHECKING:
    from hil.dry_run.process import Command
    from sim.evaluation.result import Result
    from sim.execution.runner import OutputFactory
    from sim.scenario import Scenario

_COMMAND_NAMES = ("drive", "check", "calibrate")


class CompassChipName(StrEnum):
    HMC5883L = "hmc5883l"
    QMC5883L = "qmc5883l"
    QMC5883P = "qmc5883p"


def run_dry_run(
    scenario: ScenarioArgument,
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND...", help="drive, check or calibrate, with its options", show_default=False
        ),
    ],
    seed: SeedOption = None,
    settings: SettingsOption = None,
    compass: Annotated[
        CompassChipName, Option(case_sensitive=False, help="The chip to emulate")
    ] = CompassChipName.HMC5883L,
    uncalibrated: Annotated[
        bool, Option("--uncalibrated", help="Draw the car's iron and neutral points, as for `calibrate`")
    ] = False,
    as_json: JsonOption = False,
    junit: Annotated[Path | None, Option(help="Write a JUnit XML file")] = None,
    trace: Annotated[Path | None, Option(help="Write a CSV row per tick")] = None,
    plot: Annotated[Path | None, Option(help="Plot a top view of the run")] = None,
    log: Annotated[Path | None, Option(help="Write an MCAP log with the world's ground truth")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page that plays the run back")] = None,
) -> None:
    """Run a `firmware` command on an emulated car in a scenario's world.

    The exit status is the command's if that isn't 0, or else 1 if a check of the world failed.
    """
    from firmware.__main__ import parse_arguments
    from hil.dry_run.process import Command

    if command[0] not in _COMMAND_NAMES:
        raise BadInput(f"the command after -- must be drive, check or calibrate, not {command[0]!r:.60}")
    if scenario.is_dir():
        raise BadInput("a dry run takes one scenario file, not a directory", scenario)
    arguments = parse_arguments(command)
    if command[0] == "calibrate" and arguments.log:
        raise BadInput("`calibrate LOG` doesn't move the car: run it with `python -m firmware`")
    with os.fdopen(os.dup(2 if as_json else 1), "wb") as stdout:
        _DryRun(
            [scenario],
            seed=seed,
            settings=settings,
            as_json=as_json,
            junit=junit,
            trace=trace,
            plot=plot,
            log=log,
            report=report,
            command=Command(command[0], arguments, compass, stdout.fileno()),
            is_uncalibrated=uncalibrated,
        )


@dataclass(kw_only=True)
class _DryRun(RunCommand):
    command: "Command"
    is_uncalibrated: bool
    _command_status: int = field(default=0, init=False)

    def find_inputs(self) -> Iterator[Path]:
        from firmware.pru.build import find_firmware_files
        from hil.dry_run.runner import find_car_file
        from sim.scenario.inputs import find_input_files

        arguments = vars(self.command.arguments)
        yield from find_firmware_files(arguments["firmware"])
        yield from filter(None, [find_car_file(self.command), arguments.get("camera")])
        settings = [*(self.settings or ()), *arguments.get("param", ())]
        yield from find_input_files(self.paths[0], [arguments.get("controller")], settings)

    def get_board_factory(self) -> Any:
        """The episode creates its own board."""

    def get_batch_options(self) -> dict[str, Any]:
        return {"runner": self._run_scenario}

    def execute(self) -> int:
        from hil.dry_run.runner import find_car_file
        from sonarbench_common.atomic_write import check_outputs

        is_calibration = self.command.name == "calibrate"
        if (
            command_output := find_car_file(self.command)
            if is_calibration
            else vars(self.command.arguments).get("log")
        ):
            outputs = self._get_outputs(self.RUN_OUTPUTS + self.SUMMARY_OUTPUTS).values()
            check_outputs([command_output, *outputs], super().find_inputs())
        exit_status = super().execute()
        return self._command_status or exit_status

    def _run_scenario(self, scenario: "Scenario", outputs: Sequence["OutputFactory"], *_: object) -> "Result":
        from hil.dry_run.runner import run_dry

        result = run_dry(scenario, outputs, self.command, self.is_uncalibrated)
        self._command_status = result.details.get("exit_status", 0)
        return result
