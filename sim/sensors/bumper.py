"""The bumper's model. A switch bounces for less than a tick, so it has no noise."""

from hal.sensors.bumper import PRESSED, RELEASED, decode_switch
from sim.sensors.model import ChannelScale, SensorModel


class BumperModel(SensorModel):
    scale = ChannelScale(0.0, 1.0, sigma=0.0, offset=0.0, rate=0.0)

    def simulate_signal(self) -> bytes:
        return self.encode_reading(None, self.world.is_front_touched)

    def decode_signal(self, signal: bytes | None) -> float | None:
        return None if signal is None else decode_switch(signal)

    def encode_reading(self, signal: bytes | None, reading: float) -> bytes:
        return PRESSED if reading >= 0.5 else RELEASED
