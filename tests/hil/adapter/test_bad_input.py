import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import sim
from firmware.pru import SONAR_ELF
from hal.errors import BadInput
from hil.adapter.board import AdapterBoard

WALL_PATH = Path(__file__).parents[3] / "scenarios/wall.yaml"
PACKAGED_IMAGE = SONAR_ELF.read_bytes()


@pytest.mark.parametrize(
    ("replacements", "line", "message"),
    [
        (("P8_12", "P8_99"), 5, "unknown pin 'P8_99'"),
        (("P8_12", "pru1.r30.3"), 5, "isn't an output of PRU0"),
        (("P8_16", "gpio1.12"), 6, "is also the trigger of front"),
        (("0x100", "0x5000"), 7, "4 bytes at 0x5000 are outside the memory of PRU0"),
        (("0x100", "0x12ffe"), 7, "outside the memory"),
        (("0x100", "0x2e00c"), 7, "outside the memory"),
        (("0x100", "-4"), 7, "outside the memory"),
        (("0x100", "distance"), 7, "unknown symbol 'distance'"),
        (("u32", "u64"), 8, "unknown type 'u64'"),
        (("0.001", "0"), 9, "greater than 0"),
        (("0xffff", "{min: 5, max: 4}"), 10, "min not above max"),
        (("core: 0", "core: 2"), 2, "core"),
        (("core: 0", "writes: [{address: 0, type: u8, value: 256}]"), 2, "256 isn't a valid u8"),
        (("front", "frnt"), 4, "did you mean 'front'"),
    ],
)
def test_invalid_adapter_reports_line(write_adapter, replacements, line, message):
    adapter = write_adapter("range_mm", "0x100", *replacements)
    with pytest.raises(BadInput, match=message) as error:
        sim.run(WALL_PATH, board=partial(AdapterBoard, adapter, SONAR_ELF))
    assert (error.value.file, error.value.line) == (adapter, line)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PACKAGED_IMAGE[:18] + b"\x28\x00" + PACKAGED_IMAGE[20:], "for ARM"),
        (PACKAGED_IMAGE[:30], "truncated"),
        (PACKAGED_IMAGE[:200], "truncated"),
        (PACKAGED_IMAGE[:-8], "truncated"),
        (bytes(10), "truncated"),
        (bytes(8196), "instruction RAM"),
        (b"", "no instructions"),
        (b"start:\n jmp start  \n", "this is text"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_invalid_image_reports_cause(write_adapter, tmp_path, content, message):
    (tmp_path / "image").write_bytes(content)
    with pytest.raises(BadInput, match=message) as error:
        AdapterBoard(write_adapter("range_mm", "0x100"), tmp_path / "image")
    assert error.value.file == tmp_path / "image"


@pytest.mark.parametrize(
    ("body", "message"),
    [("1 / 0", "custom.py:5: .*ZeroDivisionError"), ("return 'far'", "must return metres")],
)
def test_python_adapter_error_is_bad_input(tmp_path, body, message):
    (tmp_path / "custom.py").write_text(
        "from hil.adapter import Adapter\n"
        "class Custom(Adapter):\n"
        "    sonars = {'front': {'trigger': 'P8_12', 'echo': 'P8_16'}}\n"
        f"    def read_range(self, host, sonar):\n        {body}\n"
    )
    with pytest.raises(BadInput, match=message):
        AdapterBoard(f"{tmp_path}/custom.py:Custom", SONAR_ELF)


@pytest.mark.parametrize(
    ("options", "message"), [(["--port", "loop://"], "--port"), (["--trace", "adapter.yaml"], "an input")]
)
def test_run_rejects_conflicting_option(write_adapter, tmp_path, options, message):
    adapter_text = write_adapter("range_mm", "0x100").read_text()
    command = [sys.executable, "-m", "hil", "run", WALL_PATH, "--adapter", "adapter.yaml", *options]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert process.returncode == 2
    assert message in process.stderr
    assert (tmp_path / "adapter.yaml").read_text() == adapter_text


def test_run_rejects_truncated_elf_without_adapter(tmp_path):
    (tmp_path / "broken.elf").write_bytes(PACKAGED_IMAGE[:300])
    command = [sys.executable, "-m", "hil", "run", WALL_PATH, "--firmware", "broken.elf"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert process.returncode == 2
    assert "broken.elf: the firmware's ELF file is truncated" in process.stderr
