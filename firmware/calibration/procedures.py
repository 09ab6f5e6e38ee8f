"""Calibration procedures that move the car. Each returns the car file keys that it measured.

The vehicle must have the default tick and ping order.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, repeat
from math import copysign, pi
from statistics import median
from typing import Any

import numpy as np

from firmware.calibration.ellipse_fit import Ellipse, fit_ellipse
from firmware.calibration.rotation import RotationMeter, get_rotation_sensor
from firmware.calibration.servo_fit import ServoCurve, fit_servo_curve
from firmware.drivers.servos import NO_PULSES, convert_command_to_pulse_ns
from firmware.vehicle import Vehicle
from hal import STOP, TICK, Car, Decoder, Signals, Wheels, trig
from hal.errors import BenchError, InvalidValueError
from hal.signals import COMPASS_OVERFLOW, COMPASS_REGISTERS

_SPIN_COMMAND = Wheels(0.5, -0.5)
_REVOLUTION_COUNT = 3  # in one spin, at `car.speed`
_MAX_SPIN_COUNT = 3  # a car with a weak battery and wrong neutral points can be several times slower
_MIN_SPIN_ANGLE = 540
_SWEEP_PULSES_US = np.arange(1100, 1901, 20)
_STEP_TICKS = 12
_SETTLING_TICKS = 20
_MIN_TURN_RATE = 10  # degrees per second; a slower wheel counts as stationary
_MAX_RATE_ERROR = 0.3  # RMS, as a fraction of the full rate
_FULL_SPEED_FRACTION = 0.95  # of the slower wheel's maximum, so that neither saturates
_TURN_TIMEOUT = 40
_MIN_WALL_DISTANCE, _MIN_START_DISTANCE = 0.25, 0.6
_RESTING_PING_COUNT = 7
_ACCELERATION_TIME = 0.4
_MAX_MISSED_PING_COUNT = 3  # consecutive; the car then stops, since it may have lost the wall
_SPEED_RUN_TICKS, _MIN_RANGE_COUNT = 250, 4
_STEERING_GAIN, _MIN_STEERING_COMMAND = 0.015, 0.7  # the gain is per degree
_MIN_SPEED, _MAX_SPEED = 0.01, 2
_MAX_FORWARD_BEARING = 10  # degrees; a smooth wall answers such a sonar with its perpendicular distance
_BIAS_TICKS = 100
_MAX_RESTING_DEVIATION = 1.0  # degrees per second; twenty times the data sheet's noise


def find_forward_sonar(car: Car) -> str | None:
    """Return the sonar that faces straight ahead, which `calibrate_speed` needs."""
    bearings = {name: abs(trig.wrap(mount.bearing)) for name, mount in car.sonars.items()}
    names = [name for name in bearings if bearings[name] <= _MAX_FORWARD_BEARING]
    return min(names, key=bearings.__getitem__, default=None)


def calibrate_gyro(vehicle: Vehicle, car: Car) -> dict[str, Any]:
    """Average the gyro's rate at rest."""
    assert car.gyro
    decoder = Decoder(car)
    frames = map(decoder.decode_signals, islice(vehicle.iter_signals(), _BIAS_TICKS))
    rates = [frame.turn_rate for frame in frames if frame.turn_rate is not None]
    if len(rates) < _BIAS_TICKS / 2:
        raise BenchError("the gyro does not respond; run `python -m firmware check` to diagnose it")
    if np.std(rates) > _MAX_RESTING_DEVIATION:
        raise BenchError("the car moved while the gyro's bias was measured; keep it still")
    return {"gyro": {"bias": round(car.gyro.bias + float(np.mean(rates)), 3)}}


def calibrate_compass(vehicle: Vehicle, car: Car) -> tuple[dict[str, Any], Ellipse]:
    """Rotate in place and fit the compass readings, which then include the motors' field."""
    assert car.compass
    duration = min(_REVOLUTION_COUNT * pi * car.track / (_SPIN_COMMAND.left * car.speed), 60)
    pulses_ns = (
        convert_command_to_pulse_ns(car.left_servo, _SPIN_COMMAND.left),
        convert_command_to_pulse_ns(car.right_servo, _SPIN_COMMAND.right),
    )
    counts: list[tuple[int, ...]] = []
    for _ in range(_MAX_SPIN_COUNT):
        samples = _apply_pulses(vehicle, repeat(pulses_ns, round(duration / TICK)))
        counts += [COMPASS_REGISTERS.unpack(signals.compass)[::2] for signals in samples if signals.compass]
        vehicle.servos.set_wheels(STOP)
        readings = np.array([pair for pair in counts if COMPASS_OVERFLOW not in pair], float).reshape(-1, 2)
        try:
            ellipse = fit_ellipse(readings)
        except InvalidValueError as error:
            message = error.message
            continue
        angles = np.unwrap(np.angle(ellipse.map_to_unit_circle(readings), deg=True), period=360)
        if abs(angles[-1] - angles[0]) >= _MIN_SPIN_ANGLE:
            break
        message = f"the compass measured only {abs(angles[-1] - angles[0]):.0f}° of rotation"
    else:
        raise BenchError(f"{message}. If the car did not rotate, run `check`")
    if (angles[-1] < angles[0]) != car.compass.upside_down:
        raise BenchError(
            "the heading decreased during a clockwise command. If the car rotated clockwise, change "
            "`compass.upside_down` in the car file; otherwise run `check` to test the wheels"
        )
    return {"compass": ellipse.to_calibration(1.0)}, ellipse


