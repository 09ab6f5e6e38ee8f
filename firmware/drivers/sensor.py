"""The interface of a sensor's driver."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from firmware.drivers.platform_io import Machine
from firmware.pins import Pad
from hal import Car


class Connection(NamedTuple):
    """A sensor's wiring, for the wiring table and the overlay.

    Attributes:
        wires: The header pin of each of the sensor's terminals.
        pads: The pads that the overlay configures, by header pin.
        devices: The device tree labels that the overlay enables. The last one owns `pads`.
    """

    wires: Mapping[str, str]
    pads: Mapping[str, Pad] = {}
    devices: tuple[str, ...] = ()

    def format_wires(self) -> str:
        return " and ".join(f"{terminal} on {pin}" for terminal, pin in self.wires.items())


class SensorDriver(ABC):
    """Converts a device to the signal of one of `Car.auxiliary_sensors`."""

    @classmethod
    def allocate_connection(cls, config: Any, used_pads: Mapping[str, Pad]) -> Connection:
        """Return the wiring of one sensor. Raise `InvalidValueError` if `used_pads` leave it none."""
        return Connection({})

    @abstractmethod
    def __init__(self, machine: Machine, car: Car, name: str, config: Any, connection: Connection) -> None:
        """Raise `BenchError` if a kernel interface is missing. A silent chip is not an error."""

    @abstractmethod
    def read_signal(self) -> bytes | None:
        """Return this tick's signal, or None if the device doesn't respond."""

    def close(self) -> None:  # noqa: B027
        """Release the device."""
