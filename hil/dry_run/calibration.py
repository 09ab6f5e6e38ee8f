"""The values that an uncalibrated car draws from the seed, and their comparison with `calibrate`'s."""

from argparse import Namespace
from dataclasses import replace
from itertools import islice
from math import cos, pi, sin
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from firmware.commands.calibrate import find_steps
from firmware.drivers.servos import convert_command_to_pulse_ns, convert_pulse_to_command
from hal import Car, trig
from hal.car import CompassMount, Servo
from hal.decode import decode_compass
from hal.signals import COMPASS_REGISTERS, COUNTS_PER_GAUSS
from sim.evaluation.result import Check
from sim.scenario import Scenario
from sim.scenario.variation import WHEELS, DrawnVariation
from sim.sensors.compass import Compass, convert_field_to_counts
from sim.world.drive_variation import generate_drive_factors
from sim.world.physics import PhysicsWorld
from sonarbench_common.car_file import load_car

_HEADINGS = range(0, 360, 5)
_HEADING_TOLERANCE = 2.0  # the `typical` residual
_NEUTRAL_TOLERANCE_US = 5.0  # half the default dead band
_SPEED_TOLERANCE_PERCENT = 5.0  # of each wheel: the `typical` wheel gain
_BIAS_TOLERANCE = 0.1  # the `typical` residual


class _Limits(NamedTuple):
    hard_iron_gauss: float  # on each axis
    soft_iron: float  # the relative stretch of one axis, and the shrinkage of the other
    neutral_us: float
    gyro_bias: float


_LIMITS = {
    "none": _Limits(0, 0, 0, 0),
    "typical": _Limits(0.1, 0.05, 20, 3),
    "harsh": _Limits(0.3, 0.15, 50, 10),
}


def get_calibration(car: Car) -> tuple[Any, ...]:
    """Return every value that `calibrate` sets."""
    servos = [(servo.neutral_us, servo.span_us) for servo in (car.left_servo, car.right_servo)]
    return (
        car.compass and (car.compass.offset, car.compass.matrix),
        car.gyro and car.gyro.bias,
        servos,
        car.speed,
    )


def reset_calibration(car: Car) -> Car:
    """Return `car` with the default iron, neutral points and gyro bias."""
    return _replace_calibration(car, CompassMount(), (Servo.neutral_us, Servo.neutral_us), 0.0)


def draw_uncalibrated_car(scenario: Scenario) -> Car:
    """Return the scenario's car, with a value from the seed for each part that it has no calibration of."""
    car, limits = scenario.car.model, _LIMITS[scenario.variation.preset]

    def draw_value(name: str, limit: float) -> float:
        return Random(f"{scenario.seed}/uncalibrated/{name}").uniform(-limit, limit)

    mount = car.compass or CompassMount()
    if (mount.offset, mount.matrix) == (CompassMount.offset, CompassMount.matrix):
        x, y = (draw_value(f"hard_iron.{axis}", limits.hard_iron_gauss) * COUNTS_PER_GAUSS for axis in "xy")
        stretch, angle = draw_value("soft_iron", limits.soft_iron), draw_value("soft_iron.angle", pi)
        diagonal, shear = stretch * cos(angle), stretch * sin(angle)
        mount = CompassMount(offset=(x, y), matrix=((1 + diagonal, shear), (shear, 1 - diagonal)))
    left_us, right_us = (
        servo.neutral_us
        + (servo.neutral_us == Servo.neutral_us) * draw_value(f"neutral.{wheel}", limits.neutral_us)
        for wheel, servo in zip(WHEELS, (car.left_servo, car.right_servo), strict=True)
    )
    bias = (car.gyro and car.gyro.bias) or draw_value("gyro_bias", limits.gyro_bias)
    return _replace_calibration(car, mount, (left_us, right_us), bias)


def _replace_calibration(car: Car, iron: CompassMount, neutrals_us: tuple[float, float], bias: float) -> Car:
    return replace(
        car,
        compass=car.compass and replace(car.compass, offset=iron.offset, matrix=iron.matrix),
        left_servo=replace(car.left_servo, neutral_us=neutrals_us[0]),
        right_servo=replace(car.right_servo, neutral_us=neutrals_us[1]),
        devices={**car.devices, **({"gyro": replace(car.gyro, bias=bias)} if car.gyro else {})},
    )


class _Comparison(NamedTuple):
    name: str
    drawn: Any
    recovered: Any
    error: float
    tolerance: float
    unit: str  # of `error` and `tolerance`


