import csv
import shutil

from junitparser import Error, JUnitXml

from firmware.pru import SONAR_ELF
from hal.log import Log

STATE = "é\x00\x1b\ud800"
CONTROLLER_SOURCE = f"""
import ctypes

class Crashing:
    def __init__(self, setup):
        self.state = {STATE!a}

    def step(self, frame):
        return (1, 1) if frame.time < 0.29 else ctypes.string_at(0)
"""


def test_controller_crash_on_board_replaces_outputs(run_json_command, board, tmp_path):
    (tmp_path / "crashing.py").write_text(CONTROLLER_SOURCE)
    (tmp_path / "run.yaml").write_text("controller: crashing.py:Crashing")
    for name in ("a.csv", "a.mcap"):
        (tmp_path / name).write_text("earlier")
    status, (result,), _ = run_json_command(
        "hil", "run", "run.yaml", "--port", board.url, "--trace", "a.csv", "--log", "a.mcap"
    )
    assert (status, result["sim_seconds"], result["states"]) == (1, 0.3, [STATE])
    assert len(list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))) == 10
    assert [tick.state for tick, _, _ in Log(tmp_path / "a.mcap")] == [STATE] * 10
    assert {path.name for path in tmp_path.iterdir()} == {"crashing.py", "run.yaml", "a.csv", "a.mcap"}


def test_bench_error_replaces_earlier_summaries(run_json_command, tmp_path):
    (tmp_path / "run.yaml").write_text("{duration: 0.3, controller: parked}")
    options = "run.yaml", "--junit", "a.xml", "--report", "a.html"
    assert run_json_command("sim", "run", *options)[0] == 0
    assert run_json_command("hil", "run", *options, "--port", tmp_path / "absent")[0] == 3
    ((case,),) = JUnitXml.fromfile(tmp_path / "a.xml")
    assert [type(result) for result in case.result] == [Error]
    assert "run.yaml: not judged" in (tmp_path / "a.html").read_text()


def test_output_does_not_replace_firmware(run_json_command, tmp_path):
    (tmp_path / "run.yaml").write_text("{duration: 0.3, controller: parked}")
    for source in (SONAR_ELF, SONAR_ELF.with_suffix(".S")):
        shutil.copy(source, tmp_path)
    for option, name in (("--junit", "sonar.elf"), ("--trace", "sonar.S")):
        status, _, stderr = run_json_command(
            "hil", "run", "run.yaml", "--firmware", "sonar.elf", option, name
        )
        assert (status, "is an input" in stderr) == (2, True)
        assert (tmp_path / name).read_bytes() == SONAR_ELF.with_name(name).read_bytes()
