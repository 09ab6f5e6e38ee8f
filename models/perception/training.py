"""CMoDE's two stages: each expert on clean frames, and then the gate on disturbed ones.

Training runs the integer forward pass, with gradients passed straight through its rounding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.control.perception.features import MAX_VALUE
from models.control.perception.network import (
    LOGIT_SCALE,
    WEIGHT_SCALE,
    ArrayBackend,
    Expert,
    get_array_shapes,
    mix_experts,
)
from models.control.perception.weights import PerceptionWeights
from models.perception.dataset import FloorFrames
from models.segmentation.data.conditions import get_applicable_kinds
from models.training.loop import train_network
from models.training.runtime import derive_seed, seed_torch

_BIAS_SCALE = 32
_BOUNDARY_WEIGHT = 4.0  # added to the loss weight of the pixels at the floor's edge, which set the distance
_DEPTH_EPOCH_FRACTION = 0.25  # depth converges sooner
_MAX_GATE_FRAMES, _GATE_EPOCH_COUNT, _GATE_BATCH_SIZE = 1200, 24, 64
_SMOOTHED_FRACTION = 0.25


class TrainingSettings(NamedTuple):
    epochs: int = 12
    batch_size: int = 16
    learning_rate: float = 0.01
    seed: int = 0


def _round_straight_through(values: Tensor) -> Tensor:
    values.data.round_()  # autograd doesn't record this, so the gradient is unchanged
    return values


def _convolve_torch(values: Tensor, kernel: Tensor, bias: Tensor, stride: int, dilation: int) -> Tensor:
    return functional.conv2d(values, kernel, bias, stride, (kernel.shape[-1] - 1) // 2 * dilation, dilation)


TORCH_BACKEND = ArrayBackend(_round_straight_through, functional.hardtanh, torch.cat, _convolve_torch)  # type: ignore[arg-type]


class TrainableExpert(nn.Module):
    """The real-valued parameters from which an `Expert`'s integers are rounded."""

    def __init__(self, modality: str) -> None:
        super().__init__()
        self.modality, self.arrays = modality, nn.ParameterDict()
        for name, shape in get_array_shapes(modality).items():
            values = torch.full(shape, float(name == "summary_deviation"))
            if name.endswith("_kernel"):
                values.normal_(
                    0, (0.4 if name.startswith("context") else 0.8) / math.sqrt(math.prod(shape[1:]))
                )
            self.arrays[name] = nn.Parameter(values, requires_grad=not name.startswith("summary"))

    def quantize_arrays(self) -> dict[str, Tensor]:
        return {
            name: _round_straight_through(
                (array * (WEIGHT_SCALE if name.endswith("_kernel") else _BIAS_SCALE)).clamp(
                    -MAX_VALUE, MAX_VALUE
                )
            )
            if array.requires_grad
            else array
            for name, array in self.arrays.items()
        }

    def build_expert(self) -> Expert:
        return Expert(self.modality, self.quantize_arrays(), TORCH_BACKEND)


def train_weights(frames: FloorFrames, settings: TrainingSettings) -> PerceptionWeights:
    """Train on `frames`, whose colour images are augmented in place."""
    seed_torch(settings.seed, "perception")
    rng = np.random.default_rng(derive_seed(settings.seed, "perception"))
    _smooth_images(frames.images.get("rgb", []), rng)
    experts = [TrainableExpert(modality) for modality in frames.images]
    targets = _build_targets(torch.from_numpy(frames.labels))
    gate_indices = rng.permutation(len(frames))[:_MAX_GATE_FRAMES]
    outputs = []
    for expert in experts:
        compute_features = partial(frames.compute_features, expert.modality)
        clean_features = np.stack([compute_features(index, rng) for index in range(len(frames))])
        _train_expert(expert, torch.from_numpy(clean_features), targets, settings)
        kinds = get_applicable_kinds(expert.modality)
        disturbed_features = np.stack(
            [compute_features(index, rng, kinds[index % len(kinds)]) for index in gate_indices]
        )
        outputs.append(_run_expert(expert, [clean_features[gate_indices], disturbed_features]))
    _train_gate(experts, outputs, targets[gate_indices], settings)
    arrays = {
        expert.modality: {
            name: array.detach().numpy().astype(np.int16) for name, array in expert.quantize_arrays().items()
        }
        for expert in experts
    }
    return PerceptionWeights(arrays, {**settings._asdict(), "frames": len(frames)}, np.unique(frames.hashes))


def _smooth_images(images: list[np.ndarray], rng: np.random.Generator) -> None:
    """Attenuate some images' noise, as downscaling does, so that the gate doesn't take that for blur."""
    for index in np.flatnonzero(rng.random(len(images)) < _SMOOTHED_FRACTION):
        image = images[index].astype(np.int16)
        neighbours = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
        neighbours = np.stack(
            [neighbours[:-2, 1:-1], neighbours[2:, 1:-1], neighbours[1:-1, :-2], neighbours[1:-1, 2:]]
        )
        images[index] = (image + np.rint((neighbours - image).clip(-8, 8).sum(0) / 5)).astype(np.uint8)


