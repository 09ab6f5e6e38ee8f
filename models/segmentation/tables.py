"""The paper's Table I, with standard deviations over seeds and bootstrap confidence intervals."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from models.segmentation.evaluation import EvaluationResult
from models.segmentation.metrics import Metrics, compute_metrics

METRIC_TITLES = dict(zip(Metrics._fields, ("IoU", "PA", "FPR", "FNR"), strict=True))
BOOTSTRAP_SAMPLE_COUNT = 1000
MethodAndSeed = tuple[str, int]


def summarize_evaluation(evaluation: EvaluationResult[MethodAndSeed]) -> dict[str, Any]:
    """Summarize the first condition, which must be clean, and all others pooled as one test set."""
    by_method: dict[str, list[np.ndarray]] = {}
    for (method, _), matrices in evaluation.confusion_matrices.items():
        by_method.setdefault(method, []).append(matrices)
    stacked = {method: np.stack(matrices) for method, matrices in by_method.items()}
    titles = ["clean" if condition is None else " ".join(condition) for condition in evaluation.conditions]
    return {
        "clean": _summarize_test_set({method: matrices[:, 0] for method, matrices in stacked.items()}),
        "disturbed": _summarize_test_set(
            {method: matrices[:, 1:].sum(1) for method, matrices in stacked.items()}
        ),
        "iou_by_condition": {
            title: {
                method: _compute_mean_iou(matrices[:, index].sum(1)) for method, matrices in stacked.items()
            }
            for index, title in enumerate(titles)
        },
    }


def _summarize_test_set(confusion_matrices: dict[str, np.ndarray]) -> dict[str, Any]:
    """Summarize matrices indexed by seed and frame run. All methods share the bootstrap samples."""
    run_count = confusion_matrices["CMoDE"].shape[1]
    bootstrap_samples = np.random.default_rng(0).multinomial(
        run_count, np.full(run_count, 1 / run_count), BOOTSTRAP_SAMPLE_COUNT
    )
    bootstrap_samples = bootstrap_samples[bootstrap_samples @ confusion_matrices["CMoDE"][0].sum((1, 2)) > 0]
    resampled = {
        method: np.array(
            [_compute_mean_iou(np.tensordot(sample, matrices, (0, 1))) for sample in bootstrap_samples]
        )
        for method, matrices in confusion_matrices.items()
    }
    margins = {
        gated_method: {
            baseline: {
                "iou": _compute_mean_iou(confusion_matrices[gated_method].sum(1))
                - _compute_mean_iou(confusion_matrices[baseline].sum(1)),
                "interval": np.percentile(
                    resampled[gated_method] - resampled[baseline], [2.5, 97.5]
                ).tolist(),
            }
            for baseline in confusion_matrices
            if not baseline.startswith("CMoDE")
        }
        for gated_method in confusion_matrices
        if gated_method.startswith("CMoDE")
    }
    by_seed = {
        method: [compute_metrics(seed_matrices.sum(0))._asdict() for seed_matrices in matrices]
        for method, matrices in confusion_matrices.items()
    }
    return {"by_seed": by_seed, "margins": margins}


def _compute_mean_iou(matrices_by_seed: np.ndarray) -> float:
    return float(np.mean([compute_metrics(counts).iou for counts in matrices_by_seed]))


def format_summary(summary: dict[str, Any]) -> str:
    parts = []
    for name in ("clean", "disturbed"):
        by_seed, margins = summary[name]["by_seed"], summary[name]["margins"]
        rows = [
            [
                method,
                *(
                    _format_mean_and_deviation([metrics[key] for metrics in metrics_by_seed])
                    for key in METRIC_TITLES
                ),
            ]
            for method, metrics_by_seed in by_seed.items()
        ]
        margin_rows = [
            [baseline, *(_format_margin(margin[baseline]) for margin in margins.values())]
            for baseline in margins["CMoDE"]
        ]
        parts += [
            f"## {name.capitalize()} frames\n",
            format_markdown_table(["approach", *METRIC_TITLES.values()], rows),
            format_markdown_table(["IoU above (95% interval)", *margins], margin_rows),
        ]
    by_condition = summary["iou_by_condition"]
    rows = [
        [title, *(f"{iou:.1f}" for iou in iou_by_method.values())]
        for title, iou_by_method in by_condition.items()
    ]
    return "\n".join(
        [*parts, "## IoU by disturbance\n", format_markdown_table(["", *by_condition["clean"]], rows)]
    )


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[re.sub(r"([|<>\[\]\\`*])", r"\\\1", cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)


def _format_mean_and_deviation(values: list[float]) -> str:
    return f"{np.mean(values):.2f}" + (f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else "")


def _format_margin(margin: dict[str, Any]) -> str:
    return "{:+.2f} ({:+.1f} to {:+.1f})".format(margin["iou"], *margin["interval"])
