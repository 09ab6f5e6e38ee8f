"""Attributes one sonar's results to its pings, and compares them with the echoes."""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from hil.adapter.echo_generator import PingRecord
from hil.adapter.settings import AdapterSettings

_MAX_UNANSWERED_PINGS = 16  # that one result may summarize
_MIN_RANGE_MARGIN = 0.001


class Mismatch(NamedTuple):
    cycle: int
    message: str


class ResultMonitor:
    """A value that is written during a ping is provisional: firmware often clears or presets its result."""

    def __init__(self, name: str, settings: AdapterSettings) -> None:
        self._name, self._settings = name, settings
        self._unanswered_pings: deque[PingRecord] = deque(maxlen=_MAX_UNANSWERED_PINGS)
        self._answered_pings: list[PingRecord] = []  # of the last result
        self._provisional_result: tuple[float, int] | None = None
        self._new_distance: float | None = None
        self.oldest_unanswered_echo: PingRecord | None = None  # within the firmware's range
        self.last_answered_ping: PingRecord | None = None
        self.result_count = self.range_count = self.mismatch_count = 0
        self.max_error = 0.0
        self.first_mismatch: Mismatch | None = None

    def add_ping(self, ping: PingRecord) -> None:
        self._unanswered_pings.append(ping)
        if not self._permits_no_echo(ping):
            self.oldest_unanswered_echo = self.oldest_unanswered_echo or ping

    def add_result(self, distance: float, cycle: int) -> None:
        """Evaluate `distance`, which the firmware wrote at `cycle`."""
        pings = list(self._unanswered_pings)
        # Firmware may time out before the end of a pulse that is beyond its range.
        ended_pings = [
            ping for ping in pings if ping.end_cycle <= cycle or (distance == inf and self._is_silent(ping))
        ]
        if not pings:
            # Clearing a result is harmless, but a host would read a range that replaces it.
            if self._answered_pings and 0 < distance < inf:
                self._compare_result(distance, cycle, self._answered_pings)
        elif pings[-1].end_cycle <= cycle:
            self._accept_result(distance, cycle, pings)
        elif ended_pings and self._is_match(distance, ended_pings):
            self._accept_result(distance, cycle, pings if ended_pings[-1] is pings[-1] else pings[:-1])
        else:
            self._provisional_result = distance, cycle

    def accept_provisional_result(self) -> None:
        """Evaluate a value that was written during the last ping and not replaced before the next."""
        if self._provisional_result:
            self._accept_result(*self._provisional_result, list(self._unanswered_pings))

    def pop_distance(self) -> float | None:
        """Return the newest result that hasn't been returned yet, or None."""
        distance, self._new_distance = self._new_distance, None
        return distance

    def _accept_result(self, distance: float, cycle: int, pings: list[PingRecord]) -> None:
        self._compare_result(distance, cycle, pings)
        for _ in pings:
            self._unanswered_pings.popleft()
        self._answered_pings, self.last_answered_ping = pings, pings[-1]
        self._provisional_result = self.oldest_unanswered_echo = None
        self._new_distance = distance
        self.result_count += 1
        if distance < self._settings.max_range:
            self.range_count += 1
            if (error := min(abs(distance - ping.distance) for ping in pings)) < inf:
                self.max_error = max(self.max_error, error)

    def _compare_result(self, distance: float, cycle: int, pings: Sequence[PingRecord]) -> None:
        if self._is_match(distance, pings):
            return
        self.mismatch_count += 1
        expected, result_text = pings[-1].distance, "no echo" if distance == inf else f"{distance:.3f} m"
        message = f"{self._name} reported {result_text} for {pings[-1].description}"
        if not self._is_silent(pings[-1]) and distance < inf:
            message += (
                f": an error of {distance - expected:+.3f} m ({distance / expected - 1:+.1%}), "
                f"and the tolerance is {self._settings.tolerance:g} m"
            )
        elif distance <= 0:
            message += "; if that value means no echo, add it to the adapter's no_echo"
        self.first_mismatch = self.first_mismatch or Mismatch(cycle, message)

    def _is_match(self, distance: float, pings: Sequence[PingRecord]) -> bool:
        """Firmware that reports once for several pings may report any value between their echoes."""
        max_range, tolerance = self._settings.max_range, self._settings.tolerance
        if pings[-1].is_ambiguous or (distance >= max_range and any(map(self._permits_no_echo, pings))):
            return True
        distances = [ping.distance for ping in pings if ping.distance < max_range + tolerance]
        return bool(distances) and min(distances) - tolerance <= distance <= max(distances) + tolerance

    def _is_silent(self, ping: PingRecord) -> bool:
        return ping.distance >= self._settings.max_range

    def _permits_no_echo(self, ping: PingRecord) -> bool:
        settings = self._settings
        limits = settings.min_range + _MIN_RANGE_MARGIN, settings.max_range - settings.tolerance
        return ping.is_late or not limits[0] < ping.distance < limits[1]
