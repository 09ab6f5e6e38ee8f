"""Trains a network of format 1 with the fusion models' training loop and losses."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hal.car import SENSORS
from models.control.argate.format1.network import (
    FEATURE_WIDTH,
    OUTPUT_COUNT,
    ArrayBackend,
    QuantizedNetwork,
    get_weight_shapes,
)
from models.control.argate.network import WEIGHT_SCALE
from models.driving.format1.samples import DrivingExamples
from models.fusion.dataset import Batch
from models.fusion.family import get_loss_function
from models.fusion.fit import Recipe, fit_network
from models.fusion.layers import SensorLinear
from models.fusion.losses import LossTerms
from models.fusion.network import Output
from models.training.checkpoint import Checkpoint
from models.training.runtime import seed_torch

# Each model uses this gate, and the loss of the fusion model with the same name.
GATE_BY_MODEL = {
    "baseline": "mean",
    "netgated": "joint",
    "argate-ws": "joint",
    "argate-ws-fwr": "joint",
    "argate-f": "joint",
    "argate-plus": "trust",
}
DEFAULT_RECIPE = Recipe(epochs=8, batch_size=256, learning_rate=0.01, weight_decay=0.05, anneal=True)
_PER_SENSOR_SCALE = 0.1

# Rounding uses the straight-through estimator, so that gradients pass through it.
TORCH_BACKEND = ArrayBackend(
    lambda values: values + (values.round() - values).detach(), torch.clamp, torch.sqrt
)


class Trainable(nn.Module):
    """The network's weights as trainable parameters, with an auxiliary path for each sensor.

    A per-sensor layer is the sum of a shared part (`common`) and a smaller per-sensor part (`own`), so that a
    fault learned on one sonar generalizes to the others. Attribute names are keys in checkpoints.
    """

    def __init__(self, gate: str) -> None:
        super().__init__()
        self.gate, self.common, self.own = gate, nn.ParameterDict(), nn.ParameterDict()
        for name, (copy_count, input_width, output_width) in get_weight_shapes(gate).items():
            initial_std = 0.0 if name.endswith("_bias") else input_width**-0.5
            self.common[name] = torch.randn(1, input_width, output_width) * initial_std
            if copy_count > 1:
                self.own[name] = torch.randn(copy_count, input_width, output_width) * initial_std
        # The compass differs from the sonars, so its per-sensor part isn't scaled down.
        self.own_shares = nn.Buffer(
            torch.tensor([_PER_SENSOR_SCALE] * (len(SENSORS) - 1) + [1.0])[:, None, None]
        )
        self.auxiliary = SensorLinear(len(SENSORS), FEATURE_WIDTH, OUTPUT_COUNT)

    def quantize_weights(self) -> dict[str, Tensor]:
        combined_weights = {
            name: common + self.own_shares * self.own[name] if name in self.own else common
            for name, common in self.common.items()
        }
        return {
            name: TORCH_BACKEND.round((values * WEIGHT_SCALE).clamp(-32767, 32767))
            for name, values in combined_weights.items()
        }

    def forward(self, sensors: Sequence[Tensor]) -> Output:
        arrays = {name: quantized / WEIGHT_SCALE for name, quantized in self.quantize_weights().items()}
        output = QuantizedNetwork(arrays, self.gate, TORCH_BACKEND)(
            torch.stack(list(sensors)).to(self.own_shares.dtype)
        )
        return Output(
            torch.cat([output.prediction[0], output.working_logits[..., 0].T], 1),
            output.fusion_weights[..., 0].T,
            self.auxiliary(output.features.transpose(0, 1)),
            None if output.health_logits is None else output.health_logits[..., 0].T,
        )


def _compute_errors(output: Output, target: Tensor, failed: Tensor) -> LossTerms:
    """Return the loss terms. The main path predicts `target` and `failed`; auxiliary paths, only `target`."""
    assert output.weights is not None and output.auxiliary is not None
    prediction, working_logits = output.prediction.split([OUTPUT_COUNT, len(SENSORS)], 1)
    classification_loss = nn.functional.binary_cross_entropy_with_logits(working_logits, (~failed).float())
    return LossTerms(
        ((prediction - target) ** 2).mean() + classification_loss,
        ((output.auxiliary - target[:, None]) ** 2).mean(2),
        output.weights,
        target.new_empty(len(target), 0) if output.health is None else output.health,
        failed,
    )


def train_arrays(
    examples: DrivingExamples, model: str, recipe: Recipe, device: torch.device, checkpoint: Checkpoint
) -> dict[str, np.ndarray]:
    """Train `model`, resuming from `checkpoint`, and return its weights as 16-bit integers."""
    seed_torch(recipe.seed, "network")
    network = Trainable(GATE_BY_MODEL[model])
    inputs, target, is_faulty = map(torch.from_numpy, (examples.inputs, examples.target, examples.is_faulty))
    batch = Batch(list(inputs.unbind(1)), target, is_faulty)
    fit_network(network, get_loss_function(model, _compute_errors), batch, recipe, device, checkpoint)
    return {
        name: quantized.short().numpy(force=True) for name, quantized in network.quantize_weights().items()
    }
