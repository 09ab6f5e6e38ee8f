"""The columns of a table or of an NPZ archive, behind one interface."""

import re
import zipfile
import zlib
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal.errors import BadInput, InvalidValueError, format_unknown_name
from models.fusion.readers.table_blocks import MAX_BYTES, TableFile
from models.fusion.readers.table_cells import FAILED, LabelEncoder, NumberParser, parse_times
from sonarbench_common.table import NUMBER_PATTERN

MAX_ARRAY_BYTES = 4 * MAX_BYTES
_LARGE_TABLE_VALUES = 4_000_000  # above this, readings are stored as float32 where that is precise enough
_MAX_FLOAT32_OFFSET = 16  # times a column's range, so that the rounding error is under a millionth of it
_CHANNEL_PATTERN = re.compile(r"(.+)\[ *(\d{1,9}) *\]")

Column = int | str  # a name, or a number counted from 1


class ColumnValues(NamedTuple):
    """What was read from one file."""

    numbers: dict[Column, np.ndarray]  # (rows, channels, samples); NaN in an empty cell, or `FAILED`
    labels: dict[Column, np.ndarray]
    times: np.ndarray | None  # in seconds
    line_numbers: np.ndarray
    restart_line_numbers: list[int]


class TimeColumn(NamedTuple):
    column: Column
    seconds_per_unit: float


class TableColumns:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, TableFile(path)
        self.head = self._file.head

    def find_column(self, column: Column) -> int:
        """Return the index of `column`, or raise InvalidValueError."""
        column = _remove_file_prefix(column, self.path)
        if isinstance(column, int):
            if not 1 <= column <= self.head.column_count:
                raise InvalidValueError(
                    f"{self.path.name} has columns 1 to {self.head.column_count}, and no {column}"
                )
            return column - 1
        if not self.head.column_names:
            raise InvalidValueError(
                f"{self.path.name} has no header with '{column}'; number its columns, from 1"
            )
        try:
            return self.head.get_column_index(column)
        except BadInput as error:
            raise InvalidValueError(f"in {self.path.name}, {error.message}") from None

    def read_values(
        self, numbers: Mapping[Column, Collection[float | str]], labels: list[Column], time: TimeColumn | None
    ) -> ColumnValues:
        """Read the file once. `numbers` has each numeric column, with its values that mark a failure."""
        failure_texts: dict[int, set[str]] = {}
        for column, markers in numbers.items():
            texts = {marker.lower() for marker in markers if isinstance(marker, str)}
            failure_texts.setdefault(self.find_column(column), set()).update(texts)
        time_index = self.find_column(time.column) if time else None
        is_numeric_time = time_index is not None and any(
            map(NUMBER_PATTERN.fullmatch, self.head.get_cells(time_index)[:10])
        )
        if time_index is not None and is_numeric_time:
            failure_texts.setdefault(time_index, set())
        parser, encoder = NumberParser(self.head, failure_texts), LabelEncoder()
        # A buffer grows in place, whereas joining a list of blocks would leave their memory allocated.
        number_buffers = {index: bytearray() for index in failure_texts}
        label_buffers = {self.find_column(column): bytearray() for column in labels}
        time_buffer, line_buffer = bytearray(), bytearray()
        for block in self._file.read_blocks():
            line_buffer += block.line_numbers.data
            for index, values in parser.parse_block(block).items():
                number_buffers[index] += values.data
            for index, buffer in label_buffers.items():
                buffer += encoder.encode_cells(block.columns[index]).data
            if time_index is not None and not is_numeric_time:
                time_buffer += parse_times(block, time_index, self.head).data
        parser.validate_numbers()
        line_numbers, times = np.frombuffer(line_buffer, np.int32), None
        if time:
            times = np.frombuffer(time_buffer)
            if is_numeric_time:
                times = np.frombuffer(number_buffers[self.find_column(time.column)]) * time.seconds_per_unit
        is_large = len(line_numbers) * len(numbers) > _LARGE_TABLE_VALUES
        readings = {column: np.frombuffer(number_buffers[self.find_column(column)]) for column in numbers}
        number_buffers.clear()  # so that each column is freed once it is converted
        for column, markers in numbers.items():
            values = _mark_failures(readings[column], markers)
            readings[column] = (_narrow_to_float32(values) if is_large else values)[:, None, None]
        label_codes = {
            name: np.frombuffer(label_buffers[self.find_column(name)], np.int32) for name in labels
        }
        return ColumnValues(
            readings,
            {column: encoder.decode_labels(codes) for column, codes in label_codes.items()},
            times,
            line_numbers,
            self._file.restart_line_numbers,
        )


