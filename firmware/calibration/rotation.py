"""Measures the car's rotation with its compass, or else its gyro, or else its encoders."""

from math import degrees, tau

from hal import Car, Decoder, Signals
from hal.decode import decode_compass


def get_rotation_sensor(car: Car) -> str | None:
    """Return the name of the part that `RotationMeter` uses, or None if `car` has none."""
    return "compass" if car.compass else "gyro" if car.gyro else "encoders" if car.encoders else None


class RotationMeter:
    """Must be given the signals of every tick in which the car moves, unless it has a compass."""

    def __init__(self, car: Car, initial_compass_sample: bytes | None, rotation: float = 0) -> None:
        """`rotation` is the last result of an earlier meter, since new drivers count from 0."""
        self.car, self._initial_compass_sample = car, initial_compass_sample
        self._decoder, self._initial_rotation, self.rotation = Decoder(car), rotation, rotation

    def measure_rotation(self, signals: Signals) -> float | None:
        """Return the degrees clockwise from the initial heading, or None. A compass's are modulo 360."""
        car = self.car
        if car.compass:
            heading = decode_compass(signals.compass, car.compass)[0]
            initial_heading = decode_compass(self._initial_compass_sample, car.compass)[0]
            return None if heading is None or initial_heading is None else (heading - initial_heading) % 360
        frame = self._decoder.decode_signals(signals)
        if frame.turn_rate is not None:
            self.rotation += frame.turn_rate * car.tick
        elif frame.encoders and car.encoders and not car.gyro:
            revolutions = (frame.encoders.left - frame.encoders.right) / car.encoders.counts_per_revolution
            self.rotation = self._initial_rotation + degrees(revolutions * tau * car.wheel_radius / car.track)
        else:
            return None
        return self.rotation
