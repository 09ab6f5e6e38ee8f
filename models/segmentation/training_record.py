"""The frames that a segmenter was trained on, and the search for them in other data."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from hal.errors import BadInput
from models.segmentation.data.dataset import Frames
from models.segmentation.data.images import resize_labels
from sonarbench_common.progress import print_status

_THUMBNAIL_SIZE = 8, 8
# Resizing or JPEG compression changes a thumbnail's 8-bit pixels by less than these.
_MEAN_TOLERANCE, _MAX_TOLERANCE = 2, 8
_MIN_LABEL_AGREEMENT = 0.75


class TrainingRecord(NamedTuple):
    fingerprints: Sequence[int]  # these match exact copies
    thumbnails: np.ndarray | None = None  # these match lossy copies; weights from 0.1.0 have none

    @classmethod
    def build(cls, frames: Frames) -> Self:
        return cls(frames.compute_fingerprints(), _make_thumbnails(frames))

    def match_training_frames(self, frames: Frames) -> np.ndarray:
        """Return, for each of `frames`, whether it is a copy of a training frame."""
        training_mask = np.isin(frames.compute_fingerprints(), self.fingerprints)
        if self.thumbnails is None or not len(frames):
            return training_mask
        recorded = self.thumbnails.astype(np.int16)
        recorded_means = recorded[:, 1:].mean(2)
        for index, thumbnail in enumerate(_make_thumbnails(frames)):
            candidates = recorded[(abs(recorded_means - thumbnail[1:].mean(1)) <= _MEAN_TOLERANCE).all(1)]
            errors = abs(candidates[:, 1:] - thumbnail[1:])
            training_mask[index] |= (
                (errors.mean((1, 2)) <= _MEAN_TOLERANCE)
                & (errors.max((1, 2)) <= _MAX_TOLERANCE)
                & ((candidates[:, 0] == thumbnail[0]).mean(1) >= _MIN_LABEL_AGREEMENT)
            ).any()
        return training_mask

    def select_untrained(self, frames: Frames) -> Frames:
        """Return `frames` without the training frames, and print how many those are."""
        training_mask = self.match_training_frames(frames)
        if not training_mask.any():
            return frames
        print_status(f"{training_mask.sum()} of {len(frames)} frames are training frames, and aren't scored")
        return frames.select_subset(np.flatnonzero(~training_mask).tolist())

    def select_test_frames(self, frames: Frames) -> Frames:
        """Like `select_untrained`, but raises BadInput if no frame remains."""
        if not len(untrained := self.select_untrained(frames)):
            raise BadInput(f"there is no test score: all {len(frames)} frames to score are training frames")
        return untrained


def _make_thumbnails(frames: Frames) -> np.ndarray:
    """Return uint8 (frames, 1 + modalities, pixels): the labels, then each modality's luminance."""
    thumbnails = [
        [resize_labels(mask, _THUMBNAIL_SIZE), *map(_make_luminance_thumbnail, images)]
        for mask, *images in zip(frames.masks, *frames.images, strict=True)
    ]
    return np.array(thumbnails, np.uint8).reshape(len(frames), 1 + len(frames.images), -1)


def _make_luminance_thumbnail(image: np.ndarray) -> np.ndarray:
    luminance = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).convert("L")
    return np.asarray(luminance.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX))
