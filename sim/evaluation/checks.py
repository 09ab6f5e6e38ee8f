"""Evaluating a scenario's expectations against the outcome of a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from hal import ControllerError, SensorError
from hal.errors import FirmwareError, InvalidValueError, KeyPath, format_unknown_name
from sim.evaluation.goal import STOP_DURATION, GoalTracker
from sim.evaluation.result import Check
from sim.evaluation.run_metrics import RunMetrics
from sim.scenario import Scenario
from sim.scenario.expect import Bounds, Conditions, Expect, Reaction, contains_state
from sim.world.physics import TIME_TOLERANCE


class RunOutcome(NamedTuple):
    """The measurements of a completed run that the checks read."""

    duration: float
    goal: GoalTracker
    run_metrics: RunMetrics
    window_metrics: Sequence[RunMetrics]  # one per window of `expect.during`
    fault_sample_counts: Sequence[Mapping[str, int]]  # per fault, the samples in its window by target
    fault_effect_times: Sequence[float]  # per fault, the time of the first changed sample, or inf
    physics_failure: str | None  # how the car left the planar model


def validate_expected_states(scenario: Scenario, declared_states: Sequence[str] | None) -> None:
    """Raise BadInput if an expectation names a state that the controller doesn't declare.

    Without a declaration only `never` is rejected: a misspelt name fails the other checks, but passes it.
    """
    named_states = list(_iterate_named_states(scenario.expect))
    for key, state in named_states:
        if declared_states is None and "never" in key:
            example = tuple(dict.fromkeys(name for _, name in named_states))
            message = (
                "`never` needs a controller that declares its states, or a misspelt name would pass. "
                f"Add this line to its class, and list every other value of `state` too: states = {example}"
            )
        elif declared_states is not None and not contains_state(declared_states, state):
            message = format_unknown_name("state", state, declared_states)
            if "," in state:
                message += f" (write a list of states in brackets: [{state}])"
        else:
            continue
        raise scenario.source.locate_error(InvalidValueError(message, ("expect", *key)))


def _iterate_named_states(expect: Expect) -> Iterator[tuple[KeyPath, str]]:
    for key, conditions in expect.iterate_conditions():
        for name in ("states", "never", "always"):
            for index, state in enumerate(getattr(conditions, name)):
                yield (*key, name, index), state
    for index, reaction in enumerate(expect.reactions):
        yield ("reactions", index, "state"), reaction.state


def evaluate_expectations(scenario: Scenario, outcome: RunOutcome) -> Iterator[Check]:
    expect = scenario.expect
    if outcome.physics_failure:
        message = f"the car {outcome.physics_failure} at {outcome.duration:.2f} s, which ended the run"
        yield Check("planar_motion", False, True, False, message, outcome.duration)
    if scenario.goal.has_destination and expect.reach_goal is not None:
        yield _check_goal(expect.reach_goal, scenario, outcome)
    if expect.time_to_goal.is_bounded:
        seconds = outcome.duration if outcome.goal.has_arrived else inf
        description = f"took {seconds:.2f} s" if outcome.goal.has_arrived else "the goal wasn't reached"
        yield check_bounds("time_to_goal", expect.time_to_goal, " s", seconds, description, outcome.duration)
    yield from _check_conditions("", expect, outcome.run_metrics)
    for index, (window, metrics) in enumerate(zip(expect.during, outcome.window_metrics, strict=True)):
        if metrics.tick_count:
            yield from _check_conditions(f"during.{index}.", window, metrics)
            # Arrival completes the mission, and so closes every window.
            if window.end and window.end > outcome.duration + TIME_TOLERANCE and not outcome.goal.has_arrived:
                message = (
                    f"the run ended at {outcome.duration:.2f} s, so the window wasn't evaluated up to its "
                    f"end at {window.end:g} s; increase `duration`, or remove the window's `end`"
                )
                expected, end_time = {"min": window.end}, outcome.duration
                yield Check(f"during.{index}", False, expected, end_time, message, end_time, tested=False)
        else:
            yield _build_untested_check(
                f"during.{index}", f"the window from {window.start:g} s never opened", outcome
            )
    for index, reaction in enumerate(expect.reactions):
        yield _check_reaction(f"reactions.{index}", reaction, scenario.faults[reaction.fault].start, outcome)
    for index, (fault, sample_counts) in enumerate(
        zip(scenario.faults, outcome.fault_sample_counts, strict=True)
    ):
        name, min_count = f"faults.{index}", min(sample_counts.values())
        if unsampled_targets := [target for target, count in sample_counts.items() if not count]:
            reason = (
                f"'{fault.kind}' from {fault.start:g} s covered no sample of {', '.join(unsampled_targets)}"
            )
            yield _build_untested_check(name, reason, outcome)
        else:
            message = f"'{fault.kind}' covered {min_count} samples of {', '.join(sample_counts)}"
            if outcome.fault_effect_times[index] == inf:
                message += ", and changed none"
            yield Check(name, True, {"min": 1}, min_count, message, fault.start)


def build_controller_failure_check(failure: ControllerError, time: float | None) -> Check:
    time_suffix = "" if time is None else f" at {time:.2f} s"
    name, expected = (
        ("sensor", "a signal for every tick")
        if isinstance(failure, SensorError)
        else ("controller", "a command for every frame")
    )
    return Check(name, False, expected, failure.message, f"failed{time_suffix}: {failure}", time)


def build_firmware_failure_check(failure: FirmwareError, time: float) -> Check:
    summary = str(failure).partition("\n")[0]  # without the emulator's backtrace
    message = f"failed at {time:.2f} s: {summary}"
    return Check("firmware", False, "a valid record for every ping", summary, message, time)


def _build_untested_check(name: str, reason: str, outcome: RunOutcome) -> Check:
    message = f"{reason}, so it tested nothing (the run ended at {outcome.duration:.2f} s)"
    return Check(name, False, {"min": 1}, 0, message, outcome.duration, tested=False)


def _check_goal(expected: bool, scenario: Scenario, outcome: RunOutcome) -> Check:
    goal, duration = outcome.goal, outcome.duration
    if goal.has_arrived:
        description, margin = f"reached at {duration:.2f} s", max(scenario.duration - duration, 0)
    elif goal.min_goal_distance <= 0:
        description = (
            f"in {duration:.2f} s it was at rest there for at most {goal.max_rest_duration:.2f} s, "
            f"and `stop` needs {STOP_DURATION:g} s"
        )
        margin = STOP_DURATION - goal.max_rest_duration
    else:
        margin = goal.min_goal_distance
        description = f"still {margin:.2f} m short at best after {duration:.2f} s"
        if goal.is_obstructed:
            description = f"in {duration:.2f} s it came in range only with an obstacle in between"
            description += ", or a gap narrower than the car"
        if goal.waypoint_index < len(via := scenario.goal.via):
            x, y = via[goal.waypoint_index]
            description = f"it never passed via.{goal.waypoint_index} at [{x:g}, {y:g}]: {description}"
    message = f"expected {'to' if expected else 'not to'} reach the goal; {description}"
    passed = goal.has_arrived == expected
    return Check("reach_goal", passed, expected, goal.has_arrived, message, duration, margin=margin)


def check_bounds(
    name: str, bounds: Bounds, unit: str, value: float, actual_description: str, time: float | None
) -> Check:
    limits = bounds.model_dump(exclude_none=True)
    expected: Any = {
        key: int(limit) if isinstance(value, int) and limit.is_integer() else limit
        for key, limit in limits.items()
    }
    expected_description = " and ".join(
        f"at {'least' if key == 'min' else 'most'} {limit:g}{unit}" for key, limit in expected.items()
    )
    if bounds.min == bounds.max:
        expected, expected_description = expected["min"], f"{bounds.min:g}{unit}"
    passed = bounds.contains_value(value) and (value < inf or name != "time_to_goal")
    return Check(
        name,
        passed,
        expected,
        round(value, 4) if value < inf else None,
        f"expected {expected_description}; {actual_description}",
        time,
        margin=min(abs(value - limit) for limit in limits.values()),
    )


def _check_conditions(prefix: str, conditions: Conditions, metrics: RunMetrics) -> Iterator[Check]:
    if conditions.collisions.is_bounded:
        description, time = "had none", None
        if metrics.collision_count:
            first_excess_index = min(int(conditions.collisions.max or 0), len(metrics.first_collisions) - 1)
            time, x, y = metrics.first_collisions[first_excess_index]
            description = f"had {metrics.collision_count}, hitting ({x:z.2f}, {y:z.2f}) at {time:.2f} s"
        check = check_bounds(
            f"{prefix}collisions", conditions.collisions, "", metrics.collision_count, description, time
        )
        is_collision_free = check.passed and conditions.collisions.max == 0
        yield replace(check, margin=metrics.min_clearance) if is_collision_free else check
    if conditions.min_clearance.is_bounded:
        clearance, time = metrics.min_clearance, metrics.min_clearance_time
        description = (
            f"came within {clearance:.3f} m at {time:.2f} s" if clearance < inf else "the world is empty"
        )
        yield check_bounds(
            f"{prefix}min_clearance", conditions.min_clearance, " m", clearance, description, time
        )
    if conditions.path_length.is_bounded:
        description = f"drove {metrics.path_length:.2f} m"
        yield check_bounds(
            f"{prefix}path_length", conditions.path_length, " m", metrics.path_length, description, None
        )
    if conditions.states:
        yield _check_state_sequence(f"{prefix}states", conditions.states, metrics)
    if conditions.never:
        yield _check_state_membership(f"{prefix}never", conditions.never, False, metrics)
    if conditions.always:
        yield _check_state_membership(f"{prefix}always", conditions.always, True, metrics)


def _check_state_sequence(name: str, expected: Sequence[str], metrics: RunMetrics) -> Check:
    actual, remaining_entries, last_match_time = (
        [state for state, _ in metrics.state_entries],
        iter(metrics.state_entries),
        0.0,
    )
    message = f"expected {' → '.join(expected)}; "
    for expected_state in expected:
        entry_time = next(
            (time for state, time in remaining_entries if contains_state([expected_state], state)), None
        )
        if entry_time is None:
            actual_description = " → ".join(actual[:8] + ["…"] * (len(actual) > 8))
            message += f"no {expected_state} from {last_match_time:.2f} s on, in {actual_description}"
            return Check(name, False, list(expected), actual, message, last_match_time)
        last_match_time = entry_time
    return Check(
        name, True, list(expected), actual, f"{message}all seen by {last_match_time:.2f} s", last_match_time
    )


def _check_state_membership(
    name: str, listed_states: Sequence[str], is_allowlist: bool, metrics: RunMetrics
) -> Check:
    message = f"expected {'only' if is_allowlist else 'never'} {' or '.join(listed_states)}; "
    for state, time in metrics.state_entries:
        if contains_state(listed_states, state) != is_allowlist:
            return Check(
                name, False, list(listed_states), state, f"{message}was in {state} at {time:.2f} s", time
            )
    return Check(
        name,
        True,
        list(listed_states),
        sorted({state for state, _ in metrics.state_entries}),
        f"{message}it held",
    )


def _check_reaction(name: str, reaction: Reaction, fault_start_time: float, outcome: RunOutcome) -> Check:
    """Check the first transition into `reaction.state` at or after the fault's first changed sample."""
    effect_time = outcome.fault_effect_times[reaction.fault]
    if effect_time == inf:
        return _build_untested_check(name, f"fault {reaction.fault} never changed a sample", outcome)
    entries, target = outcome.run_metrics.state_entries, [reaction.state]
    entry_times = (
        time
        for (previous, _), (state, time) in pairwise(entries)
        if time >= effect_time and contains_state(target, state) and not contains_state(target, previous)
    )
    reaction_time = next(entry_times, None)
    prior_state, prior_time = next(
        (entry for entry in reversed(entries) if entry[1] < effect_time), entries[0]
    )
    is_timely = reaction_time is not None and round(reaction_time - fault_start_time, 3) <= reaction.within
    if not is_timely and contains_state(target, prior_state):
        message = (
            f"the controller was already in {prior_state} (since {prior_time:.2f} s) when fault "
            f"{reaction.fault} took effect at {effect_time:.2f} s, and a reaction needs a transition"
        )
        return _build_untested_check(name, message, outcome)
    latency = None if reaction_time is None else round(reaction_time - fault_start_time, 3)
    description = (
        f"it took {latency} s"
        if reaction_time is not None
        else f"it never came (the run ended at {outcome.duration:.2f} s)"
    )
    message = (
        f"expected {reaction.state} within {reaction.within:g} s "
        f"of the fault at {fault_start_time:g} s; {description}"
    )
    margin = inf if latency is None else reaction.within - latency
    return Check(name, is_timely, {"max": reaction.within}, latency, message, reaction_time, margin=margin)
