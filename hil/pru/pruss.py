"""The PRU subsystem: two cores on one clock, with their memory, peripherals and pins."""

import functools
import heapq
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from hal.errors import BadInput
from hil import RECENT_EDGE_COUNT
from hil.pru import bus, iep, intc, scheduler, state, vcd
from hil.pru.address_space import AddressSpace
from hil.pru.core import Core
from hil.pru.debugger import DebugStop
from hil.pru.devices.configuration import ClockModule, ControlModule, SubsystemConfig
from hil.pru.devices.device import AccessError
from hil.pru.devices.ecap import Ecap
from hil.pru.devices.epwm import Epwm
from hil.pru.devices.gpio_bank import GpioBank
from hil.pru.devices.mailbox import Mailbox
from hil.pru.devices.uart import Uart
from hil.pru.pin_names import parse_input_pin, parse_output_pin
from hil.pru.pin_trace import PinTrace
from hil.pru.rpmsg import Rpmsg
from hil.pru.wiring import EdgeCallback, Wiring
from sonarbench_common.atomic_write import write_file

CYCLES_PER_US = 200
_TIME_SLICE_CYCLES = 20_000_000  # cycles between returns to Python, which handles Ctrl-C

_FAULT_MESSAGES = {
    state.BAD_OPCODE: "invalid opcode",
    state.PC_OUT_OF_RANGE: "the program counter is outside the loaded program",
    state.REGISTER_OVERRUN: "a transfer of {} bytes extends past r31",
    state.BAD_DEVICE: "this transfer with device {} isn't emulated",
}
PinReference = str | tuple[int, int]  # a name such as "gpio1.12", or (core number, bit of R30 or R31)


