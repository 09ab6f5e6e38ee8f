"""Selects a dry run's car file and its true car, and runs it."""

import os
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from firmware import install_paths
from firmware.commands.options import load_selected_car
from firmware.drivers.registry import allocate_connections
from hal import TICK, Car
from hal.errors import BadInput, BenchError, InvalidValueError
from hil.dry_run.calibration import draw_uncalibrated_car, get_calibration, reset_calibration
from hil.dry_run.episode import CommandBoard, DryRunEpisode
from hil.dry_run.process import Command
from sim.evaluation.result import Result
from sim.execution.runner import OutputFactory, run_episode
from sim.scenario import Scenario
from sim.scenario.expect import Expect
from sonarbench_common.atomic_write import write_file
from sonarbench_common.car_file import format_car_yaml
from sonarbench_common.class_loader import split_class_reference
from sonarbench_common.isolation import ControllerProcessError, run_in_subprocess

_MARKER = "# Written by `hil dry-run`: its calibration is that of a simulated car.\n"


def find_car_file(command: Command) -> Path | None:
    """Return the command's car file, or None for the scenario's car.

    Without --car, ./car.yaml is used only if a dry run wrote it. Any other may describe a real car.
    """
    path = Path(install_paths.CAR_FILE_NAME)
    if command.arguments.car or (path.is_file() and _MARKER.strip().encode() in path.read_bytes()):
        return command.arguments.car or path
    if command.name == "calibrate" and path.exists():
        message = (
            "a dry run would replace this car's calibration with a simulated one; pass `--car FILE` after --"
        )
        raise BadInput(message, path)
    return path if command.name == "calibrate" else None


def run_dry(
    scenario: Scenario, outputs: Sequence[OutputFactory], command: Command, is_uncalibrated: bool
) -> Result:
    """Run `command` in the world of `scenario`.

    Args:
        scenario: The scenario, which acts as if it were deployed on the car.
        outputs: The outputs of the world's side of the run.
        command: The command.
        is_uncalibrated: Draw the car's iron and neutral points even if the car file is the scenario's.
    """
    try:
        allocate_connections(scenario.car.model)
    except InvalidValueError as error:
        raise scenario.locate_car_error(error) from None
    with TemporaryDirectory(prefix="sonarbench-") as directory:
        car, car_path = scenario.car.model, find_car_file(command)
        details: dict[str, Any] = {
            "command": f"firmware {command.name}",
            "car file": str(car_path or "the scenario's car"),
        }
        if car_path is None:
            _write_car_file(car_path := Path(directory, install_paths.CAR_FILE_NAME), car)
        elif command.name == "calibrate" and not car_path.exists():
            _write_car_file(car_path, reset_calibration(car))
        file_car = load_selected_car(car_path)
        if command.name != "check":
            _validate_same_sensors(file_car, car, car_path)
        if (
            is_uncalibrated
            or command.name == "calibrate"
            or get_calibration(file_car) != get_calibration(car)
        ):
            car = draw_uncalibrated_car(scenario)
            details["car file"] += ", on a car whose iron and neutral points were drawn from the seed"
        overrides = {"car": car_path, "deployed_controller": scenario.controller_spec}
        command = command._replace(arguments=Namespace(**vars(command.arguments) | overrides))
        run = partial(_run_command, _adapt_scenario(scenario, car, command.name), outputs, command, details)
        try:
            result = run_in_subprocess(run) if car.sensors or scenario.expect.custom else run()
        except ControllerProcessError as error:
            raise BenchError(f"the scenario's own code failed: {error}") from None
    return result


def _run_command(
    scenario: Scenario, outputs: Sequence[OutputFactory], command: Command, details: dict[str, Any]
) -> Result:
    return run_episode(DryRunEpisode(scenario, CommandBoard(command, details)), outputs)


def _adapt_scenario(scenario: Scenario, car: Car, command_name: str) -> Scenario:
    """Return `scenario` with the true car. Only `drive` has a mission; the others must just not collide."""
    if command_name == "calibrate":
        car = replace(car, tick=TICK)  # `calibrate` ignores the car's own
    changes: dict[str, Any] = {"car": scenario.car.model_copy(update={"model": car})}
    if command_name != "drive":
        changes["expect"] = Expect().model_copy(update={"reach_goal": None})
    return scenario.model_copy(update=changes)


def _validate_same_sensors(file_car: Car, car: Car, path: Path) -> None:
    for key in ("sensor_names", "ping_order", "tick"):
        if (actual := getattr(file_car, key)) != (expected := getattr(car, key)):
            message = (
                f"{key.replace('_names', 's')}: this car has {actual}, but the scenario's has {expected}"
            )
            raise BadInput(message, path)


def _write_car_file(path: Path, car: Car) -> None:
    sensors = {}
    for name, config in car.sensors.items():
        source_path = os.path.relpath(config.get_source_path(car.directory).resolve(), path.parent.resolve())
        sensors[name] = replace(config, use=f"{source_path}:{split_class_reference(config.use)[1]}")
    write_file(path, (_MARKER + format_car_yaml(replace(car, sensors=sensors).to_dict())).encode())
