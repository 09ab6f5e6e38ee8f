"""Evaluating requirements on a stored log."""

from collections.abc import Mapping
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

from hal import trig
from hal.errors import BadInput, InvalidValueError
from hal.log import Log
from hal.log.reader import MALFORMED_DATA_ERRORS, build_damaged_log_error
from hal.log.records import Truth
from hal.value_rules import normalize_keys, validate_keys
from sim.evaluation.custom_checks import CustomCheckRunner, create_custom_checks
from sim.evaluation.requirements.columns import RunContext
from sim.evaluation.requirements.evaluator import RequirementEvaluator
from sim.evaluation.result import Check, Record, Result
from sim.scenario import Scenario
from sim.scenario.expect import Expect
from sim.scenario.world import World
from sonarbench_common.exit_status import ExitStatus
from sonarbench_common.schema import Section, validate_document
from sonarbench_common.yaml import Document, read_yaml

_NO_TRUTH = Truth((nan, nan, nan), None, nan, None, ())


class _Specification(Section):
    """The sections of a scenario that apply to a log. They are valid without the scenario's other files."""

    world: World = World()
    expect: Expect = Expect()


class LogEvaluation(NamedTuple):
    """The evaluation of one log.

    Attributes:
        checks: One for each requirement and each custom check that was run.
        is_complete: False if the log is truncated or its controller failed, so that it can't pass.
        skipped_custom_count: The number of the log's own custom checks, which are never run.
    """

    checks: list[Check]
    is_complete: bool
    skipped_custom_count: int

    @property
    def passed(self) -> bool:
        return self.is_complete and all(check.passed for check in self.checks)

    @property
    def exit_status(self) -> ExitStatus:
        if self.is_complete:
            return ExitStatus(not self.passed)
        has_violation = any(check.tested and not check.passed for check in self.checks)
        return ExitStatus.FAILED if has_violation else ExitStatus.NOT_EVALUATED


def check_log(log_path: Path | str, scenario_path: Path | str | None = None) -> LogEvaluation:
    """Evaluate requirements on a log, in constant memory.

    Args:
        log_path: The MCAP log of a simulated run, a bench run or a drive.
        scenario_path: A file with `expect.requirements` or `expect.custom`, and optionally `world.zones`.
            By default the log's own requirements are evaluated, and no code is run.

    Returns:
        The evaluation.

    Raises:
        BadInput: The log or the file is invalid, or there is nothing to evaluate.
    """
    log = Log(log_path)
    document = read_yaml(Path(scenario_path)) if scenario_path else Document(log.header.scenario, log.path)
    specification = _parse_specification(document)
    expect = specification.expect
    custom_configs = expect.custom if scenario_path else ()
    if not expect.requirements and not custom_configs:
        hint = "" if scenario_path else "; name a file that has some with --scenario"
        raise BadInput(f"there is no `expect.requirements` to evaluate{hint}", document.file)
    context = _build_context(log, specification.world.zones)
    try:
        evaluators: list[RequirementEvaluator | CustomCheckRunner] = [
            RequirementEvaluator(expect.requirements, context, log.header.states),
            *create_custom_checks(custom_configs, Path(document.file).parent),
        ]
    except InvalidValueError as error:
        raise document.locate_error(error) from None
    previous_truth = None
    for tick, signals, truth in log:
        truth = truth or _NO_TRUTH
        if truth.speed is None:
            truth = _estimate_motion(truth, previous_truth or truth, context.car.tick)
        record, previous_truth = Record(tick, signals, **truth._asdict()), truth
        for evaluator in evaluators:
            evaluator.add_record(record)
    return LogEvaluation(
        [check for evaluator in evaluators for check in evaluator.evaluate_checks()],
        log.result is not None and not log.unanswered_signals and not _has_crashed(log.result),
        len(expect.custom) - len(custom_configs),
    )


def _has_crashed(result: Mapping[str, Any]) -> bool:
    """Whether the logged run was ended by its controller, a sensor or the firmware. A drive has no checks."""
    checks = Result.from_dict(dict(result)).failures if "checks" in result else []
    return any(check.is_crash or check.name == "firmware" for check in checks)


def _parse_specification(document: Document) -> _Specification:
    try:
        sections = validate_keys(document.data, Scenario.model_fields, ())
        zones = normalize_keys(sections.get("world"), ("world",)).get("zones")
    except InvalidValueError as error:
        raise document.locate_error(error) from None
    data = {"world": {"zones": zones}, "expect": sections.get("expect")}
    return validate_document(_Specification, Document(data, document.file, document.line_numbers))


def _build_context(log: Log, zones: Mapping[str, Any]) -> RunContext:
    """`zones` are added to the log's own, and replace those of the same name."""
    scene = log.header.scene or {}
    try:
        fault_targets = [tuple(fault["sensors"]) for fault in scene.get("faults", ())]
        all_zones = {**World.model_validate({"zones": scene.get("zones")}).zones, **zones}
        return RunContext(log.header.setup.car, all_zones, scene.get("goal"), fault_targets)
    except MALFORMED_DATA_ERRORS as error:
        raise build_damaged_log_error(log.path, error) from None


def _estimate_motion(truth: Truth, previous_truth: Truth, tick: float) -> Truth:
    """A log of release 0.1.0 has only poses, to 0.1 mm and 0.01°. `stopped` stays missing."""
    (x, y, heading), (previous_x, previous_y, previous_heading) = truth.pose, previous_truth.pose
    return truth._replace(
        speed=abs(complex(x - previous_x, y - previous_y)) / tick,
        turn_rate=trig.wrap(heading - previous_heading) / tick,
    )
