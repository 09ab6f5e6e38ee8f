"""Commands that help with writing scenarios."""

import json
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument

from hal.errors import BadInput


def print_schema() -> None:
    """Print the scenario format as JSON Schema, for editors."""
    from sim.scenario import Scenario

    text = json.dumps(Scenario.model_json_schema(), indent=2)
    # pydantic emits "ge" and "le" instead of the JSON Schema keywords for a field that has a validator.
    print(text.replace('"ge":', '"minimum":').replace('"le":', '"maximum":'))


def copy_examples(
    directory: Annotated[Path, Argument(help="A new or empty directory")] = Path("scenarios"),
) -> None:
    """Copy the example scenarios out of the package."""
    from sim.scenario import EXAMPLES_DIRECTORY

    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise BadInput("the destination must be a new or empty directory", directory)
    shutil.copytree(
        EXAMPLES_DIRECTORY, directory, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    print(f"Copied the examples to {directory}. Try: sonarbench-sim run {directory / 'wall.yaml'}")
