"""The interface of an auxiliary sensor, which is any sensor other than the sonars and the compass."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from hal.frame import SensorValue

SignalDecoder = Callable[[bytes], SensorValue]
Quantity = Literal["counter", "measurement", "switch", "profile"]


class Sensor(NamedTuple):
    """One auxiliary sensor of a car.

    Attributes:
        name: Its name in frames, faults, logs and `trust`.
        kind: Its key in `hal.sensors.SENSOR_KINDS`.
        config: Its section of the car's file.
    """

    name: str
    kind: str
    config: Any


class SensorKind(NamedTuple):
    """The part of a kind of sensor that the simulator and the board share.

    Attributes:
        config_type: The dataclass of its section in a car's file. Each `str` field is a pin name.
        sensor_names: The sensors that such a section adds to the car.
        signal_size: The number of bytes in a signal, or None if it varies.
        create_decoder: Returns a sensor's decoder for one run. A silent sensor's decoder isn't called.
        quantity: What a reading is, which determines the applicable fault kinds.
        unit: The unit of a reading, for labels.
        reading_size: The number of values in a built-in sensor's reading.
    """

    config_type: type
    sensor_names: tuple[str, ...]
    signal_size: int | None
    create_decoder: Callable[[Sensor], SignalDecoder]
    quantity: Quantity
    unit: str
    reading_size: int = 1
