"""`--junit`: a test case for each scenario."""

from collections.abc import Sequence
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, TestCase, TestSuite

from sim.evaluation.outcome import RunError
from sim.evaluation.result import Result
from sonarbench_common.atomic_write import write_atomically
from sonarbench_common.text import escape_control_characters


def write_junit(path: Path, outcomes: Sequence[Result | RunError]) -> None:
    suite = TestSuite("sonarbench")
    suite.add_testcases([_build_test_case(outcome) for outcome in outcomes])
    report = JUnitXml()
    report.add_testsuite(suite)
    report.update_statistics()
    with write_atomically(path) as temporary_path:
        report.write(str(temporary_path))


def _build_test_case(outcome: Result | RunError) -> TestCase:
    if isinstance(outcome, RunError):
        case = TestCase(escape_control_characters(outcome.scenario), "not judged")
        case.result = [Error(escape_control_characters(outcome.message))]
        return case
    case = TestCase(escape_control_characters(outcome.scenario), outcome.board, outcome.wall_seconds)
    case.system_out = escape_control_characters(
        f"controller {outcome.controller}, seed {outcome.seed}, digest {outcome.digest}"
    )
    if failure_lines := [f"{check.name}: {check.message}" for check in outcome.failures]:
        failure = Failure(escape_control_characters(failure_lines[0]))
        failure.text = escape_control_characters("\n".join([*failure_lines, outcome.traceback]))
        case.result = [failure]
    return case
