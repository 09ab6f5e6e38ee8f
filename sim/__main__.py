"""`python -m sim`, also installed as `sonarbench-sim`."""

import gc

import typer

from sim.commands import falsify, files, logs, record, run, sweep
from sonarbench_common.command_group import CommandGroup
from sonarbench_common.exit_status import run_command

app = typer.Typer(
    help="Simulate the sonar car, and evaluate its runs.",
    cls=CommandGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.RunCommand)
app.command("replay")(logs.run_replay)
app.command("check")(logs.check_requirements)
app.command("report")(logs.build_report)
app.command()(sweep.sweep)
app.command()(sweep.case)
app.command()(record.record)
app.command()(falsify.falsify)
app.command()(falsify.shrink)
app.command("schema")(files.print_schema)
app.command("examples")(files.copy_examples)


def main() -> None:
    gc.set_threshold(100_000)  # at the default of 700, collections take a twentieth of the start-up time
    run_command(app)


if __name__ == "__main__":
    main()
