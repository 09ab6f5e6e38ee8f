"""Splitting rows into training and test rows, and then windowing each split."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from hal.errors import InvalidValueError, format_unknown_name
from models.fusion.dataset import DataSet, Examples
from models.fusion.readers.description import Description
from models.fusion.readers.table_cells import normalize_label
from models.fusion.readers.timeline import encode_groups
from models.training.fingerprints import HASH_COUNT, encode_floats, hash_columns

MAX_VALUES = 500_000_000  # in all the windows together


def compute_test_mask(description: Description, groups: np.ndarray) -> np.ndarray:
    """Mark the rows of `description.test`, or else the last groups, or a single group's last rows."""
    group_names, group_indexes = encode_groups(groups)
    test_groups = [normalize_label(name) for name in description.test]
    for name in test_groups:
        if name not in group_names:
            raise InvalidValueError(
                format_unknown_name("group", name, [group for group in group_names[:50] if group]), ("test",)
            )
    if not test_groups and len(group_names) == 1:
        return np.arange(len(groups)) >= round(len(groups) * (1 - description.test_share))
    if not test_groups and description.test_share:
        test_groups = group_names[
            -min(max(1, round(len(group_names) * description.test_share)), len(group_names) - 1) :
        ]
    test_group_set = set(test_groups)
    return np.array([name in test_group_set for name in group_names])[group_indexes]


def build_windows(
    description: Description,
    rows: Examples,
    is_session_start: np.ndarray,
    test_mask: np.ndarray,
    source_paths: tuple[Path, ...],
) -> DataSet:
    """Window `rows` within each session and split. A window's target is that of its last row.

    The sensors are moved out of `rows`, so that they are in memory only once.
    """
    window = description.window
    starts = np.flatnonzero(is_session_start | np.diff(test_mask, prepend=test_mask[0]))
    lengths = np.diff(starts, append=len(rows))
    window_counts = np.maximum(0, (lengths - window) // description.stride + 1)
    first_ends = starts + window - 1 - (window_counts.cumsum() - window_counts) * description.stride
    window_ends = np.repeat(first_ends, window_counts) + np.arange(window_counts.sum()) * description.stride
    if not len(window_ends):
        hint = "; if gaps in time split it, set `max_gap`" if description.time else ""
        message = f"a window is {window} rows, and the longest recording has {lengths.max()}{hint}"
        raise InvalidValueError(message, ("window",))
    value_count = (
        len(window_ends) * window * sum(channels * samples for channels, samples in rows.shapes.values())
    )
    if value_count > MAX_VALUES:
        message = (
            f"the windows hold {value_count:,} values, over the limit of {MAX_VALUES:,}; use a longer stride"
        )
        raise InvalidValueError(message, ("stride",))

    split_digests = _compute_split_digests(rows, test_mask)
    part_ends = window_ends[~test_mask[window_ends]], window_ends[test_mask[window_ends]]
    train, test = (
        replace(rows, sensors={}, split_digests=split_digests).select_subset(ends) for ends in part_ends
    )
    for name in list(rows.sensors):
        # A view of (window starts, channels, rows in a window, samples).
        windows = rows.sensors.pop(name).unfold(0, window, 1).transpose(2, 3)
        for part, ends in zip((train, test), part_ends, strict=True):
            part.sensors[name] = windows[torch.from_numpy(ends - (window - 1))].flatten(2).contiguous()
    return DataSet("own", train, test, source_paths=source_paths)


def _compute_split_digests(rows: Examples, test_mask: np.ndarray) -> tuple[int, ...]:
    sensors = (rows.sensors[name].flatten(1).numpy() for name in sorted(rows.sensors))
    hashes = hash_columns(encode_floats(column) for readings in sensors for column in readings.T)
    return tuple(int(part.sum()) % HASH_COUNT for part in (hashes, hashes[test_mask]))
