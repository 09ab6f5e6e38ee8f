"""Examples for a fusion network, and their scaling to the range in which failures are defined."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hal.errors import BadInput, format_unknown_name

SensorShape = tuple[int, int]  # channels, samples


@dataclass(frozen=True)
class Examples:
    """Sensor windows with their targets, as in the `train` and `test` splits of a `DataSet`."""

    sensors: dict[str, Tensor]  # each (examples, channels, samples); NaN where a reading is missing
    target: Tensor  # class indexes, or regression targets; -1 or NaN where unknown
    classes: tuple[str, ...]  # class names; empty for regression
    groups: np.ndarray  # each example's group name, such as a person
    line_numbers: np.ndarray  # the file line of each example's last row
    split_digests: tuple[int, ...] = ()  # of all rows that were read and of the test rows, in any order

    def __len__(self) -> int:
        return len(self.target)

    @property
    def shapes(self) -> dict[str, SensorShape]:
        """Each sensor's (channels, samples), by name."""
        return {name: (readings.shape[1], readings.shape[2]) for name, readings in self.sensors.items()}

    def select_subset(self, selection: np.ndarray) -> Self:
        """Return the examples selected by `selection`, a Boolean mask or an array of indexes."""
        index = torch.from_numpy(selection)
        return replace(
            self,
            sensors={name: readings[index] for name, readings in self.sensors.items()},
            target=self.target[index],
            groups=self.groups[selection],
            line_numbers=self.line_numbers[selection],
        )

    def select_labelled(self) -> Self:
        """Return the examples whose target is known."""
        is_labelled = ~self.target.isnan() if self.target.is_floating_point() else self.target >= 0
        return self if is_labelled.all() else self.select_subset(is_labelled.numpy())

    def renumber_classes(self, classes: Sequence[str]) -> Self:
        """Return a copy whose class indexes follow `classes`. Other classes are appended."""
        if not classes or not self.classes:
            return self
        by_value = {_parse_class(name): name for name in classes}
        names = [name if name in classes else by_value.get(_parse_class(name), name) for name in self.classes]
        merged = tuple(dict.fromkeys([*classes, *names]))
        renumbered = torch.tensor([*map(merged.index, names), -1])
        return replace(self, target=renumbered[self.target], classes=merged)

    def split_by_groups(self, held_out_groups: Sequence[str]) -> tuple[Self, Self]:
        """Return the examples outside `held_out_groups`, and those in them."""
        group_names = np.unique(self.groups).tolist()
        for group in held_out_groups:
            if group not in group_names:
                raise BadInput(format_unknown_name("training group", group, group_names))
        is_held_out = np.isin(self.groups, held_out_groups)
        if is_held_out.all():
            raise BadInput("holding out every group leaves nothing to train on")
        return self.select_subset(~is_held_out), self.select_subset(is_held_out)

    def compute_digest(self) -> str:
        digest = hashlib.sha256(repr((self.shapes, self.classes)).encode())
        for values in (*self.sensors.values(), self.target):
            digest.update(values.contiguous().numpy().data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Batch:
    """Network input: scaled examples, with missing readings set to zero."""

    sensors: list[Tensor]
    target: Tensor
    failure_mask: Tensor  # (examples, sensors), true where a sensor is known to have failed

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, index: Tensor | slice) -> "Batch":
        return Batch(
            [readings[index] for readings in self.sensors], self.target[index], self.failure_mask[index]
        )

    def to(self, device: torch.device) -> "Batch":
        sensors = [readings.to(device) for readings in self.sensors]
        return Batch(sensors, self.target.to(device), self.failure_mask.to(device))


@dataclass(frozen=True)
class Scaling:
    """Maps each channel's range in the training data to [-1, 1], and standardises a numeric target."""

    low: dict[str, list[float]]
    high: dict[str, list[float]]
    target_mean: float = 0.0
    target_spread: float = 1.0

    @classmethod
    def from_examples(cls, training_examples: Examples) -> Self:
        low, high = {}, {}
        for name, readings in training_examples.sensors.items():
            low[name] = np.nan_to_num(np.fmin.reduce(readings.numpy(), axis=(0, 2))).tolist()
            high[name] = np.nan_to_num(np.fmax.reduce(readings.numpy(), axis=(0, 2))).tolist()
        if training_examples.classes:
            return cls(low, high)
        target = training_examples.target.double()
        return cls(low, high, target.mean().item(), target.std(correction=0).item() or 1.0)

    def scale_examples(self, examples: Examples) -> Batch:
        """Scale `examples`. A sample with a missing channel becomes 0; 50% of them mark a sensor failed."""
        sensors, failure_masks = [], []
        for name in self.low:
            readings = examples.sensors[name]
            low, high = (
                torch.tensor(bounds[name], dtype=readings.dtype)[:, None] for bounds in (self.low, self.high)
            )
            half_range = torch.where(high > low, (high - low) / 2, 1.0)
            scaled = (readings - (high + low) / 2).div_(half_range).float().contiguous()
            missing = scaled.isnan().any(1, keepdim=True)
            sensors.append(scaled.masked_fill_(missing, 0.0))
            failure_masks.append(2 * missing.sum((1, 2)) >= missing.shape[2])
        target = examples.target
        if not examples.classes:
            target = ((target - self.target_mean) / self.target_spread).float()
        return Batch(sensors, target, torch.stack(failure_masks, 1))


@dataclass(frozen=True)
class DataSet:
    """The result of `read_data`: a training split and a test split."""

    name: str  # "har", "cad60", "cad60-skeletons", "wall-following" or "own"
    train: Examples
    test: Examples
    description: dict[str, Any] | None = None  # a custom file's format, for reading similar files
    source_paths: tuple[Path, ...] = ()

    @property
    def source_path(self) -> Path | None:
        return next(iter(self.source_paths), None)

    def find_files(self) -> Iterator[Path]:
        """Yield the files that were read. The published sets that are directories consist of text files."""
        for source in self.source_paths:
            yield from source.rglob("*.txt") if source.is_dir() else [source]

    def get_split(self, name: str) -> Examples:
        """Return the split `name`: `train`, `test` or `all`. Raises BadInput if it is empty."""
        examples = concatenate_examples([self.train, self.test]) if name == "all" else getattr(self, name)
        if not len(examples):
            raise BadInput(f"there are no {name} examples; try --part all", self.source_path)
        return examples


def _parse_class(name: str) -> float | str:
    """Return a key that is equal for all formats of a numeric class, such as `1` and `1.0e+00`."""
    try:
        return float(name.replace(",", "."))
    except ValueError:
        return name


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    first = parts[0]
    return replace(
        first,
        sensors={name: torch.cat([part.sensors[name] for part in parts]) for name in first.sensors},
        target=torch.cat([part.target for part in parts]),
        groups=np.concatenate([part.groups for part in parts]),
        line_numbers=np.concatenate([part.line_numbers for part in parts]),
    )
