"""Formats pin edges as a value change dump (IEEE 1364), for PulseView or GTKWave."""

import re
from collections.abc import Iterator, Mapping, Sequence

from hal.errors import BadInput
from hil.pru.pin_names import PIN_NAMES, Pin
from hil.pru.pin_trace import Change
from hil.pru.state import NS_PER_CYCLE


def format_vcd(
    changes: Sequence[Change], final_levels: Sequence[int], names: Mapping[str, str], cycles: range
) -> str:
    """Format each pin that is in `changes` or `names`, from `cycles.start` to `cycles.stop`.

    `final_levels` has each port's levels after `changes`. A GPIO pin is the OR of its output and its input.
    """
    for name in names:
        if name not in PIN_NAMES.values():
            raise BadInput(f"unknown pin '{name}' in names; expected a name such as pru0.r30.5 or gpio1.12")
    high_pins = {(kind, bit) for kind, bit in PIN_NAMES if final_levels[kind] >> bit & 1}
    for _, kind, bit, level in reversed(changes):
        (high_pins.discard if level else high_pins.add)((kind, bit))
    return "".join(f"{line}\n" for line in _generate_lines(changes, high_pins, names, cycles))


def _generate_lines(
    changes: Sequence[Change], high_pins: set[Pin], names: Mapping[str, str], cycles: range
) -> Iterator[str]:
    included_names = {PIN_NAMES[kind, bit] for _, kind, bit, _ in changes} | names.keys()
    signals: dict[str, list[Pin]] = {}
    for pin, name in sorted(PIN_NAMES.items()):
        if name in included_names:
            signals.setdefault(name, []).append(pin)

    def format_value(name: str) -> str:
        return f"{not high_pins.isdisjoint(signals[name]):d}{name}"

    yield "$timescale 1 ns $end"
    yield "$scope module pruss $end"  # PulseView supports only one scope of one-bit wires
    for name in signals:
        yield f"$var wire 1 {name} {re.sub(r'[^A-Za-z0-9_]', '_', names.get(name, name))} $end"
    yield from ("$upscope $end", "$enddefinitions $end", f"#{cycles.start * NS_PER_CYCLE}")
    yield from map(format_value, signals)
    timestamp_cycle = cycles.start
    for cycle, kind, bit, level in changes:
        if cycle != timestamp_cycle:
            yield f"#{cycle * NS_PER_CYCLE}"
            timestamp_cycle = cycle
        (high_pins.add if level else high_pins.discard)((kind, bit))
        yield format_value(PIN_NAMES[kind, bit])
    if cycles.stop > timestamp_cycle:
        yield f"#{cycles.stop * NS_PER_CYCLE}"
