"""The shrink loop: run simpler candidates, and accept each one that reproduces the failure."""

import hashlib
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from sim.campaign.case_executor import CaseExecutor
from sim.campaign.case_runner import InvalidCase, ScenarioFunction, Value
from sim.evaluation.result import Result
from sim.execution.runner import run
from sim.falsify.shrink import locality_passes, numeric_passes, removal_passes, variation_passes
from sim.falsify.shrink.failure import Failure, ShrinkCandidate
from sim.scenario import Scenario
from sim.scenario.scenario_data import ScenarioData, get_value, normalize_scenario_data
from sim.world.layout import build_layout
from sonarbench_common.progress import ProgressCallback

ShrinkPass = Callable[[Failure], Iterable[ShrinkCandidate]]


class ScenarioSize(NamedTuple):
    obstacle_count: int
    fault_count: int

    @classmethod
    def from_data(cls, data: ScenarioData) -> "ScenarioSize":
        return cls(len(removal_passes.get_obstacles(data)), len(data.get("faults", ())))

    def __str__(self) -> str:
        counts = zip(self, ("obstacle", "fault"), strict=True)
        return " and ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for count, noun in counts)


class _CandidateRun(NamedTuple):
    candidate: ShrinkCandidate
    data: ScenarioData  # the candidate's data, with a possibly truncated duration


