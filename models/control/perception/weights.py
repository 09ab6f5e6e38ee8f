"""Reads and writes the perception's weights as .npz files. Loading never runs code."""

import json
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from hal.errors import BadInput
from models.control.perception.network import get_array_shapes

DEFAULT_WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
FORMAT_VERSION = 1
METADATA_KEY = "perception"
_MAX_UNCOMPRESSED_BYTES = 5_000_000


class PerceptionWeights(NamedTuple):
    arrays: dict[str, dict[str, np.ndarray]]  # 16-bit integers, by modality and name
    training_metadata: dict[str, Any]
    training_record: np.ndarray  # the CRC-32 of each training frame

    def write(self, file: BinaryIO) -> None:
        metadata = {
            "format": FORMAT_VERSION,
            "modalities": [*self.arrays],
            "training": self.training_metadata,
        }
        contents: dict[str, Any] = {
            METADATA_KEY: json.dumps(metadata),
            "training_record": self.training_record,
        }
        for modality, arrays in self.arrays.items():
            contents |= {f"{modality}.{name}": array for name, array in arrays.items()}
        np.savez_compressed(file, **contents)


def is_perception_weights_file(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return f"{METADATA_KEY}.npy" in archive.namelist()
    except (BadZipFile, OSError):
        return False


def read_perception_weights(path: Path = DEFAULT_WEIGHTS_PATH) -> PerceptionWeights:
    """Raise BadInput if the file at `path` is unreadable, corrupt or of a newer format."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                raise ValueError
        with np.load(path, allow_pickle=False) as file:
            metadata = json.loads(file[METADATA_KEY].item())
            if metadata["format"] > FORMAT_VERSION:
                message = f"these weights have format {metadata['format']}, which needs a newer sonarbench"
                raise BadInput(message, path)
            arrays = {modality: _read_expert_arrays(file, modality) for modality in metadata["modalities"]}
            return PerceptionWeights(arrays, dict(metadata["training"]), file["training_record"].ravel())
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, AttributeError, MemoryError):
        message = "the file is corrupt, or isn't perception weights from `models train --model perception`"
        raise BadInput(message, path) from None
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", path) from None


def _read_expert_arrays(file: Any, modality: str) -> dict[str, np.ndarray]:
    arrays = {}
    for name, shape in get_array_shapes(modality).items():
        arrays[name] = array = file[f"{modality}.{name}"]
        if array.shape != shape or array.dtype != np.int16:
            raise ValueError
    if arrays["summary_deviation"].min() < 1:
        raise ValueError
    return arrays
