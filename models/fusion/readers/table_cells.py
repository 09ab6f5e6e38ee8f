"""Converts blocks of text cells to numbers, labels and times."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hal.errors import BadInput
from models.fusion.readers.table_blocks import Block
from sonarbench_common.table import MISSING_TOKENS, NUMBER_PATTERN, THOUSANDS_PATTERN, Row, Table

FAILED = np.inf  # a reading that `missing` lists. NaN is a row without a reading.
_NUMBER_REGEX = f"^(?:{NUMBER_PATTERN.pattern})$"
_THOUSANDS_REGEX = f"^(?:{THOUSANDS_PATTERN.pattern})$"
_SLASH_DATE_REGEX = r"^(\d\d?)/(\d\d?)/(\d{4})"
_MONTH_NAMES = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_TIME_REWRITES = (
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),
    *(
        (rf"(?i)^(\d\d?)[ -]{name}[a-z]*[ -](\d{{4}})", rf"\2-{month}-\1")
        for month, name in enumerate(_MONTH_NAMES, 1)
    ),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)\b", r"\1-0\2"),
    (r"^(\d):", r"0\1:"),
    (r" (\d):", r" 0\1:"),
    (r"^(\d\d:\d\d:\d\d)", r"1970-01-01 \1"),
    (r"(:\d\d),", r"\1."),
    (r" ?(?:UTC|GMT)$", "Z"),
    (r"(:\d\d(?:\.\d+)?) ?([-+]\d\d:?\d\d)$", r"\1\2"),
    (r"([ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)$", r"\1Z"),
    (r"^(\d{4}-\d\d-\d\d)$", r"\1 00:00Z"),
)
_TIME_TYPE = pa.timestamp("ns", "UTC")


class NumberParser:
    """Parses numeric columns with Arrow. `Table` judges the few rows that could make a number invalid.

    Those are a column's first invalid cell, and its first cells with each decimal mark: whether `1,234` has
    decimals or thousands depends on the whole table.
    """

    def __init__(self, head: Table, failure_texts: dict[int, set[str]]) -> None:
        """`failure_texts` has each column to parse, with the lowercase words that mark a failed reading."""
        self._head, self._failure_texts = head, failure_texts
        self._evidence_rows: dict[int, Row] = {}
        self._found_evidence: set[tuple[int, str, bool]] = set()
        self._has_commas = self._has_parsed_block = False

    def parse_block(self, block: Block) -> dict[int, np.ndarray]:
        values = {index: self._parse_cells(block, index) for index in self._failure_texts}
        if self._has_commas or not self._has_parsed_block:
            for index in values:
                self._collect_mark_evidence(block, index)
        self._has_parsed_block = True
        return values

    def validate_numbers(self) -> None:
        """Raise BadInput for an invalid or ambiguous number in the blocks so far."""
        head = self._head
        rows = {  # of the head, only the other columns' decimal marks matter
            line_number: tuple("" if index in self._failure_texts else cell for index, cell in enumerate(row))
            for line_number, row in zip(head.line_numbers, head.rows, strict=True)
        } | self._evidence_rows
        line_numbers = sorted(rows)
        evidence = Table(
            head.file, head.column_names, [rows[number] for number in line_numbers], line_numbers
        )
        evidence.parse_numbers(list(self._failure_texts), allow_missing=True)

    def _parse_cells(self, block: Block, index: int) -> np.ndarray:
        cells = block.columns[index]
        try:
            values = cells.cast(pa.float64()).to_numpy()
            if not np.isinf(values).any() and not self._failure_texts[index]:
                return values
        except pa.ArrowInvalid:
            pass
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        is_number = pc.match_substring_regex(cells, _NUMBER_REGEX)
        numbers = pc.if_else(is_number, cells, None)
        self._has_commas |= bool(pc.any(pc.match_substring(numbers, ",")).as_py())
        numbers = pc.replace_substring(pc.replace_substring(numbers, ",", "."), "−", "-")
        values = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        is_failure = _is_in(cells, self._failure_texts[index])
        for row_index in np.flatnonzero(~(np.isfinite(values) | is_failure | _is_in(cells, MISSING_TOKENS)))[
            :1
        ]:
            self._add_evidence_row(block, row_index)
            self.validate_numbers()
        values[is_failure] = FAILED
        return values

    def _collect_mark_evidence(self, block: Block, index: int) -> None:
        cells = pc.utf8_trim_whitespace(block.columns[index])
        for mark in ",.":
            has_mark = pc.match_substring(cells, mark)
            if (index, mark, True) in self._found_evidence or not pc.any(has_mark).as_py():
                continue
            has_mark = pc.and_(has_mark, pc.match_substring_regex(cells, _NUMBER_REGEX))
            is_decimal = pc.and_not(has_mark, pc.match_substring_regex(cells, _THOUSANDS_REGEX))
            for key, mask in ((index, mark, False), has_mark), ((index, mark, True), is_decimal):
                if key not in self._found_evidence and (row_index := pc.index(mask, True).as_py()) >= 0:
                    self._found_evidence.add(key)
                    self._add_evidence_row(block, row_index)

    def _add_evidence_row(self, block: Block, row_index: int) -> None:
        cells = (column[row_index].as_py() for column in block.columns[: self._head.column_count])
        self._evidence_rows[int(block.line_numbers[row_index])] = tuple(
            "" if cell.strip().lower() in self._failure_texts.get(index, ()) else cell
            for index, cell in enumerate(cells)
        )


def _is_in(cells: pa.Array, texts: Collection[str]) -> np.ndarray:
    return pc.is_in(cells, pa.array(list(texts), pa.string())).to_numpy(zero_copy_only=False)


def parse_times(block: Block, index: int, head: Table) -> np.ndarray:
    """Return ISO 8601 dates or times of day as seconds. One without a time zone is read as UTC."""
    texts = pc.utf8_trim_whitespace(block.columns[index])
    rewrites = (*_select_slash_date_rewrites(head, index), *_TIME_REWRITES)
    for pattern, replacement in rewrites:
        if pc.any(pc.match_substring_regex(texts[:: max(1, len(texts) // 8)], pattern)).as_py():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    try:
        return texts.cast(_TIME_TYPE).cast(pa.int64()).to_numpy() / 1e9
    except pa.ArrowInvalid:
        pass
    times = []
    for cell, line_number in zip(block.columns[index].to_pylist(), block.line_numbers.tolist(), strict=True):
        text = cell.strip()
        for pattern, replacement in rewrites:
            text = re.sub(pattern, replacement, text)
        try:
            times.append(pa.scalar(text).cast(_TIME_TYPE).value / 1e9)
        except pa.ArrowInvalid:
            message = (
                f"the time '{cell:.40}' is neither a number, nor like 2025-01-31 14:05:09.250 or 14:05:09.250"
            )
            raise BadInput(message, head.file, line_number) from None
    return np.array(times)


def _select_slash_date_rewrites(head: Table, index: int) -> list[tuple[str, str]]:
    """Return the rewrite for dates like 31/01/2025, whose first rows must show which number is the day."""
    cells = head.get_cells(index)
    if not (cells and re.match(_SLASH_DATE_REGEX, cells[0])):
        return []
    matches = [match for cell in cells if (match := re.match(_SLASH_DATE_REGEX, cell))]
    for day_group, replacement in (1, r"\3-\2-\1"), (2, r"\3-\1-\2"):
        if any(int(match[day_group]) > len(_MONTH_NAMES) for match in matches):
            return [(_SLASH_DATE_REGEX, replacement)]
    message = f"the time '{cells[0]:.40}' could start with the day or the month; save dates like 2025-01-31"
    raise BadInput(message, head.file, head.line_numbers[0])


class LabelEncoder:
    """Numbers the distinct labels of a column in order of appearance."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    def encode_cells(self, cells: pa.Array) -> np.ndarray:
        encoded = cells.dictionary_encode()
        return self.encode_texts(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]

    def encode_texts(self, texts: Iterable[str]) -> np.ndarray:
        codes = self._codes
        return np.array([codes.setdefault(normalize_label(text), len(codes)) for text in texts], np.int32)

    def decode_labels(self, codes: np.ndarray) -> np.ndarray:
        return np.array(list(self._codes), object)[codes]


def normalize_label(text: str) -> str:
    """Normalize case, whitespace and numbers: ` Walk` to `walk`, `2.0` to `2`, a missing value to ''."""
    label = re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFKC", text).lower().split()))
    return "" if label in MISSING_TOKENS else label
