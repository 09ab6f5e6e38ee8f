"""The `python -m models` commands for the camera's perception. Heavy modules are imported when one runs."""

import json
from pathlib import Path

from hal.errors import BadInput
from sonarbench_common.atomic_write import check_outputs, write_atomically


def train(
    data: Path,
    model: str,
    out: Path,
    epochs: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    modalities: str = "",
) -> None:
    from models.control.perception.features import CHANNEL_COUNTS
    from models.fusion.options import parse_name_list
    from models.perception.dataset import FloorFrames
    from models.perception.training import TrainingSettings, train_weights
    from models.segmentation.data.dataset import split_training_files
    from models.segmentation.data.dataset_formats import find_layout

    layout = find_layout(data, parse_name_list(modalities))
    if unsupported_names := [name for name in layout.modalities if name not in CHANNEL_COUNTS]:
        message = f"perception has experts for rgb and depth, not {', '.join(unsupported_names)}"
        raise BadInput(f"{message}; select them with --modalities", data)
    check_outputs([out], layout.find_files())
    defaults = TrainingSettings()
    settings = TrainingSettings(
        epochs or defaults.epochs,
        batch_size or defaults.batch_size,
        learning_rate or defaults.learning_rate,
        seed,
    )
    # Nothing is selected on validation frames, so only a split that the data set names is held out.
    files = layout.splits.get("train") if "test" in layout.splits else None
    frames = FloorFrames(layout, files or split_training_files(layout)[0], layout.modalities)
    weights = train_weights(frames, settings)
    with write_atomically(out) as temporary_path, temporary_path.open("wb") as file:
        weights.write(file)
    print(f"wrote {out}")


def evaluate(weights: Path, data: Path, as_json: bool = False) -> None:
    from models.control.perception.weights import read_perception_weights
    from models.perception.evaluation import score_conditions

    frame_count, rows = score_conditions(read_perception_weights(weights), data)
    if as_json:
        print(json.dumps({"model": "perception", "frames": frame_count, "conditions": rows}))
        return
    print(
        f"{frame_count:,} frames: the obstacles' IoU, and the frames in which the gate trusts an image, in %"
    )
    print(" " * 20 + "".join(f"{name:>15}" for name in rows["clean"]))
    for condition, scores in rows.items():
        print(f"{condition:20}" + "".join(f"{score:15.1f}" for score in scores.values()))
