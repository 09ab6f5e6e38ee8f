"""Streams a text table as blocks of Arrow columns, so that its text is never in memory at once."""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hal.errors import BadInput
from sonarbench_common.progress import print_status
from sonarbench_common.table import HEAD_LINE_COUNT, NUMBER_PATTERN, Row, detect_layout, parse_rows

MAX_BYTES = 500_000_000
MAX_LINE_LENGTH = 500_000  # also the size of a block
_MAX_CELL_LINES = 1000
_MIN_REFERENCE_CELLS = 5
_MAX_REPORTED_LINES = 10


class Block(NamedTuple):
    columns: list[pa.Array]  # of strings
    line_numbers: np.ndarray


class TableFile:
    """A table whose layout has been detected.

    Attributes:
        head: The first rows.
        restart_line_numbers: After `read_blocks`, the lines on which a restarted logger repeated the header.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.restart_line_numbers: list[int] = []
        self._truncated_line_numbers: list[int] = []
        with closing(_read_text_blocks(path)) as text_blocks:
            lines = io.StringIO(next(text_blocks, (0, ""))[1]).readlines()[:HEAD_LINE_COUNT]
        self._layout = layout = detect_layout(lines, path)
        rows = dict(parse_rows(lines, layout.separator, path))
        self._preamble = {row: number for number, row in rows.items() if number < layout.first_line_number}
        head_rows = {
            number: row[: layout.width]
            for number, row in rows.items()
            if number >= layout.first_line_number and len(row) >= layout.width and row not in self._preamble
        }
        self.head = layout.build_table(path, list(head_rows.values()), list(head_rows))
        # Arrow's parser keeps empty rows, comments, repeated headers, and spaces after a separator.
        self._skipped_line_pattern = re.compile(rf'\n(?:[ \t"{re.escape(layout.separator)}]*\n|[ "]*#)')
        self._irregular_texts = ["  ", " \n", "\n "] if layout.separator == " " else [f'{layout.separator} "']
        self._irregular_texts += [lines[number - 1].strip() for number in self._preamble.values()]

    def read_blocks(self) -> Iterator[Block]:
        """Yield every data row. Lines that a power cut truncated are skipped, and reported."""
        self.restart_line_numbers, self._truncated_line_numbers = [], []
        short_rows: dict[int, Row] = {}
        for (line_offset, text), (_, next_text) in pairwise(chain(_read_text_blocks(self.path), [(0, "")])):
            is_regular = line_offset and next_text and not short_rows
            block = self._parse_regular_lines(text, line_offset) if is_regular else None
            yield block or self._parse_any_lines(text, line_offset, short_rows, is_last=not next_text)
        self._reject_rows(dict(list(short_rows.items())[:-1]))
        self._truncated_line_numbers += short_rows
        for line_number in self._truncated_line_numbers[:_MAX_REPORTED_LINES]:
            print_status(f"{self.path}:{line_number}: skipped this line, which is truncated")
        if (unreported_count := len(self._truncated_line_numbers) - _MAX_REPORTED_LINES) > 0:
            print_status(f"{self.path}: skipped {unreported_count:,} more truncated lines")

    def _parse_regular_lines(self, text: str, line_offset: int) -> Block | None:
        """Parse `text` with Arrow, if each of its lines is one complete data row."""
        text = "\n" + text
        if any(part in text for part in self._irregular_texts) or self._skipped_line_pattern.search(text):
            return None
        names = [str(index) for index in range(self._layout.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(source := text.encode()),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(source) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._layout.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != text.count("\n") - 1:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        return Block(columns, np.arange(line_offset + 1, line_offset + 1 + len(table), dtype=np.int32))

    def _parse_any_lines(
        self, text: str, line_offset: int, short_rows: dict[int, Row], is_last: bool
    ) -> Block:
        """`short_rows` holds the rows that are errors unless a restart or the end of the file follows."""
        layout, rows = self._layout, {}
        for line_number, row in parse_rows(io.StringIO(text), layout.separator, self.path, line_offset):
            if line_number < layout.first_line_number:
                continue
            if row in self._preamble or (len(row) >= layout.width and self._ends_with_header(row)):
                self.restart_line_numbers.append(line_number)
                self._truncated_line_numbers += [*short_rows, *[line_number] * (row not in self._preamble)]
                short_rows.clear()
            elif len(row) < layout.width and len(short_rows) < _MAX_REPORTED_LINES:
                short_rows[line_number] = row
            else:
                self._reject_rows(short_rows)
                rows[line_number] = layout.fit_row(row, self.path, line_number)
        if is_last and not text.endswith("\n") and rows and not short_rows:
            head_rows = dict(zip(self.head.line_numbers, self.head.rows, strict=True))
            *reference_cells, last_cell = (row[-1].strip() for row in (head_rows | rows).values())
            if _is_truncated(last_cell, reference_cells):
                self._truncated_line_numbers.append(rows.popitem()[0])
        columns = zip(*rows.values(), strict=True) if rows else [()] * layout.width
        return Block([pa.array(cells, pa.string()) for cells in columns], np.fromiter(rows, np.int32))

    def _ends_with_header(self, row: Row) -> bool:
        """A logger that restarts appends its header to the line that it didn't finish."""
        header = self._layout.header
        return len(header) > 1 and row[-1] == header[-1] and row[1 - len(header) :] == header[1:]

    def _reject_rows(self, short_rows: dict[int, Row]) -> None:
        for line_number, row in short_rows.items():
            self._layout.fit_row(row, self.path, line_number)


