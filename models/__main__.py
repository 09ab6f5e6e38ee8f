"""`python -m models`, also installed as `sonarbench-models`."""

from pathlib import Path
from types import ModuleType
from typing import Any

import typer

from models.driving import commands as driving
from models.fusion import commands as fusion
from models.perception import commands as perception
from models.segmentation import commands as segmentation
from models.shared_commands import build_shared_command
from sonarbench_common.command_group import CommandGroup
from sonarbench_common.exit_status import run_command

# A family's key is the name in its weights files. Its module defines the shared commands it supports.
FAMILY_MODULES: dict[str, ModuleType] = {
    "fusion": fusion,
    "segmentation": segmentation,
    "driving": driving,
    "perception": perception,
}
FAMILY_BY_MODEL = {
    "cmode": "segmentation",
    "perception": "perception",
}  # any other model is in the fusion family

app = typer.Typer(
    help="Train and evaluate sensor fusion networks.",
    cls=CommandGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _select_family_by_model(arguments: dict[str, Any]) -> str:
    from models.driving.dataset import find_index_files

    if isinstance(arguments["data"], Path) and find_index_files(arguments["data"]):
        return "driving"
    return FAMILY_BY_MODEL.get(arguments["model"].lower(), "fusion")


def _select_family_by_weights(arguments: dict[str, Any]) -> str:
    from models.control.argate.weights import is_argate_weights_file
    from models.control.perception.weights import is_perception_weights_file
    from models.training.weights import read_header

    if is_argate_weights_file(arguments["weights"]):
        return "driving"
    if is_perception_weights_file(arguments["weights"]):
        return "perception"
    return read_header(arguments["weights"]).family


for name, select_family, help_text in (
    (
        "train",
        _select_family_by_model,
        "Train a model. After an interruption, the same command resumes from its checkpoint.",
    ),
    (
        "evaluate",
        _select_family_by_weights,
        "Score weights on test data, optionally with injected sensor failures.",
    ),
    ("predict", _select_family_by_weights, "Write each example's prediction and fusion weights."),
    (
        "reproduce",
        _select_family_by_model,
        "Reproduce a paper's tables. An interrupted run can be resumed.",
    ),
):
    commands_by_family = {
        family: getattr(module, name) for family, module in FAMILY_MODULES.items() if hasattr(module, name)
    }
    app.command(name, help=help_text)(build_shared_command(commands_by_family, select_family))
app.command()(segmentation.segment)


def main() -> None:
    run_command(app)


if __name__ == "__main__":
    main()
