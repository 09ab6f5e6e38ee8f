"""Inference with frozen experts, and a cache of their outputs for the second training stage."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from models.segmentation.data.conditions import get_applicable_kinds
from models.segmentation.data.dataset import Frames
from models.segmentation.data.disturbances import apply_disturbance
from models.segmentation.networks.expert import OUTPUT_STRIDE, make_input_tensor
from models.segmentation.networks.loss import compute_class_fractions
from models.segmentation.networks.mixtures import ExpertOutputs
from models.training.runtime import derive_seed, use_mixed_precision
from sonarbench_common.progress import show_progress

INFERENCE_BATCH_SIZE = 5
VARIANT_COUNT = 5  # of each image and of its mirror image: one clean, and the rest disturbed
CLEAN_FRACTION = 1 / 3
EXTRA_DISTURBANCE_PROBABILITY = 0.1  # for each other modality, given that one is disturbed
MAX_FRAMES = 400
MAX_CACHE_BYTES = 2_000_000_000


class ExpertProtocol(Protocol):
    """The interface that the second stage requires; see `Expert.compute_outputs`."""

    def compute_outputs(self, images: Tensor) -> tuple[Tensor, Tensor]: ...


def run_expert(expert: ExpertProtocol, images: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    with torch.no_grad(), use_mixed_precision(device):
        outputs = [
            expert.compute_outputs(make_input_tensor(images[start : start + INFERENCE_BATCH_SIZE], device))
            for start in range(0, len(images), INFERENCE_BATCH_SIZE)
        ]
    scores, summaries = zip(*outputs, strict=True)
    return torch.cat(scores).contiguous(memory_format=torch.channels_last), torch.cat(summaries)


def run_experts(
    experts: Sequence[ExpertProtocol], images: Sequence[np.ndarray], device: torch.device
) -> ExpertOutputs:
    scores, summaries = zip(
        *(run_expert(*pair, device) for pair in zip(experts, images, strict=True)), strict=True
    )
    return ExpertOutputs(list(scores), list(summaries))


class SampleIndices(NamedTuple):
    view_indexes: np.ndarray  # twice the frame's index, plus one if mirrored
    variant_indexes: np.ndarray  # for each modality and view; 0 is clean


class MixtureExamples:
    """The second stage's training examples. Every fusion method samples from the same set."""

    def __init__(
        self, frames: Frames, experts: Sequence[ExpertProtocol], seed: int, device: torch.device
    ) -> None:
        self.class_count = len(frames.task.classes.names)
        width, height = frames.task.size
        frame_bytes = (
            2 * self.class_count * width * height // OUTPUT_STRIDE**2 * 2 * (VARIANT_COUNT * len(experts) + 2)
        )
        frame_count = min(len(frames), MAX_FRAMES, max(1, MAX_CACHE_BYTES // frame_bytes))
        self.frames = frames.select_subset(np.linspace(0, len(frames) - 1, frame_count).astype(int).tolist())
        self.experts, self.seed, self.device = experts, seed, device
        self.class_fractions = torch.cat(
            [
                compute_class_fractions(np.stack([label, label[:, ::-1]]), self.class_count)
                for label in self.frames.build_label_array()
            ]
        )

    def sample_indices(self, count: int, rng: np.random.Generator) -> SampleIndices:
        disturbed = rng.random((len(self.experts), count)) < EXTRA_DISTURBANCE_PROBABILITY
        disturbed[rng.integers(len(self.experts), size=count), np.arange(count)] = True
        disturbed &= rng.random(count) >= CLEAN_FRACTION
        view_indexes = rng.integers(len(self.class_fractions), size=count)
        return SampleIndices(view_indexes, disturbed * rng.integers(1, VARIANT_COUNT, disturbed.shape))

    def build_image(self, modality_index: int, view_index: int, variant_index: int) -> np.ndarray:
        image = self.frames.images[modality_index][view_index // 2, :, :: -1 if view_index % 2 else 1]
        if variant_index == 0:
            return image
        kinds = get_applicable_kinds(self.frames.task.modalities[modality_index].name)
        disturbance_index = int(view_index * (VARIANT_COUNT - 1) + variant_index)
        return apply_disturbance(
            image,
            kinds[disturbance_index % len(kinds)],
            derive_seed(self.seed, "training", modality_index, disturbance_index),
        )

    def get_expert_outputs(self, indices: SampleIndices) -> ExpertOutputs:
        images = [
            np.stack(
                [
                    self.build_image(modality, *pair)
                    for pair in zip(indices.view_indexes, variant_indexes, strict=True)
                ]
            )
            for modality, variant_indexes in enumerate(indices.variant_indexes)
        ]
        return run_experts(self.experts, images, self.device)


class CachedMixtureExamples(MixtureExamples):
    """The same examples, with each expert run once on each image."""

    def __init__(
        self, frames: Frames, experts: Sequence[ExpertProtocol], seed: int, device: torch.device
    ) -> None:
        super().__init__(frames, experts, seed, device)
        view_count, modality_count = len(self.class_fractions), len(experts)
        self._score_cache: list[Tensor] = []
        self._summary_cache: list[Tensor] = []
        with show_progress("running the experts", view_count, "images") as update:
            for view_index in range(view_count):
                indices = SampleIndices(
                    np.full(VARIANT_COUNT, view_index), np.tile(np.arange(VARIANT_COUNT), (modality_count, 1))
                )
                scores, summaries = super().get_expert_outputs(indices)
                if view_index == 0:
                    self._score_cache = [
                        torch.empty(view_count, *_move_channels_last(output).shape, dtype=torch.half)
                        for output in scores
                    ]
                    self._summary_cache = [torch.empty(view_count, *output.shape) for output in summaries]
                for modality_index in range(modality_count):
                    self._score_cache[modality_index][view_index] = _move_channels_last(
                        scores[modality_index]
                    )
                    self._summary_cache[modality_index][view_index] = summaries[modality_index]
                update(view_index + 1, "")

    def get_expert_outputs(self, indices: SampleIndices) -> ExpertOutputs:
        def read_caches(caches: list[Tensor]) -> list[Tensor]:
            pairs = zip(caches, indices.variant_indexes, strict=True)
            return [
                cache[indices.view_indexes, variant_indexes].to(self.device).float()
                for cache, variant_indexes in pairs
            ]

        return ExpertOutputs(
            [scores.permute(0, 3, 1, 2) for scores in read_caches(self._score_cache)],
            read_caches(self._summary_cache),
        )


def _move_channels_last(scores: Tensor) -> Tensor:
    return scores.permute(0, 2, 3, 1)
