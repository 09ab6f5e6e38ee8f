"""The tables as Markdown, with the measured values and the thesis's reference values."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mean, stdev

from models.fusion.reproduce.claims import generate_claim_rows
from models.fusion.reproduce.runs import Study
from models.fusion.reproduce.tables import METRIC_TITLES, RowSpec, TableSpec

_LEGEND = (
    "Accuracy is in per cent, after the last epoch. The thesis's figure is in brackets, with the gap to it. "
    "± is the standard deviation over seeds, and a dash is a run not yet made."
)
_CLAIM_HEADER = ["mean over the rows", "thesis", "measured", "95% interval over seeds", "claim"]
_SKELETON_INPUT_NOTE = "The sensors are five parts of the skeleton. That is not the thesis's input."


def format_report(studies: Sequence[Study]) -> str:
    blocks = ["# The ARGate tables", _LEGEND]
    for study in studies:
        for table in study.tables.values():
            notes = [*table.notes, *([_SKELETON_INPUT_NOTE] if study.data.name == "cad60-skeletons" else [])]
            blocks += [
                f"## {table.title}",
                _format_table(study, table),
                " ".join([_format_settings(study, table), *notes]),
            ]
            if claim_rows := list(generate_claim_rows(study, table)):
                blocks.append(_format_markdown_table(_CLAIM_HEADER, claim_rows))
    return "\n\n".join(blocks) + "\n"


def _format_table(study: Study, table: TableSpec) -> str:
    header = [
        "",
        *table.models,
        *(METRIC_TITLES[metric] for metric in table.extra_metrics),
        *(["the thesis's order?"] if table.rows[0].thesis_values else []),
    ]
    return _format_markdown_table(header, [_format_row_cells(study, table, row) for row in table.rows])


def _format_markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _format_row_cells(study: Study, table: TableSpec, row: RowSpec) -> list[str]:
    values_by_model = [study.compute_metric_by_seed(table, row, model) for model in table.models]
    cells = [_format_mean_and_deviation(values, _get_digit_count(table.metric)) for values in values_by_model]
    for metric in table.extra_metrics:
        values = study.compute_metric_by_seed(replace(table, metric=metric), row, table.models[-1])
        cells.append(_format_mean_and_deviation(values, _get_digit_count(metric)))
    for column, reference_value in enumerate(row.thesis_values):
        values = values_by_model[column]
        gap_text = f", {mean(values) - reference_value:+.1f}" if values else ""
        cells[column] += f" ({reference_value:.2f}{gap_text})"
    if row.thesis_values:
        measured_values = [mean(values) for values in values_by_model[: len(row.thesis_values)] if values]
        cells.append(
            "-"
            if len(measured_values) < len(row.thesis_values)
            else _compare_rankings(measured_values, row.thesis_values)
        )
    return [row.label, *cells]


def _get_digit_count(metric: str) -> int:
    return 2 if metric == "accuracy" else 3


def _format_mean_and_deviation(values_by_seed: list[float], digits: int) -> str:
    if not values_by_seed:
        return "-"
    return f"{mean(values_by_seed):.{digits}f}" + (
        f" ± {stdev(values_by_seed):.{digits}f}" if len(values_by_seed) > 1 else ""
    )


def _compare_rankings(measured_values: Sequence[float], reference_values: Sequence[float]) -> str:
    measured_order, reference_order = (
        sorted(range(len(values)), key=values.__getitem__) for values in (measured_values, reference_values)
    )
    return (
        "yes"
        if measured_order == reference_order
        else "same best"
        if measured_order[-1] == reference_order[-1]
        else "no"
    )


def _format_settings(study: Study, table: TableSpec) -> str:
    descriptions = []
    for model in table.models:
        runs = [folds[0] for folds in study.plan_runs(table, table.rows[0], model)]
        if result := study.read_result(runs[0]):
            descriptions.append(
                f"{model}: {result['parameters']:,} parameters, {runs[0].recipe.epochs} epochs"
            )
    return "; ".join(descriptions) + "." if descriptions else "Nothing has been run yet."
