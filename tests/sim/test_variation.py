import json
import math
import statistics
from pathlib import Path

import pytest

import sim
from hal import Car, trig
from hal.errors import BadInput
from hal.log import Log

WALL = {"walls": [{"from": [-3, 1.08], "to": [3, 1.08]}]}  # 1 m from the front sonar
ONE_SONAR_CAR = {
    "model": {
        "ping_order": ["front"],
        "tick": 0.05,
        "sonars": dict.fromkeys(("left", "left45", "right45", "right"), "absent"),
    }
}
ENCODER_CAR = {"model": {"encoders": {"counts_per_revolution": 3600}, "gyro": True}}
# The intervals of `typical` and `harsh` in docs/variation.md.
EXPECTED_INTERVALS = {
    "wheel_gain.left": ((-0.05, 0.05), (-0.15, 0.15)),
    "battery": ((0.9, 1.05), (0.75, 1.1)),
    "battery_drain": ((0.01, 0.01), (0.01, 0.01)),
    "wheel_radius.right": ((-0.005, 0.005), (-0.02, 0.02)),
    "track": ((-0.03, 0.03), (-0.08, 0.08)),
    "lag.left": ((0.7, 1.5), (0.5, 2.5)),
    "dead_band.right": ((0.7, 1.5), (0.5, 2.5)),
    "slip": ((0.02, 0.02), (0.05, 0.05)),
    "sonar_bearing.front": ((-2, 2), (-5, 5)),
    "echo_limit.left45": ((-3, 3), (-8, 0)),
    "missed_echo": ((0.01, 0.01), (0.08, 0.08)),
    "false_echo": ((0.002, 0.002), (0.02, 0.02)),
    "compass_iron": ((0, 2), (0, 6)),
    "motor_field": ((-2, 2), (-8, 8)),
    "vibration": ((1, 1), (4, 4)),
    "gyro_bias": ((-0.1, 0.1), (-0.5, 0.5)),
    "gyro_scale": ((-0.01, 0.01), (-0.03, 0.03)),
}


def fix_values(**values):
    return {"preset": "none", "fixed": values}


def draw_values(**scenario_data):
    return sim.Scenario.from_dict(scenario_data).draw_variation()


def get_heading_errors(run, start=0.0):
    records = (record for record in run.records if record.tick.frame.time >= start)
    return [trig.wrap(record.tick.frame.heading - record.pose[2]) for record in records]


@pytest.mark.parametrize(("preset_index", "settings"), [(0, {}), (1, {"variation": "Harsh"})])
def test_draws_cover_documented_intervals(preset_index, settings):
    draws = [draw_values(seed=seed, car=ENCODER_CAR, **settings) for seed in range(150)]
    for name, intervals in EXPECTED_INTERVALS.items():
        (low, high), values = intervals[preset_index], [draw[name] for draw in draws]
        assert low <= min(values) <= low + 0.05 * (high - low), name
        assert high - 0.05 * (high - low) <= max(values) <= high, name
    left, right = ([draw[f"wheel_gain.{wheel}"] for draw in draws] for wheel in ("left", "right"))
    assert abs(statistics.correlation(left, right)) < 0.25


def test_each_draw_is_independent_of_other_rows_and_parts():
    expected = draw_values(seed=5)
    car = {"model": {"gyro": True, "sonars": {"left": "absent", "rear": {"at": [0, -0.08], "bearing": 180}}}}
    actual = draw_values(seed=5, car=car, variation={"wheel_gain": 0.1, "track": "none"})
    assert actual.keys() - expected.keys() == {
        "gyro_bias",
        "gyro_scale",
        "sonar_bearing.rear",
        "echo_limit.rear",
    }
    assert expected.keys() - actual.keys() == {"track", "sonar_bearing.left", "echo_limit.left"}
    changed_names = {name for name in actual.keys() & expected.keys() if actual[name] != expected[name]}
    assert changed_names == {"wheel_gain.left", "wheel_gain.right"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"track": 0.1}, {"track": (-0.1, 0.1)}),
        ({"Track": [0, 0.1]}, {"track": (0, 0.1)}),
        ({"track": "harsh"}, {"track": (-0.08, 0.08)}),
        ({"compass_iron": 3}, {"compass_iron": (0, 3)}),
        ({"battery": 0.8}, {"battery": (0.8, 0.8), "battery_drain": (0.01, 0.01)}),
        ({"battery": 1, "gyro_bias": 1}, {}),
        ({"fixed": {"lag": 2}}, {"lag.left": (2, 2), "lag.right": (2, 2)}),
    ],
)
def test_row_forms_give_intervals(row, expected):
    scenario = sim.Scenario.from_dict({"variation": {"preset": "none", **row}})
    assert scenario.variation.get_intervals(Car()) == expected


