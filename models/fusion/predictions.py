"""The output of `predict`: a CSV row for each example."""

import csv
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from models.fusion.dataset import DataSet
from models.fusion.model import Model
from models.fusion.overlap import find_overlap
from sonarbench_common.atomic_write import escape_csv_formula, write_atomically

_MIN_TRUST = 0.5


def write_predictions(model: Model, data: DataSet, output_path: Path | None) -> None:
    if output_path is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows(_generate_csv_rows(model, data))
        return
    with (
        write_atomically(output_path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(_generate_csv_rows(model, data))


def _generate_csv_rows(model: Model, data: DataSet) -> Iterator[list[object]]:
    examples = data.get_split("all")
    output = model.predict(examples)
    columns: dict[str, list] = {
        "part": ["train"] * len(data.train) + _label_test_examples(model, data),
        "group": [_escape_label(group) for group in examples.groups.tolist()],
        "line": examples.line_numbers.tolist(),
    }
    if model.classes:
        confidence, predicted_indexes = output.prediction.max(1)
        columns["target"] = [
            _escape_label(examples.classes[index]) if index >= 0 else "" for index in examples.target.tolist()
        ]
        columns["answer"] = [_escape_label(model.classes[index]) for index in predicted_indexes.tolist()]
        columns["confidence"] = confidence.double().round(decimals=4).tolist()
    else:
        columns["target"] = ["" if math.isnan(value) else value for value in examples.target.tolist()]
        columns["answer"] = output.prediction[:, 0].tolist()
    if output.weights is not None:
        for name, weights in zip(model.shapes, output.weights.T, strict=True):
            columns[f"weight_{name}"] = weights.double().round(decimals=4).tolist()
    if output.trust is not None:
        for name, trust in zip(model.shapes, output.trust.T, strict=True):
            columns[f"trust_{name}"] = trust.double().round(decimals=4).tolist()
        columns["no_trusted_sensor"] = (output.trust < _MIN_TRUST).all(1).int().tolist()
    yield list(columns)
    yield from map(list, zip(*columns.values(), strict=True))


def _label_test_examples(model: Model, data: DataSet) -> list[str]:
    """Return `test` only for an example that is known to hold no training row."""
    if not len(data.test):
        return []
    overlap = find_overlap(model, data.test)
    untrained_label = "unknown" if overlap.ambiguity or model.training_records is None else "test"
    return ["train" if is_trained else untrained_label for is_trained in overlap.training_mask]


def _escape_label(label: str) -> str:
    """Escape spreadsheet formulas, but not negative integers such as the class -1."""
    return label if label.removeprefix("-").isdigit() else escape_csv_formula(label)
