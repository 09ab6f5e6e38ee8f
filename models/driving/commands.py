"""The `python -m models` commands for recorded drives. Heavy modules are imported only when one runs."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from hal.errors import BadInput
from models.fusion.commands import DataArgument, DeviceOption, SeedOption, WeightsArgument
from models.training import list_training_outputs
from sonarbench_common.atomic_write import check_outputs


def train(
    data: DataArgument,
    out: Annotated[Path, Option()],
    model: str | None = None,
    epochs: int | None = None,
    seed: SeedOption = 0,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: DeviceOption = "auto",
) -> None:
    from models.driving.dataset import INDEX_FILENAME, find_data_files
    from models.driving.selection import select_drives
    from models.driving.weights import build_recipe, resolve_model_name, train_weights
    from sonarbench_common.progress import print_status

    model = resolve_model_name(model, out)
    if (
        out.exists()
        and out.with_name(INDEX_FILENAME).exists()
        and (out.name == INDEX_FILENAME or out.stem.isdecimal())
    ):
        raise BadInput("--out is a file of a data set, and writing it would destroy it", out)
    check_outputs(list_training_outputs(out), find_data_files(data))
    selection = select_drives(data)
    recipe = build_recipe(model, seed=seed, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate)
    tick_count = sum(len(drive.ticks) for drive in selection.drives)
    print_status(f"{model}: {tick_count:,} pings from {len(selection.drives):,} drives")
    train_weights(selection, model, recipe, out, device)
    print(f"wrote {out}")


def evaluate(
    weights: WeightsArgument,
    data: DataArgument,
    as_json: Annotated[bool, Option("--json")] = False,
    part: Literal["test", "train", "all"] = "test",
) -> None:
    from models.control.argate.weights import read_weights
    from models.driving.selection import select_drives
    from models.driving.weights import score_weights
    from models.training import INCLUDES_TRAINING_NOTE, NO_RECORD_NOTE
    from models.training.fingerprints import unpack_hashes

    if part == "train":
        raise BadInput("recorded drives have no train part; use --part all")
    argate_weights, trained_hashes, note = read_weights(weights), None, None
    if part == "all":
        note = INCLUDES_TRAINING_NOTE
    elif argate_weights.training_record is None:
        note = NO_RECORD_NOTE
    else:
        try:
            trained_hashes = unpack_hashes(argate_weights.training_record)
        except ValueError as error:
            raise BadInput(f"the training record is corrupt ({error})", weights) from None
    selection = select_drives(data, trained_hashes)
    if note == NO_RECORD_NOTE and argate_weights.training_metadata.get("drives") == selection.count_drives():
        message = (
            f"{weights} has no training record, and was trained on this many drives by these controllers"
        )
        raise BadInput(f"there is no test score: {message}; train it again, or use --part all", data)
    score, model = (
        score_weights(argate_weights, weights, selection),
        argate_weights.training_metadata.get("model"),
    )
    if as_json:
        print(json.dumps({"model": model, **score._asdict()} | ({"note": note} if note else {})))
    else:
        print(f"{model}: {score}" + (f" ({note})" if note else ""))
