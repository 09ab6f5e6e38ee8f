"""Batches and recipes for training any network that takes a list of sensors' readings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from models.fusion.augment import Augmentation
from models.fusion.dataset import Batch
from models.fusion.failures import NO_FAILURES, Failures
from models.fusion.losses import Objective
from models.fusion.network import run_network
from models.training.checkpoint import Checkpoint
from models.training.loop import train_network
from models.training.runtime import (
    derive_seed,
    seed_torch,
    use_mixed_precision,
    use_onednn_matmul,
)


@dataclass(frozen=True)
class Recipe:
    """Training hyperparameters. The defaults are the thesis's for HAR.

    Attributes:
        epochs: The number of passes over the training examples.
        batch_size: The maximum number of examples in a batch.
        learning_rate: AdamW's learning rate, which `anneal` scales.
        weight_decay: AdamW's weight decay.
        anneal: Whether the learning rate has a warm-up and a cosine decay to zero.
        failures: The sensor failures to inject.
        augmentation: If not None, it is applied and `failures` is resampled in each epoch.
        bfloat16: Whether to use mixed precision where the hardware supports it.
        seed: Determines the shuffling, augmentation and failures.
    """

    epochs: int = 200
    batch_size: int = 16
    learning_rate: float = 0.001
    weight_decay: float = 0.0
    anneal: bool = False
    failures: Failures = NO_FAILURES
    augmentation: Augmentation | None = None
    bfloat16: bool = False
    seed: int = 0

    def get_learning_rates(self, step_count: int, epoch: int, step: int) -> list[float]:
        """Return the one parameter group's rate at `step` of `epoch`, which has `step_count` steps."""
        if not self.anneal:
            return [self.learning_rate]
        progress = (epoch + step / step_count) / self.epochs
        return [self.learning_rate * min(1, 0.05 + progress * 10) * (1 + math.cos(math.pi * progress)) / 2]

    def optimize_network(self, network: nn.Module, step_count: int, **loop_arguments: Any) -> None:
        """Call `train_network` with this optimizer and schedule, and `step_count` steps in each epoch."""
        train_network(
            network,
            torch.optim.AdamW(network.parameters(), weight_decay=self.weight_decay, fused=True),
            epoch_count=self.epochs,
            steps_per_epoch=step_count,
            get_learning_rates=partial(self.get_learning_rates, step_count),
            **loop_arguments,
        )


def fit_network(
    network: nn.Module,
    objective: Objective,
    training_batch: Batch,
    recipe: Recipe,
    device: torch.device | str = "cpu",
    checkpoint: Checkpoint | None = None,
    after_epoch: Callable[[int, float], None] | None = None,
) -> None:
    """Train `network` in place. `after_epoch` receives the completed epoch count and the mean loss."""
    device = torch.device(device)
    network.to(device)
    if recipe.augmentation is None:
        training_batch = recipe.failures.corrupt_batch(training_batch, derive_seed(recipe.seed, "failures"))
        training_batch = training_batch.to(device)
    # Batches have near-equal sizes of at least 2, which batch normalization requires.
    step_count = min(math.ceil(len(training_batch) / recipe.batch_size), max(1, len(training_batch) // 2))

    def generate_batches(epoch: int) -> Iterator[Sequence[Tensor]]:
        seed_torch(recipe.seed, "epoch", epoch)
        shuffled = training_batch[torch.randperm(len(training_batch))]
        if recipe.augmentation is not None:
            failure_seed = derive_seed(recipe.seed, "failures", epoch)
            shuffled = recipe.failures.corrupt_batch(recipe.augmentation(shuffled), failure_seed)
        shuffled = shuffled.to(device)
        return split_into_batches([shuffled.target, shuffled.failure_mask, *shuffled.sensors], step_count)

    def compute_loss(target: Tensor, failure_mask: Tensor, *sensors: Tensor) -> Tensor:
        with use_mixed_precision(device, recipe.bfloat16):
            output = run_network(network, list(sensors))
        return objective(output, target, failure_mask)

    with use_onednn_matmul():
        recipe.optimize_network(
            network,
            step_count,
            title="training",
            generate_batches=generate_batches,
            compute_loss=compute_loss,
            checkpoint=checkpoint,
            after_epoch=after_epoch,
        )


def split_into_batches(tensors: Sequence[Tensor], batch_count: int) -> Iterator[Sequence[Tensor]]:
    """Yield `batch_count` consecutive slices of `tensors`, whose sizes differ by at most 1."""
    boundaries = (index * len(tensors[0]) // batch_count for index in range(batch_count + 1))
    return ([tensor[start:end] for tensor in tensors] for start, end in pairwise(boundaries))
