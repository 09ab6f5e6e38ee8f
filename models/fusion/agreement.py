"""Checks whether each sensor agrees with what the others predict for it. No failure kind is modelled."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.fusion.dataset import SensorShape
from models.fusion.layers import ByShape, build_dense_layers
from models.fusion.plus_network import AMPLITUDE_EPSILON

_STATISTICS_PER_CHANNEL = 3
_COMPONENT_COUNT = 128
_EM_ITERATION_COUNT = 30
_MIN_COMPONENT_DEVIATION = 0.12  # relative to the statistic's standard deviation in the training data
_MIN_STATISTIC_DEVIATION = 1e-3
_OUTLIER_PRIOR = 0.05
_MAX_LOG_ODDS = 50.0

_MIN_TIMING_SAMPLE_COUNT, _MAX_TIMING_SAMPLE_COUNT = 32, 128
_HEAD_COUNT, _HEAD_WIDTH = 8, 4
_MIN_AGREEMENT = 1e-3  # if all sensors disagree, they keep their relative weights


class StatisticsMixture(nn.Module):
    """A Gaussian mixture over each channel's mean, log amplitude and log slope amplitude.

    Within a component the sensors are independent, and each may be an outlier. The other sensors thus select
    the components that predict a sensor's statistics, and several outliers don't affect that selection.
    """

    def __init__(self, shapes: Sequence[SensorShape]) -> None:
        super().__init__()
        counts = torch.tensor([channels * _STATISTICS_PER_CHANNEL for channels, _ in shapes])
        statistic_count = int(counts.sum())
        self.membership = nn.Buffer(torch.eye(len(shapes)).repeat_interleave(counts, 0), persistent=False)
        self.centre = nn.Buffer(torch.zeros(statistic_count))
        self.spread = nn.Buffer(torch.ones(statistic_count))
        self.log_priors = nn.Buffer(torch.zeros(_COMPONENT_COUNT))
        self.means = nn.Buffer(torch.zeros(_COMPONENT_COUNT, statistic_count))
        self.variances = nn.Buffer(torch.ones(_COMPONENT_COUNT, statistic_count))

    def fit_components(self, sensors: Sequence[Tensor]) -> None:
        """Run expectation-maximization on clean readings, from a random selection of them."""
        statistics = _compute_statistics(sensors)
        self.centre.copy_(statistics.mean(0))
        self.spread.copy_(statistics.std(0).clamp(min=_MIN_STATISTIC_DEVIATION))
        values = (statistics - self.centre) / self.spread
        self.means.copy_(values[torch.randperm(len(values))[:_COMPONENT_COUNT]])
        for _ in range(_EM_ITERATION_COUNT):
            precisions = 1 / self.variances
            constants = (self.means**2 * precisions + self.variances.log()).sum(1)
            distances = values**2 @ precisions.T - 2 * values @ (self.means * precisions).T + constants
            responsibilities = (self.log_priors - distances / 2).softmax(1) + 1e-9
            totals = responsibilities.sum(0)[:, None]
            self.log_priors.copy_((totals[:, 0] / len(values)).log())
            self.means.copy_(responsibilities.T @ values / totals)
            variances = responsibilities.T @ values**2 / totals - self.means**2
            self.variances.copy_(variances.clamp(min=0) + _MIN_COMPONENT_DEVIATION**2)

    def forward(self, sensors: Sequence[Tensor]) -> Tensor:
        """Return each sensor's log likelihood ratio: as the others predict it, against an outlier."""
        values = ((_compute_statistics(sensors) - self.centre) / self.spread).clamp(-1e3, 1e3)[:, None]
        gaussian = -((values - self.means) ** 2 / self.variances + (2 * math.pi * self.variances).log()) / 2
        cauchy = -(math.pi * (1 + values**2)).log()
        ratios = (gaussian - cauchy) @ self.membership  # (batch, components, sensors)
        robust_ratios = nn.functional.softplus(ratios - math.log(_OUTLIER_PRIOR))
        from_others = self.log_priors[:, None] + robust_ratios.sum(2, keepdim=True) - robust_ratios
        return (from_others.log_softmax(1) + ratios).logsumexp(1).clamp(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)


def _compute_statistics(sensors: Sequence[Tensor]) -> Tensor:
    """Return (batch, statistics), ordered by sensor."""
    columns = []
    for readings in sensors:
        amplitudes = (values.abs().mean(-1) + AMPLITUDE_EPSILON for values in _compute_variations(readings))
        columns += [readings.mean(-1), *map(torch.log, amplitudes)]
    return torch.cat(columns, 1)


def _compute_variations(readings: Tensor) -> tuple[Tensor, Tensor]:
    """Return the deviation from the window's mean, and the slope."""
    return readings - readings.mean(-1, keepdim=True), readings.diff(prepend=readings[..., :1])


