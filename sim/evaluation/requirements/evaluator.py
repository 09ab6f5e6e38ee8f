"""Feeding a run's records to its requirements' monitors, and converting their verdicts to checks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hal.errors import InvalidValueError, format_unknown_name
from sim.evaluation.requirements.columns import RecordBlock, RunContext
from sim.evaluation.requirements.monitors import Verdict, create_monitor
from sim.evaluation.result import Check, Record
from sim.scenario.expect import contains_state
from sim.scenario.expression import TELEMETRY_PREFIX, ValueType, Variables
from sim.scenario.requirements import Requirement, get_check_names, parse_requirements

# Evaluating a block with NumPy costs a fraction of interpreting each expression at each tick.
BLOCK_TICKS = 1024


class RequirementEvaluator:
    """Raises InvalidValueError for an invalid expression, or for a state that isn't in `declared_states`."""

    def __init__(
        self, requirements: Sequence[Requirement], context: RunContext, declared_states: Sequence[str] | None
    ) -> None:
        self._requirements, self._context = requirements, context
        self._conditions = parse_requirements(requirements, context.variables)
        self._monitors = [
            create_monitor(requirement, conditions, context.car.tick)
            for requirement, conditions in zip(requirements, self._conditions, strict=True)
        ]
        self._first_ticks = [self._find_first_tick(monitor.variables) for monitor in self._monitors]
        self._records: list[Record] = []
        self._tick_count, self._end_time = 0, 0.0
        self._telemetry_names: dict[str, None] = {}
        # A misspelt name must not pass. These are the names that only the run can confirm.
        self._unseen_variables = {
            name
            for monitor in self._monitors
            for name, value_type in monitor.variables.items()
            if value_type is not ValueType.TEXT and not name.endswith(".range")
        }
        self._unseen_states: set[str] = set()
        for index, conditions in enumerate(self._conditions):
            for key, condition in conditions.items():
                for state in condition.states:
                    if declared_states is None:
                        self._unseen_states.add(state.casefold())
                    elif not contains_state(declared_states, state):
                        message = format_unknown_name("state", state, declared_states)
                        raise InvalidValueError(message, ("expect", "requirements", index, key))

    def add_record(self, record: Record) -> None:
        self._records.append(record._replace(camera_frame=None) if record.camera_frame else record)
        if len(self._records) == BLOCK_TICKS:
            self._evaluate_block()

    def evaluate_checks(self) -> Iterator[Check]:
        """Yield a check for each requirement. Call it once, after the last record."""
        if self._records:
            self._evaluate_block()
        names = get_check_names(self._requirements)
        for index, (requirement, monitor) in enumerate(zip(self._requirements, self._monitors, strict=True)):
            margin, message, sample, tested = self._get_verdict(index)
            values = sample.values if sample else {}
            actual = {
                "values": {name: _convert_to_json(value) for name, value in values.items()},
                "robustness": _convert_to_json(monitor.robustness),
                "latency": _convert_to_json(monitor.max_latency),
            }
            expected = requirement.model_dump(exclude_none=True, exclude={"name"})
            time = sample.time if sample else None
            yield Check(names[index], bool(margin >= 0), expected, actual, message, time, tested, margin)

    def _find_first_tick(self, variables: Variables) -> int:
        """Return the first tick at which each sonar whose range is in `variables` has been pinged."""
        ping_order = self._context.car.ping_order
        return max((ping_order.index(name) for name in ping_order if f"{name}.range" in variables), default=0)

    def _evaluate_block(self) -> None:
        records, self._records = self._records, []
        block = RecordBlock(records, self._context)
        for monitor, first_tick in zip(self._monitors, self._first_ticks, strict=True):
            if (offset := first_tick - self._tick_count) <= 0:
                monitor.add_block(block)
            elif offset < len(records):
                monitor.add_block({name: block[name][offset:] for name in ("time", *monitor.variables)})
        self._unseen_variables = {name for name in self._unseen_variables if np.isnan(block[name]).all()}
        if self._unseen_states:
            self._unseen_states -= {state.casefold() for state in block["state"]}
        self._telemetry_names |= dict.fromkeys(records[-1].tick.telemetry or ())
        self._tick_count += len(records)
        self._end_time = records[-1].tick.frame.time

    def _get_verdict(self, index: int) -> Verdict:
        monitor = self._monitors[index]
        if self._tick_count <= self._first_ticks[index]:
            return Verdict(-math.inf, "the run ended before the first ping of a named sonar", tested=False)
        for name in monitor.variables:
            if name in self._unseen_variables:
                message = f"{name} never had a value"
                if name.startswith(TELEMETRY_PREFIX) and self._telemetry_names:
                    message += f"; the controller's telemetry has {', '.join(self._telemetry_names)}"
                return Verdict(-math.inf, message, tested=False)
        verdict = monitor.finish_run(self._end_time)
        for state in (state for condition in self._conditions[index].values() for state in condition.states):
            if verdict.margin >= 0 and state.casefold() in self._unseen_states:
                message = (
                    f"the state '{state}' never occurred, and may be misspelt; "
                    "declare every value of `state` in the controller's class attribute `states`"
                )
                return Verdict(-math.inf, message, tested=False)
        return verdict


def _convert_to_json(value: Any) -> Any:
    """JSON has no infinity."""
    if not isinstance(value, float):
        return value
    return round(float(value), 9) if math.isfinite(value) else None
