"""The drivers of encoders, a gyro, a bumper and a user's sensor, and the commands on cars that have them."""

import fcntl
import math
import os
import shutil
import struct
from pathlib import Path

import pytest

from firmware.drivers.platform_io import Machine
from firmware.drivers.registry import SENSOR_DRIVERS
from firmware.drivers.servos import ServoDriver
from firmware.drivers.sonars import SonarDriver
from firmware.pru import SONAR_ELF
from firmware.vehicle import open_vehicle
from hal import Car, Decoder, trig
from hal.errors import BenchError
from hal.log import Log
from hal.replay import replay
from hal.sensors import SENSOR_KINDS
from models.control import load_controller
from models.control.replay_spec import resolve_replay_spec
from sonarbench_common import isolation
from sonarbench_common.car_file import load_car

ROVER = """\
tick: 0.05
sonars: {rear: {bearing: 180}}
ping_order: [front, left45, front, right45, rear, left, right]
compass: absent
encoders: {counts_per_revolution: 400, right_reversed: true}
gyro: true
bumper: true
"""
EDGES_PER_METRE = 400 / (math.tau * 0.03)
SENSOR_SOURCE = """\
import time

class Identity:
    def __init__(self, delay=0, divisor=1):
        self.delay, self.divisor = delay, divisor

    def read_signal(self, machine):
        try:
            time.sleep(self.delay)
        except Exception:
            return None
        return machine.i2c.read(0x68, 0x75, 1)

    def decode_signal(self, signal):
        return signal[0] / self.divisor

class ModelOnly:
    def decode_signal(self, signal):
        return 0
"""


@pytest.fixture
def rover(car):
    car.encoder_edges_per_metre = {"eqep1": EDGES_PER_METRE, "eqep2": -EDGES_PER_METRE}
    return car.install_car_file(ROVER)


def iter_frames(machine, car):
    with open_vehicle(machine, car, SONAR_ELF) as vehicle:
        yield from map(Decoder(car).decode_signals, vehicle.iter_signals())


def test_registry_has_driver_for_each_kind():
    assert SENSOR_DRIVERS.keys() == SENSOR_KINDS.keys()


def test_encoders_count_from_zero_across_wrap(car, rover):
    left, right = car.eqep_units["eqep1"], car.eqep_units["eqep2"]
    for name, value in (("ceiling", "99"), ("count", "57"), ("function", "increase")):  # an earlier program's
        left.write_attribute(name, value)
    frames = iter_frames(car, rover)
    assert next(frames).encoders == (0, 0)
    left.apply_edges(-3)
    right.apply_edges(-70_000)
    assert next(frames).encoders == (-3, 70_000)
    shutil.rmtree(left.count_directory)
    assert next(frames).encoders is None


def test_encoders_report_missing_kernel_driver(car, rover):
    shutil.rmtree(car.root / "sys/bus/counter")
    with pytest.raises(BenchError, match=r"no counter at 48302180\.counter for left_encoder"):
        next(iter_frames(car, rover))


@pytest.mark.parametrize(("full_scale", "address", "rate"), [(250, 0x68, 250.1), (2000, 0x69, 300)])
def test_gyro_reads_clockwise_rate_within_range(car, full_scale, address, rate):
    car.gyro.address, car.gyro_bias = address, 300
    frames = iter_frames(car, car.install_car_file(f"gyro: {{range: {full_scale}}}"))
    assert next(frames).turn_rate == pytest.approx(rate, abs=0.1)
    assert car.gyro.registers[0x1A] == 5  # a low-pass filter of 10 Hz


def test_gyro_is_silent_until_recovered_from_brownout(car, rover):
    car.gyro_bias, frames = 20, iter_frames(car, rover)
    next(frames)
    car.gyro.power_up()
    rates = [next(frames).turn_rate for _ in range(10)]
    assert (set(rates), rates[-1]) == ({None, 20}, 20)


@pytest.mark.parametrize(
    ("section", "bank", "line", "pressed_level"),
    [("true", 1, 29, False), ("{pin: P8_07, normally_closed: true}", 2, 2, True)],
)
def test_bumper_reads_its_line_and_releases_it(car, section, bank, line, pressed_level):
    chip, frames = car.gpio_chips[bank], iter_frames(car, car.install_car_file(f"bumper: {section}"))
    for is_pressed in (False, True, False):
        chip.set_level(line, pressed_level == is_pressed)
        assert next(frames).bumper is is_pressed
    frames.close()
    assert not chip.requested_lines


def test_gpio_input_uses_character_device_abi(tmp_path, monkeypatch):
    """The numbers and offsets are those of linux/gpio.h, version 2."""
    requests, data_in = [], 1 << 29

    def ioctl(descriptor, command, structure):
        buffer = memoryview(structure).cast("B")
        if command == 0xC250B407:  # GPIO_V2_GET_LINE_IOCTL: the first line, the flags and the line count
            requests.append(struct.unpack_from("=I284xQ264xI", buffer))
            struct.pack_into("=i", buffer, 588, os.dup(descriptor))
        else:
            assert command == 0xC010B40E  # GPIO_V2_LINE_GET_VALUES_IOCTL
            struct.pack_into("=Q", buffer, 0, data_in >> requests[0][0] & 1)

    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    (tmp_path / "gpiochip0").touch()
    line = Machine(tmp_path).open_gpio_input(tmp_path / "gpiochip0", 29)
    assert (requests, line.read()) == ([(29, 0x4, 1)], True)  # GPIO_V2_LINE_FLAG_INPUT
    data_in = 1 << 28
    assert not line.read()
    line.close()


