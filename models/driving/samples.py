"""Converts a drive to a training sequence: the comparisons that the controller makes, and the true faults."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hal import Frame, Wheels
from hal.frame import STATUSES
from models.control.argate.comparisons import INPUT_COUNT, PingComparator
from models.control.argate.fault_filter import TRANSITION_PERIOD
from models.control.argate.network import quantize_inputs
from models.control.fsm.estimator import StateEstimator
from models.driving.dataset import RecordedDrive


class DriveSequence(NamedTuple):
    """A period is one `TRANSITION_PERIOD`."""

    inputs: np.ndarray  # (comparisons, INPUT_COUNT) of int8
    indices: np.ndarray  # (comparisons, 3): the period, the pinged sonar and the reference's sonar
    is_faulty: np.ndarray  # (periods, sonars)
    has_response: np.ndarray  # (periods, sonars); the network gets no input from a ping without a response


def replay_frames(drive: RecordedDrive, estimator: StateEstimator) -> Iterator[Frame]:
    """Yield each frame of `drive`, with `estimator` updated as the controller's would be."""
    for frame, wheels in zip(drive.decode_frames(), drive.ticks["wheels"].tolist(), strict=True):
        estimator.update(frame)
        yield frame
        estimator.record_command(Wheels(*wheels))


def find_responses(drive: RecordedDrive) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each tick whose sonar responded, and that sonar's index."""
    (tick_indices,) = np.isin(drive.ticks["status"], [*map(STATUSES.index, ("ok", "no_echo"))]).nonzero()
    return tick_indices, np.take(drive.setup.car.ping_indices, tick_indices, mode="wrap")


def build_sequence(drive: RecordedDrive) -> DriveSequence:
    car = drive.setup.car
    periods = np.arange(len(drive.ticks)) * car.tick_us // round(TRANSITION_PERIOD * 1e6)
    estimator = StateEstimator(drive.setup)
    comparator, rows, indices = PingComparator(car, estimator.odometry), [], []
    for period, frame in zip(periods.tolist(), replay_frames(drive, estimator), strict=True):
        for sonar_index, reference_index, row in comparator.compare_ping(frame):
            rows.append(row)
            indices.append((period, sonar_index, reference_index))
    is_faulty, has_response = np.zeros((2, periods[-1] + 1, len(car.sonar_names)), bool)
    np.logical_or.at(is_faulty, periods, drive.ticks["faulty"][:, : len(car.sonar_names)])
    tick_indices, sonar_indices = find_responses(drive)
    has_response[periods[tick_indices], sonar_indices] = True
    inputs = quantize_inputs(rows).astype(np.int8).reshape(-1, INPUT_COUNT)
    return DriveSequence(inputs, np.array(indices, np.int32).reshape(-1, 3), is_faulty, has_response)
