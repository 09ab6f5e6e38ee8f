"""Minimizing one margin over the parameter space.

Optuna's TPE handles choices and explores widely, but converges slowly. So two proposals in three come from an
RBF surrogate fitted to the observed margins, which converges quickly where a margin is smooth.
"""

import warnings
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from sim.campaign.dimensions import Choices, Dimension
from sim.campaign.parameter_space import CaseValues

_TPE_PERIOD = 3
_CANDIDATE_COUNT = 400
_STEP_SIZES = (0.01, 0.03, 0.1, 0.3)  # as fractions of a range
_EXPLORATION_WEIGHTS = (0.2, 0.05, 0.0, 0.0)  # cycled: the weight of distance against predicted margin
_MIN_POINT_DISTANCE = 1e-3
_IMPROVEMENT_RATIO = 0.98
_MAX_PROPOSALS = 150  # both methods slow down as observations accumulate

optuna.logging.set_verbosity(optuna.logging.WARNING)


class MarginMinimizer:
    """Proposes cases. Each is encoded as a point: for each key, a range fraction or a choice index."""

    def __init__(
        self,
        dimensions: Mapping[str, Dimension],
        observations: Sequence[tuple[CaseValues, float | None]],
        seed: int,
    ) -> None:
        self._dimensions, self._random = dimensions, np.random.default_rng(seed)
        self._distributions: dict[str, BaseDistribution] = {
            key: CategoricalDistribution(range(dimension.value_count))
            if isinstance(dimension, Choices)
            else FloatDistribution(0, 1)
            for key, dimension in dimensions.items()
        }
        self._is_choice = np.array([isinstance(dimension, Choices) for dimension in dimensions.values()])
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, n_startup_trials=1)
        self._study = optuna.create_study(sampler=sampler)
        self._median_margin = median(margin for _, margin in observations if margin is not None)
        self._observations: list[tuple[CaseValues, float]] = []
        self._observed_points: list[list[float]] = []  # parallel to `_observations`
        self._proposed_points: list[list[float]] = []
        self._proposals_since_improvement = 0
        for values, margin in observations:
            self.add_observation(values, margin)

    @property
    def is_stalled(self) -> bool:
        return (
            self._proposals_since_improvement > 16 + 2 * len(self._dimensions)
            or len(self._proposed_points) >= _MAX_PROPOSALS
        )

    def add_observation(self, values: CaseValues, margin: float | None) -> None:
        """Record a result. A `margin` of None, as for an invalid case, is replaced by the median."""
        margin = self._median_margin if margin is None else margin
        if all(margin < _IMPROVEMENT_RATIO * previous_margin for _, previous_margin in self._observations):
            self._proposals_since_improvement = 0
        self._observations.append((values, margin))
        self._observed_points.append(point := self._encode_values(values))
        parameters = dict(zip(self._distributions, point, strict=True))
        self._study.add_trial(
            optuna.create_trial(params=parameters, distributions=self._distributions, value=margin)
        )

    def propose_case(self) -> CaseValues:
        """Return the next case. A surrogate step keeps the best case's seed; a TPE proposal has no seed."""
        best_index = min(range(len(self._observations)), key=lambda index: self._observations[index][1])
        surrogate_point = (
            self._propose_surrogate_step(best_index)
            if (len(self._proposed_points) + 1) % _TPE_PERIOD
            else None
        )
        if surrogate_point is None:
            trial = self._study.ask(self._distributions)
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # `add_observation` re-adds it
            values = self._decode_point([trial.params[key] for key in self._distributions])
        else:
            values = {
                **self._decode_point(surrogate_point.tolist()),
                "seed": self._observations[best_index][0]["seed"],
            }
        self._proposed_points.append(self._encode_values(values))
        self._proposals_since_improvement += 1
        return values

    def _propose_surrogate_step(self, best_index: int) -> np.ndarray | None:
        points = np.array(self._observed_points, dtype=float)
        random, is_range = self._random, ~self._is_choice
        if not is_range.any():
            return None
        start, shape = points[best_index], (_CANDIDATE_COUNT, len(self._distributions))
        steps = (
            random.normal(size=shape)
            * random.choice(_STEP_SIZES, (_CANDIDATE_COUNT, 1))
            * (random.random(shape) < 0.6)
        )
        candidates = np.where(is_range, np.clip(start + steps, 0, 1), start)

        def project_points(raw_points: np.ndarray) -> np.ndarray:
            """Drop constant axes, and encode each unordered choice as equal to `start`'s or not."""
            return np.where(is_range, raw_points, (raw_points != start) / 2)[:, np.ptp(points, axis=0) > 0]

        try:
            margins = [margin for _, margin in self._observations]
            surrogate = RBFInterpolator(project_points(points), margins, kernel="cubic", smoothing=1e-5)
        except (np.linalg.LinAlgError, ValueError):  # too few observations for the dimension count
            return None
        predicted_margins = surrogate(project_points(candidates))
        visited_points = np.array(self._observed_points + self._proposed_points, dtype=float)
        distances = cdist(project_points(candidates), project_points(visited_points)).min(axis=1)
        exploration_weight = _EXPLORATION_WEIGHTS[len(self._proposed_points) % len(_EXPLORATION_WEIGHTS)]
        improvements = (predicted_margins.max() - predicted_margins) / (np.ptp(predicted_margins) + 1e-12)
        distance_scores = exploration_weight * distances / (distances.max() + 1e-12)
        scores = (1 - exploration_weight) * improvements + distance_scores
        return candidates[np.argmax(scores - (distances < _MIN_POINT_DISTANCE))]

    def _encode_values(self, values: CaseValues) -> list[float]:
        return [
            dimension.get_bin(values[key])[0]
            if isinstance(dimension, Choices)
            else min(dimension.get_fraction(values[key]), 1.0)
            for key, dimension in self._dimensions.items()
        ]

    def _decode_point(self, point: Sequence[Any]) -> CaseValues:
        return {
            key: dimension.get_value(int(coordinate))
            if isinstance(dimension, Choices)
            else dimension.get_quantile(coordinate)
            for (key, dimension), coordinate in zip(self._dimensions.items(), point, strict=True)
        }