def test_changed_row_keeps_shorthand_preset():
    values = sim.Scenario.from_dict({"variation": "harsh"}).changed({"variation.slip": 0.1}).draw_variation()
    assert (values["slip"], values["vibration"]) == (0.1, 4)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("tipical", "did you mean 'typical'"),
        ("{weel_gain: 0.1}", "did you mean 'wheel_gain'"),
        ("{wheel_gain: 5}", "5% is 0.05"),
        ("{wheel_gain: 5%}", "expected a number"),
        ("{wheel_gain: -0.1}", "means ±x"),
        ("{wheel_gain: {left: 0.1}}", "under variation.fixed"),
        ("{battery: 0.1}", "1 is nominal"),
        ("{battery: [1, 0.9]}", "is above max"),
        ("{battery: [0,9, 1,05]}", "decimal"),
        ("{fixed: {sonar_bearing: {rear: 1}}}", "rear"),
        ("{fixed: {gyro_bias: 1}}", "this car has no gyro"),
        ("{fixed: {track: .nan}}", "expected a finite number"),
    ],
)
def test_invalid_variation_reports_line_and_cause(write_file, text, expected_message):
    with pytest.raises(BadInput, match=f"s.yaml:2: .*{expected_message}"):
        sim.load(write_file("s.yaml", f"seed: 1\nvariation: {text}\n"))


def test_open_loop_drive_usually_misses_goal(run_scenario):
    settings = {"wheels": (1, 1), "duration": 24, "goal": {"at": [0, 4], "within": 0.1}}
    assert run_scenario(variation="none", **settings).result.reached_goal
    runs = [run_scenario(variation="typical", seed=seed, **settings) for seed in range(15)]
    assert sum(run.result.reached_goal for run in runs) < 5


def test_fixed_values_reproduce_digest(run_scenario):
    settings = {"controller": "thesis", "seed": 2, "world": WALL, "car": ENCODER_CAR, "duration": 6}
    expected = run_scenario(variation="harsh", **settings).result
    actual = run_scenario(
        variation=fix_values(**json.loads(json.dumps(expected.variation))), **settings
    ).result
    assert (actual.digest, actual.variation) == (expected.digest, expected.variation)
    assert run_scenario(variation="none", **settings).result.digest != expected.digest


def test_controller_receives_nominal_car():
    assert sim.Scenario.from_dict({"variation": "harsh"}).setup.car == Car()


@pytest.mark.parametrize(
    ("values", "ground_factor", "encoder_factor"),
    [({"wheel_gain": 0.1}, 1.1, 1.1), ({"battery": 0.8}, 0.8, 0.8), ({"wheel_radius": 0.1}, 1.1, 1)],
)
def test_speed_rows_scale_travel_and_encoders(run_scenario, values, ground_factor, encoder_factor):
    nominal, varied = (
        run_scenario((1, 1), car=ENCODER_CAR, variation=variation).records[-1]
        for variation in ("none", fix_values(**values))
    )
    assert varied.pose[1] == pytest.approx(ground_factor * nominal.pose[1], rel=0.003)
    assert varied.tick.frame.encoders.left == pytest.approx(
        encoder_factor * nominal.tick.frame.encoders.left, rel=0.003
    )


def test_battery_drains_to_ninety_percent(run_scenario):
    records = run_scenario((1, 1), duration=30, variation=fix_values(battery_drain=0.3)).records
    speeds = [records[round(time / 0.03)].speed for time in (10, 21, 29)]
    assert speeds == pytest.approx([0.19, 0.18, 0.18], rel=0.003)


def test_track_and_gyro_rows_scale_turn_rate(run_scenario):
    nominal, varied = (
        run_scenario(
            (0.5, -0.5), car=ENCODER_CAR, variation=variation, sensors={"gyro": {"noise": 0}}
        ).records[-1]
        for variation in ("none", fix_values(track=0.25, gyro_scale=0.1, gyro_bias=2))
    )
    assert varied.turn_rate == pytest.approx(nominal.turn_rate / 1.25, rel=0.01)
    assert varied.tick.frame.turn_rate == pytest.approx(1.1 * varied.turn_rate + 2, abs=0.05)


def test_lag_and_dead_band_apply_to_each_wheel(run_scenario):
    def get_counts(command, **values):
        return (
            run_scenario((command, command), car=ENCODER_CAR, variation=fix_values(**values))
            .records[-1]
            .tick.frame.encoders
        )

    counts = get_counts(0.1, dead_band={"left": 2.5})
    assert abs(counts.left) < 10 < 1000 < counts.right
    counts, counts_per_second = get_counts(1, lag={"left": 3}), 3600 * 0.2 / (math.tau * 0.03)
    assert (counts.right - counts.left) / counts_per_second == pytest.approx(2 * 0.06, rel=0.05)


