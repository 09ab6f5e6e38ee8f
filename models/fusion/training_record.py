"""The readings that a model was trained on, as hashes, and the search for them in other data.

A row is one sample of every channel. Coarse sensors repeat rows by chance, so a match alone doesn't prove a
copy. Each index therefore holds the hashes that training saw in one context only, with the rate at which new
data is expected to match them. A count of matches far above that rate is evidence of a copy.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hal.errors import BadInput
from models.fusion.dataset import Examples
from models.training.fingerprints import (
    HASH_COUNT,
    encode_floats,
    hash_columns,
    hash_runs,
    is_member,
    pack_hashes,
    unpack_hashes,
)

_RUN_LENGTH = 16
_SAMPLED_HASH_COUNT = 2048  # the size of every index but that of the rows
_MAX_ROUNDED_VALUES = 1_000_000
_MAX_DIGITS = 7  # float32 holds no more
_NEGLIGIBLE_FRACTION = 0.02
_RUN_MATCH_MARGIN = 4  # neighbouring runs overlap, so chance matches come in clusters
_MIN_EXPECTED_NOVEL_COUNT = 30


class _HashIndex(NamedTuple):
    hashes: np.ndarray  # sorted
    match_rate: float  # expected in new data, for each of its distinct transitions

    @classmethod
    def build(cls, sequences: np.ndarray, max_count: int | None = None) -> Self:
        """Index the hashes that have one context in `sequences`, or the smallest `max_count` of them."""
        values, context_counts = _count_contexts(sequences)
        unique = values[context_counts == 1]
        # Good-Turing: new data matches the values seen once as often as those seen twice were repeated.
        rate = 2 * np.count_nonzero(context_counts == 2) / max(1, context_counts.sum())
        if rate > _NEGLIGIBLE_FRACTION:  # correlated readings repeat more than that, so measure it too
            first, second = np.array_split(sequences, 2, axis=int(len(sequences) == 1))
            values, context_counts = _count_contexts(first)
            match_count, transition_count = _count_matches(second, values[context_counts == 1])
            rate = max(rate, match_count / max(1, transition_count))
        kept = unique[:max_count]
        return cls(kept, float(rate * len(kept) / max(1, len(unique)) + len(kept) / HASH_COUNT))

    def has_copy_evidence(self, sequences: np.ndarray, margin: int) -> bool:
        if not is_member(sequences, self.hashes).any():
            return False
        match_count, transition_count = _count_matches(sequences, self.hashes)
        expected = self.match_rate * transition_count
        return match_count > 1.5 * expected + 4 * math.sqrt(expected) + margin


class Overlap(NamedTuple):
    training_mask: np.ndarray  # for each example, whether it holds a training row
    ambiguity: str = ""  # if set, why the other examples can't be distinguished from training examples


@dataclass(frozen=True)
class TrainingRecord:
    """The examples of one call of `Model.train`."""

    recurring_rows: np.ndarray  # sorted hashes of the rows that `indexes["rows"]` excludes
    indexes: dict[str, _HashIndex]
    novelty_rate: float  # the Good-Turing estimate of the fraction of novel rows in new data
    split_digests: tuple[int, ...]

    @classmethod
    def build(cls, examples: Examples, sensor_names: Sequence[str]) -> Self:
        channels = _get_channels(examples, sensor_names)
        rows = hash_columns(map(encode_floats, channels))
        values, first_indexes = np.unique(rows, return_index=True)
        sequences = dict(_build_sequences(rows))
        indexes = {
            name: _HashIndex.build(hashes, None if name == "rows" else _SAMPLED_HASH_COUNT)
            for name, hashes in sequences.items()
        }
        sampled = np.unravel_index(
            first_indexes[: max(1000, _MAX_ROUNDED_VALUES // len(channels))], rows.shape
        )
        for name, hashes in _hash_rounded_rows(np.stack([channel[sampled] for channel in channels])):
            rounded, counts = np.unique(hashes, return_counts=True)
            kept = rounded[(counts == 1) & ~is_member(rounded, values)][: _SAMPLED_HASH_COUNT // 2]
            if len(kept):
                rate = 2 * (np.count_nonzero(counts == 2) + 1) / len(hashes)
                indexes[name] = _HashIndex(kept, float(rate * len(kept) / np.count_nonzero(counts == 1)))
        unique = indexes["rows"].hashes
        novelty_rate = len(unique) / int(_count_contexts(sequences["rows"])[1].sum())
        return cls(values[~is_member(values, unique)], indexes, novelty_rate, examples.split_digests)

    def find_overlap(self, examples: Examples, sensor_names: Sequence[str]) -> Overlap:
        rows = hash_columns(map(encode_floats, _get_channels(examples, sensor_names)))
        sequences = dict(_build_sequences(rows))
        evidence = {
            name
            for name, index in self.indexes.items()
            if index.has_copy_evidence(
                sequences.get(name, sequences["rows"]), _RUN_MATCH_MARGIN * ("runs" in name)
            )
        }
        is_same_data = bool(self.split_digests) and self.split_digests[:1] == examples.split_digests[:1]
        is_same_split = is_same_data and self.split_digests == examples.split_digests
        if not is_same_split and (is_same_data or self._lacks_novel_rows(sequences["rows"])):
            evidence.add("rearranged")
        training_mask = np.asarray(is_member(rows, self.indexes["rows"].hashes).any(1))
        chance_fraction = self.indexes["rows"].match_rate * rows.shape[1]
        if not evidence and (chance_fraction > _NEGLIGIBLE_FRACTION or self.novelty_rate < 0.5):
            return Overlap(np.zeros(len(rows), bool))
        if any(name.startswith("rounded") for name in evidence):
            return Overlap(training_mask, "the data holds training rows that were saved with fewer digits")
        if evidence <= {"rows"} and (is_same_split or training_mask.mean() <= _NEGLIGIBLE_FRACTION):
            return Overlap(training_mask)
        recurring = is_member(rows, self.recurring_rows).any(1) & ~training_mask
        if evidence and _NEGLIGIBLE_FRACTION * np.count_nonzero(~training_mask) < np.count_nonzero(recurring):
            return Overlap(
                training_mask, "the data holds training rows, and its readings also repeat by chance"
            )
        return Overlap(training_mask | recurring if evidence else training_mask)

    def _lacks_novel_rows(self, sequences: np.ndarray) -> bool:
        """Whether far fewer rows are novel than in new data. This detects shuffled subsets of coarse rows."""
        values, context_counts = _count_contexts(sequences)
        is_known = is_member(values, self.indexes["rows"].hashes) | is_member(values, self.recurring_rows)
        expected = self.novelty_rate * context_counts.sum()
        return bool(expected >= _MIN_EXPECTED_NOVEL_COUNT and context_counts[~is_known].sum() < expected / 3)

    def serialize(self, prefix: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Return byte arrays whose names start with `prefix`, and a JSON-serializable configuration."""
        hashes = {"recurring": self.recurring_rows} | {
            name: index.hashes for name, index in self.indexes.items()
        }
        rates = {name: index.match_rate for name, index in self.indexes.items()}
        arrays = {prefix + name: pack_hashes(values) for name, values in hashes.items()}
        return arrays, {
            "match_rates": rates,
            "novelty_rate": self.novelty_rate,
            "split_digests": self.split_digests,
        }

    @classmethod
    def deserialize(cls, prefix: str, arrays: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> Self:
        indexes = {
            name: _HashIndex(unpack_hashes(arrays[prefix + name]), float(rate))
            for name, rate in config["match_rates"].items()
        }
        recurring_rows = unpack_hashes(arrays[prefix + "recurring"])
        return cls(recurring_rows, indexes, float(config["novelty_rate"]), tuple(config["split_digests"]))


def select_untrained(examples: Examples, overlap: Overlap) -> Examples:
    """Return the `examples` that hold no training row. Raises BadInput if they can't be identified."""
    if overlap.ambiguity or overlap.training_mask.all():
        message = (
            overlap.ambiguity or f"all {len(examples):,} examples hold rows that the model was trained on"
        )
        raise BadInput(
            f"there is no test score: {message}; use new data, or the training data's original split"
        )
    return examples.select_subset(~overlap.training_mask) if overlap.training_mask.any() else examples


def _get_channels(examples: Examples, sensor_names: Sequence[str]) -> list[np.ndarray]:
    """Return (examples, samples) for each channel. If sensors differ in samples, an example is one row."""
    readings = [examples.sensors[name].detach().numpy() for name in sensor_names]
    if len({sensor.shape[2] for sensor in readings}) > 1:
        readings = [sensor.reshape(len(sensor), -1, 1) for sensor in readings]
    return [sensor[:, channel] for sensor in readings for channel in range(sensor.shape[1])]


def _build_sequences(rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each index's name and 2-D input. Runs identify copies of rows too coarse to identify singly."""
    sample_count = rows.shape[1]
    yield "rows", rows if sample_count > 1 else rows.T
    if sample_count >= 4:  # half a window also matches windows that start at other rows
        yield "row runs", hash_runs(rows, min(sample_count // 2, _RUN_LENGTH))
    examples = hash_columns(rows.T)
    starts = np.flatnonzero(np.r_[True, examples[1:] != examples[:-1]])
    run_length_encoded = hash_columns([examples[starts], np.diff(starts, append=len(examples))])
    yield "example runs", hash_runs(run_length_encoded[None], _RUN_LENGTH)


def _count_contexts(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct hashes, and for each the number of other hashes that directly precede it.

    Overlapping windows, held readings and repeated blocks thus count once. A hash with no predecessor counts
    as 1, and a frequent one as at least 3.
    """
    values, counts = np.unique(sequences, return_counts=True)
    previous, current = sequences[:, :-1], sequences[:, 1:]
    changed = previous != current
    previous, current = previous[changed], current[changed]
    _, first_indexes = np.unique(hash_columns([previous, current]), return_index=True)
    value_indexes = np.searchsorted(values, current)
    context_counts = np.bincount(value_indexes[first_indexes], minlength=len(values))
    entry_counts = np.bincount(value_indexes, minlength=len(values))
    min_count = 5 * (sequences.shape[1] if len(sequences) > 1 else 1)  # windows may overlap by their length
    is_frequent = (counts >= max(min_count, sequences.size / 20)) | (
        entry_counts >= max(min_count, sequences.size / 100)
    )
    return values, np.maximum(context_counts, np.where(is_frequent, 3, 1))


def _count_matches(sequences: np.ndarray, sorted_hashes: np.ndarray) -> tuple[int, int]:
    """Return how many of `sorted_hashes` occur in `sequences`, and its number of distinct transitions."""
    values, context_counts = _count_contexts(sequences)
    return int(is_member(values, sorted_hashes).sum()), int(context_counts.sum())


def _hash_rounded_rows(channels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a name and the rows' hashes for each fixed number of decimals or of significant digits."""
    values = channels.astype(np.float64)
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    for digits in range(_MAX_DIGITS + 1):
        for notation, scale in ("f", 10.0**digits), ("e", 10.0 ** (digits - exponents.clip(-99, 99))):
            yield f"rounded .{digits}{notation}", hash_columns(encode_floats(np.rint(values * scale) / scale))
