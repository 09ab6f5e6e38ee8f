"""Driver for a quadrature encoder on an eQEP unit, through the kernel's counter interface (ti-eqep.c)."""

import logging
from collections.abc import Mapping

from firmware import pins
from firmware.drivers.platform_io import Machine
from firmware.drivers.sensor import Connection, SensorDriver
from firmware.pins import Pad
from hal import Car
from hal.errors import BenchError, InvalidValueError
from hal.sensors.encoders import COUNTER_MODULUS, ENCODER_COUNTER, EncoderConfig

# After a reset the counter is disabled, and its ceiling of 0 would hold the count at 0.
_SETTINGS = {"function": "quadrature x4", "ceiling": COUNTER_MODULUS - 1, "count": 0, "enable": 1}

logger = logging.getLogger(__name__)


class EncoderDriver(SensorDriver):
    @classmethod
    def allocate_connection(cls, config: EncoderConfig, used_pads: Mapping[str, Pad]) -> Connection:
        """Select the first pair of free pins whose eQEP unit is free too."""
        used_units = {unit for unit, pads in pins.EQEP_INPUTS if pads.items() <= used_pads.items()}
        for unit, pads in pins.EQEP_INPUTS:
            if unit not in used_units and pads.keys().isdisjoint(used_pads):
                devices = f"epwmss{unit}", f"eqep{unit}"
                return Connection(dict(zip("AB", pads, strict=True)), pads, devices)
        raise InvalidValueError("no eQEP unit has two free pins")

    def __init__(
        self, machine: Machine, car: Car, name: str, config: EncoderConfig, connection: Connection
    ) -> None:
        device = pins.EQEP_DEVICES[connection.devices[-1]]
        counter_directory = machine.find_device("sys/bus/counter/devices/counter*", device)
        if not counter_directory:
            raise BenchError(
                f"there is no counter at {device} for {name}: run `modprobe ti-eqep`, which needs a kernel "
                "with CONFIG_TI_EQEP"
            )
        logger.info("%s: %s", name, counter_directory)
        try:
            for attribute, value in _SETTINGS.items():
                machine.write_attribute(counter_directory / "count0" / attribute, f"{value}\n")
        except OSError as error:
            raise BenchError(f"can't set up {counter_directory} for {name}: {error.strerror}") from None
        self._count_path = counter_directory / "count0/count"

    def read_signal(self) -> bytes | None:
        try:
            return ENCODER_COUNTER.pack(int(self._count_path.read_bytes()))
        except OSError as error:
            logger.info("reading %s failed: %s", self._count_path, error)
            return None
