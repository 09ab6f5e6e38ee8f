"""`sim record`: a sweep's runs as a data set of drives, which `models train` reads."""

from collections.abc import Iterator
from math import nan
from pathlib import Path

import numpy as np

from hal.frame import STATUSES
from hal.quantization import encode_readings
from models.driving.dataset import RecordedDrive, build_tick_dtype, write_index
from sim.campaign.case_executor import CaseExecutor
from sim.campaign.plan import CampaignPlan
from sim.datasets.dataset_collection import collect_runs, create_output_directory
from sim.episode import Episode
from sonarbench_common.progress import ProgressCallback


def record_drives(
    plan: CampaignPlan, output_directory: Path, executor: CaseExecutor, update_progress: ProgressCallback
) -> tuple[int, float]:
    """Write each valid run to `output_directory`. Return the valid run count and the total duration."""
    entries, duration = [], 0.0
    with create_output_directory(output_directory) as temporary_directory:
        for run_index, drive in collect_runs(_extract_drive, plan, executor, update_progress):
            entries.append(drive.write(temporary_directory / f"{run_index:06}.npz"))
            duration += len(drive.ticks) * drive.setup.car.tick
    write_index(output_directory, entries)
    return len(entries), duration


def _extract_drive(episode: Episode) -> RecordedDrive:
    scenario, car = episode.scenario, episode.scenario.car.model
    readings: list[bytes] = []
    ticks = np.fromiter(_generate_tick_rows(episode, readings), build_tick_dtype(car))
    readings_array = np.array(readings) if car.auxiliary_sensors else None
    return RecordedDrive(scenario.setup, scenario.seed, scenario.controller_spec.use, ticks, readings_array)


def _generate_tick_rows(episode: Episode, readings: list[bytes]) -> Iterator[tuple]:
    """Yield each tick's row, and append its auxiliary readings to `readings`."""
    car = episode.scenario.car.model
    targets = [fault.get_targets(car) for fault in episode.scenario.faults]
    active_faults, fault_flags = None, []
    for record in episode:
        if record.faults != active_faults:
            active_faults = record.faults
            fault_flags = [
                any(sensor in targets[index] for index in active_faults) for sensor in car.sensor_names
            ]
        _, sonars, heading, field, fresh, sensors = record.tick.frame
        readings.append(encode_readings(sensors))
        heading, field, echo = (nan if value is None else value for value in (heading, field, record.echo))
        sensor_values = STATUSES.index(sonars[fresh].status), record.signals.ping.width_us, heading, field
        yield *sensor_values, record.tick.wheels, echo, record.pose, record.clearance, fault_flags
