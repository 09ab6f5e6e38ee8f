"""Trains the agreement network through its fault filter, so that the probabilities are calibrated."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits

from models.control.argate import fault_filter
from models.control.argate.comparisons import CONTEXT_COUNT, OUTCOME_COUNT
from models.control.argate.network import (
    HYPOTHESIS_COUNT,
    INPUT_SCALE,
    MAX_ACTIVATION,
    WEIGHT_SCALE,
    WEIGHT_SHAPES,
    AgreementNetwork,
)
from models.driving.samples import DriveSequence
from models.fusion.fit import Recipe
from models.training.checkpoint import Checkpoint
from models.training.runtime import seed_torch, use_onednn_matmul

DEFAULT_RECIPE = Recipe(epochs=40, batch_size=6, learning_rate=0.012, weight_decay=0.05, anneal=True)
_MIN_PROBABILITY = 1e-4  # bounds the loss of a fault that has had no effect yet
_MAX_PERIOD_LOG_RATIO = 30.0


class TrainableNetwork(nn.Module):
    """`AgreementNetwork` and `FaultFilter` without rounding. Attribute names are keys in checkpoints."""

    def __init__(self, sonar_count: int) -> None:
        super().__init__()
        self.arrays = nn.ParameterDict(
            {
                name: torch.zeros(shape) if len(shape) == 1 else torch.randn(shape) * shape[0] ** -0.5
                for name, shape in WEIGHT_SHAPES.items()
            }
        )
        self.arrays["evidence3"].data *= 0.02  # the filter sums hundreds of outputs
        self.arrays["surprise"].data *= 0.2
        self.fault_masks, self.hypothesis_masks, self.initial_belief, self.transition_matrix = (
            nn.Buffer(torch.from_numpy(build_array(sonar_count)).float(), persistent=False)
            for build_array in (
                fault_filter.build_fault_masks,
                fault_filter.build_hypothesis_masks,
                fault_filter.build_initial_belief,
                fault_filter.build_transition_matrix,
            )
        )

    def forward(
        self, inputs: Tensor, slots: Tensor, period_count: int, drive_count: int
    ) -> tuple[Tensor, Tensor]:
        """Return the outcomes' logits, and the fault probabilities as (periods, drives, sonars).

        `slots` has each comparison's flat index in (periods, drives, pinged sonars, reference sonars).
        """
        network = AgreementNetwork(
            dict(self.arrays), lambda values: nn.functional.hardtanh(values, 0, MAX_ACTIVATION)
        )
        outcome_logits = network.predict_outcomes(inputs)
        evidence = network.compute_evidence(inputs, outcome_logits.detach())
        pair_count = len(self.fault_masks) ** 2
        totals = evidence.new_zeros(period_count * drive_count * pair_count, HYPOTHESIS_COUNT)
        totals = totals.index_put((slots,), evidence, accumulate=True).view(period_count, drive_count, -1)
        log_likelihoods = totals @ self.hypothesis_masks.flatten(0, 2)
        log_likelihoods = log_likelihoods - log_likelihoods.detach().amax(2, keepdim=True)
        belief, posteriors = self.initial_belief, []
        for likelihoods in log_likelihoods.clamp(min=-_MAX_PERIOD_LOG_RATIO).exp().unbind():
            weights = belief * likelihoods
            posteriors.append(weights / weights.sum(1, keepdim=True))
            belief = posteriors[-1] @ self.transition_matrix
        return outcome_logits, torch.stack(posteriors) @ self.fault_masks.T

    def compute_loss(
        self, inputs: Tensor, slots: Tensor, is_clean: Tensor, is_faulty: Tensor, has_response: Tensor
    ) -> Tensor:
        """The predictor learns only from the comparisons of two working sonars."""
        inputs = inputs / INPUT_SCALE
        outcome_logits, probabilities = self(inputs, slots, *is_faulty.shape[:2])
        outcomes = inputs[:, CONTEXT_COUNT : CONTEXT_COUNT + OUTCOME_COUNT]
        outcome_losses = binary_cross_entropy_with_logits(outcome_logits, outcomes, reduction="none")
        probabilities = _MIN_PROBABILITY + (1 - 2 * _MIN_PROBABILITY) * probabilities
        # `binary_cross_entropy` rejects NaN, which `train_network` reports from the other term.
        fault_losses = binary_cross_entropy(
            probabilities.nan_to_num(0.5), is_faulty.float(), reduction="none"
        )
        return _compute_masked_mean(outcome_losses.mean(1), is_clean) + _compute_masked_mean(
            fault_losses, has_response
        )


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def collate_sequences(sequences: Sequence[DriveSequence], sonar_count: int) -> list[Tensor]:
    """Return the arguments of `TrainableNetwork.compute_loss`. Padding has no comparisons or responses."""
    shape = max(len(sequence.is_faulty) for sequence in sequences), len(sequences), sonar_count
    (is_faulty, has_response), slots, is_clean = np.zeros((2, *shape), bool), [], []
    for drive_index, sequence in enumerate(sequences):
        periods, pinged, references = sequence.indices.T
        region = np.s_[: sequence.is_faulty.shape[0], drive_index, : sequence.is_faulty.shape[1]]
        is_faulty[region], has_response[region] = sequence.is_faulty, sequence.has_response
        slots.append(np.ravel_multi_index((periods, drive_index, pinged, references), (*shape, sonar_count)))
        is_clean.append(~(sequence.is_faulty[periods, pinged] | sequence.is_faulty[periods, references]))
    inputs = np.concatenate([sequence.inputs for sequence in sequences])
    arrays = inputs, np.concatenate(slots), np.concatenate(is_clean), is_faulty, has_response
    return [torch.from_numpy(values) for values in arrays]


def train_arrays(
    sequences: Sequence[DriveSequence], recipe: Recipe, device: torch.device, checkpoint: Checkpoint
) -> dict[str, np.ndarray]:
    """Train a network, resuming from `checkpoint`, and return its weights as 16-bit integers."""
    seed_torch(recipe.seed, "network")
    sonar_count = max(sequence.is_faulty.shape[1] for sequence in sequences)
    network = TrainableNetwork(sonar_count).to(device)
    step_count = -(-len(sequences) // recipe.batch_size)

    def generate_batches(epoch: int) -> Iterator[list[Tensor]]:
        seed_torch(recipe.seed, "epoch", epoch)
        for indices in torch.randperm(len(sequences)).tensor_split(step_count):
            batch = collate_sequences([sequences[index] for index in indices.tolist()], sonar_count)
            yield [tensor.to(device) for tensor in batch]

    with use_onednn_matmul():
        recipe.optimize_network(
            network,
            step_count,
            title="training",
            generate_batches=generate_batches,
            compute_loss=network.compute_loss,
            checkpoint=checkpoint,
        )
    return {
        name: (values * WEIGHT_SCALE).round().clamp(-32767, 32767).short().numpy(force=True)
        for name, values in network.arrays.items()
    }
