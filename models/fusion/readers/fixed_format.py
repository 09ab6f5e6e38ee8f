"""Parsing of the numeric text files of the published data sets."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile
from zipfile import Path as ZipPath

import numpy as np

from hal.errors import BadInput


def read_lines(file: Path | ZipPath) -> list[str]:
    if not file.is_file():
        raise BadInput("this file is missing", str(file))
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except (OSError, BadZipFile) as error:
        raise BadInput(f"can't be read: {error}", str(file)) from None


def parse_matrix(
    lines: Sequence[str], file: object, column_count: int, separator: str | None = None
) -> np.ndarray:
    """Parse `column_count` finite numbers from each non-blank line. `file` is for error messages."""
    if not any(map(str.strip, lines)):
        raise BadInput("there are no rows of numbers in this file", str(file), 1)
    try:
        values = np.loadtxt(lines, np.float32, comments=None, delimiter=separator, ndmin=2)
        if values.shape[1] == column_count and np.isfinite(values).all():
            return values
    except ValueError:
        pass
    # NumPy's error has no file line number, so find the invalid line.
    for line_number, line in enumerate(lines, 1):
        cells = line.split(separator) if line.strip() else []
        if cells and len(cells) != column_count:
            raise BadInput(
                f"this row has {len(cells)} numbers; expected {column_count}", str(file), line_number
            )
        for cell in cells:
            if not _is_number(cell):
                raise BadInput(f"'{cell.strip():.40}' is not a finite number", str(file), line_number)
    raise BadInput("not a numeric table", str(file))


def _is_number(cell: str) -> bool:
    try:
        return abs(float(cell)) <= float(np.finfo(np.float32).max)
    except ValueError:
        return False
