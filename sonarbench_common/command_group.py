"""The typer group of `sim`, `hil` and `models`. The board has no typer, so `firmware` uses argparse."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sonarbench_common.verbosity import VERBOSE_FLAGS, VERBOSE_HELP, configure_logging


class CommandGroup(TyperGroup):
    """Adds `-v` to each of its commands."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        template = typer.Typer(add_completion=False)
        template.command()(_declare_shared_options)
        shared_options = typer.main.get_command(template).params
        for command in self.commands.values():
            command.params += shared_options


def _apply_verbosity(verbosity: int) -> None:
    configure_logging(verbosity)


def _declare_shared_options(
    verbosity: Annotated[
        int,
        typer.Option(
            *VERBOSE_FLAGS,
            count=True,
            help=VERBOSE_HELP,
            callback=_apply_verbosity,
            expose_value=False,
            show_default=False,
            metavar="",
        ),
    ] = 0,
) -> None:
    """typer builds options only from a function's signature."""