class ArrayColumns:
    """An array is (rows,), (rows, channels) or (rows, channels, samples). `name[0]` is its first channel."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_ARRAY_BYTES:
                    raise BadInput(f"its arrays exceed the limit of {MAX_ARRAY_BYTES // 10**9} GB", path)
            with np.load(path, allow_pickle=False) as arrays:
                self.arrays = {name: np.asarray(arrays[name]) for name in arrays}
        except (OSError, EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise BadInput(f"can't be read as arrays of numbers or text: {error}", path) from None
        self._row_count = 0  # set by the first `find_column`

    def find_column(self, column: Column) -> tuple[str, int | None]:
        column = str(_remove_file_prefix(column, self.path))
        channel_match = _CHANNEL_PATTERN.fullmatch(column)
        requested_name = channel_match[1] if channel_match else column
        name = (
            requested_name
            if requested_name in self.arrays
            else {key.lower(): key for key in self.arrays}.get(requested_name.lower())
        )
        if name is None:
            raise InvalidValueError(
                f"in {self.path.name}, {format_unknown_name('array', requested_name, self.arrays)}"
            )
        shape = self.arrays[name].shape
        if not 1 <= len(shape) <= 3 or 0 in shape:
            raise InvalidValueError(f"'{name}' has the shape {shape}; expected 1 to 3 non-empty axes")
        if channel_match and (len(shape) == 1 or int(channel_match[2]) >= shape[1]):
            raise InvalidValueError(f"'{name}' has the shape {shape}, and so no channel {channel_match[2]}")
        self._row_count = self._row_count or shape[0]
        if shape[0] != self._row_count:
            raise InvalidValueError(f"'{name}' has {shape[0]} rows, and the others have {self._row_count}")
        return name, int(channel_match[2]) if channel_match else None

    def read_values(
        self, numbers: Mapping[Column, Collection[float | str]], labels: list[Column], time: TimeColumn | None
    ) -> ColumnValues:
        """As `TableColumns.read_values`."""
        return ColumnValues(
            {column: _mark_failures(self._read_numbers(column), numbers[column]) for column in numbers},
            {column: self._read_labels(column) for column in labels},
            self._read_times(time) if time else None,
            np.arange(1, self._row_count + 1),
            [],
        )

    def _read_numbers(self, column: Column) -> np.ndarray:
        values = self._get_array(column)
        if values.dtype.kind not in "biuf":
            raise BadInput(f"'{column}' has dtype {values.dtype.name}; expected numbers", self.path)
        if len(infinite_rows := np.flatnonzero(np.isinf(values).any((1, 2)))):
            raise BadInput(f"'{column}' is infinite in row {infinite_rows[0] + 1}", self.path)
        return values if values.dtype == np.float32 else values.astype(float)

    def _read_labels(self, column: Column) -> np.ndarray:
        texts, indexes = np.unique(self._get_vector(column).astype(str), return_inverse=True)
        encoder = LabelEncoder()
        return encoder.decode_labels(encoder.encode_texts(texts.tolist())[indexes])

    def _read_times(self, time: TimeColumn) -> np.ndarray:
        values = self._get_vector(time.column)
        if values.dtype.kind == "M":
            return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return self._read_numbers(time.column)[:, 0, 0].astype(float) * time.seconds_per_unit

    def _get_vector(self, column: Column) -> np.ndarray:
        values = self._get_array(column)
        if values.shape[1:] != (1, 1):
            raise BadInput(f"'{column}' must have one value in each row", self.path)
        return values[:, 0, 0]

    def _get_array(self, column: Column) -> np.ndarray:
        name, channel = self.find_column(column)
        values = self.arrays[name] if channel is None else self.arrays[name][:, [channel]]
        return values.reshape(*values.shape, *[1] * (3 - values.ndim))


ColumnSource = TableColumns | ArrayColumns


def open_columns(path: Path) -> ColumnSource:
    return ArrayColumns(path) if path.suffix.lower() == ".npz" else TableColumns(path)


def has_column(file: ColumnSource, column: Column) -> bool:
    try:
        file.find_column(column)
    except InvalidValueError:
        return False
    return True


def _remove_file_prefix(column: Column, path: Path) -> Column:
    """`sonar*.csv:value` names the column `value` only in the files that match the pattern."""
    pattern, _, name = str(column).partition(":")
    if name and "." in pattern and fnmatchcase(path.name.lower(), pattern.strip().lower()):
        return int(name) if name.strip().isdecimal() else name.strip()
    return column


def _mark_failures(values: np.ndarray, markers: Collection[float | str]) -> np.ndarray:
    for marker in markers:
        if not isinstance(marker, str):
            values = np.where(values == values.dtype.type(marker), FAILED, values)
    return values


def _narrow_to_float32(values: np.ndarray) -> np.ndarray:
    is_reading = np.isfinite(values)
    low, high = values.min(initial=np.inf, where=is_reading), values.max(initial=-np.inf, where=is_reading)
    magnitude = max(-low, high)
    is_precise = low >= high or magnitude <= _MAX_FLOAT32_OFFSET * (high - low)
    return values.astype(np.float32) if is_precise and magnitude < 1e30 else values
