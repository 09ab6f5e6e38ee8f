"""The losses of the thesis and of argate-plus. Each maps a batch's `LossTerms` to a scalar."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.fusion.gates import normalize_gate_scores
from models.fusion.network import Output


class LossTerms(NamedTuple):
    main_loss: Tensor  # the main path's mean loss
    auxiliary_losses: Tensor  # (batch, paths): each example's loss on each auxiliary path
    fusion_weights: Tensor  # (batch, sensors)
    health_logits: Tensor  # (batch, sensors)
    failure_mask: Tensor  # (batch, sensors)


LossFunction = Callable[[LossTerms], Tensor]
LossTermsFunction = Callable[[Output, Tensor, Tensor], LossTerms]
Objective = Callable[[Output, Tensor, Tensor], Tensor]  # (output, target, failure_mask) to the loss


def compute_example_losses(predictions: Tensor, target: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Map (batch, paths, outputs) to (batch, paths): cross-entropy, or squared error for regression."""
    target = target[:, None].expand(predictions.shape[:2])
    if target.is_floating_point():
        return (predictions[..., 0].float() - target) ** 2
    logits = predictions.float().transpose(1, 2)
    return nn.functional.cross_entropy(logits, target, reduction="none", label_smoothing=label_smoothing)


def compute_loss_terms(
    output: Output, target: Tensor, failure_mask: Tensor, label_smoothing: float = 0.0
) -> LossTerms:
    """Return the loss terms of `output`. A term whose output is None has zero columns."""
    empty = output.prediction.new_empty(len(target), 0)
    return LossTerms(
        compute_example_losses(output.prediction[:, None], target, label_smoothing).mean(),
        empty
        if output.auxiliary is None
        else compute_example_losses(output.auxiliary, target, label_smoothing),
        empty if output.weights is None else output.weights,
        empty if output.health is None else output.health,
        failure_mask,
    )


def get_main_loss(terms: LossTerms) -> Tensor:
    return terms.main_loss


def compute_competition_loss(terms: LossTerms, alpha: float = 5.0) -> Tensor:
    """Equation 1, or 2 for one path: `alpha` scales the main loss unless it is the lowest."""
    path_losses = terms.auxiliary_losses.mean(0)
    return torch.where(terms.main_loss >= path_losses.min(), alpha, 1.0) * terms.main_loss + path_losses.sum()


def compute_weight_sharing_loss(terms: LossTerms, alpha: float = 5.0) -> Tensor:
    """Equation 3."""
    return alpha * terms.main_loss + terms.auxiliary_losses.mean(0).sum()


def compute_regularized_loss(terms: LossTerms, alpha: float = 1 / 9, beta: float = 5 / 9) -> Tensor:
    """Equation 4."""
    return (
        alpha * terms.main_loss + beta * terms.auxiliary_losses.mean(0).sum() + _compute_weight_penalty(terms)
    )


def compute_weighted_auxiliary_loss(terms: LossTerms, alpha: float = 1 / 9, beta: float = 5 / 9) -> Tensor:
    """Equation 5."""
    weighted = (terms.fusion_weights * terms.auxiliary_losses).mean(0).sum()
    return alpha * terms.main_loss + beta * weighted + _compute_weight_penalty(terms)


def _compute_weight_penalty(terms: LossTerms) -> Tensor:
    """Return the squared error from per-example target weights, which receive no gradient."""
    target_weights = normalize_gate_scores(torch.exp(-(terms.auxiliary_losses.detach() ** 2)))
    return ((terms.fusion_weights - target_weights) ** 2).mean(0).sum()


def compute_supervised_trust_loss(terms: LossTerms, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    """argate-plus's loss: main loss, working sensors' auxiliary losses, and health cross-entropy."""
    working_mask = (~terms.failure_mask).float()
    total = alpha * terms.main_loss
    if terms.auxiliary_losses.numel():
        total = total + beta * (terms.auxiliary_losses * working_mask).sum() / working_mask.sum().clamp(min=1)
    if terms.health_logits.numel():
        total = total + nn.functional.binary_cross_entropy_with_logits(terms.health_logits, working_mask)
    return total
