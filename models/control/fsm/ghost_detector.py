"""Detects a range that the car's own motion doesn't change: a frozen reading, or an echo from the floor."""

from math import copysign

from hal import trig
from models.control.fsm.odometry import DEGREES_PER_RADIAN, Odometry

_MATCH_TOLERANCE, _MASK_TOLERANCE = 0.015, 0.04  # of a candidate range, and of a detected one
_MAX_ECHO_ANGLE = 35.0  # from a sonar's axis
# A real echo can't keep its range while the car approaches it by this distance, or turns away by this angle.
_MAX_APPROACH, _MAX_ROTATION_SPAN = 0.07, 100.0
# One match counts for at most these, since it can be another obstacle that happens to be at the same range.
_MAX_APPROACH_PER_MATCH, _MAX_ROTATION_PER_MATCH = 0.024, 35.0
_MIN_MATCH_COUNT, _MAX_MISS_COUNT = 4, 8
_MAX_REPEAT_COUNT = 3  # of one pulse width while the car moves; a real sonar has microseconds of noise
_MASK_TIMEOUT_PINGS = 40


class GhostDetector:
    """Tracks one sonar's most persistent recent range, and masks it once no real obstacle could explain it.

    Attributes:
        is_active: Whether it has a candidate or a masked range. If not, a ping with no echo has no effect.
        masked_fraction: The recent fraction of pings that were masked.
        start_time: The time at which a newly masked range first appeared, or None. The caller clears it.
    """

    def __init__(self, bearing: float) -> None:
        self.is_active, self.masked_fraction = False, 0.0
        self.start_time: float | None = None
        # The least that a real range changes per metre driven. It is 0 for a sonar that can follow a wall.
        self._min_range_rate = max(trig.cos(90 - abs(90 - abs(trig.wrap(bearing))) + _MAX_ECHO_ANGLE), 0.0)
        self._masked_range = self._range = self._last_range = -1.0
        self._match_count = self._miss_count = self._repeat_count = self._unmasked_ping_count = 0
        self._first_match_time = self._last_distance = self._last_rotation = 0.0
        self._approach = self._rotation = self._min_rotation = self._max_rotation = 0.0

    def is_ghost(self, distance: float | None, time: float, odometry: Odometry) -> bool:
        """Process one ping, whose `distance` is None without an echo. Return whether to discard its echo."""
        if self._masked_range > 0:
            if distance is not None and abs(distance - self._masked_range) < _MASK_TOLERANCE:
                self.masked_fraction += (1 - self.masked_fraction) / 4
                self._unmasked_ping_count = 0
                return True
            self.masked_fraction *= 0.8
            self._unmasked_ping_count += 1
            if self._unmasked_ping_count > _MASK_TIMEOUT_PINGS:
                self._masked_range, self.masked_fraction = -1.0, 0.0
        if distance is None or abs(distance - self._range) > _MATCH_TOLERANCE:
            self._miss_count += 1
            if self._miss_count > _MAX_MISS_COUNT or self._miss_count > 2 * self._match_count:
                self._range, self.is_active = -1.0, self._masked_range > 0
            if distance is not None and (self._range < 0 or self._match_count == 1):
                self._range, self._match_count, self._miss_count, self.is_active = distance, 1, 0, True
                self._first_match_time = time
                self._last_distance, self._last_rotation = odometry.net_distance, odometry.net_rotation
            return False
        if not self._add_match(distance, odometry):
            return False
        self._masked_range, self._range, self.start_time = self._range, -1.0, self._first_match_time
        self.masked_fraction, self._unmasked_ping_count = 1.0, 0
        return True

    def _add_match(self, distance: float, odometry: Odometry) -> bool:
        """Add an echo at the candidate range. Return whether the car's motion now excludes a real one."""
        if self._match_count == 1:
            self._last_range, self._repeat_count = self._range, 0
            self._approach = self._rotation = self._min_rotation = self._max_rotation = 0.0
        self._match_count, self._miss_count = self._match_count + 1, 0
        self._range += (distance - self._range) / self._match_count
        if distance != self._last_range:
            self._last_range, self._repeat_count = distance, 0
        elif odometry.motor_load > odometry.min_command:
            self._repeat_count += 1
        travel, turn = (
            odometry.net_distance - self._last_distance,
            odometry.net_rotation - self._last_rotation,
        )
        self._last_distance, self._last_rotation = odometry.net_distance, odometry.net_rotation
        self._approach += copysign(min(abs(travel) * self._min_range_rate, _MAX_APPROACH_PER_MATCH), travel)
        # Driving around an obstacle turns the car without moving the obstacle in the beam.
        parallax = abs(travel) / (distance + _MATCH_TOLERANCE) * DEGREES_PER_RADIAN
        if abs(turn) > parallax:
            self._rotation += copysign(min(abs(turn) - parallax, _MAX_ROTATION_PER_MATCH), turn)
            self._min_rotation = min(self._min_rotation, self._rotation)
            self._max_rotation = max(self._max_rotation, self._rotation)
        return self._match_count >= _MIN_MATCH_COUNT and (
            self._repeat_count > _MAX_REPEAT_COUNT
            or self._max_rotation - self._min_rotation > _MAX_ROTATION_SPAN
            or abs(self._approach) > _MAX_APPROACH
        )
