"""A user-defined sensor. The signal is its reading as JSON.

The user's decoder runs beside the model or the driver, so the link, logs and replays need none of its code.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from hal.frame import SensorValue
from hal.sensors.kind import SensorKind

MAX_READING_LENGTH = 32


@dataclass(frozen=True)
class UserSensorConfig:
    """A user-defined sensor's class and parameters.

    Attributes:
        use: `file.py:Class`, relative to the file that describes the car.
        params: The keyword arguments of the class.
    """

    use: str
    params: Mapping[str, Any] = field(default_factory=dict)

    def get_source_path(self, directory: Path) -> Path:
        return directory / self.use.rpartition(":")[0].strip()


def normalize_reading(value: Any) -> SensorValue:
    """Return `value` as builtin types. Raise ValueError if it isn't a valid reading."""
    if hasattr(value, "tolist"):  # a NumPy scalar or array
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return _normalize_scalar(value)
    if not 1 <= len(value) <= MAX_READING_LENGTH:
        raise ValueError(f"a reading has 1 to {MAX_READING_LENGTH} numbers, not {len(value):,}")
    return tuple([_normalize_scalar(item.tolist() if hasattr(item, "tolist") else item) for item in value])


def _normalize_scalar(value: Any) -> float | None:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral) and abs(int(value)) < 1 << 64:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and isfinite(value):
        return float(value)
    raise ValueError(f"a reading is None, a Boolean, a finite number or a list of those, not {value!r:.60}")


def encode_user_signal(reading: SensorValue) -> bytes:
    return json.dumps(reading, separators=(",", ":")).encode()


def decode_user_signal(signal: bytes) -> SensorValue:
    return normalize_reading(json.loads(signal))


KIND = SensorKind(UserSensorConfig, (), None, lambda sensor: decode_user_signal, "measurement", "")
