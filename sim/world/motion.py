"""The displacement of a moving obstacle over time."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from math import dist, hypot
from operator import itemgetter
from typing import NamedTuple

from sim.scenario.world import Box, Post, Wall
from sim.world.shapes import Point


class WaitEvent(NamedTuple):
    """The start or end of a yielding obstacle's wait."""

    time: float
    travel_time: float  # the time spent moving before `time`
    is_waiting: bool


class ObstacleMotion:
    """A constant `velocity`, or a constant `speed` around `loop`. Either is suspended during a wait.

    Attributes:
        loop: The displacements of the path's corners, from (0, 0) back to (0, 0); empty without a path.
        wait_events: In order of time.
    """

    def __init__(self, obstacle: Wall | Box | Post) -> None:
        self.velocity, self.yields = obstacle.velocity, obstacle.yields
        self.speed = obstacle.speed if obstacle.path else hypot(*obstacle.velocity)
        self.wait_events: list[WaitEvent] = []
        self.is_waiting = False
        self.loop: list[Point] = []
        if obstacle.path:
            start_x, start_y = obstacle.centre
            corners = [(0.0, 0.0), *((x - start_x, y - start_y) for x, y in obstacle.path), (0.0, 0.0)]
            self.loop = [corners[0], *(end for start, end in pairwise(corners) if dist(start, end) > 1e-6)]
        self._corner_distances = list(accumulate(map(dist, self.loop, self.loop[1:]), initial=0.0))

    def get_displacement(self, time: float) -> Point:
        """Return the offset from the start position at `time`."""
        if self.wait_events:
            time = self._get_travel_time(time)
        if self.loop:
            return self._interpolate_loop(self.speed * time)
        return self.velocity[0] * time, self.velocity[1] * time

    def get_mean_velocity(self, time: float, duration: float) -> Point:
        """Return the mean over `duration` from `time`, which must be in the current tick."""
        if self.is_waiting:
            return 0.0, 0.0
        if not self.loop:
            return self.velocity
        (x, y), (end_x, end_y) = self.get_displacement(time), self.get_displacement(time + duration)
        return (end_x - x) / duration, (end_y - y) / duration

    def set_waiting(self, time: float, is_waiting: bool) -> None:
        if is_waiting != self.is_waiting:
            self.wait_events.append(WaitEvent(time, self._get_travel_time(time), is_waiting))
            self.is_waiting = is_waiting

    def iterate_route(self, time: float, length: float) -> Iterator[Point]:
        """Yield the displacement at `time`, at each following corner, and after `length` of travel."""
        yield (start := self.get_displacement(time))
        if not self.loop:
            scale = length / self.speed
            yield start[0] + self.velocity[0] * scale, start[1] + self.velocity[1] * scale
            return
        loop_length = self._corner_distances[-1]
        start_distance = self.speed * self._get_travel_time(time) % loop_length
        end_distance = start_distance + min(length, loop_length)
        first_index, leg_count = bisect_right(self._corner_distances, start_distance), len(self.loop) - 1
        for index in range(first_index, first_index + leg_count):
            lap_count, corner_index = divmod(index, leg_count)
            if lap_count * loop_length + self._corner_distances[corner_index] >= end_distance:
                break
            yield self.loop[corner_index]
        yield self._interpolate_loop(end_distance)

    def _get_travel_time(self, time: float) -> float:
        if not (event_count := bisect_right(self.wait_events, time, key=itemgetter(0))):
            return time
        event = self.wait_events[event_count - 1]
        return event.travel_time + (0.0 if event.is_waiting else time - event.time)

    def _interpolate_loop(self, distance: float) -> Point:
        distances = self._corner_distances
        distance %= distances[-1]
        index = bisect_right(distances, distance)
        (x, y), (end_x, end_y) = self.loop[index - 1 : index + 1]
        fraction = (distance - distances[index - 1]) / (distances[index] - distances[index - 1])
        return x + fraction * (end_x - x), y + fraction * (end_y - y)
