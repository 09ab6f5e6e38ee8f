"""Shared training code. Importing this package does not import torch; most of its modules do."""

from importlib.util import find_spec
from pathlib import Path

from hal.errors import BadInput

INCLUDES_TRAINING_NOTE = "not a test score: training samples aren't left out"
NO_RECORD_NOTE = "not a verified test score: these weights have no record of their training samples"


def require_torch() -> None:
    """Raise BadInput with the installation command if torch or safetensors is missing."""
    missing = [name for name in ("torch", "safetensors") if find_spec(name) is None]
    if missing:
        raise BadInput(
            f"this command needs {' and '.join(missing)}: "
            "install sonarbench's train extra, with pip install 'sonarbench[train]'"
        )


def get_checkpoint_path(weights_path: Path) -> Path:
    return weights_path.parent / f"{weights_path.name}.checkpoint"


def list_training_outputs(weights_path: Path) -> list[Path]:
    """Return the files that training writes: the weights and, unless they are discarded, a checkpoint."""
    return (
        [weights_path] if weights_path.is_char_device() else [weights_path, get_checkpoint_path(weights_path)]
    )
