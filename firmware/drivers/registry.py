"""The driver of each kind of sensor, by the keys of `hal.sensors.SENSOR_KINDS`."""

from firmware import pins
from firmware.drivers.bumper import BumperDriver
from firmware.drivers.encoders import EncoderDriver
from firmware.drivers.gyro import GyroDriver
from firmware.drivers.perception import PerceptionDriver
from firmware.drivers.sensor import Connection, SensorDriver
from firmware.drivers.user_sensor import UserSensorDriver
from hal import Car
from hal.errors import InvalidValueError

SENSOR_DRIVERS: dict[str, type[SensorDriver]] = {
    "encoders": EncoderDriver,
    "gyro": GyroDriver,
    "bumper": BumperDriver,
    "camera": PerceptionDriver,
    "user": UserSensorDriver,
}


def allocate_connections(car: Car) -> dict[str, Connection]:
    """Return the wiring of each auxiliary sensor. Raise `InvalidValueError` unless all of `car` has pins."""
    used_pads, connections = pins.get_car_pads(car), {}
    for name, kind, config in car.auxiliary_sensors:
        try:
            connections[name] = SENSOR_DRIVERS[kind].allocate_connection(config, used_pads)
        except InvalidValueError as error:
            raise InvalidValueError(error.message, (kind, *error.key)) from None
        used_pads |= connections[name].pads
    return connections
