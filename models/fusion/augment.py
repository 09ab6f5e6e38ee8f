"""Label-preserving augmentation of training windows."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from models.fusion.dataset import Batch


@dataclass(frozen=True)
class Augmentation:
    """Augmentation magnitudes, applied to the whole training set at once. The default is the identity."""

    shift: float = 0.0  # maximum time shift, as a fraction of the window; the ends are reflected
    pace: float = 0.0  # maximum absolute log of the speed factor, applied to half of the windows
    gain: float = 0.0  # standard deviation of the log gain on each channel's deviation from its mean
    offset: float = 0.0  # standard deviation of the offset, relative to that of the window means

    def __call__(self, batch: Batch) -> Batch:
        if self == Augmentation():
            return batch
        shift, pace = torch.rand(2, len(batch), 1) * 2 - 1
        speed = torch.where(torch.rand_like(pace) < 0.5, (self.pace * pace).exp(), 1.0)
        sensors = []
        for original in batch.sensors:
            readings = _resample_windows(
                original.masked_fill(original == 0, torch.nan), self.shift * shift, speed
            )
            window_mean = readings.nanmean(2, keepdim=True).nan_to_num_()
            gain = (self.gain * torch.randn_like(window_mean)).exp()
            offset = self.offset * window_mean.std(0) * torch.randn_like(window_mean)
            augmented = torch.addcmul(window_mean * (1 - gain) + offset, readings, gain)
            sensors.append(augmented.nan_to_num_())  # a missing sample remains 0
        return replace(batch, sensors=sensors)


MILD_AUGMENTATION = Augmentation(shift=0.25, pace=0.2, gain=0.25, offset=0.45)


def _resample_windows(readings: Tensor, shift: Tensor, speed: Tensor) -> Tensor:
    """Shift and time-scale each window. A `speed` of 1 avoids interpolation, which is a low-pass filter."""
    last_index = readings.shape[2] - 1
    start = ((shift + (1 - speed) / 2) * last_index).round()
    position = (
        last_index - (last_index - torch.addcmul(start, speed, torch.arange(last_index + 1.0)).abs()).abs()
    )
    lower_index = position.long().clamp_(0, last_index)[:, None]
    upper_index = (lower_index + 1).clamp_(max=last_index)
    lower_values, upper_values = (
        readings.gather(2, index.expand_as(readings)) for index in (lower_index, upper_index)
    )
    return lower_values.lerp_(upper_values, position[:, None] - lower_index)
