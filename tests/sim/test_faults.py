import math
from statistics import fmean, pstdev

import pytest
import simpy

import sim
from hal import SONARS, trig
from sim.faults.injector import FaultInjector
from sim.faults.kinds import PIN_FAULT_KINDS
from sim.scenario.faults import FAULT_KINDS
from sim.sensors.compass import Compass, pack_registers
from sim.sensors.sonar import make_echo_pulse

FRONT_WALL = {"from": [-0.5, 1.085], "to": [0.5, 1.085]}  # 1 m from the front sonar
NOISELESS_SENSORS = {"sonar": {"noise": 0}, "compass": {"noise": 0}}


@pytest.fixture
def run_with_fault(run_scenario):
    """Run with noiseless sensors and one fault, by default from 1 s to 2 s."""

    def run_with_fault(sensor, kind, wheels=None, duration=3, posts=(), **parameters):
        fault = {"sensor": sensor, "kind": kind, "start": 1, "end": 2, **parameters}
        world = {"walls": [FRONT_WALL], "posts": posts}
        return run_scenario(wheels, world=world, sensors=NOISELESS_SENSORS, faults=[fault], duration=duration)

    return run_with_fault


def approx_abs(values, tolerance=0.001):
    return pytest.approx(values, abs=tolerance)


@pytest.mark.parametrize(
    ("kind", "parameters", "status", "expected_range"),
    [
        ("off", {}, "no_response", None),
        ("blind", {}, "no_echo", None),
        ("zero", {}, "ok", 0.02),
        ("stuck", {"value": 2.5}, "ok", 2.5),
        ("bias", {"offset": -0.25}, "ok", 0.75),
        ("bias", {"offset": 3.5}, "no_echo", None),
        ("bias", {"offset": -2}, "ok", 0.02),
        ("intermittent", {"probability": 1}, "no_response", None),
    ],
)
def test_sonar_fault_applies_only_in_window(run_with_fault, kind, parameters, status, expected_range):
    run = run_with_fault("front", kind, **parameters)
    assert [reading.status for reading in run.get_readings("front", 1, 2)] == [status] * 6
    assert run.get_ranges("front", 1, 2) == approx_abs([expected_range] * 6)
    assert run.get_ranges("front", 0, 1) + run.get_ranges("front", 2) == approx_abs([1] * 14)
    assert {reading.status for reading in run.get_readings("left")} == {"no_echo"}
    assert (run.get_check("faults.0").passed, run.get_check("faults.0").actual) == (True, 6)


def test_stuck_sonar_holds_last_reading(run_with_fault):
    run = run_with_fault("front", "stuck", wheels=(1, 1))
    assert set(run.get_ranges("front", 1, 2)) == {run.get_ranges("front", 0, 1)[-1]}
    assert run.get_ranges("front", 2)[0] < 0.65


def test_delayed_sonar_has_old_range_and_current_time(run_with_fault, run_scenario):
    delayed = run_with_fault("front", "delayed", wheels=(1, 1), delay=0.45)
    reference = run_scenario((1, 1), world={"walls": [FRONT_WALL]}, sensors=NOISELESS_SENSORS)
    assert delayed.get_ranges("front", 1, 2) == reference.get_ranges("front", 0.55, 1.55)
    assert delayed.get_readings("front", 1, 2)[0].time == 1.11


def test_drift_grows_from_window_start(run_with_fault):
    readings = run_with_fault("front", "drift", rate=0.2).get_readings("front", 1, 2)
    assert [reading.range for reading in readings] == approx_abs(
        [1 + 0.2 * (reading.time - 1) for reading in readings]
    )


def test_stuck_high_sonar_reports_no_echo_then_busy(run_with_fault):
    statuses = [
        reading.status for reading in run_with_fault("front", "stuck_high").get_readings("front", 1, 2.1)
    ]
    assert statuses == ["no_echo", *["busy"] * 5, "ok"]


def test_crosstalk_reports_previous_ping(run_with_fault):
    adjacent_post = {"at": [-0.63 * math.sqrt(0.5), 0.63 * math.sqrt(0.5)]}  # 0.5 m from left45
    assert run_with_fault("front", "crosstalk", posts=[adjacent_post], probability=1).get_ranges(
        "front", 1, 2
    ) == approx_abs([0.5] * 6)
    assert all(
        0.019 < distance < 1
        for distance in run_with_fault("front", "crosstalk", probability=1).get_ranges("front", 1, 2)
    )


