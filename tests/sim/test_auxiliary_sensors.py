import csv
import math
import statistics
from pathlib import Path

import pytest

import sim
from hal import Car, Decoder, Ping, Signals
from hal.sensors import SENSOR_KINDS
from models.driving.dataset import read_drives
from sim.scenario.faults import FAULT_KINDS, get_fault_families
from sim.sensors.registry import SENSOR_MODELS

MODEL = {"encoders": {"counts_per_revolution": 400}, "gyro": True, "bumper": True}
METRES_PER_COUNT = 2 * math.pi * 0.03 / 400
WALL = {"walls": [{"from": [-2, 0.3], "to": [2, 0.3]}]}


def get_frames(run):
    return [record.tick.frame for record in run.records]


def test_every_sensor_kind_has_model():
    assert SENSOR_MODELS.keys() == SENSOR_KINDS.keys()


def test_absent_sensors_read_none(run_scenario):
    frame = get_frames(run_scenario(duration=0.1))[-1]
    assert (frame.encoders, frame.turn_rate, frame.bumper, frame.sensors) == (None, None, None, {})


@pytest.mark.parametrize("command", [1, -0.5])
def test_encoders_count_signed_travel(run_scenario, command):
    model = {"encoders": {"counts_per_revolution": 400, "right_reversed": True}}
    run = run_scenario((command, command), car={"model": model})
    assert get_frames(run)[0].encoders == (0, 0)
    expected_count = run.records[-1].pose[1] / METRES_PER_COUNT
    assert abs(expected_count) > 500
    assert get_frames(run)[-1].encoders == pytest.approx((expected_count,) * 2, rel=0.01)


def test_encoders_miss_slip_and_bumper_detects_wall(run_scenario):
    run = run_scenario((1, 1), car={"model": MODEL}, world=WALL)
    frames = get_frames(run)
    assert run.records[-1].pose[1] < 0.21
    assert frames[-1].encoders.left * METRES_PER_COUNT > 0.5
    first_contact = next(record.tick.number for record in run.records if record.contact)
    assert [frame.bumper for frame in frames] == [number > first_contact for number in range(len(frames))]


def test_bumper_ignores_rear_contact(run_scenario):
    run = run_scenario((-1, -1), car={"model": MODEL, "heading": 180}, world=WALL)
    assert run.result.collisions == 1
    assert {frame.bumper for frame in get_frames(run)} == {False}


def test_encoder_decoder_unwraps_counter():
    decoder = Decoder(Car.from_dict({"encoders": True}))
    for step in range(1, 6):
        counters = tuple((sign * step * 2**30 % 2**32).to_bytes(4, "little") for sign in (1, -1))
        assert decoder.decode_signals(Signals(Ping(False, 0, 0), None, counters)).encoders == (
            step * 2**30,
            -step * 2**30,
        )


@pytest.mark.parametrize("gyro", [True, {"range": 2000, "upside_down": True, "bias": 3}])
def test_gyro_integrates_to_clockwise_turn(run_scenario, gyro):
    run = run_scenario((0.5, -0.5), car={"model": {"gyro": gyro}})
    turn = run.records[-1].pose[2]
    assert 180 < turn < 240
    assert 0.03 * sum(frame.turn_rate for frame in get_frames(run)) == pytest.approx(turn, abs=0.1)


def test_gyro_has_data_sheet_noise_scale_and_range(run_scenario):
    run = run_scenario(car={"model": {"gyro": {"range": 250}}}, duration=20)
    assert statistics.stdev(frame.turn_rate for frame in get_frames(run)) == pytest.approx(0.05, rel=0.1)
    run = run_scenario((-1, 1), car={"model": {"gyro": {"range": 250}, "speed": 0.5}}, duration=1)
    assert run.records[-1].signals.auxiliary == (b"\x7f\xff",)
    assert get_frames(run)[-1].turn_rate == round(-32767 / 131, 3)


