import json
import math

import numpy as np
import pytest

import sim
from hal.errors import BadInput
from hal.log import Log
from sim.camera.frame import CLASSES

WALKER = {"at": [-1, 0], "path": [[1, 0]], "speed": 0.8, "radius": 0.15}
OBSTACLES_AHEAD = [
    ("boxes", {"at": [0, 0.7]}),
    ("posts", {"at": [0, 0.6], "radius": 0.1}),
    ("walls", {"from": [-1, 0.505], "to": [1, 0.505]}),
    ("boxes", {"at": [0, 0.7], "velocity": [0.001, 0]}),
]


@pytest.fixture
def run_world(run_scenario):
    return lambda world, wheels=None, **data: run_scenario(wheels, world=world, variation="none", **data)


def test_path_loops_through_start_at_constant_speed(run_world):
    post = {"at": [0, 1], "path": [[0, 2], [0, 2], [1, 2]], "speed": 1}
    records = run_world({"posts": [post]}, duration=7).records
    times = np.array([record.tick.frame.time for record in records]) % (2 + math.sqrt(2))
    x, y = (np.interp(times, [0, 1, 2, 2 + math.sqrt(2)], values) for values in ([0, 0, 1, 0], [1, 2, 2, 1]))
    assert [record.clearance for record in records] == pytest.approx(np.hypot(x, y) - 0.15, abs=1e-4)


def test_sonar_follows_wall_whose_centre_moves_along_path(run_world):
    wall = {"from": [-1, 1], "to": [1, 1], "path": [[0, 2]], "speed": 0.5}
    for reading in run_world({"walls": [wall]}, duration=4).get_readings("front"):
        assert reading.range == pytest.approx(1.91 - 0.5 * abs(reading.time - 2), abs=0.012)


@pytest.mark.parametrize("model", [{}, {"size": [0.15, 0.3]}])
@pytest.mark.parametrize(
    "mover",
    [
        WALKER,
        {**WALKER, "speed": 10},
        {"at": [-1, 0.1], "velocity": [0.8, 0]},
        {"at": [-0.3, 1], "path": [[-0.3, 0], [1, 0]], "speed": 1.5},
    ],
)
def test_yielding_obstacle_waits_for_parked_car(run_world, mover, model):
    assert run_world({"posts": [mover]}, car={"model": model}, duration=1.5).result.collisions
    run = run_world({"posts": [{**mover, "yields": True}]}, car={"model": model}, duration=2)
    assert run.result.collisions == 0
    assert 0.05 <= run.result.min_clearance <= 0.6
    assert run.records[-1].clearance == pytest.approx(run.records[-10].clearance, abs=1e-4)


def test_yielding_obstacle_passes_car_beside_its_path(run_world):
    runs = [
        run_world({"posts": [{**WALKER, "yields": yields}]}, car={"at": [0, 0.3]}) for yields in (True, False)
    ]
    assert runs[0].result.digest == runs[1].result.digest


def test_yielding_obstacle_resumes_and_log_has_wait(run_sim, write_file):
    write_file(
        "late.py",
        "class Late:\n def __init__(self, setup): pass\n def step(self, f): return (f.time > 2,) * 2",
    )
    world = {"posts": [{**WALKER, "yields": "yes"}]}
    write_file("a.yaml", f"duration: 5\nvariation: none\ncontroller: late.py:Late\nworld: {world}")
    assert run_sim("run", "a.yaml", "--log", "a.mcap").status == 0
    log = Log("a.mcap")
    *_, (tick, _, truth) = log
    wait, *_, resume = log.obstacle_waits
    assert (wait["is_waiting"], resume["is_waiting"]) == (True, False)
    assert wait["time"] < 1 < 3 < resume["time"]
    post_x = -1 + 0.8 * (tick.frame.time - resume["time"] + resume["travel_time"])
    assert truth.clearance == pytest.approx(math.dist(truth.pose[:2], (post_x, 0)) - 0.25, abs=1e-3)


