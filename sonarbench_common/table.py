"""Parsing numeric tables in the text formats of data loggers and spreadsheets."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal.errors import BadInput, format_unknown_name

HEAD_LINE_COUNT = 2000
_SEPARATORS = ("\t", ";", "|", ",", " ")  # in order of preference: commas may be decimal ones
_SAMPLE_LINES = 200
_NAN_TOKENS = {"nan", "+nan", "-nan"}  # C's printf gives NaN a sign
MISSING_TOKENS = {"", "na", "n/a", "#n/a", "null", *_NAN_TOKENS}
_NON_FINITE_TOKENS = {"inf", "+inf", "-inf", *MISSING_TOKENS}
_DECIMAL_MARK_NAMES = {",": "comma", ".": "point"}
NUMBER_PATTERN = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
THOUSANDS_PATTERN = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")

Row = tuple[str, ...]  # as lists, the garbage collector's passes over them would double the time to read


@dataclass
class Table:
    file: Path
    column_names: list[str]  # the header in lower case; empty if the file has none
    rows: list[Row]
    line_numbers: list[int]  # of each row

    @property
    def column_count(self) -> int:
        return len(self.rows[0])

    def get_column_index(self, name: str) -> int:
        """Return the index of the column `name`, ignoring letter case and spacing."""
        normalized_name = normalize_column_name(name)
        if self.column_names.count(normalized_name) != 1:
            message = f"two columns are named '{name}'" if normalized_name in self.column_names else None
            raise BadInput(
                message or format_unknown_name("column", name, self.column_names),
                self.file,
                self.line_numbers[0] - 1 or 1,
            )
        return self.column_names.index(normalized_name)

    def get_cells(self, column_index: int) -> list[str]:
        return [row[column_index].strip() for row in self.rows]

    def parse_numbers(self, column_indices: Sequence[int], allow_missing: bool = False) -> np.ndarray:
        """Return the columns as a 2-D array. A missing value is NaN if `allow_missing`, or else an error."""
        values = np.empty((len(self.rows), len(column_indices)))
        for output_index, column in enumerate(column_indices):
            values[:, output_index] = list(self._parse_column(column, allow_missing))
        return values

    def _parse_column(self, column_index: int, allow_missing: bool) -> Iterator[float]:
        label = (
            f"column '{self.column_names[column_index]}'"
            if self.column_names
            else f"column {column_index + 1}"
        )
        cells = self.get_cells(column_index)
        ambiguous_mark = self._find_ambiguous_mark(cells)
        for cell, line in zip(cells, self.line_numbers, strict=True):
            if cell.lower() in MISSING_TOKENS and allow_missing:
                yield np.nan
            elif not NUMBER_PATTERN.fullmatch(cell):
                raise BadInput(f"{label} has '{cell:.40}' where a number is needed", self.file, line)
            elif ambiguous_mark and ambiguous_mark in cell:
                mark_name = _DECIMAL_MARK_NAMES[ambiguous_mark]
                message = (
                    f"{label} has '{cell}', whose {mark_name} could mark decimals or thousands; "
                    "save the file with decimal points, and without thousands separators"
                )
                raise BadInput(message, self.file, line)
            elif np.isfinite(number := float(cell.replace(",", ".").replace("−", "-"))):
                yield number
            else:
                raise BadInput(f"{label} has '{cell:.40}', which is too large", self.file, line)

    def _find_ambiguous_mark(self, cells: list[str]) -> str:
        """Return the mark in `cells` that could be a decimal or a thousands separator, or an empty string.

        The column's cells decide what `1,234` means if they can, and otherwise the other columns do.
        """
        marks = [
            mark
            for mark in _DECIMAL_MARK_NAMES
            if any(mark in cell and NUMBER_PATTERN.fullmatch(cell) for cell in cells)
        ]
        if len(marks) != 1:
            return "," if marks else ""
        (mark,) = marks
        if _is_decimal_mark(mark, cells):
            return ""
        decimal_mark = "," if self._has_decimal_commas and not self._has_decimal_points else "."
        return "" if mark == decimal_mark else mark

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return _is_decimal_mark(",", chain.from_iterable(self.rows))

    @cached_property
    def _has_decimal_points(self) -> bool:
        return _is_decimal_mark(".", chain.from_iterable(self.rows))


def _is_decimal_mark(mark: str, cells: Iterable[str]) -> bool:
    """Whether a number in `cells` has `mark` at a position where it can't be a thousands separator."""
    marked_cells = (cell.strip() for cell in cells if mark in cell)
    return any(
        NUMBER_PATTERN.fullmatch(cell) and not THOUSANDS_PATTERN.fullmatch(cell) for cell in marked_cells
    )


class Layout(NamedTuple):
    """A table's format, as its first lines show it."""

    separator: str
    header: Row  # empty if the file has none
    width: int  # the number of cells in a row
    first_line_number: int  # of the first data row

    def fit_row(self, row: Row, file: Path, line_number: int) -> Row:
        """Return `row` without any empty cells beyond `width`. Raises BadInput if it has another width."""
        if len(row) != self.width and not len(_trim_row(row)) <= self.width < len(row):
            raise BadInput(
                f"this row has {len(row)} cells, and the others have {self.width}", file, line_number
            )
        return row[: self.width]

    def build_table(self, file: Path, rows: list[Row], line_numbers: list[int]) -> Table:
        """Return a table of `rows`, without the last columns that have neither a name nor a value."""
        column_count = max(len(_trim_row(row)) for row in (self.header, *rows))
        names = [normalize_column_name(cell) for cell in (*self.header, *[""] * column_count)]
        return Table(
            file,
            names[:column_count] if self.header else [],
            [row[:column_count] for row in rows],
            line_numbers,
        )


