"""Shared by all data set formats: extracting data from each run of a plan into a new directory."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hal import ControllerError, SensorError
from hal.errors import BadInput
from hal.files import set_error_filename
from models.control.loader import seed_generators
from sim.campaign.case_executor import CaseExecutor
from sim.campaign.case_runner import InvalidCase, Value
from sim.campaign.plan import CampaignPlan
from sim.episode import Episode
from sim.scenario import Scenario
from sonarbench_common.atomic_write import check_writable
from sonarbench_common.isolation import run_in_subprocess
from sonarbench_common.progress import ProgressCallback


@contextmanager
def create_output_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory; move its contents to `output_directory` if the block doesn't raise."""
    if output_directory.exists() and (
        not output_directory.is_dir() or any(path.name[0] != "." for path in output_directory.iterdir())
    ):
        raise BadInput(f"--out must be a new or empty directory, but {output_directory} is not")
    check_writable(output_directory / "recording")
    with tempfile.TemporaryDirectory(prefix=".recording", dir=output_directory) as temporary_directory:
        with set_error_filename(output_directory):
            yield Path(temporary_directory)
        for path in list(Path(temporary_directory).iterdir()):
            path.rename(output_directory / path.name)


def collect_runs(
    extract: Callable[[Episode], Value],
    plan: CampaignPlan,
    executor: CaseExecutor,
    update_progress: ProgressCallback,
) -> Iterator[tuple[int, Value]]:
    """Yield `(run_index, extract(episode))` for each valid run of `plan`. `extract` must be picklable."""
    has_valid_run, first_error = False, ""
    for run, extracted in executor.map(partial(extract_from_episode, extract=extract), plan):
        if isinstance(extracted, InvalidCase):
            first_error = first_error or extracted.message
        else:
            has_valid_run = True
            yield run.run_index, extracted
        update_progress(run.run_index + 1, "")
    if not has_valid_run:
        raise BadInput(f"every run was invalid. First error: {first_error}", plan.scenario.name)


def extract_from_episode(scenario: Scenario, extract: Callable[[Episode], Value]) -> Value:
    """Return `extract(episode)`. Raises BadInput if the controller fails; other checks are ignored."""

    def build_error(component: str, description: str) -> BadInput:
        return BadInput(f"with seed {scenario.seed}, the {component} {description}", scenario.name)

    def run_episode() -> Value:
        with Episode(scenario) as episode:
            extracted = extract(episode)
            if failures := [check for check in episode.result().failures if check.is_crash]:
                raise build_error(failures[0].name, failures[0].message)
        return extracted

    def run_seeded_episode() -> Value:
        seed_generators(scenario.seed)
        return run_episode()

    try:
        return run_in_subprocess(run_seeded_episode) if scenario.has_custom_code else run_episode()
    except ControllerError as error:
        raise build_error(
            "sensor" if isinstance(error, SensorError) else "controller", f"failed: {error}"
        ) from None