@pytest.mark.parametrize(("key", "obstacle"), OBSTACLES_AHEAD)
@pytest.mark.parametrize("model", ["beam", "ray"])
def test_low_obstacle_blocks_car_but_not_echoes(run_world, key, obstacle, model):
    world = {"walls": [{"from": [-1, 1.5], "to": [1, 1.5]}]}
    world[key] = [*world.get(key, []), {**obstacle, "height": 0.03}]
    run = run_world(world, (1, 1), sensors={"sonar": {"model": model}})
    assert run.records[0].clearance == pytest.approx(0.4, abs=0.001)
    assert run.get_ranges("front")[0] == pytest.approx(1.41, abs=0.01)
    assert min(run.get_ranges("front")) > 0.98
    assert run.result.collisions == 1
    assert run.records[-1].pose[1] == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize(("height", "beam_height"), [(0.06, None), (0.03, 0.02), (2, None)])
def test_obstacle_that_reaches_beams_is_detected(run_world, height, beam_height):
    world = {"boxes": [{"at": [0, 0.7], "height": height}]}
    run = run_world(world, sensors={"sonar": {"height": beam_height}}, duration=0.2)
    assert run.get_ranges("front")[0] == pytest.approx(0.415, abs=0.01)


def test_camera_renders_obstacle_at_its_height(run_world):
    def count_box_rows(height):
        world = {"boxes": [{"at": [0, 1], "size": [0.4, 0.01], "height": height}]}
        labels = run_world(world, car={"camera": True}, duration=0.03).records[0].camera_frame.labels
        return (labels == CLASSES.index("box")).any(axis=1).sum()

    assert 0 < count_box_rows(0.03) == pytest.approx(count_box_rows(0.15) / 5, abs=1.2)


def test_clutter_materials_and_heights_leave_positions_unchanged():
    def get_obstacles(**clutter):
        with sim.Episode(sim.Scenario.from_dict({"world": {"clutter": {"count": 12, **clutter}}})) as episode:
            return episode.layout.obstacles

    obstacles = get_obstacles(material=["hard", "soft"], height={"box": 0.03})
    assert [obstacle.centre for obstacle in obstacles] == [obstacle.centre for obstacle in get_obstacles()]
    assert [obstacle.height for obstacle in obstacles] == [None] * 4 + [0.03] * 4 + [None] * 4
    assert [obstacle.material for obstacle in obstacles[4:8]] == ["hard", "soft"] * 2
    assert {obstacle.height for obstacle in get_obstacles(height=0.02)} == {0.02}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": [[2, 2]], "velocity": [1, 0]}, "`path` or `velocity`, not both"),
        ({"path": [[1, 1]]}, "at least 0.001 m from the start"),
        ({"speed": 1}, "`speed` needs `path`"),
        ({"yields": True}, "`yields` needs `path` or `velocity`"),
        ({"height": 0}, "height"),
    ],
)
def test_invalid_obstacle_is_rejected(keys, message):
    with pytest.raises(BadInput, match=message):
        sim.Scenario.from_dict({"world": {"posts": [{"at": [1, 1], **keys}]}})


def test_shrink_keeps_colliding_path_and_drops_irrelevant_height(run_sim, write_file):
    posts = [
        {"at": [-1, 0], "path": [[-0.5, 1.004], [0, 0]], "speed": 2, "height": 0.03},
        {**WALKER, "at": [2, 2], "path": [[3, 2]], "yields": True},
        {"at": [-2, 2], "velocity": [0, 0], "yields": True},
    ]
    write_file(
        "s.yaml", json.dumps({"duration": 2, "controller": "parked", "world": {"posts": posts, "clutter": 1}})
    )
    run_sim("shrink", "s.yaml", "--out", "small.yaml")
    (post,) = sim.load("small.yaml").world.obstacles
    assert (post.path, post.height) == (((0, 1), (0, 0)), None)
    assert sim.run("small.yaml").collisions
