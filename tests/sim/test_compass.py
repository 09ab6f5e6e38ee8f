import struct
from itertools import groupby
from statistics import pstdev

import pytest

from hal import trig

NOISELESS_SENSORS = {"compass": {"noise": 0}}


def measure_max_heading_error(run_scenario, **scenario):
    car = scenario.pop("car", {})
    runs = {
        heading: run_scenario(car={**car, "heading": heading}, duration=0.03, **scenario)
        for heading in range(0, 360, 60)
    }
    return max(abs(trig.wrap(run.get_headings()[0] - heading)) for heading, run in runs.items())


@pytest.mark.parametrize(("heading", "x", "y"), [(0, 240, 0), (90, 0, 240), (180, -240, 0), (270, 0, -240)])
def test_compass_registers_xzy_big_endian_at_1090_counts_per_gauss(run_scenario, heading, x, y):
    record = run_scenario(car={"heading": heading}, sensors=NOISELESS_SENSORS, duration=0.03).records[0]
    assert struct.unpack(">3h", record.signals.compass) == (x, -447, y)
    assert (record.tick.frame.heading, record.tick.frame.field) == (heading, 0.22)


def test_compass_samples_at_15_hz_during_turn(run_scenario):
    run = run_scenario((0.5, -0.5), duration=4)
    assert len(list(groupby(run.get_headings()))) in (59, 60)
    heading_lags = [trig.wrap(record.pose[2] - record.tick.frame.heading) for record in run.records]
    assert -1.5 < min(heading_lags) < max(heading_lags) < 72 / 15 + 1.5  # it turns at 72° per second


def test_compass_noise_below_one_degree(run_scenario):
    assert 0.2 < pstdev(run_scenario(car={"heading": 90}, duration=10).get_headings()) < 0.6


@pytest.mark.parametrize(
    ("iron", "calibration"),
    [
        ({"hard_iron": [0.1, -0.05]}, {"offset": [109, -54.5]}),
        ({"soft_iron": [[1.25, 0], [0, 0.8]]}, {"matrix": [[0.8, 0], [0, 1.25]]}),
    ],
)
def test_compass_iron_error_removed_by_calibration(run_scenario, iron, calibration):
    sensors = {"compass": {"noise": 0, **iron}}
    assert measure_max_heading_error(run_scenario, sensors=sensors) > 10
    assert (
        measure_max_heading_error(run_scenario, sensors=sensors, car={"model": {"compass": calibration}})
        < 0.3
    )


def test_compass_model_uses_car_mount_and_calibration(run_scenario):
    mount = {"bearing": 90, "upside_down": True, "declination": 7, "offset": [50, 9]}
    car = {"model": {"compass": {**mount, "matrix": [[1.1, 0.1], [0.1, 0.9]]}}}
    assert measure_max_heading_error(run_scenario, sensors=NOISELESS_SENSORS, car=car) < 0.3
