"""Scenarios (pydantic) and car files (dataclasses) accept the same values, and give the same errors."""

import numpy as np
import pytest

import sim
from hal.errors import BadInput
from sonarbench_common.car_file import load_car


@pytest.fixture
def write_yaml(tmp_path):
    def write_file(text):
        (path := tmp_path / "input.yaml").write_text(text)
        return path

    return write_file


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, True) for text in ("true", "yes", "On", "YES", "'true'")],
        *[(text, False) for text in ("False", "no", "OFF", "' no '", "'false'")],
    ],
)
def test_flag_spellings_are_accepted_everywhere(write_yaml, text, expected):
    car = load_car(write_yaml(f"compass: {{upside_down: {text}}}\nleft_servo: {{reversed: {text}}}"))
    assert car.compass.upside_down is car.left_servo.reversed is expected
    scenario = sim.load(
        write_yaml(f"goal: {{distance: 1}}\nexpect: {{reach_goal: {text}}}\ncar: {{camera: {text}}}")
    )
    assert scenario.expect.reach_goal is expected
    assert (scenario.car.camera is not None) is expected


FLAG_KEYS = ("expect: {reach_goal: %s}", "compass: {upside_down: %s}")
NUMBER_KEYS = ("duration: %s", "speed: %s")
POINT_KEYS = ("car: {at: %s}", "sonars: {front: {at: %s}}")
INTEGER_KEYS = ("format: %s", "format: %s")


@pytest.mark.parametrize(
    ("templates", "text", "message"),
    [
        (FLAG_KEYS, "maybe", "expected true or false, not 'maybe'"),
        (FLAG_KEYS, "1", "expected true or false, not 1"),
        (FLAG_KEYS, "[true]", "expected true or false"),
        (NUMBER_KEYS, "true", "expected a number, not true"),
        (NUMBER_KEYS, "'1'", "expected a number, not '1'; in quotes it is text"),
        (NUMBER_KEYS, "0,5", "takes a point, not a comma"),
        (NUMBER_KEYS, ".nan", "not nan"),
        (NUMBER_KEYS, "-.inf", "not -inf"),
        (POINT_KEYS, "[0, 0,05]", "takes a point, not a comma"),
        (INTEGER_KEYS, "true", "expected an integer, not true"),
        (INTEGER_KEYS, "1.5", "expected an integer, not 1.5"),
        (INTEGER_KEYS, ".inf", "expected an integer, not inf"),
    ],
)
def test_invalid_value_has_same_error_in_both_formats(write_yaml, templates, text, message):
    for load_file, template in zip((sim.load, load_car), templates, strict=True):
        with pytest.raises(BadInput) as error:
            load_file(write_yaml("\n" + template % text))
        assert message in error.value.message and error.value.line == 2


def test_car_keywords_are_normalized(write_yaml):
    car = load_car(write_yaml("format:\nsonars: {left: ' Absent', front: {trigger: p9-30}}"))
    assert "left" not in car.sonars and car.sonars["front"].trigger == "P9_30"


def test_misspelled_car_keyword_suggests_nearest(write_yaml):
    with pytest.raises(BadInput, match=r"sonars\.left: .*did you mean 'absent'"):
        load_car(write_yaml("sonars: {left: absnet}"))


def test_numpy_scalars_are_numbers_in_both_formats():
    data = {"seed": np.int64(3), "duration": np.float64(2), "car": {"model": {"speed": np.float32(0.5)}}}
    scenario = sim.Scenario.from_dict(data)
    assert (scenario.seed, scenario.duration, scenario.car.model.speed) == (3, 2, 0.5)
