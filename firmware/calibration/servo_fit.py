"""Fits a servo's response curve to the turn rates of a sweep of its pulse width."""

from typing import NamedTuple

import numpy as np

_SHARPNESSES = np.array([2.0, 3.0, 5.0, 10.0, 50.0])
_DEAD_BANDS_US = np.array([0.0, 12.0, 24.0, 36.0])
_GRID = np.linspace(-1, 1, 13)
_REFINEMENT_COUNT = 4


class ServoCurve(NamedTuple):
    """A turn rate that is odd about `neutral_us`, zero in the dead band, and saturates at `max_rate`.

    Attributes:
        neutral_us: The centre of the curve.
        knee_us: The offset from the centre at which the initial slope would reach `max_rate`.
        sharpness: 2 saturates gradually, and 50 almost at a corner.
        dead_band_us: Half the width of the dead band.
        max_rate: In degrees per second. It is negative if longer pulses give lower rates.
        rms_error: The residual of the fit, in degrees per second.
    """

    neutral_us: float
    knee_us: float
    sharpness: float
    dead_band_us: float
    max_rate: float
    rms_error: float

    def compute_rates(self, offsets_us: np.ndarray) -> np.ndarray:
        return self.max_rate * _compute_shape(offsets_us, self.knee_us, self.sharpness, self.dead_band_us)

    def find_offset_us(self, rate: float) -> float:
        """Return the offset from neutral that gives `rate`, which must be between 0 and `max_rate`."""
        fraction = rate / self.max_rate
        return float(self.knee_us * fraction / (1 - fraction**self.sharpness) ** (1 / self.sharpness))


def fit_servo_curve(pulses_us: np.ndarray, rates: np.ndarray) -> ServoCurve:
    """Fit `rates[i]`, the mean rate at `pulses_us[i]` and `pulses_us[i + 1]`, by a grid search.

    One rate is too noisy to interpolate: wheels slip, and a moving compass vibrates by degrees.
    """
    best, neutral_range_us, knee_ratio = [float(pulses_us.mean()), 200.0], 240.0, 5.0
    for _ in range(_REFINEMENT_COUNT):
        axes = best[0] + neutral_range_us * _GRID, best[1] * knee_ratio**_GRID, _SHARPNESSES, _DEAD_BANDS_US
        neutral_us, *shape_parameters = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes))
        shapes = _compute_shape(pulses_us - neutral_us, *shape_parameters)
        shapes = (shapes[:, 1:] + shapes[:, :-1]) / 2
        gains = shapes @ rates / (shapes * shapes).sum(axis=1)
        errors = np.sqrt(((gains[:, None] * shapes - rates) ** 2).mean(axis=1))
        index = errors.argmin()
        best = [float(parameter[index, 0]) for parameter in (neutral_us, *shape_parameters)]
        neutral_range_us, knee_ratio = neutral_range_us / 4, knee_ratio**0.4
    return ServoCurve(best[0], best[1], best[2], best[3], float(gains[index]), float(errors[index]))


def _compute_shape(
    offsets_us: np.ndarray,
    knee_us: np.ndarray | float,
    sharpness: np.ndarray | float,
    dead_band_us: np.ndarray | float,
) -> np.ndarray:
    ratios = offsets_us / knee_us
    return (
        (np.abs(offsets_us) >= dead_band_us) * ratios / (1 + np.abs(ratios) ** sharpness) ** (1 / sharpness)
    )
