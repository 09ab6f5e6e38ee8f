"""The `Board` interface through which an episode steps a controller, and its in-process implementation."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from hal import Controller, Pilot, Setup, Signals, Tick
from hal.errors import InvalidValueError
from models.control import load_controller
from sim.evaluation.result import Check
from sim.scenario import Scenario
from sonarbench_common.isolation import load_with_timeout, step_with_timeout


class Board(Protocol):
    """Receives `Signals` and returns one `Tick` for each, in order. The episode sends at most one ahead.

    A method raises ControllerError or FirmwareError to fail the run. Any other BenchError leaves the run
    not evaluated.

    Attributes:
        kind: "simulation", "virtual" or "real".
        states: The controller's declared states once `start` has returned, or None if it declares none.
    """

    kind: str
    states: tuple[str, ...] | None

    def start(self, scenario: Scenario) -> None: ...

    def send(self, signals: Signals) -> None: ...

    def receive(self) -> Tick: ...

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        """Return the board's checks, and its other measurements for `Result.details`."""

    def close(self) -> None:
        """Release the board. Called whether or not the run completed."""


class LocalBoard:
    """A `Board` that runs the HAL's step and the controller in this process.

    Args:
        controller: A class or factory that takes the `Setup`. If None, the scenario's controller is used.
    """

    kind = "simulation"
    states: tuple[str, ...] | None = None

    def __init__(self, controller: Callable[[Setup], Controller] | None = None) -> None:
        self._controller_factory = controller
        self.controller_name = getattr(controller, "__name__", controller and repr(controller))

    def start(self, scenario: Scenario) -> None:
        self._pending_signals: deque[Signals] = deque()
        try:
            factory = self._controller_factory or partial(load_controller, scenario.controller_spec)
            self.pilot = load_with_timeout(lambda: Pilot(scenario.car.model, factory(scenario.setup)))
        except InvalidValueError as error:
            raise scenario.source.locate_error(
                InvalidValueError(error.message, ("controller", *error.key))
            ) from None
        self.states = self.pilot.states

    def send(self, signals: Signals) -> None:
        self._pending_signals.append(signals)

    def receive(self) -> Tick:
        return step_with_timeout(self.pilot, self._pending_signals.popleft())

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        return [], {}

    def close(self) -> None:
        pass
