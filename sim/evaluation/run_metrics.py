"""The metrics of a run or of one window. Their memory use doesn't grow with the time spent in one state."""

from collections.abc import Iterable
from math import dist, inf

from sim.world.physics import PathSegment


class RunMetrics:
    def __init__(self) -> None:
        self.tick_count = 0
        self.state_entries: list[tuple[str, float]] = []  # (state, entry time)
        self.collision_count = 0
        self.first_collisions: list[tuple[float, float, float]] = []  # time, x, y
        self.min_clearance, self.min_clearance_time = inf, 0.0
        self.path_length = 0.0
        self._current_state: str | None = None
        self._is_in_contact = False

    def add_tick(self, time: float, state: str) -> None:
        self.tick_count += 1
        if state != self._current_state:
            self._current_state = state
            self.state_entries.append((state, time))

    def add_path(self, time: float, path: Iterable[PathSegment]) -> None:
        """Accumulate the length, clearance and collisions of `path`, whose events are reported at `time`."""
        for _, start, end, clearance, contact in path:
            self.path_length += dist(start, end)
            if clearance < self.min_clearance:
                self.min_clearance, self.min_clearance_time = clearance, time
            if contact and not self._is_in_contact:
                self.collision_count += 1
                if len(self.first_collisions) < 100:
                    self.first_collisions.append((time, *contact))
            self._is_in_contact = contact is not None