class Shrinker:
    """Accepts the first failing candidate in order, so the result doesn't depend on the worker count."""

    def __init__(
        self, data: ScenarioData, result: Result, scenario_path: str, executor: CaseExecutor
    ) -> None:
        self._scenario_path, self._executor = scenario_path, executor
        scenario = Scenario.from_dict(data, scenario_path)
        self._duration, self._has_goal = scenario.duration, scenario.goal.has_destination
        self._sonars = tuple(scenario.car.model.sonars)
        data = variation_passes.replace_variation(_expand_clutter(data, scenario), scenario.draw_variation())
        self.failure = self._original_failure = Failure.from_result(data, result)
        self.original_size = ScenarioSize.from_data(self.failure.data)
        self.run_count, self.has_timed_out = 0, False
        self._tried_digests: set[bytes] = set()

    def shrink(
        self, timeout: float = math.inf, update_progress: ProgressCallback = lambda *_: None
    ) -> Failure:
        """Return the smallest failure found within `timeout` seconds, with the result of its own run."""
        self._deadline, self._update_progress = time.monotonic() + timeout, update_progress
        if ScenarioSize.from_data(self.failure.data).obstacle_count > 2 and (
            trajectory := self._compute_trajectory()
        ):
            self._accept_first_failing(
                locality_passes.keep_nearest_obstacles(self.failure, trajectory), set()
            )
        coarse_passes = (removal_passes.remove_faults, removal_passes.remove_obstacles)
        # Only before any rounding: a wall moved closer would fail the nominal car too, and hide the cause.
        while (
            self._apply_passes((*coarse_passes, variation_passes.remove_variation))
            or self._try_later_start()
            or self._apply_passes([variation_passes.reduce_variation])
        ):
            pass
        fine_passes = (
            partial(removal_passes.remove_fault_sensors, self._sonars),
            removal_passes.remove_settings,
            numeric_passes.shorten_fault_windows,
            numeric_passes.round_numbers,
        )
        while self._apply_passes(fine_passes):
            while self._apply_passes(coarse_passes) or self._try_later_start():
                pass
        return self._rerun_final_scenario()

    def _apply_passes(self, passes: Iterable[ShrinkPass]) -> bool:
        initial_failure = self.failure
        for shrink_pass in passes:
            rejected_keys: set[Hashable] = set()
            while self._accept_first_failing(shrink_pass(self.failure), rejected_keys):
                pass
        return self.failure is not initial_failure

    def _accept_first_failing(
        self, candidates: Iterable[ShrinkCandidate], rejected_keys: set[Hashable]
    ) -> bool:
        for (candidate, data), result in self._executor.map(
            run, self._generate_candidate_runs(candidates, rejected_keys), eager=False
        ):
            self.run_count += 1
            # Accepted candidates too, or two passes could undo each other indefinitely.
            self._tried_digests.add(_compute_digest(data))
            self._update_progress(self.run_count, f"down to {ScenarioSize.from_data(self.failure.data)}")
            if not isinstance(result, InvalidCase) and (
                smaller_failure := self.failure.match_failure(candidate.data, result)
            ):
                self.failure = smaller_failure
                return True
            rejected_keys.add(candidate.key)
        return False

    def _generate_candidate_runs(
        self, candidates: Iterable[ShrinkCandidate], rejected_keys: set[Hashable]
    ) -> Iterator[_CandidateRun]:
        for candidate in candidates:
            if time.monotonic() > self._deadline:
                self.has_timed_out = True
                return
            if (
                candidate.key not in rejected_keys
                and _compute_digest(data := self._truncate_duration(candidate.data))
                not in self._tried_digests
            ):
                yield _CandidateRun(candidate, data)

    def _try_later_start(self) -> bool:
        size = ScenarioSize.from_data(self.failure.data)
        if (size.obstacle_count <= 2 and size.fault_count <= 1) or not locality_passes.is_proximity_failure(
            self.failure
        ):
            return False
        goal_heading = Scenario.from_dict(self.failure.data, self._scenario_path).setup.goal_heading
        return bool(trajectory := self._compute_trajectory()) and self._accept_first_failing(
            locality_passes.move_start_forward(self.failure, trajectory, goal_heading), set()
        )

    def _compute_trajectory(self) -> locality_passes.Trajectory:
        if self.failure.check.is_crash or time.monotonic() > self._deadline:
            return []
        return self._run_case(locality_passes.compute_trajectory, self._truncate_duration(self.failure.data))

    def _truncate_duration(self, data: ScenarioData) -> ScenarioData:
        return self.failure.truncate_duration(data, self._duration)

    def _rerun_final_scenario(self) -> Failure:
        """Rerun and return the final failure. With a goal, keep the full duration so that a fix can pass."""
        data = self.failure.data
        full_failure = self.failure.match_failure(data, self._run_case(run, data))
        if full_failure and (self._has_goal or not full_failure.is_event):
            return full_failure
        truncated_data = self._truncate_duration(data)
        truncated_failure = self.failure.match_failure(truncated_data, self._run_case(run, truncated_data))
        if full_failure and not (
            truncated_failure and len(truncated_failure.result.failures) <= len(full_failure.result.failures)
        ):
            return full_failure
        return truncated_failure or self._original_failure  # a nondeterministic controller may not fail again

    def _run_case(self, function: ScenarioFunction[Value], data: ScenarioData) -> Value:
        ((_, value),) = self._executor.map(function, [ShrinkCandidate(None, data)])
        assert not isinstance(value, InvalidCase), "a scenario that already ran is now invalid"
        return value


def _compute_digest(data: ScenarioData) -> bytes:
    return hashlib.sha256(repr(data).encode()).digest()


def _expand_clutter(data: ScenarioData, scenario: Scenario) -> ScenarioData:
    """Return `data` with `world.clutter` replaced by explicit obstacles, which can be removed singly."""
    if get_value(data, ("world", "clutter")) is None:
        return data
    list_keys = {kind: name for name, kind in locality_passes.OBSTACLE_TYPES.items()}
    obstacles = [
        (
            list_keys[type(obstacle)],
            normalize_scenario_data(
                obstacle.model_dump(
                    mode="json", exclude_defaults=True, exclude=None if obstacle.is_moving else {"yields"}
                )
            ),
        )
        for obstacle in build_layout(scenario).obstacles
    ]
    world = {key: value for key, value in data["world"].items() if key != "clutter"}
    return removal_passes.replace_obstacles({**data, "world": world}, obstacles)
