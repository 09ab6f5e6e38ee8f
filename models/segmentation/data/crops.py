"""The random crops that an expert trains on."""

import numpy as np

from models.segmentation.data.images import resize_image, resize_labels

CROP_SIDE_PX = 160
MAX_ZOOM = 1.4
CLASS_BALANCED_FRACTION = 0.6  # of the crops; oversamples rare classes


class CropSampler:
    """Samples crops with random zoom, mirroring and exposure. Most contain a uniformly sampled class."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, class_count: int) -> None:
        self.images, self.labels = images, labels
        self.side_px = min(CROP_SIDE_PX, *labels.shape[1:])
        areas = np.stack(
            [np.bincount(label.ravel(), minlength=class_count)[:class_count] for label in labels]
        )
        self.frame_indexes_by_class = {
            label: np.flatnonzero(area) for label, area in enumerate(areas.T) if area.any()
        }

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        images, labels = zip(*(self._sample_crop(rng) for _ in range(batch_size)), strict=True)
        return np.stack(images), np.stack(labels)

    def _sample_crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape = self.labels.shape[1:]
        if rng.random() < CLASS_BALANCED_FRACTION:
            label = rng.choice(list(self.frame_indexes_by_class))
            frame_index = rng.choice(self.frame_indexes_by_class[label])
            anchor_pixel = np.unravel_index(
                rng.choice(np.flatnonzero(self.labels[frame_index] == label)), shape
            )
        else:
            frame_index, anchor_pixel = rng.integers(len(self.labels)), tuple(rng.integers(shape))
        side = min(round(self.side_px * MAX_ZOOM ** rng.uniform(-1, 1)), *shape)
        top, left = np.clip(anchor_pixel - rng.integers(side, size=2), 0, np.subtract(shape, side))
        window = np.s_[frame_index, top : top + side, left : left + side]
        image = resize_image(self.images[window], (self.side_px, self.side_px))
        mask = resize_labels(self.labels[window], (self.side_px, self.side_px))
        exposure = (np.arange(256) / 255) ** (1.3 ** rng.uniform(-1, 1)) * 255 * rng.uniform(0.8, 1.2)
        image = exposure.clip(0, 255).astype(np.uint8)[image]
        return (image[:, ::-1], mask[:, ::-1]) if rng.random() < 0.5 else (image, mask)
