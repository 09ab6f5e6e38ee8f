"""The sonar model, tested through the readings of a parked car."""

import math
from itertools import pairwise
from statistics import fmean, pstdev

import pytest

SONAR_OFFSET = 0.08  # the front sonar, ahead of the car's centre


def make_wall(distance, material="hard"):
    """Return an east-west wall whose face is `distance` from the front sonar."""
    y = SONAR_OFFSET + distance + 0.01
    return {"from": [-20, y], "to": [20, y], "thickness": 0.02, "material": material}


def make_post(distance, bearing=0, radius=0.01, **overrides):
    centre_distance, angle = distance + radius, math.radians(bearing)
    return {
        "at": [centre_distance * math.sin(angle), SONAR_OFFSET + centre_distance * math.cos(angle)],
        "radius": radius,
        **overrides,
    }


@pytest.fixture
def measure_front_ranges(run_scenario):
    def measure_front_ranges(heading=0, sonar=None, duration=1.5, **world):
        scenario_data = {"world": world, "car": {"heading": heading}, "sensors": {"sonar": sonar}}
        return run_scenario(**scenario_data, duration=duration).get_ranges("front")

    return measure_front_ranges


def get_echo_fraction(ranges):
    return sum(distance is not None for distance in ranges) / len(ranges)


@pytest.mark.parametrize("distance", [0.03, 0.3, 1, 3.9])
def test_hard_wall_range_accuracy(measure_front_ranges, distance):
    ranges = measure_front_ranges(walls=[make_wall(distance)])
    assert ranges == pytest.approx([distance] * 10, abs=0.01 if distance <= 1 else 0.015)


def test_wall_beyond_max_range_gives_no_echo(run_scenario):
    assert {
        reading.status for reading in run_scenario(world={"walls": [make_wall(4.1)]}).get_readings("front")
    } == {"no_echo"}


@pytest.mark.parametrize("heading", [10, -10])
def test_small_incidence_reads_perpendicular_distance(measure_front_ranges, heading):
    assert measure_front_ranges(heading, walls=[make_wall(1)]) == pytest.approx([1.003] * 10, abs=0.008)


@pytest.mark.parametrize("distance", [0.1, 1, 3])
@pytest.mark.parametrize("heading", [40, -40])
def test_hard_wall_gives_no_echo_at_large_incidence(measure_front_ranges, heading, distance):
    assert get_echo_fraction(measure_front_ranges(heading, walls=[make_wall(distance)])) == 0


def test_echo_intermittent_at_echo_limit(measure_front_ranges):
    assert 0.3 < get_echo_fraction(measure_front_ranges(25, duration=15, walls=[make_wall(1)])) < 0.7
    assert get_echo_fraction(measure_front_ranges(25, {"echo_limit": 35}, walls=[make_wall(1)])) == 1


def test_rough_wall_echoes_from_beam_edge(measure_front_ranges):
    normal_distance = 0.5 + SONAR_OFFSET * (1 - math.cos(math.radians(40)))
    expected = normal_distance / math.cos(math.radians(40 - 25))
    assert fmean(measure_front_ranges(40, walls=[make_wall(0.5, "rough")])) == pytest.approx(
        expected, abs=0.003
    )


def test_soft_wall_has_short_range_and_occludes(measure_front_ranges):
    assert get_echo_fraction(measure_front_ranges(walls=[make_wall(0.1, "soft")])) == 1
    assert get_echo_fraction(measure_front_ranges(walls=[make_wall(0.5, "soft"), make_wall(1)])) == 0


@pytest.mark.parametrize("distance", [0.3, 1, 1.7])
def test_thin_post_detected_across_beam(measure_front_ranges, distance):
    for bearing in (-14.5, -11, -7.3, -2, 0, 3.1, 9, 14.5):
        ranges = measure_front_ranges(duration=0.1, posts=[make_post(distance, bearing)])
        assert ranges == pytest.approx([distance], abs=0.01), bearing


@pytest.mark.parametrize(
    ("distance", "bearing", "radius", "has_echo"),
    [
        (0.8, 22, 0.01, True),
        (1.5, 22, 0.01, False),
        (0.5, 30, 0.01, False),
        # The cylinder of the published measurements.
        (1.7, 0, 0.175, True),
        (1.9, 0, 0.175, False),
        (0.7, 35, 0.175, True),
        (0.9, 35, 0.175, False),
    ],
)
def test_beam_width_and_range_limits(measure_front_ranges, distance, bearing, radius, has_echo):
    assert get_echo_fraction(measure_front_ranges(posts=[make_post(distance, bearing, radius)])) == has_echo


def test_sonar_reports_nearest_unoccluded_echo(measure_front_ranges):
    assert fmean(measure_front_ranges(walls=[make_wall(1)], posts=[make_post(0.6, 12)])) == pytest.approx(
        0.6, abs=0.003
    )
    slanted = {"from": [-0.3, 0.3], "to": [0.7, 1.3]}
    assert get_echo_fraction(measure_front_ranges(walls=[slanted], posts=[make_post(1.2)])) == 0


