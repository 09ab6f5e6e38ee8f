"""Converts the sonars' fault probabilities to reliability levels for fsm's steering."""

from hal import Frame
from models.control.argate.fault_filter import FaultFilter
from models.control.fsm.odometry import Odometry
from models.control.fsm.sonar_health import ClassifiedReading, Reliability, SonarHealthEstimator

_CONFIRMATION_PROBABILITY = 0.12  # above this, a sonar's free space needs a second sonar's confirmation
_EXCLUSION_PROBABILITY, _RECOVERY_PROBABILITY = 0.35, 0.2
_REJECTION_PROBABILITY = 0.95  # above this, an excluded sonar's echoes are discarded
_MAX_ROLLBACK_TIME = 15.0


class AgreementSonarHealth:
    """Restricts the readings that `rule_based_health` accepts, by each sonar's probability of a fault."""

    def __init__(self, fault_filter: FaultFilter, rule_based_health: SonarHealthEstimator) -> None:
        self._filter, self._rule_based_health = fault_filter, rule_based_health
        self.trust, self.is_usable = list(rule_based_health.trust), list(rule_based_health.is_usable)
        self.hold_time = rule_based_health.hold_time
        self._is_excluded, self._is_rejected = [False] * len(self.trust), [False] * len(self.trust)
        self._last_healthy_times = [0.0] * len(self.trust)

    def classify_reading(self, frame: Frame, odometry: Odometry) -> ClassifiedReading:
        index, rule_based_health = frame.fresh, self._rule_based_health
        distance, reliability, invalid_since = rule_based_health.classify_reading(frame, odometry)
        self._filter.add_frame(frame)
        probability, is_usable = self._filter.fault_probabilities[index], rule_based_health.is_usable[index]
        self._is_excluded[index] = is_excluded = self._should_exclude(index, probability)
        self.is_usable[index], self.hold_time = is_usable and not is_excluded, rule_based_health.hold_time
        self.trust[index] = 1 - probability if is_usable else 0.0
        was_rejected = self._is_rejected[index]
        self._is_rejected[index] = is_excluded and probability > _REJECTION_PROBABILITY
        if self._is_rejected[index]:
            if not was_rejected and invalid_since is None:
                invalid_since = max(self._last_healthy_times[index], frame.time - _MAX_ROLLBACK_TIME)
            return ClassifiedReading(None, Reliability.UNUSABLE, invalid_since)
        if is_excluded:
            reliability = min(reliability, Reliability.OBSTACLE_ONLY)
        elif probability > _CONFIRMATION_PROBABILITY:
            reliability = min(reliability, Reliability.NEEDS_CONFIRMATION)
        else:
            self._last_healthy_times[index] = frame.time
        return ClassifiedReading(distance, reliability, invalid_since)

    def _should_exclude(self, index: int, probability: float) -> bool:
        """Exclude a suspect sonar only if others that are more probably healthy can replace it."""
        if probability < (_RECOVERY_PROBABILITY if self._is_excluded[index] else _EXCLUSION_PROBABILITY):
            return False
        replacement_count = sum(
            is_usable and other_index != index and other_probability < _EXCLUSION_PROBABILITY
            for other_index, (is_usable, other_probability) in enumerate(
                zip(self._rule_based_health.is_usable, self._filter.fault_probabilities, strict=True)
            )
        )
        return replacement_count >= (1 if probability > _REJECTION_PROBABILITY else 2)
