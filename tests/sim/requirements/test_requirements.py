import json
import tracemalloc

import pytest

import sim
from hal.errors import BadInput

FORWARD, STOP, SPIN = (1, 1), (0, 0), (1, -1)
WALL = {"walls": [{"from": [-1, 1], "to": [1, 1]}]}
FRONT_OFF = [{"sensor": "front", "kind": "off", "start": 1}]


@pytest.fixture
def evaluate(run_scenario):
    """Return the check of one requirement. `wheels` is a command, or a function of time."""

    def evaluate(requirement, wheels=STOP, **data):
        run = run_scenario(wheels, expect={"requirements": [requirement]}, **{"duration": 2, **data})
        check = run.get_check("requirements.0")
        assert (check.margin >= 0) == check.passed
        json.dumps(run.result.to_dict(), allow_nan=False)
        return check

    return evaluate


def run_with_telemetry(requirement, get_telemetry, duration=1):
    class Publisher:
        def __init__(self, setup):
            self.state = "idle"

        def step(self, frame):
            self.telemetry = get_telemetry(frame.time)
            return STOP

    scenario = sim.Scenario.from_dict({"duration": duration, "expect": {"requirements": [requirement]}})
    with sim.Episode(scenario, sim.LocalBoard(Publisher)) as episode:
        return episode.result().checks[-1]


def test_implication_failure_reports_first_time_and_values(run_scenario):
    requirement = {"name": "slow", "when": "clearance < 0.7", "then": "speed <= 0.1"}
    run = run_scenario(FORWARD, world=WALL, expect={"requirements": [requirement]})
    check, first = run.get_check("requirements.slow"), next(r for r in run.records if r.clearance < 0.7)
    assert (check.passed, check.tested, check.time) == (False, True, first.tick.frame.time)
    assert check.actual["values"] == pytest.approx({"clearance": first.clearance, "speed": first.speed})
    assert check.margin == pytest.approx(-0.1, abs=0.01)
    assert f"{check.time:.2f} s (clearance = 0.69" in check.message


def test_implication_margin_is_distance_to_bound(evaluate):
    check = evaluate({"when": "time > 1", "then": "speed <= 0.3"}, FORWARD)
    assert check.passed and check.margin == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("window", [{}, {"within": 0.5}])
def test_requirement_is_untested_if_when_never_holds(evaluate, window):
    check = evaluate({"when": "speed > 0.5", "then": "stopped", **window})
    assert (check.passed, check.tested) == (False, False)
    assert check.margin == pytest.approx(-0.5, abs=0.01)


@pytest.mark.parametrize(
    ("wheels", "passed", "tested", "time"),
    [
        (lambda time: FORWARD if time < 1.1 else STOP, True, True, 1.02),
        (lambda time: FORWARD if time < 1.4 else STOP, False, True, 1.5),
        (lambda time: FORWARD if time < 1.1 else SPIN, False, True, 1.5),
        (lambda time: STOP if 1.1 < time < 1.99 else FORWARD, False, True, 2.07),
    ],
    ids=["timely", "late", "spinning", "released"],
)
def test_response_applies_within_and_hold(evaluate, wheels, passed, tested, time):
    requirement = {"when": "front.fault", "then": "stopped", "within": 0.5, "hold": 1}
    check = evaluate(requirement, wheels, faults=FRONT_OFF, duration=3)
    assert (check.passed, check.tested, check.time) == (passed, tested, time)
    if passed:
        assert check.margin == pytest.approx(0.5 - check.actual["latency"]) and 0 < check.margin < 0.3


@pytest.mark.parametrize(("wheels", "window"), [(FORWARD, {"within": 5}), (STOP, {"within": 0.5, "hold": 5})])
def test_response_is_untested_if_run_ends_before_decision(evaluate, wheels, window):
    check = evaluate({"when": "front.fault", "then": "stopped", **window}, wheels, faults=FRONT_OFF)
    assert (check.passed, check.tested) == (False, False)


def test_stopped_is_false_while_wheels_slip_against_wall(evaluate):
    world = {"walls": [{"from": [-1, 0.15], "to": [1, 0.15]}]}
    requirement = {"when": "time > 1", "then": "contact and speed < 0.01 and not stopped"}
    assert evaluate(requirement, FORWARD, world=world).passed


