"""A controller that keeps the car stationary, for inspecting sensor readings."""

from hal import STOP, Frame, Setup, Wheels


class Parked:
    states = ("parked",)

    def __init__(self, setup: Setup) -> None:
        self.state = "parked"

    def step(self, frame: Frame) -> Wheels:
        return STOP
