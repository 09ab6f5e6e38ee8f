"""The network that converts a comparison of two pings to evidence of a fault, for both NumPy and torch.

In NumPy, inputs, activations and weights are bounded multiples of a power of two. Every sum is therefore
exact in 64-bit floats, in any order, and results are bit-identical on every platform.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from models.control.argate.comparisons import CONTEXT_COUNT, INPUT_COUNT, OUTCOME_COUNT

Array = Any  # a NumPy array or a torch tensor

INPUT_SCALE, WEIGHT_SCALE = 64, 2**10  # inputs are 8-bit and weights 16-bit integers, divided by these
HYPOTHESIS_COUNT = 3  # the faulty one is the pinged sonar, the reference's sonar, or both
MAX_ACTIVATION = 16.0
_MAX_OUTCOME_LOGIT = 4.0  # a more probable outcome is no surprise
_ROUNDING_OFFSET = 1.5 * 2**42  # adding and subtracting it rounds a 64-bit float to a multiple of 2**-10

# Each layer's input and output width. The names are keys in weights files.
_LAYERS = {
    "predictor1": (CONTEXT_COUNT, 24),
    "predictor2": (24, OUTCOME_COUNT),
    "evidence1": (INPUT_COUNT, 40),
    "evidence2": (40, 24),
    "evidence3": (24, HYPOTHESIS_COUNT),
}
WEIGHT_SHAPES: dict[str, tuple[int, ...]] = {
    **_LAYERS,
    **{f"{name}_bias": (output_width,) for name, (_, output_width) in _LAYERS.items()},
    "surprise": (OUTCOME_COUNT, _LAYERS["evidence1"][1]),
}


def quantize_inputs(inputs: Sequence[Sequence[float]]) -> np.ndarray:
    """Return `inputs` as integers from -INPUT_SCALE to INPUT_SCALE, in 64-bit floats."""
    return np.rint(np.array(inputs, np.float64) * INPUT_SCALE)


def _apply_quantized_relu(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, 0.0), MAX_ACTIVATION) + _ROUNDING_OFFSET - _ROUNDING_OFFSET


class AgreementNetwork:
    """Its weights are shared by all pairs of sonars. `inputs` have the shape (comparisons, INPUT_COUNT)."""

    def __init__(
        self, arrays: Mapping[str, Array], activate: Callable[[Array], Array] = _apply_quantized_relu
    ) -> None:
        self._layers = {name: (arrays[name], arrays[f"{name}_bias"]) for name in _LAYERS}
        self._surprise_weights, self._activate = arrays["surprise"], activate

    def predict_outcomes(self, inputs: Array) -> Array:
        """Return each outcome's log odds if both sonars work, from the context alone."""
        hidden = self._activate(self._apply_layer("predictor1", inputs[:, :CONTEXT_COUNT]))
        return self._apply_layer("predictor2", hidden)

    def compute_evidence(self, inputs: Array, outcome_logits: Array) -> Array:
        """Return each hypothesis's log likelihood, relative to that of two working sonars."""
        outcomes, activate = inputs[:, CONTEXT_COUNT : CONTEXT_COUNT + OUTCOME_COUNT], self._activate
        surprise = activate((_MAX_OUTCOME_LOGIT - outcome_logits) * outcomes)
        hidden = activate(self._apply_layer("evidence1", inputs) + surprise @ self._surprise_weights)
        return self._apply_layer("evidence3", activate(self._apply_layer("evidence2", hidden)))

    def _apply_layer(self, name: str, values: Array) -> Array:
        weights, bias = self._layers[name]
        return values @ weights + bias
