"""Extrapolates the wall that the car is driving beside.

A smooth wall returns echoes only from the foot of the perpendicular, so its map ends abreast of the car.
Without extrapolation the car would repeatedly steer into the part that is ahead.
"""

from typing import NamedTuple

from hal import trig

_PARALLEL_COSINE = trig.cos(12)
_MAX_OFFSET, _MAX_OFFSET_PER_METRE = 0.02, 0.1  # of an echo from the wall's line
_MAX_AGE = 1.5  # seconds without an echo, as during a scan
_MIN_LENGTH_SPACINGS, _MAX_EXTRAPOLATED_POINTS = 1.0, 3
_MAX_OVERRUN_SPACINGS = 0.7  # the wall has ended when the car is this far past its last echo


class _Wall(NamedTuple):
    x: float  # of the last echo
    y: float
    east: float  # the normal, away from the car
    north: float
    length: float  # from the first echo to the last; positive in the direction (north, -east)
    time: float


class WallTracker:
    """Tracks one run of collinear echoes. `spacing` is the distance between extrapolated points."""

    def __init__(self, spacing: float) -> None:
        self._spacing = spacing
        self._wall: _Wall | None = None

    def add_echo(self, x: float, y: float, east: float, north: float, time: float) -> None:
        """Add an echo from (`x`, `y`), whose direction (`east`, `north`) was triangulated."""
        wall, length = self._wall, 0.0
        if wall and time - wall.time < _MAX_AGE and wall.east * east + wall.north * north > _PARALLEL_COSINE:
            offset_x, offset_y = x - wall.x, y - wall.y
            along = offset_x * north - offset_y * east
            if abs(offset_x * east + offset_y * north) < _MAX_OFFSET + _MAX_OFFSET_PER_METRE * abs(along):
                # The normal is filtered, so that the echoes of a post soon differ from it.
                east, north = (3 * wall.east + east) / 4, (3 * wall.north + north) / 4
                length = wall.length + along
        self._wall = _Wall(x, y, east, north, length, time)

    def extrapolate_points(self, car_x: float, car_y: float, time: float) -> list[tuple[float, float]]:
        """Return points beyond the last echo, over at most twice the wall's observed length."""
        wall, spacing = self._wall, self._spacing
        if not wall or abs(wall.length) < _MIN_LENGTH_SPACINGS * spacing or time - wall.time > _MAX_AGE:
            return []
        east, north = (wall.north, -wall.east) if wall.length > 0 else (-wall.north, wall.east)
        if (car_x - wall.x) * east + (car_y - wall.y) * north > _MAX_OVERRUN_SPACINGS * spacing:
            return []
        point_count = min(int(2 * abs(wall.length) / spacing), _MAX_EXTRAPOLATED_POINTS)
        return [
            (wall.x + index * spacing * east, wall.y + index * spacing * north)
            for index in range(1, point_count + 1)
        ]
