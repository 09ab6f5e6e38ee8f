"""The forward pass, for both NumPy and torch.

Activations are integers of at most 255, and weights are such integers divided by WEIGHT_SCALE. No sum reaches
2**24, so 32-bit floats hold each one exactly, in any order of addition.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from models.control.perception.features import CHANNEL_COUNTS, HEIGHT_PX, MAX_VALUE, WIDTH_PX

Array = Any  # a NumPy array or a torch tensor, of 32-bit floats

WEIGHT_SCALE = 128
LOGIT_SCALE = 16  # a logit of 1, as an activation
MASK_SHAPE = HEIGHT_PX, WIDTH_PX // 2
# Each expert's channel count, and the dilation of each of its 3 × 3 convolutions.
_EXPERT_SHAPES = {"rgb": (16, (1, 2, 4)), "depth": (8, (1, 2))}
_GATE_WIDTH = 32
_SUMMARY_SCALE, _STANDARD_DEVIATION_SCALE = 16, 32
_GATE_SATURATION = 3 * LOGIT_SCALE  # the logit at which a gate's output reaches 1


class ArrayBackend(NamedTuple):
    """The array operations that differ between NumPy and torch."""

    round: Callable[[Array], Array]
    clip: Callable[[Array, float, float], Array]
    concatenate: Callable[[Sequence[Array], int], Array]
    convolve: Callable[[Array, Array, Array, int, int], Array]  # values, kernel, bias, stride and dilation


def _convolve_numpy(values: Array, kernel: Array, bias: Array, stride: int, dilation: int) -> Array:
    """As torch's conv2d, with an odd kernel padded so that the size is preserved."""
    (frame_count, channel_count, height, width), size = values.shape, kernel.shape[-1]
    if padding := (size - 1) // 2 * dilation:
        padded = np.zeros((frame_count, channel_count, height + 2 * padding, width + 2 * padding), np.float32)
        padded[..., padding:-padding, padding:-padding] = values
        values = padded
    height, width = height // stride, width // stride
    *outer_strides, row_stride, column_stride = values.strides
    patches = np.lib.stride_tricks.as_strided(
        values,
        (frame_count, channel_count, size, size, height, width),
        (
            *outer_strides,
            *(step * axis for step in (dilation, stride) for axis in (row_stride, column_stride)),
        ),
    )
    output = kernel.reshape(len(kernel), -1) @ patches.reshape(frame_count, -1, height * width)
    return (output + bias[:, None]).reshape(frame_count, -1, height, width)


NUMPY_BACKEND = ArrayBackend(np.rint, np.clip, np.concatenate, _convolve_numpy)


def get_array_shapes(modality: str) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array of one expert and its gate. The names are keys in weights files."""
    (width, dilations), channel_count = _EXPERT_SHAPES[modality], CHANNEL_COUNTS[modality]
    summary_size = 2 * (channel_count + 2 * width)
    kernels = {
        "embedding": (width, channel_count, 2, 2),
        **{f"context{dilation}": (width, width, 3, 3) for dilation in dilations},
        "output": (2, width, 1, 1),
        "gate_hidden": (_GATE_WIDTH, summary_size, 1, 1),
        "gate_output": (2, _GATE_WIDTH, 1, 1),
    }
    shapes: dict[str, tuple[int, ...]] = {
        "summary_mean": (summary_size,),
        "summary_deviation": (summary_size,),
    }
    for name, shape in kernels.items():
        shapes |= {f"{name}_kernel": shape, f"{name}_bias": shape[:1]}
    return shapes


class GateOutput(NamedTuple):
    """Each array has the shape (frames, 1, 1)."""

    health_logits: Array  # the log odds that the image is undisturbed, times LOGIT_SCALE
    health: Array  # from 0 to 1
    score: Array  # a positive integer, in proportion to which the expert is weighted


class Expert:
    """One modality's segmentation network, and its branch of the gate.

    A branch reads only its own expert, so any subset of the experts can be mixed.
    """

    def __init__(
        self, modality: str, arrays: Mapping[str, Array], backend: ArrayBackend = NUMPY_BACKEND
    ) -> None:
        """`arrays` hold integers, and have the names and shapes of `get_array_shapes`."""
        self._arrays = {
            name: array / WEIGHT_SCALE if name.endswith("_kernel") else array
            for name, array in arrays.items()
        }
        self._backend, self._dilations = backend, _EXPERT_SHAPES[modality][1]

    def segment_floor(self, features: Array) -> tuple[Array, list[Array]]:
        """Return the floor's logits, of shape (frames, *MASK_SHAPE), and the input of `summarize_layers`."""
        clip = self._backend.clip
        embedded = hidden = clip(self._apply_layer("embedding", features, stride=2), 0, MAX_VALUE)
        for dilation in self._dilations:
            hidden = clip(hidden + self._apply_layer(f"context{dilation}", hidden, dilation), 0, MAX_VALUE)
        # The two channels are a patch's upper and lower row, since the row determines the distance.
        logits = self._apply_layer("output", hidden).swapaxes(1, 2).reshape(-1, *MASK_SHAPE)
        return logits, [features[..., 1::2, 1::2], embedded, hidden]

    def summarize_layers(self, layers: Sequence[Array]) -> Array:
        """Return each channel's mean and mean absolute deviation, with shape (frames, summary size)."""
        round_values, _, concatenate, _ = self._backend
        values = concatenate(layers, 1)
        values = values.reshape(*values.shape[:2], -1)
        sums, count = values.sum(2), values.shape[2]
        deviations = abs(values - round_values(sums / count)[..., None]).sum(2)
        return round_values(concatenate([sums, deviations], 1) / (count // _SUMMARY_SCALE))

    def apply_gate(self, summary: Array) -> GateOutput:
        round_values, clip, _, _ = self._backend
        offsets = (summary - self._arrays["summary_mean"]) * _STANDARD_DEVIATION_SCALE
        inputs = clip(round_values(offsets / self._arrays["summary_deviation"]), -MAX_VALUE, MAX_VALUE)
        hidden = clip(self._apply_layer("gate_hidden", inputs[..., None, None]), 0, MAX_VALUE)
        logits = self._apply_layer("gate_output", hidden)
        outputs = clip(logits + _GATE_SATURATION, 0, 2 * _GATE_SATURATION)
        health, importance = outputs[:, 0], outputs[:, 1]
        return GateOutput(logits[:, 0], health / (2 * _GATE_SATURATION), health * (importance + 8) + 1)

    def _apply_layer(self, name: str, values: Array, dilation: int = 1, stride: int = 1) -> Array:
        kernel, bias = self._arrays[f"{name}_kernel"], self._arrays[f"{name}_bias"]
        return self._backend.round(self._backend.convolve(values, kernel, bias, stride, dilation))


def mix_experts(
    logits: Sequence[Array], scores: Sequence[Array], backend: ArrayBackend = NUMPY_BACKEND
) -> tuple[Array, list[Array]]:
    """Return the convex combination of the experts' `logits`, and each expert's weight in it."""
    total_score = sum(scores)
    weights = [backend.round(score * WEIGHT_SCALE / total_score) / WEIGHT_SCALE for score in scores]
    return sum(weight * values for weight, values in zip(weights, logits, strict=True)), weights
