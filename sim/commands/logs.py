"""Commands that read logs. They need neither PyBullet nor the scenario's files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hal.errors import BadInput
from sim.commands.options import ControllerOption, JsonOption
from sonarbench_common.discovery import find_files
from sonarbench_common.exit_status import ExitStatus


def run_replay(
    path: Annotated[Path, Argument(metavar="LOG.mcap", show_default=False)],
    controller: ControllerOption = None,
    params: Annotated[
        list[str] | None, Option("--param", metavar="NAME=VALUE", help="Change a parameter; NAME= removes it")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Feed a log's signals to a controller. Exit 0: its commands match the log. 1: they differ."""
    from hal.log import Log
    from models.control.replay_spec import resolve_replay_spec
    from sim.execution.replay import replay_log
    from sim.outputs.console import reserve_stdout
    from sim.outputs.replay_summary import print_replay_summary
    from sonarbench_common.yaml import parse_yaml

    log = Log(path)
    spec = resolve_replay_spec(log, controller)
    for param in params or []:
        name, separator, value = (part.strip() for part in param.partition("="))
        if not name or not separator or not (value or name in spec.params):
            raise BadInput(
                f"--param takes NAME=VALUE, such as kp=2, or a logged parameter's NAME=, not '{param}'"
            )
        updated_params = dict(spec.params)
        if not value:
            del updated_params[name]
        elif name == "weights":
            updated_params[name] = str(Path(value).absolute())
        else:
            updated_params[name] = parse_yaml(value, f"--param {name}").data
        spec = spec._replace(params=updated_params)
    with reserve_stdout() as stdout:
        result = replay_log(log, spec)
        print_replay_summary(log, spec.use, result, stdout, as_json)
    raise typer.Exit(ExitStatus.PASSED if result.matches else ExitStatus.FAILED)


def check_requirements(
    path: Annotated[Path, Argument(metavar="LOG.mcap", show_default=False)],
    scenario: Annotated[
        Path | None, Option(help="A file with the requirements, zones and custom checks; default: the log's")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate requirements on a log. Exit 0: all passed. 1: one didn't. 3: the log is incomplete."""
    from sim.evaluation.log_checks import check_log
    from sim.outputs.console import reserve_stdout
    from sim.outputs.log_check_summary import print_log_evaluation

    with reserve_stdout() as stdout:
        evaluation = check_log(path, scenario)
        print_log_evaluation(path, evaluation, stdout, as_json)
    raise typer.Exit(evaluation.exit_status)


def build_report(
    paths: Annotated[list[Path], Argument(help="Logs, or directories of logs", show_default=False)],
    out: Annotated[Path, Option("--out", "--report", help="The HTML file to write", show_default=False)],
) -> None:
    """Build the HTML report from logs. Exit 0: written, even for failed runs. 2: a log is invalid."""
    from sim.outputs.output_paths import check_output_paths
    from sim.outputs.report import RunSection, read_run_section, write_report

    sections: list[RunSection] = []
    files: list[Path] = []
    errors: list[BadInput] = []

    def add_error(path: Path, error: BadInput) -> None:
        typer.echo(f"error: {error}", err=True)
        errors.append(error)
        sections.append(RunSection(str(path), message=error.message))

    for path in paths:
        try:
            files += _find_logs(path)
        except BadInput as error:
            add_error(path, error)
    check_output_paths([("report", out)], files)
    for file in files:
        try:
            sections.append(read_run_section(file))
        except BadInput as error:
            add_error(file, error)
    write_report(out, sections)  # even with only errors, or an earlier report would look current
    if log_count := len(sections) - len(errors):
        typer.echo(f"Wrote {out}, from {log_count} log{'' if log_count == 1 else 's'}.")
    raise typer.Exit(ExitStatus.BAD_INPUT if errors else ExitStatus.PASSED)


def _find_logs(path: Path) -> list[Path]:
    log_paths = find_files(path, (".mcap",)) if path.is_dir() else [path]
    if not log_paths:
        raise BadInput("there is no .mcap file in this directory", path)
    return log_paths
