"""Evaluation of several fusion methods on the same clean and disturbed frames."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import nn

from models.segmentation.data.conditions import Condition
from models.segmentation.data.dataset import RUN_LENGTH, Frames
from models.segmentation.data.disturbances import apply_disturbance
from models.segmentation.metrics import compute_confusion_matrix
from models.segmentation.networks.expert_outputs import (
    INFERENCE_BATCH_SIZE,
    ExpertProtocol,
    run_expert,
    run_experts,
)
from models.segmentation.networks.mixtures import Cmode, ExpertOutputs
from models.segmentation.segmenter import convert_scores_to_labels
from models.training.runtime import derive_seed
from sonarbench_common.progress import show_progress

MAX_FRAME_RUNS = 50
MethodKey = TypeVar("MethodKey", bound=Hashable)


@dataclass
class EvaluationResult(Generic[MethodKey]):
    conditions: list[Condition | None]  # None is clean
    # Axes: conditions, runs of adjacent frames, true class, predicted class.
    confusion_matrices: dict[MethodKey, np.ndarray]
    gate_weights: dict[MethodKey, np.ndarray]  # conditions, frames, experts


def disturb_frame(frames: Frames, index: int, condition: Condition, seed: int) -> np.ndarray:
    """Return the disturbed image. Its seed depends on the frame's name, not on the other frames."""
    image = frames.images[frames.task.modality_names.index(condition.modality)][index]
    return apply_disturbance(
        image, condition.kind, derive_seed(seed, "test", frames.names[index], *condition)
    )


@torch.no_grad()
def evaluate_methods(
    methods: Mapping[MethodKey, nn.Module],
    experts: Sequence[ExpertProtocol],
    frames: Frames,
    conditions: Sequence[Condition | None],
    seed: int,
    device: torch.device,
) -> EvaluationResult[MethodKey]:
    class_count = len(frames.task.classes.names)
    runs = np.array_split(np.arange(len(frames)), min(-(-len(frames) // RUN_LENGTH), MAX_FRAME_RUNS))
    gated_methods = {name: method for name, method in methods.items() if isinstance(method, Cmode)}
    result = EvaluationResult(
        list(conditions),
        {
            name: np.zeros((len(conditions), len(runs), class_count, class_count), np.int64)
            for name in methods
        },
        {name: np.zeros((len(conditions), len(frames), len(experts))) for name in gated_methods},
    )
    with show_progress("scoring", len(frames), "frames") as update:
        for run_index, frame_indexes in enumerate(runs):
            for batch in np.array_split(frame_indexes, -(-len(frame_indexes) // INFERENCE_BATCH_SIZE)):
                for condition_index, expert_outputs in enumerate(
                    _generate_expert_outputs(experts, frames, batch, conditions, seed, device)
                ):
                    for name, cmode in gated_methods.items():
                        result.gate_weights[name][condition_index, batch] = (
                            cmode.compute_gate_weights(expert_outputs).mean(2).cpu().numpy()
                        )
                    for name, method in methods.items():
                        for index, scores in zip(batch, method(expert_outputs), strict=True):
                            mask = frames.masks[index]
                            result.confusion_matrices[name][condition_index, run_index] += (
                                compute_confusion_matrix(
                                    mask, convert_scores_to_labels(scores, mask.shape), class_count
                                )
                            )
                update(int(batch[-1]) + 1, "")
    return result


def _generate_expert_outputs(
    experts: Sequence[ExpertProtocol],
    frames: Frames,
    frame_indexes: np.ndarray,
    conditions: Sequence[Condition | None],
    seed: int,
    device: torch.device,
) -> Iterator[ExpertOutputs]:
    """Yield the expert outputs for each condition. Only the disturbed modality's expert is rerun."""
    clean = run_experts(experts, [images[frame_indexes] for images in frames.images], device)
    for condition in conditions:
        scores, summaries = list(clean.scores), list(clean.summaries)
        if condition:
            modality_index = frames.task.modality_names.index(condition.modality)
            images = np.stack([disturb_frame(frames, index, condition, seed) for index in frame_indexes])
            scores[modality_index], summaries[modality_index] = run_expert(
                experts[modality_index], images, device
            )
        yield ExpertOutputs(scores, summaries)
