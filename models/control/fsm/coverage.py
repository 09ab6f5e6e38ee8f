"""Tracks which directions have been observed clear, and computes the scan that covers stale ones."""

from collections.abc import Sequence
from math import ceil, floor
from typing import NamedTuple

from hal import Car, trig
from models.control.fsm.beam import MAX_EDGE_RANGE, Beam
from models.control.fsm.odometry import Odometry

_SECTOR_COUNT = 36
_SECTOR_ANGLE = 360 / _SECTOR_COUNT
_SECTOR_VECTORS = [
    (trig.sin(sector * _SECTOR_ANGLE), trig.cos(sector * _SECTOR_ANGLE)) for sector in range(_SECTOR_COUNT)
]
# Half-angles of a beam's coverage. From the car's centre a beam subtends less than its own width. Driving
# straight sweeps the gaps between beams.
_HALF_BEAM_NEAR, _HALF_BEAM, _HALF_BEAM_SWEPT = 11.0, 17.0, 23.0
_NEAR_CLEARANCE = 0.3
_AIM_MARGIN = 9.0
_FORWARD_HALF_ANGLE = 75.0
_LATERAL_AGEING_FACTOR = 0.35  # an observation also expires with travel that isn't toward its sector
_CLEARANCE_MARGIN = 0.19
_LOOKAHEAD_DISTANCE = 0.1


class _Observation(NamedTuple):
    x: float
    y: float
    total_distance: float
    clearance: float
    sonar_index: int


_NO_OBSERVATION = _Observation(0.0, 0.0, 0.0, -1.0, -1)


