"""Remembers reflectors that have just left a forward sonar's beam.

Near the body, adjacent beams leave a blind wedge several centimetres wide. A corner in it stays undetected
if the car turns toward it while advancing. Its only trace is an echo that ends, or that lasts for one ping.
"""

from math import sqrt
from typing import NamedTuple

from hal import Car, trig
from models.control.fsm.beam import Beam
from models.control.fsm.dimensions import get_forward_sonars

_MAX_RANGE, _MAX_ISOLATED_RANGE = 0.5, 0.35
_MIN_RANGE_JUMP = 0.06
_BEAM_EDGE_ANGLE, _INSIDE_BEAM_COSINE = 27.0, trig.cos(18)
_MIN_ROTATION = 4.0  # degrees between two pings; above it, the turn tells on which side the reflector left
_MAX_FRONT_BEARING = 20.0  # beyond it, driving straight moves a reflector out at the harmless rear edge
_LIFETIME = 2.5
# Above this fraction of recent pings, as with crosstalk, isolated echoes are mostly false, and are ignored.
_MAX_ISOLATED_FRACTION, _FRACTION_WINDOW_PINGS = 0.22, 100


class _LostEcho(NamedTuple):
    x: float
    y: float
    expiry_time: float


class LostEchoTracker:
    """`positions` are where a lost reflector may be, each until a beam covers it or for `_LIFETIME`."""

    def __init__(self, car: Car) -> None:
        self.positions: list[_LostEcho] = []
        self._is_front_by_index = {
            car.sonar_names.index(name): abs(trig.wrap(car.sonars[name].bearing)) <= _MAX_FRONT_BEARING
            for name in get_forward_sonars(car)
        }
        self._last_echoes: dict[int, tuple[Beam, bool]] = {}  # by sonar index, with `is_isolated`
        self._isolated_fraction = 0.0

    def record_beam(self, beam: Beam, is_isolated: bool) -> None:
        """`is_isolated` tells that the echo matches no earlier one, and so may be false."""
        self._isolated_fraction += (is_isolated - self._isolated_fraction) / _FRACTION_WINDOW_PINGS
        if is_isolated and self._isolated_fraction > _MAX_ISOLATED_FRACTION:
            return
        if self.positions:
            self.positions = [
                position
                for position in self.positions
                if position.expiry_time > beam.time and not _is_covered(position, beam)
            ]
        if beam.sonar_index not in self._is_front_by_index:
            return
        distance = beam.range or 1e9
        if last_echo := self._last_echoes.pop(beam.sonar_index, None):
            last_beam, was_isolated = last_echo
            if distance > (last_beam.range or 0.0) + _MIN_RANGE_JUMP:
                self._add_positions(last_beam, beam.bearing - last_beam.bearing, was_isolated)
        if distance < (_MAX_ISOLATED_RANGE if is_isolated else _MAX_RANGE):
            self._last_echoes[beam.sonar_index] = beam, is_isolated

    def reset_positions(self) -> None:
        self.positions, self._last_echoes = [], {}

    def _add_positions(self, beam: Beam, rotation: float, was_isolated: bool) -> None:
        if abs(rotation) > _MIN_ROTATION:
            angles = [rotation / 2 - (_BEAM_EDGE_ANGLE if rotation > 0 else -_BEAM_EDGE_ANGLE)]
        elif was_isolated or self._is_front_by_index[beam.sonar_index]:
            angles = [-_BEAM_EDGE_ANGLE, _BEAM_EDGE_ANGLE]
        else:
            return
        distance = beam.range or 0.0
        self.positions += (
            _LostEcho(
                beam.x + distance * trig.sin(beam.bearing + angle),
                beam.y + distance * trig.cos(beam.bearing + angle),
                beam.time + _LIFETIME,
            )
            for angle in angles
        )


def _is_covered(position: _LostEcho, beam: Beam) -> bool:
    """Return whether `position` is well inside `beam`, and not behind a nearer echo."""
    x, y = position.x - beam.x, position.y - beam.y
    distance = sqrt(x * x + y * y)
    return (
        x * beam.east + y * beam.north > _INSIDE_BEAM_COSINE * distance
        and (beam.range or 1e9) > distance - _MIN_RANGE_JUMP
    )