class CalibrationEvaluator:
    """Create it before the car moves, when the motors don't affect the compass."""

    def __init__(self, scenario: Scenario, world: PhysicsWorld, arguments: Namespace) -> None:
        self._car, self._world, self._arguments = scenario.car.model, world, arguments
        self._compass_samples: list[bytes] = []
        if self._car.compass:
            noiseless_sensors = scenario.changed({"sensors.compass.noise": 0}).sensors
            compass = Compass(scenario.model_copy(update={"sensors": noiseless_sensors}), world)
            for heading in _HEADINGS:
                compass.sample_field(heading)
                self._compass_samples.append(compass.registers or b"")

    def evaluate_car_file(self) -> tuple[list[Check], dict[str, Any]]:
        """Return a check, a line of text and an entry under "calibration" for each measured value."""
        car = load_car(self._arguments.car)
        steps = [step for step, reason in find_steps(self._arguments.only, car).items() if not reason]
        compare = {
            "gyro": self._compare_gyro,
            "compass": self._compare_compass,
            "servos": self._compare_servos,
            "speed": self._compare_speed,
        }
        checks, values = [], {}
        details: dict[str, Any] = {}
        for name, drawn, recovered, error, tolerance, unit in (
            row for step in steps for row in compare[step](car)
        ):
            error = round(error, 3)
            text = f"drawn {_format_value(drawn)}, recovered {_format_value(recovered)}: "
            text += f"an error of {error:.2f}{unit}, of {tolerance:g}{unit} allowed"
            passed, margin = error <= tolerance, tolerance - error
            checks.append(
                Check(f"calibration.{name}", passed, {"max": tolerance}, error, text, margin=margin)
            )
            details |= {name: text} if passed else {}  # a failed check is printed too
            values[name] = {"drawn": drawn, "recovered": recovered, "error": error}
        return checks, details | {"calibration": values}

    def _compare_gyro(self, car: Car) -> list[_Comparison]:
        assert car.gyro and self._car.gyro
        bias = self._car.gyro.bias + self._world.variation["gyro_bias"]
        error = abs(car.gyro.bias - bias)
        return [_Comparison("gyro_bias", round(bias, 3), car.gyro.bias, error, _BIAS_TOLERANCE, "°/s")]

    def _compare_compass(self, car: Car) -> list[_Comparison]:
        """The error is the largest of the heading, at rest."""
        assert car.compass and self._car.compass
        headings = [decode_compass(sample, car.compass)[0] for sample in self._compass_samples]
        error = max(
            180 if actual is None else abs(trig.wrap(actual - expected))
            for actual, expected in zip(headings, _HEADINGS, strict=True)
        )
        counts = np.array([COMPASS_REGISTERS.unpack(sample)[::2] for sample in self._compass_samples])
        fields = [convert_field_to_counts(0, 1, heading, self._car.compass) for heading in _HEADINGS]
        offset = counts.mean(axis=0)
        matrix = np.linalg.lstsq(counts - offset, fields, rcond=None)[0].T
        drawn = _round_iron(offset, matrix / np.sqrt(abs(np.linalg.det(matrix))))
        recovered = _round_iron(car.compass.offset, car.compass.matrix)
        return [_Comparison("iron", drawn, recovered, error, _HEADING_TOLERANCE, "°")]

    def _compare_servos(self, car: Car) -> list[_Comparison]:
        comparisons = []
        for wheel in WHEELS:
            drawn, recovered = (getattr(model, f"{wheel}_servo").neutral_us for model in (self._car, car))
            error = abs(drawn - recovered)
            comparisons.append(
                _Comparison(
                    f"{wheel}_neutral", round(drawn, 1), recovered, error, _NEUTRAL_TOLERANCE_US, " µs"
                )
            )
        speeds, (drawn_left, drawn_right) = (
            self._compute_full_speeds(car),
            self._compute_full_speeds(self._car),
        )
        drawn_ratio = drawn_left / drawn_right
        ratio = (car.right_servo.span_us / self._car.right_servo.span_us) / (
            car.left_servo.span_us / self._car.left_servo.span_us
        )
        error = 100 * abs(speeds[0] / fmean(speeds) - 1)
        balance = _Comparison(
            "wheel_ratio", round(drawn_ratio, 3), round(ratio, 3), error, _SPEED_TOLERANCE_PERCENT, "%"
        )
        return [*comparisons, balance]

    def _compare_speed(self, car: Car) -> list[_Comparison]:
        speed = fmean(self._compute_full_speeds(car))
        error = 100 * abs(car.speed / speed - 1)
        return [_Comparison("speed", round(speed, 3), car.speed, error, _SPEED_TOLERANCE_PERCENT, "%")]

    def _compute_full_speeds(self, car: Car) -> list[float]:
        """Return each wheel's true speed now, without slip, when `car`'s servo keys command full speed."""
        variation, true_car = DrawnVariation(self._world.variation, slip=0.0), self._car
        factor_stream = generate_drive_factors(variation, 0, true_car.tick)
        battery, *radius_factors = next(islice(factor_stream, round(self._world.time / true_car.tick), None))
        speeds = []
        for wheel, radius_factor in zip(WHEELS, radius_factors, strict=True):
            true_servo, servo = (getattr(model, f"{wheel}_servo") for model in (true_car, car))
            command = min(convert_pulse_to_command(true_servo, convert_command_to_pulse_ns(servo, 1)), 1)
            speeds.append(
                command * true_car.speed * battery * radius_factor * (1 + variation[f"wheel_gain.{wheel}"])
            )
        return speeds


def _round_iron(offset: Any, matrix: Any) -> dict[str, Any]:
    return {"offset": (np.round(offset, 1) + 0.0).tolist(), "matrix": (np.round(matrix, 3) + 0.0).tolist()}


def _format_value(value: Any) -> str:
    return " ".join(f"{key} {item}" for key, item in value.items()) if isinstance(value, dict) else str(value)
