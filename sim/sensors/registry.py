"""The model of each kind in `hal.sensors.SENSOR_KINDS`."""

from hal.sensors import USER_KIND
from sim.sensors.bumper import BumperModel
from sim.sensors.camera import PerceptionModel
from sim.sensors.encoders import EncoderModel
from sim.sensors.gyro import GyroModel
from sim.sensors.model import SensorModel
from sim.sensors.user import UserSensorModel

SENSOR_MODELS: dict[str, type[SensorModel]] = {
    "encoders": EncoderModel,
    "gyro": GyroModel,
    "bumper": BumperModel,
    "camera": PerceptionModel,
    USER_KIND: UserSensorModel,
}
