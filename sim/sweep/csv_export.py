"""A sweep as a CSV table, for pandas or a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sim.campaign.dimensions import format_value
from sim.sweep.rows import ResultRow, get_leading_failures
from sim.sweep.variation_effects import get_drawn_values
from sonarbench_common.atomic_write import escape_csv_formula, write_atomically

_LEADING_COLUMNS = ("run", "case", "contender", "seed")
_METRIC_COLUMNS = (
    "reached_goal",
    "collisions",
    "min_clearance",
    "path_length",
    "sim_seconds",
    "wall_seconds",
    "digest",
)


def write_results_csv(
    path: Path, varied_keys: Sequence[str], drawn_keys: Sequence[str], rows: Iterable[ResultRow]
) -> None:
    """Write one line for each row. Invalid runs have empty `passed` and metrics, so means exclude them."""
    varied_keys = [key for key in varied_keys if key != "seed"]
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        result_columns = ("outcome", "passed", *_METRIC_COLUMNS, "failed_checks", "cause")
        writer.writerow(map(_format_cell, [*_LEADING_COLUMNS, *varied_keys, *result_columns, *drawn_keys]))
        for row in rows:
            failures = get_leading_failures(row)
            cells = [
                *(row[name] for name in _LEADING_COLUMNS),
                *(row["values"][key] for key in varied_keys),
                row["outcome"],
                *(None if row["invalid"] else row[name] for name in ("passed", *_METRIC_COLUMNS)),
                " ".join(check.name for check in failures),
                failures[0].message if failures else None,
                *map(get_drawn_values(row).get, drawn_keys),
            ]
            writer.writerow(map(_format_cell, cells))


def _format_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    return (
        value if value is None or isinstance(value, int | float) else escape_csv_formula(format_value(value))
    )
