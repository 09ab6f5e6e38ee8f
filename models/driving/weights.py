"""Trains or scores argate's weights of either format, on a selection of drives."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from hal.errors import BadInput, format_unknown_name
from models.control.argate.format1.network import QuantizedNetwork
from models.control.argate.network import AgreementNetwork
from models.control.argate.weights import ArgateWeights, Format1Description
from models.driving import training
from models.driving.format1 import training as format1_training
from models.driving.format1.samples import build_examples
from models.driving.format1.scoring import score_examples
from models.driving.samples import build_sequence
from models.driving.scoring import DrivingScore, score_network
from models.driving.selection import DriveSelection
from models.fusion.fit import Recipe
from models.training import get_checkpoint_path
from models.training.checkpoint import Checkpoint
from models.training.fingerprints import pack_hashes
from models.training.runtime import select_device
from models.training.weights import read_header
from sonarbench_common.atomic_write import write_atomically

DEFAULT_MODEL = "agreement"
MODELS = (DEFAULT_MODEL, *format1_training.GATE_BY_MODEL)


def resolve_model_name(name: str | None, output_path: Path) -> str:
    """Without a `name`, return the model of an interrupted run for `output_path`, or the default."""
    if name is None:
        checkpoint_path = get_checkpoint_path(output_path)
        run_identity = read_header(checkpoint_path).config.get("run") if checkpoint_path.exists() else None
        name = run_identity.get("model") if isinstance(run_identity, dict) else None
        return name if name in MODELS else DEFAULT_MODEL
    name = DEFAULT_MODEL if name.lower() == "argate" else name.lower()
    if name not in MODELS:
        raise BadInput(f"for recorded drives: {format_unknown_name('model', name, MODELS)}")
    return name


def build_recipe(model: str, **overrides: float | None) -> Recipe:
    """Return the default recipe of `model`, with the `overrides` that aren't None."""
    recipe = training.DEFAULT_RECIPE if model == DEFAULT_MODEL else format1_training.DEFAULT_RECIPE
    return replace(recipe, **{key: value for key, value in overrides.items() if value is not None})  # type: ignore[arg-type]


def train_weights(
    selection: DriveSelection, model: str, recipe: Recipe, output_path: Path, device: str
) -> None:
    """Train `model` and write `output_path`. An interrupted call resumes from an adjacent checkpoint."""

    def create_checkpoint(data_arrays: Iterable[np.ndarray]) -> Checkpoint:
        digest = hashlib.sha256()
        for values in data_arrays:
            digest.update(values.tobytes())
        run_identity = {"model": model, "data": digest.hexdigest()[:16], "recipe": asdict(recipe)}
        return Checkpoint.from_weights_path(output_path, run_identity)

    torch_device, format1 = select_device(device), None
    if model == DEFAULT_MODEL:
        # The inputs depend on fsm's odometry, which may change, so the checkpoint identifies the drives.
        checkpoint = create_checkpoint(drive.ticks for drive in selection.drives)
        arrays = training.train_arrays(
            [*map(build_sequence, selection.drives)], recipe, torch_device, checkpoint
        )
    else:
        examples = build_examples(selection)
        checkpoint = create_checkpoint(examples[:3])
        arrays = format1_training.train_arrays(examples, model, recipe, torch_device, checkpoint)
        format1 = Format1Description(format1_training.GATE_BY_MODEL[model], examples.car_range)
    metadata = {
        "model": model,
        "epochs": recipe.epochs,
        "seed": recipe.seed,
        "drives": selection.count_drives(),
    }
    with write_atomically(output_path) as temporary_path, temporary_path.open("wb") as file:
        ArgateWeights(arrays, metadata, pack_hashes(selection.hashes), format1).write(file)
    checkpoint.delete_file()


def score_weights(weights: ArgateWeights, weights_path: Path, selection: DriveSelection) -> DrivingScore:
    """Raise BadInput if `weights` are of format 1, and for another car than a drive's."""
    if not weights.format1:
        return score_network(AgreementNetwork(weights.dequantize_arrays()), selection.drives)
    gate, car_range = weights.format1
    examples = build_examples(selection)
    for drive in selection.drives:
        if mismatch := car_range.describe_mismatch(drive.setup.car):
            raise BadInput(f"the weights in {weights_path} were trained on {mismatch}", selection.directory)
    return score_examples(QuantizedNetwork(weights.dequantize_arrays(), gate), examples)
