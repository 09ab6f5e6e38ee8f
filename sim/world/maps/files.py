"""A map's YAML file and its image, read as map_server reads them."""

import io
import warnings
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field, model_validator

from hal.errors import InvalidValueError
from hal.value_rules import normalize_keys
from sim.scenario.field_types import Coordinate, UnitFraction
from sonarbench_common.schema import Flag, Number, Section, make_keyword_validator, validate_document
from sonarbench_common.yaml import read_yaml

MAX_CELLS = 150_000_000
_IMAGE_FORMATS = ("PPM", "PNG", "BMP", "JPEG", "GIF", "TIFF")  # Pillow's PPM reader takes PGM too
_MODES = ("trinary", "scale", "raw")
# The 8-bit gray levels of unknown space: map_saver's 205 (204 at a lower bit depth), and an occupancy of
# one half. Nav2 saves maps with a free_thresh of 0.25, at which 205 would be free.
_UNKNOWN_LEVELS = (204, 205, 127, 128)


def _replace_nan_yaw(yaw: Any) -> Any:
    """Replace NaN with 0. Some versions of map_saver write NaN if the mapper gave no orientation."""
    return 0 if str(yaw).lower() in ("nan", "-nan") else yaw


class MapFile(Section):
    image: str
    resolution: Annotated[Number, Field(ge=0.0005, le=10)]
    origin: tuple[Coordinate, Coordinate, Annotated[Number, BeforeValidator(_replace_nan_yaw)]]
    negate: Annotated[Flag, BeforeValidator(lambda value: bool(value) if value in (0, 1) else value)] = False
    occupied_thresh: UnitFraction = 0.65
    free_thresh: UnitFraction = 0.196
    mode: Annotated[Literal["trinary", "scale", "raw"], make_keyword_validator("mode", *_MODES)] = "trinary"

    @model_validator(mode="after")
    def _validate_yaw(self) -> Self:
        if abs(self.origin[2]) > 7:
            raise InvalidValueError(
                f"the yaw is in radians, and {self.origin[2]:g} looks like degrees", ("origin",)
            )
        return self


def read_map_file(path: Path) -> tuple[MapFile, Path]:
    """Return the map's settings and the path of its image. Raises BadInput."""
    document = read_yaml(path)
    try:
        data = normalize_keys(document.data, ())
    except InvalidValueError as error:
        raise document.locate_error(error) from None
    # Drop the keys that other tools add. Keep near matches, so that a misspelling is reported.
    document.data = {key: data[key] for key in data if get_close_matches(key, MapFile.model_fields, 1, 0.8)}
    settings = validate_document(MapFile, document)
    # map_saver writes the path that the image had on the robot.
    candidates = path.parent / settings.image, path.parent / PureWindowsPath(settings.image).name
    if not (image_path := next((candidate for candidate in candidates if candidate.is_file()), None)):
        raise document.locate_error(InvalidValueError(f"there is no file {candidates[0]}", ("image",)))
    return settings, image_path


def decode_free_mask(settings: MapFile, image_bytes: bytes) -> np.ndarray:
    """Return the mask of free cells by row and column, bottom row first. Raises InvalidValueError."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(image_bytes), formats=_IMAGE_FORMATS) as image,
        ):
            if image.width * image.height > MAX_CELLS:
                raise Image.DecompressionBombError
            levels, max_level, is_opaque = _read_gray_levels(image)
    except Image.DecompressionBombError:
        raise InvalidValueError(f"the image has more than the limit of {MAX_CELLS:,} cells") from None
    except Image.UnidentifiedImageError:
        raise InvalidValueError("the file isn't an image in a supported format, such as PGM or PNG") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InvalidValueError(f"the image is corrupt or truncated: {error}") from None
    brightness = np.arange(max_level + 1) / max_level
    if settings.mode == "raw":
        occupancy = np.round(brightness * 255) / 100  # above 100 is unknown
    else:
        occupancy = brightness if settings.negate else (max_level - np.arange(max_level + 1)) / max_level
    is_free = (occupancy < settings.free_thresh) & (occupancy <= settings.occupied_thresh)
    if settings.mode != "raw":
        is_free &= ~np.isin(np.round(255 * (1 - occupancy)), _UNKNOWN_LEVELS)
    return (is_free[levels] & is_opaque)[::-1]


def _read_gray_levels(image: Image.Image) -> tuple[np.ndarray, int, np.ndarray | bool]:
    """Return each cell's gray level, the level of white, and the mask of opaque cells."""
    if image.mode.startswith("I"):
        levels = np.asarray(image).clip(0, 0xFFFF)
        return levels, 0xFFFF, levels != image.info.get("transparency", -1)
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return np.asarray(image.convert("L")), 255, True
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    return red.astype(np.uint16) + green + blue, 3 * 255, alpha == 255
