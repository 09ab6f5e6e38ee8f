"""Gates map features (batch, sensors, width) to a `GateOutput`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.fusion.layers import SensorLinear, build_dense_layers, build_sensor_dense_layers

# Training has no intermediate trust, so the importance factor would otherwise outweigh it.
_REVISED_TRUST_EXPONENT = 2
# Added to the logit of trust, so that slight distrust of a working sensor barely changes its weight.
_REVISED_TRUST_LOGIT_OFFSET = 1.0


class GateOutput(NamedTuple):
    """Each tensor is (batch, sensors). See `Output`."""

    weights: Tensor
    health: Tensor | None = None
    trust: Tensor | None = None


def normalize_gate_scores(scores: Tensor) -> Tensor:
    """Apply the thesis's equations 6 and 7: L2 normalization, scaling to [0, 4], and softmax."""
    return ((nn.functional.normalize(scores, dim=-1) + 1) * 2).softmax(-1)


class MeanGate(nn.Module):
    """Gives every sensor the same weight."""

    def forward(self, features: Tensor) -> GateOutput:
        batch_size, sensor_count = features.shape[:2]
        return GateOutput(torch.full((batch_size, sensor_count), 1 / sensor_count, device=features.device))


class JointGate(nn.Module):
    """NetGated's gate: fully connected layers over all the sensors' features at once."""

    def __init__(self, sensor_count: int, width: int, hidden_width: int) -> None:
        super().__init__()
        self.scores = build_dense_layers(sensor_count * width, hidden_width, sensor_count)

    def forward(self, features: Tensor) -> GateOutput:
        return GateOutput(normalize_gate_scores(self.scores(features.flatten(1)).float()))


class TrustGate(nn.Module):
    """argate-plus's gate: estimates each sensor's health, then compares it with the trusted sensors.

    The comparison uses only trusted features, so one sensor's noise can't change another's weight. It scales
    a weight by a factor between 1/e and e, whereas trust can make it exactly zero.
    """

    def __init__(self, sensor_count: int, width: int, hidden_width: int = 16) -> None:
        super().__init__()
        self.health = build_sensor_dense_layers(sensor_count, width, hidden_width, 1)
        self.own = SensorLinear(sensor_count, width, hidden_width)
        self.others = nn.Linear(width, hidden_width, bias=False)
        self.importance = SensorLinear(sensor_count, hidden_width, 1)

    def forward(self, features: Tensor, revise_trust: Callable[[Tensor], Tensor] | None = None) -> GateOutput:
        health = self.health(features)[..., 0].float()
        usage = trust = nn.functional.hardsigmoid(health)
        if revise_trust:
            trust = revise_trust(trust)
            usage = (trust.logit() + _REVISED_TRUST_LOGIT_OFFSET).sigmoid() ** _REVISED_TRUST_EXPONENT
        usage = usage + (usage.sum(1, keepdim=True) == 0)  # if no sensor is trusted, use all
        consensus = (features * _normalize_sum(usage)[..., None]).sum(1)
        comparison = (self.own(features) + self.others(consensus)[:, None]).relu()
        importance = self.importance(comparison)[..., 0].float().tanh().exp()
        return GateOutput(_normalize_sum(usage * importance), health, trust)


def _normalize_sum(values: Tensor) -> Tensor:
    return values / values.sum(1, keepdim=True)