class _WaveformEncoder(nn.Module):
    """(batch, sensors, channels, samples) to (batch, sensors, width, steps), without level or amplitude.

    The convolutions have no padding, which would let the output identify the window's edges.
    """

    def __init__(self, sensor_count: int, channel_count: int, sample_count: int) -> None:
        super().__init__()
        width = sensor_count * _HEAD_COUNT * _HEAD_WIDTH
        self.sample_count = sample_count
        self.layers = nn.Sequential(  # Conv2d has the faster channels-last kernels
            nn.Conv2d(2 * channel_count * sensor_count, width, (1, 9), (1, 2), groups=sensor_count),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, (1, 5), (1, 2), groups=sensor_count),
        )

    def forward(self, readings: Tensor) -> Tensor:
        if readings.shape[3] != self.sample_count:
            readings = nn.functional.adaptive_avg_pool2d(readings, (readings.shape[2], self.sample_count))
        waveforms = torch.cat(_compute_variations(readings), 2)
        waveforms = waveforms / (waveforms.abs().mean(3, keepdim=True) + AMPLITUDE_EPSILON)
        features = self.layers(
            waveforms.flatten(1, 2)[:, :, None].contiguous(memory_format=torch.channels_last)
        )
        return features[:, :, 0].contiguous().unflatten(1, (readings.shape[1], -1))


class TimingNetwork(nn.Module):
    """Correlates learned features of each pair of sensors over time, and finds those outside the majority."""

    def __init__(self, shapes: Sequence[SensorShape], sample_count: int) -> None:
        super().__init__()
        sensor_count = len(shapes)
        self.encoder = ByShape(shapes, lambda count, shape: _WaveformEncoder(count, shape[0], sample_count))
        self.pair_embeddings = nn.Parameter(torch.randn(sensor_count, sensor_count, _HEAD_COUNT) / 2)
        self.pair_layers = build_dense_layers(2 * _HEAD_COUNT, 32, 1)
        self.vote_layers = build_dense_layers(sensor_count * (sensor_count + 1), 256, 256, sensor_count)
        self.off_diagonal = nn.Buffer(1 - torch.eye(sensor_count), persistent=False)

    def forward(self, sensors: Sequence[Tensor], visibility: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits: that each sensor is in the majority, and that each pair was recorded together.

        `visibility` is (batch, sensors), and 0 for a sensor that must not affect the others.
        """
        features = self.encoder(sensors)
        centred = (features - features.mean(3, keepdim=True)).view(*features.shape[:2], _HEAD_COUNT, -1)
        heads = (
            (centred * (centred.square().sum(3, keepdim=True) + 1e-6).rsqrt()).transpose(1, 2).contiguous()
        )
        correlations = (heads @ heads.transpose(2, 3)).permute(0, 2, 3, 1)
        pair_inputs = torch.cat([correlations * 4, self.pair_embeddings.expand_as(correlations)], 3)
        pair_logits = self.pair_layers(pair_inputs)[..., 0]
        votes = (pair_logits / 2).tanh() * visibility[:, None] * visibility[..., None] * self.off_diagonal
        return self.vote_layers(torch.cat([votes.flatten(1), visibility], 1)), pair_logits


class AgreementCheck(nn.Module):
    """Reduces the trust in each sensor whose statistics or timing contradict the other sensors."""

    def __init__(self, shapes: Sequence[SensorShape]) -> None:
        super().__init__()
        sample_count = min(_MAX_TIMING_SAMPLE_COUNT, max(samples for _, samples in shapes))
        self.statistics = StatisticsMixture(shapes)
        self.timing = (
            TimingNetwork(shapes, sample_count) if sample_count >= _MIN_TIMING_SAMPLE_COUNT else None
        )
        # Platt scaling: a slope and an offset for the statistics, and for the timing.
        self.calibration = nn.Buffer(torch.tensor([[1.0, 0.0], [1.0, 0.0]]))

    def forward(self, sensors: Sequence[Tensor], trust: Tensor) -> Tensor:
        """Return `trust`, which is (batch, sensors), multiplied by the probability of agreement."""
        agreement = self._calibrate_logits(self.statistics(sensors), 0)
        if self.timing is not None:
            visibility = (trust * agreement > 0.5).float()
            timing_agreement = self._calibrate_logits(self.timing(sensors, visibility)[0], 1)
            agreement = agreement * torch.where(visibility > 0, timing_agreement, 1.0)
        return trust * agreement.clamp(min=_MIN_AGREEMENT)

    def _calibrate_logits(self, logits: Tensor, index: int) -> Tensor:
        slope, offset = self.calibration[index]
        return (slope * logits + offset).sigmoid()