def _is_truncated(cell: str, reference_cells: list[str]) -> bool:
    """Whether the file's last cell, with no line ending, is only the start of a value of its column."""
    references = set(filter(None, reference_cells))
    if cell in references or sum(map(bool, reference_cells)) < _MIN_REFERENCE_CELLS:
        return False
    if not all(map(NUMBER_PATTERN.fullmatch, references)):
        return bool(cell) and any(reference.startswith(cell) for reference in references)
    if not NUMBER_PATTERN.fullmatch(cell):
        return bool(cell and NUMBER_PATTERN.fullmatch(cell + "0"))
    # `0.5` among `0.25` and `0.75` is complete, but not in a column that keeps trailing zeros.
    lengths = {_count_decimals(reference) for reference in references}
    has_fixed_format = len(lengths) == 1 and any(reference.endswith("0") for reference in references)
    return has_fixed_format and _count_decimals(cell) < min(lengths)


def _count_decimals(cell: str) -> int:
    return len(cell.replace(",", ".").partition(".")[2])


def _read_text_blocks(path: Path) -> Generator[tuple[int, str], None, None]:
    """Yield whole lines, with the number of lines before them. No block ends inside a quoted cell."""
    line_offset = 0
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB", path)
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            while text := file.read(MAX_LINE_LENGTH):
                lines: list[str] = []
                quote_count = text.count('"')
                while len(lines) < _MAX_CELL_LINES and (not lines or quote_count % 2):
                    lines.append(line := file.readline(MAX_LINE_LENGTH))
                    quote_count += line.count('"')
                    if len(line.rstrip("\0")) == MAX_LINE_LENGTH:
                        message = f"this line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                        raise BadInput(message, path, line_offset + text.count("\n") + len(lines))
                # After a power cut, the unwritten end of a file is zeros.
                if text := "".join([text, *lines]).replace("\0", ""):
                    _require_utf8(text, path, line_offset)
                    yield line_offset, text
                    line_offset += text.count("\n")
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", path) from None


def _require_utf8(text: str, path: Path, line_offset: int) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line_number = line_offset + text.count("\n", 0, error.start) + 1
        raise BadInput("this isn't UTF-8 text; save it as UTF-8", path, line_number) from None
