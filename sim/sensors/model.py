"""The base classes of sensor models, and of the conversions through which faults change a signal."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from hal.sensors import Sensor
from sim.scenario import Scenario
from sim.world.physics import PhysicsWorld


class ChannelScale(NamedTuple):
    """A sensor's range, and the defaults of a fault's `sigma`, `offset` and `rate`."""

    low: float
    high: float
    sigma: float
    offset: float
    rate: float


class Channel(ABC):
    """Converts between a signal and its reading, so that each fault kind is written once."""

    scale: ChannelScale
    silent_signal: Any = None  # the signal of a sensor that doesn't respond
    initial_signal: Any = None  # the signal before the run starts, or None if there was none
    is_cumulative = False  # whether the reading is a sum over the run

    @abstractmethod
    def decode_signal(self, signal: Any) -> float | None: ...

    @abstractmethod
    def encode_reading(self, signal: Any, reading: float) -> Any:
        """Return a signal that decodes to `reading`, and is otherwise like `signal`."""

    def map_reading(self, signal: Any, function: Callable[[float], float]) -> Any:
        """Return the signal of `function(reading)`, or `signal` if it has no reading."""
        reading = self.decode_signal(signal)
        return signal if reading is None else self.encode_reading(signal, function(reading))


class SensorModel(Channel):
    """The model of one auxiliary sensor during one run."""

    def __init__(self, sensor: Sensor, scenario: Scenario, world: PhysicsWorld) -> None:
        self.sensor, self.scenario, self.world = sensor, scenario, world
        self.random = Random(f"{scenario.seed}/{sensor.name}")

    @abstractmethod
    def simulate_signal(self) -> bytes | None:
        """Return the signal at the start of a tick, without faults."""
