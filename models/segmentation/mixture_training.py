"""The second stage: the experts stay frozen while a fusion method learns from disturbed frames."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch

from models.segmentation.networks.expert_outputs import ExpertOutputs, MixtureExamples
from models.segmentation.networks.loss import compute_learning_rate_factor, compute_segmentation_loss
from models.segmentation.networks.mixtures import Cmode, LateFusion
from models.segmentation.settings import MixtureSettings
from models.training.loop import train_network
from models.training.runtime import derive_seed, seed_torch, use_mixed_precision

MixtureMethod = Literal["late fusion", "CMoDE", "CMoDE per class"]


def train_mixture(
    method: MixtureMethod, examples: MixtureExamples, settings: MixtureSettings, seed: int
) -> Cmode | LateFusion:
    """Train the fusion `method`. For one `seed`, every method gets the same sequence of examples."""
    seed_torch(seed, "mixture")
    rng = np.random.default_rng(derive_seed(seed, "examples"))
    summaries = examples.get_expert_outputs(examples.sample_indices(1, rng)).summaries
    expert_count, feature_count = len(summaries), sum(summary.shape[1] for summary in summaries)
    mixture = (
        LateFusion(expert_count, examples.class_count)
        if method == "late fusion"
        else Cmode(expert_count, examples.class_count, feature_count, per_class=method == "CMoDE per class")
    ).to(examples.device)

    def generate_batches(_epoch: int) -> Iterator[tuple[ExpertOutputs, torch.Tensor]]:
        for _ in range(settings.steps):
            indices = examples.sample_indices(settings.batch_size, rng)
            yield examples.get_expert_outputs(indices), examples.class_fractions[indices.view_indexes]

    def compute_loss(expert_outputs: ExpertOutputs, class_fractions: torch.Tensor) -> torch.Tensor:
        with use_mixed_precision(examples.device):
            scores = mixture(expert_outputs)
        return compute_segmentation_loss(scores, class_fractions.to(examples.device))

    train_network(
        mixture,
        torch.optim.AdamW(mixture.parameters(), fused=True),
        title=method,
        epoch_count=1,
        steps_per_epoch=settings.steps,
        generate_batches=generate_batches,
        compute_loss=compute_loss,
        get_learning_rates=lambda _, step: [
            settings.learning_rate * compute_learning_rate_factor(step, settings.steps)
        ],
    )
    return mixture.requires_grad_(False)
