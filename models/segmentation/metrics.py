"""The paper's metrics, from a confusion matrix (true class by predicted class). All are in per cent."""

from typing import NamedTuple

import numpy as np


class Metrics(NamedTuple):
    """All but pixel accuracy are means over the classes that the true labels contain."""

    iou: float
    pixel_accuracy: float
    false_positive_rate: float
    false_negative_rate: float


def compute_confusion_matrix(
    true_labels: np.ndarray, predicted_labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Return pixel counts by true and predicted class. True labels >= `class_count` are ignored."""
    pairs = true_labels.astype(np.intp) * class_count + predicted_labels
    return np.bincount(pairs.ravel(), minlength=class_count**2)[: class_count**2].reshape(
        class_count, class_count
    )


def compute_class_iou(confusion_matrix: np.ndarray) -> np.ndarray:
    """Return each class's IoU, or NaN for a class that the true labels don't contain."""
    true_positives, true_counts = np.diagonal(confusion_matrix), confusion_matrix.sum(1)
    union = true_counts + confusion_matrix.sum(0) - true_positives
    return np.where(true_counts > 0, 100 * true_positives / union.clip(1), np.nan)


def compute_metrics(confusion_matrix: np.ndarray) -> Metrics:
    is_present = confusion_matrix.sum(1) > 0
    true_positives, true_counts, predicted_counts = (
        np.diagonal(confusion_matrix)[is_present],
        confusion_matrix.sum(1)[is_present],
        confusion_matrix.sum(0)[is_present],
    )
    return Metrics(
        iou=float(compute_class_iou(confusion_matrix)[is_present].mean()),
        pixel_accuracy=float(100 * true_positives.sum() / true_counts.sum()),
        false_positive_rate=float(
            100 * np.mean((predicted_counts - true_positives) / (true_counts.sum() - true_counts).clip(1))
        ),
        false_negative_rate=float(100 * np.mean(1 - true_positives / true_counts)),
    )
