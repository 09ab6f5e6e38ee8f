"""Converts drives to training examples: the features and the ground truth at the end of each sweep."""

from typing import NamedTuple

import numpy as np

from hal import SONARS, Wheels
from hal.errors import BadInput, InvalidValueError
from models.control.argate.format1.car_range import TrainingCarRange
from models.control.argate.format1.features import FeatureExtractor, compute_proximity, validate_network_car
from models.driving.dataset import RecordedDrive
from models.driving.selection import DriveSelection

_SWEEP_TICKS = len(SONARS)
# Over a shorter horizon, the best prediction would be to repeat the last command.
_COMMAND_HORIZON_TICKS = 2 * _SWEEP_TICKS


class DrivingExamples(NamedTuple):
    inputs: np.ndarray  # (examples, sensors, INPUT_COUNT) of int8
    target: np.ndarray  # (examples, OUTPUT_COUNT)
    is_faulty: np.ndarray  # (examples, sensors)
    car_range: TrainingCarRange


def build_examples(selection: DriveSelection) -> DrivingExamples:
    """Raise BadInput unless all drives have one sonar layout, and the timing that the features assume."""
    cars = [drive.setup.car for drive in selection.drives]
    for car in cars:
        try:
            validate_network_car(car)
        except InvalidValueError as error:
            raise BadInput(error.message, selection.directory) from None
        if mismatch := TrainingCarRange.from_cars([cars[0], car]).describe_mismatch(car):
            message = f"all drives must have the same sonar layout; the first uses {mismatch}"
            raise BadInput(message, selection.directory)
    drive_arrays = [(_build_inputs(drive), *_build_labels(drive)) for drive in selection.drives]
    inputs, target, is_faulty = map(np.concatenate, zip(*drive_arrays, strict=True))
    return DrivingExamples(inputs, target, is_faulty, TrainingCarRange.from_cars(cars))


def _build_inputs(drive: RecordedDrive) -> np.ndarray:
    """Return the network inputs that the controller would compute for each sweep of `drive`."""
    feature_extractor, inputs = FeatureExtractor(drive.setup), []
    for frame, wheels in zip(drive.decode_frames(), drive.ticks["wheels"].tolist(), strict=True):
        if feature_extractor.add_frame(frame):
            inputs.append(feature_extractor.build_inputs())
        feature_extractor.odometry.record_command(Wheels(*wheels))
    return np.array(inputs, np.int8)


def _build_labels(drive: RecordedDrive) -> tuple[np.ndarray, np.ndarray]:
    ticks = drive.ticks
    sweep_end_indices = np.arange(_SWEEP_TICKS - 1, len(ticks), _SWEEP_TICKS)
    echoes = np.nan_to_num(ticks["echo"][: sweep_end_indices[-1] + 1], nan=np.inf).tolist()
    proximities = np.reshape([compute_proximity(echo) for echo in echoes], (-1, _SWEEP_TICKS))
    horizon_indices = np.minimum(
        sweep_end_indices[:, None] + np.arange(_COMMAND_HORIZON_TICKS), len(ticks) - 1
    )
    target = np.hstack([proximities, ticks["wheels"][horizon_indices].mean(1)]).astype(np.float32)
    is_absent = [name not in drive.setup.car.sonars for name in SONARS]
    return target, ticks["faulty"][sweep_end_indices, : len(SONARS) + 1] | [*is_absent, False]
