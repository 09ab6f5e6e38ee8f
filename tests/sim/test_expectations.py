import pytest

import sim
from hal.errors import BadInput


class TimedController:
    """Drives for 2 s, stops for 1 s, and drives again."""

    states = ("start", "wait", "go", "reverse")

    def __init__(self, setup):
        self.state = "start"

    def step(self, frame):
        self.state = "start" if frame.time < 2 else "wait" if frame.time < 3 else "go"
        return (0, 0) if self.state == "wait" else (1, 1)


def evaluate_run(expect, **overrides):
    """Return the result of a run that passes a post at 0.15 m after 1 s, and reaches its goal at 6.1 s."""
    world = {"posts": [{"at": [0.3, 0.2]}]}
    scenario = sim.Scenario.from_dict(
        {"world": world, "goal": {"distance": 1}, "variation": "none", "expect": expect, **overrides}
    )
    with sim.Episode(scenario, sim.LocalBoard(TimedController)) as episode:
        return episode.result()


@pytest.mark.parametrize(
    "expect",
    [
        {},
        {"time_to_goal": 6.5, "path_length": 1.1, "min_clearance": 0.14, "collisions": {"max": 1}},
        {"time_to_goal": {"min": 6}, "min_clearance": {"max": 0.16}},
        {"states": ["start", "Go"], "never": "reverse", "always": ["start", "wait", "go"]},
        {"during": {"start": 2.5, "end": 3, "always": "wait", "path_length": 0.001}},
        {"during": [{"start": 5, "min_clearance": 0.4}, {"end": 2, "never": "wait", "collisions": 0}]},
    ],
)
def test_met_expectations_pass(expect):
    result = evaluate_run(expect)
    assert (result.passed, result.reached_goal, result.controller) == (True, True, "TimedController")
    assert result.states == ["start", "wait", "go"]


@pytest.mark.parametrize(
    ("expect", "name", "message"),
    [
        ({"reach_goal": False}, "reach_goal", "expected not to reach the goal; reached at 6.09 s"),
        ({"time_to_goal": 5}, "time_to_goal", "expected at most 5 s; took 6.09 s"),
        ({"collisions": 1}, "collisions", "expected 1; had none"),
        ({"collisions": {"min": 1, "max": 3}}, "collisions", "expected at least 1 and at most 3; had none"),
        ({"min_clearance": 0.2}, "min_clearance", "expected at least 0.2 m; came within 0.150 m at 1.08 s"),
        ({"path_length": 0.5}, "path_length", "expected at most 0.5 m; drove 1.00 m"),
        (
            {"states": ["go", "wait"]},
            "states",
            "expected go → wait; no wait from 3.00 s on, in start → wait → go",
        ),
        ({"never": "wait"}, "never", "expected never wait; was in wait at 2.01 s"),
        ({"always": ["start", "wait"]}, "always", "expected only start or wait; was in go at 3.00 s"),
        ({"during": {"start": 2.5, "always": "go"}}, "during.0.always", "was in wait at 2.52 s"),
        ({"during": {"start": 9, "never": "go"}}, "during.0", "the window from 9 s never opened"),
        ({"during": {"start": 1.001, "end": 1.002, "never": "go"}}, "during.0", "never opened"),
        ({"during": {"start": 2.5, "never": "wait"}}, "during.0.never", "was in wait at 2.52 s"),
        ({"during": {"start": 3, "states": "wait"}}, "during.0.states", "no wait from"),
        ({"during": {"end": 2, "min_clearance": 0.2}}, "during.0.min_clearance", "came within 0.150 m"),
        ({"during": {"end": 2, "path_length": 0.1}}, "during.0.path_length", "at most 0.1 m; drove 0.3"),
        ({"collisions": "any", "during": {"collisions": 1}}, "during.0.collisions", "had none"),
        ({"states": ["wait", "wait"]}, "states", "no wait from 2.01 s on"),
        ({"time_to_goal": {"min": 7}}, "time_to_goal", "expected at least 7 s; took 6.09 s"),
        ({"path_length": {"min": 2}}, "path_length", "expected at least 2 m; drove 1.00 m"),
        ({"min_clearance": {"max": 0.1}}, "min_clearance", "expected at most 0.1 m; came within 0.150 m"),
    ],
)
def test_failure_message_reports_expected_actual_and_time(expect, name, message):
    (failure,) = evaluate_run(expect).failures
    assert failure.name == name
    assert message in failure.message


