"""The variation of the drive that changes during a run: the battery's drain and the wheels' slip."""

import math
from collections.abc import Iterator
from itertools import repeat
from random import Random

from sim.scenario.variation import WHEELS, DrawnVariation

_MAX_BATTERY_LOSS = 0.1
_SLIP_CORRELATION_TIME = 0.3
_MIN_GROUND_FACTOR = 0.05  # slip never stops or reverses a wheel

# The battery's factor of both servos' rates, then each wheel's ground speed relative to its rim's nominal.
DriveFactors = tuple[float, float, float]


def generate_drive_factors(variation: DrawnVariation, seed: int, tick: float) -> Iterator[DriveFactors]:
    """Return an infinite iterator with one item for each tick."""
    left_factors, right_factors = (_generate_ground_factors(variation, seed, tick, wheel) for wheel in WHEELS)
    return zip(_generate_battery_factors(variation, tick), left_factors, right_factors, strict=False)


def _generate_battery_factors(variation: DrawnVariation, tick: float) -> Iterator[float]:
    battery, loss_per_tick, loss = variation["battery"], variation["battery_drain"] * tick / 60, 0.0
    while loss_per_tick and loss < _MAX_BATTERY_LOSS:
        yield battery * (1 - loss)
        loss += loss_per_tick
    yield from repeat(battery * (1 - min(loss, _MAX_BATTERY_LOSS)))


def _generate_ground_factors(
    variation: DrawnVariation, seed: int, tick: float, wheel: str
) -> Iterator[float]:
    """Yield the radius's factor times the slip's, which is a stationary Gauss-Markov process."""
    radius_factor, sigma = 1 + variation[f"wheel_radius.{wheel}"], variation["slip"]
    if not sigma:
        yield from repeat(radius_factor)
    sample_gaussian = Random(f"{seed}/variation/slip/{wheel}").gauss
    correlation = math.exp(-tick / _SLIP_CORRELATION_TIME)
    step_sigma, slip = sigma * math.sqrt(1 - correlation**2), sample_gaussian(0.0, sigma)
    while True:
        slip = sample_gaussian(correlation * slip, step_sigma)
        yield radius_factor * (1 + slip if slip > _MIN_GROUND_FACTOR - 1 else _MIN_GROUND_FACTOR)
