import shutil
from pathlib import Path

import pytest

from firmware.pru import SONAR_ELF

DRIVE_COMMAND = "drive --log a.mcap --controller driver.py:Driver --param weights=w.bin --firmware sonar.elf"
DRIVE_INPUTS = ("car.yaml", "driver.py", "helper.py", "w.bin", "sonar.elf", "sonar.S")


@pytest.fixture(autouse=True)
def _write_inputs(car):
    for source in (SONAR_ELF, SONAR_ELF.with_suffix(".S")):
        shutil.copy(source, ".")
    for name, text in {
        "car.yaml": "format: 1",
        "driver.py": "import helper",
        "helper.py": "",
        "w.bin": "1",
    }.items():
        Path(name).write_text(text)


def assert_output_rejected(run_firmware, command_line, output_name, input_name):
    content = Path(input_name).read_bytes()
    Path(output_name).unlink(missing_ok=True)
    Path(output_name).symlink_to(input_name)
    status, output = run_firmware(*command_line.split())
    assert (status, "is an input" in output, Path(input_name).read_bytes()) == (2, True, content)


@pytest.mark.parametrize(
    ("command_line", "output_name", "input_name"),
    [
        *((DRIVE_COMMAND, "a.mcap", input_name) for input_name in DRIVE_INPUTS),
        ("overlay a.dts --pinctrl-cells 2", "a.dts", "car.yaml"),
        ("wiring --picture a.svg --car car.yaml", "a.svg", "car.yaml"),
        ("calibrate w.bin --car other.yaml", "other.yaml", "w.bin"),
    ],
)
def test_output_linked_to_input_is_rejected(run_firmware, command_line, output_name, input_name):
    assert_output_rejected(run_firmware, command_line, output_name, input_name)


def test_build_does_not_replace_source(run_firmware, assembler):
    assert_output_rejected(run_firmware, "build sonar.S", "sonar.elf", "sonar.S")


@pytest.mark.parametrize(
    ("command_line", "output_name"),
    [
        ("overlay a.dts --pinctrl-cells 2", "a.dts"),
        ("wiring --picture a.svg", "a.svg"),
        ("drive --log a.mcap", "a.mcap"),
    ],
)
def test_disk_full_error_reports_output_path(run_firmware, command_line, output_name):
    Path(output_name).symlink_to("/dev/full")
    status, output = run_firmware(*command_line.split())
    assert (status, f"No space left on device: '{output_name}'" in output) == (3, True)
