"""Searching a directory tree for input files."""

import stat
from collections import deque
from collections.abc import Collection
from pathlib import Path


def find_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted paths below `directory` whose suffix, in lower case, is in `suffixes`.

    Symbolic links are followed, and each directory is searched once. Names that start with a dot are skipped.
    A dangling link or an unreadable directory may hide such files, so it is returned too: the caller reports
    it when it fails to open it.
    """
    paths, visited = [], set()
    pending = deque([directory])
    while pending:
        path = pending.pop()
        try:
            status = path.stat()
            if not stat.S_ISDIR(status.st_mode):
                if path.suffix.lower() in suffixes:
                    paths.append(path)
            elif (status.st_dev, status.st_ino) not in visited:
                visited.add((status.st_dev, status.st_ino))
                for child in sorted(path.iterdir()):
                    if not child.name.startswith("."):
                        # Links come last, so that a directory is listed under its real name if it has one.
                        (pending.appendleft if child.is_symlink() else pending.append)(child)
        except OSError:
            paths.append(path)
    return sorted(paths)
