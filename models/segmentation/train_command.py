"""`models train --model cmode`: the experts, then the gate."""

from collections.abc import Sequence
from pathlib import Path

from hal.errors import BadInput
from models.segmentation.data.dataset import infer_task, load_frames, split_training_files
from models.segmentation.data.dataset_formats import find_layout
from models.segmentation.data.images import IMAGE_SUFFIXES
from models.segmentation.evaluation import evaluate_methods
from models.segmentation.expert_training import delete_expert_files, load_or_train_experts
from models.segmentation.metrics import compute_metrics
from models.segmentation.mixture_training import MixtureMethod, train_mixture
from models.segmentation.networks.expert_outputs import CachedMixtureExamples
from models.segmentation.networks.mixtures import Cmode
from models.segmentation.networks.pretrained import get_encoder_path
from models.segmentation.segmenter import Segmenter
from models.segmentation.settings import ExpertSettings, MixtureSettings
from models.segmentation.training_record import TrainingRecord
from models.training import get_checkpoint_path
from models.training.runtime import select_device
from sonarbench_common.atomic_write import check_outputs
from sonarbench_common.progress import print_status


def train_cmode(
    data_directory: Path,
    output_path: Path,
    modalities: Sequence[str],
    max_side_px: int,
    expert_settings: ExpertSettings,
    mixture_settings: MixtureSettings,
    per_class: bool = False,
    device_name: str = "auto",
) -> Segmenter:
    device = select_device(device_name)
    layout = find_layout(data_directory, modalities)
    if output_path.suffix.lower() in (*IMAGE_SUFFIXES, ".txt", ".yaml", ".yml"):
        raise BadInput("--out names the weights file to write, and this looks like an input", output_path)
    expert_directory = get_checkpoint_path(output_path)
    check_outputs(
        [output_path, *expert_directory.glob("*.*")],
        [get_encoder_path(expert_settings.encoder), *layout.find_files()],
    )
    task = infer_task(layout, max_side_px)
    frames, held_out = (load_frames(files, task) for files in split_training_files(layout))
    experts = load_or_train_experts(frames, expert_settings, device, expert_directory)
    print_status("training the gate")
    examples = CachedMixtureExamples(frames, experts, expert_settings.seed, device)
    method: MixtureMethod = "CMoDE per class" if per_class else "CMoDE"
    cmode = train_mixture(method, examples, mixture_settings, expert_settings.seed)
    assert isinstance(cmode, Cmode)
    segmenter = Segmenter(task, experts, cmode, TrainingRecord.build(frames), device)
    segmenter.save(output_path)
    delete_expert_files(task, expert_directory)
    print(f"wrote {output_path}")
    if held_out := segmenter.training_record.select_untrained(held_out):
        evaluation = evaluate_methods({method: cmode}, experts, held_out, [None], 0, device)
        iou = compute_metrics(evaluation.confusion_matrices[method].sum((0, 1))).iou
        print(f"mean IoU {iou:.2f}% on {len(held_out)} frames held out of training")
    return segmenter
