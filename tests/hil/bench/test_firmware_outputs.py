"""VCD files, coverage and failure reports, through `hil run` and `hil regress`."""

import re
from pathlib import Path

import pytest

from firmware.pru import SONAR_ELF
from firmware.pru.build import assemble_program
from sim.scenario import EXAMPLES_DIRECTORY

WALL_SCENARIO = EXAMPLES_DIRECTORY / "wall.yaml"
FAULTY_STATEMENT = "sbco &t, 2, 0, 4 // an I2C register"


@pytest.fixture
def crashing_elf(tmp_path, assembler):
    source = tmp_path / "crash.S"
    source.write_text(
        SONAR_ELF.with_suffix(".S").read_text().replace("\nfallen:", f"\nfallen:\n{FAULTY_STATEMENT}\n")
    )
    source.with_suffix(".elf").write_bytes(assemble_program(source))
    return source.with_suffix(".elf")


def read_reported_vcd(output):
    assert re.search(rf"crash\.S:\d+: {FAULTY_STATEMENT}\n", output), output
    assert re.search(r"=> 0x\w+  sbco &r1, 2, 0, 4 +crash\.S", output)
    path = Path(re.search(r"last edges are in (\S+)", output)[1])
    vcd = path.read_text()
    path.unlink()
    return vcd


def test_run_writes_vcd_and_coverage(run_module):
    (run_module.directory / "short.yaml").write_text(
        "duration: 0.6\nworld: {walls: [{from: [-2, 1], to: [2, 1]}]}\n"
    )
    arguments = ("short.yaml", "--vcd", "pins.vcd", "--coverage", "sonar.lcov")
    status, output = run_module("hil", "run", *arguments)
    assert status == 0, output
    vcd = (run_module.directory / "pins.vcd").read_text()
    front_trigger = re.search(r"(\S+) front_trigger \$end", vcd)[1]
    assert vcd.splitlines().count(f"1{front_trigger}") == 4
    assert "epwm1.a left_servo $end" in vcd and vcd.splitlines().count("1epwm1.a") > 10
    lcov, source = (run_module.directory / "sonar.lcov").read_text(), SONAR_ELF.with_suffix(".S")
    assert f"SF:{source}\n" in lcov
    source_lines = source.read_text().splitlines()
    for label, count in (("publish:", 1), ("busy:", 0)):
        assert f"DA:{source_lines.index(label) + 2},{count}\n" in lcov


def test_run_reports_crash_with_source_line_and_vcd(run_module, crashing_elf):
    status, output = run_module("hil", "run", WALL_SCENARIO, "--firmware", crashing_elf)
    assert status == 1
    assert "left_echo" in read_reported_vcd(output)


def test_regress_reports_failure_with_source_line_and_vcd(run_module, crashing_elf):
    status, output = run_module("hil", "regress", "--no-scenarios", "-x", "--firmware", crashing_elf)
    assert status == 1
    assert "$enddefinitions" in read_reported_vcd(output)


def test_run_rejects_vcd_on_real_board(run_module, board):
    board.machine.kind = "real"
    status, output = run_module("hil", "run", WALL_SCENARIO, "--port", board.port, "--vcd", "pins.vcd")
    assert status == 2
    assert "--vcd needs the emulator" in output
