import struct
import subprocess
import sys

import pytest

from firmware.pru.build import compile_program, read_firmware
from hal.errors import BadInput, BenchError
from hil.pru import Pruss

pytestmark = pytest.mark.usefixtures("compiler")

ARITHMETIC = """
#include <pru.h>
volatile int32_t dividend = -1000003, zeroed;
volatile uint64_t large = 1ull << 40;
struct { uint8_t bytes[200]; } source = {{[199] = 9}}, copy;
int main(void) {
    REGISTER(0) = dividend / 7;
    REGISTER(4) = dividend % 7;
    REGISTER(8) = large / 1001;
    REGISTER(12) = dividend * 0.5f;
    REGISTER(16) = dividend * dividend + zeroed;
    memmove(&copy, &source, zeroed + sizeof copy);
    REGISTER(20) = copy.bytes[199];
}
"""


def test_compiled_program_computes_with_libgcc(tmp_path):
    (tmp_path / "my prögram.c").write_text(ARITHMETIC)
    pruss = Pruss()
    pruss.randomize_state(1)
    core = pruss.cores[0]
    core.load(compile_program(tmp_path / "my prögram.c"))
    pruss.run(100_000)
    assert core.halted
    expected = (-142857, -4, 2**40 // 1001, -500001, 1000003**2 % 2**32, 9)
    assert struct.unpack("<4iIi", core.read(0, 24)) == expected
    assert "my prögram.c:" in core.debug_info.describe_location(core.debug_info.code_symbols["main"])


def test_build_copies_and_compiles_example_reproducibly(tmp_path):
    source, elf = tmp_path / "custom.c", tmp_path / "custom.elf"
    for arguments in (["--copy", source], [source]):
        process = subprocess.run([sys.executable, "-m", "firmware", "build", *arguments], capture_output=True)
        assert (process.returncode, process.stderr) == (0, b"")
    assert "range_mm" in source.with_suffix(".yaml").read_text()
    assert str(tmp_path).encode() not in elf.read_bytes()
    assert read_firmware(elf) == compile_program(source)
    source.write_text(source.read_text().replace("delay_us(12)", "delay_us(15)"))
    with pytest.raises(BenchError, match="wasn't built from"):
        read_firmware(elf)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int main(void) {\n  return missing;\n}", "custom.c:2"),
        ("char large[8000]; int main(void) { return large[0]; }", "data_ram"),
    ],
)
def test_compile_error_reports_cause(tmp_path, text, message):
    (tmp_path / "custom.c").write_text(text)
    with pytest.raises(BadInput, match=message):
        compile_program(tmp_path / "custom.c")
