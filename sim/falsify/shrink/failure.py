"""A failing scenario, and the criteria for a smaller one to reproduce the same failure."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from sim.evaluation.result import Check, Result
from sim.scenario import Scenario
from sim.scenario.scenario_data import ScenarioData

_MIN_FAILURE_TIME = 1.0  # a failure moved to before this time is caused by the start pose, not the controller


class ShrinkCandidate(NamedTuple):
    """A simpler scenario to try."""

    key: Hashable  # identifies the change, so that a rejected one isn't retried after each accepted one
    data: ScenarioData


class Failure(NamedTuple):
    data: ScenarioData
    result: Result
    check: Check

    @classmethod
    def from_result(cls, data: ScenarioData, result: Result) -> "Failure":
        return cls(data, result, result.primary_failures[0])

    @property
    def time(self) -> float:
        """The time of the failure. For a crashed process it is unknown, so the run's end is used."""
        if self.check.time is not None:
            return self.check.time
        return (
            self.result.sim_seconds or self.data.get("duration") or Scenario.model_fields["duration"].default
        )

    @property
    def is_event(self) -> bool:
        """Whether a forbidden event occurred. Any truncated run would reproduce the other failures."""
        if self.check.name.startswith("requirements."):
            return "eventually" not in self.check.expected or "within" in self.check.expected
        if self.check.name.startswith("custom."):
            return False
        kind, signature = self.check.name.rpartition(".")[2], _get_failure_signature(self.check)
        return (kind, signature) in (("collisions", "high"), ("min_clearance", "low")) or kind in (
            "never",
            "always",
            "controller",
            "sensor",
        )

    def truncate_duration(self, data: ScenarioData, duration: float) -> ScenarioData:
        """For an event, return `data` with a duration that ends after it, with slack in case it moves."""
        return {**data, "duration": min(duration, math.ceil(1.5 * self.time + 5))} if self.is_event else data

    def match_failure(self, data: ScenarioData, result: Result) -> "Failure | None":
        """Return the failure in `result` that has this one's check name and signature, if any."""
        for check in result.primary_failures:
            if check.tested and (check.name, _get_failure_signature(check)) == (
                self.check.name,
                _get_failure_signature(self.check),
            ):
                failure = Failure(data, result, check)
                min_time = min(self.time, _MIN_FAILURE_TIME)
                return failure if check.is_crash or failure.time >= min_time else None
        return None


def _get_failure_signature(check: Check) -> Hashable:
    """Return a value that distinguishes the failure modes of one check."""
    if check.is_crash:  # the exception type, which follows the name of a sensor
        return tuple(check.actual.split(":")[: 1 + (check.name == "sensor")])
    if check.name.startswith("requirements."):
        # Removing the obstacle that a sonar measures would otherwise reproduce any bound on its range.
        return frozenset(name for name, value in check.actual["values"].items() if value is None)
    if check.name.startswith("custom."):
        return None
    if check.name.endswith("states"):
        return frozenset(check.actual)  # otherwise an empty world, which triggers no state, would match
    lower_bound = check.expected.get("min") if isinstance(check.expected, dict) else check.expected
    if type(check.actual) not in (int, float):
        return None
    return "low" if type(lower_bound) in (int, float) and check.actual < lower_bound else "high"