def test_default_expectations_require_goal_and_no_collision():
    blocked_scenario = {"world": {"posts": [{"at": [0, 0.4]}]}, "duration": 3}
    failures = evaluate_run({}, **blocked_scenario).failures
    assert [(check.name, repr(check.expected), check.actual) for check in failures] == [
        ("reach_goal", "True", False),
        ("collisions", "0", 1),
    ]
    assert evaluate_run({"reach_goal": "any", "collisions": "Any"}, **blocked_scenario).passed


def test_time_to_goal_fails_without_arrival():
    assert not evaluate_run({"reach_goal": "any", "time_to_goal": {"min": 1}}, duration=2).passed


@pytest.mark.parametrize(("at", "reached"), [([0.1, 1], True), ([0.3, 1], False)])
def test_position_goal_reached_within_radius(at, reached):
    result = evaluate_run({}, goal={"at": at, "within": 0.2}, duration=9)
    assert result.reached_goal == reached
    assert result.goal_distance == pytest.approx(0 if reached else 0.1, abs=0.002)


@pytest.mark.parametrize(
    ("start", "within", "passed", "latency"),
    [
        (1.5, 0.6, True, 0.51),
        (1.5, 0.4, False, 0.51),
        (2.01, 0, True, 0),
        (4, 9, False, None),
        (50, 9, False, 0),
    ],
)
def test_reaction_latency_measured_from_fault_start(start, within, passed, latency):
    fault = {"sensor": "compass", "kind": "off", "start": start}
    result = evaluate_run({"reactions": {"state": "wait", "within": within}}, faults=[fault])
    (check,) = (check for check in result.checks if check.name == "reactions.0")
    assert (check.passed, check.actual, check.tested) == (passed, latency, start < 6)


@pytest.mark.parametrize(
    ("state", "fault", "message"),
    [
        ("wait", {"sensor": "compass", "kind": "off", "start": 2.5}, "already in wait (since 2.01 s)"),
        ("start", {"sensor": "compass", "kind": "off"}, "already in start (since 0.00 s)"),
        ("wait", {"sensor": "left45", "kind": "off", "start": 2}, "took effect at 2.13 s"),
        ("wait", {"sensor": "left", "kind": "blind", "start": 1.9}, "never changed a sample"),
        ("wait", {"sensor": "left_wheel", "kind": "weak", "gain": 1}, "never changed a sample"),
        ("wait", {"sensor": "front", "kind": "intermittent", "probability": 0}, "never changed a sample"),
    ],
)
def test_reaction_fails_without_transition_after_fault_effect(state, fault, message):
    result = evaluate_run({"reactions": {"state": state, "within": 5}}, faults=[fault])
    (failure,) = result.failures
    assert (result.passed, failure.name, failure.tested) == (False, "reactions.0", False)
    assert message in failure.message


def test_fault_check_reports_unchanged_samples():
    faults = [{"sensor": "left", "kind": "blind"}, {"sensor": "left", "kind": "off"}]
    messages = [check.message for check in evaluate_run({}, faults=faults).checks if "faults" in check.name]
    assert ["changed none" in message for message in messages] == [True, False]


@pytest.mark.parametrize(
    ("duration", "end", "expected_passed"), [(1, 5, False), (1, 1, True), (0.9, 0.9, True), (1, None, True)]
)
def test_window_ending_after_duration_is_invalid(duration, end, expected_passed):
    window = {"start": 0.5, "never": "wait"} | ({"end": end} if end else {})
    result = evaluate_run({"reach_goal": "any", "during": window}, duration=duration)
    assert (result.passed, result.is_invalid) == (expected_passed, not expected_passed)


def test_window_closes_on_arrival():
    assert evaluate_run({"during": {"start": 4, "end": 60, "always": "go"}}).passed


