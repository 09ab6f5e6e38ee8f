"""A rectangular body in the world: its motion, its start, and what the sensor models read."""

import math

import pytest

import sim
from hal.errors import BadInput

SIZE = [0.1, 0.4]


def make_wall(y):
    return {"from": [-3, y], "to": [3, y]}


@pytest.mark.parametrize("mass", [0.05, 50])
@pytest.mark.parametrize("size", [[0.06, 0.06], [0.06, 0.4], [2, 0.06], [2, 2]], ids=str)
def test_rectangle_follows_commands_and_stops_at_wall(run_scenario, size, mass):
    car = {"model": {"size": size, "mass": mass, "tick": 0.05}}
    turning_run = run_scenario((0.25, -0.25), car=car, duration=1)
    before, after = (record.pose for record in turning_run.records[-2:])
    expected_rate = math.degrees(0.1 / (0.8 * size[0]))
    assert (after.heading - before.heading) % 360 / 0.05 == pytest.approx(expected_rate, rel=0.02)
    assert math.hypot(after.x, after.y) < 0.002
    run = run_scenario((1, 1), car=car, world={"walls": [make_wall(size[1] / 2 + 0.105)]}, duration=1)
    assert [check.name for check in run.result.failures] == ["collisions"]
    assert run.records[-1].pose.y == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize(("heading", "is_valid"), [(0, True), (30, False), (90, False), (180, True)])
def test_start_validation_uses_rotated_footprint(run_scenario, heading, is_valid):
    scenario = {
        "world": {"walls": [{"from": [0.1, -1], "to": [0.1, 1]}]},
        "car": {"model": {"size": SIZE}, "heading": heading},
    }
    if is_valid:
        assert run_scenario(**scenario, duration=0.1).result.min_clearance == pytest.approx(0.045, abs=2e-4)
    else:
        with pytest.raises(BadInput, match="the car starts inside an obstacle: the wall"):
            run_scenario(**scenario)


def test_clearance_measured_to_surface_far_from_centre(run_scenario):
    posts = [{"at": [0.4, 0], "radius": 0.01}, {"at": [0, 1.1], "radius": 0.01}]
    run = run_scenario(world={"posts": posts}, car={"model": {"size": [0.3, 2]}}, duration=0.1)
    assert run.result.min_clearance == pytest.approx(0.09, abs=2e-4)


@pytest.mark.parametrize(("gap", "expected_reached"), [(0.09, False), (0.12, True)])
def test_goal_reached_through_gap_wider_than_rectangle(run_scenario, gap, expected_reached):
    walls = [{"from": [side * gap / 2, 0.5], "to": [side, 0.5]} for side in (-1, 1)]
    car, goal = {"model": {"size": SIZE}}, {"at": [0, 0.6], "within": 0.5}
    run = run_scenario((1, 1), world={"walls": walls}, car=car, goal=goal, duration=1)
    assert run.result.reached_goal == expected_reached


@pytest.mark.parametrize("seed", range(4))
def test_clutter_avoids_large_footprint(run_scenario, seed):
    run = run_scenario(seed=seed, world={"clutter": 12}, car={"model": {"size": [2, 2]}}, duration=0.03)
    assert run.result.collisions == 0


@pytest.mark.parametrize("model", [{}, {"size": SIZE}], ids=["round", "rectangular"])
@pytest.mark.parametrize("direction", [1, -1])
def test_blocked_wheels_slip_and_front_contact_reported(model, direction):
    world = {"walls": [make_wall(0.25 * direction)]}
    data = {"world": world, "car": {"model": model}, "controller": "parked", "variation": "none"}
    scenario = sim.Scenario.from_dict(data)
    with sim.Episode(scenario) as episode:
        physics = episode.world
        physics.chassis.set_wheel_commands((direction, direction))
        for _ in range(50):
            physics.advance_tick()
        assert physics.contact
        assert physics.is_front_touched == (direction == 1)
        expected_angle = direction * math.degrees(0.2 * (1.5 - 0.06) / scenario.car.model.wheel_radius)
        assert physics.chassis.get_wheel_angles() == pytest.approx([expected_angle] * 2, rel=0.02)
