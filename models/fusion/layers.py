"""Layers with separate parameters for each sensor, evaluated for all sensors in one batched call."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from models.fusion.dataset import SensorShape


class SensorLinear(nn.Module):
    """An `nn.Linear` for each sensor: (batch, sensors, inputs) to (batch, sensors, outputs)."""

    def __init__(self, sensor_count: int, input_count: int, output_count: int) -> None:
        super().__init__()
        bound = input_count**-0.5  # the initialization of nn.Linear and nn.Conv1d
        self.weight = nn.Parameter(
            torch.empty(sensor_count, output_count, input_count).uniform_(-bound, bound)
        )
        self.bias = nn.Parameter(torch.empty(sensor_count, output_count, 1).uniform_(-bound, bound))

    def forward(self, features: Tensor) -> Tensor:
        # With the batch as the last axis, the product is over twice as fast on small batches.
        return torch.baddbmm(self.bias, self.weight, features.permute(1, 2, 0)).permute(2, 0, 1)


class SensorConvolution(SensorLinear):
    """For each sensor, a convolution of size 3, max pooling by 2 if `pool`, and a ReLU.

    Input and output are (sensors, channels, samples, batch).
    """

    def __init__(self, sensor_count: int, channel_count: int, filter_count: int, pool: bool) -> None:
        super().__init__(sensor_count, channel_count * 3, filter_count)
        self.pool = pool

    def forward(self, features: Tensor) -> Tensor:
        patches = features.unfold(2, 3, 1).permute(0, 1, 4, 2, 3).flatten(1, 2)
        strided_patches = patches[:, :, :-1:2] if self.pool else patches
        filtered = torch.baddbmm(self.bias, self.weight, strided_patches.flatten(2))
        if self.pool:  # max(a, b) is a + relu(b - a): four times as fast as torch's pooling
            filtered = (
                filtered + torch.bmm(self.weight, (patches[:, :, 1::2] - strided_patches).flatten(2)).relu_()
            )
        return filtered.relu_().unflatten(2, strided_patches.shape[2:])


class ByShape(nn.Module):
    """Encodes sensors of equal shape together.

    `build_encoder(sensor_count, shape)` returns a module for (batch, sensor_count, channels, samples).
    """

    def __init__(
        self, shapes: Sequence[SensorShape], build_encoder: Callable[[int, SensorShape], nn.Module]
    ) -> None:
        super().__init__()
        indexes_by_shape: dict[SensorShape, list[int]] = {}
        for index, shape in enumerate(shapes):
            indexes_by_shape.setdefault(shape, []).append(index)
        self.members = list(indexes_by_shape.values())
        self.encoders = nn.ModuleList(
            build_encoder(len(group), shape) for shape, group in indexes_by_shape.items()
        )
        grouped_indexes = [index for group in self.members for index in group]
        self.order = nn.Buffer(torch.tensor(grouped_indexes).argsort(), persistent=False)

    def forward(self, sensors: Sequence[Tensor]) -> Tensor:
        features = [
            encode(torch.stack([sensors[index] for index in group], 1))
            for encode, group in zip(self.encoders, self.members, strict=True)
        ]
        return features[0] if len(features) == 1 else torch.cat(features, 1).index_select(1, self.order)


class Standardization(nn.Module):
    """Gives each channel a mean of 0 and a standard deviation of 1 in clean training data.

    It is a layer of the network, so it scales injected failures by the same factor as the signal.
    """

    def __init__(self, shapes: Sequence[SensorShape]) -> None:
        super().__init__()
        self.channel_counts = [channels for channels, _ in shapes]
        self.gain = nn.Buffer(torch.ones(sum(self.channel_counts), 1))
        self.offset = nn.Buffer(torch.zeros(sum(self.channel_counts), 1))

    @classmethod
    def from_readings(cls, sensors: Sequence[Tensor]) -> Self:
        layer = cls([(readings.shape[1], readings.shape[2]) for readings in sensors])
        deviations = torch.cat([readings.std((0, 2)) for readings in sensors])
        layer.gain[:, 0] = torch.where(deviations > 0, 1 / deviations, 1.0)
        layer.offset[:, 0] = -torch.cat([readings.mean((0, 2)) for readings in sensors]) * layer.gain[:, 0]
        return layer

    def forward(self, sensors: Sequence[Tensor]) -> list[Tensor]:
        offsets, gains = self.offset.split(self.channel_counts), self.gain.split(self.channel_counts)
        return [torch.addcmul(*operands) for operands in zip(offsets, gains, sensors, strict=True)]


def build_dense_layers(*widths: int) -> nn.Sequential:
    """Return fully connected layers of the given `widths`, with ReLUs between them."""
    layers: list[nn.Module] = []
    for input_count, output_count in pairwise(widths):
        layers += [nn.Linear(input_count, output_count), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def build_sensor_dense_layers(sensor_count: int, *widths: int) -> nn.Sequential:
    """Like `build_dense_layers`, with separate parameters for each sensor."""
    layers: list[nn.Module] = []
    for input_count, output_count in pairwise(widths):
        layers += [SensorLinear(sensor_count, input_count, output_count), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
