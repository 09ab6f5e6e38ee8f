"""A run's decisions and auxiliary signals in shared memory, from which the parent repeats a crashed run."""

import mmap
import pickle
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hal import ControllerError, Signals, Tick, Wheels
from hal.decode import Decoder
from hal.errors import BenchError
from sim.episode import Episode
from sim.evaluation.result import Check, Record, Result
from sim.scenario import Scenario

# The memory is only reserved: a page is allocated when it is first written.
_BYTES_PER_TICK = 8192  # holds the most trust, telemetry or auxiliary signals
_MAX_TICK_BYTES = 1 << 30  # of all ticks together
_MIN_STATE_LENGTH = 32
_BYTES_FOR_LONG_STATES = 1 << 26


class _SharedQueue:
    """Entries that a forked child appends and its parent reads. After one doesn't fit, all are dropped."""

    def __init__(self, size: int) -> None:
        self._memory, self._is_full = mmap.mmap(-1, size), False

    @property
    def byte_count(self) -> int:
        return self._memory.tell()

    def append_entry(self, entry: object) -> None:
        data = pickle.dumps(entry)
        self._is_full |= self._memory.tell() + len(data) >= len(self._memory)
        if not self._is_full:
            self._memory.write(data)

    def read_entries(self) -> Iterator[Any]:
        while True:
            try:
                yield pickle.load(self._memory)
            except pickle.UnpicklingError:  # the zeros after the last complete entry
                return


class Journal:
    """Written in a forked child and read in its parent. Create it before the fork.

    Attributes:
        decisions: The board's kind and declared states, and then each tick's decision.
        signals: Each tick's `Signals.auxiliary`, if the car has auxiliary sensors.
    """

    def __init__(self, scenario: Scenario) -> None:
        car = scenario.car.model
        size = min((round(scenario.duration / car.tick) + 2) * _BYTES_PER_TICK, _MAX_TICK_BYTES)
        self.decisions = _SharedQueue(_BYTES_FOR_LONG_STATES + size)
        self.signals = _SharedQueue(size if car.auxiliary_sensors else 1)
        # Set once the child has closed its outputs, whether or not the run ended with an exception.
        self._closed_flag = mmap.mmap(-1, 1)

    @property
    def is_closed(self) -> bool:
        return bool(self._closed_flag[0])

    @contextmanager
    def open(self, episode: Episode) -> Iterator["Journal"]:
        """Open the journal as an output of `episode`."""
        board = episode.board
        self.decisions.append_entry((board.kind, getattr(board, "states", None)))
        episode.auxiliary_callback = self.signals.append_entry
        try:
            yield self
        finally:
            self._closed_flag[0] = 1

    def record_tick(self, record: Record) -> None:
        tick = record.tick
        state = tick.state
        if len(state) > _MIN_STATE_LENGTH:
            state = state[: max(_MIN_STATE_LENGTH, (_BYTES_FOR_LONG_STATES - self.decisions.byte_count) // 4)]
        self.decisions.append_entry((*tick.wheels, state, tick.trust, tick.telemetry))

    def finish_run(self, result: Result) -> None:
        pass


class JournalBoard:
    """A board that returns the journal's decisions instead of running a controller, then raises `error`."""

    def __init__(self, journal: Journal, error: ControllerError | BenchError) -> None:
        self._entries, self._error = journal.decisions.read_entries(), error
        self.recorded_signals = journal.signals.read_entries()
        header = next(self._entries, None)
        self._has_started = header is not None
        self.kind: str = header[0] if header else "simulation"
        self.states: tuple[str, ...] | None = header[1] if header else None
        self._pending_signals: deque[Signals] = deque()

    def start(self, scenario: Scenario) -> None:
        if not self._has_started:
            raise self._error
        self._decoder = Decoder(scenario.car.model)

    def send(self, signals: Signals) -> None:
        self._pending_signals.append(signals)

    def receive(self) -> Tick:
        if (entry := next(self._entries, None)) is None:
            raise self._error
        left, right, state, trust, telemetry = entry
        tick_number = self._decoder.tick_count
        frame = self._decoder.decode_signals(self._pending_signals.popleft())
        return Tick(tick_number, frame, Wheels(left, right), state, trust, telemetry)

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        """Report the error even though the process died after the last tick, so that the run doesn't pass."""
        raise self._error

    def close(self) -> None:
        pass