def calibrate_servos(vehicle: Vehicle, car: Car, meter: RotationMeter) -> dict[str, Any]:
    """Sweep each servo's pulse width with the other at rest, and measure the turn rate."""
    if car.gyro and car.compass:  # the gyro is less noisy, and the compass alone finds the wall again
        meter = RotationMeter(replace(car, compass=None), None)
    curves, end_rates = {}, []
    for side, (name, servo) in enumerate({"left": car.left_servo, "right": car.right_servo}.items()):
        sign = -1 if servo.reversed != (name == "right") else 1  # so that rates increase with pulse width
        curve = curves[name] = _measure_servo_curve(vehicle, meter, side, sign)
        low_rate, high_rate = curve.compute_rates(_SWEEP_PULSES_US[[0, -1]] - curve.neutral_us)
        end_rates.append(min(-low_rate, high_rate))
        if end_rates[-1] < _MIN_TURN_RATE or curve.rms_error > _MAX_RATE_ERROR * curve.max_rate:
            raise BenchError(
                f"the {name} wheel did not turn the car in both expected directions, at a steady rate; "
                "clear the floor, and run `check`"
            )
    full_rate = _FULL_SPEED_FRACTION * min(end_rates)
    return {
        f"{name}_servo": {
            "neutral_us": round(curve.neutral_us, 1),
            "span_us": round(curve.find_offset_us(full_rate), 1),
        }
        for name, curve in curves.items()
    }


def calibrate_speed(vehicle: Vehicle, car: Car, meter: RotationMeter) -> dict[str, Any]:
    """Turn to the initial heading, drive towards the wall, and estimate the speed from its range."""
    if get_rotation_sensor(car):
        _turn_to_initial_heading(vehicle, car, meter)
    sonar = find_forward_sonar(car)
    assert sonar
    resting_pings = islice(_iter_ranges(vehicle, car, sonar, None), _RESTING_PING_COUNT)
    resting_distances = [distance for _, distance in resting_pings if distance]
    last_time, last_distance = 0.0, median(resting_distances) if len(resting_distances) > 2 else 0.0
    if last_distance < _MIN_START_DISTANCE:
        raise BenchError("to measure its speed, start the car facing a wall 1 to 3 m away")
    blind_time = _MAX_MISSED_PING_COUNT * len(car.ping_order) * TICK
    ranges: list[tuple[float, float]] = []
    missed_count, speed = 0, car.speed
    for time, distance in _iter_ranges(vehicle, car, sonar, meter):
        # A range that falls faster than any car drives is a false echo.
        if distance is None or last_distance - distance > _MAX_SPEED * (time - last_time + TICK):
            missed_count += 1
        else:
            missed_count, last_time, last_distance = 0, time, distance
            ranges += [(time, distance)] * (time > _ACCELERATION_TIME)
        if len(ranges) >= _MIN_RANGE_COUNT:
            speed = -_estimate_slope(*np.array(ranges).T)
        is_near_wall = last_distance < _MIN_WALL_DISTANCE + blind_time * speed
        if is_near_wall or missed_count == _MAX_MISSED_PING_COUNT or time > _SPEED_RUN_TICKS * TICK:
            break
    vehicle.servos.set_wheels(STOP)
    if len(ranges) < _MIN_RANGE_COUNT:
        raise BenchError(
            f"too few {sonar} sonar ranges: start the car perpendicular to the wall, and further from it"
        )
    if not _MIN_SPEED <= speed <= _MAX_SPEED:
        raise BenchError(
            f"the measured speed of {speed:.3f} m/s is outside the valid range of {_MIN_SPEED} to "
            f"{_MAX_SPEED} m/s"
        )
    return {"speed": round(speed, 3)}


def _apply_pulses(vehicle: Vehicle, pulses_ns: Iterable[tuple[int, int]]) -> Iterator[Signals]:
    """Apply one pair of pulse widths in each tick, and yield that tick's signals."""
    for pair, signals in zip(pulses_ns, vehicle.iter_signals(), strict=False):
        vehicle.servos.set_pulses_ns(*pair)
        yield signals


