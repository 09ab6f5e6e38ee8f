"""The MPU-6050's gyro. The signal is its registers GYRO_ZOUT_H and GYRO_ZOUT_L."""

import struct
from dataclasses import dataclass, field
from functools import partial

from hal.dataclass_validation import make_range_metadata
from hal.sensors.kind import SensorKind

GYRO_REGISTERS = struct.Struct(">h")
# Counts per °/s for each full-scale range, in the order of FS_SEL (product specification, section 6.1).
SENSITIVITIES = {250: 131.0, 500: 65.5, 1000: 32.8, 2000: 16.4}


@dataclass(frozen=True)
class GyroConfig:
    """The gyro's range, orientation and calibration.

    Attributes:
        range: The full scale, in degrees per second.
        upside_down: Whether the chip's Z axis points down.
        bias: The clockwise rate that the chip reports at rest, which is subtracted.
    """

    range: int = field(default=500, metadata={"choices": tuple(SENSITIVITIES)})
    upside_down: bool = False
    bias: float = field(default=0.0, metadata=make_range_metadata(-40, 40))

    @property
    def counts_per_degree(self) -> float:
        """The counts for 1°/s clockwise. The chip counts counter-clockwise about its Z axis."""
        return SENSITIVITIES[self.range] * (1 if self.upside_down else -1)


def decode_turn_rate(config: GyroConfig, signal: bytes) -> float:
    """Return degrees per second clockwise, to 0.001."""
    (counts,) = GYRO_REGISTERS.unpack(signal)
    return round((counts / config.counts_per_degree - config.bias) * 1000) / 1000


KIND = SensorKind(
    GyroConfig,
    ("gyro",),
    GYRO_REGISTERS.size,
    lambda sensor: partial(decode_turn_rate, sensor.config),
    "measurement",
    "°/s",
)
