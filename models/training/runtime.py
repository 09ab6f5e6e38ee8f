"""Device selection, seeding and numeric settings."""

import ctypes
import os
import platform
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hal.errors import BadInput


def select_device(name: str = "auto") -> torch.device:
    """Return the device `name`. `auto` selects a GPU if one is available, and otherwise the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    available = ["cpu"]
    if accelerator:
        indexed_names = [f"{accelerator.type}:{index}" for index in range(torch.accelerator.device_count())]
        available += [accelerator.type, *indexed_names]
    if name not in available:
        raise BadInput(f"there is no device {name!r} here; choose from auto, {', '.join(available)}")
    return torch.device(name)


def derive_seed(seed: int, *labels: object) -> int:
    """Return an independent seed for `labels`, as in `derive_seed(seed, "epoch", 3)`."""
    return zlib.crc32(repr((seed, *labels)).encode())


def seed_torch(seed: int, *labels: object) -> None:
    """Seed torch's global generators. Calling this before each epoch makes a resumed run reproducible."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # required for deterministic cuBLAS
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(derive_seed(seed, *labels))


def use_mixed_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Return a bfloat16 autocast context, enabled only with hardware support: emulation is slower."""
    if device.type == "cuda":
        has_native_support = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_native_support = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_native_support)


@contextmanager
def use_onednn_matmul() -> Iterator[None]:
    """Multiply float32 matrices with oneDNN, which on AMD processors is twice as fast as the default, MKL.

    Torch selects oneDNN only if `fp32_precision` permits bfloat16. oneDNN actually rounds only with AMX, so
    the setting is unchanged on those processors.
    """
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    capabilities = torch.cpu.get_capabilities()
    previous_precision = settings.fp32_precision
    if capabilities.get("avx512_bf16") and not capabilities.get("amx_bf16"):
        settings.fp32_precision = "bf16"
    try:
        yield
    finally:
        settings.fp32_precision = previous_precision


def raise_malloc_thresholds() -> None:
    """Make glibc reuse large blocks, so that gradients aren't unmapped and faulted in again in each step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # malloc.h
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**28)
