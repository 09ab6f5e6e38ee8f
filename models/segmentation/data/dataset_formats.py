"""Detection of a data set's format (generic, MFNet or Freiburg Forest), and discovery of its files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hal.errors import BadInput
from models.segmentation.data.classes import (
    CLASSES_FILE,
    FREIBURG_FOREST_CLASSES,
    MFNET_CLASSES,
    Classes,
    read_classes,
)
from models.segmentation.data.images import (
    COLOUR_AND_THERMAL,
    IMAGE_SUFFIXES,
    has_thermal_channel,
    resolve_sources,
)

LABELS_KEY = "labels"
MAX_FRAMES = 50_000
_LABEL_DIRECTORY_NAMES = ("gt_color", "labels", "label", "masks", "mask", "annotations")
_SPLIT_ALIASES = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}
_FREIBURG_DIRECTORY_NAMES = {
    "depth": ("depth_gray", "depth_color"),
    "evi": ("evi_gray", "evi_color"),
    "nir": ("nir_gray", "nir"),
}


class FrameFiles(NamedTuple):
    name: str
    image_paths: dict[str, Path]
    mask_path: Path | None


@dataclass
class DataSetLayout:
    root: Path
    modalities: list[str]
    classes: Classes | None  # None if the data set doesn't name them
    splits: dict[str, list[FrameFiles]]  # train, validation, test; or just "all"

    def find_files(self) -> Iterator[Path | None]:
        """Yield the images and labels, and the files that name the classes and the splits."""
        yield from (
            path for path in _list_entries(self.root).values() if path.suffix in (".txt", ".yaml", ".yml")
        )
        for frame in (frame for frames in self.splits.values() for frame in frames):
            yield from (*frame.image_paths.values(), frame.mask_path)


def find_layout(root: Path, modalities: Sequence[str] = (), require_labels: bool = True) -> DataSetLayout:
    """Group the files under `root` into frames and splits. Empty `modalities` selects the defaults."""
    if not root.is_dir():
        raise BadInput("no such directory", root)
    entries = _list_entries(root)
    split_directories = {
        _SPLIT_ALIASES[name]: path
        for name, path in entries.items()
        if name in _SPLIT_ALIASES and path.is_dir()
    }
    reference_split = _SplitDirectory(
        split_directories.get("train") or next(iter(split_directories.values()), root), require_labels
    )
    modality_names = list(modalities) or reference_split.get_default_modalities()
    splits = {
        split: _SplitDirectory(directory, require_labels).find_frame_files(
            modality_names, None if split_directories else _read_split_lists(entries)
        )
        for split, directory in (split_directories or {"all": root}).items()
    }
    if not split_directories and (split_entries := _read_split_lists(entries)):
        by_name = {frame.name: frame for frame in splits["all"]}
        splits = {
            split: [by_name[name] for name in frame_names]
            for split, frame_names in _group_by_split(split_entries).items()
        }
    classes_file = entries.get(CLASSES_FILE) or entries.get("classes.yml")
    return DataSetLayout(
        root, modality_names, read_classes(classes_file) if classes_file else reference_split.classes, splits
    )


class _SplitEntry(NamedTuple):
    split: str
    file: Path
    line_number: int


class _SplitDirectory:
    """A directory with an image subdirectory for each modality, and a label subdirectory."""

    def __init__(self, directory: Path, require_labels: bool) -> None:
        self.directory = directory
        self.modality_directories = {
            name: path for name, path in _list_entries(directory).items() if any(_list_images(path))
        }
        label_directories = [
            self.modality_directories.pop(name)
            for name in _LABEL_DIRECTORY_NAMES
            if name in self.modality_directories
        ]
        if not self.modality_directories or (require_labels and not label_directories):
            expected = "an image directory for each modality" + (
                ", and one named labels" if require_labels else ""
            )
            raise BadInput(f"expected {expected}, here or in train and test subdirectories", directory)
        self.label_directory = label_directories[0] if require_labels else None
        self.classes: Classes | None = None
        if label_directories and label_directories[0].name.lower() == "gt_color":
            self.classes = FREIBURG_FOREST_CLASSES
            for modality, candidate_names in _FREIBURG_DIRECTORY_NAMES.items():
                if directories := [
                    self.modality_directories[name]
                    for name in candidate_names
                    if name in self.modality_directories
                ]:
                    self.modality_directories[modality] = directories[0]
        elif "images" in self.modality_directories and has_thermal_channel(
            _list_images(self.modality_directories["images"])[0]
        ):
            self.classes = MFNET_CLASSES
            self.modality_directories = {COLOUR_AND_THERMAL: self.modality_directories["images"]}

    def get_default_modalities(self) -> list[str]:
        if self.classes is MFNET_CLASSES:
            return ["rgb", "thermal"]
        if self.classes is FREIBURG_FOREST_CLASSES:
            available = {*self.modality_directories, *(["evi"] if "nir" in self.modality_directories else [])}
            return [name for name in ("rgb", "depth", "evi") if name in available]
        return sorted(self.modality_directories, key=lambda name: (name not in ("rgb", "images"), name))

    def find_frame_files(
        self, modalities: list[str], split_entries: dict[str, _SplitEntry] | None
    ) -> list[FrameFiles]:
        try:
            directories = {
                source: self.modality_directories[source]
                for source in resolve_sources(modalities, self.modality_directories)
            }
        except BadInput as error:
            raise BadInput(error.message, self.directory) from None
        if self.label_directory:
            directories[LABELS_KEY] = self.label_directory
        paths_by_source = {
            source: self._index_by_frame_name(directory) for source, directory in directories.items()
        }
        any_path_by_name = {
            name: path for paths_by_name in paths_by_source.values() for name, path in paths_by_name.items()
        }
        frames = []
        for name in split_entries or sorted(any_path_by_name, key=_get_natural_sort_key):
            if split_entries and name not in any_path_by_name:
                raise BadInput(f"there is no image of the frame '{name}'", *split_entries[name][1:])
            if incomplete_directories := [
                directories[source]
                for source, paths_by_name in paths_by_source.items()
                if name not in paths_by_name
            ]:
                raise BadInput(
                    f"missing pair: this file has no counterpart in {incomplete_directories[0]}",
                    any_path_by_name[name],
                )
            paths = {source: paths_by_name[name] for source, paths_by_name in paths_by_source.items()}
            mask_path = paths.pop(LABELS_KEY, None)
            frames.append(FrameFiles(name, paths, mask_path))
        return frames

    def _index_by_frame_name(self, directory: Path) -> dict[str, Path]:
        if self.classes is FREIBURG_FOREST_CLASSES:
            suffix_pattern = re.compile("[_.].*")
        else:
            suffix_pattern = re.compile(f"[_-](masks?|labels?|gt|{re.escape(directory.name.lower())})$")
        paths_by_name: dict[str, Path] = {}
        for path in _list_images(directory):
            if (
                other_path := paths_by_name.setdefault(suffix_pattern.sub("", path.stem.lower()), path)
            ) != path:
                raise BadInput(f"this file and {other_path.name} have the same frame name; keep one", path)
        if len(paths_by_name) > MAX_FRAMES:
            raise BadInput(f"more than the limit of {MAX_FRAMES:,} frames", directory)
        return paths_by_name


def _list_entries(directory: Path) -> dict[str, Path]:
    paths = sorted(directory.iterdir()) if directory.is_dir() else []
    return {path.name.lower(): path for path in paths if not path.name.startswith((".", "__"))}


def _list_images(directory: Path) -> list[Path]:
    return [path for path in _list_entries(directory).values() if path.suffix.lower() in IMAGE_SUFFIXES]


def _read_split_lists(entries: dict[str, Path]) -> dict[str, _SplitEntry]:
    """Return the entries of train.txt, val.txt and test.txt, by frame name."""
    split_entries: dict[str, _SplitEntry] = {}
    for alias, split in _SPLIT_ALIASES.items():
        if file := entries.get(f"{alias}.txt"):
            for line_number, name in _read_frame_names(file):
                if (
                    first_entry := split_entries.setdefault(name, _SplitEntry(split, file, line_number))
                ).split != split:
                    raise BadInput(
                        f"the frame '{name}' is also in {first_entry.file.name}", file, line_number
                    )
    return split_entries


def _read_frame_names(file: Path) -> Iterable[tuple[int, str]]:
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise BadInput("this isn't UTF-8 text; save it as UTF-8", file) from None
    for line_number, line in enumerate(lines, 1):
        path = Path(line.strip().strip('"').lower().replace("\\", "/"))
        # MFNet also lists mirrored copies, which its download lacks. Training mirrors every frame anyway.
        if path.name and not line.startswith("#") and not re.fullmatch(r"\d+[dn]_flip", path.name):
            yield line_number, path.stem if path.suffix in IMAGE_SUFFIXES else path.name


def _group_by_split(split_entries: dict[str, _SplitEntry]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for name, entry in split_entries.items():
        splits.setdefault(entry.split, []).append(name)
    return splits


def _get_natural_sort_key(name: str) -> list[str]:
    """Return a key that sorts frame2 before frame10, which preserves temporal order."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
