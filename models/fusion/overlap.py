"""Detection of a model's training examples in other data, with or without training records."""

import numpy as np
import torch

from models.fusion.dataset import DataSet, Examples
from models.fusion.model_config import ModelConfig
from models.fusion.training_record import Overlap, TrainingRecord, select_untrained


def rebuild_missing_record(model: ModelConfig, data: DataSet) -> None:
    """Set `model.training_records` if it is None and `data.train` is the model's training data."""
    if model.training_records is None and _is_training_data(model, data):
        model.training_records = [TrainingRecord.build(data.train.select_labelled(), list(model.shapes))]


def find_overlap(model: ModelConfig, examples: Examples) -> Overlap:
    """Return which of `examples` hold a row that the model was trained on."""
    model.check_examples(examples)
    training_mask, ambiguity = np.zeros(len(examples), bool), ""
    if model.training_records is None and _match_extremes(model, examples).any():
        ambiguity = (
            "these weights have no training record, and the data holds their extreme training readings"
        )
    for record in model.training_records or ():
        overlap = record.find_overlap(examples, list(model.shapes))
        training_mask, ambiguity = training_mask | overlap.training_mask, ambiguity or overlap.ambiguity
    return Overlap(training_mask, ambiguity)


def select_test_examples(model: ModelConfig, data: DataSet) -> Examples:
    """Return `data.test`; or, if it holds training rows, every example, for `Model.score` to filter."""
    examples = data.get_split("test")
    if model.training_records is None:  # the extreme readings may be in either part
        select_untrained(all_examples := data.get_split("all"), find_overlap(model, all_examples))
        return examples
    if any(record.split_digests == examples.split_digests for record in model.training_records):
        return examples
    return data.get_split("all") if find_overlap(model, examples).training_mask.any() else examples


def _is_training_data(model: ModelConfig, data: DataSet) -> bool:
    """Return whether `data.train` is known to hold every training example, from what 0.1.0 stored."""
    if data.train.shapes != model.shapes or not len(data.train):
        return False
    if data.train.select_labelled().compute_digest() == (model.training or {}).get("data"):
        return True
    # --hold-out changes the digest, but not the files or a published split.
    is_same_source = (data.name, data.description) == (model.data_set, model.description)
    return is_same_source and bool(_match_extremes(model, data.train).all())


def _match_extremes(model: ModelConfig, examples: Examples) -> np.ndarray:
    """Return whether `examples` holds each channel's minimum and maximum training reading."""
    matches = []
    for extremes in model.scaling.low, model.scaling.high:
        for name, values in extremes.items():
            readings = examples.sensors[name].float()
            matches.append((readings == torch.tensor(values)[:, None]).any(2).any(0))
    return torch.cat(matches).numpy()