@pytest.mark.parametrize(
    ("sensor", "fault", "get_expected"),
    [
        ("left_encoder", {"kind": "off"}, lambda values: None),
        ("left_encoder", {"kind": "stuck"}, lambda values: values[19]),
        ("left_encoder", {"kind": "stuck", "value": -7, "start": 0}, lambda values: -7),
        ("right_encoder", {"kind": "bias", "offset": 30}, lambda values: values[-1] + 30),
        ("right_encoder", {"kind": "weak", "gain": 0.5}, lambda values: (values[20] + values[-1]) / 2),
        ("right_encoder", {"kind": "delayed", "delay": 0.3}, lambda values: values[-11]),
        ("gyro", {"kind": "bias"}, lambda values: values[-1] + 5),
        ("gyro", {"kind": "drift", "rate": 10}, lambda values: values[-1] + 5.7),
        ("gyro", {"kind": "weak", "gain": 0.25}, lambda values: values[-1] / 4),
        ("gyro", {"kind": "saturated"}, lambda values: 500),
        ("bumper", {"kind": "stuck", "value": 1}, lambda values: True),
        ("bumper", {"kind": "off"}, lambda values: None),
    ],
)
def test_fault_changes_only_its_sensor(run_scenario, sensor, fault, get_expected):
    clean_frames, frames = (
        get_frames(run_scenario((1, 0.5), car={"model": MODEL}, duration=1.2, faults=faults))
        for faults in ([], [{"sensor": sensor, "start": 0.6, **fault}])
    )
    expected = get_expected([frame.sensors[sensor] for frame in clean_frames])
    tolerance = 0.02 if sensor == "gyro" else 0.5
    expected = expected if expected in (None, True) else pytest.approx(expected, abs=tolerance)
    assert frames[-1].sensors == {**clean_frames[-1].sensors, sensor: expected}
    assert (frames[-1].encoders is None) == (sensor == "left_encoder" and fault["kind"] == "off")


@pytest.mark.parametrize("sensor", ["left_encoder", "gyro", "bumper", "tof"])
def test_every_applicable_fault_kind_changes_digest(run_scenario, sensor):
    tof = {"use": f"{Path(__file__).parents[2]}/scenarios/cars/tof.py:TimeOfFlight"}
    model = {**MODEL, "sensors": {"tof": tof}}
    family = get_fault_families(Car.from_dict(model))[sensor]
    fault_lists = [
        [{"sensor": sensor, "kind": name, "start": 0.3}]
        for name, kind in FAULT_KINDS.items()
        if family in kind.families
    ]
    clean_digest, *digests = (
        run_scenario((1, 0.9), car={"model": model}, world=WALL, duration=1.3, faults=faults).result.digest
        for faults in ([], *fault_lists)
    )
    assert len(digests) >= 6 and clean_digest not in digests


def test_trace_has_column_for_each_sensor(write_file, run_sim):
    model = "tick: 0.025, compass: absent, sonars: {left: absent, rear: {bearing: 180}}"
    write_file(
        "scenario.yaml",
        f"duration: 0.1\ncontroller: parked\ncar: {{model: {{{model}, encoders: true, bumper: true}}}}",
    )
    assert run_sim("run", "scenario.yaml", "--trace", "trace.csv").status == 0
    header, _, row, *_ = csv.reader(Path("trace.csv").read_text().splitlines())
    assert header[4:12] == [
        "left45",
        "front",
        "right45",
        "right",
        "rear",
        "left_encoder",
        "right_encoder",
        "bumper",
    ]
    assert (row[0], row[9:12], len(row)) == ("0.025", ["0", "0", "0"], len(header))


def test_recorded_drive_has_frames_and_fault_flags(write_file, run_sim):
    model = "{tick: 0.05, compass: absent, sonars: {left: absent}, encoders: true, gyro: true}"
    write_file(
        "scenario.yaml", f"duration: 1\ncar: {{model: {model}}}\nfaults: [{{sensor: gyro, kind: bias}}]"
    )
    assert run_sim("record", "scenario.yaml", "--runs", "1", "--jobs", "1", "--out", "drives").status == 0
    (drive,) = read_drives(Path("drives"))
    with sim.Episode(sim.load("scenario.yaml")) as episode:
        assert list(drive.decode_frames()) == [record.tick.frame for record in episode]
    assert drive.ticks["faulty"].tolist() == [[False] * 6 + [True]] * 20
