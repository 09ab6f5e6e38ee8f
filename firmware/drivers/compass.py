"""Driver for the HMC5883L, and for the QMC5883L and QMC5883P that modules sold under that name contain."""

import struct

from firmware.drivers.i2c_bus import I2cBus
from firmware.drivers.i2c_chip import SETTLING_TIME, Chip, ChipReader, Sample
from firmware.drivers.platform_io import Machine
from hal.errors import BenchError
from hal.signals import COMPASS_OVERFLOW, COMPASS_REGISTERS, COUNTS_PER_GAUSS

_QMC_REGISTERS = struct.Struct("<hhh")  # X, Y, Z
_QMC_DATA_READY, _QMC_OVERFLOW = 0x01, 0x02  # status bits of both chips


def _read_hmc5883l_sample(bus: I2cBus, address: int) -> Sample:
    """The status register isn't read: it doesn't work on QST's copy of this chip, marked DA5883."""
    registers = bus.read(address, 3, 6)  # one read of all six registers, or they stay locked
    return Sample(registers if any(registers) else None)


def _read_qmc5883l_sample(bus: I2cBus, address: int) -> Sample:
    status = bus.read(address, 6, 1)[0]  # first: reading the data clears it
    return _convert_qmc_sample(_QMC_REGISTERS.unpack(bus.read(address, 0, 6)), status, 3000)


def _read_qmc5883p_sample(bus: I2cBus, address: int) -> Sample:
    status = bus.read(address, 9, 1)[0]
    x, y, z = _QMC_REGISTERS.unpack(bus.read(address, 1, 6))
    # The QMC5883L's axes in the same footprint, as in the drivers of INAV and PX4.
    return _convert_qmc_sample((-y, -x, -z), status, 3750)


def _convert_qmc_sample(counts: tuple[int, ...], status: int, counts_per_gauss: int) -> Sample:
    """Return a sample in the HMC5883L's order, scale and overflow value, as the HAL expects."""
    x, y, z = (round(count * COUNTS_PER_GAUSS / counts_per_gauss) for count in counts)
    signal = COMPASS_REGISTERS.pack(*([COMPASS_OVERFLOW] * 3 if status & _QMC_OVERFLOW else (x, z, y)))
    return Sample(signal if any(signal) else None, bool(status & _QMC_DATA_READY))


HMC5883L = Chip(
    "HMC5883L",
    address=0x1E,
    identity=(10, b"H43"),
    # Mean of 8 at 30 Hz; 1,090 counts per gauss; continuous. The mode is last, since it starts sampling.
    settings={0: 0x74, 1: 0x20, 2: 0x00},
    verified_registers=(0, 1),  # not the mode register: reading that locks the data
    read_sample=_read_hmc5883l_sample,
)
QMC5883L = Chip(
    "QMC5883L",
    address=0x0D,
    identity=(13, b"\xff"),
    # The data sheet's set/reset period; then oversampling of 512, ±8 gauss, 50 Hz, continuous.
    settings={11: 0x01, 9: 0x15},
    verified_registers=(9,),
    read_sample=_read_qmc5883l_sample,
)
QMC5883P = Chip(
    "QMC5883P",
    address=0x2C,
    identity=(0, b"\x80"),
    # The axes' signs; ±8 gauss with set/reset; then oversampling of 8, 100 Hz, continuous.
    settings={0x29: 0x06, 0x0B: 0x08, 0x0A: 0x0B},
    verified_registers=(0x0A, 0x0B),
    read_sample=_read_qmc5883p_sample,
)


class CompassDriver(ChipReader):
    """A sample is the HMC5883L's six data bytes, whichever chip is fitted. Six zeros are no sample."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine, (HMC5883L, QMC5883L, QMC5883P))

    def wait_for_sample(self) -> bytes:
        """Return a sample, retrying while the chip starts up. Raise `BenchError` after ten attempts."""
        for _ in range(10):
            if sample := self.read_sample():
                return sample
            self._machine.sleep(SETTLING_TIME)
        raise BenchError("the compass does not respond; run `python -m firmware check` to diagnose it")
