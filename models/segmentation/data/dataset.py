"""Labelled frames in memory, at the networks' input size."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hal.errors import BadInput
from models.segmentation.data.classes import IGNORED_LABEL, Classes, infer_classes
from models.segmentation.data.dataset_formats import DataSetLayout, FrameFiles
from models.segmentation.data.images import (
    ImageSize,
    Modality,
    check_same_size,
    read_modalities,
    resize_labels,
)
from models.segmentation.settings import DEFAULT_MAX_SIDE_PX

MIN_SIDE_PX = 32
MAX_BYTES = 8_000_000_000
RUN_LENGTH = 5  # adjacent frames are correlated, so they are held out and resampled in runs


@dataclass(frozen=True)
class SegmentationTask:
    """A model's input modalities, output classes and input size."""

    modalities: tuple[Modality, ...]
    classes: Classes
    size: ImageSize

    @property
    def modality_names(self) -> list[str]:
        return [modality.name for modality in self.modalities]

    def preprocess_images(self, images: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Convert one frame's `images` to the experts' input size and depth."""
        return [modality.preprocess_image(images[modality.name], self.size) for modality in self.modalities]

    def adapt_to_mask_values(self, classes: Classes, data_directory: Path) -> "SegmentationTask":
        """Return this task with the mask values of `classes`, matched by class name."""
        model_names = self.classes.names
        if unknown_names := [name for name in classes.names if name not in model_names]:
            raise BadInput(
                f"the model's classes are {', '.join(model_names)}; "
                f"the data also has {', '.join(unknown_names)}",
                data_directory,
            )
        index_map = {index: model_names.index(name) for index, name in enumerate(classes.names)} | {
            IGNORED_LABEL: IGNORED_LABEL
        }
        marks = {mask_value: index_map[index] for mask_value, index in classes.marks.items()}
        return replace(self, classes=Classes(model_names, marks, classes.by_colour))

    def to_json(self) -> dict[str, Any]:
        return {
            "modalities": [modality._asdict() for modality in self.modalities],
            "classes": {**self.classes._asdict(), "marks": list(self.classes.marks.items())},
            "size": self.size,
        }

    @classmethod
    def from_json(cls, config: dict[str, Any]) -> "SegmentationTask":
        modalities = tuple(
            Modality(entry["name"], entry["channels"], entry["span"] and tuple(entry["span"]))
            for entry in config["modalities"]
        )
        classes, (width, height) = config["classes"], config["size"]
        marks = dict(classes["marks"])
        return cls(modalities, Classes(tuple(classes["names"]), marks, classes["by_colour"]), (width, height))


@dataclass
class Frames:
    task: SegmentationTask
    names: list[str]
    images: list[np.ndarray]  # for each modality: frames, height, width, channels; 8 bits
    masks: list[np.ndarray]  # at their original size, which scoring uses

    def __len__(self) -> int:
        return len(self.names)

    def build_label_array(self) -> np.ndarray:
        return np.stack([resize_labels(mask, self.task.size) for mask in self.masks])

    def compute_fingerprints(self) -> list[int]:
        """Return a content hash for each frame, to identify training frames."""
        return [compute_fingerprint(mask, self.images[0][index]) for index, mask in enumerate(self.masks)]

    def select_subset(self, indexes: Sequence[int]) -> "Frames":
        names, masks = [self.names[index] for index in indexes], [self.masks[index] for index in indexes]
        return Frames(self.task, names, [images[list(indexes)] for images in self.images], masks)


def compute_fingerprint(mask: np.ndarray, first_image: np.ndarray) -> int:
    """Hash a frame's class indexes and its first modality's prepared image. Weights store the result."""
    return zlib.crc32(mask.tobytes()) << 21 ^ zlib.crc32(first_image.tobytes())


def split_training_files(layout: DataSetLayout) -> tuple[list[FrameFiles], list[FrameFiles]]:
    """Return the training and validation files. The default validation split is every sixth run."""
    files = layout.splits.get("train") or layout.splits.get("all")
    if not files:
        raise BadInput("there is no train directory or train.txt", layout.root)
    if "validation" in layout.splits:
        return files, layout.splits["validation"]
    held_out = [index // RUN_LENGTH % 6 == 3 for index in range(len(files))]
    return (
        [frame for frame, is_held_out in zip(files, held_out, strict=True) if not is_held_out],
        [frame for frame, is_held_out in zip(files, held_out, strict=True) if is_held_out],
    )


def infer_task(layout: DataSetLayout, max_side_px: int = DEFAULT_MAX_SIDE_PX) -> SegmentationTask:
    """Infer the modalities and size from the training frames, and the classes from the layout or masks."""
    files, _ = split_training_files(layout)
    samples = [
        read_modalities(frame.image_paths, layout.modalities) for frame in files[:: -(-len(files) // 16)]
    ]
    modalities = []
    for name in layout.modalities:
        images = [sample[name] for sample in samples]
        span = min(float(image.min()) for image in images), max(float(image.max()) for image in images)
        channels = max(image.shape[2] for image in images)
        modalities.append(Modality(name, channels, None if images[0].dtype == np.uint8 else span))
    shape = np.median([sample[layout.modalities[0]].shape[:2] for sample in samples], axis=0)
    height, width = (
        max(MIN_SIDE_PX, 4 * round(side / 4)) for side in shape * min(1, max_side_px / shape.max())
    )
    classes = layout.classes or infer_classes(
        [frame.mask_path for split in layout.splits.values() for frame in split if frame.mask_path]
    )
    return SegmentationTask(tuple(modalities), classes, (width, height))


def load_frames(files: Sequence[FrameFiles], task: SegmentationTask) -> Frames:
    width, height = task.size
    shapes = [(len(files), height, width, modality.channels) for modality in task.modalities]
    frames = Frames(task, [frame.name for frame in files], [], [])
    for index, frame in enumerate(files):
        assert frame.mask_path
        images, mask = (
            read_modalities(frame.image_paths, task.modality_names),
            task.classes.read_mask(frame.mask_path),
        )
        first_path = next(iter(frame.image_paths.values()))
        check_same_size(mask, frame.mask_path, next(iter(images.values())), first_path)
        if index == 0:
            _check_memory(sum(map(np.prod, shapes)) + mask.size * len(files), frame.mask_path.parent.parent)
            frames.images = [np.empty(shape, np.uint8) for shape in shapes]
        try:
            for stack, image in zip(frames.images, task.preprocess_images(images), strict=True):
                stack[index] = image
        except BadInput as error:
            raise BadInput(
                f"in the frame '{frame.name}', {error.message}", first_path.parent.parent
            ) from None
        frames.masks.append(mask)
    if files and all((mask == IGNORED_LABEL).all() for mask in frames.masks):
        raise BadInput("every pixel of these masks is marked as ignored", files[0].mask_path)
    return frames


def _check_memory(required_bytes: int, directory: Path) -> None:
    if required_bytes > MAX_BYTES:
        message = (
            f"these frames need {required_bytes / 1e9:.0f} GB, over the limit of {MAX_BYTES // 10**9} GB"
        )
        raise BadInput(f"{message}; use fewer frames, or a smaller --size", directory)


def select_evaluation_files(layout: DataSetLayout, use_validation: bool) -> list[FrameFiles]:
    """Return the test files, or the validation files if `use_validation` or there is no test split."""
    if "test" in layout.splits and not use_validation:
        return layout.splits["test"]
    if held_out := layout.splits.get("validation") or split_training_files(layout)[1]:
        return held_out
    raise BadInput("there are too few frames to hold any out; add a test directory or test.txt", layout.root)
