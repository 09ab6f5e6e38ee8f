"""Wires between pins, the levels of unwired inputs, and callbacks on edges and events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hal.errors import BadInput
from hil.pru import pins
from hil.pru.pin_names import Pin
from hil.pru.state import INPUT_ENTRY, MAX_WIRES, OUTPUT_ENTRY, PORT_COUNT, PWM_PORT, replace_bits

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

EdgeCallback = Callable[[int, bool], object]  # called with the cycle and the level


class Wiring:
    def __init__(self, pruss: Pruss) -> None:
        self._pruss, self._machine = pruss, pruss.state
        self._sources: dict[Pin, Sequence[Pin]] = {}
        self._host_levels = [0] * PORT_COUNT
        self._wired_masks = [0] * PORT_COUNT
        self.callbacks: dict[Pin, list[EdgeCallback]] = {}  # an event's key is (EVENT_ENTRY, its number)

    def set_input(self, target: Pin, level: bool) -> None:
        port = target[0] - INPUT_ENTRY
        self._host_levels[port] = replace_bits(self._host_levels[port], target[1], 1, bool(level))
        self._drive_inputs(port)

    def set_sources(self, target: Pin, sources: Sequence[Pin]) -> None:
        """Replace the wires to `target` by one from each of `sources`."""
        all_sources = self._sources | {target: sources}
        wires = [(source, pin) for pin, pin_sources in all_sources.items() for source in pin_sources]
        if len(wires) > MAX_WIRES:
            raise BadInput(f"at most {MAX_WIRES} wires can be connected, not {len(wires)}")
        for source_kind, _ in sources:
            self._observe_port(source_kind)
        self._sources, self._machine.wire_count = all_sources, len(wires)
        for index, ((source_kind, source_bit), (target_kind, target_bit)) in enumerate(wires):
            self._machine.wire_sources[index] = 32 * (source_kind - OUTPUT_ENTRY) + source_bit
            self._machine.wire_targets[index] = 32 * (target_kind - INPUT_ENTRY) + target_bit
        port = target[0] - INPUT_ENTRY
        self._wired_masks[port] = replace_bits(self._wired_masks[port], target[1], 1, bool(sources))
        self._drive_inputs(port)

    def add_callback(self, entry_kind: int, bit: int, callback: EdgeCallback) -> None:
        """Call `callback` one cycle after each edge or, for EVENT_ENTRY, after each event number `bit`."""
        self._observe_port(entry_kind)
        self.callbacks.setdefault((entry_kind, bit), []).append(callback)
        self._machine.callback_masks[entry_kind] |= 1 << bit

    def remove_callback(self, entry_kind: int, bit: int, callback: EdgeCallback) -> None:
        self.callbacks[entry_kind, bit].remove(callback)
        if not self.callbacks[entry_kind, bit]:
            del self.callbacks[entry_kind, bit]
            self._machine.callback_masks[entry_kind] &= ~(1 << bit)

    def _observe_port(self, entry_kind: int) -> None:
        if entry_kind == OUTPUT_ENTRY + PWM_PORT:
            self._pruss.pwm.enable_wakeups()

    def _drive_inputs(self, port: int) -> None:
        self._machine.unwired_levels[port] = self._host_levels[port] & ~self._wired_masks[port]
        pins.drive_inputs(self._machine, self._pruss.cycles)
        self._pruss.collect_history()
