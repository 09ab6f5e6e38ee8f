"""Damage is never read as truncation, and truncation never as damage."""

import struct
from pathlib import Path

import pytest
from mcap.opcode import Opcode

from hal import Car, Pilot, Ping, Setup, Signals
from hal.errors import BadInput
from hal.log import Header, Log, LogWriter
from models.control.parked import Parked

RELEASE_LOG = Path(__file__).parents[1] / "stored_formats/data/logs/controller_failure.mcap"
PREFIX_SIZE = 9
CHUNK_HEADER_SIZE = PREFIX_SIZE + 40


@pytest.fixture
def log_path(tmp_path):
    """A complete log of three ticks, each in its own chunk."""
    path, setup = tmp_path / "run.mcap", Setup(0.0, Car())
    pilot, signals = Pilot(setup.car, Parked(setup)), Signals(Ping(False, 450, 5000), None)
    with LogWriter(path, Header("drive", "real", setup, "parked")) as writer:
        for _ in range(3):
            writer.write_tick(pilot.step(signals), signals)
            writer.flush()
        writer.write_result({"ended": "manually"})
    return path


def find_records(data, *opcodes):
    """Return the byte range of each record with one of `opcodes`."""
    offset, ranges = 8, []
    while offset < len(data) - 8:
        opcode, length = struct.unpack_from("<BQ", data, offset)
        if opcode in opcodes:
            ranges.append(range(offset, offset + PREFIX_SIZE + length))
        offset += PREFIX_SIZE + length
    return ranges


def flip_bits(data, offset, mask):
    return data[:offset] + bytes([data[offset] ^ mask]) + data[offset + 1 :]


def assert_damaged(path, data):
    path.write_bytes(data)
    with pytest.raises(BadInput, match="is damaged"):
        list(Log(path))


def test_complete_log_reports_damage_at_any_offset(log_path):
    data = log_path.read_bytes()
    offsets = {
        *range(find_records(data, Opcode.CHUNK)[0].start, len(data), 37),
        *range(len(data) - 37, len(data)),
    }
    for record in find_records(data, Opcode.CHUNK)[-1:] + find_records(data, Opcode.MESSAGE_INDEX)[-1:]:
        offsets.update(record[:CHUNK_HEADER_SIZE])
    for offset in offsets:
        assert_damaged(log_path, flip_bits(data, offset, 1 << offset % 8))


@pytest.mark.parametrize("ending", ["footer", "index", "chunk"])
def test_release_log_reports_damaged_last_chunk(log_path, ending):
    """Release 0.1.0 wrote no checksum of the data section, and a killed run's log has none."""
    data = RELEASE_LOG.read_bytes()
    chunk = find_records(data, Opcode.CHUNK)[-1]
    end_offsets = {"footer": None, "index": find_records(data, Opcode.DATA_END)[0].start, "chunk": chunk.stop}
    data = data[: end_offsets[ending]]
    for offset in (*chunk[:PREFIX_SIZE], *chunk[CHUNK_HEADER_SIZE - 16 : CHUNK_HEADER_SIZE], chunk[-1]):
        for bit in range(8):
            assert_damaged(log_path, flip_bits(data, offset, 1 << bit))


def test_killed_log_reports_damaged_length_of_any_record(log_path):
    data = log_path.read_bytes()
    records = find_records(data, Opcode.CHUNK, Opcode.MESSAGE_INDEX)
    for record in records[:-1]:
        assert_damaged(log_path, flip_bits(data, record.start + 3, 1)[: records[-1].stop])


@pytest.mark.parametrize("replacement", [b"", b"\0", b"\xff"])
def test_release_log_reports_removed_or_overwritten_last_chunk(log_path, replacement):
    data = RELEASE_LOG.read_bytes()
    chunk = find_records(data, Opcode.CHUNK)[-1]
    assert_damaged(log_path, data[: chunk.start] + replacement * len(chunk) + data[chunk.stop :])


def test_concatenated_logs_are_damage(log_path):
    assert_damaged(log_path, log_path.read_bytes() * 2)


@pytest.mark.parametrize("padding", [0, 70_000])
def test_truncated_log_yields_every_intact_chunk(log_path, padding):
    data = log_path.read_bytes()
    _, *tick_chunks, result_chunk = find_records(data, Opcode.CHUNK)
    sizes = {*range(tick_chunks[0].stop, len(data), 41), *range(len(data) - 40, len(data) + 1)}
    for size in sizes | set(range(result_chunk.start - 20, result_chunk.start + 60)):
        log_path.write_bytes(data[:size] + bytes(padding))
        log = Log(log_path)
        assert len(list(log)) == sum(chunk.stop <= size for chunk in tick_chunks)
        assert log.is_truncated == (size < result_chunk.stop)
