"""The hardware abstraction layer: the same code in simulation, on the bench and on the car."""

from hal.car import SONARS, Car
from hal.controller import Controller, ControllerError, SensorError, Setup
from hal.decode import Decoder, pulse_status
from hal.frame import STOP, Encoders, Frame, FreeSpaceProfile, Reading, Sonars, Status, Wheels
from hal.signals import DEADLINE_US, LONGEST_ECHO_US, SHORTEST_ECHO_US, TICK, TICK_US, Ping, Signals
from hal.step import Digest, Pilot, Tick

__all__ = [
    "DEADLINE_US",
    "LONGEST_ECHO_US",
    "SHORTEST_ECHO_US",
    "SONARS",
    "STOP",
    "TICK",
    "TICK_US",
    "Car",
    "Controller",
    "ControllerError",
    "Decoder",
    "Digest",
    "Encoders",
    "Frame",
    "FreeSpaceProfile",
    "Pilot",
    "Ping",
    "Reading",
    "SensorError",
    "Setup",
    "Signals",
    "Sonars",
    "Status",
    "Tick",
    "Wheels",
    "pulse_status",
]
