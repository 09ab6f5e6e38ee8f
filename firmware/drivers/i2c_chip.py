"""Detection, configuration and recovery of a sensor chip on the I2C bus."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from firmware.drivers.i2c_bus import I2cBus
from firmware.drivers.platform_io import Machine

SETTLING_TIME = 0.15  # two compass samples: the first after a gain change still uses the old gain
_RETRY_INTERVAL = 0.5
_MAX_SAMPLE_AGE = 0.05  # of a chip that flags new samples; it takes one at least every 20 ms

logger = logging.getLogger(__name__)


class Sample(NamedTuple):
    """The content of a chip's data registers.

    Attributes:
        signal: The sensor's signal, or None if the registers hold no reading.
        is_new: False if the chip reports that it has not measured since the previous read.
    """

    signal: bytes | None
    is_new: bool = True


class Chip(NamedTuple):
    """A chip's register map.

    Attributes:
        name: The part number.
        address: The I2C address.
        identity: A register, and the bytes from there on that identify the chip.
        settings: The registers to write, in order, with their values.
        verified_registers: Those that must read back as written. The first is checked after every sample, so
            its value must differ from the one at power-up.
        read_sample: Called with the bus and `address`.
    """

    name: str
    address: int
    identity: tuple[int, bytes]
    settings: dict[int, int]
    verified_registers: tuple[int, ...]
    read_sample: Callable[[I2cBus, int], Sample]


class ChipReader:
    """Detects one of `chips`, and configures it again after a disconnection or a brown-out."""

    def __init__(self, machine: Machine, chips: Sequence[Chip]) -> None:
        self._machine, self._bus, self._chips = machine, machine.i2c, chips
        self.chip: Chip | None = None
        self._ready_time = self._last_sample_time = 0.0
        self._initialize_chip()
        machine.sleep(SETTLING_TIME)
        self._ready_time = 0.0

    def read_sample(self) -> bytes | None:
        """Return the signal that the chip holds now, or None. An earlier call's signal is never reused."""
        now, chip = self._machine.get_time(), self.chip
        if now < self._ready_time:
            return None
        if chip is None:
            self._initialize_chip()
            return None
        try:
            sample = chip.read_sample(self._bus, chip.address)
            # After the sample, so that a reset between the two transfers is detected too.
            is_configured = self._has_setting(chip, chip.verified_registers[0])
        except OSError as error:
            logger.info("reading the %s failed: %s", chip.name, error)
            return None
        if sample.is_new:
            self._last_sample_time = now
        if is_configured and now - self._last_sample_time <= _MAX_SAMPLE_AGE:
            return sample.signal
        logger.info("the %s has lost its settings or stopped measuring; configuring it again", chip.name)
        self._initialize_chip()
        return None

    def _initialize_chip(self) -> None:
        self.chip = next(filter(self._configure_chip, self._chips), None)
        self._ready_time = self._machine.get_time() + (SETTLING_TIME if self.chip else _RETRY_INTERVAL)

    def _configure_chip(self, chip: Chip) -> bool:
        """Return whether the device at `chip.address` has that chip's ID, and retains its settings."""
        try:
            register, expected_id = chip.identity
            actual_id = self._bus.read(chip.address, register, len(expected_id))
            logger.debug("I2C address %#04x: ID %r, expected %r", chip.address, actual_id, expected_id)
            if actual_id != expected_id:
                return False
            for register, value in chip.settings.items():
                self._bus.write(chip.address, register, value)
            if not all(self._has_setting(chip, register) for register in chip.verified_registers):
                logger.info("I2C address %#04x has a %s's ID, but not its settings", chip.address, chip.name)
                return False
        except OSError as error:
            logger.info("no %s at I2C address %#04x: %s", chip.name, chip.address, error)
            return False
        logger.info("found the %s at I2C address %#04x", chip.name, chip.address)
        return True

    def _has_setting(self, chip: Chip, register: int) -> bool:
        return self._bus.read(chip.address, register, 1)[0] == chip.settings[register]
