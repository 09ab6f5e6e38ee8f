"""Fusion methods that combine the experts' outputs: CMoDE and the paper's baselines."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

HIDDEN_CHANNELS = 24
GATE_WIDTH = 64
GATE_DROPOUT = 0.2


class ExpertOutputs(NamedTuple):
    scores: list[Tensor]  # for each expert: frames, classes, height, width; log probabilities
    summaries: list[Tensor]  # for each expert: frames, encoder features


class SingleExpert(nn.Module):
    def __init__(self, expert_index: int) -> None:
        super().__init__()
        self.expert = expert_index

    def forward(self, expert_outputs: ExpertOutputs) -> Tensor:
        return expert_outputs.scores[self.expert]


class Average(nn.Module):
    """The mean of the experts' class probabilities."""

    def forward(self, expert_outputs: ExpertOutputs) -> Tensor:
        return torch.stack(expert_outputs.scores).exp().mean(0).log()


class Convolutions(nn.Module):
    """The final layers of CMoDE and late fusion: a residual correction, initialized to zero."""

    def __init__(self, input_channels: int, class_count: int) -> None:
        super().__init__()
        self.hidden = nn.Conv2d(input_channels, HIDDEN_CHANNELS, 3, padding=1)
        self.output = nn.Conv2d(HIDDEN_CHANNELS, class_count, 3, padding=1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, scores: Tensor) -> Tensor:
        return self.output(self.hidden(scores / 4 + 1).relu_())  # log probabilities lie mostly in -8 to 0


class LateFusion(nn.Module):
    """Late-fused convolution: the same filters over all the experts' scores, independent of the frame."""

    def __init__(self, expert_count: int, class_count: int) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.full((expert_count, class_count, 1, 1), 1 / expert_count))
        self.convolutions = Convolutions(expert_count * class_count, class_count)

    def forward(self, expert_outputs: ExpertOutputs) -> Tensor:
        summed = sum(
            weight * scores for weight, scores in zip(self.shares, expert_outputs.scores, strict=True)
        )
        return summed + self.convolutions(torch.cat(expert_outputs.scores, 1))


class Cmode(nn.Module):
    """Equation 2: convolutions over a convex combination, weighted by a gate that reads the encoders."""

    def __init__(
        self, expert_count: int, class_count: int, feature_count: int, per_class: bool = False
    ) -> None:
        super().__init__()
        self.per_class = per_class
        output_layer = nn.Linear(GATE_WIDTH, expert_count * (class_count if per_class else 1))
        for parameter in output_layer.parameters():
            nn.init.zeros_(parameter)
        self.gate = nn.Sequential(
            nn.BatchNorm1d(feature_count, affine=False),
            nn.Dropout(GATE_DROPOUT),
            nn.Linear(feature_count, GATE_WIDTH),
            nn.LayerNorm(GATE_WIDTH),
            nn.ReLU(),
            output_layer,
        )
        self.convolutions = Convolutions(class_count, class_count)

    def compute_gate_weights(self, expert_outputs: ExpertOutputs) -> Tensor:
        """Return weights of shape (frames, experts, 1 or classes), which sum to 1 over the experts."""
        logits = self.gate(torch.cat(expert_outputs.summaries, 1)).float()
        return logits.unflatten(1, (len(expert_outputs.scores), -1)).softmax(1)

    def forward(self, expert_outputs: ExpertOutputs) -> Tensor:
        weights = self.compute_gate_weights(expert_outputs)[..., None, None].unbind(1)
        mixed = sum(weight * scores for weight, scores in zip(weights, expert_outputs.scores, strict=True))
        return mixed + self.convolutions(mixed)


def build_untrained_baselines(modalities: list[str]) -> dict[str, nn.Module]:
    return {f"{name} alone": SingleExpert(index) for index, name in enumerate(modalities)} | {
        "average": Average()
    }
