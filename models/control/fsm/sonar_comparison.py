"""Compares the sonars' observations of the same direction, and infers which sonar is faulty.

This exposes the faults whose readings are plausible in themselves: bias, drift, delay and blindness.
"""

from itertools import combinations

from hal import trig
from models.control.fsm.odometry import Odometry

_SECTOR_COUNT = 24
_SECTORS_PER_DEGREE = _SECTOR_COUNT / 360
# Observations that differ by more than these aren't compared.
_MAX_BEARING_DIFFERENCE, _MAX_DISPLACEMENT, _MAX_AGE = 9.0, 0.2, 3.0
_MAX_DISAGREEMENT_RANGE = 1.2  # further away, the beam is narrow and echoes are intermittent
# The tolerance grows with the displacement, because an echo can come from anywhere in the beam.
_RANGE_TOLERANCE, _LATERAL_TOLERANCE_FRACTION, _AXIAL_TOLERANCE_FRACTION = 0.04, 0.45, 0.15
NO_ECHO_RANGE = 1e3
# The likelihood of each result if either sonar is faulty, relative to that if both work.
_AGREEMENT_RATIO, _DISAGREEMENT_RATIO = 0.15, 2.2
_MIN_PAIR_RATIO, _MAX_PAIR_RATIO = 0.05, 500.0
_PRIOR_ODDS = 0.03
_DECAY_PERIOD, _DECAY_FRACTION = 2.0, 0.15  # evidence expires, since a fault can begin or end at any time

# The sonar's index, the time, the beam's bearing, the car's x and y, and the range from the car's centre.
_Observation = tuple[int, float, float, float, float, float]


class SonarComparison:
    """Keeps a likelihood ratio for each pair of sonars, from which up to two faulty ones are identified.

    Attributes:
        fault_probabilities: For each sonar.
        agreement_times: The time of each sonar's last echo that another sonar also measured.
        agreement_distances: The value of `odometry.total_distance` at that time.
    """

    def __init__(self, sonar_count: int) -> None:
        self.fault_probabilities = [_PRIOR_ODDS] * sonar_count
        self.agreement_times, self.agreement_distances = [0.0] * sonar_count, [-100.0] * sonar_count
        self._pair_ratios = dict.fromkeys(combinations(range(sonar_count), 2), 1.0)
        self._observations: list[_Observation | None] = [None] * _SECTOR_COUNT  # the latest of each sector
        self._next_decay_time = _DECAY_PERIOD

    def add_observation(
        self, sonar_index: int, time: float, mount_bearing: float, centre_range: float, odometry: Odometry
    ) -> None:
        """Compare a ping with the last one in its direction, if another sonar made that, and replace it."""
        bearing, observations = odometry.heading + mount_bearing, self._observations
        sector = round(bearing * _SECTORS_PER_DEGREE) % _SECTOR_COUNT
        observation = sonar_index, time, bearing, odometry.x, odometry.y, centre_range
        reference, observations[sector] = observations[sector], observation
        if reference and reference[0] != sonar_index and reference[5] + centre_range < 2 * NO_ECHO_RANGE:
            self._compare_observations(observation, reference, odometry)
        if time > self._next_decay_time:
            self._next_decay_time = time + _DECAY_PERIOD
            self._decay_evidence()

    def _compare_observations(
        self, observation: _Observation, reference: _Observation, odometry: Odometry
    ) -> None:
        sonar_index, time, bearing, x, y, measured_range = observation
        other_index, other_time, other_bearing, other_x, other_y, other_range = reference
        x, y = x - other_x, y - other_y
        if (
            time - other_time > _MAX_AGE
            or other_time < odometry.reset_time
            or x * x + y * y > _MAX_DISPLACEMENT * _MAX_DISPLACEMENT
            or abs(trig.wrap(bearing - other_bearing)) > _MAX_BEARING_DIFFERENCE
        ):
            return
        east, north = trig.sin(bearing), trig.cos(bearing)
        axial, lateral = x * east + y * north, x * north - y * east
        tolerance = _LATERAL_TOLERANCE_FRACTION * abs(lateral) + _AXIAL_TOLERANCE_FRACTION * abs(axial)
        if abs(measured_range + axial - other_range) < _RANGE_TOLERANCE + tolerance:
            ratio = _AGREEMENT_RATIO
            for index in (sonar_index, other_index):
                self.agreement_times[index], self.agreement_distances[index] = time, odometry.total_distance
        elif min(measured_range, other_range) < _MAX_DISAGREEMENT_RANGE:
            ratio = _DISAGREEMENT_RATIO
        else:
            return
        pair = (sonar_index, other_index) if sonar_index < other_index else (other_index, sonar_index)
        self._pair_ratios[pair] = min(max(self._pair_ratios[pair] * ratio, _MIN_PAIR_RATIO), _MAX_PAIR_RATIO)
        self._update_probabilities()

    def _decay_evidence(self) -> None:
        for pair, ratio in self._pair_ratios.items():
            self._pair_ratios[pair] = (
                ratio + (1 - ratio) * _DECAY_FRACTION
                if ratio > 1
                else ratio / (1 + (ratio - 1) * _DECAY_FRACTION)
            )
        self._update_probabilities()

    def _update_probabilities(self) -> None:
        """Sum the posterior over the hypotheses that no sonar, one sonar or one pair is faulty."""
        single_odds = [_PRIOR_ODDS] * len(self.fault_probabilities)
        for (first, second), ratio in self._pair_ratios.items():
            single_odds[first] *= ratio
            single_odds[second] *= ratio
        odds, total_odds = single_odds.copy(), 1.0
        for value in single_odds:  # `sum` rounds differently from Python 3.12 on
            total_odds += value
        for (first, second), ratio in self._pair_ratios.items():
            pair_odds = single_odds[first] * single_odds[second] / ratio
            odds[first] += pair_odds
            odds[second] += pair_odds
            total_odds += pair_odds
        self.fault_probabilities = [value / total_odds for value in odds]