def test_zone_margin_is_distance_to_boundary(evaluate):
    zones = {"Kitchen": [[-1, 0.5], [1, 0.5], [1, 2], [-1, 2]]}
    assert evaluate({"always": "not zone.kitchen"}, world={"zones": zones}).margin == pytest.approx(
        0.5, abs=1e-3
    )
    check = evaluate({"always": "not zone.Kitchen"}, FORWARD, world={"zones": zones}, duration=4)
    assert check.time == pytest.approx(2.6, abs=0.1) and check.margin == pytest.approx(-0.27, abs=0.03)


@pytest.mark.parametrize(
    ("expression", "passed"),
    [
        ("left_wheel <= 1 and right_wheel >= -1", True),
        ("left_wheel < 1", False),
        ("not left_wheel <= 1", False),
        ("left_wheel == 1 != right_wheel", True),
        ("-1 < time < 0.2", False),
        ("7 // 2 + 7 % 4 + 2 ** 3 * left_wheel == 14", True),
        ("min(left_wheel, right_wheel, 0) == -max(left_wheel, 0.5)", True),
        ("front.fault + left.fault + contact == 0", True),
        ("time < 0.3 or 130 < turn_rate < 150 and heading > 0", True),
        ("state == 'Scripted' and 'busy' != front.status", True),
        ("front.status in ('waiting', 'no_echo') and left.status not in ['ok']", True),
        ("clearance > 1000 and 0.6 < goal_distance < 0.8 and abs(x) + abs(y) < 0.05", True),
    ],
)
def test_expression_follows_python_semantics(evaluate, expression, passed):
    assert evaluate({"always": expression}, SPIN, duration=0.6, goal={"at": [0, 1]}).passed == passed


@pytest.mark.parametrize(
    "expression",
    [
        "front.range > 0",
        "not front.range < 1",
        "front.range != 1",
        "front.range ** 0 == 1",
        "min(front.range, 1) == 1",
        "(front.range > 0) + 1 > 0",
        "front.trust >= 0",
        "1 / left_wheel > 0",
        "not 1 % left_wheel > 0",
        "left_wheel ** -1 > 0",
        "clearance - clearance == 0",
        "telemetry.absent > 0 or time >= 0 and telemetry.absent <= 0",
    ],
)
@pytest.mark.parametrize("form", ["always", "eventually"])
def test_missing_value_never_passes(evaluate, form, expression):
    assert not evaluate({form: expression}, duration=0.3).passed


def test_range_requirement_starts_at_first_ping(evaluate):
    assert evaluate({"always": "front.range > 0.5"}, world=WALL).passed
    assert not evaluate({"always": "front.range > 0.5"}, world=WALL, duration=0.06).tested
    check = evaluate({"always": "front.range > 0.5"}, world=WALL, faults=FRONT_OFF)
    assert not check.passed and "front.range = missing" in check.message


def test_when_is_not_triggered_by_sonar_without_echo(evaluate):
    faults = [{"sensor": "front", "kind": "blind", "start": 1}]
    requirement = {"when": "front.range < 2", "then": "time < 1.2"}
    assert evaluate(requirement, world=WALL, faults=faults).passed


@pytest.mark.parametrize("window", [{}, {"within": 0.1}])
def test_when_with_absent_telemetry_keeps_obligation(window):
    requirement = {"when": "telemetry.gap < 1", "then": "time < 0.5", **window}
    assert run_with_telemetry(requirement, lambda time: {"gap": 0 if time < 0.2 else 2}).passed
    assert not run_with_telemetry(requirement, lambda time: {"gap": 0} if time < 0.2 else {}).passed


@pytest.mark.parametrize(
    ("expression", "message"),
    [("time >= 0 or telemetry.gaps > 0", "telemetry has gap"), ("state != 'idel'", "'idel' never occurred")],
)
def test_unconfirmed_name_is_untested(expression, message):
    check = run_with_telemetry({"always": expression}, lambda time: {"gap": 1})
    assert (check.passed, check.tested) == (False, False) and message in check.message