def test_random_sonar_fault_distributions(run_with_fault):
    def measure_ranges(kind, **parameters):
        return run_with_fault("front", kind, start=0, end=None, duration=45, **parameters).get_ranges("front")

    noisy, uniform, gaussian = (
        measure_ranges("noise", sigma=0.1),
        measure_ranges("uniform"),
        measure_ranges("gaussian"),
    )
    assert (fmean(noisy), pstdev(noisy)) == approx_abs((1, 0.1), 0.02)
    assert (fmean(uniform), pstdev(uniform)) == approx_abs((2.01, 1.15), 0.2)
    clipped_count = sum(not 0.021 < distance < 3.999 for distance in gaussian)
    assert (fmean(gaussian), clipped_count / 300) == (approx_abs(2.01, 0.25), approx_abs(0.32, 0.08))
    assert measure_ranges("intermittent", probability=0.3).count(None) / 300 == approx_abs(0.3, 0.08)


@pytest.mark.parametrize(
    ("kind", "parameters", "heading"),
    [
        ("off", {}, None),
        ("saturated", {}, None),
        ("intermittent", {"probability": 1}, None),
        ("zero", {}, 0),
        ("stuck", {"value": 200}, 200),
        ("bias", {"offset": -100}, 350),
        ("interference", {"field": 0.22}, 45),  # the field points north-east
        ("interference", {"field": [0, -0.44, 0.1]}, 270),
        ("interference", {"field": 3}, None),
    ],
)
def test_compass_fault_applies_only_in_window(run_scenario, kind, parameters, heading):
    fault = {"sensor": "compass", "kind": kind, "start": 1, "end": 2, **parameters}
    run = run_scenario(car={"heading": 90}, sensors=NOISELESS_SENSORS, faults=[fault])
    assert run.get_headings(1, 2) == approx_abs([heading] * 33, 0.3)
    assert set(run.get_headings(0, 1) + run.get_headings(2)) == {90}


def test_compass_stuck_delayed_and_drift_faults(run_with_fault, run_scenario):
    spin_command = (0.3, -0.3)
    reference = run_scenario(spin_command, sensors=NOISELESS_SENSORS)
    assert set(run_with_fault("compass", "stuck", spin_command).get_headings(1, 2)) == {
        reference.get_headings(0, 1)[-1]
    }
    assert run_with_fault("compass", "delayed", spin_command, delay=0.3).get_headings(1, 2) == approx_abs(
        reference.get_headings(0.7, 1.7), 0.3
    )
    assert run_with_fault("compass", "drift", rate=10).get_headings(1, 2)[-1] == approx_abs(9.8, 0.3)


@pytest.mark.parametrize(
    ("kind", "parameters", "sigma"), [("noise", {"sigma": 8}, 8), ("uniform", {}, 104), ("gaussian", {}, 104)]
)
def test_random_compass_fault_standard_deviation(run_with_fault, kind, parameters, sigma):
    headings = run_with_fault("compass", kind, start=0, end=None, duration=15, **parameters).get_headings()
    assert pstdev(map(trig.wrap, headings)) == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "parameters", "command_deficit"),
    [("weak", {"gain": 0.75}, 0.25), ("weak", {"gain": 0}, 1), ("stuck", {"value": -1}, 2)],
)
def test_wheel_fault_changes_heading_not_command(run_with_fault, kind, parameters, command_deficit):
    run = run_with_fault("right_wheel", kind, (1, 1), **parameters)
    assert run.records[-1].pose[2] == pytest.approx(
        math.degrees(command_deficit * 0.2 * 0.99 / 0.16), rel=0.03
    )
    assert {record.tick.wheels for record in run.records} == {(1, 1)}


@pytest.mark.parametrize(
    ("kind", "parameters", "stop_time"), [("stuck", {}, 2.01), ("delayed", {"delay": 0.3}, 1.53)]
)
def test_stuck_and_delayed_wheels_stop_late(run_with_fault, kind, parameters, stop_time):
    run = run_with_fault(["left_wheel", "right_wheel"], kind, lambda time: (time < 1.2,) * 2, **parameters)
    assert run.result.path_length == approx_abs(0.2 * (stop_time - 0.03), 0.003)


@pytest.mark.parametrize(
    ("kind", "parameters", "expected_length"),
    [
        ("weak", {"gain": 1.5}, 0.9),
        ("drift", {"rate": -0.2}, 0.42),
        ("drift", {"rate": 3600}, 1.2),
        ("weak", {"gain": 0, "probability": 0.5}, 0.3),
    ],
)
def test_wheel_fault_changes_distance(run_scenario, kind, parameters, expected_length):
    fault = {"sensor": ["left_wheel", "right_wheel"], "kind": kind, **parameters}
    result = run_scenario((1, 1), faults=[fault], variation="none").result
    assert result.path_length == pytest.approx(expected_length, abs=0.05)


def test_wheel_noise_has_expected_deviation(run_scenario):
    fault = {"sensor": "left_wheel", "kind": "noise", "sigma": 0.1}
    records = run_scenario((0.5, 0.5), faults=[fault], variation="none", car={"model": {"lag": 0}}).records
    expected_deviation = math.degrees(0.1 * 0.2 / 0.16)
    assert pstdev(record.turn_rate for record in records) == pytest.approx(expected_deviation, rel=0.25)


