"""Accumulating the metrics of a run tick by tick, and building its `Result`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hal import ControllerError, Digest
from hal.errors import FirmwareError, InvalidValueError
from sim.evaluation.checks import (
    RunOutcome,
    build_controller_failure_check,
    build_firmware_failure_check,
    evaluate_expectations,
)
from sim.evaluation.goal import GoalTracker
from sim.evaluation.result import Check, Record, Result
from sim.evaluation.run_metrics import RunMetrics
from sim.faults.injector import FaultInjector
from sim.scenario import Scenario
from sim.scenario.variation import nest_values
from sim.world.physics import TIME_TOLERANCE, PhysicsWorld

if TYPE_CHECKING:
    from sim.evaluation.custom_checks import CustomCheckRunner
    from sim.evaluation.requirements.evaluator import RequirementEvaluator


class RunEvaluator:
    def __init__(self, scenario: Scenario, world: PhysicsWorld, fault_injector: FaultInjector) -> None:
        self.goal_tracker = GoalTracker(scenario)
        self._scenario, self._world, self._fault_injector = scenario, world, fault_injector
        self._digest, self._run_metrics = Digest(), RunMetrics()
        self._window_metrics = [(window, RunMetrics()) for window in scenario.expect.during]
        self._monitors: list[RequirementEvaluator | CustomCheckRunner] = []

    @property
    def duration(self) -> float:
        """The simulated seconds of the ticks added so far."""
        return self._run_metrics.tick_count * self._scenario.car.model.tick_us / 1e6

    def start_monitors(self, declared_states: Sequence[str] | None) -> None:
        """Create the evaluators of `expect.requirements` and `expect.custom`. Raises BadInput."""
        scenario, expect = self._scenario, self._scenario.expect
        if not (expect.requirements or expect.custom):
            return
        from sim.evaluation.custom_checks import create_custom_checks
        from sim.evaluation.requirements.columns import RunContext
        from sim.evaluation.requirements.evaluator import RequirementEvaluator

        context = RunContext.from_scenario(scenario)
        try:
            self._monitors = [
                RequirementEvaluator(expect.requirements, context, declared_states),
                *create_custom_checks(expect.custom, scenario.directory),
            ]
        except InvalidValueError as error:
            raise scenario.source.locate_error(error) from None

    def add_record(self, record: Record) -> None:
        """Add `record` and the world's last path to the digest, the monitors and the metrics."""
        for monitor in self._monitors:
            monitor.add_record(record)
        tick = record.tick
        time, path = tick.frame.time, self._world.path
        self._digest.add_tick(tick)
        self._run_metrics.add_tick(time, tick.state)
        self._run_metrics.add_path(time, path)
        for window, metrics in self._window_metrics:
            if window.contains_time(time):
                metrics.add_tick(time, tick.state)
            if window.start < self._world.time and (window.end is None or time < window.end):
                segments = [segment for segment in path if window.contains_time(segment[0] + TIME_TOLERANCE)]
                metrics.add_path(max(time, window.start), segments)

    def build_result(
        self,
        *,
        failure: ControllerError | FirmwareError | None,
        extra_checks: list[Check],
        controller_name: str,
        board_kind: str,
        board_details: dict[str, Any],
        wall_seconds: float,
    ) -> Result:
        """Return the result: one check for `failure`, or else the scenario's checks and `extra_checks`."""
        metrics, goal_distance = self._run_metrics, self.goal_tracker.min_goal_distance
        return Result(
            self._scenario.name,
            self._scenario.seed,
            controller_name,
            self._evaluate_checks(failure, extra_checks),
            reached_goal=self.goal_tracker.has_arrived,
            collisions=metrics.collision_count,
            min_clearance=round(metrics.min_clearance, 4) if metrics.min_clearance < math.inf else None,
            path_length=round(metrics.path_length, 4),
            states=[state for state, _ in metrics.state_entries],
            sim_seconds=self.duration,
            wall_seconds=round(wall_seconds, 4),
            digest=str(self._digest),
            goal_distance=round(max(goal_distance, 0), 4) if goal_distance < math.inf else None,
            board=board_kind,
            traceback=failure.details if isinstance(failure, ControllerError) else "",
            details=board_details,
            variation=nest_values(self._world.variation),
        )

    def _evaluate_checks(
        self, failure: ControllerError | FirmwareError | None, extra_checks: list[Check]
    ) -> list[Check]:
        if isinstance(failure, FirmwareError):
            return [build_firmware_failure_check(failure, self.duration)]
        if failure:
            return [build_controller_failure_check(failure, self.duration)]
        checks = [
            *evaluate_expectations(self._scenario, self._build_outcome()),
            *(check for monitor in self._monitors for check in monitor.evaluate_checks()),
            *extra_checks,
        ]
        message = f"answered all {self._run_metrics.tick_count} frames"
        return checks or [Check("controller", True, "a command for every frame", message, message)]

    def _build_outcome(self) -> RunOutcome:
        faults = self._fault_injector.injections
        return RunOutcome(
            duration=self.duration,
            goal=self.goal_tracker,
            run_metrics=self._run_metrics,
            window_metrics=[metrics for _, metrics in self._window_metrics],
            fault_sample_counts=[
                {target: injection.sample_count for target, injection in fault.items()} for fault in faults
            ],
            fault_effect_times=[
                min(injection.first_effect_time for injection in fault.values()) for fault in faults
            ],
            physics_failure=self._world.failure,
        )
