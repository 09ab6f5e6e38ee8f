"""Records pin edges and system events."""

from collections import deque
from collections.abc import Container, Iterable

from hil import RECENT_EDGE_COUNT
from hil.pru.state import EVENT_ENTRY

Edge = tuple[int, int, bool]  # cycle, bit, level
Change = tuple[int, int, int, bool]  # cycle, history entry kind, bit or event number, level


class PinTrace:
    """The edges and events since `start_cycle`.

    Attributes:
        levels: The current levels of each port, by history entry kind.
    """

    def __init__(self) -> None:
        self.levels = [0] * EVENT_ENTRY
        self.restart_recent_changes(0, RECENT_EDGE_COUNT)
        self.clear_entries(0)

    def add_entries(self, entries: Iterable[tuple[int, int, int]]) -> list[Change]:
        """Record compiled code's history `entries`. Return their edges and events."""
        changes: list[Change] = []
        for cycle, entry_kind, value in entries:
            if entry_kind == EVENT_ENTRY:
                self.events.append((cycle, value))
                changes.append((cycle, EVENT_ENTRY, value, True))
                continue
            changed_bits, self.levels[entry_kind] = self.levels[entry_kind] ^ value, value
            while changed_bits:
                lowest_bit = changed_bits & -changed_bits
                bit, level = lowest_bit.bit_length() - 1, bool(value & lowest_bit)
                self.get_edges(entry_kind).append((cycle, bit, level))
                changes.append((cycle, entry_kind, bit, level))
                self._recent_changes.append(changes[-1])
                changed_bits ^= lowest_bit
        return changes

    def get_edges(self, entry_kind: int) -> list[Edge]:
        return self._edges.setdefault(entry_kind, [])

    def list_changes(self) -> list[Change]:
        """Return the edges since `start_cycle`, in time order."""
        changes = [
            (cycle, kind, bit, level) for kind, edges in self._edges.items() for cycle, bit, level in edges
        ]
        return sorted(changes, key=lambda change: change[0])

    def restart_recent_changes(self, start_cycle: int, edge_limit: int) -> None:
        """From `start_cycle`, keep the last `edge_limit` edges of all pins, even across `clear_entries`."""
        self._recent_changes: deque[Change] = deque(maxlen=edge_limit)
        self._recent_start_cycle = start_cycle

    def list_recent_changes(
        self, edge_limit: int, omitted_kinds: Container[int] = ()
    ) -> tuple[int, list[Change]]:
        """Return the last `edge_limit` edges, preceded by the cycle from which that list is complete."""
        changes = [change for change in self._recent_changes if change[1] not in omitted_kinds]
        changes.sort(key=lambda change: change[0])  # the ePWM's edges are recorded late
        is_complete = len(changes) <= edge_limit and len(self._recent_changes) != self._recent_changes.maxlen
        changes = changes[max(0, len(changes) - edge_limit) :]
        return self._recent_start_cycle if is_complete or not changes else max(0, changes[0][0] - 1), changes

    def clear_entries(self, start_cycle: int) -> None:
        self.events: list[tuple[int, int]] = []
        self._edges: dict[int, list[Edge]] = {}
        self.start_cycle = start_cycle
