"""The real car's drivers, opened and closed together."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from firmware import overlay
from firmware.drivers.compass import CompassDriver
from firmware.drivers.platform_io import Machine
from firmware.drivers.registry import SENSOR_DRIVERS, allocate_connections
from firmware.drivers.remoteproc import find_core_directory
from firmware.drivers.sensor import SensorDriver
from firmware.drivers.servos import ServoDriver
from firmware.drivers.sonars import SonarDriver
from firmware.pru.build import read_firmware
from hal import Car, Signals


@dataclass
class Vehicle:
    machine: Machine
    car: Car
    sonars: SonarDriver
    compass: CompassDriver | None
    servos: ServoDriver
    auxiliary_drivers: list[SensorDriver]  # in the order of `Car.auxiliary_sensors`
    last_ping_time: float = 0.0  # when the last ping was read, before the other sensors

    def iter_signals(self) -> Iterator[Signals]:
        """Yield each slot's signals, starting at the first slot. Raise `FirmwareError` on a timeout."""
        self.sonars.stop_pinging()
        self.sonars.start_free_running()
        while True:
            ping = self.sonars.read_next_echo().ping
            self.last_ping_time = self.machine.get_time()
            yield Signals(
                ping,
                self.compass.read_sample() if self.compass else None,
                tuple(driver.read_signal() for driver in self.auxiliary_drivers),
            )


@contextmanager
def open_vehicle(machine: Machine, car: Car, firmware_path: Path) -> Iterator[Vehicle]:
    """Open the drivers. The wheels are stopped when the block exits, also on an exception."""
    image = read_firmware(firmware_path)
    find_core_directory(machine, 0)  # first: its error explains that this machine is not a BeagleBone
    overlay.require_overlay(machine, car, is_bench=False)
    connections = allocate_connections(car)
    with ExitStack() as stack:
        sonars = stack.enter_context(SonarDriver(machine, image, car))
        auxiliary_drivers = [
            stack.enter_context(closing(SENSOR_DRIVERS[kind](machine, car, name, config, connections[name])))
            for name, kind, config in car.auxiliary_sensors
        ]
        servos = stack.enter_context(ServoDriver(machine, car))
        yield Vehicle(
            machine, car, sonars, CompassDriver(machine) if car.compass else None, servos, auxiliary_drivers
        )
