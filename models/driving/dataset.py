"""The drive data set: a directory with an index file, and one .npz file per run with one row per tick."""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from hal import Car, Frame, Setup
from hal.decode import Decoder
from hal.errors import BadInput
from hal.files import set_error_filename
from hal.frame import STATUSES
from hal.quantization import decode_readings
from models.training.fingerprints import encode_floats, hash_columns, hash_runs
from sonarbench_common.atomic_write import write_file

INDEX_FILENAME = "drives.json"
FORMAT_VERSION = 1
_HASHED_TICK_COUNT = 10


def build_tick_dtype(car: Car) -> np.dtype:
    """Return the type of one tick's row. NaN encodes None."""
    return np.dtype(
        [
            # Sensor readings and wheel commands:
            ("status", "u1"),  # of the pinged sonar, as an index in STATUSES
            ("width_us", "<u2"),
            ("heading", "<f8"),
            ("field", "<f8"),
            ("wheels", "<f8", 2),
            # Ground truth:
            ("echo", "<f4"),  # the pinged sonar's range without noise or faults
            ("pose", "<f4", 3),
            ("clearance", "<f4"),
            ("faulty", "?", (len(car.sensor_names),)),
        ]
    )


class RecordedDrive(NamedTuple):
    setup: Setup
    seed: int
    controller: str
    ticks: np.ndarray  # of `build_tick_dtype`
    readings: np.ndarray | None = None  # each tick's `encode_readings`, if the car has auxiliary sensors

    def decode_frames(self) -> Iterator[Frame]:
        """Yield the frames that the controller received."""
        decoder = Decoder(self.setup.car)
        rows = self.ticks[["status", "width_us", "heading", "field"]].tolist()
        for index, (status, width_us, *compass_values) in enumerate(rows):
            heading, field = (value if value == value else None for value in compass_values)
            readings = () if self.readings is None else decode_readings(self.readings[index])
            yield decoder.build_frame(STATUSES[status], width_us, heading, field, readings)

    def hash_tick_runs(self) -> np.ndarray:
        """Return a hash of the readings and poses in each run of `_HASHED_TICK_COUNT` consecutive ticks."""
        fields = [self.ticks[name] for name in ("status", "width_us", "heading", "field")]
        hashes = hash_columns(map(encode_floats, [*fields, *self.ticks["pose"].T]))
        return hash_runs(hashes, min(len(hashes), _HASHED_TICK_COUNT))

    def write(self, path: Path) -> dict[str, Any]:
        """Write the ticks to `path`, and return the drive's entry for the index file."""
        arrays: dict[str, Any] = {} if self.readings is None else {"readings": self.readings}
        with set_error_filename(path):
            np.savez_compressed(path, ticks=self.ticks, **arrays)
        metadata = {"file": path.name, "seed": self.seed, "controller": self.controller}
        return {**metadata, **self.setup.to_dict()}


def write_index(directory: Path, entries: list[dict[str, Any]]) -> None:
    write_file(directory / INDEX_FILENAME, json.dumps({"format": FORMAT_VERSION, "drives": entries}))


def find_index_files(directory: Path) -> list[Path]:
    """Return the index files in `directory` and in its immediate subdirectories."""
    return [*directory.glob(INDEX_FILENAME), *sorted(directory.glob(f"[!.]*/{INDEX_FILENAME}"))]


def find_data_files(directory: Path) -> Iterator[Path]:
    """Yield each index file under `directory`, and the drive files that it lists."""
    for index_path in find_index_files(directory):
        yield index_path
        with suppress(OSError, LookupError, TypeError, ValueError):  # `read_drives` reports these
            yield from [
                index_path.with_name(entry["file"]) for entry in json.loads(index_path.read_bytes())["drives"]
            ]


def read_drives(directory: Path) -> Iterator[RecordedDrive]:
    """Yield each drive under `directory` that lasts at least one sweep. Raise BadInput for invalid data."""
    if not (index_paths := find_index_files(directory)):
        raise BadInput(f"{INDEX_FILENAME} not found; specify a directory written by `sim record`", directory)
    for index_path in index_paths:
        current_path = index_path
        try:
            index_data = json.loads(index_path.read_bytes())
            if index_data["format"] > FORMAT_VERSION:
                message = f"the index has format {index_data['format']}, and this sonarbench reads up to"
                raise BadInput(f"{message} {FORMAT_VERSION}; upgrade it", index_path)
            for entry in index_data["drives"]:
                current_path = index_path
                setup = Setup.from_dict(entry)
                car = setup.car
                metadata = (entry["seed"], entry["controller"])
                current_path = index_path.with_name(entry["file"])
                with current_path.open("rb") as file:
                    arrays = np.load(file, allow_pickle=False)
                    ticks, readings = arrays["ticks"], arrays["readings"] if car.auxiliary_sensors else None
                if (
                    ticks.dtype != build_tick_dtype(car)
                    or ticks.ndim != 1
                    or (ticks["status"] >= len(STATUSES)).any()
                ):
                    raise ValueError
                if readings is not None and any(
                    len(decode_readings(row)) != len(car.auxiliary_sensors)
                    for row, _ in zip(readings, ticks, strict=True)
                ):
                    raise ValueError
                if len(ticks) >= len(car.ping_order):
                    yield RecordedDrive(setup, *metadata, ticks, readings)
        except (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError):
            raise BadInput("the file is corrupt, or wasn't written by `sim record`", current_path) from None
        except OSError as error:
            raise BadInput(f"can't be read: {error.strerror}", current_path) from None
