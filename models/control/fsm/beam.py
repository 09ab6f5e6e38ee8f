"""A sonar's ping as a ray in the odometry's frame."""

from typing import NamedTuple

from hal import trig
from hal.car import SonarMount
from models.control.fsm.odometry import Odometry

MAX_EDGE_RANGE = 0.6  # a box's edge is undetectable beyond this range, so a missing echo is no evidence


class Beam(NamedTuple):
    sonar_index: int
    time: float
    x: float  # of the sonar's face
    y: float
    bearing: float
    east: float  # the unit vector along `bearing`
    north: float
    range: float | None


class BeamBuilder:
    def __init__(self, sonar_index: int, mount: SonarMount, odometry: Odometry) -> None:
        self._sonar_index, self._odometry = sonar_index, odometry
        self._geometry = *mount.at, mount.bearing, trig.sin(mount.bearing), trig.cos(mount.bearing)

    def build_beam(self, time: float, distance: float | None) -> Beam:
        odometry, (right_offset, forward_offset, bearing, sine, cosine) = self._odometry, self._geometry
        east, north = trig.sin(odometry.heading), trig.cos(odometry.heading)
        return Beam(
            self._sonar_index,
            time,
            odometry.x + right_offset * north + forward_offset * east,
            odometry.y - right_offset * east + forward_offset * north,
            odometry.heading + bearing,
            east * cosine + north * sine,
            north * cosine - east * sine,
            distance,
        )