def test_window_collision_fails_only_in_its_window():
    windows = [{"end": 1, "collisions": 0}, {"start": 1, "collisions": 0}]
    expect = {"reach_goal": "any", "collisions": "any", "during": windows}
    result = evaluate_run(expect, world={"posts": [{"at": [0, 0.4]}]}, duration=2)
    assert [check.name for check in result.failures] == ["during.1.collisions"]


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        ("goal: {}", "goal", "the goal is empty"),
        ("goal: {Heading: }", "goal", "the goal is empty"),
        ("goal: {distance: }", "goal.distance", "has no value"),
        ("goal: {heading: 0, Distance: ~}", "goal.distance", "has no value"),
        ("goal: {heading: 0, at: }", "goal.at", "has no value"),
        ("goal: {heading: 0, within: }", "goal.within", "has no value"),
        ("goal: {at: []}", "goal.at.0", "missing"),
        ("goal: []", "goal", "expected keys with values"),
        ("goal: {distance: 0}", "goal.distance", "0.001"),
        ("goal: {distance: .nan}", "goal.distance", "finite"),
        ("goal: {within: 1}", "goal.within", "needs `at`"),
        ("goal: {distance: 1, within: 1}", "goal.within", "needs `at`"),
        ("goal: {at: [0, 0], distance: 1}", "goal.distance", "not both"),
        ("goal: {at: [0, 0]}", "car.at", "starts at its goal"),
        ("duration: 0", "duration", "greater than 0"),
        ("expect: {reach_goal: false}", "expect.reach_goal", "there is no goal"),
        ("expect: {time_to_goal: 5}", "expect.time_to_goal", "there is no goal"),
        ("expect: {reach_goal: no, time_to_goal: 5}", "expect.time_to_goal", "`reach_goal` is false"),
        ("expect: {min_clearance: 0}", "expect.min_clearance", "can't fail"),
        ("expect: {min_clearance: .nan}", "expect.min_clearance", "expected a number"),
        ("expect: {path_length: {max: .inf}}", "expect.path_length.max", "finite"),
        ("expect: {during: {path_length: {min: 0}}}", "expect.during.0.path_length", "can't fail"),
        ("expect: {collisions: {min: 0}}", "expect.collisions", "can't fail"),
        ("expect: {iou: 0}", "expect.iou", "can't fail"),
        ("expect: {iou: {max: 100}}", "expect.iou", "can't fail"),
        ("expect: {collisions: {}}", "expect.collisions", "neither min nor max"),
        ("expect: {collisions: {max: }}", "expect.collisions", "neither min nor max"),
        ("expect: {collisions: 0.5}", "expect.collisions", "an integer"),
        ("expect: {Min_Clearance: }", "expect.min_clearance", "has no value"),
        ("expect: {never: ~}", "expect.never", "has no value"),
        ("expect: {reactions: }", "expect.reactions", "has no value"),
        ("expect: {during: {collisions: , path_length: 1}}", "expect.during.collisions", "has no value"),
        ("expect: {during: [{never: , path_length: 1}]}", "expect.during.0.never", "has no value"),
        ("expect: {always: []}", "expect.always", "checks nothing"),
        ("expect: {never: []}", "expect.never", "checks nothing"),
        ("expect: {states: []}", "expect.states", "checks nothing"),
        ("expect: {states: [a, b], never: B}", "expect.states", "'b', but `never` prohibits"),
        ("expect: {states: [a, b], always: a}", "expect.states", "'b', but `always` prohibits"),
        ("expect: {always: a, never: a}", "expect.always", "prohibits every one"),
        ("expect: {never: a, during: {states: a}}", "expect.during.0.states", "`never` prohibits"),
        ("expect: {always: a, during: {always: b}}", "expect.during.0.always", "prohibits every one"),
        ("expect: {never: a, reactions: {state: a, within: 1}}", "expect.reactions.0.state", "prohibits"),
        ("expect: {collisions: 1, min_clearance: 0.1}", "expect.collisions", "prohibits contact"),
        ("expect: {during: {collisions: 1}}", "expect.during.0.collisions", "at most 0 in the whole run"),
    ],
)
def test_run_rejects_empty_or_contradictory_scenario(write_file, text, key, message):
    with pytest.raises(BadInput) as raised:
        sim.run(write_file("bad.yaml", f"car: {{heading: 0}}\n{text}"))
    assert str(raised.value).startswith(f"bad.yaml:{1 if key == 'car.at' else 2}: {key}: ")
    assert message in str(raised.value)


def test_changed_removes_check_and_goal_with_none(write_file):
    scenario = sim.load(
        write_file("a.yaml", "duration: 0.1\ngoal: {distance: 9}\nexpect: {never: go_to_goal}")
    )
    assert [check.name for check in sim.run(scenario).failures] == ["reach_goal", "never"]
    assert sim.run(scenario.changed({"goal": None, "expect.never": None})).passed
