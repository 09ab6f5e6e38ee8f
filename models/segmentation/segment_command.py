"""`models segment`: visualizations and masks for images, a data set or a log."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from hal.errors import BadInput
from models.segmentation.data.conditions import Condition, select_conditions
from models.segmentation.data.dataset_formats import find_layout
from models.segmentation.data.disturbances import apply_disturbance
from models.segmentation.data.inputs import NamedFrame, read_input_frames
from models.segmentation.segmenter import Segmentation, Segmenter
from models.segmentation.visualization import draw_segmentation, make_mask_image
from models.training.runtime import derive_seed
from sonarbench_common.atomic_write import check_outputs, check_writable, escape_csv_formula, write_atomically


def segment_inputs(
    weights_path: Path,
    input_paths: Sequence[Path],
    output_path: Path,
    disturbance: str,
    modality: str,
    seed: int,
    device: str,
    as_json: bool,
) -> None:
    segmenter = Segmenter.load(weights_path, device)
    modality_names = segmenter.task.modality_names
    conditions = (
        select_conditions(modality_names, disturbance or "all", modality or modality_names[0])
        if disturbance or modality
        else []
    )
    if len(conditions) > 1:
        raise BadInput("specify one --disturbance, such as glare")
    is_single_image = output_path.suffix.lower() == ".png"
    frames: Iterable[NamedFrame] = read_input_frames(
        input_paths, modality_names, [name for name, kind in conditions if kind == "dead"]
    )
    if is_single_image and len(frames := list(islice(frames, 2))) > 1:
        raise BadInput("there are several frames, so --out must be a directory", output_path)
    main_output_path = output_path if is_single_image else output_path / "gate.csv"
    if output_path.resolve() in [path.resolve() for path in input_paths]:
        raise BadInput("the results would overwrite the input; choose another --out", output_path)
    # Frame names are unknown until the frames are read, so every existing PNG counts as an output.
    existing_image_paths = [
        path for name in ("pictures", "predicted") for path in (output_path / name).rglob("*.png")
    ]
    check_outputs(
        [main_output_path, *existing_image_paths],
        chain([weights_path], _find_input_files(input_paths, modality_names)),
    )
    rows = [["frame", *map(escape_csv_formula, modality_names)]]
    for name, images in frames:
        result, visualization = _segment_and_draw(
            segmenter, images, conditions, derive_seed(seed, "test", name)
        )
        path = output_path if is_single_image else output_path / "pictures" / f"{name}.png"
        _save_png(visualization, path)
        if not is_single_image:
            _save_png(make_mask_image(result.labels), output_path / "predicted" / f"{name}.png")
        rows.append([escape_csv_formula(name), *(f"{weight:.4f}" for weight in result.gate.values())])
        weights_text = ", ".join(f"{key} {weight:.2f}" for key, weight in result.gate.items())
        record = {"frame": name, "picture": str(path), "gate": result.gate}
        print(json.dumps(record) if as_json else f"{path}: {weights_text}")
    if not is_single_image:
        with (
            write_atomically(main_output_path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            csv.writer(file).writerows(rows)


def _find_input_files(input_paths: Sequence[Path], modalities: Sequence[str]) -> Iterator[Path | None]:
    for path in input_paths:
        yield from (
            find_layout(path, modalities, require_labels=False).find_files() if path.is_dir() else [path]
        )


def _segment_and_draw(
    segmenter: Segmenter, images: dict[str, np.ndarray], conditions: list[Condition], seed: int
) -> tuple[Segmentation, Image.Image]:
    task = segmenter.task
    blank = np.zeros((*task.size[::-1], 1), np.uint8)  # for a dead modality, whose images needn't exist
    preprocessed = {
        spec.name: spec.preprocess_image(images[spec.name], task.size) if spec.name in images else blank
        for spec in task.modalities
    }
    for modality, kind in conditions:
        preprocessed[modality] = apply_disturbance(preprocessed[modality], kind, seed)
    result = segmenter.segment_preprocessed(
        list(preprocessed.values()), next(iter(images.values())).shape[:2]
    )
    return result, draw_segmentation(preprocessed, result.labels, result.gate, task.classes.names)


def _save_png(image: Image.Image, path: Path) -> None:
    check_writable(path)
    with write_atomically(path) as temporary_path:
        image.save(temporary_path, "PNG", compress_level=2)
