"""Clearance, contact and the goal between ticks, and the limits of the planar model."""

import math
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

import sim
from hal.errors import BadInput
from sim.world.bullet import pybullet
from sim.world.shapes import get_geometry_and_radius

SAMPLES_PER_STEP = 100


def make_random_scenario(random):
    """Return scenario data with thin obstacles at random speeds, which pass near the car or hit it."""
    radius, speed = random.choice([0.03, 0.1, 0.5]), random.choice([0.2, 0.8, 2])
    world = {"walls": [], "boxes": [], "posts": [], "physics_step": random.choice([None, 0.03, 0.011, 0.002])}
    for _ in range(3):
        time, size = random.uniform(0.2, 0.55), random.choice([0.001, 0.02])
        x = random.choice([-1, 1]) * (radius + size + random.uniform(-0.004, 0.03))
        y = speed * time
        y_speed = random.choice([0, 0, -1, -10, 10])
        y = y - y_speed * time if y_speed else y + radius
        kind, shape = random.choice(
            [
                ("posts", {"at": [x, y], "radius": size}),
                ("boxes", {"at": [x, y], "size": [size, size], "heading": random.uniform(0, 90)}),
                ("walls", {"from": [x, y], "to": [3 * x, y], "thickness": size}),
            ]
        )
        world[kind].append({**shape, "velocity": [0, y_speed]})
    start = random.uniform(0, 0.4)
    window = {"start": start, "end": start + random.uniform(0.04, 0.2), "min_clearance": 1, "collisions": 0}
    car = {"model": {"radius": radius, "speed": speed}}
    return {"duration": 0.6, "world": world, "car": car, "expect": {"during": window}}


def make_rotating_rectangle_scenario(random):
    """Return scenario data with thin obstacles near the circle that a rectangle's corners sweep."""
    size = random.choice([[0.15, 0.22], [0.3, 0.1], [0.08, 0.4], [0.6, 0.6]])
    world = {"walls": [], "boxes": [], "posts": []}
    for index in range(2):
        thickness, angle = random.choice([0.001, 0.02]), index * math.pi + random.uniform(-0.4, 0.4)
        distance = math.hypot(*size) / 2 + thickness + random.uniform(0, 0.012)
        radial = np.array([math.cos(angle), math.sin(angle)])
        at, tangent = distance * radial, radial[::-1] * [-1, 1]
        wall_end = at + random.choice([radial, tangent])
        kind, shape = random.choice(
            [
                ("posts", {"at": at.tolist(), "radius": thickness}),
                ("boxes", {"at": at.tolist(), "size": [thickness] * 2, "heading": random.uniform(0, 90)}),
                ("walls", {"from": at.tolist(), "to": wall_end.tolist(), "thickness": thickness}),
            ]
        )
        world[kind].append({**shape, "velocity": (random.choice([0, 0, 0.05]) * tangent).tolist()})
    start = random.uniform(0, 0.5)
    window = {"start": start, "end": start + random.uniform(0.1, 0.3), "min_clearance": 1, "collisions": 0}
    model = {"size": size, "speed": 3 * size[0], "tick": random.choice([0.025, 0.05, 0.1])}
    car = {"model": model | {"mass": random.choice([0.05, 50])}, "heading": random.uniform(0, 360)}
    return {"duration": 0.8, "world": world, "car": car, "expect": {"during": window}}


def run_with_oracle(scenario, wheels):
    """Return the result, sample times and the gap at each, computed by Shapely from PyBullet's poses."""
    board = sim.LocalBoard(lambda setup: SimpleNamespace(step=lambda frame: wheels))
    with sim.Episode(scenario, board) as episode:
        chassis, times, poses = episode.world.chassis, [0.0], [episode.world.pose]
        get_pose = chassis.get_pose

        def record_pose():
            pose = get_pose()
            step = pybullet.getPhysicsEngineParameters(episode.world.client)["fixedTimeStep"]
            times.append(times[-1] + step)
            poses.append(pose)
            return pose

        chassis.get_pose = record_pose
        result = episode.result()
    sample_times = np.linspace(0, times[-1], min(SAMPLES_PER_STEP * len(times), 20_000))
    x, y, headings = np.transpose(poses)
    samples = np.column_stack([np.interp(sample_times, times, axis) for axis in (x, y)])
    rotations = np.exp(-1j * np.interp(sample_times, times, np.unwrap(np.radians(headings))))
    car, distances = scenario.car.model, []
    corners = np.outer(
        rotations, np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ [car.width, 1j * car.length] / 2
    )
    for obstacle in scenario.world.obstacles:
        shape, radius = get_geometry_and_radius(obstacle)
        centres = samples - np.outer(sample_times, obstacle.velocity)
        if car.size:
            outlines = shapely.polygons(centres[:, None] + np.stack([corners.real, corners.imag], axis=-1))
            # Shapely's distance is never negative, so an overlap is given a nominal depth.
            gaps = shapely.distance(shape, outlines)
            distances.append(np.where(gaps > 0, gaps - radius, -1e-3))
        else:
            distances.append(shapely.distance(shape, shapely.points(centres)) - radius - car.radius)
    return result, sample_times, np.min(distances, axis=0)


