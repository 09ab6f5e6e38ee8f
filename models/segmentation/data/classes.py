"""The classes of a data set, and their encoding in masks as integers or colours."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hal.errors import BadInput, InvalidValueError
from models.segmentation.data.images import open_image
from sonarbench_common.yaml import read_yaml

IGNORED_LABEL = 255
MAX_CLASSES = 200
CLASSES_FILE = "classes.yaml"
_NAMES_TO_IGNORE = ("void", "ignore")


class Classes(NamedTuple):
    names: tuple[str, ...]
    marks: dict[int, int]  # mask value, or colour as 0xRRGGBB, to class index or IGNORED_LABEL
    by_colour: bool = False

    @classmethod
    def from_names(cls, names: Iterable[str]) -> "Classes":
        return _parse_classes(dict(zip(names, range(IGNORED_LABEL), strict=False)))

    def read_mask(self, path: Path) -> np.ndarray:
        values = _read_colour_mask(path) if self.by_colour else _read_integer_mask(path)
        known_values = np.array(sorted(self.marks))
        indexes = np.searchsorted(known_values, values).clip(max=len(known_values) - 1)
        if (is_unknown := known_values[indexes] != values).any():
            y, x = np.unravel_index(is_unknown.argmax(), is_unknown.shape)
            noun = "colour" if self.by_colour else "value"
            raise BadInput(
                f"unknown label {noun} {self._format_mask_value(values[y, x].item())} at x={x}, y={y}; "
                f"expected one of {', '.join(map(self._format_mask_value, known_values))}",
                path,
            )
        return np.array([self.marks[mask_value] for mask_value in known_values], np.uint8)[indexes]

    def _format_mask_value(self, mask_value: int) -> str:
        return str(tuple(int(mask_value).to_bytes(3))) if self.by_colour else str(mask_value)


def read_classes(path: Path) -> Classes:
    """Read a list of class names in mask value order, or a mapping from names to mask values."""
    document = read_yaml(path)
    try:
        if isinstance(document.data, list):
            names = [str(name).strip() for name in document.data]
            for index, name in enumerate(names):
                if name in names[:index] or not isinstance(document.data[index], str | int):
                    raise InvalidValueError("expected a class's name, listed once", (index,))
            return Classes.from_names(names)
        if not isinstance(document.data, dict):
            raise InvalidValueError(
                "expected a list of names, or a line such as 'road: [170, 170, 170]' for each class"
            )
        return _parse_classes(document.data)
    except InvalidValueError as error:
        raise document.locate_error(error) from None


def infer_classes(mask_paths: list[Path]) -> Classes:
    """Return a class for each value in the masks. 255 is ignored, unless the values are 0 and 255."""
    values = sorted({int(value) for path in mask_paths for value in np.unique(_read_integer_mask(path))})
    if values != [0, IGNORED_LABEL]:
        values = [value for value in values if value != IGNORED_LABEL]
    try:
        return _parse_classes({f"class {value}": value for value in values})
    except InvalidValueError as error:
        raise BadInput(f"in these masks, {error}", mask_paths[0].parent) from None


def _parse_classes(values_by_name: dict[str, Any]) -> Classes:
    names: list[str] = []
    marks: dict[int, int] = {}
    by_colour = not isinstance(next(iter(values_by_name.values()), 0), int)
    for name, entry in values_by_name.items():
        is_ignored = name.strip().lower() in _NAMES_TO_IGNORE
        has_multiple_values = (
            isinstance(entry, list) and entry and all(isinstance(value, list | str) for value in entry)
        )
        for value in entry if has_multiple_values else [entry]:
            if (mask_value := _parse_mask_value(value, by_colour, name)) in marks:
                raise InvalidValueError(f"{value} is already assigned to another class", (name,))
            marks[mask_value] = IGNORED_LABEL if is_ignored else len(names)
        if not is_ignored:
            names.append(name.strip())
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InvalidValueError(f"there must be 2 to {MAX_CLASSES} classes, not {len(names)}")
    return Classes(tuple(names), marks if by_colour else {IGNORED_LABEL: IGNORED_LABEL} | marks, by_colour)


def _parse_mask_value(value: Any, by_colour: bool, class_name: str) -> int:
    if not by_colour:
        if type(value) is int and 0 <= value < 2**16:
            return value
        raise InvalidValueError(
            f"expected a mask value such as 3, as the first class has, not {value!r}", (class_name,)
        )
    if isinstance(value, str) and re.fullmatch("#[0-9a-f]{6}", value.strip().lower()):
        return int(value.strip()[1:], 16)
    if (
        isinstance(value, list)
        and [type(component) is int and 0 <= component < 256 for component in value] == [True] * 3
    ):
        return int.from_bytes(value)
    raise InvalidValueError("expected a colour such as [0, 120, 255], or '#0078ff' in quotes", (class_name,))


def _read_colour_mask(path: Path) -> np.ndarray:
    rgb = np.asarray(open_image(path).convert("RGB"), np.int32)
    return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]


def _read_integer_mask(path: Path) -> np.ndarray:
    image = open_image(path)
    values = np.atleast_3d(np.asarray(image.convert("L") if image.mode in ("1", "LA") else image))[..., :3]
    if (values != values[..., :1]).any():
        raise BadInput(f"this mask is in colour: give each class's colour in {CLASSES_FILE}", path)
    return values[..., 0]


MFNET_CLASSES = Classes.from_names(
    ["unlabelled", "car", "person", "bike", "curve", "car stop", "guardrail", "colour cone", "bump"]
)
FREIBURG_FOREST_CLASSES = _parse_classes(
    {
        "road": [170, 170, 170],
        "grass": [0, 255, 0],
        "vegetation": [[102, 102, 51], [0, 60, 0]],  # the second is "tree", which is customarily merged
        "sky": [0, 120, 255],
        "obstacle": [0, 0, 0],
        "void": [255, 255, 255],
    }
)
