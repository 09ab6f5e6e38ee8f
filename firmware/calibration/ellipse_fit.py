"""Fits an ellipse to compass readings: hard iron offsets their circle, and soft iron distorts it."""

from typing import Any, NamedTuple

import numpy as np

from hal.errors import InvalidValueError

_MIN_POINT_COUNT = 12
_MAX_ANGULAR_GAP = 90  # degrees of the circle with no reading
_MAX_RMS_ERROR = 0.15
_MAX_OUTLIER_FRACTION = 0.2
_MAX_AXIS_RATIO = 3
_FIT_ERROR_MESSAGE = (
    "the readings do not fit a circle: rotate the car through 360°, level and away from steel"
)


class Ellipse(NamedTuple):
    centre: np.ndarray
    shape_matrix: np.ndarray  # symmetric; maps `reading - centre` onto the unit circle
    rms_error: float = 0.0  # as a fraction of the radius
    outlier_count: int = 0

    @property
    def semi_axes(self) -> np.ndarray:
        return np.sort(1 / np.linalg.eigvalsh(self.shape_matrix))

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.semi_axes.prod()))

    def map_to_unit_circle(self, points: np.ndarray) -> np.ndarray:
        """Return the corrected `points`, as complex numbers near the unit circle."""
        return (points - self.centre) @ self.shape_matrix @ np.array([1, 1j])

    def to_calibration(self, counts_per_unit: float) -> dict[str, Any]:
        """Return the `compass` keys of a car file. The matrix preserves the mean field strength."""
        return {
            "offset": (np.round(self.centre * counts_per_unit, 2) + 0.0).tolist(),
            "matrix": (np.round(self.shape_matrix * self.radius, 5) + 0.0).tolist(),
        }

    def __str__(self) -> str:
        (x, y), (semi_minor, semi_major) = self.centre, self.semi_axes
        return (
            f"centre ({x:.4g}, {y:.4g}), semi-axes {semi_minor:.4g} and {semi_major:.4g}, "
            f"scatter {self.rms_error:.1%}, outliers left out: {self.outlier_count}"
        )


def fit_ellipse(readings: np.ndarray) -> Ellipse:
    """Fit rows of (x, y). Raise `InvalidValueError` unless they cover a full rotation."""
    points = np.unique(readings, axis=0)  # otherwise stationary samples would dominate the fit
    if len(points) < _MIN_POINT_COUNT:
        raise InvalidValueError(
            f"too few distinct readings: got {len(points)}, expected at least {_MIN_POINT_COUNT}"
        )
    low, high = np.percentile(points, [2, 98], axis=0, method="nearest")
    if not (high > low).all():
        raise InvalidValueError(_FIT_ERROR_MESSAGE)
    # The percentile bounding box is an initial estimate that is robust to outliers.
    ellipse = Ellipse((low + high) / 2, np.diag(2 / (high - low)))
    for tolerance in (0.8, 0.5, 0.35):
        is_inlier = np.abs(np.abs(ellipse.map_to_unit_circle(points)) - 1) < tolerance
        ellipse = _fit_least_squares(points[is_inlier], ellipse)
    errors = np.abs(np.abs(ellipse.map_to_unit_circle(points)) - 1)
    is_inlier = errors <= max(4 * np.sqrt(np.mean(errors[is_inlier] ** 2)), 0.01)
    ellipse = _fit_least_squares(points[is_inlier], ellipse)
    corrected = ellipse.map_to_unit_circle(points[is_inlier])
    rms_error = float(np.sqrt(np.mean((np.abs(corrected) - 1) ** 2)))
    semi_minor, semi_major = ellipse.semi_axes
    if (
        rms_error > _MAX_RMS_ERROR
        or 1 - is_inlier.mean() > _MAX_OUTLIER_FRACTION
        or semi_major > _MAX_AXIS_RATIO * semi_minor
    ):
        raise InvalidValueError(_FIT_ERROR_MESSAGE)
    angles = np.sort(np.angle(corrected, deg=True))
    if (gap := np.diff(angles, append=angles[0] + 360).max()) > _MAX_ANGULAR_GAP:
        raise InvalidValueError(f"{gap:.0f}° of the circle has no reading: rotate the car through 360°")
    return ellipse._replace(rms_error=rms_error, outlier_count=int((~is_inlier).sum()))


def _fit_least_squares(points: np.ndarray, estimate: Ellipse) -> Ellipse:
    """Fit ax² + 2bxy + (2 − a)y² + 2dx + 2ey + f = 0, whose constraint is rotation-invariant."""
    if len(points) < _MIN_POINT_COUNT:
        raise InvalidValueError(_FIT_ERROR_MESSAGE)
    x, y = ((points - estimate.centre) / estimate.radius).T
    design_matrix = np.column_stack([x * x - y * y, 2 * x * y, 2 * x, 2 * y, np.ones_like(x)])
    a, b, d, e, f = np.linalg.lstsq(design_matrix, -2 * y * y, rcond=None)[0]
    quadratic_form = np.array([[a, b], [b, 2 - a]])
    eigenvalues, eigenvectors = np.linalg.eigh(quadratic_form)
    if eigenvalues[0] < 1e-6:
        raise InvalidValueError(_FIT_ERROR_MESSAGE)
    centre = np.linalg.solve(quadratic_form, [-d, -e])
    if (level := centre @ quadratic_form @ centre - f) <= 0:
        raise InvalidValueError(_FIT_ERROR_MESSAGE)
    shape_matrix = eigenvectors @ np.diag(np.sqrt(eigenvalues / level)) @ eigenvectors.T
    return Ellipse(estimate.centre + centre * estimate.radius, shape_matrix / estimate.radius)
