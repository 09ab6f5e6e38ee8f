import pytest

from firmware.drivers.servos import ServoDriver, convert_command_to_pulse_ns, convert_pulse_to_command
from hal import Car, Wheels
from hal.car import Servo
from hal.errors import BenchError


@pytest.mark.parametrize("channel_name_format", ["pwm{}", "pwm-3:{}"])
def test_servo_driver_sets_mirrored_pulse_widths(make_car, channel_name_format):
    car = make_car(channel_name_format=channel_name_format)
    with ServoDriver(car, Car.from_dict({"right_servo": {"neutral_us": 1520, "span_us": 100}})) as servos:
        assert car.read_pwm("enable") == (0, 0)
        assert servos.set_wheels(Wheels(1, 0.5)) == (1, 0.5)
        assert servos.set_pulses_ns(1_700_000, 1_470_000) == (1_700_000, 1_470_000)
        assert car.read_pwm("period") == (20_000_000, 20_000_000)
    assert (car.read_pwm("enable"), car.read_pwm("duty_cycle")) == ((0, 0), (1_500_000, 1_520_000))


def test_convert_command_to_pulse_ns_at_full_speed():
    car = Car()
    assert (
        convert_command_to_pulse_ns(car.left_servo, 1),
        convert_command_to_pulse_ns(car.right_servo, 1),
    ) == (1_700_000, 1_300_000)


@pytest.mark.parametrize("servo", [Servo("P9_14", False), Servo("P9_16", True, 1483.7, 10.3)])
def test_command_to_pulse_conversion_round_trips(servo):
    commands = [thousandths / 1000 for thousandths in range(-1000, 1001)]
    assert [
        convert_pulse_to_command(servo, convert_command_to_pulse_ns(servo, command)) for command in commands
    ] == commands


def test_watchdog_timeout_stops_wheels_until_next_command(car):
    with ServoDriver(car, Car()) as servos:
        servos.set_wheels(Wheels(1, 1))
        car.wait_for_pwm("duty_cycle", (1_500_000, 1_500_000))
        assert car.is_stopped
        assert servos.set_wheels(Wheels(-1, 1)) == (-1, 1)


def test_servo_driver_stops_wheels_when_watchdog_is_killed(car):
    with ServoDriver(car, Car()) as servos:
        servos.set_wheels(Wheels(1, 1))
        servos.watchdog_process.kill()
        servos.watchdog_process.wait()
        with pytest.raises(BenchError, match="watchdog process has died"):
            servos.set_wheels(Wheels(1, 1))
        assert car.is_stopped


def test_servo_driver_rejects_second_owner(car):
    with ServoDriver(car, Car()), pytest.raises(BenchError, match="another process is driving"):
        ServoDriver(car, Car())
