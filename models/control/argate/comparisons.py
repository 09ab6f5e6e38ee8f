"""The network's inputs: each ping, compared with earlier pings in a similar direction.

A comparison names no sonar, and its inputs are lengths, angles and times, so it is valid for any car. Weights
are valid only for the inputs that they were trained on: a change here requires a new weights format.
"""

from typing import NamedTuple

from hal import Car, Frame, trig
from models.control.fsm.beam import BeamBuilder
from models.control.fsm.odometry import Odometry

# A comparison's inputs are its context, which doesn't depend on the new reading, then its outcome in one-hot
# encoding, and then the new reading's details. All are from -1 to 1.
CONTEXT_COUNT, OUTCOME_COUNT, INPUT_COUNT = 21, 4, 37
_EQUAL, _LONGER, _SHORTER, _MISSING = (
    tuple(float(index == outcome) for index in range(OUTCOME_COUNT)) for outcome in range(OUTCOME_COUNT)
)

_SECTOR_COUNT = 24
_SECTORS_PER_DEGREE = _SECTOR_COUNT / 360
# Pings that differ by more than these aren't compared.
_MAX_BEARING_DIFFERENCE, _MAX_TRAVEL, _MAX_AGE = 52.0, 0.45, 6.0
_DEGREES_PER_METRE = 100.0  # converts travel to a bearing difference, to select the most similar ping
_RANGE_TOLERANCE, _TOLERANCE_PER_METRE = 0.035, 0.25  # the second is per metre of travel
_RANGE_NOISE = 0.008  # smaller changes are ignored, so that noise doesn't disguise a frozen reading
_MOTION_TIME_CONSTANT = 1.0


class _Ping(NamedTuple):
    time: float
    x: float  # of the sonar's face
    y: float
    bearing: float
    total_distance: float
    total_rotation: float
    range: float | None
    description: tuple[float, ...]  # 7 inputs, which summarize the sonar's readings up to this one


# The pinged sonar's index, the index of the sonar that made the earlier ping, and the network's inputs.
Comparison = tuple[int, int, tuple[float, ...]]


def apply_softsign(value: float, scale: float) -> float:
    """Map `value` to the range (-1, 1). The result is 0.5 where `value` equals `scale`."""
    return value / (abs(value) + scale)


