"""Reads and writes argate's weights as .npz files, which the board can read. Loading never runs code."""

import json
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from hal.errors import BadInput
from models.control.argate.format1.car_range import TrainingCarRange
from models.control.argate.format1.network import get_weight_shapes
from models.control.argate.network import WEIGHT_SCALE, WEIGHT_SHAPES

DEFAULT_WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
FORMAT1_WEIGHTS_PATH = Path(__file__).parent / "format1" / "weights.npz"
FORMAT_VERSION = 2
_MAX_UNCOMPRESSED_BYTES = 50_000_000  # the training record takes 5 bytes for each second of driving


class Format1Description(NamedTuple):
    gate: str
    car_range: TrainingCarRange


class ArgateWeights(NamedTuple):
    arrays: dict[str, np.ndarray]  # of 16-bit integers
    training_metadata: dict[str, Any]  # the training settings and drive counts; inference doesn't use them
    training_record: np.ndarray | None  # packed hashes of the training drives; 0.1.0 wrote none
    format1: Format1Description | None = None  # None for an `AgreementNetwork`, which is format 2

    def dequantize_arrays(self) -> dict[str, np.ndarray]:
        return {name: quantized / WEIGHT_SCALE for name, quantized in self.arrays.items()}

    def write(self, file: BinaryIO) -> None:
        metadata: dict[str, Any] = {"format": FORMAT_VERSION, "training": self.training_metadata}
        if self.format1:
            metadata |= {"format": 1, "gate": self.format1.gate, "cars": self.format1.car_range._asdict()}
        contents: dict[str, Any] = {"argate": json.dumps(metadata), **self.arrays}
        if self.training_record is not None:
            contents["training_record"] = self.training_record
        np.savez_compressed(file, **contents)


def is_argate_weights_file(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return "argate.npy" in archive.namelist()
    except (BadZipFile, OSError):
        return False


def read_weights(path: Path) -> ArgateWeights:
    """Read the weights file at `path`. Raise BadInput if it is unreadable, corrupt or of a newer format."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                raise BadInput(
                    f"argate's weights must be at most {_MAX_UNCOMPRESSED_BYTES:,} bytes uncompressed", path
                )
        with np.load(path, allow_pickle=False) as npz_file:
            metadata = json.loads(npz_file["argate"].item())
            if metadata["format"] > FORMAT_VERSION:
                message = f"these weights have format {metadata['format']}, and this sonarbench reads up to"
                raise BadInput(f"{message} {FORMAT_VERSION}; upgrade it", path)
            format1 = (
                Format1Description(metadata["gate"], TrainingCarRange.from_dict(metadata["cars"]))
                if metadata["format"] == 1
                else None
            )
            shapes = get_weight_shapes(format1.gate) if format1 else WEIGHT_SHAPES
            arrays = {name: npz_file[name] for name in shapes}
            weights = ArgateWeights(
                arrays, dict(metadata["training"]), npz_file.get("training_record"), format1
            )
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, AttributeError, MemoryError):
        message = "the file is corrupt, or isn't an argate weights file"
        raise BadInput(f"{message}; create one with `sim record` and `models train`", path) from None
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", path) from None
    for name, shape in shapes.items():
        if (array := arrays[name]).shape != shape or array.dtype != np.int16:
            raise BadInput(f"{name} must be {shape} of int16, and is {array.shape} of {array.dtype}", path)
    return weights
