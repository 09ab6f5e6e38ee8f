"""Symbols and DWARF line numbers from a firmware's ELF file."""

import functools
import io
import itertools
import logging
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from hil.pru.image import ELF_MAGIC, GNU_INSTRUCTION_SPACE
from hil.pru.state import PROGRAM_WORDS

_MAX_SOURCE_BYTES = 4 << 20


class SourceLine(NamedTuple):
    """A line of source code. `path` is as the compiler recorded it, and `line` counts from 1."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{PurePosixPath(self.path).name}:{self.line}"


@dataclass(frozen=True)
class DebugInfo:
    """A firmware's symbols and lines. A `pc` is a word address in instruction RAM.

    Attributes:
        code_symbols: The `pc` of each function and label.
        data_symbols: The byte address of each variable.
        lines: The source line of each `pc`.
    """

    code_symbols: dict[str, int] = field(default_factory=dict)
    data_symbols: dict[str, int] = field(default_factory=dict)
    lines: dict[int, SourceLine] = field(default_factory=dict)

    def describe_location(self, pc: int) -> str:
        """Describe an instruction's location.

        Args:
            pc: The instruction's word address.

        Returns:
            The first that is known of its source line, its offset from a symbol, and its byte address.
        """
        if pc in self.lines:
            return str(self.lines[pc])
        preceding_symbols = [(address, name) for name, address in self.code_symbols.items() if address <= pc]
        if not preceding_symbols:
            return f"{4 * pc:#06x}"
        address, name = max(preceding_symbols)
        return name if address == pc else f"{name}+{4 * (pc - address):#x}"


@functools.lru_cache(maxsize=16)
def read_debug_info(content: bytes) -> DebugInfo:
    """Read a firmware's symbols and lines.

    Args:
        content: The contents of an ELF file, or a raw image.

    Returns:
        The symbols and lines that `content` has. Corrupt ones are omitted, with a logged warning.
    """
    debug_info = DebugInfo()
    if content.startswith(ELF_MAGIC):
        try:
            elf = ELFFile(io.BytesIO(content))
            _read_symbols(elf, debug_info)
            _read_lines(elf, debug_info)
        except Exception as error:  # pyelftools raises many types on corrupt sections
            logging.getLogger(__name__).warning("the firmware's debug information is corrupt: %r", error)
    return debug_info


def find_source_file(path: str, directories: Iterable[Path]) -> Path | None:
    """Return the file that `SourceLine.path` names, relative to one of `directories` or directly in one."""
    for directory, relative_path in itertools.product(directories, (path, PurePosixPath(path).name)):
        if (directory / relative_path).is_file():
            return directory / relative_path
    return None


def add_source_text(backtrace: str, debug_info: DebugInfo, directories: Iterable[Path]) -> str:
    """If the first line of `backtrace` is a `SourceLine` whose file is in `directories`, append its text."""
    location, _, instructions = backtrace.partition("\n")
    source_line = next((line for line in debug_info.lines.values() if str(line) == location), None)
    with suppress(OSError, IndexError):
        if source_line and (path := find_source_file(source_line.path, directories)):
            with path.open("rb") as file:
                text = file.read(_MAX_SOURCE_BYTES).splitlines()[source_line.line - 1]
            return f"{location}: {text.decode(errors='replace').strip()}\n{instructions}"
    return backtrace


def _read_symbols(elf: ELFFile, debug_info: DebugInfo) -> None:
    section_flags = [section["sh_flags"] for section in elf.iter_sections()]
    table: Any
    for table in elf.iter_sections("SHT_SYMTAB"):
        for symbol in table.iter_symbols():
            name, section_index = symbol.name, symbol["st_shndx"]
            is_generated = not name or name.startswith(("$", ".", "||"))
            if is_generated or not isinstance(section_index, int):
                continue
            if section_flags[section_index] & SH_FLAGS.SHF_EXECINSTR:
                debug_info.code_symbols[name] = (symbol["st_value"] & ~GNU_INSTRUCTION_SPACE) // 4
            elif section_flags[section_index] & SH_FLAGS.SHF_ALLOC:
                debug_info.data_symbols[name] = symbol["st_value"]


def _read_lines(elf: ELFFile, debug_info: DebugInfo) -> None:
    if not elf.has_dwarf_info(strict=True):
        return
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    base_address = elf["e_entry"] & GNU_INSTRUCTION_SPACE  # discarded functions have lower addresses
    for unit in dwarf.iter_CUs():
        if (program := dwarf.line_program_for_CU(unit)) is None:
            continue
        paths = _list_source_paths(program.header)
        rows = [entry.state for entry in program.get_entries() if entry.state]
        for row, next_row in itertools.pairwise(rows):
            if row.line and not row.end_sequence and row.address >= base_address:
                start_pc, end_pc = (row.address - base_address) // 4, (next_row.address - base_address) // 4
                for pc in range(start_pc, min(end_pc, PROGRAM_WORDS)):
                    debug_info.lines[pc] = SourceLine(paths[row.file], row.line)


def _list_source_paths(header: Any) -> dict[int, str]:
    """Return the paths by file number. Numbers start at 0 in DWARF 5, and at 1 before it."""
    first_number = 0 if header["version"] >= 5 else 1
    directories = dict(enumerate(header["include_directory"], first_number))
    paths = (posixpath.join(directories.get(file.dir_index, b""), file.name) for file in header["file_entry"])
    return {
        number: posixpath.normpath(path.decode(errors="replace").replace("\\", "/"))
        for number, path in enumerate(paths, first_number)
    }