def test_monitor_memory_is_constant():
    requirements = [
        {"when": "time % 2 < 1", "then": "time >= 0", "within": 3, "hold": 3},
        {"always": "x < 1"},
    ]
    scenario = sim.Scenario.from_dict(
        {"controller": "parked", "duration": 130, "expect": {"requirements": requirements}}
    )
    with sim.Episode(scenario) as episode:
        tracemalloc.start()
        try:
            sizes = [
                tracemalloc.get_traced_memory()[0] for record in episode if record.tick.number % 1024 == 0
            ]
        finally:
            tracemalloc.stop()
    assert sizes[-1] - sizes[2] < 10_000  # one float for each tick would add 16 kB


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("always: sped < 1", "did you mean 'speed'"),
        ("always: rear.range < 1", "unknown name 'rear.range'"),
        ("always: compass.range < 1", "unknown name"),
        ("always: not zone.kitchen", "unknown zone 'kitchen'"),
        ("always: goal_distance > 0", "needs a goal"),
        ("always: state != 'crusing'", "unknown state 'crusing'"),
        ("always: state == go_to_goal", "quoted text"),
        ("always: state in 'go_to_goal'", "quoted text"),
        ("always: front.status != 'noecho'", "did you mean 'no_echo'"),
        ("always: state + 1 > 0", "is text"),
        ("always: speed", "a condition is needed"),
        ("always: 1 < 2", "uses no variable"),
        ("always: true", "expected an expression"),
        ("always: speed = 0", "write =="),
        ("always: speed < 1e999", "finite"),
        ("always: open('marker', 'w')", "the only calls"),
        ("always: min(speed) > 0", "the only calls"),
        ("always: abs(speed, key=1) > 0", "the only calls"),
        ("always: speed.real.imag > 0", "not allowed"),
        ("always: speed[0] > 0", "not allowed"),
        ("always: (x if stopped else y) > 0", "not allowed"),
        ("always: stopped & contact", "not allowed"),
        ("always: speed is None", "not allowed"),
        ("always: 'stopped # and contact'", "'#'"),
        ("always: " + "not " * 50 + "stopped", "nested deeper"),
        ("always: " + "(" * 400 + "stopped" + ")" * 400, "invalid expression"),
        ("always: " + "x + " * 300 + "x > 0", "at most 1,000 characters"),
        ("{always: min(x, y) > 0}", "in quotes"),
        ("{when: stopped}", "both `when` and `then`"),
        ("{when: stopped, then: contact, always: stopped}", "both `when` and `then`"),
        ("{when: stopped, then: contact, within: }", "no value"),
        ("{when: stopped, then: contact, hold: 1}", "needs `within`"),
        ("{when: stopped, then: contact, within: -1}", "greater than or equal to 0"),
        ("{always: stopped, within: 1}", "takes no `within`"),
        ("{name: first, always: stopped}", "repeated"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_requirement_reports_line(write_file, requirement, message):
    text = (
        "controller: thesis\nexpect:\n  requirements:\n  - {name: first, always: x < 1}\n  - " + requirement
    )
    with pytest.raises(BadInput) as error:
        sim.run(write_file("bad.yaml", text))
    assert error.value.line == 5 and message in error.value.message


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("world:\n  zones: {a: [[0, 0], [1, 1]]}", "3 distinct corners"),
        ("world:\n  zones: {a: [[0, 0], [1, 1], [1, 0], [0, 1]]}", "edges cross"),
        ("world:\n  zones: {a b: [[0, 0], [1, 1], [1, 0]]}", "identifier"),
        ("expect:\n  requirements:", "no value"),
        ("expect:\n  requirements: []", "checks nothing"),
        ("expect:\n  custom: checks.py", "file.py:Class"),
    ],
)
def test_invalid_section_reports_line(write_file, section, message):
    with pytest.raises(BadInput) as error:
        sim.load(write_file("bad.yaml", section))
    assert error.value.line == 2 and message in error.value.message


def test_built_in_checks_have_signed_margins(run_scenario):
    expect = {"min_clearance": 0.6, "path_length": 0.5, "time_to_goal": 9, "always": "scripted"}
    run = run_scenario(FORWARD, world=WALL, goal={"distance": 0.4}, expect=expect)
    result = run.result
    assert {check.name: check.margin for check in result.checks} == pytest.approx(
        {
            "reach_goal": 3 - result.sim_seconds,
            "time_to_goal": 9 - result.sim_seconds,
            "collisions": result.min_clearance,
            "min_clearance": result.min_clearance - 0.6,
            "path_length": 0.5 - result.path_length,
            "always": 1,
        },
        abs=1e-4,
    )
    crash = run_scenario(FORWARD, world=WALL, goal={"distance": 2}, duration=6)
    assert crash.get_check("collisions").margin == -1
    assert crash.get_check("reach_goal").margin == pytest.approx(-crash.result.goal_distance, abs=1e-4)
