"""Image files as arrays of height, width and one or three channels, scaled for the networks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hal.errors import BadInput

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"}
MAX_PIXELS = 64_000_000
COLOUR_AND_THERMAL = "rgb+thermal"  # one file, with the thermal image in its alpha channel
ImageSize = tuple[int, int]  # width, height


class Modality(NamedTuple):
    name: str
    channels: int
    span: tuple[float, float] | None = None  # for images deeper than 8 bits: the values scaled to 0 and 255

    def preprocess_image(self, image: np.ndarray, size: ImageSize) -> np.ndarray:
        """Return `image` as the expert's input: resized to `size`, with 8 bits for each channel."""
        if (image.dtype == np.uint8) != (self.span is None):
            expected = "8 bits" if self.span is None else "more than 8 bits"
            raise BadInput(
                f"this {self.name} image has dtype {image.dtype}, but the model expects {expected}"
            )
        if self.span is not None:
            image = np.rint(np.interp(image, self.span, (0, 255))).astype(np.uint8)
        image = resize_image(image, size)
        if image.shape[2] == self.channels:
            return image
        return image.repeat(3, 2) if self.channels == 3 else _convert_to_greyscale(image)


def open_image(file: Path | IO[bytes]) -> Image.Image:
    name = file if isinstance(file, Path) else None
    try:
        with Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadInput(
                    f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels", name
                )
            return ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadInput(f"not a readable image ({error})", name) from error


def read_image(file: Path | IO[bytes]) -> np.ndarray:
    """Return uint8, or float32 for images deeper than 8 bits. NaN and infinity become 0."""
    image = open_image(file)
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)[..., None]
    return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")))


def has_thermal_channel(path: Path) -> bool:
    image = open_image(path)
    return image.mode == "RGBA" and np.asarray(image)[..., 3].min() < 255


def read_modalities(files: Mapping[str, Path], modality_names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return one frame's images by modality. EVI without a file is computed from `rgb` and `nir`."""
    images = {}
    for source, path in files.items():
        if source != COLOUR_AND_THERMAL:
            images[source] = read_image(path)
        elif (image := open_image(path)).mode == "RGBA":
            images["rgb"], images["thermal"] = np.split(np.asarray(image), [3], axis=2)
        else:
            raise BadInput("this image has no fourth channel, which should hold the thermal image", path)
        first_image, last_image = next(iter(images.values())), next(reversed(images.values()))
        check_same_size(last_image, path, first_image, next(iter(files.values())))
    if "evi" in modality_names and "evi" not in images:
        images["evi"] = compute_enhanced_vegetation_index(images["rgb"], images["nir"])
    return {name: images[name] for name in modality_names}


def resolve_sources(modality_names: Iterable[str], available_sources: Iterable[str]) -> list[str]:
    """Return those of `available_sources` that are required to produce `modality_names`."""
    sources_by_modality = {name: [name] for name in available_sources if name != COLOUR_AND_THERMAL}
    if COLOUR_AND_THERMAL in available_sources:
        sources_by_modality |= {"rgb": [COLOUR_AND_THERMAL], "thermal": [COLOUR_AND_THERMAL]}
    if "rgb" in sources_by_modality and "nir" in sources_by_modality:
        sources_by_modality.setdefault("evi", sources_by_modality["rgb"] + sources_by_modality["nir"])
    if missing := [name for name in modality_names if name not in sources_by_modality]:
        raise BadInput(
            f"there are no {' or '.join(missing)} images, only {', '.join(sources_by_modality) or 'labels'}"
        )
    return list(dict.fromkeys(source for name in modality_names for source in sources_by_modality[name]))


def check_same_size(image: np.ndarray, path: Path, reference_image: np.ndarray, reference_path: Path) -> None:
    if image.shape[:2] != reference_image.shape[:2]:
        actual, expected = (f"{array.shape[1]}×{array.shape[0]}" for array in (image, reference_image))
        raise BadInput(f"size mismatch: this image is {actual}, and {reference_path} is {expected}", path)


def compute_enhanced_vegetation_index(rgb: np.ndarray, near_infrared: np.ndarray) -> np.ndarray:
    """Return EVI with the MODIS coefficients (Huete et al., 2002), with -1 to 1 mapped to 0 to 255."""
    if rgb.dtype != np.uint8 or near_infrared.dtype != np.uint8:
        raise BadInput("EVI is computed only from 8-bit rgb and nir images; supply an evi directory instead")
    red, blue, nir = rgb[..., :1] / 255, rgb[..., -1:] / 255, _convert_to_greyscale(near_infrared) / 255
    # A blue sky takes the denominator through zero, which would flip the index's sign.
    index = 2.5 * (nir - red) / np.maximum(nir + 6 * red - 7.5 * blue + 1, 0.01)
    return np.rint(127.5 * (index.clip(-1, 1) + 1)).astype(np.uint8)


def resize_image(image: np.ndarray, size: ImageSize) -> np.ndarray:
    squeezed = image[..., 0] if image.shape[2] == 1 else image
    return np.atleast_3d(np.asarray(Image.fromarray(squeezed).resize(size, Image.Resampling.BILINEAR)))


def resize_labels(labels: np.ndarray, size: ImageSize) -> np.ndarray:
    return np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))


def _convert_to_greyscale(image: np.ndarray) -> np.ndarray:
    return np.rint(image.mean(2, keepdims=True)).astype(np.uint8)
