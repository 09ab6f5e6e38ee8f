"""`firmware check` fails unless every fitted sensor answers throughout."""

from pathlib import Path

import pytest

from firmware import overlay
from firmware.pru.layout import Sonar
from hal import Ping
from hal.signals import BUSY_PING, NO_RESPONSE_PING
from hil.virtual.beaglebone.compass import FakeI2cBus
from sonarbench_common.car_file import load_car_with_document


def run_check(car, run_firmware, update_car):
    sleep = car.sleep
    car.sleep = lambda seconds: (update_car(), sleep(seconds))
    return run_firmware("check", "--seconds", "3", "--no-wheels")


@pytest.mark.parametrize(
    ("ping", "message"), [(NO_RESPONSE_PING, "front: no answer"), (BUSY_PING, "front: its echo")]
)
@pytest.mark.parametrize("end_time", [2.3, 4])
def test_check_fails_when_sonar_stops_answering(car, run_firmware, ping, message, end_time):
    def update_car():
        car.ping_overrides = {2: ping} if 2 < car.clock < end_time else {}

    status, output = run_check(car, run_firmware, update_car)
    assert status == 1
    assert message in output


def test_check_fails_when_compass_stops_answering(car, run_firmware):
    status, output = run_check(car, run_firmware, lambda: setattr(car.chip, "is_connected", car.clock < 2))
    assert status == 1
    assert "compass: no chip answers" in output


def test_check_fails_when_compass_overflows(car, run_firmware):
    car.distort_field = lambda x, y: (x, y) if car.clock < 2 else (9, 9)
    status, output = run_check(car, run_firmware, lambda: None)
    assert status == 1
    assert "overflow" in output


def test_check_passes_clone_that_is_busy_after_no_echo(car, run_firmware):
    def update_car():
        car.ping_overrides = {
            2: BUSY_PING if car.shared_ram[Sonar.PINGS] // 5 % 2 else Ping(False, 450, 29_050)
        }

    assert run_check(car, run_firmware, update_car)[0] == 0


def test_check_ignores_absent_sonar(car, run_firmware):
    Path("car.yaml").write_text("sonars: {left: absent}")
    (car.root / overlay.STAMP_PATH).write_text(
        overlay.compute_stamp(load_car_with_document(Path("car.yaml"))[0], is_bench=True) + "\0"
    )
    car.ping_overrides = {0: NO_RESPONSE_PING}
    assert run_check(car, run_firmware, lambda: None)[0] == 0


def test_check_prints_readings_and_turns_each_wheel(car, run_firmware):
    pulses, sleep = set(), car.sleep
    car.sleep = lambda seconds: (pulses.add(car.read_pwm("duty_cycle")), sleep(seconds))
    car.ping_overrides[0], car.heading = Ping(False, 450, 2911), 90
    status, output = run_firmware("check", "--seconds", "0.3")
    assert (status, car.is_stopped) == (0, True)
    assert "0.500 m      no_echo      2.000 m" in output
    assert pulses >= {(1_600_000, 1_500_000), (1_400_000, 1_500_000), (1_500_000, 1_400_000)}


def test_check_reports_pins_of_unresponsive_sensors(car, run_firmware):
    car.ping_overrides, car.i2c = {1: NO_RESPONSE_PING, 4: BUSY_PING}, FakeI2cBus()
    status, output = run_firmware("check", "--seconds", "1", "--no-wheels")
    problems = output.splitlines()[-3:]
    assert status == 1
    assert "left45: no answer" in problems[0] and "P9_29" in problems[0]
    assert "right: its echo on P9_24 stays high" in problems[1]
    assert "compass: no chip answers" in problems[2]


def test_check_passes_clone_that_is_busy_for_several_pings(car, run_firmware):
    car.install_car_file("ping_order: [front, left, front, left45, front, right45, front, right]")

    def update_car():
        car.ping_overrides = {2: BUSY_PING if car.shared_ram[Sonar.PINGS] % 8 else Ping(False, 450, 29_050)}

    assert run_check(car, run_firmware, update_car)[0] == 0


def test_check_fails_when_compass_is_frozen(car, run_firmware):
    car.chip.field = lambda: (0.1, 0.2, -0.4)
    status, output = run_check(car, run_firmware, lambda: None)
    assert (status, "isn't measuring" in output) == (1, True)