class CoverageTracker:
    """Stores the latest confirmed observation of each sector.

    An obstacle reflects from its nearest point. If a sector had no echo within some range, the car can
    therefore advance that far in its direction. A blind sonar is indistinguishable from open space, so an
    observation by a sonar without a recent echo is used only once a second sonar confirms it.
    """

    def __init__(self, car: Car, odometry: Odometry) -> None:
        self._odometry = odometry
        self._sonar_bearings = [
            car.sonars[name].bearing if name in car.sonars else 0.0 for name in car.sonar_names
        ]
        self._min_clearance = max(car.speed * 0.3, 0.04)
        self._max_clearance = max(MAX_EDGE_RANGE - _CLEARANCE_MARGIN, self._min_clearance)
        self._confirmed_observations = [_NO_OBSERVATION] * _SECTOR_COUNT
        self._unconfirmed_observations = [_NO_OBSERVATION] * _SECTOR_COUNT
        self._fitted_count = self._usable_count = len(car.sonars)  # of sonars, as of the last scan decision

    def record_beam(self, beam: Beam, is_trusted: bool, is_driving_straight: bool) -> None:
        odometry = self._odometry
        confirmed, unconfirmed = self._confirmed_observations, self._unconfirmed_observations
        clearance = self._max_clearance
        if beam.range is not None and beam.range < MAX_EDGE_RANGE:
            clearance = max(beam.range - _CLEARANCE_MARGIN, beam.range / 2, self._min_clearance)
        observation = _Observation(
            odometry.x, odometry.y, odometry.total_distance, clearance, beam.sonar_index
        )
        half_angle = _HALF_BEAM_SWEPT if is_driving_straight else _HALF_BEAM
        # A beam's edge may clear a near obstacle only if the adjacent beam will detect what it misses.
        can_edge_clear = is_driving_straight and self._usable_count == self._fitted_count
        for sector in range(
            ceil((beam.bearing - half_angle) / _SECTOR_ANGLE),
            floor((beam.bearing + half_angle) / _SECTOR_ANGLE) + 1,
        ):
            if (
                not can_edge_clear
                and abs(sector * _SECTOR_ANGLE - beam.bearing) > _HALF_BEAM_NEAR
                and 0 < confirmed[sector % _SECTOR_COUNT].clearance < _NEAR_CLEARANCE < clearance
            ):
                continue
            sector %= _SECTOR_COUNT
            previous_observation = unconfirmed[sector]
            if is_trusted:
                confirmed[sector] = observation
            elif (
                previous_observation.sonar_index != beam.sonar_index
                and previous_observation.total_distance >= confirmed[sector].total_distance
            ):
                # Either sonar could read long, so keep the smaller clearance.
                confirmed[sector] = (
                    observation
                    if clearance
                    < previous_observation.clearance
                    - (odometry.total_distance - previous_observation.total_distance)
                    else previous_observation
                )
            unconfirmed[sector] = observation

    def invalidate_observations(self, sonar_index: int | None = None) -> None:
        """Discard the observations of one sonar, or of all."""
        for observations in (self._confirmed_observations, self._unconfirmed_observations):
            observations[:] = [
                _NO_OBSERVATION if sonar_index in (None, observation.sonar_index) else observation
                for observation in observations
            ]

    def get_scan_heading(self, course: float, is_usable: Sequence[bool], is_scanning: bool) -> float | None:
        """Return the heading to turn to before continuing along `course`, or None if no scan is needed."""
        self._usable_count = sum(is_usable)
        if not is_scanning and not self._find_stale_sectors(course, 0.0):
            return None
        # One long scan is faster than two short ones, so include the sectors that will expire within
        # `_LOOKAHEAD_DISTANCE`.
        covering_turns = (
            self._compute_covering_turn(sector, is_usable)
            for sector in self._find_stale_sectors(course, _LOOKAHEAD_DISTANCE)
        )
        turns = [turn for turn in covering_turns if turn is not None]
        if not turns:
            return None
        smallest_turn = min(turns, key=abs)
        return self._odometry.heading + (
            max(turns) if smallest_turn > 0 else min(turns) if smallest_turn < 0 else 0.0
        )

    def _find_stale_sectors(self, course: float, lookahead_distance: float) -> list[int]:
        odometry, stale_sectors = self._odometry, []
        x, y, total_distance = odometry.x, odometry.y, odometry.total_distance
        for sector in range(
            ceil((course - _FORWARD_HALF_ANGLE) / _SECTOR_ANGLE),
            floor((course + _FORWARD_HALF_ANGLE) / _SECTOR_ANGLE) + 1,
        ):
            observed_x, observed_y, observed_at_distance, clearance, _ = self._confirmed_observations[
                sector % _SECTOR_COUNT
            ]
            if total_distance - observed_at_distance >= clearance - lookahead_distance:
                east, north = _SECTOR_VECTORS[sector % _SECTOR_COUNT]
                consumed_clearance = max(
                    (x - observed_x) * east + (y - observed_y) * north,
                    _LATERAL_AGEING_FACTOR * (total_distance - observed_at_distance),
                )
                if consumed_clearance >= max(clearance - lookahead_distance, clearance / 2):
                    stale_sectors.append(sector)
        return stale_sectors

    def _compute_covering_turn(self, sector: int, is_usable: Sequence[bool]) -> float | None:
        unconfirmed_observation = self._unconfirmed_observations[sector % _SECTOR_COUNT]
        excluded_sonar_index = (
            unconfirmed_observation.sonar_index
            if self._odometry.total_distance - unconfirmed_observation.total_distance < _LOOKAHEAD_DISTANCE
            else -1
        )
        turns = [
            trig.wrap(sector * _SECTOR_ANGLE - self._odometry.heading - bearing)
            for sonar_index, bearing in enumerate(self._sonar_bearings)
            if is_usable[sonar_index] and sonar_index != excluded_sonar_index
        ]
        if not turns:
            return None
        turn = min(turns, key=abs)
        is_near = 0 < self._confirmed_observations[sector % _SECTOR_COUNT].clearance < _NEAR_CLEARANCE
        tolerance = (_HALF_BEAM_NEAR if is_near else _HALF_BEAM) - _AIM_MARGIN
        return turn - min(max(turn, -tolerance), tolerance)
