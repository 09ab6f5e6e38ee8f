"""A sweep's runs, in order: each case, for each controller variant."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from hal.errors import BadInput
from sim.campaign.dimensions import Choices, Dimension, format_value
from sim.campaign.inputs import CampaignInputs
from sim.campaign.parameter_space import CaseValues, ParameterSpace
from sim.scenario import Scenario
from sim.scenario.scenario_data import ScenarioData, normalize_scenario_data

DEFAULT_CASE_COUNT = 100
MAX_RUNS = 10_000_000
MAX_VARIANTS = 1_000


class ControllerVariant(NamedTuple):
    """A controller, or one setting of its parameters. All variants run the same cases."""

    name: str
    values: CaseValues


class PlannedRun(NamedTuple):
    run_index: int
    case_index: int
    variant_name: str
    values: CaseValues  # the overrides of the scenario file
    data: ScenarioData  # the complete scenario, not yet validated


class ParameterGrid:
    """A lazy Cartesian product of `dimensions`. A continuous range contributes `level_count` values."""

    def __init__(self, dimensions: Mapping[str, Dimension], level_count: int) -> None:
        self._axes = {
            key: dimension
            if dimension.value_count
            else Choices([dimension.get_quantile(index / (level_count - 1)) for index in range(level_count)])
            for key, dimension in dimensions.items()
        }
        self.size = math.prod(axis.value_count or 1 for axis in self._axes.values())

    def get_point(self, point_index: int) -> CaseValues:
        values = {}
        for key, axis in reversed(self._axes.items()):
            point_index, index = divmod(point_index, axis.value_count or 1)
            values[key] = axis.get_value(index)
        return dict(reversed(values.items()))


class CampaignPlan:
    """The sequence of runs. With `rank_variants`, varied `controller` keys define variants, not cases.

    Raises BadInput if the arguments conflict or exceed a limit.
    """

    def __init__(
        self,
        scenario: Scenario,
        case_count: int | None = None,
        controllers: Sequence[str] = (),
        use_grid: bool = False,
        rank_variants: bool = False,
        level_count: int = 5,
    ) -> None:
        self.scenario, self.space = scenario, ParameterSpace(scenario)
        dimensions = self.space.dimensions
        self.ranked_dimensions = {
            key: dimensions[key] for key in dimensions if rank_variants and key.split(".")[0] == "controller"
        }
        self.case_dimensions = {
            key: dimensions[key] for key in dimensions if key not in self.ranked_dimensions
        }
        if rank_variants and not self.ranked_dimensions:
            raise BadInput("--rank requires a controller.params key under `vary`", scenario.name)
        self.variants = self._build_variants(controllers, ParameterGrid(self.ranked_dimensions, level_count))
        self._grid = ParameterGrid(self.case_dimensions, level_count) if use_grid else None
        self.case_count = case_count or (self._grid.size if self._grid else DEFAULT_CASE_COUNT)
        self.grid_options = {"grid": use_grid, "levels": level_count if use_grid or rank_variants else None}
        if self._grid and self.case_count % self._grid.size:
            message = (
                f"the grid has {self._grid.size:,} points; --runs must be a multiple of that, "
                f"not {self.case_count:,}"
            )
            raise BadInput(message, scenario.name)
        if (run_count := self.case_count * len(self.variants)) > MAX_RUNS:
            raise BadInput(f"{run_count:,} runs exceed the limit of {MAX_RUNS:,}", scenario.name)

    def __len__(self) -> int:
        return self.case_count * len(self.variants)

    def __iter__(self) -> Iterator[PlannedRun]:
        return map(self.build_run, range(len(self)))

    def build_run(self, run_index: int) -> PlannedRun:
        case_index, variant_index = divmod(run_index, len(self.variants))
        variant = self.variants[variant_index]
        case_values = (
            {"seed": self.space.get_seed(case_index), **self._grid.get_point(case_index)}
            if self._grid
            else self.space.sample_case(case_index)
        )
        values = self.space.inherit_params({**case_values, **variant.values})
        return PlannedRun(run_index, case_index, variant.name, values, self.space.build_scenario_data(values))

    @cached_property
    def inputs(self) -> CampaignInputs:
        """A snapshot of every file that any run may read."""
        file_overrides = [
            {key: value}
            for key, dimension in self.space.dimensions.items()
            if isinstance(dimension, Choices) and key.split(".")[0] in ("world", "car", "controller")
            for value in dimension.values
            if isinstance(value, str | dict)
        ]
        first_runs = [self.build_run(index) for index in range(len(self.variants))]
        other_scenarios = (
            self.space.build_scenario_data({**first_runs[0].values, **values}) for values in file_overrides
        )
        return CampaignInputs(self.scenario.source, [*(run.data for run in first_runs), *other_scenarios])

    def _build_variants(
        self, controllers: Sequence[str], settings_grid: ParameterGrid
    ) -> list[ControllerVariant]:
        controller_key = next(
            (key for key in ("controller", "controller.use") if key in self.space.dimensions), None
        )
        if controller_key and controllers:
            raise self.space.build_vary_error(
                controller_key, "the controller is set both under `vary` and by --controller; use only one"
            )
        if settings_grid.size * max(len(controllers), 1) > MAX_VARIANTS:
            raise BadInput(
                f"{settings_grid.size:,} settings for each controller exceed the limit of "
                f"{MAX_VARIANTS:,} variants",
                self.scenario.name,
            )

        def build_variant(name: str) -> ControllerVariant:
            data = normalize_scenario_data(self.scenario.driven_by(name).source.data)
            return ControllerVariant(name, {"controller": data.get("controller")})

        base_variants = [build_variant(name) for name in dict.fromkeys(controllers)] or [
            ControllerVariant("" if controller_key else self.scenario.controller_spec.use, {})
        ]
        variants = {}
        for base_variant in base_variants:
            for setting in map(settings_grid.get_point, range(settings_grid.size)):
                labels = [f"{key.rpartition('.')[2]}={format_value(value)}" for key, value in setting.items()]
                name = " ".join([base_variant.name, *labels]).strip() or "all controllers"
                variants[name] = ControllerVariant(name, {**base_variant.values, **setting})
        return list(variants.values())
