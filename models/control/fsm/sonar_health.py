"""Classifies each sonar reading, from the sonar's history, the car's motion and the other sonars."""

from collections import deque
from enum import IntEnum
from typing import NamedTuple, Protocol

from hal import Car, Frame, trig
from hal.car import SonarMount
from models.control.fsm.ghost_detector import GhostDetector
from models.control.fsm.odometry import Odometry
from models.control.fsm.sonar_comparison import NO_ECHO_RANGE, SonarComparison

_MIN_VALID_RANGE, _MAX_VALID_RANGE = 0.0205, 3.99  # a working sonar never reports its range limits
_RANGE_TOLERANCE = 0.025
_MAX_RANGE_RATE, _MAX_TRACK_GAP = 1.2, 0.25  # per metre driven; and metres between two echoes of a track
_NO_RESPONSE_PINGS = 4
_MAX_HOLD_TIME = 0.55  # seconds for which a working clone keeps its echo pin high after a ping with no echo
_SUSPECT_LOG_ODDS, _ERRATIC_LOG_ODDS, _MAX_LOG_ODDS = 3.5, 5.5, 8.0
# The log odds that one reading adds.
_JUMP_EVIDENCE, _TURNING_JUMP_EVIDENCE, _RANGE_LIMIT_EVIDENCE = 1.7, 0.7, 2.8
_TRACK_EVIDENCE, _NO_ECHO_EVIDENCE = -1.5, -2.0
_MIN_TURNING_ROTATION = 6.0  # degrees between two pings of a sonar
_MAX_MASKED_FRACTION = 0.5
# Probabilities of a fault, from the comparison with other sonars.
_SUSPECT_PROBABILITY, _RECOVERY_PROBABILITY, _EXCLUSION_PROBABILITY = 0.2, 0.5, 0.9
# Metres added to the trust distance of a side-facing sonar, since fewer obstacles approach from the side.
_LATERAL_TRUST_DISTANCE = 2.7
_AGREEMENT_TRUST_DISTANCE = 0.7  # added to it for an echo that another sonar also measured
_MAX_ADJACENT_ANGLE = 70.0
_ERRATIC_ROLLBACK_TIME, _MAX_ROLLBACK_TIME = 1.2, 15.0


class Reliability(IntEnum):
    """The permitted uses of a reading. Each level includes those below it."""

    UNUSABLE = 0
    UNCONFIRMED = 1  # an isolated echo, which may be false: a reason to brake until the sonar's next ping
    OBSTACLE_ONLY = 2  # the echo is mapped as an obstacle
    NEEDS_CONFIRMATION = 3  # the beam is clear up to the echo, if another sonar confirms it
    TRUSTED = 4  # the beam is clear up to the echo, without confirmation


class ClassifiedReading(NamedTuple):
    range: float | None
    reliability: Reliability
    invalid_since: float | None = None  # set once, when the sonar's readings since that time prove false


# An enum's attributes and a named tuple's constructor are slow, and every tick needs them.
_UNUSABLE, _UNCONFIRMED, _OBSTACLE_ONLY, _NEEDS_CONFIRMATION, _TRUSTED = Reliability
_NO_ECHO_READINGS = [ClassifiedReading(None, reliability) for reliability in Reliability]


class SonarHealthEstimator(Protocol):
    """The steering logic's interface to sonar health. Lists are in the order of `Car.sonar_names`."""

    trust: list[float]
    is_usable: list[bool]  # whether each sonar can observe free space
    hold_time: float  # the seconds for which a clone ignores triggers after a ping with no echo

    def classify_reading(self, frame: Frame, odometry: Odometry) -> ClassifiedReading:
        """Return the range and reliability of the reading at `frame.fresh`."""


