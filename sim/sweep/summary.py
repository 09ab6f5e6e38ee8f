"""A sweep's statistics. Rows are aggregated incrementally, so memory use is independent of their count."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import chain, zip_longest
from math import comb, erfc, inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from sim.campaign.dimensions import Choices, Dimension
from sim.campaign.plan import CampaignPlan
from sim.campaign.statistics import SuccessRate, describe_excess_invalid
from sim.scenario.faults import FAULT_KINDS, SENSOR_FAMILIES
from sim.sweep.rows import ResultRow, format_run_title, get_leading_failures
from sim.sweep.sensitivity import ParameterEffect, ValueBin, compute_effect
from sim.sweep.variation_effects import build_drawn_dimensions, get_drawn_values

MAX_EXAMPLES = 50  # of invalid runs, and of each variant's failed runs
_MAX_FAILED_EXAMPLES = 400  # of all variants, though each keeps at least one
MAX_DETAILED_VARIANTS = 4
_SIGNIFICANCE_LEVEL = 0.05


class ExampleRun(NamedTuple):
    run_index: int
    variant_name: str
    values: Mapping[str, Any]
    check_name: str
    message: str
    title: str
    digest: str
    rank_key: tuple[float, ...]  # the worst run has the lowest


class _SuccessRateTable(defaultdict[Any, SuccessRate]):
    def __init__(self) -> None:
        super().__init__(lambda: SuccessRate(0, 0))

    def add_trial(self, key: Hashable, passed: bool) -> None:
        success_count, trial_count = self[key]
        self[key] = SuccessRate(success_count + passed, trial_count + 1)


class ControllerStatistics:
    """One variant's aggregated results. Invalid runs are excluded from all rates."""

    def __init__(
        self, name: str, dimensions: Mapping[str, Dimension], drawn_dimensions: Mapping[str, Dimension]
    ) -> None:
        self.name, self._dimensions = name, {**dimensions, **drawn_dimensions}
        self._drawn_keys = drawn_dimensions.keys()
        self.rate, self.collided_run_count, self.invalid_count = SuccessRate(0, 0), 0, 0
        self.failed_check_counts: Counter[str] = Counter()
        self.rates_by_fault = _SuccessRateTable()  # by sensor and kind
        self._rates_by_bin = {key: _SuccessRateTable() for key in self._dimensions}
        self.worst_runs: list[ExampleRun] = []  # the worst first
        self._clearance_sum = 0.0

    def add_row(self, row: ResultRow) -> None:
        if row["invalid"]:
            self.invalid_count += 1
            return
        passed = row["passed"]
        self.rate = SuccessRate(self.rate.success_count + passed, self.rate.trial_count + 1)
        self.collided_run_count += row["collisions"] > 0
        self._clearance_sum += row["min_clearance"] or 0.0
        self.failed_check_counts.update(check.name for check in get_leading_failures(row))
        for fault in set(map(tuple, row["faults"])):
            self.rates_by_fault.add_trial(fault, passed)
        values = row["values"] | get_drawn_values(row)
        for key, dimension in self._dimensions.items():
            if key in values:
                self._rates_by_bin[key].add_trial(dimension.get_bin(values[key]), passed)

    @property
    def mean_clearance(self) -> float:
        return self._clearance_sum / max(self.rate.trial_count, 1)

    @property
    def effects(self) -> list[ParameterEffect]:
        """The effect of each varied key and each drawn value, the strongest first.

        The two groups are corrected separately for their sizes, so the draws don't hide a key's effect.
        """
        drawn_count = len(self._drawn_keys)
        effects = [
            compute_effect(
                key,
                [ValueBin(name, rate) for (_, name), rate in sorted(rates.items())],
                drawn_count if key in self._drawn_keys else len(self._dimensions) - drawn_count,
            )
            for key, rates in self._rates_by_bin.items()
            if len(rates) > 1
        ]
        return sorted(effects, key=lambda effect: (not effect.is_significant, -effect.explained_variance))

    def split_effects(self) -> tuple[list[ParameterEffect], list[ParameterEffect]]:
        """Return the effects to show, and the rest: drawn values with no clear effect."""
        effects = self.effects
        shown = [effect for effect in effects if effect.is_significant or effect.key not in self._drawn_keys]
        return shown, [effect for effect in effects if effect not in shown]

    @property
    def fault_axes(self) -> tuple[list[str], list[str]]:
        """The sensors and fault kinds that occur in any run."""
        sensors, kinds = ({fault[axis] for fault in self.rates_by_fault} for axis in (0, 1))
        ordered_sensors = [sensor for sensor in SENSOR_FAMILIES if sensor in sensors]
        ordered_sensors += sorted(sensors - SENSOR_FAMILIES.keys())
        return ordered_sensors, [kind for kind in FAULT_KINDS if kind in kinds]


