"""Splitting an MCAP file into records, and distinguishing truncation from damage.

mcap's StreamReader confuses them: it skips a record whose opcode is damaged, reads a damaged length
as the end of the file, and ignores the summary's checksum.
"""

import struct
import zlib
from collections.abc import Iterator
from io import SEEK_END, BytesIO
from typing import Any, BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.stream_reader import CRCValidationError, breakup_chunk
from mcap.writer import MCAP0_MAGIC

MAX_RECORD_BYTES = 1 << 28

_RECORD_PREFIX = struct.Struct("<BQ")  # every record's opcode and length
_FOOTER_LENGTH = 20
_CRC_SIZE = 4
_BLOCK_SIZE = 1 << 16
_RECORD_CLASSES: dict[int, Any] = {
    opcode: getattr(records, opcode.name.title().replace("_", "")) for opcode in Opcode
}


class _ExactReader(BytesIO):
    """Raises EndOfFile instead of a short read."""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(min(size or 0, MAX_RECORD_BYTES))
        if len(data) != size:
            raise EndOfFile
        return data


def read_records(file: BinaryIO) -> Iterator[records.McapRecord]:
    """Yield the records of `file`, with each chunk replaced by its content, up to the end or the truncation.

    A file is truncated if it has no footer, and its data stops, or turns into the zeros that a power loss
    leaves, with every record before that point intact.

    Raises:
        ValueError: The file is damaged.
    """
    is_complete = _has_trailer(file)
    end = file.seek(0, SEEK_END) if is_complete else _find_end_of_data(file)
    offset = file.seek(len(MCAP0_MAGIC))
    section_crc, summary_start = zlib.crc32(MCAP0_MAGIC), 0
    while offset + _RECORD_PREFIX.size <= end:
        prefix = file.read(_RECORD_PREFIX.size)
        opcode, length = _RECORD_PREFIX.unpack(prefix)
        location = f"the record at byte {offset}"
        if opcode not in _RECORD_CLASSES or length > MAX_RECORD_BYTES:
            raise ValueError(f"{location} has an invalid opcode or length")
        body = file.read(min(length, end - file.tell()))
        if opcode == Opcode.MESSAGE_INDEX and _is_message_index(length, body):
            section_crc, offset = zlib.crc32(prefix + body, section_crc), file.tell()
            continue  # parsing its entries would slow reading by a fifth
        if (record := _parse_record(opcode, length, body, location)) is None:
            break
        offset = file.tell()
        if isinstance(record, records.Footer):
            summary_crc = zlib.crc32(prefix + body[:-_CRC_SIZE], section_crc)
            if record.summary_start not in (0, summary_start) or record.summary_crc not in (0, summary_crc):
                raise ValueError("the summary's checksum or offset is wrong")
            magic = file.read(end - offset)
            if magic != (MCAP0_MAGIC if is_complete else MCAP0_MAGIC[: len(magic)]):
                raise ValueError("the bytes after the footer aren't MCAP's magic")
            yield record
            return
        if isinstance(record, records.DataEnd):
            if record.data_section_crc not in (0, section_crc):  # 0 means that none was computed
                raise ValueError("the data section's checksum is wrong")
            section_crc, summary_start = 0, offset
            continue
        section_crc = zlib.crc32(body, zlib.crc32(prefix, section_crc))
        try:
            yield from breakup_chunk(record, True) if isinstance(record, records.Chunk) else [record]
        except CRCValidationError:
            raise ValueError(f"{location} has a wrong checksum") from None
    if is_complete:
        raise ValueError(f"the record at byte {offset} extends beyond the footer")


def _parse_record(opcode: int, length: int, body: bytes, location: str) -> records.McapRecord | None:
    """Return None if `body` is the start of a longer record. Raises ValueError if `length` is wrong."""
    stream = ReadDataStream(_ExactReader(body))
    try:
        record = _RECORD_CLASSES[opcode].read(stream, *([length] if opcode == Opcode.MESSAGE else []))
        if stream.count == length:
            return record
    except EndOfFile:
        if len(body) < length:
            return None
    raise ValueError(f"{location} has a wrong opcode or length")


def _is_message_index(length: int, body: bytes) -> bool:
    """Whether `body` is a channel ID (2 bytes), an array's size (4 bytes), and that many bytes."""
    return len(body) == length == 6 + int.from_bytes(body[2:6], "little")


def _has_trailer(file: BinaryIO) -> bool:
    """Whether the footer or the closing magic is in position. One suffices, as the other may be damaged."""
    trailer_size = _RECORD_PREFIX.size + _FOOTER_LENGTH + len(MCAP0_MAGIC)
    if file.seek(0, SEEK_END) < len(MCAP0_MAGIC) + trailer_size:
        return False
    file.seek(-trailer_size, SEEK_END)
    trailer = file.read(trailer_size)
    footer_prefix = _RECORD_PREFIX.pack(Opcode.FOOTER, _FOOTER_LENGTH)
    return trailer.startswith(footer_prefix) or trailer.endswith(MCAP0_MAGIC)


def _find_end_of_data(file: BinaryIO) -> int:
    """Return the offset after the last byte that isn't zero."""
    for start in reversed(range(0, file.seek(0, SEEK_END), _BLOCK_SIZE)):
        file.seek(start)
        if block := file.read(_BLOCK_SIZE).rstrip(b"\0"):
            return start + len(block)
    return 0
