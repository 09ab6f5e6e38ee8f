"""Runs the driver in a user's sensor class, with the controller's timeouts."""

from typing import Any

from firmware.drivers.platform_io import Machine
from firmware.drivers.sensor import Connection, SensorDriver
from firmware.timeout import enforce_timeout
from hal import Car, SensorError
from sonarbench_common import isolation
from sonarbench_common.user_sensor import UserSensor


class UserSensorDriver(SensorDriver):
    def __init__(self, machine: Machine, car: Car, name: str, config: Any, connection: Connection) -> None:
        self._machine = machine
        with enforce_timeout(isolation.LOAD_TIMEOUT, SensorError):
            self._sensor = UserSensor(name, config, car.directory)

    def read_signal(self) -> bytes | None:
        with enforce_timeout(isolation.STEP_TIMEOUT, SensorError):
            return self._sensor.read_signal(self._machine)