class _SonarHistory:
    def __init__(self, mount: SonarMount, trust_distance: float) -> None:
        self.bearing, self.ghost_detector = mount.bearing, GhostDetector(mount.bearing)
        # From the car's centre to the sonar's face, along its axis.
        self.offset = mount.at[0] * trig.sin(mount.bearing) + mount.at[1] * trig.cos(mount.bearing)
        lateral_fraction = min(abs(trig.wrap(mount.bearing)) / 90, 1.0)
        self.trust_distance = trust_distance + _LATERAL_TRUST_DISTANCE * lateral_fraction * lateral_fraction
        self.adjacent_histories: list[_SonarHistory] = []
        # The latest echoes, newest first: the range from the car's centre, and `total_distance` then.
        self.recent_echoes: deque[tuple[float, float]] = deque(maxlen=3)
        self.has_track = False  # whether the last ping had an echo that matched an earlier one
        self.last_response_time = self.last_total_rotation = self.hold_time = 0.0
        self.total_distance_at_echo = -100.0
        self.erratic_log_odds = 0.0  # non-negative log odds that the readings are random
        self.is_erratic = self.is_contradicted = False
        self.no_response_count = 0

    def track_echo(self, centre_range: float, total_distance: float, is_turning: bool) -> bool:
        """Record an echo. Return whether it continues one of this sonar or, in a turn, of an adjacent one."""
        echoes, min_tolerance = self.recent_echoes, 2 * _RANGE_TOLERANCE if is_turning else _RANGE_TOLERANCE
        for history in self.adjacent_histories if is_turning else (self,):
            for earlier_range, earlier_distance in history.recent_echoes:
                distance_moved = total_distance - earlier_distance
                if (
                    abs(centre_range - earlier_range) < min_tolerance + _MAX_RANGE_RATE * distance_moved
                    and distance_moved < _MAX_TRACK_GAP
                ):
                    self.has_track = True
                    break
        if (
            not self.has_track and len(echoes) > 1
        ):  # the range of a moving obstacle changes at a constant rate
            self.has_track = abs(centre_range - 2 * echoes[0][0] + echoes[1][0]) < 2 * _RANGE_TOLERANCE
        echoes.appendleft((centre_range, total_distance))
        if not self.has_track:
            self.add_evidence(_TURNING_JUMP_EVIDENCE if is_turning else _JUMP_EVIDENCE)
            return False
        self.total_distance_at_echo = total_distance
        if self.erratic_log_odds:
            self.add_evidence(_TRACK_EVIDENCE)
        return True

    def add_evidence(self, log_odds: float) -> None:
        self.erratic_log_odds = min(max(self.erratic_log_odds + log_odds, 0.0), _MAX_LOG_ODDS)
        self.is_erratic = self.erratic_log_odds > (0.0 if self.is_erratic else _ERRATIC_LOG_ODDS)


def _find_adjacent_sonars(car: Car, name: str) -> list[str]:
    """Return `name`, and the nearest sonar by bearing on each side of it, within `_MAX_ADJACENT_ANGLE`."""
    angles = {
        other: trig.wrap(mount.bearing - car.sonars[name].bearing) for other, mount in car.sonars.items()
    }
    names = sorted(
        (other for other in angles if abs(angles[other]) <= _MAX_ADJACENT_ANGLE), key=angles.__getitem__
    )
    index = names.index(name)
    return names[max(index - 1, 0) : index + 2]


