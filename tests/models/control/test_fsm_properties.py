"""Property tests of `fsm`, on arbitrary frames and in closed loop with generated worlds and faults."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from hal import SONARS, Car, Decoder, Setup
from models.control.fsm import STOP_STATES, TRANSITIONS, Fsm
from sim import strategies

pings = st.one_of(
    st.tuples(st.just("ok"), st.integers(116, 3000) | st.integers(116, 23_300)),
    st.tuples(st.sampled_from(["no_echo", "no_response", "busy"]), st.just(0)),
)
# Each sweep is repeated, as real readings are; otherwise the controller would trust none of them.
sweeps = st.tuples(st.tuples(*[pings] * 5), st.none() | st.integers(0, 35_999), st.integers(1, 12))
histories = st.lists(sweeps, min_size=1, max_size=12)
coordinates = st.floats(-0.3, 0.3) | st.floats(-10_000, 10_000)
waypoint_lists = st.lists(st.tuples(coordinates, coordinates), max_size=3)


def run_controller(history, goal=0, waypoints=()):
    """Return (wheels, state, trust) per tick. Angles are in 0.01°, and headings are relative to `goal`."""
    decoder, controller, outputs = Decoder(Car()), Fsm(Setup(goal / 100, waypoints=waypoints)), []
    for readings, heading, repeat_count in history:
        compass = (None, None) if heading is None else ((heading + goal) % 36_000 / 100, 0.22)
        for repeat_index in range(repeat_count):
            for status, width_us in readings:
                wheels = controller.step(decoder.build_frame(status, width_us + repeat_index, *compass))
                outputs.append((wheels, controller.state, controller.trust))
    return outputs


def assert_valid_transitions(states):
    assert all(old == new or new in TRANSITIONS[old] for old, new in pairwise(["go_to_goal", *states]))


@settings(max_examples=60)
@given(histories, waypoint_lists)
def test_fsm_outputs_are_valid_for_arbitrary_frames(history, waypoints):
    outputs = run_controller(history, waypoints=tuple(waypoints))
    assert_valid_transitions([state for _, state, _ in outputs])
    for wheels, state, trust in outputs:
        assert all(-1 <= wheel <= 1 for wheel in wheels)
        assert all(0 <= value <= 1 for value in trust)
        assert state not in STOP_STATES or state == "wheel_failed" or wheels == (0, 0)


@settings(max_examples=30)
@given(histories, st.integers(0, 35_999))
def test_fsm_outputs_are_rotation_invariant(history, goal):
    assert run_controller(history, goal) == run_controller(history)


passable_worlds = strategies.worlds(gap=0.55, materials=["hard", "rough"])
detectable_faults = strategies.faults(sensors=SONARS, kinds=["off", "zero", "stuck_high", "intermittent"])


@settings(max_examples=15)
@given(strategies.scenarios(passable_worlds, detectable_faults, max_faults=1, duration=120))
def test_fsm_passes_with_one_faulty_sonar(scenario):
    result = sim.run(scenario)
    assert result.failures == []
    assert_valid_transitions(result.states)


@settings(max_examples=20)
@given(strategies.scenarios(max_faults=4, duration=12))
def test_fsm_transitions_are_valid_under_multiple_faults(scenario):
    result = sim.run(scenario)
    assert result.traceback == ""
    assert_valid_transitions(result.states)
