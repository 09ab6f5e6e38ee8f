"""The raw sensor signals of one tick."""

import struct
from typing import NamedTuple

# The default car's. Any other car's are its `tick_us`, `tick` and `deadline_us`.
TICK_US = 30_000
TICK = TICK_US / 1_000_000

# From the trigger's falling edge. The firmware then stops measuring, to be ready for the next slot.
DEADLINE_US = 29_500
SHORTEST_ECHO_US = 116  # 0.02 m
LONGEST_ECHO_US = 23_300  # 4 m

COMPASS_REGISTERS = struct.Struct(">hhh")  # HMC5883L registers 3 to 8: X, Z, Y
COMPASS_OVERFLOW = -4096
COUNTS_PER_GAUSS = 1090


class Ping(NamedTuple):
    """One sonar's echo pin during its slot.

    Attributes:
        busy: Whether the pin was already high at the trigger.
        delay_us: The time from the trigger's falling edge to the pin's rising edge.
        width_us: The time that the pin stayed high, up to the deadline; 0 if it never rose.
    """

    busy: bool
    delay_us: int
    width_us: int


NO_RESPONSE_PING = Ping(False, 0, 0)
BUSY_PING = Ping(True, 0, 0)


class Signals(NamedTuple):
    """The raw input of one tick.

    Attributes:
        ping: The ping of the sonar whose turn it is in `car.ping_order`.
        compass: The latest six register bytes; None if the chip is absent or didn't respond.
        auxiliary: The signal of each of `car.auxiliary_sensors`; None for one that didn't respond.
    """

    ping: Ping
    compass: bytes | None
    auxiliary: tuple[bytes | None, ...] = ()
