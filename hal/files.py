"""File operations that the log and every other output share."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def set_error_filename(path: Path) -> Iterator[None]:
    """Set `path` as the file name of an OSError that has none, as those of `write` and `fsync` don't."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def sync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`, whose permissions it takes. Atomic across a power loss."""
    sync_path(source)
    with suppress(FileNotFoundError, PermissionError):  # FAT file systems refuse chmod
        shutil.copymode(destination, source)
    source.replace(destination)
    sync_path(destination.parent)
