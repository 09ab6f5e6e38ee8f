"""Reads firmware images: ELF files, mapped as Linux's remoteproc loads them, or raw instructions."""

import io
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from hal.errors import BadInput
from hil.pru.bus import is_ram
from hil.pru.resource_table import ResourceTable, parse_interrupt_map, parse_resource_table
from hil.pru.state import PROGRAM_WORDS, RAM_BYTES

_PRU_MACHINE_TYPES = ("EM_TI_PRU", 144)
ELF_MAGIC = b"\x7fELF"
GNU_INSTRUCTION_SPACE = 0x2000_0000  # GNU's linker sets this bit in instruction addresses


class FirmwareImage(NamedTuple):
    entry: int  # word address
    code: list[tuple[int, bytes]]  # byte address in instruction RAM, contents
    data: list[tuple[int, bytes]]  # address in the core's address space, contents
    resource_table: ResourceTable = ResourceTable()


def read_image(content: bytes) -> FirmwareImage:
    """Parse an ELF file or raw instructions. Raise `BadInput` if a PRU can't load `content`."""
    try:
        image = _read_elf(content) if content.startswith(ELF_MAGIC) else FirmwareImage(0, [(0, content)], [])
    except (ELFError, OverflowError, ValueError) as error:
        raise BadInput(f"the firmware is a truncated or corrupt ELF file: {error}") from None
    if not any(code for _, code in image.code):
        raise BadInput("the firmware contains no instructions")
    for address, code in image.code:
        if address % 4 or len(code) % 4:
            raise BadInput(
                f"the firmware has {len(code)} bytes of code at {address:#x}, so it is truncated, "
                "or neither an ELF file nor a sequence of 4-byte instructions"
            )
        if address + len(code) > 4 * PROGRAM_WORDS:
            raise BadInput(
                f"the firmware's code ends at byte {address + len(code)}, but instruction RAM has 8192 bytes"
            )
    if not any(0 <= 4 * image.entry - address < len(code) for address, code in image.code):
        raise BadInput(f"the firmware's entry point, {4 * image.entry:#x}, is outside its code")
    return image


def _read_elf(content: bytes) -> FirmwareImage:
    elf = ELFFile(io.BytesIO(content))
    if elf["e_machine"] not in _PRU_MACHINE_TYPES:
        raise BadInput(f"the firmware is an ELF file for {elf.get_machine_arch()}, not for a PRU")
    if elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"] > len(content):
        raise BadInput("the firmware's ELF file is truncated")
    image = FirmwareImage((elf["e_entry"] & ~GNU_INSTRUCTION_SPACE) // 4, [], [])
    for segment in elf.iter_segments("PT_LOAD"):
        address, size = segment["p_paddr"], segment["p_memsz"]
        segment_data = _slice_file(content, segment["p_offset"], segment["p_filesz"])
        if not segment_data:
            continue  # remoteproc copies only the bytes in the file, and doesn't zero .bss
        if segment["p_flags"] & P_FLAGS.PF_X:
            image.code.append((address & ~GNU_INSTRUCTION_SPACE, segment_data))
        elif address + size <= RAM_BYTES and _is_in_ram(address, len(segment_data)):
            image.data.append((address, segment_data))
        else:
            raise BadInput(f"the firmware has {size} bytes of data at {address:#x}, outside the PRU's RAM")
    return image._replace(resource_table=_read_resources(elf, content, image))


def _read_resources(elf: ELFFile, content: bytes, image: FirmwareImage) -> ResourceTable:
    def read_data(address: int, length: int) -> bytes:
        segments = (data[address - start :] for start, data in image.data if 0 <= address - start < len(data))
        return next(segments, b"")[:length]

    table = ResourceTable()
    if section := elf.get_section_by_name(".resource_table"):
        address, table_data = (
            section["sh_addr"],
            _slice_file(content, section["sh_offset"], section["sh_size"]),
        )
        if table_data:
            table = parse_resource_table(table_data, address, read_data)
        if (table.rpmsg or table.carveouts) and not _is_in_ram(address, len(table_data)):
            raise BadInput(f"the firmware's resource table is at {address:#x}, outside the PRU's RAM")
    if (section := elf.get_section_by_name(".pru_irq_map")) and section["sh_size"]:
        routes = parse_interrupt_map(_slice_file(content, section["sh_offset"], section["sh_size"]))
        table = table._replace(routes=(*table.routes, *routes))
    return table


def _slice_file(content: bytes, offset: int, length: int) -> bytes:
    if length and offset + length > len(content):
        raise BadInput("the firmware's ELF file is truncated")
    return content[offset : offset + length]


def _is_in_ram(address: int, length: int) -> bool:
    return all(map(is_ram, range(address, address + length)))
