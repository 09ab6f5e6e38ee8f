"""Reads one recording: a file, or several files that are joined by time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal.errors import BadInput, InvalidValueError
from models.fusion.readers import timeline
from models.fusion.readers.columns import Column, ColumnSource, TimeColumn, has_column
from models.fusion.readers.description import SECONDS_PER_UNIT, Description
from models.fusion.readers.timeline import Stream


class Recording(NamedTuple):
    """Aligned rows. Those of a session are adjacent, and a window stays within one session."""

    path: Path  # the file of `line_numbers`
    columns: dict[Column, np.ndarray]  # the sensors', and the target if it is there
    groups: np.ndarray | None
    line_numbers: np.ndarray
    is_session_start: np.ndarray


@contextmanager
def attach_key_to_errors(*key: str) -> Iterator[None]:
    try:
        yield
    except InvalidValueError as error:
        raise InvalidValueError(error.message, key) from None


def group_into_recordings(
    description: Description, files: Sequence[ColumnSource]
) -> list[Sequence[ColumnSource]]:
    """Join files that have different columns: the first of each kind, then the second, and so on."""
    columns = [*description.sensor_columns, description.target.column]
    kinds: dict[frozenset[Column], list[ColumnSource]] = {}
    for file in files:
        kinds.setdefault(frozenset(column for column in columns if has_column(file, column)), []).append(file)
    # If no kind has a column of its own, some files merely lack one.
    if len(kinds) == 1 or frozenset() in kinds or frozenset().union(*kinds) in kinds:
        return [[file] for file in files]
    if not description.time:
        raise InvalidValueError("these files have different columns; add `time` to join them", ("data",))
    if len({len(members) for members in kinds.values()}) > 1:
        counts = ", ".join(f"{len(members)} like {members[0].path.name}" for members in kinds.values())
        raise InvalidValueError(f"a recording needs one file of each kind, but there are {counts}", ("data",))
    return list(zip(*kinds.values(), strict=True))


def read_recording(
    description: Description, files: Sequence[ColumnSource], require_targets: bool
) -> Recording:
    owners = _find_column_owners(description, files, require_targets)
    streams = [
        _read_stream(description, file, [column for column in owners if owners[column] is file])
        for file in files
    ]
    clock = streams[0]
    if description.time:
        clock, clock_column = timeline.select_clock(streams, description.clock_columns)
        for stream in streams:
            timeline.require_overlap(clock, stream)
    if description.group is not None and clock.groups is None:
        with attach_key_to_errors("group"):
            next(file for file in files if file.path == clock.path).find_column(description.group)
    if description.time:
        sessions, columns = timeline.align_streams(streams, clock, clock_column)
        rows = np.concatenate(sessions)
    else:
        sessions = list(chain(*clock.split_into_sessions().values()))
        rows = np.concatenate(sessions)
        columns = {column: clock.columns.pop(column)[rows] for column in owners}
    times, line_numbers = clock.times[rows], clock.line_numbers[rows]
    max_gap = description.max_gap or timeline.GAP_FACTOR * timeline.measure_interval(times)
    is_session_start = np.diff(times, prepend=times[0]) > max_gap
    is_session_start[1:] |= np.diff(np.searchsorted(clock.restart_line_numbers, line_numbers)) > 0
    is_session_start[np.cumsum([0, *map(len, sessions[:-1])])] = True
    groups = None if clock.groups is None else clock.groups[rows]
    return Recording(clock.path, columns, groups, line_numbers, is_session_start)


def _find_column_owners(
    description: Description, files: Sequence[ColumnSource], require_targets: bool
) -> dict[Column, ColumnSource]:
    def find_owner(column: Column) -> ColumnSource:
        owners = [file for file in files if has_column(file, column)]
        if len(owners) > 1:
            names = " and ".join(owner.path.name for owner in owners[:2])
            raise InvalidValueError(f"{names} both have '{column}'; write '{owners[0].path.name}:{column}'")
        if not owners and len(files) > 1:
            raise InvalidValueError(f"none of {', '.join(file.path.name for file in files)} has '{column}'")
        (owners or files)[0].find_column(column)
        return owners[0]

    owners: dict[Column, ColumnSource] = {}
    for name, columns in description.sensors.items():
        with attach_key_to_errors("sensors", name):
            owners |= {column: find_owner(column) for column in columns}
    target = description.target.column
    if require_targets or any(has_column(file, target) for file in files):
        with attach_key_to_errors("target"):
            owner = find_owner(target)
            sensor_keys = [owner.find_column(column) for column in owners if owners[column] is owner]
            if owner.find_column(target) in sensor_keys:
                raise InvalidValueError(f"'{target}' is also a sensor, which would leak the target")
        owners[target] = owner
    return owners


def _read_stream(description: Description, file: ColumnSource, columns: list[Column]) -> Stream:
    label, group, time = description.target.label, description.group, None
    if description.time:
        name, unit = max(description.time, key=lambda pair: has_column(file, pair[0]))
        with attach_key_to_errors("time"):
            file.find_column(name)
        time = TimeColumn(name, SECONDS_PER_UNIT[unit])
    label_columns = [column for column in columns if column == label]
    label_columns += [group] if group is not None and has_column(file, group) else []
    numbers = {column: description.get_failure_markers(column) for column in columns if column != label}
    values = file.read_values(numbers, label_columns, time)
    line_numbers, groups = values.line_numbers, None if group is None else values.labels.get(group)
    # Without a time column, the rows of other groups make the gaps.
    times = np.arange(len(line_numbers), dtype=np.int32) if values.times is None else values.times
    if not len(line_numbers):
        raise BadInput("there are no complete rows in this file", file.path)
    for line_number in line_numbers[np.isnan(times)][:1]:
        raise BadInput("this row has no time", file.path, int(line_number))
    for line_number in [] if groups is None else line_numbers[groups == ""][:1]:
        raise BadInput(f"this row has no '{group}'", file.path, int(line_number))
    stream_columns = values.numbers | {column: values.labels[column] for column in columns if column == label}
    return Stream(file.path, stream_columns, times, groups, line_numbers, values.restart_line_numbers)
