"""The body of a scenario file's test."""

from pathlib import Path
from typing import Protocol

import pytest

from firmware import pins
from hal.errors import BadInput, BenchError
from sim.evaluation.result import Result
from sim.scenario import EXAMPLES_DIRECTORY, load


class ScenarioRunner(Protocol):
    def run(self, scenario: Path) -> Result: ...


def run_scenario_test(runner: ScenarioRunner, scenario_path: Path) -> None:
    is_real_bench = getattr(runner, "kind", None) == "real"
    is_example = scenario_path.resolve().is_relative_to(EXAMPLES_DIRECTORY.resolve())
    if is_real_bench and is_example and len(load(scenario_path).car.model.sonars) > len(pins.JUMPERS):
        pytest.skip("this example has six sonars, and a real bench plays at most five")
    try:
        result = runner.run(scenario_path)
    except (BadInput, BenchError) as error:
        raise pytest.fail.Exception(f"not evaluated: {error}", pytrace=False) from None
    print(f"seed {result.seed}, {result.controller}, {result.board} board, digest {result.digest}")
    if not result.passed:
        messages = (f"{check.name}: {check.message}" for check in result.failures)
        pytest.fail("\n".join([*messages, result.traceback]).strip(), pytrace=False)
