"""Trigonometry in degrees with bit-identical results on x86-64 and ARMv7.

The C libraries differ in the last bit, so results are rounded to 2**-24.
"""

import math

_ROUNDING_SCALE = float(1 << 24)
_RADIANS_PER_DEGREE = math.pi / 180


def sin(degrees: float) -> float:
    """Return the sine of `degrees`, rounded to 2**-24."""
    return round(math.sin(degrees * _RADIANS_PER_DEGREE) * _ROUNDING_SCALE) / _ROUNDING_SCALE


def cos(degrees: float) -> float:
    """Return the cosine of `degrees`, rounded to 2**-24."""
    return round(math.cos(degrees * _RADIANS_PER_DEGREE) * _ROUNDING_SCALE) / _ROUNDING_SCALE


def atan2(y: float, x: float) -> float:
    """Return the angle of the vector (`x`, `y`) in degrees, rounded to 2**-24 radians."""
    return round(math.atan2(y, x) * _ROUNDING_SCALE) / _ROUNDING_SCALE / _RADIANS_PER_DEGREE


def wrap(degrees: float) -> float:
    """Return the angle equivalent to `degrees` in [-180, 180)."""
    return (degrees + 180.0) % 360.0 - 180.0
