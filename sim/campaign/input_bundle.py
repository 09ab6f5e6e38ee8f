"""A campaign's input files, packed for workers that share no file system with the client."""

import tempfile
from collections.abc import Iterable
from contextlib import chdir
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hal.errors import BadInput, BenchError
from sim.campaign.case_runner import ScenarioFunction, run_case_with_file_access
from sim.campaign.file_access import FileAccess, get_file_status, is_installed_package_file, normalize_path
from sim.campaign.inputs import FileContents, compute_simulator_fingerprint
from sim.evaluation.result import Result
from sim.scenario.scenario_data import (
    CLASS_REFERENCE_KINDS,
    FILE_REFERENCE_KEYS,
    FileReference,
    ScenarioData,
    find_file_references,
    get_value,
    rename_file_references,
)
from sonarbench_common.yaml import Document


class InputBundle:
    """Created on the client, and pickled. On a worker its files stay on disk until garbage collection.

    The worker keeps users' code and the files that it opens in a mirror of the client's directory tree, so
    that paths relative to that code or to the working directory stay valid.
    """

    def __init__(self, source: Document, files: dict[FileReference, FileContents]) -> None:
        self._source, self._files = source, files
        self._simulator_fingerprint = compute_simulator_fingerprint()
        self._working_directory = Path.cwd()
        self._code_directories = {
            reference: Path(normalize_path(Path(source.file).parent / reference.name)).parent
            for reference in files
            if reference.kind in (*CLASS_REFERENCE_KINDS, "car")  # a car's file can name sensors' code
        }
        self._mirrored_files = {
            normalize_path(directory / name): content
            for reference, directory in self._code_directories.items()
            for name, content in files[reference].items()
        }

    def add_local_files(self, paths: Iterable[str]) -> None:
        """Add the non-hidden files in `paths` under the working directory or a directory of users' code."""
        directories = [self._working_directory, *self._code_directories.values()]
        for path in filter(get_file_status, paths):
            relative_paths = (
                Path(path).relative_to(root) for root in directories if Path(path).is_relative_to(root)
            )
            if not is_installed_package_file(path) and not all(map(_is_hidden, relative_paths)):
                self._mirrored_files[path] = Path(path).read_bytes()

    def add_missing_files(self, access: FileAccess) -> bool:
        """Add the client's files that a run didn't find in the mirror, and return whether there were any.

        Raises BenchError if the run opened an absolute path whose file is missing or different on the worker.
        """
        has_missing_files = False
        for path, worker_status in access.read_statuses.items():
            if not (client_status := get_file_status(path)):
                continue
            if path in access.mirrored_paths:
                if not worker_status:
                    has_missing_files |= path not in self._mirrored_files
                    self._mirrored_files[path] = Path(path).read_bytes()
            elif (
                not is_installed_package_file(path)
                and not _is_hidden(Path(path))
                and (not worker_status or worker_status.size != client_status.size)
            ):
                raise BenchError(
                    f"the controller opens {path}, which is missing or different on a worker; copy it there, "
                    "or open it by a path relative to the controller's file"
                )
        return has_missing_files

    def run_case(self, function: ScenarioFunction[Any], data: ScenarioData) -> tuple[Any, FileAccess]:
        """Run a case on the extracted files. The result and errors contain the client's paths."""
        if self._simulator_fingerprint != compute_simulator_fingerprint():
            raise BenchError(
                "a worker has a different sonarbench version; install the client's version and restart it"
            )
        worker_data = rename_file_references(data, lambda reference: str(self._extracted_paths[reference]))
        try:
            with chdir(self._get_mirror_path(self._working_directory)):
                value, access = run_case_with_file_access(function, worker_data, self._source)
        except BadInput as error:
            raise BadInput(self._restore_client_paths(error.message, data), error.file, error.line) from None
        if isinstance(value, Result):
            value = replace(value, traceback=self._restore_client_paths(value.traceback, data))
            if ":" in value.controller:
                value = replace(value, controller=get_value(data, FILE_REFERENCE_KEYS["controller"]))
        return value, self._translate_access(access)

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="sonarbench-")

    @cached_property
    def _root(self) -> Path:
        return Path(self._temporary_directory.name).resolve()

    def _get_mirror_path(self, client_path: Path | str) -> Path:
        return Path(f"{self._root}/mirror{client_path}")

    @cached_property
    def _extracted_paths(self) -> dict[FileReference, Path]:
        """The path of each file that a scenario names. The first access extracts all files."""
        contents = {self._get_mirror_path(path): content for path, content in self._mirrored_files.items()}
        paths: dict[FileReference, Path] = {}
        for index, (reference, files) in enumerate(self._files.items()):
            client_directory = self._code_directories.get(reference)
            directory = (
                self._get_mirror_path(client_directory) if client_directory else self._root / str(index)
            )
            contents |= {directory / name: content for name, content in files.items()}
            paths[reference] = directory / next(iter(files))
        self._get_mirror_path(self._working_directory).mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return paths

    def _translate_access(self, access: FileAccess) -> FileAccess:
        """Return `access` with the client's paths, and without the files that the scenario names."""
        mirror_prefix = str(self._get_mirror_path(""))
        mirrored_statuses = {
            path.removeprefix(mirror_prefix): status
            for path, status in access.read_statuses.items()
            if path.startswith(mirror_prefix)
        }
        external_statuses = {
            path: status
            for path, status in access.read_statuses.items()
            if not path.startswith(f"{self._root}/")
        }
        written_paths = {path.removeprefix(mirror_prefix) for path in access.written_paths}
        return FileAccess(external_statuses | mirrored_statuses, written_paths, frozenset(mirrored_statuses))

    def _restore_client_paths(self, text: str, data: ScenarioData) -> str:
        for reference in find_file_references(data).values():
            client_path = Path(self._source.file).parent / reference.name
            text = text.replace(str(self._extracted_paths[reference]), str(client_path))
        return text.replace(str(self._get_mirror_path("")), "")


def _is_hidden(path: Path) -> bool:
    """Libraries store their caches and settings in hidden directories, which differ between machines."""
    return any(part.startswith(".") for part in path.parts)
