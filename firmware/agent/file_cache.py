"""A cache of uploaded files, keyed by content hash, so that each file is transferred once."""

import shutil
import tempfile
from base64 import b64decode
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from firmware.agent.code_hashes import compute_short_hash
from hal.errors import BenchError

MAX_BYTES = 64_000_000  # for one run's files; the board has 512 MB


class FileCache:
    def __init__(self, can_read_disk: bool) -> None:
        self._can_read_disk = can_read_disk
        self._contents: dict[str, bytes] = {}
        self._upload_buffer = bytearray()

    def find_missing_files(self, files: Mapping[str, str]) -> list[str]:
        """Return the names in `files` (a map of name to hash) that the host must upload."""
        if sum(map(len, self._contents.values())) > MAX_BYTES:
            self._contents.clear()
        self._upload_buffer.clear()
        if self._has_files_on_disk(files):
            return []
        return [name for name, digest in files.items() if digest not in self._contents]

    def append_chunk(self, chunk: str, is_last: bool) -> None:
        self._upload_buffer += b64decode(chunk)
        if len(self._upload_buffer) > MAX_BYTES:
            self._upload_buffer.clear()
            raise BenchError(f"an uploaded file exceeds the limit of {MAX_BYTES:,} bytes")
        if is_last:
            content = bytes(self._upload_buffer)
            self._contents[compute_short_hash(content)] = content
            self._upload_buffer.clear()

    def get_content(self, digest: str) -> bytes:
        if digest not in self._contents:
            raise BenchError(f"no file with hash {digest} has been uploaded to the board")
        return self._contents[digest]

    def extract_files(self, files: Mapping[str, str]) -> Path:
        """Return a directory that contains `files` at their host paths.

        If the agent runs on the host, this is `/`, so a controller can also read its sibling files.
        """
        if self._has_files_on_disk(files):
            return Path("/")
        root = Path(self._temporary_directory.name) / "host"
        shutil.rmtree(root, ignore_errors=True)
        for name, digest in files.items():
            path = join_under_root(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get_content(digest))
        return root

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="sonarbench-")

    def _has_files_on_disk(self, files: Mapping[str, str]) -> bool:
        try:
            return self._can_read_disk and all(
                Path(name).is_absolute() and compute_short_hash(Path(name).read_bytes()) == digest
                for name, digest in files.items()
            )
        except OSError:
            return False


def join_under_root(root: Path, name: str) -> Path:
    """Return the local path of the host file `name`, where `root` is the result of `extract_files`."""
    path = Path(name)
    if ".." in path.parts:
        raise BenchError(f"the path {name} must not contain '..'")
    return root / path.relative_to(path.anchor)
