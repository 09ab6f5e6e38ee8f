"""The HMC5883L model, which converts the car's heading to six register bytes."""

from cmath import rect
from math import cos, radians, sin, tau
from random import Random

import numpy as np

from hal.car import CompassMount
from hal.signals import COMPASS_OVERFLOW, COMPASS_REGISTERS, COUNTS_PER_GAUSS
from sim.scenario import Scenario
from sim.world.physics import PhysicsWorld

SAMPLE_RATE_HZ = 15
EARTH_NORTH_GAUSS, EARTH_UP_GAUSS = 0.22, -0.41  # at middle northern latitudes
_NOISE_COUNTS = 1.5
_IRON_SCALE_ITERATIONS = 6
_MIN_IRON_ERROR = 1e-6

Matrix = tuple[tuple[float, float], tuple[float, float]]


def pack_registers(x: float, y: float, z: float) -> bytes:
    """Pack counts into register bytes. An axis outside the ADC's 12-bit range reads as overflow."""
    return COMPASS_REGISTERS.pack(
        *[round(count) if -2048 <= count <= 2047 else COMPASS_OVERFLOW for count in (x, z, y)]
    )


def invert_matrix(matrix: Matrix) -> Matrix:
    (a, b), (c, d) = matrix
    determinant = a * d - b * c
    return (d / determinant, -b / determinant), (-c / determinant, a / determinant)


def convert_field_to_counts(
    east_gauss: float, north_gauss: float, heading: float, mount: CompassMount
) -> tuple[float, float]:
    """Convert a field, given relative to magnetic north, to counts on the chip's X and Y axes."""
    angle = radians(heading + mount.bearing - mount.declination)
    x, y = (
        north_gauss * cos(angle) + east_gauss * sin(angle),
        north_gauss * sin(angle) - east_gauss * cos(angle),
    )
    return x * COUNTS_PER_GAUSS, (-y if mount.upside_down else y) * COUNTS_PER_GAUSS


def _draw_residual_iron(seed: int, max_error: float) -> tuple[complex, complex]:
    """Return `hard` and `soft`, for which z + hard + soft z* turns a unit field z by at most `max_error`."""
    draw = Random(f"{seed}/variation/compass_iron/shape").random
    hard_weight = draw()
    hard, soft = rect(hard_weight, tau * draw()), rect(1 - hard_weight, tau * draw())
    conjugates = np.exp(-1j * np.radians(np.arange(360)))
    distortions, scale = hard * conjugates + soft * conjugates**2, sin(radians(max_error))
    for _ in range(_IRON_SCALE_ITERATIONS):  # the error is nearly proportional to `scale`
        scale *= radians(max_error) / float(np.abs(np.angle(1 + scale * distortions)).max())
    return scale * hard, scale * soft


class Compass:
    """Hard and soft iron default to the values that the car's calibration corrects; variation adds more."""

    def __init__(self, scenario: Scenario, world: PhysicsWorld) -> None:
        assert scenario.car.model.compass
        model, self.mount = scenario.sensors.compass, scenario.car.model.compass
        self.heading = scenario.car.heading  # the true heading at the last sample
        self.registers: bytes | None = None
        self._soft_iron = model.soft_iron or invert_matrix(self.mount.matrix)
        hard_iron = model.hard_iron and [gauss * COUNTS_PER_GAUSS for gauss in model.hard_iron]
        self._hard_iron_counts = hard_iron or self.mount.offset
        self._vertical_counts = EARTH_UP_GAUSS * COUNTS_PER_GAUSS * (-1 if self.mount.upside_down else 1)
        self._sigma_counts = model.noise * _NOISE_COUNTS
        self._sample_gaussian = Random(f"{scenario.seed}/compass").gauss
        self._chassis, variation = world.chassis, world.variation
        self._motor_field, self._vibration = variation["motor_field"], variation["vibration"]
        self._sample_vibration = Random(f"{scenario.seed}/variation/vibration/noise").gauss
        self._residual_iron = None
        if variation["compass_iron"] > _MIN_IRON_ERROR:
            hard, soft = _draw_residual_iron(scenario.seed, variation["compass_iron"])
            self._residual_iron = hard * EARTH_NORTH_GAUSS * COUNTS_PER_GAUSS, soft

    def sample_field(self, heading: float) -> None:
        self.heading = heading
        if self._motor_field:  # a servo's supply current has the same direction whichever way it turns
            left, right = self._chassis.commands
            heading += self._motor_field * (abs(left) + abs(right)) / 2
        if self._vibration and not self._chassis.is_stopped:
            heading = self._sample_vibration(heading, self._vibration)
        x, y = convert_field_to_counts(0.0, EARTH_NORTH_GAUSS, heading, self.mount)
        if self._residual_iron:
            field = complex(x, y) + self._residual_iron[0] + self._residual_iron[1] * complex(x, -y)
            x, y = field.real, field.imag
        (xx, xy), (yx, yy) = self._soft_iron
        sample_gaussian, sigma = self._sample_gaussian, self._sigma_counts
        self.registers = pack_registers(
            sample_gaussian(xx * x + xy * y + self._hard_iron_counts[0], sigma),
            sample_gaussian(yx * x + yy * y + self._hard_iron_counts[1], sigma),
            sample_gaussian(self._vertical_counts, sigma),
        )
