"""Converts the network's sensor probabilities to reliability levels for fsm's steering."""

from hal import SONARS, Frame, Setup
from hal.car import SENSORS
from models.control.argate.format1.features import FeatureExtractor
from models.control.argate.format1.network import OUTPUT_COUNT, QuantizedNetwork, approximate_exp
from models.control.fsm.odometry import Odometry
from models.control.fsm.sonar_health import ClassifiedReading, Reliability, SonarHealthEstimator

_TRUSTED_PROBABILITY = 0.97  # at or above this, a reading needs no confirmation
_EXCLUSION_PROBABILITY, _RECOVERY_PROBABILITY = 0.6, 0.8
_MIN_USABLE_SONARS = 2  # without echoes every sonar has a low probability, but the car must still drive


class GatedSonarHealth:
    """Runs the network once per sweep. `rule_based_health` also applies, on every ping."""

    def __init__(
        self, setup: Setup, network: QuantizedNetwork, rule_based_health: SonarHealthEstimator
    ) -> None:
        self._network, self._rule_based_health = network, rule_based_health
        self._feature_extractor = FeatureExtractor(setup)
        self.record_command = self._feature_extractor.odometry.record_command
        self.working_probabilities = [0.9] * len(SENSORS)  # in the order of SENSORS
        self.prediction = [0.0] * OUTPUT_COUNT
        self._is_excluded = [False] * len(SONARS)
        self.trust, self.is_usable = list(rule_based_health.trust), list(rule_based_health.is_usable)
        self.hold_time = rule_based_health.hold_time

    def classify_reading(self, frame: Frame, odometry: Odometry) -> ClassifiedReading:
        sonar_index = frame.fresh
        distance, reliability, invalid_since = self._rule_based_health.classify_reading(frame, odometry)
        if self._feature_extractor.add_frame(frame):
            self._run_inference()
        self.is_usable[sonar_index] = (
            self._rule_based_health.is_usable[sonar_index] and not self._is_excluded[sonar_index]
        )
        self.trust[sonar_index] = (
            self.working_probabilities[sonar_index] if self._rule_based_health.is_usable[sonar_index] else 0.0
        )
        self.hold_time = self._rule_based_health.hold_time
        if self._is_excluded[sonar_index]:
            reliability = min(reliability, Reliability.OBSTACLE_ONLY)
        elif self.working_probabilities[sonar_index] < _TRUSTED_PROBABILITY:
            reliability = min(reliability, Reliability.NEEDS_CONFIRMATION)
        return ClassifiedReading(distance, reliability, invalid_since)

    def _run_inference(self) -> None:
        output = self._network(self._feature_extractor.build_inputs()[:, None])
        self.working_probabilities = [
            compute_sigmoid(logit) for logit in output.working_logits.ravel().tolist()
        ]
        self.prediction = output.prediction.ravel().tolist()
        # Hysteresis: an excluded sonar replaces an active one only if its probability is clearly higher.
        margins = [
            probability - (_RECOVERY_PROBABILITY if is_excluded else _EXCLUSION_PROBABILITY)
            if is_usable
            else -1.0
            for probability, is_excluded, is_usable in zip(
                self.working_probabilities, self._is_excluded, self._rule_based_health.is_usable, strict=False
            )
        ]
        min_margin = min(sorted(margins)[-_MIN_USABLE_SONARS], 0.0)
        self._is_excluded = [margin < min_margin for margin in margins]


def compute_sigmoid(log_odds: float) -> float:
    return 1 / (1 + approximate_exp(-min(max(log_odds, -12.0), 12.0)))
