"""Running one case in the current process."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from hal.errors import BadInput
from sim.campaign.file_access import FileAccess, record_file_access
from sim.campaign.inputs import find_simulator_files
from sim.scenario import Scenario
from sim.scenario.scenario_data import ScenarioData
from sim.world.layout import InvalidStartError, load_scenario_map
from sonarbench_common.yaml import Document

Value = TypeVar("Value")
ScenarioFunction = Callable[[Scenario], Value]


class InvalidCase(NamedTuple):
    """A case that can't run: its values are incompatible, or the car's start pose is invalid."""

    message: str


def run_case(function: ScenarioFunction[Value], data: ScenarioData, source: Document) -> Value | InvalidCase:
    """Return `function(scenario)` for `data`. `source` has the scenario's path and line numbers."""
    try:
        scenario = Scenario.from_dict(data, source.file)
    except BadInput as error:
        return InvalidCase(error.message)
    scenario.source.line_numbers = source.line_numbers
    load_scenario_map(scenario)  # cached for later cases; a controller's subprocess would discard its cache
    try:
        return function(scenario)
    except InvalidStartError as error:
        return InvalidCase(error.message)


def run_case_with_file_access(
    function: ScenarioFunction[Value], data: ScenarioData, source: Document
) -> tuple[Value | InvalidCase, FileAccess]:
    """Return the result of `run_case`, and the files that a custom controller opened."""
    return record_file_access(lambda: run_case(function, data, source), find_simulator_files())
