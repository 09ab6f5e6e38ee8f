"""A log, encoded for the report's player."""

import json
import math
import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hal.frame import STATUSES
from hal.log import Image, Log
from sim.outputs.report.frame_sampler import FrameSampler
from sim.outputs.time_series import RunTimeSeries

_FIXED_POINT_SCALE = 1000  # Columns are stored as integer thousandths.
_MISSING_VALUE = -(2**30)
_MAX_LANES_PER_SENSOR = 8  # of a reading that is a tuple


class Playback(NamedTuple):
    """`metadata` and `columns` are deflated and base64-encoded. run.js decodes them when the run is shown."""

    tick_count: int
    metadata: str  # JSON
    columns: str  # concatenated, as delta-encoded 32-bit integers


def read_playback(log: Log) -> Playback:
    header, car = log.header, log.header.setup.car
    time_series = RunTimeSeries(car)
    samplers: dict[str, FrameSampler] = defaultdict(FrameSampler)
    for entry in log.iter_contents():
        if isinstance(entry, Image):
            samplers[entry.camera].add_image(entry)
        else:
            time_series.add_tick(entry.tick, entry.truth)
    columns = {
        name: values for name, values in time_series.get_columns().items() if np.isfinite(values).any()
    }
    if car.camera:
        columns |= time_series.get_profile_columns()
    value_lanes = []
    for name, values in _iter_value_columns(time_series):
        # These have any magnitude. A power of ten scales them to at most nine digits of fixed point.
        scale = 10.0 ** (math.ceil(math.log10(np.nanmax(np.abs(values), initial=1e-30))) - 6)
        columns[f"value_{name}"] = values / scale
        value_lanes.append({"name": name, "column": f"value_{name}", "scale": scale})
    metadata = {
        "tickCount": time_series.tick_count,
        "tickSeconds": car.tick,
        "pingOrder": car.ping_indices,
        "columns": list(columns),
        "valueLanes": value_lanes,
        "hasCompass": car.compass is not None,
        "fixedPointScale": _FIXED_POINT_SCALE,
        "missingValue": _MISSING_VALUE,
        "states": list(time_series.state_indices),
        "statuses": STATUSES,
        "isPoseEstimated": time_series.is_pose_estimated,
        "radius": car.radius,
        "size": car.size,
        "sonars": [
            {"name": name, "index": car.sonar_names.index(name), "at": mount.at, "bearing": mount.bearing}
            for name, mount in car.sonars.items()
        ],
        "profile": car.camera and {"bearings": car.camera.bearings, "maxDistance": car.camera.max_distance},
        "scene": {
            "obstacles": [],
            "map": [],
            "goal": None,
            "faults": [],
            "zones": {},
            **(header.scene or {}),
        },
        "obstacleWaits": log.obstacle_waits,
        "cameras": [{"name": name, "frames": sampler.encode_frames()} for name, sampler in samplers.items()],
    }
    encoded_columns = b"".join(map(_delta_encode_column, columns.values()))
    return Playback(
        time_series.tick_count,
        _compress_to_base64(json.dumps(metadata, allow_nan=False).encode()),
        _compress_to_base64(encoded_columns),
    )


def _iter_value_columns(time_series: RunTimeSeries) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the readings of each auxiliary sensor, even one that never responded, and then the telemetry."""
    readings = time_series.get_reading_columns()
    for sensor in time_series.car.auxiliary_sensors:
        columns = [column for column in readings.items() if column[0].partition("[")[0] == sensor.name]
        yield from columns[:_MAX_LANES_PER_SENSOR] or [(sensor.name, np.full(time_series.tick_count, np.nan))]
    for name, values in time_series.get_telemetry_columns().items():
        yield f"telemetry.{name}", values


def _delta_encode_column(values: np.ndarray) -> bytes:
    fixed_point = np.clip(
        np.rint(values.astype(float) * _FIXED_POINT_SCALE), _MISSING_VALUE + 1, -_MISSING_VALUE - 1
    )
    return (
        np.diff(np.where(np.isfinite(values), fixed_point, _MISSING_VALUE), prepend=0).astype("<i4").tobytes()
    )


def _compress_to_base64(data: bytes) -> str:
    return b64encode(zlib.compress(data, 3)).decode()
