"""Register-level models of the compass chips, and a fake I2C bus."""

import errno
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable

from hal.signals import COMPASS_OVERFLOW, COMPASS_REGISTERS, COUNTS_PER_GAUSS
from hil.virtual.beaglebone.gyro import Mpu6050Chip

MagneticField = tuple[float, float, float]  # X, Y and Z in gauss
_OVERFLOW_GAUSS = 100.0


class CompassChip(ABC):
    """Once configured, samples `field` at the data sheet's rate, timed by `clock`."""

    address: int
    _INITIAL_REGISTERS: bytes

    def __init__(
        self, clock: Callable[[], float], field: Callable[[], MagneticField] = lambda: (0.2, 0.0, -0.45)
    ) -> None:
        self._clock, self.field = clock, field
        self.is_connected = True
        self.power_up()

    def power_up(self) -> None:
        self._registers = bytearray(self._INITIAL_REGISTERS)
        self._last_sample_time = self._clock()

    def load_signal(self, signal: bytes | None) -> None:
        """Measure the field that the simulator's `signal` encodes, at once. None disconnects the chip."""
        self.is_connected = signal is not None
        if signal is not None:
            x, z, y = (
                _OVERFLOW_GAUSS if count == COMPASS_OVERFLOW else count / COUNTS_PER_GAUSS
                for count in COMPASS_REGISTERS.unpack(signal)
            )
            self.field = lambda: (x, y, z)
            if self._get_sample_rate_hz():
                self._take_sample()

    def write(self, register: int, value: int) -> None:
        self._take_due_samples()
        self._registers[register] = value
        self._last_sample_time = self._clock()

    def read(self, register: int, count: int) -> bytes:
        self._take_due_samples()
        return bytes(self._registers[register : register + count])

    def _take_due_samples(self) -> None:
        rate_hz = self._get_sample_rate_hz()
        due_count = int((self._clock() - self._last_sample_time) * rate_hz)
        for _ in range(min(due_count, 2)):
            self._take_sample()
        self._last_sample_time += due_count and due_count / rate_hz

    @abstractmethod
    def _get_sample_rate_hz(self) -> float:
        """Return the configured sample rate, or 0 while idle."""

    @abstractmethod
    def _take_sample(self) -> None: ...


class Hmc5883lChip(CompassChip):
    address = 0x1E
    _INITIAL_REGISTERS = b"\x10\x20\x01" + bytes(7) + b"H43"
    _SAMPLE_RATES_HZ = (0.75, 1.5, 3, 7.5, 15, 30, 75, 0)
    _GAINS = (1370, 1090, 820, 660, 440, 390, 330, 230)
    _DATA_REGISTERS = frozenset(range(3, 9))

    def power_up(self) -> None:
        super().power_up()
        self._gain = self._GAINS[1]
        self._unread_registers: set[int] = set()  # the data is locked until these have been read

    def write(self, register: int, value: int) -> None:
        super().write(register, value)
        if register in (0, 2):
            self._unread_registers = set()

    def read(self, register: int, count: int) -> bytes:
        data, read_registers = super().read(register, count), set(range(register, register + count))
        if 2 in read_registers or read_registers & self._DATA_REGISTERS:
            self._unread_registers = (self._unread_registers or set(self._DATA_REGISTERS)) - read_registers
        return data

    def _get_sample_rate_hz(self) -> float:
        return 0 if self._registers[2] & 3 else self._SAMPLE_RATES_HZ[self._registers[0] >> 2 & 7]

    def _take_sample(self) -> None:
        counts = (round(gauss * self._gain) for gauss in self.field())
        x, y, z = (count if -2048 <= count <= 2047 else -4096 for count in counts)
        self._gain = self._GAINS[self._registers[1] >> 5]  # a new gain applies from the next sample
        if not self._unread_registers:
            self._registers[3:9] = struct.pack(">hhh", x, z, y)


class _QmcChip(CompassChip):
    """The data and status registers that the two QST chips share."""

    _DATA_REGISTER: int
    _STATUS_REGISTER: int
    _SAMPLE_RATES_HZ = (10, 50, 100, 200)
    _DATA_READY, _OVERFLOW = 0x01, 0x02

    def read(self, register: int, count: int) -> bytes:
        data = super().read(register, count)
        if register == self._DATA_REGISTER:
            self._registers[self._STATUS_REGISTER] &= ~self._DATA_READY
        return data

    def _store_sample(self, field: MagneticField, gain: int) -> None:
        counts = [round(gauss * gain) for gauss in field]
        clipped_counts = [min(max(count, -32768), 32767) for count in counts]
        struct.pack_into("<hhh", self._registers, self._DATA_REGISTER, *clipped_counts)
        self._registers[self._STATUS_REGISTER] = self._DATA_READY | self._OVERFLOW * (
            clipped_counts != counts
        )


class Qmc5883lChip(_QmcChip):
    address = 0x0D
    _INITIAL_REGISTERS = bytes(12) + b"\x01\xff"
    _DATA_REGISTER, _STATUS_REGISTER = 0, 6

    def _get_sample_rate_hz(self) -> float:
        return self._SAMPLE_RATES_HZ[self._registers[9] >> 2 & 3] if self._registers[9] & 3 == 1 else 0

    def _take_sample(self) -> None:
        self._store_sample(self.field(), 3000 if self._registers[9] & 0x10 else 12_000)


class Qmc5883pChip(_QmcChip):
    """Its axes are those of the other chips, turned over. The effect of register 0x29 is an assumption."""

    address = 0x2C
    _INITIAL_REGISTERS = b"\x80" + bytes(0x29)
    _DATA_REGISTER, _STATUS_REGISTER = 1, 9
    _GAINS = (1000, 2500, 3750, 15_000)

    def _get_sample_rate_hz(self) -> float:
        is_periodic = self._registers[0x0A] & 1  # the normal and the continuous mode
        return self._SAMPLE_RATES_HZ[self._registers[0x0A] >> 2 & 3] if is_periodic else 0

    def _take_sample(self) -> None:
        (x, y, z), sign = self.field(), -1 if self._registers[0x29] == 0x06 else 1
        self._store_sample((-y, sign * x, sign * z), self._GAINS[self._registers[0x0B] >> 2 & 3])


COMPASS_CHIPS: dict[str, type[CompassChip]] = {
    "hmc5883l": Hmc5883lChip,
    "qmc5883l": Qmc5883lChip,
    "qmc5883p": Qmc5883pChip,
}


class FakeI2cBus:
    def __init__(self, *chips: CompassChip | Mpu6050Chip) -> None:
        self.chips = list(chips)

    def write(self, address: int, register: int, value: int) -> None:
        self._get_chip(address).write(register, value)

    def read(self, address: int, register: int, count: int) -> bytes:
        return self._get_chip(address).read(register, count)

    def _get_chip(self, address: int) -> CompassChip | Mpu6050Chip:
        for chip in self.chips:
            if chip.address == address and chip.is_connected:
                return chip
        raise OSError(errno.EREMOTEIO, "no acknowledgement")
