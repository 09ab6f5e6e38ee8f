"""`models reproduce --model cmode`: the paper's Table I on any data set, clean and disturbed."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
from matplotlib.figure import Figure
from torch import nn

from models.segmentation.data.conditions import Condition, select_conditions
from models.segmentation.data.dataset import (
    infer_task,
    load_frames,
    select_evaluation_files,
    split_training_files,
)
from models.segmentation.data.dataset_formats import find_layout
from models.segmentation.evaluation import evaluate_methods
from models.segmentation.expert_training import load_or_train_experts
from models.segmentation.mixture_training import MixtureMethod, train_mixture
from models.segmentation.networks.expert_outputs import CachedMixtureExamples
from models.segmentation.networks.mixtures import Cmode, build_untrained_baselines
from models.segmentation.networks.pretrained import get_encoder_path
from models.segmentation.segmenter import Segmenter
from models.segmentation.settings import ExpertSettings, MixtureSettings
from models.segmentation.tables import MethodAndSeed, format_summary, summarize_evaluation
from models.segmentation.training_record import TrainingRecord
from models.training.runtime import select_device
from sonarbench_common.atomic_write import check_outputs, write_atomically
from sonarbench_common.progress import print_status

FORMAT_VERSION = 1
OUTPUT_FILE_NAMES = ("table.md", "results.json", "gate.png", "cmode.safetensors")


def draw_gate_chart(
    modalities: list[str], conditions: Sequence[Condition], gate_weights: np.ndarray, path: Path
) -> None:
    """Plot `gate_weights`, of shape (conditions, frames, modalities) with the clean condition first."""
    rows = [
        [0, *(row for row, condition in enumerate(conditions, 1) if condition.modality == name)]
        for name in modalities
    ]
    figure = Figure(figsize=(1 + 0.75 * sum(map(len, rows)), 3.2), layout="constrained")
    panels = figure.subplots(1, len(rows), sharey=True, squeeze=False, width_ratios=list(map(len, rows)))[0]
    for index, (panel, name) in enumerate(zip(panels, modalities, strict=True)):
        weights = gate_weights[rows[index], :, index]
        kinds = [conditions[row - 1].kind.replace("_", "\n") for row in rows[index][1:]]
        x_positions = np.arange(len(weights))
        panel.bar(x_positions, weights.mean(1), color=["#9aa5b1"] + ["#e8a04c"] * len(kinds))
        panel.scatter(
            x_positions[:, None] + np.linspace(-0.3, 0.3, weights.shape[1]), weights, 3, "#222", alpha=0.5
        )
        panel.set_xticks(x_positions, ["clean", *kinds])
        panel.set_title(f"{name}'s weight when {name} is disturbed", fontsize=10, parse_math=False)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylim=(0, 1), ylabel="gate weight (a dot is a frame)")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def reproduce_table(
    data_directory: Path,
    output_directory: Path,
    modalities: Sequence[str],
    max_side_px: int,
    expert_settings: ExpertSettings,
    mixture_settings: MixtureSettings,
    seed_count: int = 3,
    use_validation: bool = False,
    device_name: str = "auto",
) -> str:
    """Write `OUTPUT_FILE_NAMES` and reusable experts to `output_directory`, and return the tables."""
    start_time = time.monotonic()
    device = select_device(device_name)
    layout = find_layout(data_directory, modalities)
    table_path, results_path, chart_path, weights_path = paths = [
        output_directory / name for name in OUTPUT_FILE_NAMES
    ]
    expert_paths = [path for path in output_directory.glob("experts/*") if path.is_file()]
    check_outputs([*paths, *expert_paths], [get_encoder_path(expert_settings.encoder), *layout.find_files()])
    task = infer_task(layout, max_side_px)
    training_frames, test_frames = (
        load_frames(split_training_files(layout)[0], task),
        load_frames(select_evaluation_files(layout, use_validation), task),
    )
    training_record = TrainingRecord.build(training_frames)
    test_frames = training_record.select_test_frames(test_frames)

    experts = load_or_train_experts(training_frames, expert_settings, device, output_directory / "experts")
    print_status(f"training the fusion methods, with {seed_count} seeds each")
    examples = CachedMixtureExamples(training_frames, experts, expert_settings.seed, device)
    methods: dict[MethodAndSeed, nn.Module] = {
        (name, 0): baseline for name, baseline in build_untrained_baselines(task.modality_names).items()
    }
    for method in get_args(MixtureMethod):
        for seed in range(seed_count):
            methods[method, seed] = train_mixture(method, examples, mixture_settings, seed)

    print_status(f"scoring {len(test_frames)} frames, clean and disturbed")
    conditions = select_conditions(task.modality_names)
    evaluation = evaluate_methods(methods, experts, test_frames, [None, *conditions], 0, device)
    gate_weights = np.mean([evaluation.gate_weights["CMoDE", seed] for seed in range(seed_count)], axis=0)
    results: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "task": task.to_json(),
        "frames": {"trained": len(training_frames), "scored": len(test_frames)},
        "settings": {"experts": expert_settings._asdict(), "fusion": mixture_settings._asdict()},
        **summarize_evaluation(evaluation),
        "seconds": round(time.monotonic() - start_time),
    }
    results["gate_by_condition"] = {
        title: dict(zip(task.modality_names, weights.mean(0).tolist(), strict=True))
        for title, weights in zip(results["iou_by_condition"], gate_weights, strict=True)
    }
    heading = f"# {len(test_frames)} frames, in per cent; mean ± deviation over {seed_count} seeds"
    table = f"{heading}\n\n{format_summary(results)}"
    for path, text in (table_path, table), (results_path, json.dumps(results, indent=1)):
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(text, "utf-8")
    draw_gate_chart(task.modality_names, conditions, gate_weights, chart_path)
    cmode = methods["CMoDE", 0]
    assert isinstance(cmode, Cmode)
    Segmenter(task, experts, cmode, training_record, device).save(weights_path)
    return table
