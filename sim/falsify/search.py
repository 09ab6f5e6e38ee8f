"""The failure search: rounds of random cases, each followed by the minimization of one margin.

The margin is minimized over the keys under `vary`, and then over the variation of the best case.
"""

import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator
from random import Random
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from sim.campaign.case_executor import CaseExecutor
from sim.campaign.case_runner import InvalidCase
from sim.campaign.parameter_space import CaseValues
from sim.campaign.plan import CampaignPlan, ParameterGrid
from sim.evaluation.result import Result
from sim.execution.runner import run
from sim.falsify.variation_descent import VariationMinimizer, fix_variation
from sim.scenario.scenario_data import ScenarioData
from sim.scenario.variation import flatten_values

if TYPE_CHECKING:
    from sim.falsify.descent import MarginMinimizer

# Random cases in a round. The count doubles each round, since a minimizer can stall in a local minimum.
_MIN_ROUND_SIZE, _MAX_ROUND_SIZE = 8, 64
_MAX_ENUMERATED_CASES = 100_000  # a space of up to this many cases can be searched exhaustively
_MIN_RELATIVE_SPREAD = 0.02  # a margin that varies by less than this fraction of its maximum is noise

Margins = dict[str, float]  # for each expectation, the distance to failure in its own unit


def compute_margins(result: Result, duration: float) -> Margins:
    """Return the margins of a run without a tested failure. A Boolean expectation has none."""
    margins: Margins = {}
    for check in result.checks:
        if check.name.startswith("requirements."):
            # Unlike `margin`, this stays a distance from a violation while `when` never holds.
            if (robustness := check.actual["robustness"]) is not None:
                margins[check.name] = robustness
            # A response that saturates, such as a full stop, has the same robustness however late it is.
            if (latency := check.actual["latency"]) is not None:
                margins[f"{check.name}.within"] = check.expected["within"] - latency
        elif not check.passed:
            continue
        elif check.name.startswith("custom."):
            if not isinstance(check.actual, bool):
                margins[check.name] = check.margin
        elif check.name.endswith("collisions"):
            if result.min_clearance is not None:
                margins["min_clearance"] = result.min_clearance
        elif check.name == "reach_goal":
            margin = duration - result.sim_seconds if check.expected else result.goal_distance
            margins["time_to_goal"] = margin or 0.0
        elif isinstance(check.expected, dict) and isinstance(check.actual, float):
            margins[check.name] = check.margin
    return margins


class Trial(NamedTuple):
    values: CaseValues
    data: ScenarioData
    minimizer: "MarginMinimizer | VariationMinimizer | None"  # None for a random case


class _Observation(NamedTuple):
    values: CaseValues
    margins: Margins
    drawn_values: dict[str, float]


