"""Labelled frames as the experts' features, clean or disturbed."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hal.errors import BadInput
from models.control.perception import features
from models.control.perception.network import MASK_SHAPE
from models.segmentation.data.classes import CLASSES_FILE, IGNORED_LABEL
from models.segmentation.data.conditions import DisturbanceKind
from models.segmentation.data.dataset_formats import DataSetLayout, FrameFiles
from models.segmentation.data.disturbances import apply_disturbance
from models.segmentation.data.images import check_same_size, read_modalities, resize_image

_FLOOR_CLASS = "floor"
_FULL_SCALES = {"rgb": 255, "depth": 5000}


class FloorFrames:
    """Frames at the network's size.

    Frames whose names differ only after the last hyphen are one sequence, and share a floor.

    Attributes:
        images: Each frame's image, by modality.
        labels: Of shape (frames, *MASK_SHAPE): 1 for floor, 0 for any other class, and -1 where ignored.
        hashes: The CRC-32 of each frame's labels and first image.
    """

    def __init__(self, layout: DataSetLayout, files: Sequence[FrameFiles], modalities: Sequence[str]) -> None:
        if not layout.classes or _FLOOR_CLASS not in layout.classes.names:
            raise BadInput(f"{CLASSES_FILE} must name a class '{_FLOOR_CLASS}'", layout.root)
        floor_index = layout.classes.names.index(_FLOOR_CLASS)
        self.images: dict[str, list[np.ndarray]] = {modality: [] for modality in modalities}
        self.labels = np.empty((len(files), *MASK_SHAPE), np.int8)
        self.hashes = np.empty(len(files), np.uint32)
        indices_by_sequence = defaultdict(list)
        for index, frame in enumerate(files):
            assert frame.mask_path
            images, mask = (
                read_modalities(frame.image_paths, modalities),
                layout.classes.read_mask(frame.mask_path),
            )
            check_same_size(
                mask, frame.mask_path, images[modalities[0]], next(iter(frame.image_paths.values()))
            )
            for modality, image in images.items():
                self.images[modality].append(_convert_image(modality, image, frame))
            pairs = features.resample_image(mask).reshape(*MASK_SHAPE, 2)
            self.labels[index] = np.where((pairs == IGNORED_LABEL).any(2), -1, (pairs == floor_index).all(2))
            self.hashes[index] = zlib.crc32(self.images[modalities[0]][-1].tobytes() + pairs.tobytes())
            indices_by_sequence[frame.name.rpartition("-")[0] or frame.name].append(index)
        self._sequences = {index: indices for indices in indices_by_sequence.values() for index in indices}

    def __len__(self) -> int:
        return len(self.labels)

    def compute_features(
        self, modality: str, index: int, rng: np.random.Generator, kind: DisturbanceKind | None = None
    ) -> np.ndarray:
        """Return one frame's features under the disturbance `kind`, with random frames as its references."""
        images, seed, strength = self.images[modality], int(rng.integers(1 << 32)), rng.uniform(0.4, 1)

        def disturb_image(image: np.ndarray) -> np.ndarray:
            if kind is None:
                return image
            return apply_disturbance(image, kind, seed, strength, full_scale=_FULL_SCALES[modality])

        image, references = disturb_image(images[index]), []
        if modality == "rgb":
            others = [other for other in self._sequences[index] if other != index]
            count = min(int(rng.integers(2 * features.MAX_REFERENCE_COUNT)), features.MAX_REFERENCE_COUNT)
            chosen_images = [images[other] for other in rng.permutation(others)[:count]]
            if kind and rng.random() < 0.7:  # otherwise the disturbance has just begun
                chosen_images = [*map(disturb_image, chosen_images[:2])]
            references = [*map(features.extract_reference, chosen_images)]
        return features.compute_features(modality, image, references)


def _convert_image(modality: str, image: np.ndarray, frame: FrameFiles) -> np.ndarray:
    if (image.dtype == np.uint8) != (modality == "rgb"):
        expected = "8 bits a channel" if modality == "rgb" else "16 bits, in millimetres"
        raise BadInput(f"a {modality} image must have {expected}", frame.image_paths.get(modality))
    if modality == "depth":
        return features.resample_image(image[..., 0]).clip(0, 0xFFFF).astype(np.uint16)
    resized = resize_image(image, (features.WIDTH_PX, features.HEIGHT_PX))
    return resized.repeat(3 // resized.shape[2], 2)
