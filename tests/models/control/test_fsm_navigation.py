"""Tests `fsm`'s waypoints, map and route planning, through the car's motion and states."""

from itertools import pairwise

import numpy as np
import pytest

import sim
from sim.scenario import EXAMPLES_DIRECTORY

ENCODER_CAR = {"model": {"encoders": {"counts_per_revolution": 40}}}
TRUSTING_CONTROLLER = {"params": {"proof": 1000}}  # it doesn't scan, which shortens a run


def run_scenario(**scenario_data):
    with sim.Episode(sim.Scenario.from_dict(scenario_data)) as episode:
        records = list(episode)
        return episode.result(), records


def build_walls(*corners):
    return [{"from": start, "to": end} for start, end in pairwise(corners)]


def make_battery_variation(factor):
    return {"preset": "none", "fixed": {"battery": factor}}


def write_floor_plan(directory):
    """Write two rooms, each 2.5 m by 2 m, whose doors lead to a corridor on their south side."""
    image = np.zeros((66, 106), np.uint8)  # 0.05 m per pixel; the first row is the northernmost
    image[2:42, 2:52] = image[2:42, 54:104] = image[44:64, 2:104] = 254
    image[42:44, 8:24] = image[42:44, 80:96] = 254
    (directory / "plan.pgm").write_bytes(b"P5\n106 66\n255\n" + image.tobytes())
    settings = "resolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    (directory / "plan.yaml").write_text(f"image: plan.pgm\n{settings}")
    return str(directory / "plan.yaml")


def test_fsm_visits_via_points_and_stops_at_goal():
    goal = {"via": [[1, 1], [-0.8, 1.6]], "at": [0, 0], "within": 0.2, "stop": True}
    world = {"boxes": [{"at": [0.1, 1.3], "size": [0.3, 0.5]}]}
    result, records = run_scenario(goal=goal, world=world, car=ENCODER_CAR)
    assert result.failures == []
    assert (result.states[-1], records[-1].tick.wheels) == ("arrived", (0, 0))


def test_fsm_follows_closely_spaced_via_points_without_detours():
    goal = {"via": [[0.3, 0.1 * index] for index in range(3, 30)], "at": [0.3, 3], "within": 0.15}
    result, _ = run_scenario(goal=goal, variation="none", controller=TRUSTING_CONTROLLER)
    assert result.failures == []
    assert result.path_length < 3.3


@pytest.mark.parametrize(
    "corners",
    [
        [[-0.8, 0.6], [0.1, 1.8], [0.8, 0.6]],
        [[-0.8, 0.6], [-0.8, 1.8], [0.8, 1.8], [0.8, 0.6], [0.35, 0.6], [0.35, 0.9]],
    ],
    ids=["v", "hook"],
)
def test_fsm_reaches_point_behind_trap(corners):
    result, _ = run_scenario(world={"walls": build_walls(*corners)}, goal={"at": [0, 2.4]}, car=ENCODER_CAR)
    assert result.failures == []


def test_fsm_drives_from_room_to_room_without_encoders(tmp_path):
    world = {"map": write_floor_plan(tmp_path)}
    result, _ = run_scenario(world=world, car={"at": [1.8, 2.4]}, goal={"at": [3.6, 2.6]}, duration=200)
    assert result.failures == []


def test_fsm_uses_door_after_obstacle_leaves_it():
    walls = build_walls([-0.35, 1], [-0.7, 1], [-0.7, -0.5], [0.7, -0.5], [0.7, 1], [0.35, 1])
    door = {"at": [0, 1.1], "size": [0.9, 0.1], "velocity": [0.02, 0]}
    result, _ = run_scenario(world={"walls": walls, "boxes": [door]}, goal={"at": [0, 1.8]}, car=ENCODER_CAR)
    assert result.failures == []


def test_fsm_passes_obstacles_that_yield():
    posts = [
        {"at": [-1, 0.8], "path": [[1, 0.8]], "speed": 0.8, "radius": 0.2, "yields": True},
        {"at": [0, 2.5], "path": [[0.05, -1]], "speed": 1.2, "radius": 0.15, "yields": True},
    ]
    assert run_scenario(world={"posts": posts}, goal={"heading": 0, "distance": 2})[0].failures == []


@pytest.mark.parametrize(("search", "expected_reached"), [(1, True), (0, False)])
@pytest.mark.parametrize(
    "goal", [{"at": [0, 4], "stop": True}, {"via": [[0, 4]], "at": [0, 2]}], ids=["goal", "via"]
)
def test_search_covers_scale_error_of_dead_reckoning(goal, search, expected_reached):
    controller = {"params": {"proof": 1000, "search": search}}
    result, _ = run_scenario(
        goal=goal, variation=make_battery_variation(0.9), controller=controller, duration=45
    )
    assert result.reached_goal == expected_reached


def test_fsm_rests_at_goal_estimate_after_search():
    result, records = run_scenario(
        goal={"at": [0, 2.5]},
        variation=make_battery_variation(0.7),
        controller=TRUSTING_CONTROLLER,
        duration=35,
    )
    assert not result.reached_goal
    assert result.states.count("arrived") == 2
    assert max(record.pose.y for record in records) > records[-1].pose.y + 0.2
    assert {(record.tick.state, record.tick.wheels) for record in records[-100:]} == {("arrived", (0, 0))}


def test_fsm_plans_to_goal_beyond_its_grid():
    """The grid is 15 m wide for this car, so it scrolls before and between the two walls."""
    walls = [*build_walls([-0.4, 5], [0.4, 5]), *build_walls([-0.4, 9], [0, 9.4], [0.4, 9])]
    car = {"model": {"radius": 0.05, "speed": 0.4, **ENCODER_CAR["model"]}}
    result, _ = run_scenario(
        world={"walls": walls},
        goal={"at": [0, 10]},
        car=car,
        variation="none",
        controller=TRUSTING_CONTROLLER,
    )
    assert result.failures == []


@pytest.mark.parametrize("heading", [0, 180])
def test_rectangular_car_leaves_tight_bay(heading):
    result, _ = run_scenario(
        world={"walls": build_walls([-0.125, 0.4], [-0.125, -0.3], [0.125, -0.3], [0.125, 0.4])},
        car={"model": str(EXAMPLES_DIRECTORY / "cars" / "rectangular.yaml"), "heading": heading},
        goal={"heading": 0, "distance": 1},
        duration=30,
    )
    assert result.failures == []


def test_fsm_keeps_moving_among_frequent_false_echoes():
    scenario = sim.load(EXAMPLES_DIRECTORY / "crosstalk.yaml").changed({"seed": 105})
    assert sim.run(scenario).failures == []


def test_fsm_turns_to_waypoint_directly_behind_it():
    goal = {"via": [[0, 1]], "at": [0, 0], "within": 0.15}
    result, _ = run_scenario(goal=goal, variation="none", controller=TRUSTING_CONTROLLER, duration=13)
    assert result.failures == []
