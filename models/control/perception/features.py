"""The experts' inputs: integers from -255 to 255 for each pixel, which don't depend on the camera's pose.

Colour is compared with the floor that the camera has recently had just ahead of it, since no fixed colour
identifies a floor. Depth is compared within each row, whose farthest point is usually on the floor.
"""

from collections.abc import Sequence

import numpy as np

WIDTH_PX, HEIGHT_PX = 64, 48
CHANNEL_COUNTS = {"rgb": 9, "depth": 5}  # by modality
MAX_VALUE = 255
MAX_REFERENCE_COUNT = 7  # earlier frames
_REFERENCE_ROW_COUNT = 8
_BIN_SHIFT, _BINS_PER_CHANNEL = 4, 17
_NOISE_VARIANCE = 9.0  # added to a covariance, so that a uniform floor's is invertible
_MIN_DEPTH_MM = 50


def resample_image(image: np.ndarray) -> np.ndarray:
    """Return `image` at the network's size, by nearest neighbour, so that missing depth stays 0."""
    height, width = image.shape[:2]
    if (width, height) == (WIDTH_PX, HEIGHT_PX):
        return image
    rows = (2 * np.arange(HEIGHT_PX) + 1) * height // (2 * HEIGHT_PX)
    columns = (2 * np.arange(WIDTH_PX) + 1) * width // (2 * WIDTH_PX)
    return image[rows[:, None], columns]


def extract_reference(rgb: np.ndarray) -> np.ndarray:
    """Return a sample of the bottom rows, which are usually floor, with shape (3, pixels)."""
    return rgb[-_REFERENCE_ROW_COUNT:, ::2].reshape(-1, 3).T.astype(np.int32)


def compute_features(modality: str, image: np.ndarray, references: Sequence[np.ndarray]) -> np.ndarray:
    """Return int16 features of shape (channels, HEIGHT_PX, WIDTH_PX).

    `image` is 8-bit RGB, or depth in millimetres with 0 for no reading. `references` are the results of
    `extract_reference` for earlier frames.
    """
    channels = (
        _compute_colour_channels(image, references) if modality == "rgb" else _compute_depth_channels(image)
    )
    features = np.concatenate([channel.reshape(-1, HEIGHT_PX, WIDTH_PX) for channel in channels], dtype="f4")
    return features.clip(-MAX_VALUE, MAX_VALUE).astype(np.int16)


def _compute_colour_channels(rgb: np.ndarray, references: Sequence[np.ndarray]) -> list[np.ndarray]:
    pixels = np.ascontiguousarray(rgb.reshape(-1, 3).T, np.int32)
    current_reference = extract_reference(rgb)
    reference = np.concatenate([current_reference, *references], 1)
    brightness = pixels.sum(0).reshape(HEIGHT_PX, WIDTH_PX)
    edges = np.zeros_like(brightness)
    edges[1:] = abs(brightness[1:] - brightness[:-1])
    edges[:, 1:] += abs(brightness[:, 1:] - brightness[:, :-1])
    reference_frequency = lower_half_frequency = np.zeros(pixels.shape[1])
    for offset in (0, 1 << _BIN_SHIFT - 1):  # two grids, so that a colour on a bin's edge is still matched
        bins = _compute_bins(pixels + offset)
        reference_frequency = reference_frequency + _get_frequency(bins, _compute_bins(reference + offset))
        lower_half_frequency = lower_half_frequency + _get_frequency(bins, bins[len(bins) // 2 :])
    return [
        pixels - reference.sum(1, keepdims=True) // reference.shape[1],
        brightness // 8 - 32,
        np.sqrt(edges) * 6 - 24,
        np.sqrt(np.sqrt(reference_frequency)) * 96 - 48,
        np.sqrt(np.sqrt(lower_half_frequency)) * 96 - 48,
        np.sqrt(np.sqrt(_compute_squared_mahalanobis(pixels, reference))) * 32 - 56,
        np.sqrt(np.sqrt(_compute_squared_mahalanobis(pixels, current_reference))) * 24 - 48,
    ]


def _compute_bins(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = pixels >> _BIN_SHIFT
    return (red * _BINS_PER_CHANNEL + green) * _BINS_PER_CHANNEL + blue


def _get_frequency(bins: np.ndarray, sample_bins: np.ndarray) -> np.ndarray:
    return np.bincount(sample_bins, minlength=_BINS_PER_CHANNEL**3).take(bins) / len(sample_bins)


def _compute_squared_mahalanobis(pixels: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Every sum is of integers below 2**53, so the result is exact. `np.linalg.inv` would not be."""
    mean = np.rint(sample.sum(1, keepdims=True) / sample.shape[1])
    centred_sample, offsets = sample - mean, pixels - mean
    covariance = np.rint(centred_sample @ centred_sample.T / sample.shape[1]) + _NOISE_VARIANCE * np.eye(3)
    (a, b, c), (_, d, e), (_, _, f) = covariance.tolist()
    adjugate = np.array(
        [
            [d * f - e * e, c * e - b * f, b * e - c * d],
            [c * e - b * f, a * f - c * c, b * c - a * e],
            [b * e - c * d, b * c - a * e, a * d - b * b],
        ]
    )
    return (adjugate @ offsets * offsets).sum(0) / (adjugate[0] @ covariance[0])


def _compute_depth_channels(depth_mm: np.ndarray) -> list[np.ndarray]:
    is_valid = depth_mm >= _MIN_DEPTH_MM
    depth = np.where(is_valid, depth_mm, 1e6)
    inverse_depth = 1000 / depth  # on a plane, it is linear in the row and the column
    row_depth = np.sort(depth)[:, -3:-2]  # the farthest but two, which excludes outliers
    vertical_slope, horizontal_slope = np.zeros((2, HEIGHT_PX, WIDTH_PX))
    vertical_slope[1:] = inverse_depth[1:] - inverse_depth[:-1]
    vertical_slope[0] = vertical_slope[1]
    horizontal_slope[:, 1:] = abs(inverse_depth[:, 1:] - inverse_depth[:, :-1])
    return [
        is_valid * 32 - 16,
        np.sqrt(inverse_depth) * 24 - 24,
        np.sqrt(np.maximum(1 - depth / row_depth, 0)) * 128 - 16,
        np.sign(vertical_slope) * np.sqrt(abs(vertical_slope)) * 192 - 32,
        np.sqrt(horizontal_slope) * 128 - 8,
    ]