def parse_table(text: str, file: Path) -> Table:
    """Parse `text`, detecting its separator and header. Titles, empty rows and # comments are skipped."""
    lines = text.splitlines(keepends=True)
    layout = detect_layout(lines, file)
    rows = {
        line_number: layout.fit_row(row, file, line_number)
        for line_number, row in parse_rows(lines, layout.separator, file)
        if line_number >= layout.first_line_number
    }
    return layout.build_table(file, list(rows.values()), list(rows))


def detect_layout(lines: list[str], file: Path) -> Layout:
    """Detect the separator, the header and the first data row from the first `HEAD_LINE_COUNT` lines."""
    lines = lines[:HEAD_LINE_COUNT]
    sample = [line for line in lines if line.strip()][:_SAMPLE_LINES]
    separator = max(_SEPARATORS, key=lambda candidate: _score_separator(sample, candidate, file))
    numbered_rows = list(parse_rows(lines, separator, file))
    rows = [row for _, row in numbered_rows]
    first_index = _find_first_data_row(rows[:_SAMPLE_LINES])
    if first_index is None:
        raise BadInput("there are no rows of numbers in this file", file, 1)
    first_index -= _count_failed_samples(rows[: first_index + _SAMPLE_LINES], first_index)
    width_counts = Counter(map(len, rows[first_index:]))
    header = _select_header(rows[:first_index])
    if len(header) not in width_counts and len(_trim_row(header)) < len(_trim_row(rows[first_index])):
        header = ()  # a title
    width = len(header) if len(header) in width_counts else width_counts.most_common(1)[0][0]
    first_line_number = numbered_rows[first_index][0]
    if len(_trim_row(header)) > width:
        raise BadInput(
            f"the header has {len(header)} cells, and the rows have {width}", file, first_line_number
        )
    return Layout(separator, header, width, first_line_number)


def _count_failed_samples(rows: list[Row], first_index: int) -> int:
    """Count the rows directly above `rows[first_index]` whose numeric columns have only missing values."""
    columns = {
        column for row in rows[first_index:] for column, cell in enumerate(row) if _count_numbers((cell,))
    }
    count = 0
    for index in reversed(range(first_index)):
        cells = {cell.strip().lower() for column, cell in enumerate(rows[index]) if column in columns}
        is_title = cells == {""} and index == 0
        if is_title or len(rows[index]) != len(rows[first_index]) or not cells <= _NON_FINITE_TOKENS:
            break
        count += 1
    return count


def _select_header(rows: list[Row]) -> Row:
    """Return the first of `rows` with the most names: titles precede the header, and units follow it."""
    candidates = [row for row in rows if len(row) == len(rows[-1])]
    return max(candidates, key=lambda row: sum(bool(cell.strip()) for cell in row), default=())


def normalize_column_name(text: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", text).lower().split())


def _trim_row(row: Row) -> Row:
    """Return `row` without trailing empty cells."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def parse_rows(
    lines: Iterable[str], separator: str, file: Path, line_offset: int = 0
) -> Iterator[tuple[int, Row]]:
    """Yield each row that isn't empty or a comment, with the number of its last line."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in map(tuple, reader):
            if any(map(str.strip, row)) and not _is_comment(row, separator):
                yield line_offset + reader.line_num, row
    except csv.Error as error:
        raise BadInput(str(error), file, line_offset + reader.line_num) from None


def _is_comment(row: Row, separator: str) -> bool:
    """Whether `row` is a comment. A lone # is a column name, unless `separator` is a space."""
    return row[0].startswith(("# ", "##")) or (separator == " " and row[0] == "#")


def _count_numbers(row: Row) -> int:
    return sum(
        bool(NUMBER_PATTERN.fullmatch(cell)) or cell.lower() in _NAN_TOKENS for cell in map(str.strip, row)
    )


def _score_separator(sample: list[str], separator: str, file: Path) -> tuple[bool, bool]:
    """Return whether `separator` gives numeric rows of mostly equal width, and whether that exceeds 1."""
    rows = [row for _, row in parse_rows(sample, separator, file) if _count_numbers(row)]
    if not rows:
        return False, False
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return 2 * count >= len(rows) and 4 * len(rows) >= len(sample), width > 1


def _find_first_data_row(rows: list[Row]) -> int | None:
    """Return the index of the first row with a number or NaN, skipping a short title above a header."""
    numeric_indices = [index for index, row in enumerate(rows) if _count_numbers(row)]
    if not numeric_indices:
        return None
    modal_width = Counter(len(_trim_row(rows[index])) for index in numeric_indices).most_common(1)[0][0]
    for index, row in enumerate(rows):
        if len(_trim_row(row)) >= modal_width:
            if index not in numeric_indices:
                return next((next_index for next_index in numeric_indices if next_index > index), None)
            break
    return numeric_indices[0]