def test_corner_and_edge_detection_ranges(measure_front_ranges):
    corner = [{"from": [-2, 0], "to": [0, 2]}, {"from": [0, 2], "to": [2, 0]}]
    assert fmean(measure_front_ranges(walls=corner)) == pytest.approx(2 - SONAR_OFFSET, abs=0.015)
    tip_offset = 0.2 * math.sqrt(2) + SONAR_OFFSET
    assert fmean(measure_front_ranges(boxes=[{"at": [0, tip_offset + 0.4], "heading": 45}])) == pytest.approx(
        0.4, abs=0.003
    )
    assert get_echo_fraction(measure_front_ranges(boxes=[{"at": [0, tip_offset + 1], "heading": 45}])) == 0


def test_wall_seam_gives_no_echo(measure_front_ranges):
    wall_halves = [{"from": [-3, 0.4], "to": [0.3, 0.4]}, {"from": [0.3, 0.4], "to": [3, 0.4]}]
    assert get_echo_fraction(measure_front_ranges(40, walls=wall_halves)) == 0


@pytest.mark.parametrize("start", [0, 3, 7, 11])
def test_polygonal_pillar_echoes_at_any_rotation(measure_front_ranges, start):
    angles = [math.radians(start + 20 * step) for step in range(19)]
    points = [[0.2 * math.sin(angle), SONAR_OFFSET + 1.2 + 0.2 * math.cos(angle)] for angle in angles]
    walls = [{"from": a, "to": b} for a, b in pairwise(points)]
    assert measure_front_ranges(walls=walls) == pytest.approx([0.997] * 10, abs=0.01)


def test_multipath_echo_reports_total_path(measure_front_ranges):
    reflector, target = {"from": [-0.5, 0.58], "to": [0.5, 1.58]}, {"from": [2, 0.8], "to": [2, 1.4]}
    assert fmean(measure_front_ranges(walls=[reflector, target])) == pytest.approx(3, abs=0.03)


def test_blind_zone_overestimates_range(run_scenario):
    car = {"model": {"sonars": {"front": {"at": [0, 0.1]}}}}
    assert (
        min(run_scenario(car=car, world={"walls": [make_wall(0.03)]}).get_ranges("front")) > 0.035
    )  # true range: 0.01


@pytest.mark.parametrize(("celsius", "speed"), [(0, 331.5), (40, 355.5)])
def test_range_decoding_assumes_20_celsius(measure_front_ranges, celsius, speed):
    ranges = measure_front_ranges(sonar={"noise": 0}, walls=[make_wall(2)], temperature=celsius)
    assert ranges[0] == pytest.approx(2 * 343.5 / speed, abs=0.0003)


def test_pulse_width_58_us_per_centimetre(run_scenario):
    run = run_scenario(world={"walls": [make_wall(1)]}, sensors={"sonar": {"noise": 0}})
    assert run.records[2].signals.ping == (False, 450, pytest.approx(5800, rel=0.005))


def test_range_noise_between_1_and_3_mm(measure_front_ranges):
    assert 0.001 < pstdev(measure_front_ranges(duration=15, walls=[make_wall(1)])) < 0.003


def test_ray_model_detects_slanted_wall_and_misses_off_axis_post(measure_front_ranges):
    ray = {"model": "ray"}
    axial_distance = (SONAR_OFFSET + 1) / math.cos(math.radians(40)) - SONAR_OFFSET
    assert measure_front_ranges(40, ray, walls=[make_wall(1)]) == pytest.approx(
        [axial_distance] * 10, abs=0.001
    )
    assert get_echo_fraction(measure_front_ranges(0, ray, posts=[make_post(1, 5)])) == 0


def test_long_no_echo_pulse_causes_busy_status(run_scenario):
    statuses = [
        reading.status
        for reading in run_scenario(sensors={"sonar": {"no_echo_pulse": 0.2}}).get_readings("left")
    ]
    assert statuses[:4] == ["no_echo", "busy", "no_echo", "busy"]


def test_sonar_ping_order_and_bearings(run_scenario):
    positions = [[-0.5, 0], [-0.6, 0.6], [0, 1.1], [0.9, 0.9], [1.5, 0]]
    frames = [
        record.tick.frame
        for record in run_scenario(world={"posts": [{"at": at} for at in positions]}).records
    ]
    assert [reading.status for reading in frames[1].sonars] == ["ok", "ok", "waiting", "waiting", "waiting"]
    assert [reading.time for reading in frames[6].sonars] == [0.15, 0.18, 0.06, 0.09, 0.12]
    expected = [math.hypot(*at) - SONAR_OFFSET - 0.05 for at in positions]
    assert [reading.range for reading in frames[6].sonars] == pytest.approx(expected, abs=0.01)


def test_absent_sonar_reports_no_response(run_scenario):
    run = run_scenario(car={"model": {"sonars": {"left": "absent"}}})
    assert {reading.status for reading in run.get_readings("left")} == {"no_response"}


@pytest.mark.parametrize("model", ["beam", "ray"])
def test_moving_post_range_matches_position(run_scenario, model):
    run = run_scenario(
        world={"posts": [make_post(1.5, velocity=[0, -0.4])]}, sensors={"sonar": {"model": model}}
    )
    expected = [1.5 - 0.4 * reading.time for reading in run.get_readings("front")]
    assert run.get_ranges("front") == pytest.approx(expected, abs=0.009)
