"""`doctor`: bench diagnostics."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Option, echo, style

from hil.commands.options import CarOption, PortOption
from sonarbench_common.exit_status import ExitStatus


def diagnose_bench(
    port: PortOption = None,
    car: CarOption = None,
    no_jumpers: Annotated[
        bool, Option("--no-jumpers", help="Confirm that the overlay is live, before any jumper is fitted")
    ] = False,
) -> None:
    """Check a bench step by step. At the first failure, print how to fix it and exit with status 3."""
    from firmware.commands.options import load_selected_car
    from hil.diagnostics import DiagnosticError, run_diagnostics
    from hil.modem_manager import get_modem_manager_hint
    from hil.virtual import virtual_board

    selected_car = load_selected_car(car) if car else None
    with ExitStack() as exit_stack:
        try:
            url = port or exit_stack.enter_context(virtual_board()).url
            for step_name, message in run_diagnostics(url, selected_car, has_jumpers=not no_jumpers):
                echo(f"{style('ok  ', fg='green')}  {step_name:<16} {message}")
        except DiagnosticError as error:
            echo(f"{style('FAIL', fg='red', bold=True)}  {error.step_name:<16} {error.message}")
            if error.fix_hint:
                echo(f"\nTo mend it: {error.fix_hint}.")
            raise typer.Exit(ExitStatus.NOT_EVALUATED) from None
        finally:
            if port and "://" not in port and (hint := get_modem_manager_hint(Path(port))):
                echo(f"\n{style('Warning', fg='yellow', bold=True)}: {hint}.")
    if not port:
        echo("\nThe virtual board works. To check a real one, give --port.")
    elif no_jumpers:
        echo("\nThe overlay is live. Switch the board off, fit the jumpers, and repeat without --no-jumpers.")
    else:
        echo("\nThe bench is ready.")