def test_slip_is_correlated_and_hidden_from_encoders(run_scenario):
    records = run_scenario((1, 1), duration=90, car=ENCODER_CAR, variation=fix_values(slip=0.05)).records[30:]
    left_speeds = [record.speed + math.radians(record.turn_rate) * 0.08 for record in records]
    assert statistics.stdev(left_speeds) / 0.2 == pytest.approx(0.05, rel=0.15)
    assert statistics.correlation(left_speeds[:-10], left_speeds[10:]) == pytest.approx(1 / math.e, abs=0.12)
    counts = records[-1].tick.frame.encoders
    assert counts.left == pytest.approx(counts.right, abs=10)


@pytest.mark.parametrize(
    ("heading", "values", "has_echo"),
    [
        (15, {}, True),
        (15, {"sonar_bearing": 20}, False),
        (15, {"echo_limit": -18}, False),
        (36, {}, False),
        (36, {"echo_limit": 18}, True),
    ],
)
def test_sonar_rows_change_which_walls_echo(run_scenario, heading, values, has_echo):
    run = run_scenario(world=WALL, car={"heading": heading}, variation=fix_values(**values))
    assert {distance is not None for distance in run.get_ranges("front")} == {has_echo}


def test_missed_and_false_echoes_match_fractions(run_scenario):
    variation = fix_values(missed_echo=0.1, false_echo=0.2)
    ranges = run_scenario(world=WALL, car=ONE_SONAR_CAR, duration=100, variation=variation).get_ranges(
        "front"
    )
    echoes = [distance for distance in ranges if distance is not None]
    false_echoes = [distance for distance in echoes if distance < 0.98]
    assert 1 - len(echoes) / len(ranges) == pytest.approx(0.1, abs=0.015)
    assert len(false_echoes) / len(ranges) == pytest.approx(0.2, abs=0.025)
    assert statistics.quantiles(false_echoes) == pytest.approx([0.28, 0.51, 0.75], abs=0.06)
    assert 0.049 < min(echoes) < max(echoes) < 1.02


@pytest.mark.parametrize("seed", range(3))
def test_compass_iron_is_largest_heading_error(run_scenario, seed):
    settings = {"seed": seed, "duration": 26, "sensors": {"compass": {"noise": 0}}}
    nominal, varied = (
        get_heading_errors(run_scenario((0.1, -0.1), variation=variation, **settings))
        for variation in ("none", fix_values(compass_iron=6))
    )
    assert max(abs(error - offset) for error, offset in zip(varied, nominal, strict=True)) == pytest.approx(
        6, abs=0.35
    )


@pytest.mark.parametrize(("command", "expected_mean", "expected_sigma"), [(0, 0, 0), (0.5, 4, 2), (1, 8, 2)])
def test_motor_field_and_vibration_follow_commands(run_scenario, command, expected_mean, expected_sigma):
    variation, sensors = fix_values(motor_field=8, vibration=2), {"compass": {"noise": 0}}
    errors = get_heading_errors(
        run_scenario((command, command), duration=15, variation=variation, sensors=sensors), 0.3
    )
    assert statistics.mean(errors) == pytest.approx(expected_mean, abs=0.4)
    assert statistics.stdev(errors) == pytest.approx(expected_sigma, abs=0.3)


def test_drawn_values_appear_in_json_log_and_report(run_sim, write_file):
    write_file("s.yaml", "seed: 4\nduration: 0.3\ncontroller: parked\n")
    (result,) = run_sim("run", "s.yaml", "--json", "--log", "s.mcap", "--report", "s.html").runs
    left_gain, log = result["variation"]["wheel_gain"]["left"], Log("s.mcap")
    assert left_gain == draw_values(seed=4)["wheel_gain.left"] != 0
    assert len(list(log)) == 10
    assert log.result["variation"] == result["variation"]
    assert f"<th>wheel gain</th><td>left {left_gain:g}" in Path("s.html").read_text()
    assert sim.run(sim.Scenario.from_dict(log.header.scenario)).digest == result["digest"]


@pytest.mark.parametrize(
    ("variation", "expected"),
    [(None, {}), ({"slip": 0.1}, {"slip": 0.1}), ({"Preset": "harsh"}, None), ("harsh", None)],
)
def test_format_1_defaults_to_no_variation(variation, expected):
    expected = draw_values(variation="harsh") if expected is None else expected
    assert draw_values(format=1, variation=variation) == expected
