"""Driver for the MPU-6050's Z gyroscope. Register names are those of InvenSense's register map."""

from collections.abc import Mapping

from firmware import pins
from firmware.drivers.i2c_bus import I2cBus
from firmware.drivers.i2c_chip import Chip, ChipReader, Sample
from firmware.drivers.platform_io import Machine
from firmware.drivers.sensor import Connection, SensorDriver
from hal import Car
from hal.sensors.gyro import SENSITIVITIES, GyroConfig

_ADDRESSES = 0x68, 0x69  # with AD0 low and high
_SMPLRT_DIV, _CONFIG, _GYRO_CONFIG, _GYRO_ZOUT_H, _PWR_MGMT_1, _WHO_AM_I = 0x19, 0x1A, 0x1B, 0x47, 0x6B, 0x75
_AWAKE_WITH_GYRO_CLOCK = 0x01
_BANDWIDTHS_HZ = {4: 20, 5: 10, 6: 5}  # by DLPF_CFG


class GyroDriver(SensorDriver):
    @classmethod
    def allocate_connection(cls, config: GyroConfig, used_pads: Mapping[str, pins.Pad]) -> Connection:
        return Connection(pins.COMPASS_PINS)

    def __init__(
        self, machine: Machine, car: Car, name: str, config: GyroConfig, connection: Connection
    ) -> None:
        # One sample is read per tick, so the low-pass filter must cut off below half that rate.
        low_pass = next((key for key, hz in _BANDWIDTHS_HZ.items() if hz <= 0.5 / car.tick), 6)
        settings = {
            _PWR_MGMT_1: _AWAKE_WITH_GYRO_CLOCK,  # first: the chip powers up asleep
            _SMPLRT_DIV: 0,
            _CONFIG: low_pass,
            _GYRO_CONFIG: list(SENSITIVITIES).index(config.range) << 3,
        }
        chips = [
            Chip("MPU-6050", address, (_WHO_AM_I, b"\x68"), settings, tuple(settings), _read_rate)
            for address in _ADDRESSES
        ]
        self._reader = ChipReader(machine, chips)

    def read_signal(self) -> bytes | None:
        return self._reader.read_sample()


def _read_rate(bus: I2cBus, address: int) -> Sample:
    return Sample(bus.read(address, _GYRO_ZOUT_H, 2))  # one burst, so that both bytes are of one sample
