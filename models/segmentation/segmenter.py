"""A trained CMoDE: its weights file, and one call that segments a frame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hal.errors import BadInput
from models.segmentation.data.dataset import SegmentationTask, compute_fingerprint
from models.segmentation.networks.expert import SUMMARY_SIZE, Expert
from models.segmentation.networks.expert_outputs import run_experts
from models.segmentation.networks.mixtures import Cmode
from models.segmentation.training_record import TrainingRecord
from models.training.runtime import select_device
from models.training.weights import load_state_dict_checked, load_weights, save_weights

_THUMBNAILS_KEY = "training_record.thumbnails"


class Segmentation(NamedTuple):
    labels: np.ndarray  # an index into the task's class names for each pixel of the given images
    gate: dict[str, float]  # each modality's weight; for a per-class gate, its mean over the classes


class Segmenter:
    """A trained CMoDE. Create one with `load`.

    Attributes:
        task: The input modalities, the classes and the input size.
        experts: One network for each of `task.modalities`.
        cmode: The gate and the layers that fuse the experts' outputs.
        training_record: Identifies the training frames.
        device: The device that the networks run on.
    """

    def __init__(
        self,
        task: SegmentationTask,
        experts: Sequence[Expert],
        cmode: Cmode,
        training_record: TrainingRecord,
        device: torch.device,
    ) -> None:
        self.task, self.experts, self.cmode, self.device = task, experts, cmode, device
        self.training_record = training_record
        self._network = nn.ModuleDict({"experts": nn.ModuleList(experts), "cmode": cmode})
        self._network.to(device).eval()

    @classmethod
    def load(cls, weights: str | PathLike[str], device: str = "auto") -> "Segmenter":
        """Load a segmenter from a weights file.

        Args:
            weights: A file written by `models train --model cmode`.
            device: A torch device name, or `auto` for a GPU if one is available.

        Returns:
            The segmenter, in evaluation mode.

        Raises:
            BadInput: `weights` is missing, damaged or of another family, or `device` is unavailable.
        """
        path, torch_device = Path(weights), select_device(device)
        tensors, config = load_weights(path, "segmentation")
        try:
            task, per_class, fingerprints = (
                SegmentationTask.from_json(config["task"]),
                config["per_class"],
                config["trained_on"],
            )
        except (LookupError, TypeError, ValueError) as error:
            raise BadInput(f"the description in these weights is damaged ({error!r})", path) from None
        expert_count, class_count = len(task.modalities), len(task.classes.names)
        experts = [Expert(class_count).move_to_device(torch_device) for _ in range(expert_count)]
        cmode = Cmode(expert_count, class_count, expert_count * SUMMARY_SIZE, per_class)
        thumbnails = tensors.pop(_THUMBNAILS_KEY).numpy() if _THUMBNAILS_KEY in tensors else None
        segmenter = cls(task, experts, cmode, TrainingRecord(fingerprints, thumbnails), torch_device)
        load_state_dict_checked(segmenter._network, tensors, path)
        return segmenter

    def save(self, path: Path) -> None:
        config = {
            "task": self.task.to_json(),
            "per_class": self.cmode.per_class,
            "trained_on": self.training_record.fingerprints,
        }
        tensors = dict(self._network.state_dict())
        if self.training_record.thumbnails is not None:
            tensors[_THUMBNAILS_KEY] = torch.from_numpy(self.training_record.thumbnails)
        save_weights(path, tensors, "segmentation", config)

    def is_training_frame(self, images: Mapping[str, np.ndarray], mask: np.ndarray) -> bool:
        """Whether `images`, as `segment` takes them, and the class indexes `mask` are a training frame."""
        modality = self.task.modalities[0]
        preprocessed = modality.preprocess_image(np.atleast_3d(images[modality.name]), self.task.size)
        return compute_fingerprint(mask, preprocessed) in self.training_record.fingerprints

    def segment(self, images: Mapping[str, np.ndarray]) -> Segmentation:
        """Segment one frame.

        Args:
            images: For each modality name, an array of (height, width) or (height, width, channels).

        Returns:
            The class indexes, at the size of the first modality's image, and the gate weights.

        Raises:
            BadInput: `images` lacks a modality, or an image's bit depth differs from the training data's.
        """
        names = self.task.modality_names
        if missing := [name for name in names if name not in images]:
            raise BadInput(f"these weights need {' and '.join(missing)} images too")
        preprocessed = self.task.preprocess_images({name: np.atleast_3d(images[name]) for name in names})
        return self.segment_preprocessed(preprocessed, images[names[0]].shape[:2])

    @torch.no_grad()
    def segment_preprocessed(
        self, preprocessed_images: Sequence[np.ndarray], shape: Sequence[int]
    ) -> Segmentation:
        """Segment the result of `task.preprocess_images`. `shape` is the labels' (height, width)."""
        expert_outputs = run_experts(
            self.experts, [image[None] for image in preprocessed_images], self.device
        )
        weights = self.cmode.compute_gate_weights(expert_outputs)[0].mean(1).tolist()
        labels = convert_scores_to_labels(self.cmode(expert_outputs)[0], shape)
        return Segmentation(labels, dict(zip(self.task.modality_names, weights, strict=True)))


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread. A forked child deadlocks in a thread pool that its parent has used."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def convert_scores_to_labels(scores: Tensor, shape: Sequence[int]) -> np.ndarray:
    """Upsample one frame's `scores` to `shape`, and return each pixel's most probable class."""
    scores = scores[None].contiguous(memory_format=torch.channels_last)
    upsampled = functional.interpolate(scores, tuple(shape), mode="bilinear")[0]
    return upsampled.permute(1, 2, 0).cpu().numpy().argmax(2).astype(np.uint8)
