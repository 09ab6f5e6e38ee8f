"""The thesis's failure protocol (section 4.5): which sensors fail in each example, and their readings."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from models.fusion.dataset import Batch

_SORT_ROWS = 65_536  # sorting takes 16 bytes for each sensor of each example


def _add_bias(readings: Tensor, generator: Generator) -> Tensor:
    """Add a random offset of either sign, with a magnitude of 0.25 to 0.5."""
    uniform_sample = torch.rand(*readings.shape[:2], 1, generator=generator) * 2 - 1
    return readings + (uniform_sample + uniform_sample.sign()) / 4


def _delay_readings(readings: Tensor, generator: Generator) -> Tensor:
    """Delay by a quarter of the window. Earlier samples are unknown, so the start is reflected."""
    sample_count = readings.shape[2]
    return readings[:, :, (torch.arange(sample_count) - sample_count // 4).abs()]


FAILURE_KINDS: dict[str, Callable[[Tensor, Generator], Tensor]] = {
    "zero": lambda readings, generator: torch.zeros_like(readings),
    "uniform": lambda readings, generator: torch.empty_like(readings).uniform_(-1, 1, generator=generator),
    "gaussian": lambda readings, generator: torch.empty_like(readings).normal_(generator=generator),
    "stuck": lambda readings, generator: readings[:, :, :1].expand_as(readings),
    "bias": _add_bias,
    "delay": _delay_readings,
}
THESIS_FAILURE_KINDS = ("zero", "uniform", "gaussian")


@dataclass(frozen=True)
class Failures:
    """The sensor failures to inject into training or test examples.

    Attributes:
        kinds: Keys of `FAILURE_KINDS`. One is sampled for each example.
        count: The minimum and maximum number of randomly selected sensors that fail.
        fixed: Indexes of the sensors that fail. If not empty, `count` is ignored.
        clean_share: The fraction of examples in which no sensor fails.
    """

    kinds: tuple[str, ...] = ("uniform",)
    count: tuple[int, int] = (0, 0)
    fixed: tuple[int, ...] = ()
    clean_share: float = 1 / 3

    def __str__(self) -> str:
        kinds = "+".join(self.kinds)
        if self.fixed:
            return f"{kinds} on sensor {', '.join(str(index + 1) for index in self.fixed)}"
        min_count, max_count = self.count
        count_text = f"{min_count}-{max_count}" if min_count < max_count else max_count
        return f"{kinds} on {count_text} of the sensors" if max_count else "no failures"

    def sample_failure_mask(self, example_count: int, sensor_count: int, generator: Generator) -> Tensor:
        """Return a Boolean (examples, sensors) tensor that is true for failed sensors."""
        if self.fixed:
            failure_mask = torch.zeros(example_count, sensor_count, dtype=torch.bool)
            failure_mask[:, list(self.fixed)] = True
        else:
            counts = torch.randint(self.count[0], self.count[1] + 1, (example_count, 1), generator=generator)
            failure_mask = torch.empty(example_count, sensor_count, dtype=torch.bool)
            for part, part_counts in zip(
                failure_mask.split(_SORT_ROWS), counts.split(_SORT_ROWS), strict=True
            ):
                part.copy_(torch.rand(part.shape, generator=generator).argsort(1) < part_counts)
        failure_mask[
            torch.randperm(example_count, generator=generator)[: round(example_count * self.clean_share)]
        ] = False
        return failure_mask

    def corrupt_batch(self, batch: Batch, seed: int) -> Batch:
        """Return a corrupted copy of `batch`. It depends only on `seed`, so models can be compared."""
        if not self.fixed and not self.count[1]:
            return batch
        generator = Generator().manual_seed(seed)
        failure_mask = self.sample_failure_mask(len(batch), len(batch.sensors), generator)
        kind_indexes = torch.randint(len(self.kinds), (len(batch),), generator=generator)
        sensors = [readings.clone() for readings in batch.sensors]
        for kind_index, kind in enumerate(self.kinds):
            for readings, is_affected in zip(
                sensors, failure_mask.T & (kind_indexes == kind_index), strict=True
            ):
                index = is_affected.nonzero()[:, 0]
                readings.index_copy_(
                    0, index, FAILURE_KINDS[kind](readings.index_select(0, index), generator)
                )
        return Batch(sensors, batch.target, batch.failure_mask | failure_mask)


NO_FAILURES = Failures()
