"""The training runs for the tables. Each run's scores are saved in a file, so a study can resume."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import torch

from hal.errors import BadInput
from models.fusion.agreement_training import can_fit_agreement, fit_agreement
from models.fusion.dataset import Batch, DataSet, Examples, Scaling, concatenate_examples
from models.fusion.failures import Failures
from models.fusion.family import (
    build,
    get_default_recipe,
    get_default_scaling,
    get_loss_function,
    get_model_spec,
)
from models.fusion.fit import Recipe, fit_network
from models.fusion.layers import Standardization
from models.fusion.readers.har import CHANNELS
from models.fusion.reproduce.tables import FIGURE_21_ROW, TABLES, RowSpec, TableSpec
from models.fusion.scoring import compute_accuracy, compute_gate_metrics, run_inference
from models.fusion.training_record import TrainingRecord, select_untrained
from models.training.checkpoint import Checkpoint
from models.training.runtime import seed_torch
from sonarbench_common.atomic_write import write_atomically

FORMAT_VERSION = 1
TEST_SEED = 0  # all models get the same corrupted test set, which is also the default of `evaluate`
HISTOGRAM_CHANNEL = "total_acc_y"
HISTOGRAM_BINS = 50


class TrainingRun(NamedTuple):
    model: str
    recipe: Recipe
    fold: int


@dataclass(eq=False)
class Study:
    """The runs on one data set."""

    data: DataSet
    output_directory: Path
    epochs: int | None = None  # of the thesis's models
    plus_epochs: int | None = None
    seed_count: int = 3
    _batches_by_fold: dict[int, tuple[Batch, Batch]] = field(default_factory=dict, init=False, repr=False)

    @property
    def tables(self) -> dict[str, TableSpec]:
        return {
            name: table for name, table in TABLES.items() if self.data.name.startswith(table.data_set_name)
        }

    def plan_runs(self, table: TableSpec, row: RowSpec, model: str) -> list[list[TrainingRun]]:
        """Return the runs for `row` and `model`, indexed by seed and fold."""
        is_plus = get_model_spec(model).is_plus
        recipe = get_default_recipe(model, len(self.data.train.sensors), self.data.name)
        recipe = replace(
            recipe,
            epochs=(self.plus_epochs if is_plus else self.epochs) or recipe.epochs,
            failures=recipe.failures if is_plus and not table.plus_uses_row_failures else row.train_failures,
        )
        return [
            [TrainingRun(model, replace(recipe, seed=seed), fold) for fold in range(len(self._folds))]
            for seed in range(self.seed_count)
        ]

    def read_result(self, run: TrainingRun) -> dict[str, Any] | None:
        path = self._get_result_path(run)
        if not path.exists():
            return None
        try:
            result = json.loads(path.read_text())
        except ValueError:
            raise BadInput("this result is damaged; delete it to repeat the run", path) from None
        if result["version"] > FORMAT_VERSION:
            raise BadInput(f"this result has format version {result['version']}; upgrade sonarbench", path)
        return dict(result)

    def read_fold_scores(self, fold_runs: list[TrainingRun], row: RowSpec) -> list[dict[str, Any]]:
        """Return each fold's scores for `row.test_failures`, or an empty list if a fold has no result."""
        results = [self.read_result(run) for run in fold_runs]
        return (
            [result["scores"][_format_test_key(row.test_failures)] for result in results if result]
            if all(results)
            else []
        )

    def compute_metric_by_seed(self, table: TableSpec, row: RowSpec, model: str) -> list[float]:
        """Return `table.metric` for each completed seed, averaged over the folds."""
        by_seed = [self.read_fold_scores(folds, row) for folds in self.plan_runs(table, row, model)]
        return [mean(score[table.metric] for score in scores) for scores in by_seed if scores]

    def execute_run(self, run: TrainingRun, device: torch.device) -> None:
        """Train `run`, score it on the test failures of every row that uses it, and save the result."""
        if run.fold not in self._batches_by_fold:
            self._batches_by_fold[run.fold] = self._build_batches(run.fold)
        training_batch, test_batch = self._batches_by_fold[run.fold]
        examples = self.data.train
        seed_torch(run.recipe.seed, "start")
        network = build(
            run.model, list(examples.shapes.values()), len(examples.classes), data_set=self.data.name
        )
        if get_default_scaling(run.model, self.data.name) == "standard":
            network.standardization = Standardization.from_readings(training_batch.sensors)
        checkpoint = Checkpoint(
            self._get_result_path(run).with_suffix(".checkpoint"), self._get_run_identity(run), interval_s=30
        )
        fit_network(network, get_loss_function(run.model), training_batch, run.recipe, device, checkpoint)
        if self._has_agreement_check(run):
            network.agreement = fit_agreement(training_batch, run.recipe, device)
        scores = {}
        for failures in dict.fromkeys(self._find_test_failures(run)):
            corrupted = failures.corrupt_batch(test_batch, TEST_SEED)
            output = run_inference(network, corrupted)
            score: dict[str, Any] = {
                "accuracy": compute_accuracy(output, corrupted),
                **compute_gate_metrics(output, corrupted.failure_mask),
            }
            if (
                self.data.name == "har"
                and failures == FIGURE_21_ROW.test_failures
                and output.weights is not None
            ):
                score["histograms"] = _compute_weight_histograms(output.weights, corrupted.failure_mask)
            scores[_format_test_key(failures)] = score
        parameter_count = sum(parameter.numel() for parameter in network.parameters())
        result = {
            "version": FORMAT_VERSION,
            **self._get_run_identity(run),
            "parameters": parameter_count,
            "scores": scores,
        }
        with write_atomically(self._get_result_path(run)) as temporary_path:
            temporary_path.write_text(json.dumps(result))
        checkpoint.delete_file()

    def _find_test_failures(self, run: TrainingRun) -> Iterator[Failures]:
        for table in self.tables.values():
            for row in table.rows if run.model in table.models else ():
                if self.plan_runs(table, row, run.model)[0][0].recipe.failures == run.recipe.failures:
                    yield row.test_failures

    @cached_property
    def _folds(self) -> list[tuple[Examples, Examples]]:
        """The (train, test) pairs: HAR's published split, or leave-one-person-out for CAD-60."""
        splits: list[tuple[Examples, Examples]] = [(self.data.train, self.data.test)]
        if self.data.name != "har":
            all_examples = concatenate_examples(splits[0])
            splits = [
                all_examples.split_by_groups([person]) for person in np.unique(all_examples.groups).tolist()
            ]
        return splits

    def _build_batches(self, fold: int) -> tuple[Batch, Batch]:
        """Return the fold's scaled training examples, and its test examples that hold no training row."""
        train, test = self._folds[fold]
        sensor_names, scaling = list(train.sensors), Scaling.from_examples(train)
        overlap = TrainingRecord.build(train, sensor_names).find_overlap(test, sensor_names)
        return scaling.scale_examples(train), scaling.scale_examples(select_untrained(test, overlap))

    @cached_property
    def _data_digest(self) -> str:
        return self.data.train.compute_digest() + self.data.test.compute_digest()

    def _get_run_identity(self, run: TrainingRun) -> dict[str, Any]:
        identity = {
            "data": self._data_digest,
            "model": run.model,
            "fold": run.fold,
            "recipe": asdict(run.recipe),
        }
        if (scaling := get_default_scaling(run.model, self.data.name)) != "range":
            identity["scaling"] = scaling
        if self._has_agreement_check(run):
            identity["agreement"] = True
        return identity

    def _has_agreement_check(self, run: TrainingRun) -> bool:
        return get_model_spec(run.model).has_agreement_check and self._can_fit_agreement

    @cached_property
    def _can_fit_agreement(self) -> bool:
        return can_fit_agreement(Scaling.from_examples(self.data.train).scale_examples(self.data.train))

    def _get_result_path(self, run: TrainingRun) -> Path:
        key = hashlib.sha256(json.dumps(self._get_run_identity(run), sort_keys=True).encode()).hexdigest()[
            :12
        ]
        return self.output_directory / "runs" / f"{self.data.name}-{run.model}-{key}.json"


def _format_test_key(failures: Failures) -> str:
    sensors_text = (
        f"sensors {list(failures.fixed)}" if failures.fixed else "{}-{} sensors".format(*failures.count)
    )
    return f"{'+'.join(failures.kinds)} on {sensors_text}"


def _compute_weight_histograms(weights: torch.Tensor, failure_mask: torch.Tensor) -> dict[str, list[int]]:
    channel = CHANNELS.index(HISTOGRAM_CHANNEL)
    masks_by_case = {"failed": failure_mask[:, channel], "clean": ~failure_mask[:, channel]}
    return {
        case: np.histogram(weights[mask, channel].numpy(), HISTOGRAM_BINS, (0, 1))[0].tolist()
        for case, mask in masks_by_case.items()
    }
