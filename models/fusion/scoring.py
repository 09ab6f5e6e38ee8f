"""Inference and evaluation metrics."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hal.errors import BadInput
from models.fusion.dataset import Batch
from models.fusion.network import Output, run_network

_BATCH_SIZE = 128
_CALIBRATION_BIN_COUNT = 10


class Score(NamedTuple):
    """The result of `Model.score`. A metric that doesn't apply is None."""

    examples: int  # the number of examples scored
    accuracy: float | None = None  # in per cent
    rmse: float | None = None  # this and the mean absolute error are in the target's unit
    mae: float | None = None
    auroc: float | None = None  # of the fusion weights, if some sensors failed
    note: str | None = None  # why this isn't a test score, if it isn't
    trust_auroc: float | None = None  # of the trust, if the model has any and some sensors failed
    calibration_error: float | None = None  # of the trust, likewise

    def __str__(self) -> str:
        metric_text = f"accuracy {self.accuracy:.2f}%" if self.rmse is None else f"RMS error {self.rmse:.4g}"
        auroc_text = "" if self.auroc is None else f"; AUROC of the weights {self.auroc:.3f}"
        return f"{metric_text} on {self.examples:,} examples{auroc_text}" + (
            f" ({self.note})" if self.note else ""
        )


@torch.no_grad()
def run_inference(network: nn.Module, batch: Batch) -> Output:
    """Return predictions, fusion weights and trust on the CPU. Inference always uses float32."""
    network.eval()
    device = next(network.parameters()).device
    starts = range(0, len(batch), _BATCH_SIZE)
    outputs = [
        run_network(network, batch[start : start + _BATCH_SIZE].to(device).sensors) for start in starts
    ]
    predictions = torch.cat([output.prediction for output in outputs])
    if not predictions.isfinite().all():
        raise BadInput("the model's output is NaN or infinite: its weights or these readings are too large")
    weights = [output.weights for output in outputs if output.weights is not None]
    trust = [output.trust for output in outputs if output.trust is not None]
    return Output(
        predictions.cpu(),
        torch.cat(weights).cpu() if weights else None,
        trust=torch.cat(trust).cpu() if trust else None,
    )


def compute_gate_metrics(output: Output, failure_mask: Tensor) -> dict[str, Any]:
    """Return the fields of `Score` that measure failure detection."""
    return {
        "auroc": compute_auroc(output.weights, failure_mask),
        "trust_auroc": compute_auroc(output.trust, failure_mask),
        "calibration_error": compute_calibration_error(output.trust, failure_mask),
    }


def compute_calibration_error(trust: Tensor | None, failure_mask: Tensor) -> float | None:
    """Return the mean absolute difference between `trust` and the fraction of working sensors in its bin."""
    if trust is None or not failure_mask.any():
        return None
    bin_indexes = (trust * _CALIBRATION_BIN_COUNT).long().clamp(max=_CALIBRATION_BIN_COUNT - 1)
    differences = trust.double() - (~failure_mask).double()
    return bin_indexes.flatten().bincount(differences.flatten()).abs().sum().item() / trust.numel()


def compute_accuracy(output: Output, batch: Batch) -> float:
    """Return the accuracy in per cent."""
    return 100 * (output.prediction.argmax(1) == batch.target).double().mean().item()


def compute_auroc(weights: Tensor | None, failure_mask: Tensor) -> float | None:
    """Return the probability that a working sensor's weight exceeds a failed one's. A tie counts 0.5."""
    if weights is None or failure_mask.all() or not failure_mask.any():
        return None
    failed_weights, working_weights = weights[failure_mask].sort().values, weights[~failure_mask]
    doubled_ranks = torch.searchsorted(failed_weights, working_weights) + torch.searchsorted(
        failed_weights, working_weights, right=True
    )
    return doubled_ranks.double().mean().item() / (2 * len(failed_weights))
