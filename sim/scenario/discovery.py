"""Finding the scenarios in a directory."""

from contextlib import suppress
from pathlib import Path

from hal.car_parser import is_car_description
from hal.errors import BadInput
from sim.scenario.scenario import Scenario
from sonarbench_common.discovery import find_files
from sonarbench_common.yaml import read_yaml

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "scenarios"


def find_scenarios(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the YAML files below it that are neither maps nor car files.

    Dangling links and unreadable directories are included, so that loading them reports the error.
    """
    if not path.is_dir():
        return [path]
    scenario_paths = [file for file in find_files(path, (".yaml", ".yml")) if not is_map_or_car(file)]
    if not scenario_paths:
        raise BadInput("there is no scenario (.yaml) in this directory", path)
    return scenario_paths


def is_map_or_car(file: Path) -> bool:
    # A file that can't be read counts as a scenario, so that loading it reports the error.
    with suppress(BadInput):
        if isinstance(data := read_yaml(file).data, dict):
            keys = {key.strip().lower() for key in data} - {"format"}
            is_map = {"image", "resolution"} <= keys and not keys & Scenario.model_fields.keys()
            return is_map or is_car_description(data)
    return False
