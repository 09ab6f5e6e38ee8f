"""Extracts the table of readings from a serial monitor's capture, or from a clean table."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from sonarbench_common.input_file import read_input_file
from sonarbench_common.table import MISSING_TOKENS, Table, parse_table

MAX_BYTES = 500_000_000
_MAX_LINE_LENGTH = 2000
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_SEPARATORS = "\t;|, "  # in order of preference: commas may be decimal ones
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_NUMBER_PATTERN = re.compile(rf"(?<![\w.])(?:{_NUMBER}|nan\b)")
_CELL_PATTERN = re.compile(rf"{_NUMBER}|[-+]?nan")
_CONTROL_PATTERN = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]")
# The Arduino IDE's `10:15:00.250 -> `, PlatformIO's `10:15:00.250 > ` and a terminal's `[10:15:00] `.
_TIME_STAMP_PATTERN = re.compile(
    r"^\s*(?:[\d/. -]*\d:\d\d[\d:.,]*\s*(?:-?>|→)|\[[\w/. -]*\d:\d\d[\w:., ]*\])\s*"
)
_LABEL_PATTERN = re.compile(r"[^\W\d][)\]\"']? ?[:=]\s*[(\[]?\s*[-+.\d]|\b[xy]\s+[-+.\d]|^\s*[(\[][-+.\d]")
_LABELLED_DECIMAL_COMMA_PATTERN = re.compile(r"([:=]\s*[-+]?\d+),(\d+)(?![\d.]|,\s*[-+\d])")
_SINGLE_AXIS_PATTERN = re.compile(r"[^\d]*([xyz])\s*[:=]\s*[-+.\d]+[^\d]*")
_MAGNETOMETER_PATTERN = re.compile(r"mag|compass|hmc|qmc|field|\bm_?x\b")
WORD_PATTERN = re.compile(r"[^\W\d_]+")
UNIT_ALIASES = {"gauss": "gauss", "mg": "milligauss", "milligauss": "milligauss", "counts": "counts"}
UNIT_ALIASES |= dict.fromkeys(("ut", "µt", "μt", "microtesla"), "microtesla")

Lines = dict[int, str]  # by line number


class Capture(NamedTuple):
    table: Table
    skipped_line_numbers: list[int]  # of the lines that are neither blank, a reading nor the header


def read_capture(path: Path) -> Capture:
    """Return the lines of `path` that have the most common form. Labels become the column names."""
    lines = _read_lines(path)
    # Lines are classified by their form, of which a long log has few.
    forms = {number: line.translate(_DIGITS_TO_ZERO) for number, line in lines.items()}
    form_counts = Counter(forms.values())
    labelled_forms = set(filter(_LABEL_PATTERN.search, form_counts))
    separator, table_forms = _select_table_forms(
        {form: count for form, count in form_counts.items() if form not in labelled_forms}
    )
    labelled_lines = {number: lines[number] for number, form in forms.items() if form in labelled_forms}
    table_lines = {number: lines[number] for number, form in forms.items() if form in table_forms}
    joined_lines, continuation_numbers = _join_single_axis_lines(labelled_lines)
    labelled_table = _parse_labelled_lines(joined_lines, path)
    if labelled_table and 2 * len(labelled_table.rows) > len(table_lines):
        table, used_numbers = labelled_table, {*labelled_table.line_numbers}
        used_numbers |= {number for number, first in continuation_numbers.items() if first in used_numbers}
    else:
        table_lines |= _select_header_lines(lines, table_lines, separator)
        text = "\n".join(table_lines.get(number, "") for number in range(1, max(table_lines, default=0) + 1))
        table, used_numbers = parse_table(text, path), {*table_lines}
    return Capture(table, [number for number in lines if number not in used_numbers])


def _read_lines(path: Path) -> Lines:
    """Return the lines that aren't blank, in lower case and without time stamps."""
    source = read_input_file(path, MAX_BYTES)
    text = source.decode("utf-8-sig", "ignore")  # a capture often starts with bytes at another baud rate
    text = _CONTROL_PATTERN.sub("", text).lower().replace("−", "-").replace("\u00a0", " ")
    return {
        number: _TIME_STAMP_PATTERN.sub("", line[:_MAX_LINE_LENGTH])
        if ":" in line
        else line[:_MAX_LINE_LENGTH]
        for number, line in enumerate(re.split(r"\r*\n|\r", text), 1)
        if line.strip()
    }


def _split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _get_numeric_columns(cells: list[str]) -> tuple[bool, ...]:
    return tuple(bool(_CELL_PATTERN.fullmatch(cell.replace(",", ".", 1))) for cell in cells)


