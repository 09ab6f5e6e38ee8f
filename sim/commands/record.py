"""The `record` command, which writes a sweep's runs as a data set."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from hal.errors import BenchError
from sim.commands.campaign import read_scenario
from sim.commands.options import (
    DEFAULT_MAX_INVALID,
    ControllerOption,
    JobsOption,
    MaxInvalidOption,
    ScenarioArgument,
    SchedulerOption,
    SeedOption,
    SettingsOption,
)


def record(
    file: ScenarioArgument,
    out: Annotated[Path, Option(help="A new or empty directory for the data set")],
    runs: Annotated[int | None, Option(min=1, help="Number of cases to run  [default: 100]")] = None,
    controller: ControllerOption = None,
    max_invalid: MaxInvalidOption = DEFAULT_MAX_INVALID,
    seed: SeedOption = None,
    settings: SettingsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run a scenario many times over its `vary` key, and store the runs for `models train`.

    If the car has a camera, the data set contains its images and their labels.
    """
    from sim.campaign.case_executor import create_case_executor
    from sim.campaign.plan import CampaignPlan
    from sim.campaign.statistics import describe_excess_invalid
    from sim.datasets.drive_dataset import record_drives
    from sonarbench_common.progress import show_progress

    plan = CampaignPlan(read_scenario(file, seed, settings, controller), runs)
    with (
        create_case_executor(plan.inputs, jobs, scheduler) as executor,
        show_progress("record", len(plan)) as update_progress,
    ):
        if plan.scenario.car.camera:
            from sim.datasets.image_dataset import record_images

            valid_count, frame_counts = record_images(plan, out, executor, update_progress)
            description = f"{', '.join(f'{count:,} {split}' for split, count in frame_counts.items())} frames"
        else:
            valid_count, duration = record_drives(plan, out, executor, update_progress)
            description = f"{valid_count:,} drives, {duration:,.0f} s in all,"
    invalid_count = len(plan) - valid_count
    echo(
        f"Wrote {description} to {out}" + (f"; {invalid_count:,} runs were invalid" if invalid_count else "")
    )
    if message := describe_excess_invalid(invalid_count, len(plan), max_invalid):
        raise BenchError(f"the data set is incomplete: {message}")
