"""Driver for a bumper switch between a GPIO pin and ground, through the GPIO character device."""

import logging
from collections.abc import Mapping

from firmware import pins
from firmware.drivers.platform_io import Machine
from firmware.drivers.sensor import Connection, SensorDriver
from hal import Car
from hal.errors import BenchError, InvalidValueError
from hal.sensors.bumper import PRESSED, RELEASED, BumperConfig

_GROUND_PIN = "P8_1"

logger = logging.getLogger(__name__)


class BumperDriver(SensorDriver):
    @classmethod
    def allocate_connection(cls, config: BumperConfig, used_pads: Mapping[str, pins.Pad]) -> Connection:
        pin = config.pin.replace("_0", "_") or next(iter(pins.GPIO_INPUTS))
        if pin not in pins.GPIO_INPUTS:
            message = f"bumper.pin can't be {pin}; the valid pins are {', '.join(pins.GPIO_INPUTS)}"
            raise InvalidValueError(message, ("pin",))
        return Connection(
            {"NC" if config.normally_closed else "NO": pin, "COM": _GROUND_PIN}, {pin: pins.GPIO_INPUTS[pin]}
        )

    def __init__(
        self, machine: Machine, car: Car, name: str, config: BumperConfig, connection: Connection
    ) -> None:
        self._pressed_level = config.normally_closed  # the pad's pull-up holds an open switch high
        ((pin, pad),) = connection.pads.items()
        bank, line = divmod(pad.bit, 32)
        chip_directory = machine.find_device("sys/bus/gpio/devices/gpiochip*", pins.GPIO_DEVICES[bank])
        if not chip_directory:
            raise BenchError(f"there is no GPIO chip at {pins.GPIO_DEVICES[bank]} for the bumper")
        logger.info("bumper: line %d of %s", line, chip_directory.name)
        try:
            self._line = machine.open_gpio_input(machine.root / "dev" / chip_directory.name, line)
        except OSError as error:
            raise BenchError(f"can't use the bumper's pin, {pin}: {error.strerror}") from None

    def read_signal(self) -> bytes | None:
        try:
            return PRESSED if self._line.read() == self._pressed_level else RELEASED
        except OSError as error:
            logger.info("reading the bumper failed: %s", error)
            return None

    def close(self) -> None:
        self._line.close()
