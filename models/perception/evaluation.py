"""Scores the perception's weights on held-out frames, clean and with each modality disturbed."""

from collections import Counter
from pathlib import Path

import numpy as np

from hal.errors import BadInput
from models.control.perception.perceiver import Mixture
from models.control.perception.weights import PerceptionWeights
from models.perception.dataset import FloorFrames
from models.segmentation.data.conditions import Condition, select_conditions
from models.segmentation.data.dataset import select_evaluation_files
from models.segmentation.data.dataset_formats import find_layout


def score_conditions(weights: PerceptionWeights, data: Path) -> tuple[int, dict[str, dict[str, float]]]:
    """Return the number of frames that `weights` weren't trained on, and their scores by condition."""
    modalities = [name for name in weights.arrays if name in find_layout(data).modalities]
    layout = find_layout(data, modalities or [*weights.arrays])
    frames = FloorFrames(layout, select_evaluation_files(layout, use_validation=False), modalities)
    indices = np.flatnonzero(~np.isin(frames.hashes, weights.training_record)).tolist()
    if not indices:
        raise BadInput("there is no test score: the weights were trained on all of these frames", data)
    mixture = Mixture(weights, tuple(modalities))
    return len(indices), {
        " ".join(condition) if condition else "clean": _score_condition(mixture, frames, indices, condition)
        for condition in (None, *select_conditions(modalities))
    }


def _score_condition(
    mixture: Mixture, frames: FloorFrames, indices: list[int], condition: Condition | None
) -> dict[str, float]:
    rng, kinds = np.random.default_rng(0), dict([condition] if condition else [])
    intersections: Counter[str] = Counter()
    unions: Counter[str] = Counter()
    trusted_counts: Counter[str] = Counter()
    for index in indices:
        output = mixture.segment_features(
            {name: frames.compute_features(name, index, rng, kinds.get(name)) for name in mixture.experts}
        )
        labels, summed_logits = frames.labels[index], sum(output.expert_logits.values())
        for name, logits in {
            **output.expert_logits,
            "average": summed_logits,
            "cmode": output.logits,
        }.items():
            is_predicted = (logits < 0) & (labels >= 0)
            intersections[name] += int((is_predicted & (labels == 0)).sum())
            unions[name] += int((is_predicted | (labels == 0)).sum())
        trusted_counts.update({name: int(health >= 0.5) for name, health in output.expert_health.items()})
    return {
        **{name: 100 * intersections[name] / max(union, 1) for name, union in unions.items()},
        **{f"{name} trusted": 100 * count / len(indices) for name, count in trusted_counts.items()},
    }
