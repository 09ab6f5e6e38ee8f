"""Pretrained weights for the experts' encoders."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from hal.errors import BadInput
from models.segmentation.networks.expert import Encoder
from models.training.weights import load_state_dict_checked


def get_encoder_path(source: str) -> Path:
    """Return the local file that `--encoder` names, which need not exist."""
    path = Path(source)
    return path / "model.safetensors" if path.is_dir() else path


def load_encoder_weights(source: str) -> dict[str, torch.Tensor] | None:
    """Load ResNet-18 weights from a file, a directory or a Hugging Face repository; None for `none`."""
    if source.lower() == "none":
        return None
    path = get_encoder_path(source)
    if not path.exists() and path.suffix not in (".safetensors", ".pth", ".pt", ".bin"):
        path = _download_encoder(source)
    try:
        tensors = (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
        tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("fc.")}
    except OSError as error:
        raise BadInput(f"can't be read: {error}", path) from None
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, AttributeError):
        raise BadInput("expected a safetensors file, or a torch file that holds only tensors", path) from None
    try:
        load_state_dict_checked(Encoder(), tensors, path)
    except BadInput:
        raise BadInput(
            "these aren't a ResNet-18's weights, as timm and torchvision name them", source
        ) from None
    return tensors


def _download_encoder(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors share no base class
        raise BadInput(
            f"the encoder '{repository}' is not a file, and could not be downloaded from Hugging Face "
            f"({str(error).splitlines()[0]}); set --encoder to a file or to none"
        ) from error
