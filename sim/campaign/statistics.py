"""Success rates and their confidence intervals."""

from math import sqrt
from typing import NamedTuple

_Z_95 = 1.959964


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval. Unlike the normal approximation, it is valid near 0 and 1."""
    if not trial_count:
        return 0.0, 1.0
    z_squared = _Z_95**2
    centre = (success_count + z_squared / 2) / (trial_count + z_squared)
    variance = success_count * (trial_count - success_count) / trial_count
    half_width = _Z_95 * sqrt(variance + z_squared / 4) / (trial_count + z_squared)
    low = centre - half_width if success_count else 0.0
    high = centre + half_width if success_count < trial_count else 1.0
    return low, high


class SuccessRate(NamedTuple):
    success_count: int
    trial_count: int

    @property
    def fraction(self) -> float | None:
        return self.success_count / self.trial_count if self.trial_count else None

    @property
    def confidence_interval(self) -> tuple[float, float]:
        return compute_wilson_interval(self.success_count, self.trial_count)

    def __str__(self) -> str:
        if self.fraction is None:
            return "no runs"
        low, high = self.confidence_interval
        counts = f"{self.success_count:,} of {self.trial_count:,}"
        return f"{self.fraction:.1%} ({counts}; 95% interval {low:.1%} to {high:.1%})"


def describe_excess_invalid(invalid_count: int, run_count: int, max_invalid: float) -> str | None:
    """Return an error message if more than the fraction `max_invalid` of the runs are invalid."""
    if invalid_count <= max_invalid * run_count + 1e-9:
        return None
    return (
        f"{invalid_count:,} of {run_count:,} runs were invalid, "
        f"which is more than --max-invalid ({100 * max_invalid:g}%)"
    )
