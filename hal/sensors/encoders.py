"""Quadrature encoders. The signal is the eQEP unit's 32-bit position counter, which starts at 0 and wraps."""

import struct
from dataclasses import dataclass, field

from hal.dataclass_validation import make_range_metadata
from hal.sensors.kind import Sensor, SensorKind

ENCODER_COUNTER = struct.Struct("<I")
COUNTER_MODULUS = 1 << 32
ENCODER_NAMES = ("left_encoder", "right_encoder")


@dataclass(frozen=True)
class EncoderConfig:
    """The encoders of both wheels.

    Attributes:
        counts_per_revolution: Per revolution of the wheel, counting every edge of both channels.
        left_reversed: Whether the left counter decreases when its wheel turns forward.
        right_reversed: The same for the right counter.
    """

    counts_per_revolution: int = field(default=40, metadata=make_range_metadata(1, 1_000_000))
    left_reversed: bool = False
    right_reversed: bool = False

    def get_sign(self, sensor_name: str) -> int:
        """Return the change of that encoder's counter for one count forward."""
        is_reversed = (self.left_reversed, self.right_reversed)[ENCODER_NAMES.index(sensor_name)]
        return -1 if is_reversed else 1


def subtract_counters(counter: int, reference: int) -> int:
    """Return the signed difference of two counter values, across a wrap."""
    return (counter - reference + COUNTER_MODULUS // 2) % COUNTER_MODULUS - COUNTER_MODULUS // 2


class EncoderDecoder:
    """Returns the counts forward since the start."""

    def __init__(self, sensor: Sensor) -> None:
        self._sign = sensor.config.get_sign(sensor.name)
        self._previous_counter = self._count = 0

    def __call__(self, signal: bytes) -> int:
        (counter,) = ENCODER_COUNTER.unpack(signal)
        self._count += self._sign * subtract_counters(counter, self._previous_counter)
        self._previous_counter = counter
        return self._count


KIND = SensorKind(EncoderConfig, ENCODER_NAMES, ENCODER_COUNTER.size, EncoderDecoder, "counter", "counts")
