"""argate-plus: narrow convolutional encoders, fused while they still have a time axis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.fusion.dataset import SensorShape
from models.fusion.gates import MeanGate, TrustGate
from models.fusion.layers import ByShape, SensorLinear
from models.fusion.network import FusionNetwork, OwnEncoders

FEATURE_WIDTH = 48
_MAX_TIME_STEPS = 16
AMPLITUDE_EPSILON = 2e-5  # amplitudes below this fraction of the half-range are negligible
_FEATURES_PER_CHANNEL = 5


def compute_channel_features(readings: Tensor) -> Tensor:
    """Return each channel's value, normalized deviation and slope, and the logs of their amplitudes.

    Low-amplitude signals (standing) and high-amplitude ones (running) thus reach the first layer at the same
    scale.
    """
    deviation = readings - readings.mean(-1, keepdim=True)
    slope = readings.diff(prepend=readings[..., :1])
    amplitude, slope_amplitude = (
        values.abs().mean(-1, keepdim=True) + AMPLITUDE_EPSILON for values in (deviation, slope)
    )
    # -3 distinguishes a missing sample from a mid-range one.
    waveform = (deviation / amplitude).masked_fill_(readings == 0, -3)
    log_amplitudes = (
        values.expand_as(readings)
        for values in (amplitude.log() / 2 + 2, (slope_amplitude / amplitude).log() * 2 + 2)
    )
    return torch.cat([readings * 4, waveform, slope / slope_amplitude, *log_amplitudes], -2)


class Conv2d(nn.Conv2d):
    """Pads a short input itself: oneDNN's bfloat16 gradients are wrong if a kernel is mostly padding.

    It has torch's class name, because a checkpoint identifies its network by `repr`.
    """

    def forward(self, features: Tensor) -> Tensor:
        kernel_size = self.kernel_size[1]
        if features.shape[3] >= kernel_size:
            return super().forward(features)
        padded = nn.functional.pad(features, (kernel_size // 2, kernel_size // 2))
        if features.shape[3] > self.stride[1]:
            return nn.functional.conv2d(padded, self.weight, stride=self.stride, groups=self.groups)
        return nn.functional.conv2d(padded[..., :kernel_size], self.weight, groups=self.groups)


def _build_convolution(
    input_channels: int, output_channels: int, kernel_size: int, stride: int, groups: int = 1
) -> nn.Sequential:
    """Return a 1-D convolution block. It uses Conv2d, which has the faster channels-last kernels."""
    return nn.Sequential(
        Conv2d(
            input_channels * groups,
            output_channels * groups,
            (1, kernel_size),
            (1, stride),
            (0, kernel_size // 2),
            1,
            groups,
            False,
        ),
        nn.BatchNorm2d(output_channels * groups),
        nn.ReLU(inplace=True),
    )


class PlusEncoder(nn.Module):
    """(batch, sensors, channels, samples) to (batch, sensors, steps, width)."""

    def __init__(
        self,
        sensor_count: int,
        shape: SensorShape,
        time_step_count: int,
        hidden_width: int = 32,
        width: int = FEATURE_WIDTH,
    ) -> None:
        super().__init__()
        channels, samples = shape
        self.steps = time_step_count
        second_stride = 2 if samples >= 2 * time_step_count else 1
        first_stride = max(1, samples // (time_step_count * second_stride))
        max_kernel_size = 2 * samples - 1  # a longer kernel would add only padding
        self.layers = nn.Sequential(
            _build_convolution(
                _FEATURES_PER_CHANNEL * channels,
                hidden_width,
                min(2 * first_stride + 1, max_kernel_size),
                first_stride,
                sensor_count,
            ),
            _build_convolution(hidden_width, width, min(5, max_kernel_size), second_stride, sensor_count),
        )

    def forward(self, readings: Tensor) -> Tensor:
        channel_features = (
            compute_channel_features(readings)
            .flatten(1, 2)[:, :, None]
            .contiguous(memory_format=torch.channels_last)
        )
        features = self.layers(channel_features)
        if features.shape[3] != self.steps:
            features = nn.functional.adaptive_avg_pool2d(features, (1, self.steps))
        return features[:, :, 0].unflatten(1, (readings.shape[1], -1)).transpose(2, 3)


class PlusHead(nn.Module):
    """Convolutions over the fused features, which can relate one sensor's signal to another's."""

    def __init__(self, width: int, output_count: int, hidden_width: int = 96) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _build_convolution(width, hidden_width, 3, 1),
            _build_convolution(hidden_width, hidden_width, 5, 2),
        )
        self.decide = nn.Linear(hidden_width, output_count)

    def forward(self, fused_features: Tensor) -> Tensor:
        sequence = fused_features.reshape(len(fused_features), 1, -1, fused_features.shape[-1]).permute(
            0, 3, 1, 2
        )
        return self.decide(self.layers(sequence).mean((2, 3)))


def build_plus_network(
    shapes: Sequence[SensorShape],
    output_count: int,
    encoders: Sequence[nn.Module] = (),
    width: int = FEATURE_WIDTH,
    has_gate: bool = True,
    has_auxiliary_paths: bool = True,
) -> FusionNetwork:
    """Build argate-plus. `has_gate` and `has_auxiliary_paths` are for the ablation.

    Each of `encoders`, if given, returns `width` features.
    """
    time_step_count = min(_MAX_TIME_STEPS, max(samples for _, samples in shapes))
    return FusionNetwork(
        OwnEncoders(encoders)
        if encoders
        else ByShape(
            shapes, lambda sensor_count, shape: PlusEncoder(sensor_count, shape, time_step_count, width=width)
        ),
        TrustGate(len(shapes), width) if has_gate else MeanGate(),
        PlusHead(width, output_count),
        SensorLinear(len(shapes), width, output_count) if has_auxiliary_paths else None,
    )
