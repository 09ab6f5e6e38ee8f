"""The JUnit file and the report summarize a whole command, so an error must replace any earlier ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from hal.errors import BadInput
from sim.evaluation.outcome import RunError
from sim.outputs.output_paths import check_output_paths
from sonarbench_common.exit_status import ExitStatus, classify_error

_UNFINISHED_MESSAGE = "the command is still running, or was killed before it finished"


@contextmanager
def guard_outputs(
    summary_paths: Mapping[str, Path],
    run_outputs: Sequence[tuple[str, Path]],
    find_inputs: Callable[[], Iterable[Path]],
    scenario_name: str,
) -> Iterator[None]:
    """Validate every output path. Write any error from the validation or the block to `summary_paths`.

    An earlier summary is replaced on entry, because nothing can be written after SIGKILL or a power failure.
    """
    outputs = [*run_outputs, *summary_paths.items()]
    try:
        check_output_paths(outputs, find_inputs())
        earlier_summaries = {kind: path for kind, path in summary_paths.items() if path.is_file()}
        _write_error(
            earlier_summaries, RunError(scenario_name, ExitStatus.NOT_EVALUATED, _UNFINISHED_MESSAGE)
        )
        yield
    except (Exception, KeyboardInterrupt) as error:
        for kind, path in summary_paths.items():
            other_outputs = (other_path for other_kind, other_path in outputs if other_kind != kind)
            with suppress(BadInput, OSError):  # `error` is the one to report
                check_output_paths([(kind, path)], chain(find_inputs(), other_outputs))
                _write_error({kind: path}, RunError(scenario_name, *classify_error(error)))
        raise


def _write_error(paths: Mapping[str, Path], error: RunError) -> None:
    if "junit" in paths:
        from sim.outputs.junit import write_junit

        write_junit(paths["junit"], [error])
    if "report" in paths:
        from sim.outputs.report import build_run_section, write_report

        write_report(paths["report"], [build_run_section(error)])