class PairedComparison(NamedTuple):
    """The counts of cases that only the first, and only the second, of two variants passed."""

    win_count: int
    loss_count: int

    @property
    def p_value(self) -> float:
        """The two-sided p-value of McNemar's test, which is exact up to 1,000 discordant cases."""
        discordant_count = self.win_count + self.loss_count
        if discordant_count > 1000:
            return erfc(abs(self.win_count - self.loss_count) / sqrt(2 * discordant_count))
        return min(
            2 * sum(comb(discordant_count, count) for count in range(min(self) + 1)) / 2**discordant_count, 1
        )

    @property
    def is_significant(self) -> bool:
        return self.p_value < _SIGNIFICANCE_LEVEL

    def __str__(self) -> str:
        conclusion = "worse" if self.is_significant else "not significant"
        return f"won {self.win_count:,}, lost {self.loss_count:,}: {conclusion}"


class SweepSummary:
    def __init__(self, plan: CampaignPlan) -> None:
        self.plan = plan
        # Adjacent seeds are uncorrelated, so a seed range is not binned.
        binned_dimensions = {
            key: dimension
            for key, dimension in plan.case_dimensions.items()
            if key != "seed" or isinstance(dimension, Choices)
        }
        self.drawn_dimensions = build_drawn_dimensions(plan.space)
        self.variant_statistics = [
            ControllerStatistics(variant.name, binned_dimensions, self.drawn_dimensions)
            for variant in plan.variants
        ]
        self.outcome_counts: Counter[str] = Counter()
        self._invalid_runs: list[ExampleRun] = []
        self._max_worst_run_count = min(max(_MAX_FAILED_EXAMPLES // len(plan.variants), 1), MAX_EXAMPLES)
        self._current_case_outcomes: list[str] = []
        self._win_counts = np.zeros((len(self.variant_statistics),) * 2, dtype=np.int64)

    def add_row(self, row: ResultRow) -> None:
        outcome = row["outcome"]
        self.outcome_counts[outcome] += 1
        statistics = self.variant_statistics[len(self._current_case_outcomes)]
        statistics.add_row(row)
        if outcome == "failed":
            insort(statistics.worst_runs, self._build_example(row), key=lambda example: example.rank_key)
            del statistics.worst_runs[self._max_worst_run_count :]
        elif outcome == "invalid" and len(self._invalid_runs) < MAX_EXAMPLES:
            self._invalid_runs.append(self._build_example(row))
        self._current_case_outcomes.append(outcome)
        if len(self._current_case_outcomes) == len(self.variant_statistics):
            outcomes, self._current_case_outcomes = np.array(self._current_case_outcomes), []
            self._win_counts += np.outer(outcomes == "passed", outcomes == "failed")

    def _build_example(self, row: ResultRow) -> ExampleRun:
        keys = (*self.plan.case_dimensions, "seed")
        values = {key: value for key, value in row["values"].items() if key in keys}
        failures = get_leading_failures(row)
        check = failures[0]
        rank_key = (not row["collisions"], -len(failures), inf if check.time is None else check.time)
        return ExampleRun(
            row["run"],
            row["contender"],
            values,
            check.name,
            check.message,
            format_run_title(row),
            row["digest"],
            rank_key,
        )

    @property
    def examples(self) -> dict[str, list[ExampleRun]]:
        """Runs by outcome. Failed runs alternate between the variants, each variant's worst first."""
        rounds = zip_longest(*(statistics.worst_runs for statistics in self.ranking))
        return {"failed": list(filter(None, chain.from_iterable(rounds))), "invalid": self._invalid_runs}

    @property
    def ranking(self) -> list[ControllerStatistics]:
        """The variants by descending success rate, and then by descending mean clearance."""
        return sorted(
            self.variant_statistics,
            key=lambda statistics: (-(statistics.rate.fraction or 0), -statistics.mean_clearance),
        )

    def compare_with_best(self) -> Iterator[tuple[ControllerStatistics, PairedComparison | None]]:
        """Yield the ranking, with each variant's paired comparison against the best."""
        best, *others = self.ranking
        yield best, None
        for other in others:
            other_index, best_index = map(self.variant_statistics.index, (other, best))
            win_count = int(self._win_counts[other_index, best_index])
            loss_count = int(self._win_counts[best_index, other_index])
            yield other, PairedComparison(win_count, loss_count)

    def get_below_threshold(self, min_success: float) -> list[ControllerStatistics]:
        """Return the variants with a success rate below `min_success`. With --rank, only the best counts."""
        evaluated = self.ranking[:1] if self.plan.ranked_dimensions else self.ranking
        return [
            statistics
            for statistics in evaluated
            if statistics.rate.fraction is None or statistics.rate.fraction < min_success - 1e-12
        ]

    def describe_excess_invalid(self, max_invalid: float) -> str | None:
        """Return an error message if any variant's fraction of invalid runs is above `max_invalid`."""
        worst = max(self.variant_statistics, key=lambda statistics: statistics.invalid_count)
        message = describe_excess_invalid(worst.invalid_count, self.plan.case_count, max_invalid)
        return message and f"with {worst.name}, {message}"
