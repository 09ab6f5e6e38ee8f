"""Aligns columns that have their own times on the readings of one sensor."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal.errors import BadInput
from models.fusion.readers.columns import Column

GAP_FACTOR = 1.75  # times the usual interval: above any jitter, and below the 2 of one lost sample
_STALE_FACTOR = 0.9  # times the usual interval: the age at which the next reading is due
_CLOCK_RATE_TOLERANCE = 0.9  # rates this close count as equal
_MAX_SPAN_RATIO = 500  # a mistaken unit gives 1,000
_MIN_SPAN_ROWS = 10  # fewer rows may be a list of events

Sessions = dict[str, list[np.ndarray]]  # by group, the rows of each stretch in which time doesn't decrease


class Stream(NamedTuple):
    """One file's columns. Without a time column, `times` counts the rows."""

    path: Path
    columns: dict[Column, np.ndarray]
    times: np.ndarray
    groups: np.ndarray | None
    line_numbers: np.ndarray
    restart_line_numbers: list[int]

    def split_into_sessions(self) -> Sessions:
        rows = np.arange(len(self.times), dtype=np.int32)
        if self.groups is None:
            rows_by_group = {"": rows}
        else:
            names, codes = encode_groups(self.groups)
            parts = np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
            rows_by_group = dict(zip(names, parts, strict=True))
        return {
            name: np.split(group_rows, np.flatnonzero(np.diff(self.times[group_rows]) < 0) + 1)
            for name, group_rows in rows_by_group.items()
        }


def encode_groups(groups: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the distinct names in order of appearance, and each row's index among them."""
    starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
    codes: dict[str, int] = {}
    run_codes = np.array([codes.setdefault(name, len(codes)) for name in groups[starts]], np.int32)
    return list(codes), np.repeat(run_codes, np.diff(starts, append=len(groups)))


def measure_interval(times: np.ndarray) -> float:
    """Return the usual interval of `times`, or 0. Equal times, from a coarse clock, don't count."""
    intervals = np.diff(times)
    intervals = intervals[intervals > 0]
    return float(np.quantile(intervals, 0.75, method="lower")) if len(intervals) else 0.0


def select_clock(streams: Sequence[Stream], candidates: Sequence[Column]) -> tuple[Stream, Column]:
    """Return the first of `candidates` that has about the highest rate."""
    owners = {column: stream for column in candidates for stream in streams if column in stream.columns}
    rates = {
        column: max(0, int(_has_value(owner.columns[column]).sum()) - 1) / (float(np.ptp(owner.times)) or 1.0)
        for column, owner in owners.items()
    }
    min_rate = _CLOCK_RATE_TOLERANCE * max(rates.values())
    column = next(name for name, rate in rates.items() if rate >= min_rate)
    return owners[column], column


def align_streams(
    streams: Sequence[Stream], clock: Stream, clock_column: Column
) -> tuple[list[np.ndarray], dict[Column, np.ndarray]]:
    """Return the rows of `clock` by session, and each column's latest value at those rows.

    The rows are those in which `clock_column` has a reading, or in which its reading is overdue.
    """
    own_sessions = clock.split_into_sessions()
    all_rows = list(chain(*own_sessions.values()))
    has_reading = _has_value(clock.columns[clock_column])
    held_rows = _find_held_rows(clock, clock_column, all_rows, clock, all_rows)
    sessions = [rows[has_reading[rows] | (held < 0)] for rows, held in zip(all_rows, held_rows, strict=True)]
    columns = {}
    for stream in streams:
        source_sessions = all_rows if stream is clock else _match_sessions(clock, own_sessions, stream)
        for column in list(stream.columns):
            rows = np.concatenate(_find_held_rows(stream, column, source_sessions, clock, sessions))
            columns[column] = values = stream.columns.pop(column)[rows]
            values[rows < 0] = "" if values.dtype == object else np.nan
    return sessions, columns


def _has_value(values: np.ndarray) -> np.ndarray:
    return values != "" if values.dtype == object else ~np.isnan(values).all((1, 2))


def _match_sessions(clock: Stream, clock_sessions: Sessions, stream: Stream) -> list[np.ndarray]:
    """Return the rows of `stream` that belong to each session of `clock`."""
    sessions, matches = stream.split_into_sessions(), []
    if stream.groups is None and len(sessions[""]) == sum(map(len, clock_sessions.values())) > 1:
        return sessions[""]
    for name, clock_parts in clock_sessions.items():
        parts = sessions.get("" if stream.groups is None else name, [np.empty(0, int)] * len(clock_parts))
        if len(parts) != len(clock_parts):
            owner, rows = (stream, parts[1]) if len(parts) > len(clock_parts) else (clock, clock_parts[1])
            message = f"the time goes backwards, so {stream.path.name} can't be joined to {clock.path.name}"
            raise BadInput(f"{message}; sort or split the file", owner.path, int(owner.line_numbers[rows[0]]))
        matches += parts
    return matches


def _find_held_rows(
    stream: Stream,
    column: Column,
    sessions: list[np.ndarray],
    clock: Stream,
    clock_sessions: list[np.ndarray],
) -> list[np.ndarray]:
    """For each row of `clock_sessions`, return the row of the latest value of `column`, or -1 if it is stale.

    A value is current until the next, unless that one is late or never comes.
    """
    values = stream.columns[column]
    has_value = _has_value(values)
    # A file that lists only the changes of class: each holds until the next row, which may be empty.
    is_event_list = values.dtype == object and stream is not clock and _lists_changes(values, sessions)
    distinct_sessions = {id(rows): rows if is_event_list else rows[has_value[rows]] for rows in sessions}
    interval = measure_interval(stream.times[np.concatenate(list(distinct_sessions.values()))])
    held_rows = []
    for session, clock_rows in zip(sessions, clock_sessions, strict=True):
        rows = distinct_sessions[id(session)]
        if not len(rows):
            held_rows.append(np.full(len(clock_rows), -1))
            continue
        times, clock_times = stream.times[rows], clock.times[clock_rows]
        # Within one file, the order of the rows decides between equal times.
        keys, queries = (rows, clock_rows) if stream is clock else (times, clock_times)
        indexes = np.searchsorted(keys, queries, side="right") - 1
        is_stale = indexes < 0
        if not is_event_list:
            precedes_gap = np.diff(times, append=np.inf) > GAP_FACTOR * interval
            is_stale |= precedes_gap[indexes] & (clock_times - times[indexes] > _STALE_FACTOR * interval)
        held_rows.append(np.where(is_stale, -1, rows[indexes]))
    return held_rows


def _lists_changes(labels: np.ndarray, sessions: list[np.ndarray]) -> bool:
    return all((labels[rows[1:]] != labels[rows[:-1]]).all() for rows in sessions)


def require_overlap(clock: Stream, stream: Stream) -> None:
    """Raise BadInput if no time of `stream` is near those of `clock`, as with different units or zones."""
    (start, end), (other_start, other_end) = ((s.times.min(), s.times.max()) for s in (clock, stream))
    duration = max(end - start, other_end - other_start)
    overlap = min(end, other_end) - max(start, other_start)
    if overlap < 0 or (len(stream.times) > _MIN_SPAN_ROWS and overlap * _MAX_SPAN_RATIO < duration):
        raise BadInput(
            f"its times run from {other_start:.12g} to {other_end:.12g} s, and those of {clock.path.name} "
            f"from {start:.12g} to {end:.12g} s; check their units in `time`, and their time zones",
            stream.path,
        )
