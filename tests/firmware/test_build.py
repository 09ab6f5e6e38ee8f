import subprocess
import sys

import pytest

from firmware.pru import SONAR_ELF
from firmware.pru.build import assemble_program, read_firmware
from hal.errors import BenchError
from hil.pru.image import read_image

pytestmark = pytest.mark.usefixtures("assembler")


def run_build(*arguments):
    command = [sys.executable, "-m", "firmware", "build", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    return process.returncode, process.stdout + process.stderr


def test_build_check_passes_for_packaged_elf_files():
    status, output = run_build("--check")
    assert status == 0, output
    assert output.count("is up to date") == 2


def test_read_firmware_rejects_edited_source_until_rebuilt(tmp_path):
    source = tmp_path / "my sonär.S"
    elf = source.with_suffix(".elf")
    assert run_build("--copy", source)[0] == run_build(source)[0] == 0
    assert read_image(read_firmware(elf)) == read_image(SONAR_ELF.read_bytes())
    source.write_text(source.read_text().replace("12000", "15000"))
    with pytest.raises(BenchError, match="wasn't built from"):
        read_firmware(elf)
    assert run_build("--check", source)[0] == 1
    assert run_build("--copy", source)[0] == 2
    assert run_build(source)[0] == 0
    assert read_image(read_firmware(elf)) != read_image(SONAR_ELF.read_bytes())


def test_assemble_program_is_independent_of_source_directory(tmp_path):
    source = tmp_path / "other directory ä" / "sonar.S"
    source.parent.mkdir()
    source.write_bytes(SONAR_ELF.with_suffix(".S").read_bytes())
    assert assemble_program(source) == SONAR_ELF.read_bytes()


def test_build_error_reports_line_and_keeps_previous_elf(tmp_path):
    source, elf = tmp_path / "custom.S", tmp_path / "custom.elf"
    source.write_text('#include "common.h"\n_start:\n  lod r1, 2\n')
    elf.write_bytes(b"previous")
    status, output = run_build(source)
    assert (status, elf.read_bytes()) == (2, b"previous")
    assert "custom.S:3" in output


@pytest.mark.parametrize(("source_name", "elf_name"), [("a.s", "a.elf"), ("a.S", "link.elf")])
def test_read_firmware_rejects_stale_elf(tmp_path, source_name, elf_name):
    source = tmp_path / source_name
    source.write_text(SONAR_ELF.with_suffix(".S").read_text())
    (tmp_path / "link.elf").symlink_to("a.elf")
    assert run_build(source)[0] == 0
    assert read_image(read_firmware(tmp_path / elf_name)) == read_image(SONAR_ELF.read_bytes())
    source.write_text(source.read_text().replace("12000", "15000"))
    with pytest.raises(BenchError, match="wasn't built from"):
        read_firmware(tmp_path / elf_name)
