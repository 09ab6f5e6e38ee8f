"""A bumper switch across the front half of the body. The signal is one byte."""

from dataclasses import dataclass

from hal.sensors.kind import SensorKind

PRESSED, RELEASED = b"\x01", b"\x00"


@dataclass(frozen=True)
class BumperConfig:
    """The switch's wiring.

    Attributes:
        pin: The GPIO header pin that the switch connects to ground.
        normally_closed: Whether a press opens the switch.
    """

    pin: str = "P8_26"
    normally_closed: bool = False


def decode_switch(signal: bytes) -> bool:
    return signal != RELEASED


KIND = SensorKind(BumperConfig, ("bumper",), len(PRESSED), lambda sensor: decode_switch, "switch", "")
