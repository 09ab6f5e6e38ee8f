"""`python -m hil`, also installed as `sonarbench-hil`."""

import typer

from hil.commands import board, deploy, doctor, dry_run, mutate, regress, run
from sonarbench_common.command_group import CommandGroup
from sonarbench_common.exit_status import run_command

app = typer.Typer(
    help="Test the firmware, on a real or a virtual bench.",
    cls=CommandGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.BenchRunCommand)
app.command("dry-run")(dry_run.run_dry_run)
app.command("regress")(regress.run_regression_suite)
app.command("mutate")(mutate.run_mutation_tests)
app.command("doctor")(doctor.diagnose_bench)
app.command("deploy")(deploy.deploy_to_board)
app.command("board")(board.serve_board)


def main() -> None:
    run_command(app)


if __name__ == "__main__":
    main()
