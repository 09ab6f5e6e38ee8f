"""The second stage, with fake experts: correct on clean images, and confidently wrong on dead ones."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from models.segmentation.data.classes import IGNORED_LABEL, Classes
from models.segmentation.data.conditions import Condition
from models.segmentation.data.dataset import Frames, SegmentationTask
from models.segmentation.data.images import Modality
from models.segmentation.evaluation import evaluate_methods
from models.segmentation.metrics import compute_confusion_matrix, compute_metrics
from models.segmentation.mixture_training import train_mixture
from models.segmentation.networks.expert_outputs import CachedMixtureExamples, MixtureExamples
from models.segmentation.networks.mixtures import Average
from models.segmentation.settings import MixtureSettings

CPU = torch.device("cpu")
MODALITY_NAMES = ("first", "second", "third")


class FakeThresholdExpert:
    image_count = 0

    def compute_outputs(self, images):
        self.image_count += len(images)
        brightness = functional.avg_pool2d(images[:, :1].float(), 4)
        summary = torch.stack([brightness.mean((1, 2, 3)), brightness.std((1, 2, 3))], 1)
        return torch.cat([-4 * brightness, 4 * brightness], 1).log_softmax(1), summary


def make_block_frames(seed, frame_count=12):
    masks = (
        np.random.default_rng(seed)
        .integers(2, size=(frame_count, 4, 4), dtype=np.uint8)
        .repeat(8, 1)
        .repeat(8, 2)
    )
    task = SegmentationTask(
        tuple(Modality(name, 1) for name in MODALITY_NAMES), Classes.from_names(["dark", "light"]), (32, 32)
    )
    return Frames(
        task,
        [f"{seed}-{index}" for index in range(frame_count)],
        [masks[..., None] * 80 + 84] * 3,
        list(masks),
    )


@pytest.mark.parametrize("method", ["CMoDE", "CMoDE per class"])
def test_gate_reduces_weight_of_dead_expert(method):
    experts = [FakeThresholdExpert() for _ in MODALITY_NAMES]
    cmode = train_mixture(
        method, CachedMixtureExamples(make_block_frames(0), experts, 0, CPU), MixtureSettings(steps=150), 0
    )
    conditions = [None, *(Condition(name, "dead") for name in MODALITY_NAMES)]
    evaluation = evaluate_methods(
        {"CMoDE": cmode, "average": Average()}, experts, make_block_frames(1), conditions, 0, CPU
    )
    gate_weights = evaluation.gate_weights["CMoDE"].mean(1)
    assert gate_weights.sum(1) == pytest.approx(1)
    assert (np.diagonal(gate_weights[1:]) < np.minimum(gate_weights[0], 0.2)).all()
    assert compute_metrics(evaluation.confusion_matrices["CMoDE"][1:].sum((0, 1))).iou > 90


def test_cached_examples_match_uncached_without_rerunning_experts():
    experts, frames = [FakeThresholdExpert() for _ in MODALITY_NAMES], make_block_frames(0, 4)
    cached = CachedMixtureExamples(frames, experts, 0, CPU)
    initial_image_count, indices = experts[0].image_count, cached.sample_indices(32, np.random.default_rng(0))
    cached_outputs = cached.get_expert_outputs(indices)
    assert experts[0].image_count == initial_image_count
    torch.testing.assert_close(
        cached_outputs,
        MixtureExamples(frames, experts, 0, CPU).get_expert_outputs(indices),
        atol=0.01,
        rtol=0.002,
    )


def test_metrics_match_reference_values():
    true_labels, predicted_labels = (
        np.array([0, 0, 0, 0, 1, 1, IGNORED_LABEL]),
        np.array([0, 0, 0, 1, 1, 2, 0]),
    )
    expected = (75 + 100 / 3) / 2, 400 / 6, (0 + 25) / 2, (25 + 50) / 2
    assert compute_metrics(compute_confusion_matrix(true_labels, predicted_labels, 3)) == pytest.approx(
        expected
    )
