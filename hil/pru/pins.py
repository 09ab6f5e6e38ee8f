"""R30 and R31, the wires from output pins to input pins, and system events."""

from hil.pru import intc
from hil.pru.state import (
    INPUT_ENTRY,
    OUTPUT_ENTRY,
    PORT_COUNT,
    Record,
    append_history,
    jitable,
    replace_bits,
)

INPUT_PIN_COUNT = 30  # R31's other two bits are interrupts
EVENT_STROBE = 0x20


@jitable
def write_register_bits(
    machine: Record, core: Record, register: int, shift: int, width: int, value: int
) -> None:
    """Write `width` bits at `shift` of `register`. Writing R30 drives pins, and R31 can raise an event."""
    if register == 31:
        command = replace_bits(0, shift, width, value)
        if command & EVENT_STROBE:
            intc.raise_event(machine, 16 + (command & 15), core.time)
            machine.event_end_cycle = core.time + 1
            if machine.stop_on_event:
                machine.end = min(machine.end, core.time + 1)
        return
    old_value = core.variables[register]
    core.variables[register] = replace_bits(old_value, shift, width, value)
    if register == 30 and core.variables[30] != old_value:
        drive_outputs(machine, core.number, core.variables[30], core.time)


@jitable
def drive_outputs(machine: Record, port: int, levels: int, time: int) -> None:
    """Set the output pins of `port` to `levels`, and propagate them over the wires."""
    _record_levels(machine, OUTPUT_ENTRY + port, levels, time)
    drive_inputs(machine, time)


@jitable
def drive_inputs(machine: Record, time: int) -> None:
    """Set each input pin to the OR of its wires or, if it is unwired, to the level from `set_input`."""
    inputs = machine.next_inputs
    for port in range(PORT_COUNT):
        inputs[port] = machine.unwired_levels[port]
    for wire in range(machine.wire_count):
        source, target = machine.wire_sources[wire], machine.wire_targets[wire]
        level = machine.port_levels[OUTPUT_ENTRY + (source >> 5)] >> (source & 31) & 1
        inputs[target >> 5] |= level << (target & 31)
    for port in range(PORT_COUNT):
        _record_levels(machine, INPUT_ENTRY + port, inputs[port], time)
    for core_number in range(2):
        variables = machine.cores[core_number].variables
        variables[31] = replace_bits(variables[31], 0, INPUT_PIN_COUNT, inputs[core_number])


@jitable
def _record_levels(machine: Record, entry_kind: int, levels: int, time: int) -> None:
    changed_bits = machine.port_levels[entry_kind] ^ levels
    if changed_bits:
        machine.port_levels[entry_kind] = levels
        append_history(machine, time, entry_kind, levels, changed_bits)