class RuleBasedSonarHealth:
    """Excludes a sonar while it is unresponsive, erratic, frozen, or contradicted by the others."""

    def __init__(self, car: Car, trust_distance: float = 0.3) -> None:
        """After an echo, a forward sonar is assumed not to be blind for `trust_distance` metres."""
        histories = {name: _SonarHistory(mount, trust_distance) for name, mount in car.sonars.items()}
        for name, history in histories.items():
            history.adjacent_histories = [histories[other] for other in _find_adjacent_sonars(car, name)]
        self._histories = [histories.get(name) for name in car.sonar_names]
        self.is_usable = [history is not None for history in self._histories]
        self.trust = [float(is_usable) for is_usable in self.is_usable]
        self.hold_time = 0.0
        self._comparison = SonarComparison(len(car.sonar_names))
        self._last_sonar_index = 0

    def classify_reading(self, frame: Frame, odometry: Odometry) -> ClassifiedReading:
        sonar_index = frame.fresh
        previous_index, self._last_sonar_index = self._last_sonar_index, sonar_index
        if (history := self._histories[sonar_index]) is None:
            return _NO_ECHO_READINGS[_UNUSABLE]
        distance, status, time = frame.sonars[sonar_index]
        if distance is None and status != "no_echo":
            self._record_missing_response(sonar_index, history, status == "busy", time)
            return _NO_ECHO_READINGS[_UNUSABLE]
        if history.hold_time:  # the pin was released in time, so the sonar is a clone
            self.hold_time, history.hold_time = max(self.hold_time, history.hold_time), 0.0
        history.no_response_count, history.last_response_time = 0, time
        is_turning = odometry.total_rotation - history.last_total_rotation > _MIN_TURNING_ROTATION
        history.last_total_rotation = odometry.total_rotation
        had_track, history.has_track = history.has_track, False
        reliability, ghost_detector, total_distance = (
            _TRUSTED,
            history.ghost_detector,
            odometry.total_distance,
        )
        if distance is None:
            if ghost_detector.is_active:
                ghost_detector.is_ghost(None, time, odometry)
            if history.erratic_log_odds:
                history.add_evidence(_NO_ECHO_EVIDENCE)
            if had_track and not is_turning:  # the echo was probably missed
                reliability = _UNUSABLE
        elif ghost_detector.is_ghost(distance, time, odometry):
            reliability = _UNUSABLE
        elif not _MIN_VALID_RANGE < distance < _MAX_VALID_RANGE:
            history.add_evidence(_RANGE_LIMIT_EVIDENCE)
            reliability = _UNUSABLE
        elif (
            distance == frame.sonars[previous_index][0] and previous_index != sonar_index  # crosstalk
        ) or not history.track_echo(distance + history.offset, total_distance, is_turning):
            reliability = _UNCONFIRMED
        comparison = self._comparison
        if reliability and not history.is_erratic:
            centre_range = NO_ECHO_RANGE if distance is None else distance + history.offset
            comparison.add_observation(sonar_index, time, history.bearing, centre_range, odometry)

        probability = comparison.fault_probabilities[sonar_index]
        if (
            probability > (_RECOVERY_PROBABILITY if history.is_contradicted else _EXCLUSION_PROBABILITY)
            or history.is_erratic
            or ghost_detector.masked_fraction > _MAX_MASKED_FRACTION
        ):
            return self._exclude_sonar(sonar_index, history, time, distance, reliability)
        history.is_contradicted, self.is_usable[sonar_index] = False, True
        self.trust[sonar_index] = (1 - probability) * (1 - history.erratic_log_odds / (2 * _MAX_LOG_ODDS))
        if reliability is _TRUSTED:
            trust_start = total_distance - history.trust_distance
            if history.erratic_log_odds > _SUSPECT_LOG_ODDS:
                reliability = _OBSTACLE_ONLY
            elif history.total_distance_at_echo <= trust_start or (
                (
                    comparison.agreement_distances[sonar_index] < trust_start - _AGREEMENT_TRUST_DISTANCE
                    or probability > _SUSPECT_PROBABILITY
                )
                and self.is_usable.count(True) > 1
            ):
                reliability = _NEEDS_CONFIRMATION
        if distance is None or not reliability:
            return _NO_ECHO_READINGS[reliability]
        return tuple.__new__(ClassifiedReading, (distance, reliability, None))

    def _record_missing_response(
        self, sonar_index: int, history: _SonarHistory, is_busy: bool, time: float
    ) -> None:
        history.hold_time = time - history.last_response_time if is_busy else 0.0
        if not is_busy or history.hold_time > _MAX_HOLD_TIME:
            history.hold_time = 0.0
            history.no_response_count += _NO_RESPONSE_PINGS if is_busy else 1
            if history.no_response_count >= _NO_RESPONSE_PINGS:
                self.is_usable[sonar_index], self.trust[sonar_index] = False, 0.0

    def _exclude_sonar(
        self,
        sonar_index: int,
        history: _SonarHistory,
        time: float,
        distance: float | None,
        reliability: Reliability,
    ) -> ClassifiedReading:
        """Mark the sonar as unusable. Return its reading, with the fault's start if it is newly detected."""
        comparison, ghost_detector = self._comparison, history.ghost_detector
        was_contradicted, was_usable = history.is_contradicted, self.is_usable[sonar_index]
        history.is_contradicted = comparison.fault_probabilities[sonar_index] > (
            _RECOVERY_PROBABILITY if was_contradicted else _EXCLUSION_PROBABILITY
        )
        self.is_usable[sonar_index], self.trust[sonar_index] = False, 0.0
        invalid_since, ghost_detector.start_time = ghost_detector.start_time, None
        if history.is_contradicted and not was_contradicted:
            invalid_since = max(comparison.agreement_times[sonar_index], time - _MAX_ROLLBACK_TIME)
        elif history.is_erratic and was_usable:
            invalid_since = time - _ERRATIC_ROLLBACK_TIME
        if history.is_erratic or history.is_contradicted or distance is None or not reliability:
            return ClassifiedReading(None, _UNUSABLE, invalid_since)
        # An obstacle that is nearer than a ghost still returns its echo.
        return ClassifiedReading(distance, min(reliability, _OBSTACLE_ONLY), invalid_since)
