"""The public interface of one PRU core."""

from __future__ import annotations

import functools
from typing import ClassVar

import numpy as np

from hal.errors import BadInput, BenchError
from hil.pru import bus, control, isa, pins
from hil.pru.debugger import Debugger
from hil.pru.image import read_image
from hil.pru.pin_trace import Edge
from hil.pru.remoteproc import provide_resources
from hil.pru.state import INPUT_ENTRY, INSTRUCTION_DTYPE, OUTPUT_ENTRY, SIMPLE, WORD_MASK

_decode_cached = functools.lru_cache(maxsize=8192)(isa.decode_instruction)


class PruFault(BenchError):
    """The firmware executed an invalid or unsupported operation. Its core is halted at that instruction."""

    def __init__(self, core: Core, message: str) -> None:
        source_line = core.debug_info.lines.get(core.pc)
        message += f", in {source_line}" if source_line else ""
        super().__init__(
            f"PRU{core.number} stopped at {4 * core.pc:#06x}, `{core.disassemble_at(core.pc)}`: {message}\n"
            f"{core.format_backtrace()}"
        )


class Core(Debugger):
    """One core of a `Pruss`, obtained from `Pruss.cores`. `Debugger` has its debugging interface."""

    last_loaded: ClassVar[Core | None] = None  # in this process; a failed test's report describes it

    def load(self, image: bytes) -> None:
        """Load `image` and start the core. As on the chip, RAM and registers aren't cleared.

        The interrupts, DDR and RPMsg device in an ELF file's resource table are set up first.

        Args:
            image: The contents of an ELF file, or raw instructions to load at word 0.

        Raises:
            BadInput: `image` is malformed, isn't for a PRU, or doesn't fit in its memory.
        """
        entry, code, data, resource_table = read_image(bytes(image))
        self.stop()
        self._image = bytes(image)
        self.program_words = {
            address // 4 + index: word
            for address, content in code
            for index, word in enumerate(np.frombuffer(content, "<u4").tolist())
        }
        core = self._state
        core.program[:] = np.array(tuple(isa.Instruction(isa.UNLOADED)), INSTRUCTION_DTYPE)
        core.program[list(self.program_words)] = np.array(
            [tuple(_decode_cached(word)) for word in self.program_words.values()], INSTRUCTION_DTYPE
        )
        core.instruction_flags[:] = SIMPLE * core.program["is_simple"]
        core.program["is_simple"] = core.loop_heads[:] = 0
        core.has_sleep_instruction = (core.program["op"] == isa.SLP).any()
        for address, content in data:
            self.write(address, content)
        provide_resources(
            self.pruss.address_space, self.number, resource_table, self.pruss.rpmsg[self.number]
        )
        core.pc, core.loop_end, core.burst_remaining, core.control = entry, -1, 0, 0
        core.time = core.started_at = self.pruss.cycles
        core.running, core.skipped_cycles, core.trace_count, core.is_access_complete = 1, 0, 0, 0
        core.resume_time = -1
        Core.last_loaded = self

    def stop(self) -> None:
        """Halt the core at its current instruction. Output pins keep their levels."""
        control.stop_core(self._state, self.pruss.cycles)

    def stop_with_fault(self, message: str) -> PruFault:
        """Halt the core, and return the exception that reports `message` at its current instruction."""
        self.stop()
        return PruFault(self, message)

    @property
    def halted(self) -> bool:
        """True after `halt`, `stop` or a fault, and before anything is loaded."""
        return not self._state.running

    @property
    def cycles(self) -> int:
        """Cycles executed since `load`."""
        return int(min(self._state.time, self.pruss.cycles) - self._state.started_at)

    @property
    def skipped_cycles(self) -> int:
        """The part of `cycles` that was fast-forwarded in wait loops."""
        return self._state.skipped_cycles

    @property
    def pc(self) -> int:
        """The word address of the next instruction, or of the one at which the core halted."""
        return int(self._state.pc)

    @property
    def registers(self) -> list[int]:
        """r0 to r31, as the firmware would read them."""
        return self._state.variables[:32].tolist()

    def set_register(self, index: int, value: int) -> None:
        """Write a register, as a debugger does. Writing r30 drives the output pins.

        Args:
            index: The register's number, from 0 to 30.
            value: An unsigned 32-bit integer.

        Raises:
            BadInput: `index` or `value` is out of range.
        """
        if not 0 <= index <= 30 or not 0 <= value <= WORD_MASK:
            raise BadInput(f"index must be from 0 to 30, and value fit in 32 bits, not {index} and {value}")
        self._state.variables[index] = value
        if index == 30:
            pins.drive_outputs(self.pruss.state, self.number, value, self.pruss.cycles)
            self.pruss.collect_history()

    @property
    def cycle_count(self) -> int:
        """CTRL's CYCLE register. Unlike firmware, which can only clear it, this property can set it."""
        return int(control.read_register(self._state, control.CYCLE, self.pruss.cycles))

    @cycle_count.setter
    def cycle_count(self, count: int) -> None:
        control.advance_counters(self._state, self.pruss.cycles)
        self._state.cycle_count = count & WORD_MASK
        bus.schedule_timer_event(self.pruss.state)

    @property
    def output_edges(self) -> list[Edge]:
        """(cycle, bit of R30, level) for each change, on the subsystem's clock."""
        return self.pruss.history.get_edges(OUTPUT_ENTRY + self.number)

    @property
    def input_edges(self) -> list[Edge]:
        """(cycle, bit of R31, level) for each change, on the subsystem's clock."""
        return self.pruss.history.get_edges(INPUT_ENTRY + self.number)

    def set_input(self, bit: int, level: bool, at: int | None = None) -> None:
        """Set the level of an input pin. A wire connected to the pin overrides it.

        Args:
            bit: The pin's bit in R31, from 0 to 29.
            level: True for high.
            at: The cycle of the change, on the subsystem's clock. None applies it immediately.

        Raises:
            BadInput: `bit` is out of range, or `at` is in the past.
        """
        self.pruss.set_input(f"pru{self.number}.r31.{bit}", level, at)

    def read(self, address: int, length: int) -> bytes:
        """Read memory or peripheral registers, without side effects.

        Args:
            address: The first byte's address, in this core's address space.
            length: The number of bytes.

        Returns:
            The `length` bytes at `address`.

        Raises:
            BadInput: Part of the range is unmapped.
        """
        return self.pruss.address_space.read_bytes(self.number, address, length)

    def write(self, address: int, data: bytes) -> None:
        """Write memory or peripheral registers.

        Args:
            address: The first byte's address, in this core's address space.
            data: The bytes to write.

        Raises:
            BadInput: Part of the range is unmapped, or the write has no emulated effect.
        """
        self.pruss.address_space.write_bytes(self.number, address, data)
