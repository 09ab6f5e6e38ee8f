"""What a failure report needs from a core, in a form that a virtual board can send to its host."""

from collections.abc import Mapping
from typing import NamedTuple

from hil.pru.core import Core
from hil.pru.state import INPUT_ENTRY, OUTPUT_ENTRY
from hil.pru.vcd import format_vcd


class Snapshot(NamedTuple):
    backtrace: str
    vcd: str
    executed_pcs: list[int]


def take_snapshot(core: Core, pin_names: Mapping[str, str], edge_limit: int) -> Snapshot:
    """The VCD file has at most the last `edge_limit` edges, and omits the other core's pins."""
    pruss = core.pruss
    other_ports = OUTPUT_ENTRY + 1 - core.number, INPUT_ENTRY + 1 - core.number
    start_cycle, changes = pruss.history.list_recent_changes(edge_limit, other_ports)
    vcd = format_vcd(changes, pruss.history.levels, pin_names, range(start_cycle, pruss.cycles))
    return Snapshot(core.format_backtrace(), vcd, sorted(core.executed_pcs))
