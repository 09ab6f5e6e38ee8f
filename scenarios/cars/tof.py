"""A user-defined sensor: the TF-Luna time-of-flight range finder, on the I2C bus. See docs/cars.md."""

import struct

ADDRESS = 0x10
REGISTERS = struct.Struct("<HH")  # registers 0 to 3: the distance in centimetres, and the signal strength
MIN_STRENGTH, OVEREXPOSED = 100, 0xFFFF  # the distance is invalid below the first, and at the second
NOISE = 0.01  # metres


class TimeOfFlight:
    limits = (0.2, 8.0)  # the range of a reading, which scales its faults

    def __init__(self, bearing=0.0, at=(0.0, 0.0)):
        self.bearing, self.at = float(bearing), at

    def simulate_signal(self, world):
        """The model: return the register bytes for the true world."""
        distance = world.cast_ray(self.bearing, self.at, max_range=self.limits[1])
        if distance is None:
            return REGISTERS.pack(0, 0)
        measured_distance = max(world.random.gauss(distance, NOISE), self.limits[0])
        return REGISTERS.pack(round(100 * measured_distance), 1000)

    def read_signal(self, machine):
        """The driver: return the chip's register bytes, or None if it doesn't respond."""
        try:
            return machine.i2c.read(ADDRESS, 0, REGISTERS.size)
        except OSError:
            return None

    def decode_signal(self, signal):
        """The decoder: return metres, or None if there is no valid distance."""
        distance_cm, strength = REGISTERS.unpack(signal)
        return distance_cm / 100 if MIN_STRENGTH <= strength < OVEREXPOSED else None
