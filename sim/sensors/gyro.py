"""The MPU-6050 gyro's model: the mean turn rate over the last tick, as two register bytes."""

from hal.sensors import Sensor
from hal.sensors.gyro import GYRO_REGISTERS, decode_turn_rate
from sim.scenario import Scenario
from sim.sensors.model import ChannelScale, SensorModel
from sim.world.physics import PhysicsWorld

_NOISE = 0.05  # °/s: the total RMS noise (product specification, section 6.1)


class GyroModel(SensorModel):
    """The chip's zero-rate output is the `bias` that the car's calibration subtracts, plus `gyro_bias`."""

    def __init__(self, sensor: Sensor, scenario: Scenario, world: PhysicsWorld) -> None:
        super().__init__(sensor, scenario, world)
        self.scale = ChannelScale(-sensor.config.range, sensor.config.range, sigma=5.0, offset=5.0, rate=0.5)
        self._sigma = _NOISE * scenario.sensors.gyro.noise
        self._gain, self._residual_bias = 1 + world.variation["gyro_scale"], world.variation["gyro_bias"]

    def simulate_signal(self) -> bytes:
        turn_rate = self._gain * self.world.turn_rate + self._residual_bias
        return self.encode_reading(None, self.random.gauss(turn_rate, self._sigma))

    def decode_signal(self, signal: bytes | None) -> float | None:
        return None if signal is None else decode_turn_rate(self.sensor.config, signal)

    def encode_reading(self, signal: bytes | None, reading: float) -> bytes:
        config = self.sensor.config
        counts = round((reading + config.bias) * config.counts_per_degree)
        return GYRO_REGISTERS.pack(min(max(counts, -0x8000), 0x7FFF))