@pytest.mark.parametrize("seed", range(40))
def test_clearance_and_contact_match_sampled_oracle(seed):
    assert_matches_oracle(make_random_scenario(Random(seed)), (1, 1))


@pytest.mark.parametrize("seed", range(8))
def test_translating_rectangle_matches_sampled_oracle(seed):
    data = make_random_scenario(Random(seed))
    radius = data["car"]["model"].pop("radius")
    data["car"]["model"]["size"] = [2 * radius, max(1.4 * radius, 0.06)]
    assert_matches_oracle(data, (1, 1))


@pytest.mark.parametrize("seed", range(16))
def test_rotating_rectangle_matches_sampled_oracle(seed):
    random = Random(seed)
    wheels = random.choice([(1, -1), (-1, 1), (1, -0.95), (-1, 0.9)])
    assert_matches_oracle(make_rotating_rectangle_scenario(random), wheels)


def assert_matches_oracle(scenario_data, wheels):
    scenario = sim.Scenario.from_dict(scenario_data)
    result, times, gaps = run_with_oracle(scenario, wheels)
    if result.collisions:
        assert gaps.min() < 0.002
        assert result.min_clearance == 0
    else:
        assert gaps.min() > -1e-6
        assert result.min_clearance == pytest.approx(gaps.min(), abs=1e-4)
    window, checks = scenario.expect.during[0], {check.name: check for check in result.checks}
    if times[-1] < window.end:
        assert not checks["planar_motion"].passed
        return
    window_gap = gaps[(times >= window.start) & (times <= window.end)].min()
    if checks["during.0.collisions"].actual:
        assert window_gap < 0.004  # the gap at which a contact ends
    else:
        assert window_gap > -1e-6
        assert checks["during.0.min_clearance"].actual == pytest.approx(window_gap, abs=6e-4)


def make_passing_post(offset, x=-1.05):
    return {"at": [x, offset], "radius": 0.02, "velocity": [10, 0]}


@pytest.mark.parametrize("physics_step", [None, 0.03, 0.001])
@pytest.mark.parametrize(("offset", "collision_count"), [(0.125, 0), (0.1199, 1), (0, 1)])
def test_fast_post_measured_between_ticks(run_scenario, physics_step, offset, collision_count):
    world = {"posts": [make_passing_post(offset)], "physics_step": physics_step}
    result = run_scenario(world=world, duration=0.15, expect={"min_clearance": 0.05}).result
    assert (result.passed, result.collisions) == (False, collision_count)
    assert result.min_clearance == pytest.approx(max(offset - 0.12, 0), abs=1e-4)


def test_collisions_counted_separately_in_one_tick(run_scenario):
    posts = [make_passing_post(0.1199, x=-0.96), make_passing_post(0.1199, x=-1.14)]
    assert run_scenario(world={"posts": posts}, duration=0.3).result.collisions == 2


@pytest.mark.parametrize(
    ("start", "end", "expected"), [(0.1, 0.2, 0.005), (0.11, 0.2, 0.0146), (0, 0.095, 0.0401)]
)
def test_window_clearance_clipped_to_bounds(run_scenario, start, end, expected):
    window = {"start": start, "end": end, "min_clearance": 0.01}
    run = run_scenario(world={"posts": [make_passing_post(0.125)]}, duration=0.3, expect={"during": window})
    assert run.get_check("during.0.min_clearance").actual == pytest.approx(expected, abs=1e-4)


def test_small_fast_car_stopped_by_thin_wall_with_long_physics_step(run_scenario):
    world = {"walls": [{"from": [-1, 1], "to": [1, 1], "thickness": 0.001}], "physics_step": 0.03}
    run = run_scenario((1, 1), world=world, car={"model": {"radius": 0.03, "speed": 2}}, duration=1.5)
    assert run.result.collisions >= 1
    assert max(record.pose[1] for record in run.records) < 1


def test_overturned_car_fails_and_ends_run(run_scenario):
    model = {"radius": 0.03, "wheel_radius": 0.03, "speed": 1}
    run = run_scenario(lambda time: (1, 1) if time % 0.9 < 0.45 else (-1, -1), car={"model": model})
    assert (run.result.passed, run.result.is_invalid) == (False, False)
    assert "overturned" in run.get_check("planar_motion").message
    assert run.result.sim_seconds < 3


