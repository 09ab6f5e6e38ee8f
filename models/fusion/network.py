"""The architecture of all fusion models: sensor encoders, a gate, a weighted sum and a head."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.fusion.gates import GateOutput


class Output(NamedTuple):
    """The result of a fusion network. Only `prediction` is required."""

    prediction: Tensor  # (batch, outputs): class logits, or one number
    weights: Tensor | None = None  # (batch, sensors), summing to 1
    auxiliary: Tensor | None = None  # (batch, paths, outputs): the auxiliary paths' predictions
    health: Tensor | None = None  # (batch, sensors): the logit of the probability that the sensor works
    trust: Tensor | None = None  # (batch, sensors): that probability, after the agreement check if any


class FusionNetwork(nn.Module):
    """Features are (batch, sensors, width), or (batch, sensors, steps, width) if they keep a time axis.

    `encoder`: a list of sensors' readings to features. `gate`: features to weights and health.
    `head`: the weighted sum of features to the prediction. Auxiliary paths run only in training, and either
    share the encoder (`auxiliary`, which takes features) or don't (`competitor`, which takes readings).
    `standardization` and `agreement` are optional, and are set after they are fitted to the training data.
    """

    def __init__(
        self,
        encoder: nn.Module,
        gate: nn.Module,
        head: nn.Module,
        auxiliary: nn.Module | None = None,
        competitor: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.gate, self.head = encoder, gate, head
        self.auxiliary, self.competitor = auxiliary, competitor
        self.standardization: nn.Module | None = None
        self.agreement: nn.Module | None = None

    def forward(self, sensors: Sequence[Tensor]) -> Output:
        gate_arguments = [] if self.agreement is None else [partial(self.agreement, sensors)]
        if self.standardization is not None:
            sensors = self.standardization(sensors)
        features = self.encoder(sensors)
        pooled_features = features.mean(2) if features.dim() == 4 else features
        weights, health, trust = GateOutput(*self.gate(pooled_features, *gate_arguments))
        broadcast_weights = weights.to(features.dtype).reshape(*weights.shape, *[1] * (features.dim() - 2))
        prediction = self.head((features * broadcast_weights).sum(1))
        auxiliary = None
        if self.training and self.auxiliary is not None:
            auxiliary = self.auxiliary(pooled_features)
        elif self.training and self.competitor is not None:
            auxiliary = self.competitor(sensors)
        return Output(prediction, weights, auxiliary, health, trust)


class Competitor(nn.Module):
    """A complete network on a subset of the sensors, as the single auxiliary path of equation 2."""

    def __init__(self, network: nn.Module, sensor_indexes: Sequence[int]) -> None:
        super().__init__()
        self.network, self.chosen = network, list(sensor_indexes)

    def forward(self, sensors: Sequence[Tensor]) -> Tensor:
        return self.network([sensors[index] for index in self.chosen]).prediction[:, None]


class OwnEncoders(nn.Module):
    """A module for each sensor, from (batch, channels, samples) to (batch, width)."""

    def __init__(self, encoders: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)

    def forward(self, sensors: Sequence[Tensor]) -> Tensor:
        return torch.stack(
            [encode(readings) for encode, readings in zip(self.encoders, sensors, strict=True)], 1
        )


def run_network(network: nn.Module, sensors: Sequence[Tensor]) -> Output:
    """Return `network(sensors)` as an `Output`. A custom network may return only its prediction."""
    output = network(sensors)
    return output if isinstance(output, Output) else Output(output)
