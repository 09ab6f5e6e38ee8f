"""The files that a campaign's runs have opened, with their fingerprints."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from hal.errors import BadInput
from sim.campaign.file_access import FileAccess, FileStatus, get_file_status, normalize_path

ABSENT_FINGERPRINT = "absent"  # the fingerprint of a file that a run tried to open, but that doesn't exist
FILE_CHANGED_MESSAGE = "this file changed while runs were in progress"


class OpenedFiles:
    """Tracks neither `named_paths`, which the scenario names, nor any file that a run writes."""

    def __init__(self, named_paths: Iterable[Path]) -> None:
        self.fingerprints: dict[str, str] = {}  # by absolute path, taken when the file was first opened
        self.revision = 0  # incremented when `fingerprints` changes
        self._statuses: dict[str, FileStatus | None] = {}
        self._untracked_paths = set(map(normalize_path, named_paths))

    def add_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self.fingerprints and path not in self._untracked_paths:
                self._statuses[path] = get_file_status(path)
                self.fingerprints[path] = compute_file_fingerprint(path)
                self.revision += 1

    def record_access(self, access: FileAccess, is_local: bool) -> None:
        """Add one run's files. Raises BadInput if a local run read a file that has changed since."""
        self._untracked_paths |= access.written_paths
        for path in access.written_paths & self.fingerprints.keys():
            del self.fingerprints[path], self._statuses[path]
            self.revision += 1
        new_paths = sorted(access.read_statuses.keys() - self.fingerprints.keys() - self._untracked_paths)
        self.add_paths(new_paths)
        for path in new_paths:
            if is_local and access.read_statuses[path] != self._statuses[path]:
                raise BadInput(FILE_CHANGED_MESSAGE, path)

    def check_unchanged(self) -> None:
        for path, status in self._statuses.items():
            if (current_status := get_file_status(path)) != status:
                if compute_file_fingerprint(path) != self.fingerprints[path]:
                    raise BadInput(FILE_CHANGED_MESSAGE, path)
                self._statuses[path] = current_status


def compute_file_fingerprint(path: Path | str) -> str:
    if get_file_status(path) is None:
        return ABSENT_FINGERPRINT
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except PermissionError:
        return "unreadable"
