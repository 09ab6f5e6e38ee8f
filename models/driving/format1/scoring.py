"""Scores a network of format 1 on recorded drives."""

import numpy as np

from hal import SONARS
from models.control.argate.format1.network import QuantizedNetwork
from models.driving.format1.samples import DrivingExamples
from models.driving.scoring import DrivingScore, compute_mean_percentage

_BATCH_SIZE = 2048


def score_examples(network: QuantizedNetwork, examples: DrivingExamples) -> DrivingScore:
    """Score every sensor at the end of each sweep."""
    fault_batches, prediction_batches = [], []
    for start in range(0, len(examples.inputs), _BATCH_SIZE):
        output = network(examples.inputs[start : start + _BATCH_SIZE].swapaxes(0, 1).astype(np.float64))
        fault_batches.append(output.working_logits[..., 0].T < 0)
        prediction_batches.append(output.prediction[0])
    errors = np.abs(np.concatenate(prediction_batches) - examples.target)[:, : len(SONARS)]
    score = DrivingScore.from_predictions(np.concatenate(fault_batches), examples.is_faulty)
    return score._replace(nearness_error=compute_mean_percentage(errors))
