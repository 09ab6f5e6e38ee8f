"""`models evaluate` for segmentation weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from models.segmentation.data.conditions import select_conditions
from models.segmentation.data.dataset import Frames, load_frames, select_evaluation_files
from models.segmentation.data.dataset_formats import find_layout
from models.segmentation.evaluation import evaluate_methods
from models.segmentation.metrics import compute_class_iou, compute_metrics
from models.segmentation.networks.mixtures import build_untrained_baselines
from models.segmentation.segmenter import Segmenter
from models.segmentation.tables import METRIC_TITLES, format_markdown_table


def evaluate_weights(
    weights_path: Path,
    data_directory: Path,
    disturbance: str = "",
    modality: str = "",
    use_validation: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> dict[str, Any]:
    """Return the metrics, in per cent, of CMoDE, of each expert and of the experts' average."""
    segmenter = Segmenter.load(weights_path, device)
    modality_names = segmenter.task.modality_names
    conditions = (
        select_conditions(modality_names, disturbance or "all", modality) if disturbance or modality else []
    )
    frames = _load_evaluation_frames(segmenter, data_directory, use_validation)
    methods = build_untrained_baselines(modality_names) | {"CMoDE": segmenter.cmode}
    evaluation = evaluate_methods(
        methods, segmenter.experts, frames, conditions or [None], seed, segmenter.device
    )
    confusion_matrices = {name: matrix.sum((0, 1)) for name, matrix in evaluation.confusion_matrices.items()}
    cmode_matrix = confusion_matrices.pop("CMoDE")
    by_class = zip(segmenter.task.classes.names, compute_class_iou(cmode_matrix).tolist(), strict=True)
    return {
        "model": "cmode",
        "frames": len(frames),
        "disturbances": [condition._asdict() for condition in conditions],
        **compute_metrics(cmode_matrix)._asdict(),
        "class_iou": {name: None if np.isnan(iou) else iou for name, iou in by_class},
        "gate": dict(
            zip(modality_names, evaluation.gate_weights["CMoDE"].mean((0, 1)).tolist(), strict=True)
        ),
        "baselines": {name: compute_metrics(matrix)._asdict() for name, matrix in confusion_matrices.items()},
    }


def print_evaluation(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    disturbances = ", ".join(f"{entry['modality']} {entry['kind']}" for entry in result["disturbances"])
    methods = result["baselines"] | {"CMoDE": result}
    rows = [[name, *(f"{metrics[key]:.2f}" for key in METRIC_TITLES)] for name, metrics in methods.items()]
    by_class = (
        f"{name} {'absent' if iou is None else f'{iou:.1f}'}" for name, iou in result["class_iou"].items()
    )
    print(f"{result['frames']} frames, {disturbances or 'clean'}; in per cent\n")
    print(format_markdown_table(["approach", *METRIC_TITLES.values()], rows))
    print("IoU by class:", ", ".join(by_class))
    print("mean gate weights:", ", ".join(f"{name} {weight:.2f}" for name, weight in result["gate"].items()))


def _load_evaluation_frames(segmenter: Segmenter, data_directory: Path, use_validation: bool) -> Frames:
    task = segmenter.task
    layout = find_layout(data_directory, task.modality_names)
    if layout.classes:
        task = task.adapt_to_mask_values(layout.classes, data_directory)
    is_unsplit = "all" in layout.splits and not use_validation
    frames = load_frames(
        layout.splits["all"] if is_unsplit else select_evaluation_files(layout, use_validation), task
    )
    return segmenter.training_record.select_test_frames(frames)
