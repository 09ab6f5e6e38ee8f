"""Reading and writing car files, in the simulator and on the board."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hal import Car
from hal.errors import InvalidValueError
from hal.value_rules import normalize_keys, parse_integer
from sonarbench_common.yaml import Document, read_yaml, to_yaml

FORMAT_VERSION = 1


def load_car(path: Path) -> Car:
    return load_car_with_document(path)[0]


def load_car_with_document(path: Path) -> tuple[Car, Document]:
    document = read_yaml(path)
    return parse_car_document(document), document


def parse_car_document(document: Document) -> Car:
    try:
        return _parse_car(document.data, Path(document.file).parent)
    except InvalidValueError as error:
        raise document.locate_error(error) from None


def format_car_yaml(description: Mapping[str, Any]) -> str:
    """Return the content of a car file for `description`."""
    return to_yaml({"format": FORMAT_VERSION, **description})


def _parse_car(data: object, directory: Path) -> Car:
    description = normalize_keys(data, ())
    version = description.pop("format", None)
    if version is not None and parse_integer(version, ("format",)) != FORMAT_VERSION:
        raise InvalidValueError(
            f"this sonarbench reads format {FORMAT_VERSION}, not {version!r:.20}", ("format",)
        )
    return Car.from_dict(description, directory)
