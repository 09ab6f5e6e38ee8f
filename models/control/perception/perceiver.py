"""Converts a camera's images to a free-space profile."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal import trig
from hal.errors import BadInput
from hal.sensors.camera import CameraConfig, Profile
from models.control.perception import features
from models.control.perception.network import LOGIT_SCALE, MASK_SHAPE, Expert, mix_experts
from models.control.perception.weights import DEFAULT_WEIGHTS_PATH, PerceptionWeights, read_perception_weights

_DISTANCE_STEP = 0.01
_MAX_EDGE_WIDTH = 0.1  # doubtful pixels this close before a certain obstacle are part of it
_REFERENCE_PERIOD = 1.0  # seconds between the frames whose floor is kept as a reference


class MixtureOutput(NamedTuple):
    logits: np.ndarray  # of shape MASK_SHAPE; not negative on the floor
    expert_logits: dict[str, np.ndarray]
    expert_weights: dict[str, float]
    expert_health: dict[str, float]


class Mixture:
    """The experts of `modalities` and their gate, in NumPy."""

    def __init__(self, weights: PerceptionWeights, modalities: tuple[str, ...]) -> None:
        self.experts = {
            modality: Expert(modality, {name: array.astype(np.float32) for name, array in arrays.items()})
            for modality, arrays in weights.arrays.items()
            if modality in modalities
        }

    def segment_features(self, features_by_modality: Mapping[str, np.ndarray]) -> MixtureOutput:
        logits, gates = {}, []
        for modality, expert in self.experts.items():
            expert_logits, layers = expert.segment_floor(features_by_modality[modality][None].astype("f4"))
            logits[modality] = expert_logits[0]
            gates.append(expert.apply_gate(expert.summarize_layers(layers)))
        mixed_logits, weights = mix_experts([*logits.values()], [gate.score[0] for gate in gates])
        return MixtureOutput(
            mixed_logits,
            logits,
            {modality: weight.item() for modality, weight in zip(logits, weights, strict=True)},
            {modality: gate.health.item() for modality, gate in zip(logits, gates, strict=True)},
        )


class Perceiver:
    """Perceives the consecutive frames of one camera.

    Args:
        config: The camera.
        weights_path: A file written by `models train --model perception`, or None for the default weights.

    Raises:
        BadInput: The weights are unreadable, or have no expert for any of the camera's modalities.
    """

    def __init__(self, config: CameraConfig, weights_path: Path | None = None) -> None:
        weights = read_perception_weights(weights_path or DEFAULT_WEIGHTS_PATH)
        self._mixture = Mixture(weights, config.modalities)
        if not self._mixture.experts:
            raise BadInput(f"these weights have no expert for {' or '.join(config.modalities)}", weights_path)
        self._references: deque[np.ndarray] = deque(maxlen=features.MAX_REFERENCE_COUNT)
        self._reference_interval = max(round(_REFERENCE_PERIOD * config.rate), 1)
        self._frame_count = 0
        self._distances, self._mask_indices = _project_rays(config)

    def perceive_frame(self, images: Mapping[str, np.ndarray]) -> tuple[Profile, np.ndarray]:
        """Return the profile and the floor's mask, of shape MASK_SHAPE.

        Args:
            images: "rgb" in 8 bits and, if the camera has it, "depth" in millimetres.
        """
        images = {modality: features.resample_image(images[modality]) for modality in self._mixture.experts}
        references = [*self._references]
        output = self._mixture.segment_features(
            {
                modality: features.compute_features(modality, image, references)
                for modality, image in images.items()
            }
        )
        if "rgb" in images and self._frame_count % self._reference_interval == 0:
            self._references.append(features.extract_reference(images["rgb"]))
        self._frame_count += 1
        rgb_weight, depth_weight = (output.expert_weights.get(name, 0.0) for name in ("rgb", "depth"))
        confidence, distances = max(output.expert_health.values()), self.measure_distances(output.logits)
        return Profile(confidence, rgb_weight, depth_weight, distances), output.logits >= 0

    def measure_distances(self, logits: np.ndarray) -> list[float | None]:
        """Return each bearing's distance to the first obstacle, or None if it has only doubtful ones."""
        ray_logits = logits.take(self._mask_indices)
        certain_distances = np.where(ray_logits <= -LOGIT_SCALE, self._distances, np.inf).min(
            1, keepdims=True
        )
        is_edge = (ray_logits < 0) & (self._distances >= certain_distances - _MAX_EDGE_WIDTH)
        distances = np.where(is_edge, self._distances, self._distances[:, -1:]).min(1)
        is_uncertain = (ray_logits < 0).any(1) & ~is_edge.any(1)
        return [
            None if uncertain else distance
            for distance, uncertain in zip(distances.tolist(), is_uncertain.tolist(), strict=True)
        ]


def _project_rays(config: CameraConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances of visible floor points, by bearing and step, and their flat indices in a mask."""
    sines, cosines, min_distances = (
        np.array([[function(bearing)] for bearing in config.bearings])
        for function in (trig.sin, trig.cos, config.compute_min_distance)
    )
    steps = np.arange(round(config.max_distance / _DISTANCE_STEP) + 1) * _DISTANCE_STEP
    distances = np.maximum(steps, min_distances)
    tilt_sine, tilt_cosine, ahead = trig.sin(config.tilt), trig.cos(config.tilt), distances * cosines
    depth = ahead * tilt_cosine + config.height * tilt_sine
    offsets = config.height * tilt_cosine - ahead * tilt_sine, distances * sines
    rows, columns = (
        ((offset / (depth * tangent) + 1) * (size / 2)).astype(int).clip(0, size - 1)
        for offset, tangent, size in zip(offsets, config.half_tangents[::-1], MASK_SHAPE, strict=True)
    )
    return distances, rows * MASK_SHAPE[1] + columns
