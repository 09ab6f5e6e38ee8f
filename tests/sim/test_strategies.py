from itertools import combinations

import pytest
from hypothesis import Phase, find, given, settings

import sim
from sim import strategies
from sim.scenario.faults import FAULT_KINDS
from sim.world.shapes import get_geometry_and_radius
from sonarbench_common.yaml import parse_yaml


@settings(max_examples=60)
@given(
    strategies.scenarios(
        max_faults=4, controller="parked", duration=0.9, goal=None, expect={"collisions": "any"}
    )
)
def test_scenarios_run_and_exercise_faults(scenario):
    assert sim.run(scenario).passed


@settings(max_examples=40)
@given(strategies.worlds(max_obstacles=10, gap=0.4, materials=["rough"], shapes=["wall", "post"]))
def test_worlds_respect_gap_and_materials(world):
    obstacles = sim.Scenario.from_dict({"world": world}).world.obstacles
    assert "boxes" not in world
    assert {obstacle.material for obstacle in obstacles} <= {"rough"}
    for (shape, radius), (other_shape, other_radius) in combinations(
        map(get_geometry_and_radius, obstacles), 2
    ):
        assert shape.distance(other_shape) - radius - other_radius >= 0.4 - 1e-9


def test_worlds_generates_valid_low_and_yielding_obstacles():
    def has_low_yielding_obstacle(world):
        obstacles = sim.Scenario.from_dict({"world": world}).world.obstacles
        return any(obstacle.yields and obstacle.height == 0.03 for obstacle in obstacles)

    strategy = strategies.worlds(max_obstacles=2, heights=[0.03], max_speed=1)
    assert find(
        strategy, has_low_yielding_obstacle, settings=settings(phases=[Phase.generate], derandomize=True)
    )


@pytest.mark.parametrize("kind", [kind for kind in FAULT_KINDS if FAULT_KINDS[kind].families != ("camera",)])
def test_faults_generates_each_kind(kind):
    fault = find(strategies.faults(kinds=[kind]), lambda _: True)
    assert sim.Scenario.from_dict({"faults": [fault]}).faults[0].kind == kind


def test_failing_example_shrunk_and_printed_as_scenario():
    @settings(phases=[Phase.generate, Phase.shrink], database=None)
    @given(strategies.scenarios(controller="thesis"))
    def assert_no_boxes(scenario):
        assert not scenario.world.boxes

    with pytest.raises(AssertionError) as failure:
        assert_no_boxes()
    (text,) = (note for note in failure.value.__notes__ if note.startswith("format:"))
    printed_scenario = sim.Scenario.from_dict(parse_yaml(text, "printed").data)
    assert (
        len(printed_scenario.world.obstacles),
        printed_scenario.faults,
        printed_scenario.controller.use,
    ) == (1, (), "thesis")


@settings(max_examples=15)
@given(
    strategies.scenarios(
        car={"at": [0, 2], "model": {"radius": 0.35, "speed": 0.5, "sonars": {"left": "absent"}}},
        goal={"distance": 0.4},
        controller="thesis",
        duration=12,
        max_faults=3,
    )
)
def test_scenarios_adapt_to_fixed_car_and_goal(scenario):
    with sim.Episode(scenario):  # raises if the car starts inside an obstacle
        assert all(fault.start < 0.4 / 0.5 for fault in scenario.faults)


def test_property_test_fails_for_colliding_controller(write_file):
    write_file(
        "full_speed.py", "class FullSpeed:\n    def __init__(self, _): pass\n    step = lambda *_: (1, 1)\n"
    )
    world = strategies.worlds(area=((0, 0.6), (0, 0.7)), shapes=["post"])

    @settings(phases=[Phase.generate], database=None)
    @given(
        strategies.scenarios(world, max_faults=0, controller="full_speed.py:FullSpeed", goal={"distance": 1})
    )
    def check_run_passes(scenario):
        result = sim.run(scenario)
        assert result.passed, result.failures

    with pytest.raises(AssertionError, match="collisions"):
        check_run_passes()
