"""Decoding raw signals into physical units."""

from collections.abc import Sequence
from math import sqrt

from hal import trig
from hal.car import Car, CompassMount
from hal.frame import NO_READINGS, Frame, Reading, Readings, SensorValue, Status, get_sonars_type
from hal.sensors import SENSOR_KINDS
from hal.signals import (
    COMPASS_OVERFLOW,
    COMPASS_REGISTERS,
    COUNTS_PER_GAUSS,
    DEADLINE_US,
    LONGEST_ECHO_US,
    Ping,
    Signals,
)


def compute_speed_of_sound(celsius: float) -> float:
    return 331.5 + 0.6 * celsius


METRES_PER_US = compute_speed_of_sound(20) / 2e6  # for a round trip; the car has no thermometer


def pulse_status(ping: Ping, deadline_us: int = DEADLINE_US) -> Status:
    """Classify an echo pulse. This function is the firmware's specification.

    Args:
        ping: The echo pin's timing in one slot.
        deadline_us: The car's `deadline_us`.

    Returns:
        "busy" if the pin was high at the trigger, "no_response" if it never rose, "no_echo" if the pulse
        exceeded LONGEST_ECHO_US or reached `deadline_us`, and otherwise "ok".
    """
    busy, delay_us, width_us = ping
    if busy:
        return "busy"
    if width_us == 0:
        return "no_response"
    if width_us > LONGEST_ECHO_US or delay_us + width_us >= deadline_us:
        return "no_echo"
    return "ok"


def decode_compass(
    registers: bytes | None, mount: CompassMount | None
) -> tuple[float, float] | tuple[None, None]:
    """Return the heading and the horizontal field strength, or `(None, None)` for invalid `registers`."""
    if registers is None or mount is None:
        return None, None
    x, z, y = COMPASS_REGISTERS.unpack(registers)
    if COMPASS_OVERFLOW in (x, y) or x == y == z == 0:  # zeros are the registers' value at power-up
        return None, None
    x, y = x - mount.offset[0], y - mount.offset[1]
    (xx, xy), (yx, yy) = mount.matrix
    x, y = xx * x + xy * y, yx * x + yy * y
    if x == 0 and y == 0:
        return None, None
    bearing = trig.atan2(-y if mount.upside_down else y, x) - mount.bearing + mount.declination
    return round(bearing * 100) % 36_000 / 100, round(sqrt(x * x + y * y) * 1000 / COUNTS_PER_GAUSS) / 1000


class Decoder:
    """Builds a frame from each tick's signals and the latest readings of the other sonars."""

    def __init__(self, car: Car) -> None:
        self.tick_count = 0
        self._compass_mount = car.compass
        self._tick_us, self._deadline_us, self._ping_indices = car.tick_us, car.deadline_us, car.ping_indices
        self._sonars_type = get_sonars_type(car.sonar_names)
        self._sonar_readings = [Reading(None, "waiting", 0.0)] * len(car.sonar_names)
        self._auxiliary_names = [sensor.name for sensor in car.auxiliary_sensors]
        self._auxiliary_decoders = [
            SENSOR_KINDS[sensor.kind].create_decoder(sensor) for sensor in car.auxiliary_sensors
        ]
        self._compass_registers: bytes | None = None
        self._compass_reading = decode_compass(None, car.compass)

    def decode_signals(self, signals: Signals) -> Frame:
        ping, registers, auxiliary_signals = signals
        if registers != self._compass_registers:
            self._compass_reading = decode_compass(registers, self._compass_mount)
            self._compass_registers = registers
        readings: Sequence[SensorValue] = ()
        if self._auxiliary_decoders:
            readings = [
                None if signal is None else decode_signal(signal)
                for decode_signal, signal in zip(self._auxiliary_decoders, auxiliary_signals, strict=True)
            ]
        heading, field_gauss = self._compass_reading
        return self.build_frame(
            pulse_status(ping, self._deadline_us), ping.width_us, heading, field_gauss, readings
        )

    def build_frame(
        self,
        status: Status,
        width_us: int,
        heading: float | None,
        field_gauss: float | None,
        readings: Sequence[SensorValue] = (),
    ) -> Frame:
        """Return the next frame, from decoded values. `readings` are those of `car.auxiliary_sensors`."""
        number, names = self.tick_count, self._auxiliary_names
        time, fresh = number * self._tick_us / 1e6, self._ping_indices[number % len(self._ping_indices)]
        self.tick_count = number + 1
        self._sonar_readings[fresh] = Reading(
            width_us * METRES_PER_US if status == "ok" else None, status, time
        )
        sensors = Readings(zip(names, readings, strict=True)) if names else NO_READINGS
        sonars = tuple.__new__(self._sonars_type, self._sonar_readings)  # `_make` takes three times as long
        return Frame(time, sonars, heading, field_gauss, fresh, sensors)
