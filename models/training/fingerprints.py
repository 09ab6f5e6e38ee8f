"""Content hashes of training samples, in a compact stored form. They are the same on every platform."""

import zlib
from collections.abc import Iterable

import numpy as np

_HASH_BITS = 48
HASH_COUNT = 2**_HASH_BITS


def hash_columns(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return a 48-bit hash for each index of `columns`, which are integer arrays of one shape."""
    state = np.zeros(1, np.uint64)
    for column in columns:  # SplitMix64's increment and finaliser
        state = state + column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state >> np.uint64(64 - _HASH_BITS)


def hash_runs(hashes: np.ndarray, length: int) -> np.ndarray:
    """Return a hash for each run of `length` consecutive `hashes` along the last axis."""
    count = max(0, hashes.shape[-1] - length + 1)
    return hash_columns(hashes[..., start : start + count] for start in range(length))


def encode_floats(values: np.ndarray) -> np.ndarray:
    """Return integers that are equal where `values` are equal as float32, counting all NaNs as equal."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32) + np.float32(0)  # adding zero turns -0.0 into 0.0
    return np.where(np.isnan(rounded), np.float32("inf"), rounded).view(np.uint32)


def pack_hashes(hashes: np.ndarray) -> np.ndarray:
    """Return the set of `hashes` as bytes: sorted, delta-encoded, split into byte planes and compressed."""
    deltas = np.diff(np.unique(hashes), prepend=np.uint64(0)).astype("<u8")
    planes = deltas.view(np.uint8).reshape(-1, 8).T
    return np.frombuffer(zlib.compress(planes.tobytes()), np.uint8).copy()


def unpack_hashes(packed: np.ndarray) -> np.ndarray:
    """Invert `pack_hashes`. Raises ValueError if `packed` is damaged."""
    try:
        planes = np.frombuffer(zlib.decompress(packed.tobytes()), np.uint8).reshape(8, -1)
    except zlib.error as error:
        raise ValueError(f"damaged hashes: {error}") from None
    return planes.T.copy().view("<u8").ravel().cumsum()


def is_member(hashes: np.ndarray, sorted_hashes: np.ndarray) -> np.ndarray:
    """`np.isin` for a sorted second argument, which it doesn't sort again."""
    if not len(sorted_hashes):
        return np.zeros(hashes.shape, bool)
    return sorted_hashes.take(np.searchsorted(sorted_hashes, hashes), mode="clip") == hashes
