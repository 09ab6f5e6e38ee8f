"""A core's debugger: symbols, breakpoints, watchpoints, stepping and the instruction trace."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from hal.errors import BadInput
from hil.pru import bus, state
from hil.pru.debug_info import DebugInfo, add_source_text, read_debug_info
from hil.pru.disassembler import disassemble

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

_ACCESS_MASKS = {
    "read": state.WATCH_READ,
    "write": state.WATCH_WRITE,
    "any": state.WATCH_READ | state.WATCH_WRITE,
}
_BACKTRACE_LENGTH = 8


class DebugStop(NamedTuple):
    """The breakpoint or watchpoint at which a run returned.

    Attributes:
        kind: "breakpoint" or "watchpoint".
        core: The number of the core that hit it.
        pc: The word address of the instruction at the breakpoint, or of the one that made the access.
        address: The byte address accessed, or None for a breakpoint.
    """

    kind: Literal["breakpoint", "watchpoint"]
    core: int
    pc: int
    address: int | None = None


class Debugger:
    """The base class of `Core`.

    Attributes:
        pruss: The subsystem that contains the core.
        number: 0 for PRU0, 1 for PRU1.
        program_words: The loaded instructions, by word address.
    """

    def __init__(self, pruss: Pruss, number: int) -> None:
        self.pruss = pruss
        self._state = pruss.state.cores[number]
        self._image = b""
        self.program_words: dict[int, int] = {}
        self.number = self._state.number = number
        self._state.watch_pc = self._state.resume_time = -1

    @property
    def debug_info(self) -> DebugInfo:
        """The symbols and source lines of the loaded firmware."""
        return read_debug_info(self._image)

    @property
    def executed_pcs(self) -> set[int]:
        """The word addresses of the instructions that have been executed since `load`."""
        return (
            self.program_words.keys()
            & np.flatnonzero(self._state.instruction_flags & state.EXECUTED).tolist()
        )

    @property
    def recent_pcs(self) -> list[int]:
        """The word addresses of the last 16 instructions completed since `load`, oldest first."""
        count = self._state.trace_count
        indices = range(max(0, count - state.TRACE_LENGTH), count)
        return [int(self._state.trace[index % state.TRACE_LENGTH]) for index in indices]

    def add_breakpoint(self, location: int | str) -> None:
        """Make a run return before this core executes an instruction. `load` removes all breakpoints.

        Args:
            location: A word address, a code symbol, or "FILE:LINE".

        Raises:
            BadInput: No loaded instruction is at `location`.
        """
        pcs = self._resolve_location(location)
        self._state.instruction_flags[pcs] |= state.BREAKPOINT
        self._state.program["is_simple"][pcs] = 0

    def remove_breakpoint(self, location: int | str) -> None:
        """Remove a breakpoint.

        Args:
            location: As for `add_breakpoint`.

        Raises:
            BadInput: No breakpoint is at `location`.
        """
        pcs, flags = self._resolve_location(location), self._state.instruction_flags
        if not (flags[pcs] & state.BREAKPOINT).any():
            raise BadInput(f"PRU{self.number} has no breakpoint at {location!r}")
        flags[pcs] &= ~state.BREAKPOINT
        self._state.program["is_simple"][pcs] = flags[pcs] == state.SIMPLE | state.EXECUTED

    def add_watchpoint(self, location: int | str, length: int = 4, access: str = "write") -> None:
        """Make a run return after either core accesses memory or a register.

        Args:
            location: A data symbol, or a byte address in this core's address space.
            length: The number of bytes to watch.
            access: "write", "read" or "any".

        Raises:
            BadInput: The range is unmapped, `access` is unknown, or 16 watchpoints are already set.
        """
        machine, (start, end) = self.pruss.state, self._resolve_range(location, length)
        if access not in _ACCESS_MASKS:
            raise BadInput(f"access must be 'write', 'read' or 'any', not {access!r}")
        if machine.watchpoint_count == state.MAX_WATCHPOINTS:
            raise BadInput(f"at most {state.MAX_WATCHPOINTS} watchpoints can be set")
        machine.watchpoints[machine.watchpoint_count] = start, end, _ACCESS_MASKS[access]
        machine.watchpoint_count += 1

    def remove_watchpoint(self, location: int | str) -> None:
        """Remove the watchpoints that start at an address.

        Args:
            location: As for `add_watchpoint`.

        Raises:
            BadInput: No watchpoint starts at `location`.
        """
        machine = self.pruss.state
        watchpoints = machine.watchpoints[: machine.watchpoint_count]
        remaining = watchpoints[watchpoints["start"] != self._resolve_range(location, 1)[0]]
        if len(remaining) == len(watchpoints):
            raise BadInput(f"no watchpoint starts at {location!r}")
        watchpoints[: len(remaining)], machine.watchpoint_count = remaining, len(remaining)

    def track_writes(self, location: int | str, length: int) -> None:
        """Start recording when a core stores to a range. Unlike a watchpoint, this doesn't end a run.

        Args:
            location: As for `add_watchpoint`.
            length: The number of bytes.

        Raises:
            BadInput: The range is unmapped, or 64 ranges are already tracked.
        """
        machine, indices = self.pruss.state, self.pruss.tracked_range_indices
        if (byte_range := self._resolve_range(location, length)) in indices:
            return
        if len(indices) == state.MAX_TRACKED_RANGES:
            raise BadInput(f"at most {state.MAX_TRACKED_RANGES} ranges can be tracked")
        index = indices[byte_range] = len(indices)
        machine.tracked_starts[index], machine.tracked_ends[index] = byte_range
        machine.write_cycles[index], machine.tracked_range_count = -1, len(indices)

    def get_write_cycle(self, location: int | str, length: int) -> int:
        """Return when either core last stored to a tracked range, even an unchanged value.

        Args:
            location: As passed to `track_writes`.
            length: As passed to `track_writes`.

        Returns:
            The cycle on the subsystem's clock, or -1 if there has been no store.

        Raises:
            BadInput: The range isn't tracked.
        """
        index = self.pruss.tracked_range_indices.get(self._resolve_range(location, length))
        if index is None:
            raise BadInput(f"the {length} bytes at {location!r} aren't tracked; call track_writes first")
        return int(self.pruss.state.write_cycles[index])

    def step(self, count: int = 1) -> None:
        """Execute instructions. The other core and the peripherals run for the same cycles.

        Args:
            count: The number of instructions. Fewer run if the core halts, or at a breakpoint or watchpoint.

        Raises:
            BadInput: The core is halted, or `count` is negative.
            PruFault: A core executed an invalid or unsupported operation.
        """
        core, pruss = self._state, self.pruss
        if count < 0 or not core.running:
            raise BadInput(
                f"count must be non-negative, not {count}" if count < 0 else f"PRU{self.number} is halted"
            )
        core.resume_time, end_count = core.time, core.trace_count + count
        while core.running and (core.trace_count < end_count or pruss.cycles < core.time):
            pruss.run(core.time - pruss.cycles + (core.trace_count < end_count))
            if pruss.stop_reason:
                return
        core.resume_time = core.time

    def disassemble_at(self, pc: int) -> str:
        """Disassemble the loaded instruction at word address `pc`."""
        return (
            disassemble(self.program_words[pc], pc) if pc in self.program_words else "(nothing loaded here)"
        )

    def format_backtrace(self) -> str:
        """Describe where the core is.

        Returns:
            The source line, if known, and then the last instructions and the current one.
        """
        debug_info, pc = self.debug_info, self._state.pc
        lines = [str(debug_info.lines[pc])] if pc in debug_info.lines else []
        pcs = [*self.recent_pcs[-_BACKTRACE_LENGTH:], pc]
        for index, address in enumerate(pcs, start=1):
            has_location = debug_info.code_symbols and address in self.program_words
            location = debug_info.describe_location(address) if has_location else ""
            marker = "=>" if index == len(pcs) else ""
            lines.append(
                f"{marker:2} {4 * address:#06x}  {self.disassemble_at(address):28} {location}".rstrip()
            )
        return add_source_text("\n".join(lines), debug_info, self.pruss.source_directories)

    def _resolve_location(self, location: int | str) -> list[int]:
        """Return the word addresses of `location`. A line has one for each run of its instructions."""
        if not isinstance(location, str):
            pcs = [location]
        elif ":" in location:
            lines = self.debug_info.lines
            pcs = [
                pc
                for pc, source_line in lines.items()
                if location in (str(source_line), f"{source_line.path}:{source_line.line}")
                and lines.get(pc - 1) != source_line
            ]
        else:
            pcs = [_look_up_symbol(location, self.debug_info.code_symbols, "code")]
        if not pcs or not self.program_words.keys() >= set(pcs):
            raise BadInput(f"PRU{self.number} has no instruction at {location!r}")
        return pcs

    def _resolve_range(self, location: int | str, length: int) -> tuple[int, int]:
        is_symbol = isinstance(location, str)
        address = (
            _look_up_symbol(str(location), self.debug_info.data_symbols, "data")
            if is_symbol
            else int(location)
        )
        if length < 1:
            raise BadInput(f"length must be positive, not {length}")
        self.pruss.address_space.read_bytes(self.number, address, length)  # raises if unmapped
        start = bus.resolve_address(self.number, address)
        if bus.resolve_address(self.number, address + length - 1) != start + length - 1:
            raise BadInput(f"the {length} bytes at {address:#x} span both data RAMs")
        return start, start + length


def _look_up_symbol(name: str, symbols: Mapping[str, int], kind: str) -> int:
    if name not in symbols:
        suggestion = "".join(
            f"; did you mean {match!r}?" for match in difflib.get_close_matches(name, symbols, 1)
        )
        raise BadInput(f"the firmware has no {kind} symbol {name!r}{suggestion}")
    return symbols[name]
