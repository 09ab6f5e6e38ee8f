"""The first stage: each expert learns from its own modality, on undisturbed frames."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from models.segmentation.data.crops import CropSampler
from models.segmentation.data.dataset import Frames, SegmentationTask
from models.segmentation.networks.expert import Expert, make_input_tensor
from models.segmentation.networks.loss import (
    compute_class_fractions,
    compute_learning_rate_factor,
    compute_segmentation_loss,
)
from models.segmentation.networks.pretrained import load_encoder_weights
from models.segmentation.settings import ExpertSettings
from models.training.checkpoint import Checkpoint
from models.training.loop import train_network
from models.training.runtime import derive_seed, raise_malloc_thresholds, seed_torch, use_mixed_precision
from models.training.weights import load_state_dict_checked, load_weights, read_header, save_weights
from sonarbench_common.atomic_write import check_writable
from sonarbench_common.progress import print_status

DECODER_LEARNING_RATE_FACTOR = 4  # relative to the encoder, because the decoder isn't pretrained


def load_or_train_experts(
    frames: Frames, settings: ExpertSettings, device: torch.device, expert_directory: Path
) -> list[Expert]:
    """Return an expert for each modality. A rerun reuses the files left in `expert_directory`."""
    settings = settings._replace(epochs=settings.get_epoch_count(len(frames)))
    raise_malloc_thresholds()
    pretrained_weights = load_encoder_weights(settings.encoder)
    label_checksum = zlib.crc32(frames.build_label_array().tobytes())
    experts = []
    for index, modality in enumerate(frames.task.modalities):
        path = _get_expert_path(expert_directory, modality.name)
        check_writable(path)
        run_identity = {
            **settings._asdict(),
            "start": pretrained_weights
            and zlib.crc32(pretrained_weights["layer4.1.conv2.weight"].float().numpy().tobytes()),
            "classes": list(frames.task.classes.names),
            "data": [label_checksum, zlib.crc32(frames.images[index].tobytes())],
        }
        if path.exists() and read_header(path).config == run_identity:
            print_status(f"using the finished {modality.name} expert in {path}")
            expert = Expert(len(frames.task.classes.names))
            load_state_dict_checked(expert, load_weights(path, "segmentation expert")[0], path)
        else:
            print_status(
                f"training the {modality.name} expert on {len(frames)} frames, for {settings.epochs} epochs"
            )
            checkpoint = Checkpoint(path.with_suffix(".checkpoint"), run_identity, interval_s=30)
            expert = train_expert(frames, index, settings, pretrained_weights, device, checkpoint)
            save_weights(path, expert.state_dict(), "segmentation expert", run_identity)
            checkpoint.delete_file()
        experts.append(expert.move_to_device(device).eval())
    return experts


def delete_expert_files(task: SegmentationTask, expert_directory: Path) -> None:
    for name in task.modality_names:
        _get_expert_path(expert_directory, name).unlink()
    with suppress(OSError):  # keep the directory if it holds other files
        expert_directory.rmdir()


def _get_expert_path(expert_directory: Path, modality: str) -> Path:
    return expert_directory / f"{modality}.safetensors"


def train_expert(
    frames: Frames,
    modality_index: int,
    settings: ExpertSettings,
    pretrained_weights: dict[str, torch.Tensor] | None,
    device: torch.device,
    checkpoint: Checkpoint,
) -> Expert:
    """Train one expert. With `pretrained_weights` for the encoder, its early layers are frozen."""
    name, class_count = frames.task.modalities[modality_index].name, len(frames.task.classes.names)
    seed_torch(settings.seed, "expert", name)
    expert = Expert(class_count).move_to_device(device)
    if pretrained_weights:
        expert.encoder.load_state_dict(pretrained_weights)
        expert.encoder.get_early_layers().requires_grad_(False)
    parameter_groups = [{"params": part.parameters()} for part in (expert.encoder, expert.decoder)]
    optimizer = torch.optim.AdamW(parameter_groups, weight_decay=0.05, fused=True)
    crop_sampler = CropSampler(frames.images[modality_index], frames.build_label_array(), class_count)
    epoch_count, steps_per_epoch = (
        settings.get_epoch_count(len(frames)),
        settings.get_steps_per_epoch(len(frames)),
    )

    def generate_batches(epoch: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rng = np.random.default_rng(derive_seed(settings.seed, "crops", name, epoch))
        for _ in range(steps_per_epoch):
            yield crop_sampler.sample_batch(settings.batch_size, rng)

    def compute_loss(images: np.ndarray, labels: np.ndarray) -> torch.Tensor:
        with use_mixed_precision(device):
            scores = expert(make_input_tensor(images, device))
        return compute_segmentation_loss(scores, compute_class_fractions(labels, class_count).to(device))

    def get_learning_rates(epoch: int, step: int) -> tuple[float, float]:
        rate = settings.learning_rate * compute_learning_rate_factor(
            epoch * steps_per_epoch + step, epoch_count * steps_per_epoch
        )
        return rate, rate * DECODER_LEARNING_RATE_FACTOR

    train_network(
        expert,
        optimizer,
        title=f"{name} expert",
        epoch_count=epoch_count,
        steps_per_epoch=steps_per_epoch,
        generate_batches=generate_batches,
        compute_loss=compute_loss,
        get_learning_rates=get_learning_rates,
        checkpoint=checkpoint,
    )
    return expert.requires_grad_(False)
