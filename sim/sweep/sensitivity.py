"""The effect of each varied key on the success rate."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from sim.campaign.statistics import SuccessRate

_SIGNIFICANCE_LEVEL = 0.05


class ValueBin(NamedTuple):
    name: str  # a choice, or a subrange
    rate: SuccessRate


class ParameterEffect(NamedTuple):
    key: str
    bins: Sequence[ValueBin]
    explained_variance: float  # the fraction of the outcome variance, adjusted for degrees of freedom
    is_significant: bool  # with Bonferroni correction for the number of keys

    @property
    def worst_bin(self) -> ValueBin:
        """The bin with the lowest upper confidence bound, so that a single failed run doesn't decide."""
        return min(self.bins, key=lambda value_bin: value_bin.rate.confidence_interval[1])

    @property
    def best_bin(self) -> ValueBin:
        return max(self.bins, key=lambda value_bin: value_bin.rate.confidence_interval[0])


def compute_effect(key: str, bins: Sequence[ValueBin], key_count: int) -> ParameterEffect:
    """Apply Pearson's chi-squared test to the pass and fail counts of `bins`."""
    success_count, trial_count = (
        sum(counts) for counts in zip(*(value_bin.rate for value_bin in bins), (0, 0), strict=True)
    )
    degrees_of_freedom = len(bins) - 1
    if success_count in (0, trial_count) or not 0 < degrees_of_freedom < trial_count - 1:
        return ParameterEffect(key, bins, 0.0, False)
    mean = success_count / trial_count
    chi_squared = sum((passes - total * mean) ** 2 / total for _, (passes, total) in bins) / (
        mean * (1 - mean)
    )
    explained_variance = 1 - (1 - chi_squared / trial_count) * (trial_count - 1) / (
        trial_count - 1 - degrees_of_freedom
    )
    variance = 2 / (9 * degrees_of_freedom)  # Wilson-Hilferty: the cube root is approximately normal
    p_value = 1 - NormalDist(1 - variance, variance**0.5).cdf((chi_squared / degrees_of_freedom) ** (1 / 3))
    return ParameterEffect(key, bins, max(explained_variance, 0.0), p_value * key_count < _SIGNIFICANCE_LEVEL)