class _SonarHistory:
    def __init__(self, beam_builder: BeamBuilder) -> None:
        self.latest_ping: _Ping | None = None
        self.pings_by_sector: list[_Ping | None] = [None] * _SECTOR_COUNT
        self._beam_builder = beam_builder
        self._run_length = 0  # of consecutive pings with a continuous range, or with no echo
        self._jump_rate = self._distance_at_echo = self._frozen_motion = 0.0

    def build_ping(self, time: float, distance: float | None, odometry: Odometry) -> _Ping:
        previous, total_distance = self.latest_ping, odometry.total_distance
        rotation = 0.0
        if previous:
            travel = total_distance - previous.total_distance
            rotation = odometry.total_rotation - previous.total_rotation
            if distance is None or previous.range is None:
                is_continuous, self._frozen_motion = distance is previous.range, 0.0
            else:
                change = abs(distance - previous.range)
                is_continuous = change < _RANGE_TOLERANCE + travel
                motion = self._frozen_motion + travel + rotation / 400
                self._frozen_motion = motion if change < _RANGE_NOISE else 0.0
            self._run_length = self._run_length + 1 if is_continuous else 0
            self._jump_rate += ((not is_continuous) - self._jump_rate) / 10
        if distance is not None:
            self._distance_at_echo = total_distance
        description = (
            float(distance is not None),
            0.0 if distance is None else 0.6 / (0.6 + distance),
            apply_softsign(self._run_length, 3),
            apply_softsign(rotation, 8),
            self._jump_rate,
            apply_softsign(total_distance - self._distance_at_echo, 1.0),
            apply_softsign(self._frozen_motion, 0.2),
        )
        _, _, x, y, bearing, *_ = self._beam_builder.build_beam(time, distance)
        return _Ping(time, x, y, bearing, total_distance, odometry.total_rotation, distance, description)

    def find_similar_ping(self, ping: _Ping, min_time: float, max_time: float) -> _Ping | None:
        """Return the ping between `min_time` and `max_time` that is most similar to `ping` in its pose."""
        sector, pings = int(ping.bearing * _SECTORS_PER_DEGREE // 1), self.pings_by_sector
        best_ping, min_cost = None, 1e9
        for candidate in (
            pings[sector % _SECTOR_COUNT],
            pings[(sector + 1) % _SECTOR_COUNT],
            self.latest_ping,
        ):
            if (
                candidate
                and min_time < candidate.time < max_time
                and (travel := ping.total_distance - candidate.total_distance) < _MAX_TRAVEL
                and (angle := abs(trig.wrap(ping.bearing - candidate.bearing))) < _MAX_BEARING_DIFFERENCE
                and (cost := angle + _DEGREES_PER_METRE * travel) < min_cost
            ):
                best_ping, min_cost = candidate, cost
        return best_ping


class _PairHistory:
    """Earlier comparisons of one sonar with another. A repeated outcome is less evidence than a new one."""

    def __init__(self) -> None:
        self.time = -1e3
        self.agreement_rate = self.disagreement_rate = self.last_mismatch = 0.0


class PingComparator:
    """Compares each ping with its sonar's previous one, and with each sonar's most similar recent ping."""

    def __init__(self, car: Car, odometry: Odometry) -> None:
        self._odometry = odometry
        self._histories = {
            index: _SonarHistory(BeamBuilder(index, car.sonars[name], odometry))
            for index, name in enumerate(car.sonar_names)
            if name in car.sonars
        }
        self._pairs = {
            index: {other: _PairHistory() for other in self._histories} for index in self._histories
        }
        self._previous_pairs = {index: _PairHistory() for index in self._histories}
        self._smoothing = car.tick / (car.tick + _MOTION_TIME_CONSTANT)
        self._mean_speed = self._mean_turn_rate = 0.0

    def compare_ping(self, frame: Frame) -> list[Comparison]:
        """Process one tick. The result is empty if its sonar didn't respond, or if no ping has an echo."""
        sonar_index, odometry = frame.fresh, self._odometry
        self._mean_speed += (odometry.speed - self._mean_speed) * self._smoothing
        self._mean_turn_rate += (abs(odometry.turn_rate) - self._mean_turn_rate) * self._smoothing
        distance, status, time = frame.sonars[sonar_index]
        if (distance is None and status != "no_echo") or not (history := self._histories.get(sonar_index)):
            return []
        ping, previous = history.build_ping(time, distance, odometry), history.latest_ping
        min_time = max(time - _MAX_AGE, odometry.reset_time)
        references = []
        if previous and previous.time > min_time:
            references.append((sonar_index, previous, self._previous_pairs[sonar_index]))
        for index, pair in self._pairs[sonar_index].items():
            # A sonar's own earlier ping is a second reference only once the car has turned away and back.
            max_time = previous.time - 0.3 if previous and index == sonar_index else time
            if reference := self._histories[index].find_similar_ping(ping, min_time, max_time):
                references.append((index, reference, pair))
        motion = (
            ping.description[3],
            apply_softsign(odometry.speed, 0.1),
            apply_softsign(self._mean_speed, 0.1),
            apply_softsign(self._mean_turn_rate, 40),
        )
        comparisons = []
        for index, reference, pair in references:
            if distance is not None or reference.range is not None:
                relation = float(reference is previous), float(index == sonar_index), *motion
                comparisons.append((sonar_index, index, relation + _compare_pings(ping, reference, pair)))
        history.latest_ping = ping
        history.pings_by_sector[round(ping.bearing * _SECTORS_PER_DEGREE) % _SECTOR_COUNT] = ping
        return comparisons


def _compare_pings(ping: _Ping, reference: _Ping, pair: _PairHistory) -> tuple[float, ...]:
    """Return the inputs that depend on `reference`, and update `pair`."""
    angle = trig.wrap(ping.bearing - reference.bearing)
    mean_bearing, angle = reference.bearing + angle / 2, abs(angle)
    east, north = trig.sin(mean_bearing), trig.cos(mean_bearing)
    x, y = ping.x - reference.x, ping.y - reference.y
    axial, travel = x * east + y * north, ping.total_distance - reference.total_distance
    context = (
        min(angle / _MAX_BEARING_DIFFERENCE, 1.0),
        apply_softsign(angle, 6),
        apply_softsign(axial, 0.06),
        apply_softsign(travel, 0.08),
        apply_softsign(ping.time - reference.time, 1.0),
        apply_softsign(ping.time - pair.time, 1.0),
        pair.agreement_rate,
        pair.disagreement_rate,
    )
    error = change = repetition = 0.0
    if ping.range is None:
        outcome = _MISSING
    elif reference.range is None:
        outcome = _SHORTER
    else:
        error = ping.range + axial - reference.range
        change = max(abs(ping.range - reference.range) - _RANGE_NOISE, 0.0)
        if abs(error) < _RANGE_TOLERANCE + _TOLERANCE_PER_METRE * travel:
            outcome = _EQUAL
        else:  # a bias gives the same mismatch at every obstacle
            outcome = _LONGER if error > 0 else _SHORTER
            repetition, pair.last_mismatch = 0.03 / (0.03 + abs(error - pair.last_mismatch)), error
    pair.time = ping.time
    pair.agreement_rate += ((outcome is _EQUAL) - pair.agreement_rate) / 6
    pair.disagreement_rate += ((repetition > 0) - pair.disagreement_rate) / 6
    details = (
        apply_softsign(error, 0.03),
        apply_softsign(abs(error), 0.02),
        apply_softsign(abs(error), 0.3),
        apply_softsign(change, 0.02),
        repetition,
    )
    return context + reference.description + outcome + ping.description + details
