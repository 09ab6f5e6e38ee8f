"""`regress`: the regression suite and the scenarios, under pytest."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from firmware.pru import SONAR_ELF
from hal.errors import BadInput
from hil.commands.options import (
    AdapterOption,
    CarOption,
    FirmwareOption,
    PortOption,
    reject_with_adapter,
    validate_elf,
)
from hil.regression import build_suite_arguments
from sonarbench_common.verbosity import get_verbosity


def run_regression_suite(
    scenarios: Annotated[
        list[Path] | None, Argument(help="Scenario files, or directories", show_default="the examples")
    ] = None,
    port: PortOption = None,
    firmware: FirmwareOption = SONAR_ELF,
    adapter: AdapterOption = None,
    car: CarOption = None,
    evidence: Annotated[Path, Option(help="Each run's logs go in a new subdirectory")] = Path("evidence"),
    reset_command: Annotated[str | None, Option(help="A shell command that resets a hung board")] = None,
    reset_wait: Annotated[float, Option(min=0, help="Reconnection timeout after a reset, in seconds")] = 120,
    no_scenarios: Annotated[bool, Option("--no-scenarios", help="Run only the firmware tests")] = False,
    keyword_expression: Annotated[
        str | None, Option("-k", help="Run only the tests whose names match, as in pytest")
    ] = None,
    exit_first: Annotated[bool, Option("-x", help="Stop at the first failure")] = False,
    seed: Annotated[int, Option(help="The seed of a virtual board's initial registers and RAM")] = 0,
) -> None:
    """Run the regression suite. Exit 0: all passed. 1: a test failed. 2: bad input. 3: not evaluated."""
    import pytest

    from hil.plugin.exit_status import ExitStatusPlugin

    if scenarios and no_scenarios:
        raise BadInput("--no-scenarios would exclude this path; omit the option or the path", scenarios[0])
    adapter_plugins = []
    if adapter is None:
        validate_elf(firmware)
    else:
        from hil.adapter.plugin import AdapterPlugin

        reject_with_adapter({"--port": port, "--car": car, "--reset-command": reset_command})
        adapter_plugins.append(AdapterPlugin(adapter, firmware, seed))
        no_scenarios = not scenarios  # the examples expect the packaged firmware's statuses and timing
    scenario_files = [] if no_scenarios else _find_valid_scenarios(scenarios)
    options = {
        "port": port,
        "firmware": firmware,
        "car": car,
        "evidence": evidence,
        "reset-command": reset_command,
        "reset-wait": reset_wait,
        "seed": seed,
    }
    arguments = build_suite_arguments(options)
    arguments += [*["-x"] * exit_first, *([f"-k={keyword_expression}"] if keyword_expression else [])]
    if get_verbosity():
        arguments.append("--capture=sys")  # the default would capture the log handler's file descriptor
    plugin = ExitStatusPlugin(scenario_files)
    pytest_status = pytest.main([*arguments, *map(str, scenario_files)], [plugin, *adapter_plugins])
    raise typer.Exit(plugin.get_exit_status(pytest_status))


def _find_valid_scenarios(paths: list[Path] | None) -> list[Path]:
    from sim.scenario import EXAMPLES_DIRECTORY, find_scenarios, load

    scenario_files = [file for path in paths or [EXAMPLES_DIRECTORY] for file in find_scenarios(path)]
    for file in scenario_files:
        load(file)  # so that an invalid scenario is reported before any test runs
    return [file.absolute() for file in scenario_files]
