"""The car's motion, its contacts, and random worlds."""

import math
from itertools import combinations

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from hal import trig
from sim.sensors import beam
from sim.world.shapes import get_geometry_and_radius

WALL = {"walls": [{"from": [-3, 0.6], "to": [3, 0.6]}]}


def test_full_command_reaches_speed_after_tick_and_servo_lag(run_scenario):
    poses = [record.pose for record in run_scenario((1, 1), car={"heading": 90}).records]
    assert poses[1][0] == pytest.approx(0, abs=1e-4)  # the first command acts from the second tick
    assert 0.0005 < poses[2][0] < 0.002
    assert poses[-1] == pytest.approx((0.2 * (2.97 - 0.03 - 0.06), 0, 90), abs=0.02)
    assert poses[-1][0] - poses[-11][0] == pytest.approx(0.06, rel=0.005)


def test_left_wheel_pivots_car_clockwise(run_scenario):
    x, y, heading = run_scenario((1, 0), duration=1.5).records[-1].pose
    assert heading == pytest.approx(math.degrees(0.2 * (1.47 - 0.09) / 0.16), rel=0.01)
    assert math.hypot(x - 0.08, y) == pytest.approx(0.08, abs=0.002)


def test_command_in_dead_band_ignored(run_scenario):
    assert run_scenario((0.04, 0.04)).result.path_length < 0.001
    assert run_scenario((0.06, 0.06)).result.path_length == pytest.approx(0.012 * 2.9, rel=0.05)


@pytest.mark.parametrize(
    "model", [{"radius": 0.05, "speed": 0.1}, {"radius": 0.25, "speed": 0.8, "lag": 0.2}]
)
def test_custom_car_uses_configured_speed(run_scenario, model):
    run = run_scenario((1, 1), car={"model": model}, world={"posts": [{"at": [0, -1], "radius": 0.1}]})
    expected = model["speed"] * (3 - 0.03 - model.get("lag", 0.06))
    assert run.result.path_length == pytest.approx(expected, rel=0.01)
    assert run.result.min_clearance == pytest.approx(0.9 - model["radius"], abs=0.001)


@pytest.mark.parametrize(
    "wheels",
    [(1, 0.5), lambda time: (1, -1) if time % 2 < 0.7 else (1, 1), lambda time: (math.sin(5 * time), 0.8)],
    ids=["arc", "pivots", "weave"],
)
def test_default_step_path_matches_millisecond_steps(run_scenario, wheels):
    default_run, fine_run = (
        run_scenario(wheels, duration=12, world={"physics_step": step}) for step in (None, 0.001)
    )
    gaps = [
        math.dist(a.pose[:2], b.pose[:2]) for a, b in zip(default_run.records, fine_run.records, strict=True)
    ]
    assert 0 < max(gaps) < 0.01 * fine_run.result.path_length


@pytest.mark.parametrize("heading", [0, 20, 45, 65])
def test_continuous_contact_counts_one_collision(run_scenario, heading):
    run = run_scenario((1, 1), world=WALL, car={"heading": heading}, duration=10)
    assert (run.result.collisions, run.result.min_clearance, run.result.passed) == (1, 0, False)
    assert max(record.pose[1] for record in run.records) < 0.497


def test_repeated_contact_counts_two_collisions(run_scenario):
    run = run_scenario(lambda time: (-1, -1) if 3 < time < 3.5 else (1, 1), world=WALL, duration=5)
    assert run.result.collisions == 2
    assert run.get_check("collisions").message == "expected 0; had 2, hitting (0.00, 0.59) at 2.55 s"


@pytest.mark.parametrize(("lateral_offset", "collisions"), [(0.113, 0), (0.107, 1)])
def test_near_miss_distinguished_from_contact(run_scenario, lateral_offset, collisions):
    result = run_scenario((1, 1), world={"posts": [{"at": [lateral_offset, 0.3], "radius": 0.01}]}).result
    assert result.collisions == collisions
    assert result.min_clearance == pytest.approx(max(lateral_offset - 0.11, 0), abs=0.0005)


@pytest.mark.parametrize("speed", [0.2, 2])
def test_thin_wall_stops_car_far_from_origin(run_scenario, speed):
    y = 9000 + 2 * speed
    world = {"walls": [{"from": [-5000, y], "to": [5000, y], "thickness": 0.001}]}
    run = run_scenario((1, 1), world=world, car={"at": [0, 9000], "model": {"speed": speed}})
    assert run.result.collisions >= 1
    assert run.records[-1].pose[1] < y