def _select_table_forms(form_counts: dict[str, int]) -> tuple[str, set[str]]:
    """Return the separator, and the forms that have the usual number of cells and the usual numeric ones."""
    numeric_counts = {form: count for form, count in form_counts.items() if _NUMBER_PATTERN.search(form)}

    def is_in_most_lines(mark: str) -> bool:
        return sum(count if mark in form else -count for form, count in numeric_counts.items()) > 0

    separator = next(filter(is_in_most_lines, _SEPARATORS), " ")
    rows = {form: _split_cells(form, separator) for form in numeric_counts}
    shapes = {form: _get_numeric_columns(cells) for form, cells in rows.items()}
    shape_counts: Counter[tuple[bool, ...]] = Counter()
    for form, shape in shapes.items():
        shape_counts[shape] += numeric_counts[form]
    usual_shape = next((shape for shape, _ in shape_counts.most_common() if any(shape)), ())

    def is_reading(cells: list[str], shape: tuple[bool, ...]) -> bool:
        return (
            any(shape)
            and len(shape) == len(usual_shape)
            and all(
                is_number or cell in MISSING_TOKENS or not is_usually_number
                for cell, is_number, is_usually_number in zip(cells, shape, usual_shape, strict=True)
            )
        )

    return separator, {form for form in rows if is_reading(rows[form], shapes[form])}


def _select_header_lines(lines: Lines, table_lines: Lines, separator: str) -> Lines:
    """Return the lines above the first reading that have as many cells as it has, none of them a number."""
    if not table_lines:
        return {}
    first_number = min(table_lines)
    width = len(_split_cells(table_lines[first_number].rstrip(separator), separator))
    candidates = {
        number: line
        for number, line in lines.items()
        if number < first_number
        and len(cells := _split_cells(line.rstrip(separator), separator)) >= width
        and len(cells) <= len(_split_cells(table_lines[first_number], separator))
        and not any(_get_numeric_columns(cells))
    }
    # A banner can have as many words as the table has columns.
    return {number: line for number, line in candidates.items() if "x" in line and "y" in line} or {
        number: line for number, line in candidates.items() if not _NUMBER_PATTERN.search(line)
    }


def _join_single_axis_lines(lines: Lines) -> tuple[Lines, dict[int, int]]:
    """Append lines such as `y: 12` to the preceding `x: 34`. Also return each appended line's target."""
    joined_lines, targets, x_number = {}, {}, None
    for number, line in lines.items():
        axis = match[1] if (match := _SINGLE_AXIS_PATTERN.fullmatch(line)) else None
        if axis in ("y", "z") and x_number:
            joined_lines[x_number] += f" {line}"
            targets[number] = x_number
        else:
            joined_lines[number], x_number = line, number if axis == "x" else None
    return joined_lines, targets


def _parse_labelled_lines(lines: Lines, path: Path) -> Table | None:
    """Return the lines with the most common labels, preferring those that name a magnetometer."""
    groups: dict[tuple[str, ...], dict[int, tuple[str, ...]]] = defaultdict(dict)
    for number, line in lines.items():
        if len(_LABELLED_DECIMAL_COMMA_PATTERN.findall(line)) > 1:
            line = _LABELLED_DECIMAL_COMMA_PATTERN.sub(r"\1.\2", line)
        if len(cells := _NUMBER_PATTERN.findall(line)) > 1:
            labels = tuple(" ".join(WORD_PATTERN.findall(text)) for text in _NUMBER_PATTERN.split(line))
            groups[labels][number] = tuple(cells)
    if not groups:
        return None
    min_row_count = max(map(len, groups.values())) / 4

    def rank_labels(labels: tuple[str, ...]) -> tuple[bool, bool, int]:
        row_count = len(groups[labels])
        return row_count >= min_row_count, bool(_MAGNETOMETER_PATTERN.search(" ".join(labels))), row_count

    labels = max(groups, key=rank_labels)
    return Table(path, _build_column_names(labels), list(groups[labels].values()), list(groups[labels]))


def _build_column_names(labels: tuple[str, ...]) -> list[str]:
    """Name each number, from the words before each and after the last. `mag x`, `y` gives `mag_y` too."""
    units = [word for label in labels for word in label.split() if word in UNIT_ALIASES]
    words = [[word for word in label.split() if word not in UNIT_ALIASES] for label in labels[:-1]]
    is_single_vector = len(words) <= 3 and not any(words[1:])
    names: list[str] = []
    prefix: list[str] = []
    for index, label in enumerate(words):
        if label and label[-1] in "xyz":
            prefix = label[:-1] or prefix
            label = [*prefix, label[-1]]
        elif is_single_vector:
            label = ["xyz"[index]]
        elif label and words[index + 1 : index + 3] == [[], []]:
            prefix, label, words[index + 1 : index + 3] = label, [*label, "x"], [["y"], ["z"]]
        names.append("_".join([*label, *units[-1:]]))
    return names
