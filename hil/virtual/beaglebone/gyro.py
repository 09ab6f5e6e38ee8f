"""A register-level model of the MPU-6050's Z gyroscope."""

import struct
from collections.abc import Callable

_GYRO_CONFIG, _GYRO_ZOUT_H, _PWR_MGMT_1, _WHO_AM_I = 0x1B, 0x47, 0x6B, 0x75
_SLEEP = 0x40
_COUNTS_PER_DEGREE = 131, 65.5, 32.8, 16.4  # by FS_SEL
_STARTUP_TIME = 0.03


class Mpu6050Chip:
    """`rate` returns the degrees per second about the chip's Z axis, counter-clockwise seen from its top."""

    def __init__(self, clock: Callable[[], float], rate: Callable[[], float], address: int = 0x68) -> None:
        self._clock, self.rate, self.address = clock, rate, address
        self.is_connected = True
        self.power_up()

    def power_up(self) -> None:
        self.registers = bytearray(128)
        self.registers[_PWR_MGMT_1], self.registers[_WHO_AM_I] = _SLEEP, 0x68
        self._wake_time = 0.0

    def write(self, register: int, value: int) -> None:
        if register == _PWR_MGMT_1 and self._is_asleep:
            self._wake_time = self._clock()
        self.registers[register] = value

    def read(self, register: int, count: int) -> bytes:
        if not self._is_asleep and self._clock() >= self._wake_time + _STARTUP_TIME:
            counts = round(self.rate() * _COUNTS_PER_DEGREE[self.registers[_GYRO_CONFIG] >> 3 & 3])
            struct.pack_into(">h", self.registers, _GYRO_ZOUT_H, min(max(counts, -32768), 32767))
        return bytes(self.registers[register : register + count])

    @property
    def _is_asleep(self) -> bool:
        return bool(self.registers[_PWR_MGMT_1] & _SLEEP)