@pytest.mark.parametrize("speed", [0.3, 2, 10])
def test_car_pushed_through_wall_fails_with_collisions_allowed(run_scenario, speed):
    walls = [
        {"from": [-2, 0.2], "to": [2, 0.2]},
        {"from": [-2, -0.2], "to": [2, -0.2], "velocity": [0, speed]},
    ]
    run = run_scenario(world={"walls": walls}, goal={"distance": 0.4}, expect={"collisions": "any"})
    assert not run.get_check("planar_motion").passed
    assert not run.result.reached_goal


@pytest.mark.parametrize(
    ("upward_speed", "message"), [(3, "left the floor"), (math.nan, "no finite position")]
)
def test_launched_or_diverged_car_fails(upward_speed, message):
    with sim.Episode(sim.Scenario.from_dict({"controller": "parked", "duration": 1})) as episode:
        episode.step()
        world = episode.world
        pybullet.resetBaseVelocity(world.chassis.body, (0, 0, upward_speed), physicsClientId=world.client)
        (failure,) = episode.result().failures
    assert failure.name == "planar_motion"
    assert message in failure.message


@pytest.mark.parametrize(
    "world",
    [
        {"walls": [{"from": [-1, 0.5], "to": [1, 0.5], "thickness": 0.001}]},
        {"walls": [{"from": [side, 0.5], "to": [side / 1000, 0.5]} for side in (-1, 1)]},
        {"walls": [{"from": [-1, 0.5], "to": [1, 0.5], "velocity": [0.01, 0]}]},
        {"boxes": [{"at": [0, 0.5], "size": [1, 0.1], "material": "soft"}]},
        {"posts": [{"at": [0, 0.5], "radius": 0.08}]},
    ],
    ids=["wall", "seam", "moving", "box", "post"],
)
def test_goal_not_reached_through_obstacle(run_scenario, world):
    run = run_scenario((1, 1), world=world, goal={"at": [0, 0.6], "within": 0.4}, duration=1.5)
    assert (run.result.reached_goal, run.result.collisions) == (False, 0)
    assert "obstacle in between" in run.get_check("reach_goal").message


@pytest.mark.parametrize(("gap", "expected_reached"), [(0.02, False), (0.18, False), (0.22, True)])
@pytest.mark.parametrize("kind", ["walls", "posts", "moving"])
def test_goal_reached_only_through_gap_wider_than_car(run_scenario, kind, gap, expected_reached):
    walls = [{"from": [side * gap / 2, 0.5], "to": [side, 0.5], "thickness": 0.002} for side in (-1, 1)]
    world = {
        "walls": {"walls": walls},
        "posts": {"posts": [{"at": [side * (gap / 2 + 0.05), 0.5], "radius": 0.05} for side in (-1, 1)]},
        "moving": {"walls": [walls[0], walls[1] | {"velocity": [0, 0.001]}]},
    }[kind]
    car, goal = {"model": {"radius": 0.1}}, {"at": [0, 0.6], "within": 0.4}
    run = run_scenario((1, 1), world=world, car=car, goal=goal, duration=1.5)
    assert run.result.reached_goal == expected_reached


def test_goal_reached_in_corner(run_scenario):
    world = {"walls": [{"from": [side, -0.3], "to": [0, 0.7]} for side in (-1, 1)]}
    assert run_scenario((1, 1), world=world, goal={"at": [0, 0.6]}).result.passed


def test_goal_reached_once_in_line_of_sight(run_scenario):
    world = {"walls": [{"from": [0.15, 0.5], "to": [1, 0.5]}]}
    run = run_scenario((1, 1), world=world, goal={"at": [0.5, 0.6], "within": 0.7})
    assert run.result.passed
    assert run.records[-1].pose[1] == pytest.approx(0.464, abs=0.01)  # in line with the wall's end


@pytest.mark.parametrize("y", [1, 1.015, 1.03, 1.045])
def test_goal_reached_between_ticks(run_scenario, y):
    goal = {"at": [0, y], "within": 0.002}
    assert run_scenario((1, 1), car={"model": {"speed": 2}}, goal=goal).result.reached_goal


@pytest.mark.parametrize(
    "world",
    [{"boxes": [{"at": [0, 2]}]}, {"posts": [{"at": [0, 2]}]}, {"walls": [{"from": [-1, 2], "to": [1, 2]}]}],
)
def test_goal_inside_obstacle_rejected(run_scenario, world):
    with pytest.raises(BadInput, match=r"goal\.at: the goal is inside an obstacle"):
        run_scenario(world=world, goal={"at": [0, 2]})
