"""One monitor for each form of requirement. Each reads blocks of ticks, and keeps a bounded state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from sim.evaluation.requirements.robustness import Columns, compute_robustness
from sim.scenario.expression import Condition, ValueType, Variables
from sim.scenario.requirements import Requirement

_TICK_TOLERANCE = 1e-6  # of a tick; 0.09 / 0.03 is slightly below 3


class Sample(NamedTuple):
    """The variables at one tick. A missing value is None."""

    time: float
    values: dict[str, Any]

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {_format_value(value)}" for name, value in self.values.items())
        return f"{self.time:.2f} s ({values})"


class Verdict(NamedTuple):
    """A monitor's result. The requirement passes if `margin` is positive."""

    margin: float
    message: str
    sample: Sample | None = None  # at the deciding tick
    tested: bool = True


class Monitor(ABC):
    """Evaluates one requirement.

    Attributes:
        variables: The variables of all its conditions.
        robustness: The distance from a violation, which is defined even if the requirement wasn't tested.
        max_latency: The slowest response to a trigger, in seconds; None without one.
    """

    def __init__(self, when: Condition | None, then: Condition) -> None:
        self.variables = {**(when.variables if when else {}), **then.variables}
        self.robustness = inf
        self.max_latency: float | None = None
        self._when, self._then = when, then
        self._max_when_robustness = -inf if when else inf

    @abstractmethod
    def add_block(self, columns: Columns) -> None: ...

    @abstractmethod
    def finish_run(self, end_time: float) -> Verdict:
        """Return the verdict, given that the last tick was at `end_time`."""

    def _evaluate_when(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Return the robustness that `when` certainly holds, and that it may hold.

        A missing value doesn't lift the obligation. A sonar without a range does: it detected nothing.
        """
        assert self._when
        certain = compute_robustness(self._when, columns)
        self._max_when_robustness = max(self._max_when_robustness, certain.max())
        return certain, compute_robustness(self._when, columns, missing=inf)

    def _build_vacuous_verdict(self) -> Verdict:
        assert self._when
        message = f"`{self._when.text}` never held, so it tested nothing"
        return Verdict(self._max_when_robustness, message, tested=False)


class InvariantMonitor(Monitor):
    """`always`, and `when` with `then` but no `within`: always(when → then)."""

    _first_violation: Sample | None = None
    _worst_sample: Sample | None = None

    def add_block(self, columns: Columns) -> None:
        robustness = compute_robustness(self._then, columns)
        if self._when:
            robustness = np.maximum(robustness, -self._evaluate_when(columns)[1])
        index = robustness.argmin()
        if robustness[index] < self.robustness:
            self.robustness = robustness[index]
            self._worst_sample = _take_sample(columns, self.variables, index)
        if robustness[index] < 0 and not self._first_violation:
            self._first_violation = _take_sample(columns, self.variables, (robustness < 0).argmax())

    def finish_run(self, end_time: float) -> Verdict:
        scope = f"whenever `{self._when.text}`" if self._when else "at every tick"
        prefix = f"expected `{self._then.text}` {scope}; "
        if sample := self._first_violation:
            return Verdict(self.robustness, f"{prefix}it first failed at {sample}", sample)
        if self._max_when_robustness < 0:
            return self._build_vacuous_verdict()
        detail = f", with the smallest margin at {self._worst_sample}" if self._worst_sample else ""
        return Verdict(self.robustness, f"{prefix}it held{detail}", self._worst_sample)


class EventuallyMonitor(Monitor):
    """`eventually` without `within`."""

    _best_sample: Sample | None = None

    def add_block(self, columns: Columns) -> None:
        robustness = compute_robustness(self._then, columns)
        index = int(robustness.argmax())
        if not self._best_sample or robustness[index] > self.robustness or self.robustness == -inf:
            index = index if robustness[index] > -inf else len(robustness) - 1
            self.robustness = robustness[index]
            self._best_sample = _take_sample(columns, self.variables, index)

    def finish_run(self, end_time: float) -> Verdict:
        outcome = "it held at" if self.robustness > 0 else "it never held, and was nearest at"
        message = f"expected `{self._then.text}` at some tick; {outcome} {self._best_sample}"
        return Verdict(self.robustness, message, self._best_sample)


class ResponseMonitor(Monitor):
    """`within` and `hold`: always(rise(when) → eventually[0, within] always[0, hold] then).

    Without `when`, the first tick is the only trigger. A trigger is decided once its whole window is
    buffered, so the buffer holds at most two windows and a block.
    """

    def __init__(
        self, when: Condition | None, then: Condition, within: float, hold: float, tick: float
    ) -> None:
        super().__init__(when, then)
        self._within, self._hold, self._tick = within, hold, tick
        self._within_ticks = math.floor(within / tick + _TICK_TOLERANCE)
        self._hold_ticks = math.ceil(hold / tick - _TICK_TOLERANCE)
        self._blocks: list[dict[str, np.ndarray]] = []  # the variables, with "<then>" and "<trigger>"
        self._buffered_tick_count = 0
        self._was_when_true = False
        self._first_violation: tuple[Sample, Sample] | None = None  # at the trigger and at the failure
        self._undecided_trigger: Sample | None = None
        self._slowest_trigger: Sample | None = None

    def add_block(self, columns: Columns) -> None:
        then = compute_robustness(self._then, columns)
        if self._when:
            is_true, may_be_true = (robustness > 0 for robustness in self._evaluate_when(columns))
        else:
            is_true = may_be_true = np.ones(len(then), bool)
        triggers = may_be_true & ~np.append(self._was_when_true, is_true[:-1])
        self._was_when_true = is_true[-1]
        if not self._blocks and not triggers.any():
            return
        block = {name: columns[name] for name in ("time", *self.variables)}
        self._blocks.append({**block, "<then>": then, "<trigger>": triggers})
        self._buffered_tick_count += len(then)
        if self._buffered_tick_count > 2 * (window := self._within_ticks + self._hold_ticks):
            self._decide_triggers(self._buffered_tick_count - window)

    def finish_run(self, end_time: float) -> Verdict:
        if self._blocks:
            self._decide_triggers(self._buffered_tick_count)
        prefix = f"expected `{self._then.text}` within {self._within:g} s of "
        prefix += f"`{self._when.text}`" if self._when else "the start"
        prefix += f", for {self._hold:g} s; " if self._hold else "; "
        if self._first_violation:
            trigger, failure = self._first_violation
            cause = f"triggered at {trigger}, " if self._when else ""
            return Verdict(self.robustness, f"{prefix}{cause}it failed at {failure}", failure)
        if self._max_when_robustness < 0:
            return self._build_vacuous_verdict()
        if sample := self._undecided_trigger:
            decision_time = sample.time + (self._within_ticks + self._hold_ticks) * self._tick
            message = (
                f"{prefix}the run ended at {end_time:.2f} s, before the trigger at {sample} was decided; "
                f"that can take until {decision_time:.2f} s"
            )
            return Verdict(end_time - decision_time, message, sample._replace(time=end_time), tested=False)
        assert self.max_latency is not None
        # A Boolean response has no distance from failure, so its margin is the time to spare.
        margin = self.robustness if self.robustness < inf else max(self._within - self.max_latency, 0)
        message = f"{prefix}the slowest response took {self.max_latency:.2f} s"
        return Verdict(margin, message, self._slowest_trigger)

    def _decide_triggers(self, tick_count: int) -> None:
        """Decide the triggers in the first `tick_count` buffered ticks, and discard those ticks."""
        buffer = {name: np.concatenate([block[name] for block in self._blocks]) for name in self._blocks[0]}
        if (triggers := np.flatnonzero(buffer["<trigger>"][:tick_count])).size:
            self._evaluate_responses(buffer, triggers)
        if buffer["<trigger>"][tick_count:].any():
            self._blocks = [{name: values[tick_count:] for name, values in buffer.items()}]
            self._buffered_tick_count -= tick_count
        else:
            self._blocks, self._buffered_tick_count = [], 0

    def _evaluate_responses(self, buffer: Columns, triggers: np.ndarray) -> None:
        # Ticks after the run's end are unknown: `certain` assumes that `then` fails there, `possible` not.
        then, within_width, hold_width = buffer["<then>"], self._within_ticks + 1, self._hold_ticks + 1
        held = _reduce_windows(np.minimum, then, hold_width, -inf)
        certain = _reduce_windows(np.maximum, held, within_width, -inf)[triggers]
        possible = certain
        if triggers[-1] + self._within_ticks + self._hold_ticks >= len(then):
            may_be_held = _reduce_windows(np.minimum, then, hold_width, inf)
            possible = _reduce_windows(np.maximum, may_be_held, within_width, inf)[triggers]
        self.robustness = min(self.robustness, np.where(certain > 0, certain, possible).min())
        trigger_variables = self._when.variables if self._when else self.variables
        if (violated := triggers[possible < 0]).size and not self._first_violation:
            deadline = violated[0] + self._within_ticks
            self._first_violation = (
                _take_sample(buffer, trigger_variables, violated[0]),
                _take_sample(buffer, self.variables, deadline + (then[deadline:] < 0).argmax()),
            )
        if (undecided := triggers[(certain < 0) & (possible > 0)]).size:
            self._undecided_trigger = _take_sample(buffer, self.variables, undecided[0])
        if (satisfied := triggers[certain > 0]).size:
            responses = np.flatnonzero(held > 0)
            latencies = (responses[np.searchsorted(responses, satisfied)] - satisfied) * self._tick
            if self.max_latency is None or latencies.max() > self.max_latency:
                self.max_latency = float(latencies.max())
                self._slowest_trigger = _take_sample(buffer, self.variables, satisfied[latencies.argmax()])


def create_monitor(requirement: Requirement, conditions: Mapping[str, Condition], tick: float) -> Monitor:
    when = conditions.get("when")
    (then,) = (condition for key, condition in conditions.items() if key != "when")
    if requirement.within is not None:
        return ResponseMonitor(when, then, requirement.within, requirement.hold or 0.0, tick)
    return (EventuallyMonitor if "eventually" in conditions else InvariantMonitor)(when, then)


def _reduce_windows(function: np.ufunc, values: np.ndarray, width: int, padding: float) -> np.ndarray:
    """Return the minimum or maximum of `values[index : index + width]` for each index, in O(n log width)."""
    values, span = np.append(values, np.full(width - 1, padding)), 1
    while span < width:
        step = min(span, width - span)
        values, span = function(values[:-step], values[step:]), span + step
    return values


def _take_sample(columns: Columns, variables: Variables, index: Any) -> Sample:
    values = {}
    for name, value_type in variables.items():
        value = columns[name][index]
        if value_type is ValueType.TEXT:
            values[name] = value
        elif math.isnan(value):
            values[name] = None
        else:
            values[name] = bool(value > 0) if value_type is ValueType.BOOLEAN else float(value)
    return Sample(float(columns["time"][index]), values)


def _format_value(value: Any) -> str:
    if value is None:
        return "missing"
    if isinstance(value, float):
        return f"{value:z.6g}"
    return str(value).lower() if isinstance(value, bool) else f"{value!r:.60}"