def test_drive_rejects_bearing_without_compass(rover, run_firmware):
    assert run_firmware("drive", "--bearing", "90")[0] == 2


def test_late_reader_keeps_phase_with_repeated_sonar(car, rover):
    with SonarDriver(car, SONAR_ELF.read_bytes(), rover) as sonars:
        sonars.start_free_running()
        car.sleep(0)
        car.sleep(0.11)
        echoes = [sonars.read_next_echo() for _ in range(8)]
    assert [echo.sonar for echo in echoes] == [2, 1, 2, 3, 5, 0, 4, 2]
    assert [echo.number for echo in echoes] == [2, 1, 2, 3, 4, 5, 6, 7]


def test_drive_without_compass_logs_every_sensor_and_replays(car, rover, run_firmware):
    Path("sensor.py").write_text(SENSOR_SOURCE)
    car.install_car_file(ROVER + "sensors: {identity: {use: 'sensor.py:Identity', params: {divisor: 8}}}")
    status, output = run_firmware("drive", "--seconds", "2")
    assert status == 0, output
    log = Log("drive-1.mcap")
    frames = [entry.tick.frame for entry in log]
    assert (len(frames), frames[-1].heading, frames[-1].sensors["identity"]) == (40, None, 13)
    assert sum(frames[-1].encoders) / 2 / EDGES_PER_METRE == pytest.approx(car.distance_travelled, abs=0.002)
    left, right = frames[-1].encoders
    assert math.degrees((left - right) / EDGES_PER_METRE / 0.16) == pytest.approx(car.heading, abs=1)
    assert left or right
    assert replay(log, load_controller(resolve_replay_spec(log), log.header.setup)).matches


@pytest.mark.parametrize("command", ["drive", "check"])
@pytest.mark.parametrize(
    ("section", "expected_status", "message"),
    [
        ("{use: 'sensor.py:Identity', params: {divisor: 0}}", 1, 'sensor.py", line 15'),
        ("{use: 'sensor.py:Identity', params: {delay: 600}}", 1, "timed out"),
        ("sensor.py:ModelOnly", 2, "car.yaml:2: sensors.probe.use: ModelOnly has no method `read_signal`"),
    ],
)
def test_user_sensor_failure_ends_command(
    car, run_firmware, monkeypatch, command, section, expected_status, message
):
    monkeypatch.setattr(isolation, "STEP_TIMEOUT", 0.1 if "delay" in section else 5)
    Path("sensor.py").write_text(SENSOR_SOURCE)
    car.install_car_file(f"sensors:\n  probe: {section}")
    status, output = run_firmware(command, "--seconds", "0.3")
    assert (status, car.distance_travelled) == (expected_status, 0)
    assert message in output


def test_check_passes_car_without_compass(rover, run_firmware):
    status, output = run_firmware("check", "--seconds", "0.6")
    assert status == 0, output
    assert output.splitlines()[1].split()[-5:] == ["rear", "left_encoder", "right_encoder", "gyro", "bumper"]


def test_check_reports_silent_gyro_and_miswired_encoders(car, rover, run_firmware):
    car.gyro.is_connected, car.encoder_edges_per_metre = False, {"eqep1": 0, "eqep2": EDGES_PER_METRE}
    status, output = run_firmware("check", "--seconds", "0.6")
    gyro, left, right = output.splitlines()[-3:]
    assert status == 1
    assert gyro.startswith("gyro: no answer") and "SCL on P9_19" in gyro
    assert left.startswith("left_encoder: 0 counts") and "A on P8_35 and B on P8_33" in left
    assert "change `encoders.right_reversed`" in right


@pytest.mark.parametrize("gyro", ["true", "absent"])
def test_calibrate_without_compass_uses_gyro_or_encoders(car, rover, run_firmware, gyro):
    car.install_car_file(ROVER.replace("gyro: true", f"gyro: {gyro}"))
    car.neutrals_us, car.speeds, car.gyro_bias = (1532, 1481), (0.17, 0.19), 2.5
    status, output = run_firmware("calibrate")
    assert status == 0, output
    result = load_car(Path("car.yaml"))
    assert (result.left_servo.neutral_us, result.right_servo.neutral_us) == pytest.approx((1532, 1481), abs=3)
    assert result.speed == pytest.approx(0.17 * result.left_servo.span_us / 200, rel=0.03)
    assert trig.wrap(car.heading) == pytest.approx(0, abs=8)
    assert (result.tick, result.ping_order) == (rover.tick, rover.ping_order)
    assert gyro == "absent" or result.gyro.bias == pytest.approx(2.5, abs=0.02)


@pytest.mark.parametrize(
    ("step", "message"), [("compass", "needs a compass"), ("servos", "a gyro or encoders")]
)
def test_calibrate_rejects_step_without_its_sensor(car, run_firmware, step, message):
    car.install_car_file("compass: absent")
    status, output = run_firmware("calibrate", "--only", step)
    assert status == 2
    assert message in output


def test_watchdog_timeout_exceeds_long_tick(car):
    with ServoDriver(car, Car.from_dict({"tick": 0.2})) as servos:
        assert float(servos.watchdog_process.args[-1]) == 0.5
