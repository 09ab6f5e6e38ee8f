"""`--trace`: a CSV row for each tick."""

import csv
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import StringIO
from math import inf
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from hal import Car, Tick
from hal.frame import SensorValue
from sim.episode import Episode
from sim.evaluation.result import Record, Result
from sonarbench_common.atomic_write import escape_csv_formula, write_atomically

_STATUS_CELLS = (",ok", ",missing")  # of a sensor other than a sonar


@contextmanager
def open_trace(path: Path, episode: Episode) -> Iterator["_TraceObserver"]:
    # Rows are buffered in an unnamed temporary file, so a crash or SIGKILL leaves no partial file.
    directory = None if path.exists() and not path.is_file() else path.resolve().parent
    file = TemporaryFile("w+", newline="", encoding="utf-8", dir=directory)  # noqa: SIM115
    try:
        yield _TraceObserver(path, file, episode.scenario.car.model)
    finally:
        with suppress(OSError):  # on a full disk, `close` repeats the error that is being raised
            file.close()


@lru_cache(maxsize=256)
def _format_cell(text: str) -> str:
    buffer = StringIO()
    csv.writer(buffer).writerow([escape_csv_formula(text), ""])
    return buffer.getvalue().removesuffix(",\r\n")


def _format_reading(reading: SensorValue) -> str:
    """Format a Boolean as 0 or 1, and a tuple with spaces between its items."""
    if isinstance(reading, tuple):
        return " ".join(_format_reading(item) or "nan" for item in reading)
    return "" if reading is None else str(int(reading) if isinstance(reading, bool) else reading)


class _TraceObserver:
    def __init__(self, path: Path, file: IO[str], car: Car) -> None:
        self._path, self._file = path, file
        self._ranges = [""] * len(car.sonar_names)
        self._has_compass, self._has_auxiliary_sensors = bool(car.compass), bool(car.auxiliary_sensors)
        self._time_format = f".{max(len(f'{car.tick_us:06d}'.rstrip('0')), 2)}f"  # resolves the tick
        self._columns = [
            *("time", "x", "y", "heading", *car.sensor_names, "state", "left_wheel", "right_wheel"),
            *("speed", "clearance", *(f"{name}.status" for name in car.sensor_names)),
        ]
        self._statuses = ["waiting"] * len(car.sonar_names)
        self._first_ticks: dict[str, int] = {}  # of each telemetry name, in column order

    def record_tick(self, record: Record) -> None:
        tick, (x, y, heading) = record.tick, record.pose
        frame, state, (left, right) = tick.frame, tick.state, tick.wheels
        distance, self._statuses[frame.fresh], _ = frame.sonars[frame.fresh]
        self._ranges[frame.fresh] = "" if distance is None else f"{distance:.4f}"
        sensor_cells, status_cells = ",".join(self._ranges), ",".join(self._statuses)
        if self._has_compass:
            sensor_cells += "," if frame.heading is None else f",{frame.heading}"
            status_cells += _STATUS_CELLS[frame.heading is None]
        if self._has_auxiliary_sensors:
            sensor_cells += "".join(f",{_format_reading(reading)}" for reading in frame.sensors.values())
            status_cells += "".join(_STATUS_CELLS[reading is None] for reading in frame.sensors.values())
        time = format(frame.time, self._time_format)
        pose_cells = f"{x:z.4f},{y:z.4f},{heading if heading < 359.995 else 0:.2f}"
        clearance = "" if record.clearance == inf else f"{record.clearance:.4f}"
        telemetry_cells = self._format_telemetry(tick) if tick.telemetry or self._first_ticks else ""
        try:
            self._file.write(
                f"{time},{pose_cells},{sensor_cells},{_format_cell(state)},{left},{right},"
                f"{record.speed:.4f},{clearance},{status_cells}{telemetry_cells}\n"
            )
        except OSError as error:  # a context manager would add 1 µs per tick
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def finish_run(self, result: Result) -> None:
        with (
            write_atomically(self._path) as temporary_path,
            temporary_path.open("w", newline="", encoding="utf-8") as file,
        ):
            file.write(
                ",".join([*self._columns, *(f"telemetry.{name}" for name in self._first_ticks)]) + "\n"
            )
            self._file.seek(0)
            for tick_number in range(max(self._first_ticks.values(), default=0)):
                row = self._file.readline()
                while row.count('"') % 2:  # a quoted state contains a line break
                    row += self._file.readline()
                missing_count = sum(first_tick > tick_number for first_tick in self._first_ticks.values())
                file.write(f"{row[:-1]}{',' * missing_count}\n")
            shutil.copyfileobj(self._file, file)

    def _format_telemetry(self, tick: Tick) -> str:
        """Return a cell for each name so far. `finish_run` pads the row for names that appear later."""
        telemetry = tick.telemetry or {}
        for name in telemetry:
            self._first_ticks.setdefault(name, tick.number)
        return "".join([f",{telemetry.get(name, '')}" for name in self._first_ticks])
