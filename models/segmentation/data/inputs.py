"""Reading the input frames of `models segment` from image files, a data set directory or a log."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import groupby
from pathlib import Path

import numpy as np

from hal.errors import BadInput
from hal.log import Log
from models.segmentation.data.dataset_formats import find_layout
from models.segmentation.data.images import (
    COLOUR_AND_THERMAL,
    has_thermal_channel,
    read_image,
    read_modalities,
)

NamedFrame = tuple[str, dict[str, np.ndarray]]


def read_input_frames(
    input_paths: Sequence[Path], modalities: list[str], dead_modalities: Sequence[str]
) -> Iterator[NamedFrame]:
    """Yield each frame with a unique name. A log may lack the `dead_modalities`."""
    names: set[str] = set()
    for name, images in _read_frames(input_paths, modalities, dead_modalities):
        unique_name = name if name not in names else f"{name}-{len(names)}"
        names.add(unique_name)
        yield unique_name, images


def _read_frames(
    input_paths: Sequence[Path], modalities: list[str], dead_modalities: Sequence[str]
) -> Iterator[NamedFrame]:
    if missing_paths := [path for path in input_paths if not path.exists()]:
        raise BadInput("no such file or directory", missing_paths[0])
    files = [path for path in input_paths if not path.is_dir() and path.suffix.lower() != ".mcap"]
    for path in input_paths:
        if path.is_dir():
            splits = find_layout(path, modalities, require_labels=False).splits
            for frame in splits.get("test") or [frame for split in splits.values() for frame in split]:
                yield frame.name, read_modalities(frame.image_paths, modalities)
        elif path not in files:
            yield from _read_log_frames(path, modalities, dead_modalities)
    for sources in _group_files_by_frame(files, modalities):
        yield next(iter(sources.values())).stem, read_modalities(sources, modalities)


def _group_files_by_frame(files: list[Path], modalities: list[str]) -> list[dict[str, Path]]:
    """Group `files` into frames: by modality names in their paths if present, and otherwise by order."""
    if not files:
        return []
    if set(modalities) <= {"rgb", "thermal"} and has_thermal_channel(files[0]):
        return [{COLOUR_AND_THERMAL: path} for path in files]
    paths_by_modality = [[path for path in files if _has_modality_name(path, name)] for name in modalities]
    if len({len(paths) for paths in paths_by_modality}) > 1 or sorted(
        path for paths in paths_by_modality for path in paths
    ) != sorted(files):
        if len(files) != len(modalities) > 1:
            raise BadInput(
                f"give one image for each of {', '.join(modalities)}, in that order; or a directory"
            )
        paths_by_modality = [files[index :: len(modalities)] for index in range(len(modalities))]
    return [dict(zip(modalities, paths, strict=True)) for paths in zip(*paths_by_modality, strict=True)]


def _has_modality_name(path: Path, modality: str) -> bool:
    return modality in path.parent.name.lower() or modality in path.stem.lower()


def _read_log_frames(
    path: Path, modalities: list[str], dead_modalities: Sequence[str]
) -> Iterator[NamedFrame]:
    time = None
    for time, logged_images in groupby(Log(path).iter_images(), lambda image: image.time):
        files = {image.camera: image.data for image in logged_images}
        present_modalities = [name for name in modalities if name in files]
        if missing_modalities := [
            name
            for name in modalities
            if name not in files and (name not in dead_modalities or not present_modalities)
        ]:
            hint = (
                f"; to run without them, add --disturbance dead --modality {missing_modalities[0]}"
                if present_modalities
                else ""
            )
            raise BadInput(
                f"the weights need {missing_modalities[0]} images, and at {time:.2f} s there is none{hint}",
                path,
            )
        try:
            yield (
                f"{path.stem}-{time:08.2f}",
                {name: read_image(BytesIO(files[name])) for name in present_modalities},
            )
        except BadInput as error:
            raise BadInput(f"the frame at {time:.2f} s is {error.message}", path) from None
    if time is None:
        raise BadInput("this log holds no camera frames", path)
