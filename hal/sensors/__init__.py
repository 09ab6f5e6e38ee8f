"""The registry of auxiliary sensors' signals and decoders."""

from hal.sensors import bumper, camera, encoders, gyro, user
from hal.sensors.kind import Sensor, SensorKind

# By the key in a car's file. The order is that of signals and digests, so add a new kind at the end.
BUILT_IN_KINDS: dict[str, SensorKind] = {
    "encoders": encoders.KIND,
    "gyro": gyro.KIND,
    "bumper": bumper.KIND,
    "camera": camera.KIND,
}
USER_KIND = "user"
SENSOR_KINDS = {**BUILT_IN_KINDS, USER_KIND: user.KIND}

__all__ = ["BUILT_IN_KINDS", "SENSOR_KINDS", "USER_KIND", "Sensor", "SensorKind"]
