"""Invalid operations halt the core and report their location; invalid arguments raise BadInput."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware.pru import SONAR_ELF
from hal.errors import BadInput
from hil.pru import PruFault, Pruss


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nop; .4byte 0xa0000000", "0x0004, `.word 0xa0000000`: invalid opcode"),
        (
            "ldi32 r1, 0x4804c194; sbbo &r2, r1, 0, 4",
            "0x0008, `sbbo &r2, r1, 0, 4`: address 0x4804c194 (GPIO1.SETDATAOUT) is behind the OCP port",
        ),
        (
            "ldi r1, 0x3ffe; lbbo &r2, r1, 0, 4",
            "0x0004, `lbbo &r2, r1, 0, 4`: nothing is emulated at address 0x4000",
        ),
        (
            "lbco &r2, 2, 0, 4",
            "0x0000, `lbco &r2, 2, 0, 4`: nothing is emulated at address 0x4802a000 (I2C1+0x0)",
        ),
        (
            "ldi r0, 99; lbbo &r20, r1, 0, r0.b0",
            "0x0004, `lbbo &r20, r1, 0, r0.b0`: a transfer of 99 bytes extends past r31",
        ),
        ("xin 14, &r2, 4", "0x0000, `xin 14, &r2, 4`: this transfer with device 14 isn't emulated"),
        (
            "ldi r1, 1; sbco &r1, 4, 8, 4",
            "0x0004, `sbco &r1, 4, 8, 4`: this write to 0x26008 enables a mode",
        ),
        ("nop", "0x0004, `(nothing loaded here)`: the program counter is outside the loaded program"),
    ],
)
def test_fault_reports_core_address_and_instruction(assemble_elf, source, message):
    pruss = Pruss()
    pruss.cores[1].load(assemble_elf(source))
    with pytest.raises(PruFault) as fault:
        pruss.run(cycles=100)
    assert str(fault.value).startswith(f"PRU1 stopped at {message}")
    assert pruss.cores[1].halted


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (b"", "no instructions"),
        (b"halt\n", "sequence of 4-byte instructions"),
        (bytes(8196), "instruction RAM has 8192 bytes"),
        (SONAR_ELF.read_bytes()[:30], "corrupt ELF"),
        (SONAR_ELF.read_bytes()[:300], "truncated|corrupt ELF"),
        (SONAR_ELF.read_bytes()[:18] + b"\x28" + SONAR_ELF.read_bytes()[19:], "for ARM, not for a PRU"),
        (SONAR_ELF.read_bytes()[:-1], "truncated"),
        (
            SONAR_ELF.read_bytes()[:25] + b"\x1f" + SONAR_ELF.read_bytes()[26:],
            "entry point, 0x1f00, is outside",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_invalid_image(image, message):
    with pytest.raises(BadInput, match=message):
        Pruss().cores[0].load(image)


@given(st.lists(st.tuples(st.integers(4, 160), st.integers(0, 255)), min_size=1, max_size=4))
def test_load_rejects_or_runs_corrupt_elf(mutations):
    image, pruss = bytearray(SONAR_ELF.read_bytes()), Pruss()
    for index, byte in mutations:
        image[index] = byte
    with suppress(BadInput, PruFault):
        pruss.cores[0].load(bytes(image))
        pruss.run(cycles=1000)
    assert pruss.cycles <= 1000


@given(st.binary(min_size=64, max_size=64))
def test_fast_forward_matches_interpreter_on_random_bytes(code):
    def run_code(skip_waits):
        pruss, fault = Pruss(skip_waits), None
        pruss.cores[0].load(code)
        try:
            pruss.run(cycles=5000)
        except PruFault as error:
            fault = str(error)
        return fault, pruss.cycles, pruss.cores[0].registers, pruss.ram.tobytes()

    assert run_code(True) == run_code(False)


def test_api_rejects_invalid_arguments(tmp_path):
    pruss = Pruss()
    for invalid_call in (
        lambda: pruss.cores[0].read(0x4000, 4),
        lambda: pruss.cores[0].write(0x12FFE, b"spill"),
        lambda: pruss.cores[0].set_input(30, True),
        lambda: pruss.wire((2, 0), (0, 0)),
        lambda: pruss.run(cycles=-1),
        lambda: pruss.write_vcd(tmp_path / "pins.vcd", {"r30.5": "trigger"}),
    ):
        with pytest.raises(BadInput):
            invalid_call()
    assert not pruss.ram.any()


def test_scheduler_loads_from_cache_in_second_process():
    Pruss().idle(1)
    command = [sys.executable, "-c", "from hil.pru import Pruss; Pruss().idle(1)"]
    stdout = subprocess.check_output(command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}, text=True)
    assert "data loaded" in stdout
    assert "saved" not in stdout
