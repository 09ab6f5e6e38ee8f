"""Scores a trained network's fault detection on recorded drives."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from models.control.argate.fault_filter import FaultFilter
from models.control.argate.network import AgreementNetwork
from models.control.fsm.estimator import StateEstimator
from models.driving.dataset import RecordedDrive
from models.driving.samples import find_responses, replay_frames


class DrivingScore(NamedTuple):
    """Percentages. A rate is None if its denominator is zero."""

    accuracy: float | None
    faults_found: float | None
    false_alarms: float | None
    nearness_error: float | None = None  # format 1's mean absolute error of the predicted sonar proximities

    @classmethod
    def from_predictions(cls, is_predicted_faulty: np.ndarray, is_faulty: np.ndarray) -> Self:
        results = (
            is_predicted_faulty == is_faulty,
            is_predicted_faulty[is_faulty],
            is_predicted_faulty[~is_faulty],
        )
        return cls(*map(compute_mean_percentage, results))

    def __str__(self) -> str:
        fields = [(name.replace("_", " "), value) for name, value in self._asdict().items()]
        return ", ".join(f"{name} {value:.1f}%" for name, value in fields if value is not None)


def compute_mean_percentage(values: np.ndarray) -> float | None:
    return round(100 * float(values.mean()), 2) if values.size else None


def compute_fault_probabilities(network: AgreementNetwork, drive: RecordedDrive) -> np.ndarray:
    """Return (ticks, sonars): the probabilities that the controller would compute."""
    estimator = StateEstimator(drive.setup)
    fault_filter, rows = FaultFilter(drive.setup.car, estimator.odometry, network), []
    for frame in replay_frames(drive, estimator):
        fault_filter.add_frame(frame)
        rows.append(fault_filter.fault_probabilities)
    return np.array(rows)


def score_network(network: AgreementNetwork, drives: Iterable[RecordedDrive]) -> DrivingScore:
    """Score each sonar at each of its pings that had a response."""
    predictions, labels = [], []
    for drive in drives:
        responses = find_responses(drive)
        predictions.append(compute_fault_probabilities(network, drive)[responses] > 0.5)
        labels.append(drive.ticks["faulty"][responses])
    return DrivingScore.from_predictions(np.concatenate(predictions), np.concatenate(labels))
