"""Minimizing one margin over the variation of one case, whose seed and other values stay constant.

There are over 20 parameters, few of which matter, and the worst car is usually at the ends of their
intervals. So one proposal in three is the worst corner of a linear model, and the others change random
parameters of the point with the smallest margin.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from sim.campaign.dimensions import Range
from sim.campaign.parameter_space import CaseValues
from sim.scenario.variation import FIXED_KEY, flatten_values, nest_values

_MODEL_PERIOD = 3
_MUTATION_PROBABILITY = 0.35  # of each parameter
_BOUND_PROBABILITY = 0.8  # that a changed parameter moves to an end of its interval
_RIDGE_PENALTY = 0.05
_IMPROVEMENT_RATIO = 0.98
_MAX_PROPOSALS_WITHOUT_IMPROVEMENT = 16
_MAX_PROPOSALS = 150


def fix_variation(values: CaseValues, drawn_values: Mapping[str, float]) -> CaseValues:
    """Return the case `values`, with keys that replace its draws by `drawn_values`."""
    return {**values, **{f"{FIXED_KEY}.{row}": value for row, value in nest_values(drawn_values).items()}}


class VariationMinimizer:
    """Proposes variations of `base_values`. A point has a fraction of the range of each of `dimensions`."""

    def __init__(
        self,
        base_values: CaseValues,
        dimensions: Mapping[str, Range],
        observations: Sequence[tuple[Mapping[str, float], float]],
        seed: int,
    ) -> None:
        """Each of `observations` is a run's drawn values and its margin. The first is of `base_values`."""
        self._base_values, self._dimensions = base_values, dimensions
        self._random = np.random.default_rng(seed)
        varied_rows = nest_values(dict.fromkeys(dimensions, 0.0))
        # A proposal replaces whole rows, so it repeats their parts that the scenario fixes.
        self._base_drawn_values = flatten_values(
            {row: value for row, value in nest_values(observations[0][0]).items() if row in varied_rows}
        )
        self._points = [self._encode_values(drawn_values) for drawn_values, _ in observations]
        self._margins = [margin for _, margin in observations]
        self._proposal_count = self._proposals_since_improvement = 0

    @property
    def is_stalled(self) -> bool:
        return (
            self._proposals_since_improvement >= _MAX_PROPOSALS_WITHOUT_IMPROVEMENT
            or self._proposal_count >= _MAX_PROPOSALS
        )

    def add_observation(self, drawn_values: Mapping[str, float], margin: float) -> None:
        if margin < _IMPROVEMENT_RATIO * min(self._margins):
            self._proposals_since_improvement = 0
        self._points.append(self._encode_values(drawn_values))
        self._margins.append(margin)

    def propose_case(self) -> CaseValues:
        points, margins, random = np.array(self._points), np.array(self._margins), self._random
        best_point, size = points[margins.argmin()], len(self._dimensions)
        if self._proposal_count % _MODEL_PERIOD == 0 and np.ptp(margins):
            centred_points = points - points.mean(axis=0)
            slopes = np.linalg.solve(
                centred_points.T @ centred_points + _RIDGE_PENALTY * np.eye(size), centred_points.T @ margins
            )
            point = np.where(np.ptp(points, axis=0) > 0, slopes < 0, best_point)
        else:
            is_changed = random.random(size) < _MUTATION_PROBABILITY
            is_changed[random.integers(size)] = True
            fractions = random.random(size)
            fractions = np.where(random.random(size) < _BOUND_PROBABILITY, fractions.round(), fractions)
            point = np.where(is_changed, fractions, best_point)
        self._proposal_count += 1
        self._proposals_since_improvement += 1
        drawn_values = {
            name: dimension.get_quantile(fraction)
            for (name, dimension), fraction in zip(self._dimensions.items(), point.tolist(), strict=True)
        }
        return fix_variation(self._base_values, self._base_drawn_values | drawn_values)

    def _encode_values(self, drawn_values: Mapping[str, float]) -> list[float]:
        return [dimension.get_fraction(drawn_values[name]) for name, dimension in self._dimensions.items()]
