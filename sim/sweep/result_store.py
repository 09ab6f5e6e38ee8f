"""A sweep's output directory. Rows are appended in order, so a killed sweep leaves a resumable prefix."""

import fcntl
import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hal.errors import BadInput
from hal.files import set_error_filename, sync_path
from sim.campaign.file_access import is_installed_package_file
from sim.campaign.inputs import SIMULATOR_VERSION_KEY, compute_fingerprint
from sim.campaign.opened_files import compute_file_fingerprint
from sim.campaign.plan import CampaignPlan
from sim.scenario.scenario_data import ScenarioData, remove_key
from sim.sweep.rows import ResultRow
from sonarbench_common.atomic_write import check_outputs, write_file

FORMAT_VERSION = 2  # also the format of its scenario, unless that states one
_NO_VARIATION = {"preset": "none"}


class ResultStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.results_path = directory / "results.jsonl"
        self.csv_path = directory / "results.csv"
        self.report_path = directory / "report.html"
        self._manifest_path = directory / "sweep.json"
        self._lock_path = directory / ".lock"
        self.file_paths = [
            self._manifest_path,
            self.results_path,
            self.csv_path,
            self.report_path,
            self._lock_path,
        ]

    def check_files(self, input_paths: Iterable[Path]) -> None:
        """Raise BadInput if one of the sweep's files is an input, or can't be written."""
        if self.directory.is_file():
            raise BadInput("--out must be a directory, but this is a file", self.directory)
        check_outputs(self.file_paths, input_paths)

    def read_manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self._manifest_path.read_bytes())
            if manifest["format"] > FORMAT_VERSION:
                raise BadInput("a newer version of sonarbench wrote this sweep", self._manifest_path)
            required = {key: manifest[key] for key in ("format", "scenario", "identity", "data")}
            if manifest["format"] == 1:
                required["data"] = {"format": 1, "variation": _NO_VARIATION, **required["data"]}
            return {**required, "opened_files": dict(manifest.get("opened_files", {}))}
        except OSError as error:
            raise BadInput(f"not a sweep directory: sweep.json: {error.strerror}", self.directory) from None
        except (ValueError, KeyError, TypeError):
            raise BadInput("this file is corrupt, or is not a sweep manifest", self._manifest_path) from None

    def read_rows(self) -> Generator[ResultRow, None, None]:
        """Yield the row of each finished run. A truncated last line is ignored."""
        return (row for row, _ in self._parse_result_lines())

    def get_opened_files(self, scenario_directory: Path) -> dict[str, str]:
        """Return the stored fingerprint of each file that the runs opened, by absolute path."""
        root = scenario_directory.resolve()
        stored = self.read_manifest()["opened_files"]
        return {os.path.normpath(root / name): value for name, value in stored.items()}

    def find_changed_files(self, scenario_directory: Path) -> list[str]:
        """Return the files that the runs opened and that have changed since."""
        stored = self.get_opened_files(scenario_directory)
        return [os.path.relpath(path) for path in stored if compute_file_fingerprint(path) != stored[path]]

    def is_finished_by_other_version(self, plan: CampaignPlan) -> bool:
        """Return whether another simulator version stored all runs of `plan`.

        Controller fingerprints are ignored: versions differ in which modules they hash, and in what order.
        """
        differences = self.find_differences(plan) if self._manifest_path.exists() else []
        other_differences = [key for key in differences if not key.startswith("controller ")]
        return other_differences == [SIMULATOR_VERSION_KEY] and sum(1 for _ in self.read_rows()) == len(plan)

    def write_manifest(self, plan: CampaignPlan) -> None:
        root = plan.scenario.directory.resolve()

        def get_stored_name(path: str) -> str:
            """Return a project file's path relative to the scenario, so that the project is relocatable."""
            is_in_project = Path(path).is_relative_to(root) or Path(path).is_relative_to(Path.cwd())
            return (
                os.path.relpath(path, root) if is_in_project and not is_installed_package_file(path) else path
            )

        fingerprints = plan.inputs.opened_files.fingerprints
        manifest = {
            "format": FORMAT_VERSION,
            "scenario": os.path.relpath(root / Path(plan.scenario.name).name, self.directory.resolve()),
            "identity": _compute_identity(plan, plan.space.base_data),
            "data": plan.space.base_data,
            "opened_files": {get_stored_name(path): value for path, value in fingerprints.items()},
        }
        write_file(self._manifest_path, json.dumps(manifest, indent=1))

    @contextmanager
    def lock_for_append(self, plan: CampaignPlan) -> Iterator[tuple[int, Callable[[str], object]]]:
        """Lock the directory, and yield the stored row count and a function that appends a line.

        Raises BadInput if the directory is locked, or contains a different sweep or unrelated files.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        for path in (self._manifest_path, self.results_path, self.csv_path, self.report_path):
            if path.exists() and not self._manifest_path.exists():
                raise BadInput(
                    f"this directory contains {path.name} but no sweep.json; use another --out",
                    self.directory,
                )
        with self._lock_path.open("a") as lock_file:
            try:
                fcntl.lockf(
                    lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB
                )  # unlike flock, not inherited by workers
            except (BlockingIOError, PermissionError):
                raise BadInput("another sweep is writing to this directory", self.directory) from None
            row_count, byte_count = self._prepare_resume(plan)
            self.results_path.touch()
            os.truncate(self.results_path, byte_count)
            yield row_count, self._append_line
            with set_error_filename(self.results_path):
                sync_path(self.results_path)

    def remove_summaries(self) -> None:
        """Remove the table and the report, which would describe fewer runs if the sweep were interrupted."""
        self.csv_path.unlink(missing_ok=True)
        self.report_path.unlink(missing_ok=True)

    def _append_line(self, line: str) -> None:
        with (
            set_error_filename(self.results_path),
            self.results_path.open("a", encoding="utf-8") as results_file,
        ):
            results_file.write(f"{line}\n")

    def find_differences(self, plan: CampaignPlan) -> list[str]:
        """Return the name of each input whose stored fingerprint differs from that of `plan`."""
        manifest, data = self.read_manifest(), plan.space.base_data
        if manifest["format"] == 1 and data.get("variation") == _NO_VARIATION:
            data = remove_key(data, ("variation",))  # the upgraded scenario means what the stored one did
        stored, current = manifest["identity"], _compute_identity(plan, data)
        changed_keys = [key for key in stored | current if stored.get(key) != current.get(key)]
        return changed_keys + self.find_changed_files(plan.scenario.directory)

    def _prepare_resume(self, plan: CampaignPlan) -> tuple[int, int]:
        """Validate the stored runs and write the manifest. Return their count and size in bytes."""
        if self._manifest_path.exists():
            self.read_manifest()  # never overwrite a file that isn't a sweep manifest
        row_count = byte_count = 0
        for _, line_length in self._parse_result_lines():
            row_count, byte_count = row_count + 1, byte_count + line_length
        if row_count and (differences := self.find_differences(plan)):
            message = (
                f"this directory contains a different sweep (changed: {', '.join(differences):.500}); "
                "use another --out"
            )
            raise BadInput(message, self.directory)
        if row_count > len(plan):
            min_case_count = -(-row_count // len(plan.variants))
            raise BadInput(
                f"this sweep has more than {plan.case_count} cases; use --runs {min_case_count} or more",
                self.directory,
            )
        if row_count:
            plan.inputs.opened_files.add_paths(self.get_opened_files(plan.scenario.directory))
        self.write_manifest(plan)
        return row_count, byte_count

    def _parse_result_lines(self) -> Iterator[tuple[ResultRow, int]]:
        if not self.results_path.exists():
            return
        with self.results_path.open("rb") as lines:
            for run_index, line in enumerate(lines):
                if not line.endswith(b"\n"):
                    return
                try:
                    is_expected_run = (row := json.loads(line))["run"] == run_index
                except (ValueError, KeyError, TypeError):
                    is_expected_run = False
                if not is_expected_run:
                    message = (
                        f"expected run {run_index} on this line; delete it and all later lines to repeat them"
                    )
                    raise BadInput(message, self.results_path, run_index + 1)
                yield row, len(line)


def _compute_identity(plan: CampaignPlan, data: ScenarioData) -> dict[str, str]:
    """Return fingerprints of all that determines the results. The keys are stored and shown in errors."""
    parts = {
        "the scenario": data,
        "vary": list(plan.space.dimensions.items()),
        "the controllers": plan.variants,
        "the grid": plan.grid_options,
    }
    texts = {
        name: json.dumps(part, sort_keys=True, default=_serialize_dimension) for name, part in parts.items()
    }
    return {
        **{name: compute_fingerprint([text.encode()]) for name, text in texts.items()},
        **plan.inputs.compute_fingerprints(),
    }


def _serialize_dimension(dimension: Any) -> Any:
    return dimension.values if hasattr(dimension, "values") else dimension.model_dump()
