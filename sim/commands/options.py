"""Options shared by several commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

DEFAULT_MAX_INVALID = 0.1
CONTROLLER_HELP = "A built-in controller's name, or file.py:Class"


def parse_fraction(text: str | float) -> float:
    """Parse `95%`, `95` or `0.95` as 0.95."""
    number, percent_sign, remainder = str(text).partition("%")
    try:
        value = float(number + remainder)
    except ValueError:
        value = -1
    if not 0 <= value <= 100:
        raise BadParameter(f"expected a rate like 95% or 0.95, not '{text}'")
    return value / 100 if percent_sign or value > 1 else value


ScenarioArgument = Annotated[Path, Argument(help="A scenario", show_default=False)]
ScenarioOutputOption = Annotated[Path, Option(help="The scenario to write")]
ControllerOption = Annotated[
    str | None, Option(help=f"{CONTROLLER_HELP}, overriding the scenario's or the log's")
]
SeedOption = Annotated[int | None, Option(help="Override the scenario's seed")]
SettingsOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a scenario value, as in car.heading=30"),
]
JobsOption = Annotated[
    int | None,
    Option(min=1, max=1024, help="Number of parallel runs; by default one for each core, or one with `run`"),
]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers")
]
JsonOption = Annotated[bool, Option("--json", help="Print a line of JSON for each run, and nothing else")]
MaxInvalidOption = Annotated[
    float,
    Option(
        metavar="FRACTION", parser=parse_fraction, help="Exit 3 if the fraction of invalid runs exceeds this"
    ),
]
