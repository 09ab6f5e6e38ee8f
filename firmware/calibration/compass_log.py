"""Reads a compass log from a text file, and detects its x and y columns and its unit."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware.calibration.ellipse_fit import Ellipse, fit_ellipse
from firmware.calibration.serial_capture import UNIT_ALIASES, WORD_PATTERN, read_capture
from firmware.calibration.units import COUNTS_PER_UNIT, QMC5883P_UNITS
from hal.errors import BadInput, InvalidValueError
from hal.signals import COMPASS_OVERFLOW
from sonarbench_common.table import Table

_MAGNETOMETER_PREFIX_PATTERN = "m|b|h|mag[a-z]*|compass|hmc|qmc|field"
# The horizontal component wherever a compass is usable. Its maximum is 0.42, and the rest is for gain error.
_EARTH_FIELD_RANGE_GAUSS = 0.06, 0.46


class LogFit(NamedTuple):
    ellipse: Ellipse  # in `unit`
    unit: str
    reading_count: int
    skipped_line_numbers: list[int]


def fit_compass_log(path: Path, columns: Sequence[str] | None, unit: str | None) -> LogFit:
    """Fit the log at `path`. Raise `BadInput` if `unit` is None and the log's own is implausible."""
    table, skipped_line_numbers = read_capture(path)
    if table.column_count == 1:
        readings, names = _parse_interleaved_readings(table), table.column_names
    else:
        indices = (
            [_resolve_column(table, column) for column in columns] if columns else _detect_xy_columns(table)
        )
        readings = table.parse_numbers(indices, allow_missing=True)
        names = [table.column_names[index] for index in indices if table.column_names]
    readings = readings[((readings != COMPASS_OVERFLOW) & ~np.isnan(readings)).all(axis=1)]
    if unit in QMC5883P_UNITS:
        readings = -readings[:, ::-1]  # the driver's axes
    try:
        ellipse = fit_ellipse(readings)
    except InvalidValueError as error:
        hint = "; if the wrong columns were selected, pass --columns" if table.column_count > 2 else ""
        if skipped_line_numbers:
            hint += f" ({describe_skipped_lines(skipped_line_numbers)})"
        raise BadInput(error.message + hint, path) from None
    unit = unit or _infer_unit(readings, names, ellipse, path)
    return LogFit(ellipse, unit, len(readings), skipped_line_numbers)


def describe_skipped_lines(line_numbers: list[int]) -> str:
    text = f"skipped {len(line_numbers)} line{'s' * (len(line_numbers) != 1)}"
    examples = ", ".join(map(str, line_numbers[:5])) + ", …" * (len(line_numbers) > 5)
    return f"{text} without a complete reading: {examples}" if line_numbers else text


def convert_to_gauss(value: float, unit: str) -> float:
    return value * COUNTS_PER_UNIT[unit] / COUNTS_PER_UNIT["gauss"]


def _parse_interleaved_readings(table: Table) -> np.ndarray:
    if len(table.rows) % 2:
        message = "with one number per line, x and y alternate, but this last x value has no y value"
        raise BadInput(message, table.file, table.line_numbers[-1])
    return table.parse_numbers([0], allow_missing=True).reshape(-1, 2)


def _resolve_column(table: Table, column: str) -> int:
    if not column.isdecimal():
        return table.get_column_index(column)
    if not 1 <= int(column) <= table.column_count:
        raise BadInput(f"column {column} is out of range: expected 1 to {table.column_count}", table.file)
    return int(column) - 1


def _detect_xy_columns(table: Table) -> list[int]:
    if table.column_names:
        for prefix in (_MAGNETOMETER_PREFIX_PATTERN, "raw|"):
            axis_indices = [_find_axis_columns(table.column_names, axis, prefix) for axis in "xy"]
            if all(len(indices) == 1 for indices in axis_indices):
                return [indices[0] for indices in axis_indices]
    has_axis_names = any(re.search(r"x(\b|_)", name) for name in table.column_names)
    if table.column_count <= 4 and not has_axis_names:  # any header is a banner
        x_index = int(_has_time_column(table))
        if table.column_count - x_index in (2, 3):
            return [x_index, x_index + 1]
    message = f"cannot detect which of the {table.column_count} columns are the compass's x and y"
    raise BadInput(
        f"{message}: pass their names or numbers, as in --columns 2 3", table.file, table.line_numbers[0]
    )


def _find_axis_columns(names: list[str], axis: str, prefix: str) -> list[int]:
    """Return the indices of the column names for `axis`, such as `mag_x`, `mx`, `X (uT)` or `x_mag`."""
    pattern = re.compile(rf"({prefix})( [a-z]+)? ?{axis}( .*)?|{axis} ?({prefix})( .*)?")
    return [
        index for index, name in enumerate(names) if pattern.fullmatch(" ".join(WORD_PATTERN.findall(name)))
    ]


def _has_time_column(table: Table) -> bool:
    """Return whether the first column is a time of day or never decreases, unlike a rotating compass."""
    if ":" in table.rows[0][0]:
        return True
    values = table.parse_numbers([0], allow_missing=True)
    return bool((np.diff(values[~np.isnan(values)]) >= 0).all())


def _infer_unit(readings: np.ndarray, names: list[str], ellipse: Ellipse, path: Path) -> str:
    """Return the unit in `names`, or else the usual one, provided that it gives a field like the Earth's."""
    is_integer = bool((readings == np.round(readings)).all())
    named_units = [
        UNIT_ALIASES[word] for name in names for word in WORD_PATTERN.findall(name) if word in UNIT_ALIASES
    ]
    candidates = named_units[:1] or ["counts"] * is_integer + ["microtesla", "gauss"]
    min_gauss, max_gauss = _EARTH_FIELD_RANGE_GAUSS
    for unit in candidates:
        if min_gauss <= convert_to_gauss(ellipse.radius, unit) <= max_gauss:
            return unit
    assumed_unit = "HMC5883L counts" if candidates[0] == "counts" else candidates[0]
    raise BadInput(
        f"the readings fit ({ellipse}), but as {assumed_unit} the horizontal field is "
        f"{convert_to_gauss(ellipse.radius, candidates[0]):.3g} gauss, and the Earth's is {min_gauss} to "
        f"{max_gauss}: pass --unit {' | '.join(COUNTS_PER_UNIT)}",
        path,
    )
