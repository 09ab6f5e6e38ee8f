"""The `argate` controller: fsm's steering, with sonar health estimated by a network."""

from pathlib import Path

from hal import Frame, Setup, Wheels
from hal.errors import BadInput, InvalidValueError, format_unknown_name
from models.control.argate.fault_filter import FaultFilter
from models.control.argate.format1.features import validate_network_car
from models.control.argate.format1.network import QuantizedNetwork
from models.control.argate.format1.sonar_health import GatedSonarHealth
from models.control.argate.network import AgreementNetwork
from models.control.argate.sonar_health import AgreementSonarHealth
from models.control.argate.weights import DEFAULT_WEIGHTS_PATH, FORMAT1_WEIGHTS_PATH, read_weights
from models.control.fsm import Fsm

_DEFAULT_WEIGHTS_BY_STEERING = {"fsm": DEFAULT_WEIGHTS_PATH, "network": FORMAT1_WEIGHTS_PATH}


class Argate(Fsm):
    """Steers as `Fsm` does, with a network's estimate of which sonars work.

    Args:
        setup: The goal and the car.
        weights: The path of a weights file written by `models train`, or None for the shipped weights.
        steering: "fsm", or "network" to use a format 1 network's predictions as wheel commands, for
            comparison only.

    Raises:
        InvalidValueError: `steering` is unknown, `weights` is unreadable or is of format 1 and for another
            car, or the car has no sonar that can observe its front.
    """

    states = (*Fsm.states, "network")

    def __init__(self, setup: Setup, weights: Path | None = None, steering: str = "fsm") -> None:
        if steering not in (modes := tuple(_DEFAULT_WEIGHTS_BY_STEERING)):
            raise InvalidValueError(format_unknown_name("steering", steering, modes), ("steering",))
        path = _DEFAULT_WEIGHTS_BY_STEERING[steering] if weights is None else weights
        if not isinstance(path, str | Path):
            raise InvalidValueError(f"expected a file name, not {path!r}", ("weights",))
        try:
            argate_weights = read_weights(Path(path))
        except BadInput as error:
            raise InvalidValueError(str(error), ("weights",)) from None
        super().__init__(setup)
        estimator, arrays = self.estimator, argate_weights.dequantize_arrays()
        self._gated_health: GatedSonarHealth | None = None
        if format1 := argate_weights.format1:
            validate_network_car(setup.car)
            if mismatch := format1.car_range.describe_mismatch(setup.car):
                raise InvalidValueError(
                    f"the weights in {path} were trained on {mismatch}; the default weights fit any car",
                    ("weights",),
                )
            network = QuantizedNetwork(arrays, format1.gate)
            estimator.sonar_health = self._gated_health = GatedSonarHealth(
                setup, network, estimator.sonar_health
            )
        elif steering == "network":
            raise InvalidValueError(
                f"the weights in {path} predict no wheel commands; train them with --model argate-plus",
                ("steering",),
            )
        else:
            fault_filter = FaultFilter(setup.car, estimator.odometry, AgreementNetwork(arrays))
            estimator.sonar_health = AgreementSonarHealth(fault_filter, estimator.sonar_health)
        if steering == "network":
            self.state = "network"

    def step(self, frame: Frame) -> Wheels:
        """Process one tick's `frame`, and return the wheel command for the next tick."""
        if not (gated_health := self._gated_health):
            return super().step(frame)
        if self.state == "network":
            self.estimator.update(frame)
            gated_health.classify_reading(frame, self.estimator.odometry)
            wheels = Wheels(*(round(min(max(speed, -1.0), 1.0), 3) for speed in gated_health.prediction[-2:]))
            self.estimator.record_command(wheels)
        else:
            wheels = super().step(frame)
        gated_health.record_command(wheels)
        return wheels
