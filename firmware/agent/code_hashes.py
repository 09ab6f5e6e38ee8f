"""Hashes of the board's code and weights, which the host compares with its own."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PACKAGES = ("hal", "sonarbench_common", "firmware", "models/control")


def compute_short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def list_board_files() -> list[Path]:
    """List the source and built-in weight files, relative to `ROOT`. ELF files are uploaded instead."""
    return [*(file for package in PACKAGES for file in _list_source_files(package)), *_list_weight_files()]


@cache
def get_code_hashes() -> dict[str, Any]:
    """Return the code and weight hashes, cached because a later install does not change the running code."""
    return {
        "code": {name: _hash_files(_list_source_files(name)) for name in PACKAGES},
        "weights": _hash_files(_list_weight_files()),
    }


def _list_source_files(package: str) -> list[Path]:
    return _list_files(package, "[!.]*.py")


def _list_weight_files() -> list[Path]:
    return [file for file in _list_files("models/control", "[!.]*.*") if not file.suffix.startswith(".py")]


def _list_files(package: str, pattern: str) -> list[Path]:
    paths = (ROOT / package).rglob(pattern)
    return sorted(file.relative_to(ROOT) for file in paths if "__pycache__" not in file.parts)


def _hash_files(files: list[Path]) -> str:
    return compute_short_hash(
        "".join(f"{file} {compute_short_hash((ROOT / file).read_bytes())}\n" for file in files).encode()
    )
