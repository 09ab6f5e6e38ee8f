"""Selects the drives of a data set that a network is trained or scored on."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal.errors import BadInput
from models.driving.dataset import RecordedDrive, read_drives
from models.training.fingerprints import is_member
from sonarbench_common.progress import print_status

_HASH_STRIDE_TICKS = 30  # ticks between the recorded hashes of a drive


class DriveSelection(NamedTuple):
    directory: Path
    drives: list[RecordedDrive]
    hashes: np.ndarray  # a sample of each drive's `hash_tick_runs`, for the weights' training record

    def count_drives(self) -> dict[str, int]:
        """Return the number of drives by each controller."""
        return dict(Counter(drive.controller for drive in self.drives))


def select_drives(directory: Path, trained_hashes: np.ndarray | None = None) -> DriveSelection:
    """Read the drives in `directory`, except those that contain one of the sorted `trained_hashes`."""
    drives, sampled_hashes, trained_count = [], [], 0
    for drive in read_drives(directory):
        hashes = drive.hash_tick_runs()
        if not drive.setup.car.sonars:
            raise BadInput("argate's network needs a sonar, and a drive's car has none", directory)
        if trained_hashes is not None and is_member(hashes, trained_hashes).any():
            trained_count += 1
        else:
            drives.append(drive)
            sampled_hashes.append(np.append(hashes[::_HASH_STRIDE_TICKS], hashes[-1]))
    if trained_count and not drives:
        message = f"there is no test score: the weights were trained on all {trained_count:,} drives"
        raise BadInput(f"{message}; record others with another --seed", directory)
    if trained_count:
        drive_count = trained_count + len(drives)
        print_status(f"{trained_count:,} of {drive_count:,} drives are training drives, and aren't scored")
    if not drives:
        raise BadInput("no drive is as long as one sonar sweep", directory)
    return DriveSelection(directory, drives, np.concatenate(sampled_hashes))
