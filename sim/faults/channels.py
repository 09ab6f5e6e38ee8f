"""Conversions between signal and reading for the sonars, the compass and the wheels."""

from hal import Ping, pulse_status
from hal.decode import METRES_PER_US, decode_compass
from hal.signals import COMPASS_REGISTERS, COUNTS_PER_GAUSS, NO_RESPONSE_PING
from sim.scenario.faults import MAX_GAIN
from sim.sensors.compass import (
    EARTH_NORTH_GAUSS,
    EARTH_UP_GAUSS,
    Compass,
    convert_field_to_counts,
    invert_matrix,
    pack_registers,
)
from sim.sensors.model import Channel, ChannelScale
from sim.sensors.sonar import BLIND_ZONE, NO_ECHO, make_echo_pulse
from sim.world.surfaces import MAX_RANGE


class SonarChannel(Channel):
    scale = ChannelScale(BLIND_ZONE, MAX_RANGE, sigma=0.05, offset=0.2, rate=0.02)
    silent_signal = NO_RESPONSE_PING

    def __init__(self) -> None:
        self.previous_ping = NO_ECHO  # the last ping of any sonar, without faults
        self.has_ghost_echo = False  # whether a `ghost` ended the current ping's pulse

    def decode_signal(self, signal: Ping) -> float | None:
        return signal.width_us * METRES_PER_US if pulse_status(signal) == "ok" else None

    def encode_reading(self, signal: Ping, reading: float) -> Ping:
        return make_echo_pulse(reading / METRES_PER_US)


class CompassChannel(Channel):
    scale = ChannelScale(0.0, 360.0, sigma=5.0, offset=20.0, rate=2.0)

    def __init__(self, compass: Compass) -> None:
        self._compass = compass

    def decode_signal(self, signal: bytes | None) -> float | None:
        return decode_compass(signal, self._compass.mount)[0]

    def encode_reading(self, signal: bytes | None, reading: float) -> bytes:
        """Return register bytes that decode to the heading `reading`, with the field strength of `signal`."""
        mount = self._compass.mount
        x, y = convert_field_to_counts(
            0.0, decode_compass(signal, mount)[1] or EARTH_NORTH_GAUSS, reading, mount
        )
        (xx, xy), (yx, yy) = invert_matrix(mount.matrix)
        z = COMPASS_REGISTERS.unpack(signal)[1] if signal else EARTH_UP_GAUSS * COUNTS_PER_GAUSS
        return pack_registers(xx * x + xy * y + mount.offset[0], yx * x + yy * y + mount.offset[1], z)

    def add_field(
        self, signal: bytes, east_gauss: float, north_gauss: float = 0.0, up_gauss: float = 0.0
    ) -> bytes:
        mount = self._compass.mount
        x, z, y = COMPASS_REGISTERS.unpack(signal)
        added_x, added_y = convert_field_to_counts(east_gauss, north_gauss, self._compass.heading, mount)
        return pack_registers(
            x + added_x, y + added_y, z + up_gauss * COUNTS_PER_GAUSS * (-1 if mount.upside_down else 1)
        )


class WheelChannel(Channel):
    scale = ChannelScale(-1.0, 1.0, sigma=0.05, offset=0.0, rate=-0.01)
    silent_signal = initial_signal = 0.0

    def decode_signal(self, signal: float) -> float:
        return signal

    def encode_reading(self, signal: float, reading: float) -> float:
        return min(max(reading, -MAX_GAIN), MAX_GAIN)
