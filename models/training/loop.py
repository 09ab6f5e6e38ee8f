"""The training loop that all networks use."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hal.errors import BadInput
from models.training.checkpoint import Checkpoint
from models.training.runtime import raise_malloc_thresholds
from models.training.weights import DIVERGENCE_HINT, require_finite
from sonarbench_common.progress import show_progress


def train_network(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    *,
    title: str,
    epoch_count: int,
    steps_per_epoch: int,
    generate_batches: Callable[[int], Iterable[Sequence[Any]]],
    compute_loss: Callable[..., Tensor],
    get_learning_rates: Callable[[int, int], Sequence[float]],
    checkpoint: Checkpoint | None = None,
    after_epoch: Callable[[int, float], None] | None = None,
) -> None:
    """Train `network` in place, resuming from `checkpoint`, and leave it in evaluation mode.

    Args:
        network: The module whose parameters `optimizer` updates.
        optimizer: Its learning rates are overwritten before each step.
        title: The progress bar's title.
        epoch_count: The number of epochs, including those that `checkpoint` has completed.
        steps_per_epoch: The number of batches that `generate_batches` yields.
        generate_batches: Takes an epoch's index, and yields its batches. It must seed its random numbers
            from that index, so that a resumed run gives the same weights.
        compute_loss: Takes the items of a batch as arguments, and returns the loss.
        get_learning_rates: Takes the indexes of an epoch and of a step in it, and returns a rate for each
            parameter group.
        checkpoint: Restored first, and saved after epochs.
        after_epoch: Called with the number of completed epochs and the last one's mean loss.

    Raises:
        BadInput: The loss or a weight became NaN or infinite.
    """
    raise_malloc_thresholds()
    first_epoch = checkpoint.restore_state(network, optimizer) if checkpoint else 0
    note = ""
    with show_progress(
        title, epoch_count * steps_per_epoch, "steps", first_epoch * steps_per_epoch
    ) as update:
        for epoch in range(first_epoch, epoch_count):
            network.train()
            loss_sum: Tensor | float = 0.0  # stays on the device, to avoid a synchronisation in each step
            for step, batch in enumerate(generate_batches(epoch)):
                for group, rate in zip(optimizer.param_groups, get_learning_rates(epoch, step), strict=True):
                    group["lr"] = rate
                optimizer.zero_grad()
                loss = compute_loss(*batch)
                loss.backward()
                optimizer.step()
                loss_sum = loss_sum + loss.detach()
                update(epoch * steps_per_epoch + step + 1, note)
            mean_loss = float(loss_sum) / steps_per_epoch
            if not math.isfinite(mean_loss):
                raise BadInput(
                    f"{title}: the loss became {mean_loss} in epoch {epoch + 1}; {DIVERGENCE_HINT}"
                )
            note = f"epoch {epoch + 1}, loss {mean_loss:.3f}"
            if checkpoint:
                checkpoint.save(network, optimizer, epoch + 1)
            if after_epoch:
                after_epoch(epoch + 1, mean_loss)
    require_finite(network.state_dict())  # no loss has been computed from the last step's weights
    network.eval()