def _iter_ranges(
    vehicle: Vehicle, car: Car, sonar: str, meter: RotationMeter | None
) -> Iterator[tuple[float, float | None]]:
    """Drive along `meter`'s initial heading, or stand still if it is None, and yield each ping of `sonar`.

    Steering slows one wheel, so a ping's time is the equivalent time at full command. On a curved path the
    range would fall by only the cosine of the heading error.
    """
    decoder, time = Decoder(car), 0.0
    for signals in vehicle.iter_signals():
        frame, wheels = decoder.decode_signals(signals), STOP
        if meter:
            correction = _STEERING_GAIN * trig.wrap(meter.measure_rotation(signals) or 0)
            wheels = Wheels(*(min(max(1 + sign * correction, _MIN_STEERING_COMMAND), 1) for sign in (-1, 1)))
        vehicle.servos.set_wheels(wheels)
        if car.sonar_names[frame.fresh] == sonar:
            yield time, frame.sonars[frame.fresh].range
        time += TICK * sum(wheels) / 2


def _measure_servo_curve(vehicle: Vehicle, meter: RotationMeter, side: int, sign: int) -> ServoCurve:
    """Fit the clockwise turn rate, times `sign`, against the pulse width of the servo `side`.

    The sweep goes up and then down, so that the servo's lag and the motors' field cancel. The other servo
    gets no pulses, so it is stationary whatever its neutral point.
    """
    steps_ns = [1000 * int(pulse_us) for pulse_us in (*_SWEEP_PULSES_US, *_SWEEP_PULSES_US[::-1])]
    widths_ns = [steps_ns[0]] * _SETTLING_TICKS + [width for width in steps_ns for _ in range(_STEP_TICKS)]
    widths_ns += [NO_PULSES] * _SETTLING_TICKS  # the meter must also measure the deceleration
    pulses_ns = ((width, NO_PULSES) if side == 0 else (NO_PULSES, width) for width in widths_ns)
    rotations = np.array(
        [meter.measure_rotation(signals) for signals in _apply_pulses(vehicle, pulses_ns)], float
    )
    vehicle.servos.set_wheels(STOP)
    rotations = rotations[_SETTLING_TICKS:-_SETTLING_TICKS]
    valid_indices = np.flatnonzero(~np.isnan(rotations))
    if np.diff(valid_indices, prepend=0, append=len(rotations)).max() > 2 * _STEP_TICKS:
        raise BenchError(f"the {get_rotation_sensor(meter.car)} gave no readings for 0.7 s; run `check`")
    unwrapped_rotations = np.unwrap(rotations[valid_indices], period=360)
    rotations = np.interp(np.arange(len(rotations)), valid_indices, unwrapped_rotations)
    rising_rates, falling_rates = np.diff(rotations.reshape(2, -1, _STEP_TICKS).mean(axis=2)) / (
        _STEP_TICKS * TICK
    )
    return fit_servo_curve(_SWEEP_PULSES_US, sign * (rising_rates + falling_rates[::-1]) / 2)


def _turn_to_initial_heading(vehicle: Vehicle, car: Car, meter: RotationMeter) -> None:
    """Without a compass, whole revolutions are undone too, which cancels the sensor's scale error."""
    settled_tick_count, min_command = 0, car.dead_band + 0.1
    for signals in islice(vehicle.iter_signals(), round(_TURN_TIMEOUT / TICK)):
        if (rotation := meter.measure_rotation(signals)) is None:
            vehicle.servos.set_wheels(STOP)
            continue
        error = trig.wrap(-rotation) if car.compass else -rotation
        settled_tick_count = settled_tick_count + 1 if abs(error) < 3 else 0
        if settled_tick_count > _SETTLING_TICKS:
            return
        command = max(abs(error) / 90, min_command)
        # The true dead band may be wider than the car file's.
        min_command += 0.02 * TICK * (command == min_command and not settled_tick_count)
        command = 0.0 if settled_tick_count else copysign(min(command, max(0.5, min_command)), error)
        vehicle.servos.set_wheels(Wheels(command, -command))
    raise BenchError(
        f"the car did not turn back to the wall in {_TURN_TIMEOUT} s; reposition it and use --only speed"
    )


def _estimate_slope(times: np.ndarray, values: np.ndarray) -> float:
    """Return the median of the pairwise slopes, which is robust to outliers."""
    start_indices, end_indices = np.triu_indices(len(times), len(times) // 3)
    return float(
        np.median((values[end_indices] - values[start_indices]) / (times[end_indices] - times[start_indices]))
    )
