"""`sim record` for a car with a camera: an image data set in the layout that `models train` reads."""

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hal.errors import BadInput
from models.segmentation.data.classes import CLASSES_FILE
from sim.camera.frame import CLASSES
from sim.campaign.case_executor import CaseExecutor
from sim.campaign.plan import CampaignPlan
from sim.datasets.dataset_collection import collect_runs, create_output_directory
from sim.episode import Episode
from sonarbench_common.progress import ProgressCallback

FORMAT_VERSION = 1
# Split by seed, because the frames of one seed share its world, textures and lighting.
_SPLITS = ("train", "test", "train", "validation", "train", "train")


class _FrameSequence(NamedTuple):
    seed: int
    frames: dict[int, dict[str, bytes]]  # by tick: a PNG file for each modality, and for the labels


def record_images(
    plan: CampaignPlan, output_directory: Path, executor: CaseExecutor, update_progress: ProgressCallback
) -> tuple[int, Counter[str]]:
    """Write all frames to `output_directory`. Return the valid run count and each split's frame count."""
    splits_by_seed: dict[int, str] = {}
    frame_counts: Counter[str] = Counter()
    runs = []
    with create_output_directory(output_directory) as temporary_directory:
        for run_index, (seed, frames) in collect_runs(_extract_frames, plan, executor, update_progress):
            split = splits_by_seed.setdefault(seed, _SPLITS[len(splits_by_seed) % len(_SPLITS)])
            for tick, files in frames.items():
                for modality, png in files.items():
                    (temporary_directory / split / modality).mkdir(parents=True, exist_ok=True)
                    (temporary_directory / split / modality / f"{run_index:05}-{tick:07}.png").write_bytes(
                        png
                    )
            frame_counts[split] += len(frames)
            runs.append({"run": run_index, "seed": seed, "split": split})
        (temporary_directory / "recording.json").write_text(
            json.dumps({"format": FORMAT_VERSION, "runs": runs}, indent=1)
        )
        (temporary_directory / CLASSES_FILE).write_text(
            "".join(f"- {class_name}\n" for class_name in CLASSES)
        )
    return len(runs), frame_counts


def _extract_frames(episode: Episode) -> _FrameSequence:
    if not episode.scenario.car.camera:
        raise BadInput(
            "`vary` removes car.camera from some runs, but an image data set requires it",
            episode.scenario.name,
        )
    frames = ((record.tick.number, record.camera_frame) for record in episode if record.camera_frame)
    return _FrameSequence(
        episode.scenario.seed,
        {
            tick: frame._replace(predicted_labels=None, floor_mask=None).encode_images()
            for tick, frame in frames
        },
    )
