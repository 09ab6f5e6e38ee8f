"""The quadrature encoder's model. It counts the wheel's rotation, so it doesn't detect slip."""

from hal.sensors import Sensor
from hal.sensors.encoders import COUNTER_MODULUS, ENCODER_COUNTER, ENCODER_NAMES, subtract_counters
from sim.scenario import Scenario
from sim.sensors.model import ChannelScale, SensorModel
from sim.world.physics import PhysicsWorld

_EDGES_PER_CYCLE = 4
_MAX_EDGE_ERROR = 5 / 90  # in counts: 5 electrical degrees, where a count is 90


class EncoderModel(SensorModel):
    is_cumulative = True

    def __init__(self, sensor: Sensor, scenario: Scenario, world: PhysicsWorld) -> None:
        super().__init__(sensor, scenario, world)
        revolution = sensor.config.counts_per_revolution
        self.scale = ChannelScale(-revolution, revolution, revolution / 20, revolution, revolution / 10)
        self._wheel_index, self._sign = ENCODER_NAMES.index(sensor.name), sensor.config.get_sign(sensor.name)
        self._counts_per_degree = revolution / 360
        self._start_position = self.random.uniform(0, _EDGES_PER_CYCLE)  # of the disc, in counts
        self._edge_errors = [self.random.uniform(-1, 1) * _MAX_EDGE_ERROR for _ in range(_EDGES_PER_CYCLE)]
        self._start_edge = self._find_last_edge()

    def simulate_signal(self) -> bytes:
        return self.encode_reading(None, self._find_last_edge() - self._start_edge)

    def decode_signal(self, signal: bytes | None) -> float | None:
        return (
            None if signal is None else self._sign * subtract_counters(ENCODER_COUNTER.unpack(signal)[0], 0)
        )

    def encode_reading(self, signal: bytes | None, reading: float) -> bytes:
        return ENCODER_COUNTER.pack(self._sign * round(reading) % COUNTER_MODULUS)

    def _find_last_edge(self) -> int:
        angle = self.world.chassis.get_wheel_angles()[self._wheel_index]
        position = self._start_position + angle * self._counts_per_degree
        nearest_edge = round(position)
        return nearest_edge - (position < nearest_edge + self._edge_errors[nearest_edge % _EDGES_PER_CYCLE])
