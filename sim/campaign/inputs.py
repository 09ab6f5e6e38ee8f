"""The files that a campaign's runs read, which identify a sweep and are sent to workers."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import hal
import models
import sim
import sonarbench_common
from hal.errors import BadInput, InvalidValueError
from sim.campaign.opened_files import FILE_CHANGED_MESSAGE, OpenedFiles
from sim.scenario.scenario_data import (
    CLASS_REFERENCE_KINDS,
    FileReference,
    ScenarioData,
    find_file_references,
)
from sonarbench_common.car_file import load_car
from sonarbench_common.local_imports import find_local_imports
from sonarbench_common.yaml import Document, to_yaml

SIMULATOR_PACKAGES = (hal, models, sim, sonarbench_common)  # `sim`, and all that it may import
SIMULATOR_VERSION_KEY = "sonarbench's version"

FileContents = dict[str, bytes]  # by relative path; the file that the scenario names is first


class CampaignInputs:
    """A snapshot of the input files at the campaign's start. Raises BadInput if one can't be read."""

    def __init__(self, source: Document, scenarios: Iterable[ScenarioData]) -> None:
        self.source, self.scenarios = source, list(scenarios)
        self.files: dict[FileReference, FileContents] = {}
        self._file_snapshots: dict[Path, tuple[int, bytes]] = {}
        keys = {
            reference: key for data in self.scenarios for key, reference in find_file_references(data).items()
        }
        for reference, key in keys.items():
            try:
                self.files[reference] = self._collect_files(
                    reference.kind, Path(source.file).parent / reference.name
                )
            except OSError as error:
                message = f"{error.filename} can't be read: {error.strerror}"
                raise source.locate_error(InvalidValueError(message, key)) from None
        self.opened_files = OpenedFiles(self.paths)  # filled in as runs finish

    @property
    def paths(self) -> list[Path]:
        return list(self._file_snapshots)

    def compute_fingerprints(self) -> dict[str, str]:
        """Return each input's fingerprint. The keys are stored in `sweep.json` and shown in errors."""
        fingerprints = {
            f"{kind} {name}": compute_fingerprint(contents.values())
            for (kind, name), contents in self.files.items()
        }
        return {**fingerprints, SIMULATOR_VERSION_KEY: compute_simulator_fingerprint()}

    def check_unchanged(self) -> None:
        """Raise BadInput if an input has changed: local runs read the files, and not the snapshot."""
        for path, (mtime_ns, content) in self._file_snapshots.items():
            if not path.exists() or (path.stat().st_mtime_ns != mtime_ns and path.read_bytes() != content):
                raise BadInput(FILE_CHANGED_MESSAGE, path)
        self.opened_files.check_unchanged()

    def _collect_files(self, kind: str, path: Path) -> FileContents:
        files = {path.name: self._read_file(path)}
        if kind == "map":
            from sim.world.maps.files import read_map_file

            settings, image_path = read_map_file(path)
            map_yaml = to_yaml({**settings.model_dump(mode="json"), "image": "image"})
            return {"map.yaml": map_yaml.encode(), "image": self._read_file(image_path)}
        if kind in CLASS_REFERENCE_KINDS:
            directory = path.resolve().parent
            for module in _find_imported_modules(path.resolve()):
                files[str(module.relative_to(directory))] = self._read_file(module)
        if kind == "car":
            for config in load_car(path).sensors.values():
                source_path = config.get_source_path(path.parent)
                for name, content in self._collect_files("sensor", source_path).items():
                    files[os.path.relpath(source_path.parent / name, path.parent)] = content
        return files

    def _read_file(self, path: Path) -> bytes:
        self._file_snapshots[path] = path.stat().st_mtime_ns, path.read_bytes()
        return self._file_snapshots[path][1]


@cache
def find_simulator_files() -> frozenset[str]:
    """Return the absolute path of every module and weights file that a run can use."""
    files = (file for package in SIMULATOR_PACKAGES for file in Path(package.__path__[0]).rglob("[!.]*"))
    return frozenset(str(file) for file in files if file.suffix in (".py", ".npz"))


@cache
def compute_simulator_fingerprint() -> str:
    return compute_fingerprint(Path(file).read_bytes() for file in sorted(find_simulator_files()))


def compute_fingerprint(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest()[:24]


def _find_imported_modules(source_path: Path) -> list[Path]:
    """Return the local imports. A package is included entirely, since submodules may load dynamically."""
    directory = source_path.parent
    modules = {path for path in find_local_imports(source_path) if path.is_relative_to(directory)}
    for top_level_name in {path.relative_to(directory).parts[0] for path in modules}:
        modules.update((directory / top_level_name).rglob("*.py"))
    return sorted(path for path in modules - {source_path} if str(path) not in find_simulator_files())