@pytest.mark.parametrize("speed", [0.3, 3])
def test_moving_box_pushes_parked_car(run_scenario, speed):
    run = run_scenario(world={"boxes": [{"at": [0, 0.3 + speed], "velocity": [0, -speed]}]}, duration=2)
    assert run.result.collisions == 1
    assert run.get_check("collisions").time == pytest.approx(1, abs=0.04)
    assert run.records[-1].pose[1] == pytest.approx(-speed, rel=0.1)


def test_clearance_includes_moving_and_distant_obstacles(run_scenario):
    passing_world = {"posts": [{"at": [-1, 0.5], "radius": 0.1, "velocity": [1, 0]}]}
    assert run_scenario(world=passing_world).result.min_clearance == pytest.approx(0.3, abs=0.001)
    assert run_scenario(
        world={"posts": [{"at": [60, 80], "radius": 1}]}
    ).result.min_clearance == pytest.approx(98.9)
    assert run_scenario().result.min_clearance is None


def build_obstacles(**scenario):
    with sim.Episode(sim.Scenario.from_dict(scenario)) as episode:
        return episode.layout.obstacles


def test_clutter_respects_seed_gap_and_goal_heading():
    scenario_data = {"world": {"clutter": {"count": 40, "gap": 0.4}}, "goal": {"heading": 90}}
    obstacles = build_obstacles(**scenario_data, seed=3)
    assert obstacles == build_obstacles(**scenario_data, seed=3) != build_obstacles(**scenario_data, seed=4)
    shapes = [get_geometry_and_radius(obstacle) for obstacle in obstacles]
    assert len(shapes) == 40
    assert (
        min(a.distance(b) - radius_a - radius_b for (a, radius_a), (b, radius_b) in combinations(shapes, 2))
        >= 0.4
    )
    assert min(shape.centroid.x for shape, _ in shapes) > 0.5


def test_ray_hits_first_distant_obstacle(run_scenario):
    posts = [{"at": [0, 3.5 + n], "radius": 0.1} for n in range(9)]
    run = run_scenario(world={"posts": posts}, sensors={"sonar": {"model": "ray"}}, duration=0.1)
    assert run.get_ranges("front") == pytest.approx([3.32], abs=0.002)


def test_clutter_seed_overrides_scenario_seed():
    world = {"clutter": {"count": 5, "seed": 9, "shapes": "post"}}
    assert build_obstacles(world=world, seed=1) == build_obstacles(world=world, seed=2)
    assert {type(obstacle).__name__ for obstacle in build_obstacles(world=world)} == {"Post"}


@settings(max_examples=12)
@given(seed=st.integers(0, 999), material=st.sampled_from(["hard", "rough"]), right_command=st.floats(0.6, 1))
def test_spatial_index_matches_exhaustive_search(seed, material, right_command):
    class ArcController:
        def __init__(self, setup):
            pass

        def step(self, frame):
            return 1, right_command

    world = {"clutter": {"count": 15, "material": material}}
    scenario = sim.Scenario.from_dict({"seed": seed, "duration": 9, "world": world})
    with sim.Episode(scenario, sim.LocalBoard(ArcController)) as episode:
        physics, shapes = (
            episode.world,
            [get_geometry_and_radius(obstacle) for obstacle in episode.layout.obstacles],
        )
        all_surfaces = [(0.0, surface) for surface in physics.cell._surface_index.surfaces]
        for record in (record for record in episode if record.tick.number % 9 == 0):
            x, y, _ = physics.pose
            gap = min(shape.distance(shapely.Point(x, y)) - radius for shape, radius in shapes) - 0.1
            assert physics.clearance == pytest.approx(max(gap, 0), abs=0.004 if record.contact else 1e-6)
            for bearing in range(record.tick.number % 40, 360, 40):
                east, north = trig.sin(bearing), trig.cos(bearing)
                sonar = (x + 0.08 * east, y + 0.08 * north, 0, 0, east, north, 31, math.inf)
                indexed_range = beam._find_nearest_echo(
                    physics, physics.cell.get_sector_surfaces(bearing), *sonar
                )
                assert indexed_range == beam._find_nearest_echo(physics, all_surfaces, *sonar)
