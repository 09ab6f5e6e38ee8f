"""Tests the thesis's state machine: its properties for arbitrary frames, and its known weakness."""

import math

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import sim
from hal import SONARS, STOP, Car, Frame, Reading, Setup, Sonars, trig
from models.control.thesis import TRANSITIONS, Thesis, compute_wall_angle

MOUNTS = Car().sonars
bearings = st.integers(0, 360 * 4 - 1).map(lambda quarters: quarters / 4)  # so that sums are exact
ranges = st.none() | st.floats(0.02, 0.4) | st.floats(0.02, 4)
sweeps = st.tuples(*[ranges] * 5)


def build_frame(heading, distances=(None,) * 5, missing_status="no_echo"):
    readings = (
        Reading(distance, missing_status if distance is None else "ok", 0.0) for distance in distances
    )
    return Frame(0.0, Sonars(*readings), heading)


class ThesisStateMachine(RuleBasedStateMachine):
    @initialize(goal=bearings, reaim_sensors=st.sampled_from([2, 3]))
    def create_controller(self, goal, reaim_sensors):
        self.controller, self.reaim_sensors = Thesis(Setup(goal), reaim_sensors=reaim_sensors), reaim_sensors
        self.heading, self.wheels = goal, STOP

    def step_controller(self, heading, distances, missing_status="no_echo"):
        old_state, close_count = (
            self.controller.state,
            sum(distance is not None and distance <= 0.35 for distance in distances),
        )
        self.wheels = self.controller.step(build_frame(heading, distances, missing_status))
        new_state = self.controller.state
        assert new_state == old_state or new_state in TRANSITIONS[old_state]
        if heading is None:
            assert (new_state, self.wheels) == (old_state, STOP)
        elif old_state == "go_to_goal":
            assert (new_state == "pre_wall_follow") == (close_count >= 2)
        elif old_state == "wall_follow":
            assert (new_state == "go_to_goal") == (close_count == 0)
            assert new_state != "pre_wall_follow" or close_count >= self.reaim_sensors
        elif new_state != old_state:
            assert new_state == ("wall_follow" if close_count else "go_to_goal")

    @rule(
        heading=st.none() | bearings,
        distances=sweeps,
        missing_status=st.sampled_from(["no_echo", "no_response", "busy", "waiting"]),
    )
    def step_with_arbitrary_frame(self, heading, distances, missing_status):
        self.step_controller(heading, distances, missing_status)

    @precondition(lambda self: self.controller.state == "pre_wall_follow")
    @rule(distances=sweeps)
    def simulate_turn_to_completion(self, distances):
        for _ in range(250):
            self.step_controller(self.heading, distances)
            self.heading = (self.heading + (self.wheels.left - self.wheels.right) * 2.15) % 360
            if self.controller.state != "pre_wall_follow":
                return
        raise AssertionError("the turn didn't end within 250 ticks")

    @invariant()
    def check_command_range_and_pivot(self):
        assert all(-1 <= speed <= 1 for speed in self.wheels)
        assert self.controller.state != "pre_wall_follow" or self.wheels.left == -self.wheels.right


TestThesisStateMachine = ThesisStateMachine.TestCase
TestThesisStateMachine.settings = settings(max_examples=30, stateful_step_count=25)


@settings(max_examples=50)
@given(goal=bearings, shift=bearings, samples=st.lists(st.tuples(bearings, sweeps), max_size=12))
def test_thesis_outputs_are_rotation_invariant(goal, shift, samples):
    unshifted, shifted = Thesis(Setup(goal)), Thesis(Setup((goal + shift) % 360))
    for heading, distances in samples:
        wheels = unshifted.step(build_frame(heading, distances))
        assert shifted.step(build_frame((heading + shift) % 360, distances)) == pytest.approx(
            wheels, abs=1e-6
        )
        assert shifted.state == unshifted.state


@given(normal=st.floats(-90, 90), distance=st.floats(0.11, 0.4))
def test_compute_wall_angle_puts_wall_on_right(normal, distance):
    incidence_cosines = {name: math.cos(math.radians(MOUNTS[name].bearing - normal)) for name in SONARS}
    wall_ranges = {
        name: distance / cosine - 0.08 for name, cosine in incidence_cosines.items() if cosine > 0.1
    }
    assume(len(wall_ranges) >= 2)
    assert trig.wrap(compute_wall_angle(wall_ranges, MOUNTS) - (normal - 90)) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("distance", "state"), [(0.35, "pre_wall_follow"), (0.351, "go_to_goal")])
def test_thesis_turns_left_with_two_sonars_within_35_cm(distance, state):
    controller = Thesis(Setup(0))
    left, right = controller.step(build_frame(0, (None, None, 0.3, distance, None)))
    assert (controller.state, left < right) == (state, state == "pre_wall_follow")


@pytest.mark.parametrize(("wall_angle", "state"), [(2.9, "wall_follow"), (3.1, "pre_wall_follow")])
def test_thesis_realigns_at_3_degree_wall_angle(wall_angle, state):
    def build_wall_frame(normal):
        right45, right = (0.2 / trig.cos(bearing - normal) - 0.08 for bearing in (45, 90))
        return build_frame(0, (None, None, 0.34, right45, right))

    controller = Thesis(Setup(0))
    for _ in range(9):
        controller.step(build_wall_frame(90))
    assert controller.state == "wall_follow"
    controller.step(build_wall_frame(90 - wall_angle))
    assert controller.state == state


def test_thesis_takes_shorter_turn_and_holds_heading():
    scenario_data = {"controller": "thesis", "car": {"heading": 100}, "goal": {"heading": 350}, "duration": 9}
    with sim.Episode(sim.Scenario.from_dict({**scenario_data, "variation": "none"})) as episode:
        errors = [trig.wrap(record.pose[2] - 350) for record in episode]
    assert max(errors) < 110.1
    assert max(map(abs, errors[150:])) < 2


def run_wall_scenario(**changes):
    scenario_data = {
        "world": {"walls": [{"from": [-1, 2], "to": [1, 2]}]},
        "goal": {"distance": 4},
        "duration": 40,
        "variation": "none",
    }
    return sim.run(
        sim.Scenario.from_dict({**scenario_data, "controller": "thesis", "seed": 1}).changed(changes)
    )


@pytest.mark.parametrize("change", [{"world.walls.0.material": "rough"}, {"sensors.sonar.model": "ray"}])
def test_thesis_avoids_wall_detected_by_two_sonars(change):
    result = run_wall_scenario(**change)
    assert result.passed
    assert result.states[:3] == ["go_to_goal", "pre_wall_follow", "wall_follow"]


def test_thesis_hits_smooth_wall_detected_by_one_sonar():
    result = run_wall_scenario(duration=12)
    assert (result.collisions, result.states) == (1, ["go_to_goal"])
