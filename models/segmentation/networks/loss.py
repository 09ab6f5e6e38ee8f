"""The loss and learning-rate schedule that the experts and every fusion method share."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.segmentation.networks.expert import OUTPUT_STRIDE


def compute_class_fractions(labels: np.ndarray, class_count: int) -> Tensor:
    """Return the fraction of each output cell that each class covers. Ignored pixels have no class.

    Training on these at the output resolution preserves thin objects, at a sixteenth of the cost.
    """
    masks = torch.tensor(labels)[:, None] == torch.arange(class_count, dtype=torch.uint8)[:, None, None]
    return functional.avg_pool2d(masks.float(), OUTPUT_STRIDE, ceil_mode=True)


def compute_segmentation_loss(scores: Tensor, class_fractions: Tensor) -> Tensor:
    """Return cross-entropy plus Dice loss, which keeps the background from dominating rare classes."""
    log_probability = scores.float().contiguous().log_softmax(1)
    labelled = class_fractions.sum(1, keepdim=True)
    cross_entropy = -(class_fractions * log_probability).sum() / labelled.sum().clamp_min(1)
    probability = log_probability.exp()
    true_area = class_fractions.sum((0, 2, 3))
    overlap = (probability * class_fractions).sum((0, 2, 3))
    dice = 2 * overlap / ((probability * labelled).sum((0, 2, 3)) + true_area).clamp_min(1e-6)
    present = true_area > 0
    return cross_entropy + ((1 - dice) * present).sum() / present.sum().clamp_min(1)


def compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Return the fraction of the peak learning rate: a warm-up over 10% of the steps, and cosine decay."""
    return min(1, 10 * (step + 1) / step_count) * (1 + math.cos(math.pi * step / step_count)) / 2