class FailureSearch:
    def __init__(self, plan: CampaignPlan) -> None:
        self.run_count = self.invalid_count = 0
        self.first_invalid_message = ""
        self.is_exhausted = False  # every case in the space has run
        self.min_margins: dict[str, tuple[float, CaseValues]] = {}  # each margin's minimum, and its case
        self._plan, self._space = plan, plan.space
        self._optimized_dimensions = {
            key: dimension
            for key, dimension in plan.case_dimensions.items()
            if key != "seed" and dimension.value_count != 1
        }
        self._round_observations: list[_Observation] = []
        self._best_observation: _Observation | None = None  # of the target margin, in this round
        self._minimizer_counts: Counter[str] = Counter()  # by margin
        self._minimizer: MarginMinimizer | VariationMinimizer | None = None
        self._target_margin_name = ""
        self._case_digests: set[bytes] = set()

    def run(self, executor: CaseExecutor) -> Iterator[tuple[Trial, Result] | None]:
        """Run up to `plan.case_count` cases. Yield `(trial, result)` for a failure, and otherwise None."""
        trials = itertools.islice(self._generate_trials(), self._plan.case_count)
        for trial, result in executor.map(run, trials, eager=False):
            self.run_count += 1
            margins, drawn_values = {}, {}
            if isinstance(result, InvalidCase) or result.is_invalid:
                self.invalid_count += 1
                message = result.message if isinstance(result, InvalidCase) else result.failures[0].message
                self.first_invalid_message = self.first_invalid_message or message
            elif not result.passed:
                yield trial, result
                continue
            if not isinstance(result, InvalidCase):
                margins = compute_margins(result, trial.data.get("duration") or self._plan.scenario.duration)
                drawn_values = flatten_values(result.variation)
            self._record_observation(trial, _Observation(trial.values, margins, drawn_values))
            yield None
        self.is_exhausted = self.run_count < self._plan.case_count

    def _record_observation(self, trial: Trial, observation: _Observation) -> None:
        for name, margin in observation.margins.items():
            if name not in self.min_margins or margin < self.min_margins[name][0]:
                self.min_margins[name] = margin, trial.values
        if trial.minimizer is None:
            self._round_observations.append(observation)
        minimizer, target_margin = self._minimizer, observation.margins.get(self._target_margin_name)
        if isinstance(minimizer, VariationMinimizer):
            if trial.minimizer is minimizer and target_margin is not None:
                minimizer.add_observation(observation.drawn_values, target_margin)
        elif minimizer and trial.minimizer in (None, minimizer):
            minimizer.add_observation(trial.values, target_margin)
            self._best_observation = min(
                self._best_observation or observation, observation, key=self._get_target_margin
            )

    def _get_target_margin(self, observation: _Observation) -> float:
        return observation.margins.get(self._target_margin_name, math.inf)

    def _generate_trials(self) -> Iterator[Trial]:
        random_cases = self._generate_random_cases()
        seeds = map(self._space.get_seed, itertools.count(self._plan.case_count))
        round_size = max(_MIN_ROUND_SIZE, len(self._optimized_dimensions) + 4)
        while True:
            for _ in range(round_size):
                values = next(
                    filter(self._register_if_new, itertools.islice(random_cases, _MAX_ENUMERATED_CASES)), None
                )
                if values is None:
                    return
                yield Trial(values, self._space.build_scenario_data(values), None)
            for minimizer in self._generate_minimizers():
                self._minimizer = minimizer
                while not self._minimizer.is_stalled:
                    values = {
                        **self._space.sample_case(0),
                        "seed": next(seeds),
                        **self._minimizer.propose_case(),
                    }
                    if self._register_if_new(values):
                        yield Trial(values, self._space.build_scenario_data(values), self._minimizer)
            self._minimizer, round_size = None, max(round_size, min(2 * round_size, _MAX_ROUND_SIZE))

    def _register_if_new(self, values: CaseValues) -> bool:
        previous_count = len(self._case_digests)
        self._case_digests.add(hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest())
        return len(self._case_digests) > previous_count

    def _generate_random_cases(self) -> Iterator[CaseValues]:
        """Return a sweep's random cases, or a permutation of all cases if they and the seeds are finite."""
        dimensions = self._space.dimensions
        if "seed" in dimensions and all(dimension.value_count for dimension in dimensions.values()):
            grid = ParameterGrid(dimensions, level_count=2)
            if grid.size <= _MAX_ENUMERATED_CASES:
                indices = Random(self._plan.scenario.seed).sample(range(grid.size), grid.size)
                redrawn_cases = map(
                    self._redraw_case, itertools.count() if self._space.drawn_dimensions else ()
                )
                return itertools.chain(map(grid.get_point, indices), redrawn_cases)
        return map(self._space.sample_case, itertools.count())

    def _redraw_case(self, case_index: int) -> CaseValues:
        """Return a random case with other drawn values than those of its seed."""
        values, draw = (
            self._space.sample_case(case_index),
            Random(f"{self._plan.scenario.seed}/{case_index}").random,
        )
        dimensions = self._space.get_drawn_dimensions(values)
        return fix_variation(
            values, {name: dimension.get_quantile(draw()) for name, dimension in dimensions.items()}
        )

    def _generate_minimizers(self) -> Iterator["MarginMinimizer | VariationMinimizer"]:
        """Target the least often minimized margin, and among those the lowest relative to its median."""
        observations, min_ratios = self._round_observations, {}
        for name in dict.fromkeys(name for _, margins, _ in observations for name in margins):
            samples = [margins[name] for _, margins, _ in observations if name in margins]
            if max(samples) - min(samples) > _MIN_RELATIVE_SPREAD * max(samples):
                min_ratios[name] = min(samples) / (median(samples) or 1)
        self._round_observations = []
        if not min_ratios:
            return
        self._target_margin_name = target = min(
            min_ratios, key=lambda name: (self._minimizer_counts[name], min_ratios[name])
        )
        self._minimizer_counts[target] += 1
        seed = Random(f"{self._plan.scenario.seed}/{self._minimizer_counts.total()}").getrandbits(32)
        self._best_observation = min(observations, key=self._get_target_margin)
        if self._optimized_dimensions:
            from sim.falsify.descent import MarginMinimizer  # Optuna and SciPy take a second to import

            case_margins = [(values, margins.get(target)) for values, margins, _ in observations]
            yield MarginMinimizer(self._optimized_dimensions, case_margins, seed)
            observations = []  # their margins depend on the keys under `vary` too
        best = self._best_observation
        case_values = {key: value for key, value in best.values.items() if key in self._space.dimensions}
        if dimensions := self._space.get_drawn_dimensions(case_values):
            drawn_margins = [
                (draws, margins[target]) for _, margins, draws in (best, *observations) if target in margins
            ]
            yield VariationMinimizer(best.values, dimensions, drawn_margins, seed)
