"""Reverses the car after a bumper contact, or until a rectangular body has room to turn."""

from hal import Car
from models.control.fsm.dimensions import compute_planning_radius, get_rear_sonars
from models.control.fsm.free_space import SECTOR_ANGLE
from models.control.fsm.navigator import Navigator
from models.control.fsm.odometry import DEGREES_PER_RADIAN, Odometry

# Distances, as multiples of the planning radius.
_MIN_REVERSAL_RADII, _MIN_FREE_DISTANCE_RADII, _MAX_RETRACE_RADII = 0.8, 0.15, 20.0
_LOOKAHEAD_RADII = 2.0
_STEERING_SECTOR_OFFSETS = (0, -1, 1, -2, 2, -3, 3)


class Reversal:
    """Without a working rear sonar, the car reverses only over the distance that it has just driven.

    Attributes:
        is_active: Whether the car is reversing.
        is_blocked: Whether reversing has failed to free the current turn, so that the car tries advancing.
        heading: The heading that the car steers to while it reverses.
    """

    def __init__(self, car: Car, odometry: Odometry, navigator: Navigator, is_usable: list[bool]) -> None:
        """`is_usable` tells which sonars work. Its owner updates it in place."""
        self.is_active = self.is_blocked = False
        self.heading = 0.0
        self._rear_indices = [car.sonar_names.index(name) for name in get_rear_sonars(car)]
        self._car, self._odometry, self._navigator = car, odometry, navigator
        self._radius = compute_planning_radius(car)
        self._is_usable = is_usable
        self._retrace_distance = 0.0
        self._min_end_distance = 0.0  # the value of `odometry.total_distance`

    def update_state(self, is_turn_blocked: bool) -> None:
        """Account for the last tick's motion, and end the reversal if it is complete or blocked."""
        car, odometry = self._car, self._odometry
        # A turn in place moves the rear off the driven path.
        turn_arc = abs(odometry.turn_rate) / DEGREES_PER_RADIAN * car.radius
        progress = odometry.speed if self.is_active else odometry.speed - turn_arc / 2
        self._retrace_distance = min(
            max(self._retrace_distance + progress * car.tick, 0.0), _MAX_RETRACE_RADII * self._radius
        )
        self.is_blocked &= is_turn_blocked
        if self.is_active:
            self._choose_heading()
        if self.is_active and not self._has_room(self.heading):
            self.is_active, self.is_blocked = False, True
        elif not is_turn_blocked and odometry.total_distance > self._min_end_distance:
            self.is_active = False

    def try_start(self) -> None:
        if self.is_active:
            return
        self.heading = self._odometry.heading
        self._choose_heading()
        self.is_active = self._has_room(self.heading)
        self.is_blocked = not self.is_active
        self._min_end_distance = self._odometry.total_distance + _MIN_REVERSAL_RADII * self._radius

    def get_free_distance(self, heading: float) -> float:
        """Return how far the car may reverse at `heading`. The map contains the rear sonars' echoes."""
        free_distance = self._navigator.get_free_distance(heading + 180)
        return free_distance if self._has_rear_sonar() else min(free_distance, self._retrace_distance)

    def is_rear_obstructed(self) -> bool:
        """Return whether the car has a working rear sonar, and no room to reverse."""
        return self._has_rear_sonar() and not self._has_room(self._odometry.heading)

    def _has_rear_sonar(self) -> bool:
        return any(self._is_usable[index] for index in self._rear_indices)

    def _choose_heading(self) -> None:
        """Keep `heading` if it is clear, or else change it to a reachable one with more free distance."""
        lookahead_distance, current_heading = _LOOKAHEAD_RADII * self._radius, self._odometry.heading
        if self.get_free_distance(self.heading) >= lookahead_distance:
            return
        turns = (
            offset * SECTOR_ANGLE
            for offset in _STEERING_SECTOR_OFFSETS
            if not self._navigator.find_turn_obstruction(offset * SECTOR_ANGLE)
        )
        self.heading = max(
            (current_heading + turn for turn in turns),
            key=lambda heading: min(self.get_free_distance(heading), lookahead_distance),
        )

    def _has_room(self, heading: float) -> bool:
        return self.get_free_distance(heading) > _MIN_FREE_DISTANCE_RADII * self._radius