@pytest.mark.parametrize(
    ("sensor", "kind"),
    [
        (sensor, name)
        for sensor, family in (("front", "sonar"), ("compass", "compass"))
        for name, kind in FAULT_KINDS.items()
        if family in kind.families
    ],
)
def test_probability_is_fraction_of_changed_samples(sensor, kind):
    def count_changed_samples(probability):
        faults = [{"sensor": sensor, "kind": kind, "probability": probability}]
        scenario = sim.Scenario.from_dict({"faults": faults, "variation": "none"})
        with sim.Episode(scenario) as episode:
            injector = FaultInjector(
                scenario, Compass(scenario, episode.world), {}, clock := simpy.Environment()
            )
        clock.run()
        signals = [
            make_echo_pulse(3000 + 7 * index) if sensor == "front" else pack_registers(index - 250, 200, 0)
            for index in range(500)
        ]
        return sum(
            injector.apply_faults(sensor, signal, index) != signal for index, signal in enumerate(signals)
        )

    assert count_changed_samples(0) == 0
    assert count_changed_samples(0.2) / count_changed_samples(1) == pytest.approx(0.2, abs=0.06)


def test_ghost_is_noisy_and_nearer_obstacle_still_answers(run_scenario):
    faults = [{"sensor": ["front", "left"], "kind": "ghost", "value": 0.25}]
    run = run_scenario((1, 1), world={"walls": [FRONT_WALL]}, faults=faults, duration=4.6, variation="none")
    for ranges in (run.get_ranges("front", 0, 3.5), run.get_ranges("left")):
        assert fmean(ranges) == approx_abs(0.25)
        assert pstdev(ranges) == pytest.approx(0.001, rel=0.4)
    assert run.get_ranges("front")[-1] == approx_abs(0.12, 0.02)


def test_ghost_ends_slow_clone_pulse(run_scenario):
    faults, sensors = [{"sensor": "front", "kind": "ghost"}], {"sonar": {"no_echo_pulse": 0.5}}
    run = run_scenario(faults=faults, sensors=sensors, duration=1, variation="none")
    assert {reading.status for reading in run.get_readings("front")} == {"ok"}
    assert {reading.status for reading in run.get_readings("left")} == {"no_echo", "busy"}


def test_ghost_leaves_silent_sonar_silent(run_scenario):
    run = run_scenario(faults=[{"sensor": "front", "kind": kind} for kind in ("off", "ghost")], duration=1)
    assert {reading.status for reading in run.get_readings("front")} == {"no_response"}


def test_overlapping_faults_apply_in_file_order(run_scenario):
    stuck, bias = (
        {"sensor": "front", "kind": "stuck", "value": 2},
        {"sensor": "front", "kind": "bias", "offset": 1},
    )
    assert run_scenario(faults=[stuck, bias]).get_ranges("front") == approx_abs([3] * 20)
    assert run_scenario(faults=[bias, stuck]).get_ranges("front") == approx_abs([2] * 20)


def test_sonars_target_uses_independent_random_streams(run_scenario):
    run = run_scenario(faults=[{"sensor": "sonars", "kind": "uniform"}])
    assert len({tuple(run.get_ranges(name)) for name in SONARS}) == 5
    assert not any(None in run.get_ranges(name) for name in SONARS)


@pytest.mark.parametrize(
    "kind",
    [name for name, kind in FAULT_KINDS.items() if "sonar" in kind.families and name not in PIN_FAULT_KINDS],
)
def test_added_fault_preserves_other_noise(run_scenario, kind):
    world, noise = {"walls": [FRONT_WALL], "posts": [{"at": [-0.7, 0]}]}, {"sensor": "front", "kind": "noise"}
    one_fault = run_scenario(world=world, faults=[noise])
    two_faults = run_scenario(
        world=world, faults=[{"sensor": "left", "kind": kind, "start": 0.5, "end": 2}, noise]
    )
    assert two_faults.get_ranges("left", 0.5, 2) != one_fault.get_ranges("left", 0.5, 2)
    assert two_faults.get_ranges("left", 2) == one_fault.get_ranges("left", 2)
    assert (two_faults.get_ranges("front"), two_faults.get_headings()) == (
        one_fault.get_ranges("front"),
        one_fault.get_headings(),
    )


def test_fault_window_includes_start_and_excludes_end(run_with_fault):
    run = run_with_fault("compass", "off", start=0.3, end=0.39)
    assert [record.tick.frame.time for record in run.records if record.faults] == [0.3, 0.33, 0.36]
    assert run.get_headings().count(None) == 3


@pytest.mark.parametrize("window", [{"start": 5, "end": 6}, {"start": 0.07, "end": 0.2}])
def test_fault_without_samples_invalidates_run(run_with_fault, window):
    run = run_with_fault("front", "off", **window)
    assert (run.result.passed, run.result.is_invalid) == (False, True)
    assert "covered no sample of front, so it tested nothing" in run.get_check("faults.0").message