class Pruss:
    """An emulated PRU subsystem.

    Args:
        skip_waits: Fast-forward wait loops. If False, every instruction is interpreted, which affects only
            the speed.

    Attributes:
        cores: PRU0 and PRU1.
        cycles: The subsystem's clock, in cycles of 5 ns.
        shared_ram: A writable view of the 12 KiB of shared RAM.
        gpio: The four GPIO banks.
        ecap: The eCAP module.
        pwm: The chip's ePWM1 module.
        uart: The UART.
        control_module: The pad registers.
        rpmsg: Linux's end of each core's RPMsg device.
        stop_reason: The breakpoint or watchpoint at which the last run returned, or None.
        source_directories: The directories in which backtraces and coverage look for source files.
    """

    def __init__(self, skip_waits: bool = True) -> None:
        self._state_array = np.zeros(1, state.MACHINE_DTYPE)
        self.state = state.RecordView(self._state_array[0])
        self.state.next_timer_event, self.state.skip_waits = state.NEVER, skip_waits
        self.state.iep.config = iep.CONFIG_AT_RESET
        self.state.intc.settings[intc.SIPR >> 2 :][:2] = state.WORD_MASK
        self.ram = self.state.ram[: state.RAM_BYTES // 4]
        self.shared_ram = memoryview(self.ram).cast("B")[state.SHARED_RAM_ADDRESS :]
        self.cycles = 0
        self.stop_reason: DebugStop | None = None
        self.source_directories = [Path()]
        self.tracked_range_indices: dict[tuple[int, int], int] = {}
        self._history = PinTrace()
        self._scheduled_actions: list[tuple[int, int, Callable[[], object]]] = []
        self._sequence_counter = itertools.count()
        self._is_stop_requested = self._has_stopped_at_edge = False
        self.address_space, self.wiring = AddressSpace(self), Wiring(self)
        self.cores = (Core(self, 0), Core(self, 1))
        self.gpio = tuple(GpioBank(self, bank) for bank in range(state.GPIO_BANK_COUNT))
        self.ecap, self.uart, self.mailbox = Ecap(self), Uart(self), Mailbox(self)
        self.control_module, self.pwm = ControlModule(self), Epwm(self)
        self.rpmsg = tuple(Rpmsg(self, core) for core in self.cores)
        for device in (
            *(*self.gpio, self.ecap, self.pwm, self.uart, self.mailbox),
            *(self.control_module, ClockModule(self), SubsystemConfig(self)),
        ):
            self.address_space.add_device(device)

    def run(self, cycles: int, until_event: bool = False, until_edge: str | Sequence[str] = ()) -> bool:
        """Run the cores. The clock stops early if every core has halted, or at a breakpoint or watchpoint.

        Args:
            cycles: The maximum number of cycles to run.
            until_event: Return on the cycle after a core raises a system event.
            until_edge: Return on the cycle after an edge of this output pin, or of one of these.

        Returns:
            True if a core raised a system event, or the run ended at an edge in `until_edge`.

        Raises:
            BadInput: `cycles` is negative or would overflow the clock, or a pin is unknown.
            PruFault: A core executed an invalid or unsupported operation.
        """
        return self._run_until(cycles, until_event, until_edge, idle=False)

    def idle(self, cycles: int, until_event: bool = False, until_edge: str | Sequence[str] = ()) -> bool:
        """Run the cores, and keep advancing the clock while every core is halted.

        The arguments, the result and the exceptions are as for `run`.
        """
        return self._run_until(cycles, until_event, until_edge, idle=True)

    def request_stop(self) -> None:
        """Make the current `run` or `idle` return. Call this from a callback or a scheduled action."""
        self._is_stop_requested = True

    def schedule(self, cycle: int, action: Callable[[], object]) -> None:
        """Schedule a callback, which runs before any instruction of its cycle.

        Args:
            cycle: The time of the call, on the subsystem's clock.
            action: The function to call, without arguments.

        Raises:
            BadInput: `cycle` is in the past.
        """
        if cycle < self.cycles:
            raise BadInput(f"cycle {cycle} is in the past: the clock is at {self.cycles}")
        heapq.heappush(self._scheduled_actions, (int(cycle), next(self._sequence_counter), action))

    def add_edge_callback(self, pin: str, callback: EdgeCallback) -> None:
        """Call a function one cycle after each edge of an output pin.

        Args:
            pin: The pin's name, such as "pru0.r30.5" or "gpio1.12".
            callback: The function to call, with the edge's cycle and the new level.

        Raises:
            BadInput: `pin` isn't an output pin.
        """
        self.wiring.add_callback(*parse_output_pin(pin), callback)

    def set_input(self, pin: str, level: bool, at: int | None = None) -> None:
        """Set the level of an input pin. A wire connected to the pin overrides it.

        Args:
            pin: The pin's name, such as "pru0.r31.3" or "gpio1.13".
            level: True for high.
            at: The cycle of the change. None applies it immediately.

        Raises:
            BadInput: `pin` isn't an input pin, or `at` is in the past.
        """
        action = functools.partial(self.wiring.set_input, parse_input_pin(pin), level)
        if at is None or at == self.cycles:
            action()
        else:
            self.schedule(at, action)

    def wire(self, source: PinReference | list[PinReference], target: PinReference) -> None:
        """Connect an output pin to an input pin.

        Args:
            source: The output, as a name or (core number, bit of R30). The outputs in a list are ORed.
            target: The input, as a name or (core number, bit of R31).

        Raises:
            BadInput: `source` or `target` is unknown.
        """
        sources = source if isinstance(source, list) else [source]
        self.wiring.set_sources(parse_input_pin(target), [parse_output_pin(pin) for pin in sources])

    def unwire(self, target: PinReference) -> None:
        """Disconnect an input pin, which returns to the level from `set_input`.

        Args:
            target: The input, as for `wire`.

        Raises:
            BadInput: `target` is unknown.
        """
        self.wire([], target)

    def raise_event(self, event: int) -> None:
        """Raise a system event, as Linux does to interrupt a core.

        Args:
            event: The event's number, from 0 to 63.

        Raises:
            BadInput: `event` is out of range.
        """
        if not 0 <= event < intc.EVENT_COUNT:
            raise BadInput(f"event must be from 0 to 63, not {event}")
        intc.raise_event(self.state, event, self.cycles)
        self.collect_history()

    def enable_ocp_port(self) -> None:
        """Clear STANDBY_INIT, for firmware that expects its loader to do so."""
        self.state.config[bus.SYSCFG] &= ~bus.STANDBY_INIT

    def randomize_state(self, seed: int) -> None:
        """Randomize what a previous program leaves: r0 to r29, the carries, the scratchpad and the RAMs.

        Args:
            seed: The random generator's seed.
        """
        rng = np.random.default_rng(seed)
        for words in (self.ram, self.state.scratchpad, *(core.variables[:30] for core in self.state.cores)):
            words[:] = rng.integers(1 << 32, size=len(words))
        for core in self.state.cores:
            core.variables[state.CARRY] = rng.integers(2)

    @property
    def iep_count(self) -> int:
        """The IEP timer's 32-bit count. It is writable."""
        return int(iep.read_register(self.state.iep, iep.COUNT, self.cycles))

    @iep_count.setter
    def iep_count(self, count: int) -> None:
        self.state.iep.count, self.state.iep.count_time = count & state.WORD_MASK, self.cycles
        bus.schedule_timer_event(self.state)

    @property
    def history(self) -> PinTrace:
        self.collect_history()
        self.pwm.advance_counter()
        return self._history

    @property
    def events(self) -> list[tuple[int, int]]:
        """(cycle, system event) for each event that a core, a peripheral or the host raised."""
        return self.history.events

    def forget_history(self) -> None:
        """Discard the recorded edges and events, which otherwise accumulate without limit."""
        self.history.clear_entries(self.cycles)

    def write_vcd(self, path: str | Path, names: Mapping[str, str] | None = None) -> None:
        """Write a VCD file of every pin that changed or is in `names`.

        Args:
            path: The output file.
            names: Signal names by pin, as in `{"pru0.r30.5": "trigger"}`.

        Raises:
            BadInput: A key of `names` isn't a pin.
        """
        history = self.history
        cycles = range(history.start_cycle, self.cycles)
        write_file(Path(path), vcd.format_vcd(history.list_changes(), history.levels, names or {}, cycles))

    def write_recent_vcd(self, path: str | Path, names: Mapping[str, str] | None = None) -> None:
        """Write a VCD file of the last 2,000 edges, including those that `forget_history` discarded.

        The arguments and the exceptions are as for `write_vcd`.
        """
        start_cycle, changes = self.history.list_recent_changes(RECENT_EDGE_COUNT)
        cycles = range(start_cycle, self.cycles)
        write_file(Path(path), vcd.format_vcd(changes, self.history.levels, names or {}, cycles))

    def collect_history(self) -> None:
        """Move compiled code's history entries to `history`, and schedule their callbacks."""
        if entry_count := self.state.history_length:
            self.state.history_length = 0
            for cycle, entry_kind, bit, level in self._history.add_entries(
                self.state.history[:entry_count].tolist()
            ):
                for callback in self.wiring.callbacks.get((entry_kind, bit), ()):
                    self.schedule(cycle + 1, functools.partial(callback, cycle, level))

    def record_unobserved_levels(self, entry_kind: int, levels: int, cycle: int) -> None:
        """Record a port's past `levels`. None of its pins may have a wire or a callback."""
        self.state.port_levels[entry_kind] = levels
        self._history.add_entries([(cycle, entry_kind, levels)])

    def _run_until(
        self, cycle_count: int, until_event: bool, until_edge: str | Sequence[str], idle: bool
    ) -> bool:
        if not 0 <= cycle_count < state.NEVER // 2 - self.cycles:
            raise BadInput(f"cycles must be non-negative and not overflow the clock, but is {cycle_count}")
        pins = [
            parse_output_pin(name) for name in ([until_edge] if isinstance(until_edge, str) else until_edge)
        ]
        self.stop_reason, self._is_stop_requested, self._has_stopped_at_edge = None, False, False
        self.state.stop_on_event, self.state.event_end_cycle = until_event, 0
        for pin in pins:
            self.wiring.add_callback(*pin, self._stop_at_edge)
        try:
            self._advance_clock(self.cycles + int(cycle_count), until_event, idle)
        finally:
            for pin in pins:
                self.wiring.remove_callback(*pin, self._stop_at_edge)
        return bool(self.state.event_end_cycle) or self._has_stopped_at_edge

    def _stop_at_edge(self, _cycle: int, _level: bool) -> None:
        self._is_stop_requested = self._has_stopped_at_edge = True

    def _advance_clock(self, end_cycle: int, until_event: bool, idle: bool) -> None:
        machine, actions, has_ended_early = self.state, self._scheduled_actions, False
        while True:
            while actions and actions[0][0] <= self.cycles:
                heapq.heappop(actions)[2]()
            if self.cycles >= end_cycle or self._is_stop_requested:
                return
            if has_ended_early and not idle and all(core.halted for core in self.cores):
                return
            slice_end = min(
                end_cycle, self.cycles + _TIME_SLICE_CYCLES, actions[0][0] if actions else end_cycle
            )
            machine.end = slice_end
            while not scheduler.run_machine(self._state_array, idle):
                self.collect_history()
            self.cycles = machine.now
            has_ended_early = self.cycles < slice_end
            if until_event:
                end_cycle = min(end_cycle, machine.event_end_cycle or end_cycle)
            if machine.needs_host:
                machine.needs_host = 0
                self.collect_history()
                self._handle_traps()

    def _handle_traps(self) -> None:
        for core, core_state in zip(self.cores, self.state.cores, strict=True):
            if core_state.watch_pc >= 0:
                self._stop_for_debugger(
                    DebugStop("watchpoint", core.number, core_state.watch_pc, core_state.watch_address)
                )
                core_state.watch_pc = -1
            trap, core_state.trap = core_state.trap, state.NO_TRAP
            if trap in _FAULT_MESSAGES:
                raise core.stop_with_fault(_FAULT_MESSAGES[trap].format(core_state.trap_detail))
            if trap == state.BREAKPOINT_TRAP and self.stop_reason is None:
                core_state.resume_time = core_state.time
                self._stop_for_debugger(DebugStop("breakpoint", core.number, core.pc))
            elif trap in (state.LOAD_TRAP, state.STORE_TRAP):
                try:
                    self.address_space.complete_access(core_state, trap == state.STORE_TRAP)
                except AccessError as error:
                    raise core.stop_with_fault(str(error)) from None

    def _stop_for_debugger(self, reason: DebugStop) -> None:
        self.stop_reason, self._is_stop_requested = self.stop_reason or reason, True
