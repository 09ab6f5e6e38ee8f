"""The forward pass, for both NumPy and torch, with bit-identical results on every platform.

Activations are integers, and weights are 16-bit integers divided by a power of two, so every sum is exact in
64-bit floats in any order. The other operations are element-wise arithmetic and square roots, whose results
IEEE 754 specifies.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from hal import SONARS
from hal.car import SENSORS
from models.control.argate.format1.features import INPUT_COUNT
from models.control.argate.network import INPUT_SCALE, Array

_ACTIVATION_SCALE = 1024.0
_MAX_ACTIVATION = 16 * _ACTIVATION_SCALE
FEATURE_WIDTH, _HIDDEN_WIDTH, _GATE_WIDTH = 24, 32, 16
OUTPUT_COUNT = len(SONARS) + 2

_PER_SENSOR, _SHARED = len(SENSORS), 1
# Each layer's (copy count, input width, output width). The names are keys in weights files.
_COMMON_LAYERS = {
    "encoder1": (_PER_SENSOR, INPUT_COUNT, _HIDDEN_WIDTH),
    "encoder2": (_PER_SENSOR, _HIDDEN_WIDTH, FEATURE_WIDTH),
    "head1": (_SHARED, FEATURE_WIDTH, _HIDDEN_WIDTH),
    "head2": (_SHARED, _HIDDEN_WIDTH, OUTPUT_COUNT),
    "verdict_own": (_PER_SENSOR, FEATURE_WIDTH, _GATE_WIDTH),
    "verdict_fused": (_PER_SENSOR, FEATURE_WIDTH, _GATE_WIDTH),
    "verdict": (_PER_SENSOR, _GATE_WIDTH, 1),
}
GATE_LAYERS: dict[str, dict[str, tuple[int, int, int]]] = {
    "mean": {},
    "joint": {
        "scores1": (_SHARED, _PER_SENSOR * FEATURE_WIDTH, _GATE_WIDTH),
        "scores2": (_SHARED, _GATE_WIDTH, _PER_SENSOR),
    },
    "trust": {
        "health1": (_PER_SENSOR, FEATURE_WIDTH, _GATE_WIDTH),
        "health2": (_PER_SENSOR, _GATE_WIDTH, 1),
        "own": (_PER_SENSOR, FEATURE_WIDTH, _GATE_WIDTH),
        "others": (_SHARED, FEATURE_WIDTH, _GATE_WIDTH),
        "importance": (_PER_SENSOR, _GATE_WIDTH, 1),
    },
}


def get_weight_shapes(gate: str) -> dict[str, tuple[int, int, int]]:
    """Return the shape of each weight and bias array of a network with `gate`, by name."""
    layers = _COMMON_LAYERS | GATE_LAYERS[gate]
    return layers | {
        f"{name}_bias": (copy_count, 1, output_width)
        for name, (copy_count, _, output_width) in layers.items()
    }


class ArrayBackend(NamedTuple):
    """The array operations whose names differ between NumPy and torch."""

    round: Callable[[Array], Array]
    clip: Callable[[Array, float, float], Array]
    sqrt: Callable[[Array], Array]


NUMPY_BACKEND = ArrayBackend(
    np.rint, lambda values, low, high: np.minimum(np.maximum(values, low), high), np.sqrt
)


class NetworkOutput(NamedTuple):
    working_logits: Array  # (sensors, batch, 1): the log odds that each sensor works
    prediction: Array  # (1, batch, OUTPUT_COUNT): each sonar's true proximity, then both wheel commands
    fusion_weights: Array  # (sensors, batch, 1)
    health_logits: Array | None  # (sensors, batch, 1): the trust gate's log odds, from each sensor alone
    features: Array  # (sensors, batch, FEATURE_WIDTH)


def approximate_exp(values: Array) -> Array:
    """Approximate exp, within 1% from -4 to 4. Library implementations differ between platforms."""
    reduced = values / 32
    power = 1 + reduced * (1 + reduced / 2)
    for _ in range(5):
        power = power * power
    return power


class QuantizedNetwork:
    """Implements the gates of models/fusion/gates.py. Internal values are scaled by `_ACTIVATION_SCALE`."""

    def __init__(self, arrays: Mapping[str, Array], gate: str, backend: ArrayBackend = NUMPY_BACKEND) -> None:
        layer_names = _COMMON_LAYERS | GATE_LAYERS[gate]
        self._layers = {
            name: (arrays[name], arrays[f"{name}_bias"] * _ACTIVATION_SCALE) for name in layer_names
        }
        self._round, self._clip, self._sqrt = backend
        self._apply_gate = {
            "mean": self._apply_mean_gate,
            "joint": self._apply_joint_gate,
            "trust": self._apply_trust_gate,
        }[gate]

    def __call__(self, inputs: Array) -> NetworkOutput:
        """Run the network on `inputs`, of shape (sensors, batch, INPUT_COUNT)."""
        layer, relu = self._apply_layer, self._apply_relu
        features = relu(
            layer("encoder2", relu(layer("encoder1", inputs * (_ACTIVATION_SCALE / INPUT_SCALE))))
        )
        weights, health_logits = self._apply_gate(features)
        fused = self._fuse_features(features, weights)
        working_logits = layer(
            "verdict", relu(layer("verdict_own", features) + layer("verdict_fused", fused))
        )
        prediction = layer("head2", relu(layer("head1", fused)))
        return NetworkOutput(
            working_logits / _ACTIVATION_SCALE,
            prediction / _ACTIVATION_SCALE,
            weights,
            health_logits,
            features / _ACTIVATION_SCALE,
        )

    def _apply_mean_gate(self, features: Array) -> tuple[Array, None]:
        return self._normalize_weights(features[..., :1] * 0 + 1), None

    def _apply_joint_gate(self, features: Array) -> tuple[Array, None]:
        concatenated = features.swapaxes(0, 1).reshape(1, -1, _PER_SENSOR * FEATURE_WIDTH)
        scores = self._apply_layer("scores2", self._apply_relu(self._apply_layer("scores1", concatenated)))
        scores = self._round(scores.swapaxes(0, 2))
        norm = self._sqrt((scores * scores).sum(0) + 1)
        return self._normalize_weights(
            self._round(_ACTIVATION_SCALE * approximate_exp(2 * scores / norm))
        ), None

    def _apply_trust_gate(self, features: Array) -> tuple[Array, Array]:
        layer, relu, clip = self._apply_layer, self._apply_relu, self._clip
        health_logits = layer("health2", relu(layer("health1", features)))
        trust = self._round(clip(health_logits / 6 + _ACTIVATION_SCALE / 2, 0.0, _ACTIVATION_SCALE))
        trust = trust + (trust.sum(0) == 0) * _ACTIVATION_SCALE
        consensus = self._fuse_features(features, self._normalize_weights(trust))
        importance = layer("importance", relu(layer("own", features) + layer("others", consensus)))
        tanh = 1 - 2 / (approximate_exp(clip(importance * (2 / _ACTIVATION_SCALE), -8.0, 8.0)) + 1)
        return self._normalize_weights(
            self._round(4 * trust * approximate_exp(tanh))
        ), health_logits / _ACTIVATION_SCALE

    def _apply_layer(self, name: str, values: Array) -> Array:
        weights, bias = self._layers[name]
        return values @ weights + bias

    def _apply_relu(self, values: Array) -> Array:
        return self._round(self._clip(values, 0.0, _MAX_ACTIVATION))

    def _normalize_weights(self, raw_weights: Array) -> Array:
        return self._round(raw_weights / raw_weights.sum(0) * _ACTIVATION_SCALE) / _ACTIVATION_SCALE

    def _fuse_features(self, features: Array, weights: Array) -> Array:
        return self._round((features * weights).sum(0))[None]
