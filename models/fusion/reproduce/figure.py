"""The thesis's Figure 21: histograms of a channel's fusion weight, when failed and when clean."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from models.fusion.reproduce.runs import HISTOGRAM_CHANNEL, Study
from models.fusion.reproduce.tables import FIGURE_21_ROW
from sonarbench_common.atomic_write import write_atomically

_CASE_COLOURS = {"failed": "tab:red", "clean": "tab:blue"}


def draw_figure_21(study: Study, path: Path) -> None:
    """Plot the first seed of each gated model that has results. Without results, write no file."""
    table = study.tables.get("2")
    histograms = {
        model: scores[0]["histograms"]
        for model in (table.models if table else ())
        if table
        and model != "baseline"
        and (scores := study.read_fold_scores(study.plan_runs(table, FIGURE_21_ROW, model)[0], FIGURE_21_ROW))
    }
    if not histograms:
        return
    figure = Figure(figsize=(max(6, 2.8 * len(histograms)), 4.6), layout="constrained")
    figure.suptitle(f"Fusion weight of {HISTOGRAM_CHANNEL}; one clean channel, uniform noise")
    grid = figure.subplots(len(_CASE_COLOURS), len(histograms), sharex=True, sharey="row", squeeze=False)
    for row, (case, colour) in zip(grid, _CASE_COLOURS.items(), strict=True):
        row[0].set_ylabel(f"channel {case}\n(% of examples)")
        for axes, counts in zip(row, histograms.values(), strict=True):
            percentages = 100 * np.array(counts[case]) / max(1, sum(counts[case]))
            axes.stairs(percentages, np.linspace(0, 1, len(percentages) + 1), fill=True, color=colour)
    for top, bottom, model in zip(*grid, histograms, strict=True):
        top.set_title(model)
        bottom.set_xlabel("fusion weight")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
