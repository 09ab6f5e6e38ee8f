"""Weights as safetensors files that include their configuration. Loading one never executes code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from safetensors import SafetensorError, safe_open

from hal.errors import BadInput
from sonarbench_common.atomic_write import write_atomically

if TYPE_CHECKING:
    from torch import Tensor, nn

FORMAT_VERSION = 1
_METADATA_KEY = "sonarbench"  # one key, because safetensors writes several in a random order
DIVERGENCE_HINT = "training diverged, so try a lower --learning-rate"


class WeightsHeader(NamedTuple):
    family: str  # "fusion" or "segmentation"
    config: dict[str, Any]


def save_weights(path: Path, tensors: Mapping[str, "Tensor"], family: str, config: Mapping[str, Any]) -> None:
    """Atomically write `tensors` and the JSON-serializable `config` to `path`.

    Raises BadInput, and writes nothing, if a tensor holds NaN or infinity.
    """
    from safetensors.torch import save

    require_finite(tensors)
    header = json.dumps({"version": FORMAT_VERSION, "family": family, "config": config})
    cpu_tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(cpu_tensors, {_METADATA_KEY: header}))


def read_header(path: Path) -> WeightsHeader:
    """Return the family and configuration stored in `path`, without importing torch."""
    if not path.is_file():
        raise BadInput(f"{path}: no such file")
    try:
        with safe_open(path, "numpy") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA_KEY])
        if metadata["version"] > FORMAT_VERSION:
            raise BadInput(
                f"{path}: these weights have format version {metadata['version']}, "
                f"and this sonarbench reads up to {FORMAT_VERSION}; upgrade it"
            )
        return WeightsHeader(metadata["family"], metadata["config"])
    except (SafetensorError, OSError) as error:
        raise BadInput(f"{path}: not a readable safetensors file ({error})") from error
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{path}: this safetensors file was not written by sonarbench") from error


def load_weights(path: Path, family: str) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Return the tensors, on the CPU, and the configuration. Raises BadInput for another `family`."""
    from safetensors.torch import load_file

    header = read_header(path)
    if header.family != family:
        raise BadInput(f"{path}: these are {header.family} weights, and {family} weights are needed here")
    tensors = load_file(path)
    require_finite(tensors, path)
    return tensors, header.config


def require_finite(tensors: Mapping[str, "Tensor"], source_path: Path | None = None) -> None:
    """Raise BadInput, naming `source_path` if given, if one of `tensors` holds NaN or infinity."""
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise BadInput(f"the tensor '{name}' holds NaN or infinity: {DIVERGENCE_HINT}", source_path)


def load_state_dict_checked(network: "nn.Module", tensors: Mapping[str, "Tensor"], source_path: Path) -> None:
    """Call `network.load_state_dict(tensors)`, and raise BadInput on a mismatch."""
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise BadInput(f"{source_path}: these weights do not fit the network: {error}") from error
