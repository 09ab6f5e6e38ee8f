"""Compares the instruction set with GNU's simulator.

isa_vectors.jsonl.gz has 200 random programs, generated for this project, each with the registers and memory
of gdb 16.3's PRU simulator at its `halt`.
"""

import gzip
import json
import struct
from pathlib import Path

import pytest

from hil.pru import Pruss, disassemble
from hil.pru.image import read_image

with gzip.open(Path(__file__).with_name("isa_vectors.jsonl.gz"), "rt") as lines:
    VECTORS = [json.loads(line) for line in lines]


@pytest.mark.parametrize(("core_number", "skip_waits"), [(0, True), (1, False)])
def test_interpreter_matches_gnu_simulator(core_number, skip_waits):
    assert len(VECTORS) == 200
    for vector in VECTORS:
        pruss = Pruss(skip_waits)
        core = pruss.cores[core_number]
        core.load(bytes.fromhex(vector["code"]))
        pruss.run(cycles=2_000_000)
        assert core.halted
        assert core.registers[:30] == vector["registers"], vector["source"]
        assert core.read(vector["memory_at"], 128).hex() == vector["memory"], vector["source"]


def test_disassemble_round_trips_through_gnu_assembler(assemble_elf):
    words = {
        word for vector in VECTORS for (word,) in struct.iter_unpack("<I", bytes.fromhex(vector["code"]))
    }
    # Exclude branches, whose disassembly has an absolute target.
    position_independent_words = [word for word in sorted(words) if "0x" not in disassemble(word)]
    assert len(position_independent_words) > 2000
    for start in range(0, len(position_independent_words), 2000):
        batch = position_independent_words[start : start + 2000]
        ((_, code),) = read_image(assemble_elf(";".join(map(disassemble, batch)))).code
        assert [word for (word,) in struct.iter_unpack("<I", code)] == batch
