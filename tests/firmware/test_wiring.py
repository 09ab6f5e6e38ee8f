import subprocess
import sys
from pathlib import Path

import pytest

from firmware import pins
from firmware.drivers.registry import allocate_connections
from hal import SONARS, Car

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def run_wiring(*options):
    command = [sys.executable, "-m", "firmware", "wiring", *options]
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def test_wiring_output_matches_docs(tmp_path):
    assert run_wiring() in (DOCS_DIRECTORY / "firmware.md").read_text()
    assert run_wiring("--picture", tmp_path / "bench.svg") in (DOCS_DIRECTORY / "bench.md").read_text()
    assert (tmp_path / "bench.svg").read_text() == (DOCS_DIRECTORY / "images/bench-wiring.svg").read_text()


def test_wiring_table_uses_custom_pins(tmp_path):
    (tmp_path / "car.yaml").write_text("sonars: {front: {echo: p9_25}, right: absent}")
    table = run_wiring("--bench", "--car", tmp_path / "car.yaml")
    assert "| `front` | P9_30 → P8_45 | P8_28 → P9_25 |" in table
    assert "`right`" not in table


def build_car(new_sonar_count, absent_names=(), **keys):
    sonars = {f"sonar{index}": {"bearing": 180} for index in range(new_sonar_count)}
    return Car.from_dict({"sonars": dict.fromkeys(absent_names, "absent") | sonars, **keys})


def test_new_sonars_take_the_default_pins_of_free_channels():
    channels = pins.get_channels(build_car(2, ["left45"]))
    assert [channel[:3] for channel in (channels[1], channels[5])] == [
        ("sonar0", "P9_29", "P9_27"),
        ("sonar1", "P9_25", "P9_42"),
    ]


def test_new_sonar_avoids_named_pins():
    sonars = {"left": {"trigger": "P9_25"}, "front": {"echo": "P9_42"}, "rear": {"bearing": 180}}
    assert pins.get_channels(Car.from_dict({"sonars": sonars}))[5][:3] == ("rear", "P9_31", "P8_16")


@pytest.mark.parametrize(
    ("absent_names", "expected_pins"),
    [
        (["left45", "right45", "right"], ["P8_12", "P8_11", "P9_42", "P9_27"]),
        (["right45", "right"], ["P8_12", "P8_11", "P8_35", "P8_33"]),
        ([], ["P8_35", "P8_33", "P8_41", "P8_42"]),
    ],
)
def test_encoders_take_free_eqep_units(absent_names, expected_pins):
    connections = allocate_connections(build_car(0, absent_names, encoders=True))
    assert [pin for connection in connections.values() for pin in connection.pads] == expected_pins


def test_map_to_bench_uses_only_wired_channels():
    bench_channels = pins.get_channels(build_car(0, ["left", "right"]))
    channels = pins.map_to_bench(build_car(1, SONARS[1:2] + SONARS[3:]), bench_channels)
    assert [channel.name for channel in channels] == ["", "left", "front", "sonar0", "right"]


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        (
            "sonars: {a: {bearing: 170}, b: {bearing: 190}}",
            "-v",
            "2: sonars: 7 sonars need 14 pins, but PRU0 has 12",
        ),
        (
            "sonars: {rear: {bearing: 180}}",
            "--bench",
            "2: sonars: the car has 6 sonars. A real bench plays at most five",
        ),
        ("bumper: {pin: P8_45}", "-v", "2: bumper.pin: bumper.pin can't be P8_45"),
        ("bumper: {pin: P8_16}", "-v", "2: bumper.pin: P8_16 is used twice"),
    ],
)
def test_wiring_rejects_car_without_pins(tmp_path, text, option, message):
    (tmp_path / "car.yaml").write_text(f"speed: 0.2\n{text}")
    command = [sys.executable, "-m", "firmware", "wiring", "--car", tmp_path / "car.yaml", option]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert f"car.yaml:{message}" in process.stderr