def _build_targets(labels: Tensor) -> Tensor:
    """Return each pixel's label and loss weight, with shape (frames, 2, *MASK_SHAPE)."""
    is_floor = (labels == 1).float()
    is_boundary = functional.max_pool2d(is_floor, 3, 1, 1) + functional.max_pool2d(-is_floor, 3, 1, 1)
    row_weights = torch.linspace(0.1, 1.6, labels.shape[1]).clamp(max=1)[:, None]  # the top rows are distant
    return torch.stack([is_floor, (1 + _BOUNDARY_WEIGHT * is_boundary) * row_weights * (labels >= 0)], 1)


def _compute_mask_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits / LOGIT_SCALE, targets[:, 0], targets[:, 1])


def _fit_module(
    module: nn.Module,
    title: str,
    sample_count: int,
    compute_loss: Callable[[Tensor], Tensor],
    settings: TrainingSettings,
) -> None:
    """Minimise `compute_loss(sample_indices)` with Adam, at a rate that warms up and then decays linearly."""
    steps_per_epoch = math.ceil(sample_count / settings.batch_size)

    def generate_batches(epoch: int) -> Iterator[tuple[Tensor]]:
        seed_torch(settings.seed, title, epoch)
        return zip(torch.randperm(sample_count).split(settings.batch_size))

    def get_learning_rates(epoch: int, step: int) -> list[float]:
        progress = (epoch * steps_per_epoch + step + 0.5) / (settings.epochs * steps_per_epoch)
        return [settings.learning_rate * min(20 * progress, 1 - progress)]

    train_network(
        module,
        torch.optim.Adam(module.parameters(), fused=True),
        title=title,
        epoch_count=settings.epochs,
        steps_per_epoch=steps_per_epoch,
        generate_batches=generate_batches,
        compute_loss=compute_loss,
        get_learning_rates=get_learning_rates,
    )


def _train_expert(
    expert: TrainableExpert, features: Tensor, targets: Tensor, settings: TrainingSettings
) -> None:
    def compute_loss(indices: Tensor) -> Tensor:
        batch, batch_targets = features[indices], targets[indices]
        if torch.rand(()) < 0.5:
            batch, batch_targets = batch.flip(-1), batch_targets.flip(-1)
        inputs = batch.to(torch.float32, memory_format=torch.channels_last)
        return _compute_mask_loss(expert.build_expert().segment_floor(inputs)[0], batch_targets)

    if expert.modality == "depth":
        settings = settings._replace(epochs=math.ceil(_DEPTH_EPOCH_FRACTION * settings.epochs))
    _fit_module(expert, f"{expert.modality} expert", len(features), compute_loss, settings)


@torch.no_grad()
def _run_expert(expert: TrainableExpert, feature_sets: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Return the logits and the summaries, by feature set and frame, and standardise the gate's inputs."""
    network, logits, summaries = expert.build_expert(), [], []
    for features in feature_sets:
        for batch in torch.from_numpy(features).split(32):
            batch_logits, layers = network.segment_floor(
                batch.to(torch.float32, memory_format=torch.channels_last)
            )
            logits.append(batch_logits)
            summaries.append(network.summarize_layers(layers))
    summary = torch.cat(summaries)
    expert.arrays["summary_mean"].copy_(summary.mean(0).round())
    expert.arrays["summary_deviation"].copy_(summary.std(0).round().clamp(min=1))
    shape = len(feature_sets), -1
    return torch.cat(logits).unflatten(0, shape), summary.unflatten(0, shape)


def _train_gate(
    experts: Sequence[TrainableExpert],
    outputs: Sequence[tuple[Tensor, Tensor]],
    targets: Tensor,
    settings: TrainingSettings,
) -> None:
    """The experts stay frozen: their outputs are cached, so only the gate's parameters get gradients."""

    def compute_loss(indices: Tensor) -> Tensor:
        logits, scores, loss = [], [], torch.zeros(())
        for expert, (expert_logits, summaries) in zip(experts, outputs, strict=True):
            is_disturbed = (torch.rand(len(indices)) < 0.4).long()
            gate = expert.build_expert().apply_gate(summaries[is_disturbed, indices])
            logits.append(expert_logits[is_disturbed, indices])
            scores.append(gate.score)
            loss += functional.binary_cross_entropy_with_logits(
                gate.health_logits.flatten() / LOGIT_SCALE, 1.0 - is_disturbed
            )
        return loss + _compute_mask_loss(mix_experts(logits, scores, TORCH_BACKEND)[0], targets[indices])

    gate_settings = settings._replace(epochs=_GATE_EPOCH_COUNT, batch_size=_GATE_BATCH_SIZE)
    _fit_module(nn.ModuleList(experts), "gate", len(targets), compute_loss, gate_settings)
