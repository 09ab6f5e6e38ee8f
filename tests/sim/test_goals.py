import pytest

import sim
from hal.errors import BadInput
from hal.log import Log

ROUTE = {"via": [[0, 0.5], [0, 1]], "at": [0, 1.5], "within": 0.1}


@pytest.fixture
def run_goal(run_scenario):
    return lambda goal, wheels=(1, 1), **data: run_scenario(
        wheels, **{"goal": goal, "duration": 10, "variation": "none", **data}
    )


def test_setup_has_waypoints_relative_to_start():
    goal = {"via": [[2, 0.1]], "at": [0.3, 4], "within": 0.2, "stop": True}
    setup = sim.Scenario.from_dict({"car": {"at": [0.1, 0.1], "heading": 200}, "goal": goal}).setup
    assert setup.waypoints == ((1.9, 0), (0.2, 3.9))
    assert (setup.goal_heading, setup.waypoint_radius, setup.stop_at_goal) == (90, 0.2, True)
    assert sim.Scenario.from_dict({"goal": {"distance": 2}}).setup.waypoints == ()


def test_route_in_order_is_reached(run_goal):
    result = run_goal(ROUTE).result
    assert (result.passed, result.reached_goal, result.goal_distance) == (True, True, 0)
    assert result.path_length == pytest.approx(1.4, abs=0.01)


@pytest.mark.parametrize(
    ("via", "missed_point", "shortfall"),
    [([[0.75, 0.5]], "via.0 at [0.75, 0.5]", 0.65 + 1.25), ([[0, 1], [0, 0.5]], "via.1 at [0, 0.5]", 1.3)],
)
def test_skipped_or_misordered_point_fails_with_route_distance(run_goal, via, missed_point, shortfall):
    run = run_goal({**ROUTE, "via": via})
    check = run.get_check("reach_goal")
    assert not run.result.reached_goal
    assert f"never passed {missed_point}" in check.message
    assert check.margin == pytest.approx(-shortfall, abs=0.01)


def test_point_behind_wall_is_not_passed(run_goal):
    world = {"walls": [{"from": [0.15, 0], "to": [0.15, 1]}]}
    run = run_goal({"via": [[0.25, 0.5]], "at": [0, 1.5]}, world=world)
    assert "only with an obstacle in between" in run.get_check("reach_goal").message


def test_route_may_return_to_start(run_goal):
    run = run_goal(
        {"via": [[0, 0.5]], "at": [0, 0], "within": 0.1}, lambda time: (1 if time < 2.5 else -1,) * 2
    )
    assert run.result.passed
    assert run.result.sim_seconds == pytest.approx(4.5, abs=0.3)


@pytest.mark.parametrize("goal", [{"at": [0, 0.5]}, {"distance": 0.3}])
def test_stop_needs_one_uninterrupted_second_at_rest(run_goal, goal):
    goal = {**goal, "stop": True}
    run = run_goal(goal, lambda time: (time < 2,) * 2)
    rest_start = next(record.tick.frame.time for record in run.records[10:] if record.stopped)
    assert run.result.passed
    assert run.result.sim_seconds - rest_start == pytest.approx(1, abs=0.06)
    interrupted = run_goal(goal, lambda time: (time < 2 or time % 1 < 0.1,) * 2, duration=6)
    assert (interrupted.result.reached_goal, interrupted.result.goal_distance) == (False, 0)
    assert "`stop` needs 1 s" in interrupted.get_check("reach_goal").message
    assert -1 < interrupted.get_check("reach_goal").margin < -0.1


@pytest.mark.parametrize("wheels", [lambda time: (time < 5,) * 2, lambda time: (1, 1 if time < 2 else -1)])
def test_stop_rejects_rest_beyond_goal_and_rotation_at_goal(run_goal, wheels):
    assert not run_goal({"at": [0, 0.5], "stop": True}, wheels).result.passed


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"via": [[0, 1]], "distance": 2}, "`via` needs `at`"),
        ({"heading": 0, "stop": True}, "`stop` needs `at` or `distance`"),
        ({"via": None, "at": [0, 3]}, "`via` has no value"),
        ({"via": [1, 1], "at": [0, 3]}, "expected a list of points"),
        ({"stop": False}, "the goal is empty"),
        ({"via": [[0, 0.1]], "at": [0.1, 0]}, "starts at its goal"),
        ({"via": [[0, 1], [2, 2]], "at": [0, 3]}, "via.1: this point is inside an obstacle"),
    ],
)
def test_invalid_goal_is_rejected(run_goal, goal, message):
    with pytest.raises(BadInput, match=message):
        run_goal(goal, world={"posts": [{"at": [2, 2]}]})


def test_log_and_replay_keep_waypoints(run_sim, write_file):
    write_file(
        "echo.py",
        "class Echo:\n"
        "    def __init__(self, setup):\n"
        "        self.wheels = setup.waypoints[1][0] * setup.stop_at_goal, setup.waypoint_radius\n"
        "    def step(self, frame):\n"
        "        return self.wheels\n",
    )
    goal = "goal: {via: [[1, 1]], at: [0.7, 3], within: 0.4, stop: yes}"
    run_sim(
        "run", write_file("route.yaml", f"duration: 1\ncontroller: echo.py:Echo\n{goal}"), "--log", "a.mcap"
    )
    assert {entry.tick.wheels for entry in Log("a.mcap")} == {(0.7, 0.4)}
    assert run_sim("replay", "a.mcap", "--controller", "echo.py:Echo").status == 0
