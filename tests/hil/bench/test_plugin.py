"""The plug-in in a user's project, and `hil regress`, which is built on it."""

import json
import re

import pytest

from hal.log import Log
from hil.link import Link

TEST_MODULE_TEMPLATE = """
from pathlib import Path

def test_first(bench):
    bench.play("front", 5822)
    assert bench.ping("front").ping.width_us == 5822

def test_second(bench):
    {}
    bench.ping("left")

def test_third(bench):
    assert bench.drive(1, 1) == (1700, 1300)
"""


@pytest.fixture
def run_pytest(run_module):
    def run(*options, injected_statement="pass"):
        (run_module.directory / "test_custom.py").write_text(TEST_MODULE_TEMPLATE.format(injected_statement))
        return run_module("pytest", "-p", "hil.plugin", "-rA", "--tb=line", *options)

    return run


def parse_outcomes(output):
    return {
        name: outcome
        for outcome, name in re.findall(r"^(PASSED|FAILED|ERROR) \S*::(\w+)", output, re.MULTILINE)
    }


def test_plugin_defaults_to_virtual_board(run_pytest, run_module):
    files = {
        "scenarios/short.yaml": "duration: 0.3",
        "scenarios/mycar.yaml": "radius: 0.12",
        "elsewhere/far.yml": "duration: 0.3\ngoal: {heading: 0, distance: 4}",
        "elsewhere/mistyped.yaml": "world: [",
        "compose.yaml": "services: {}",
    }
    for name, text in files.items():
        (run_module.directory / name).parent.mkdir(exist_ok=True)
        (run_module.directory / name).write_text(text)
    status, output = run_pytest()
    passed_outcomes = dict.fromkeys(["test_first", "test_second", "test_third", "short"], "PASSED")
    assert (status, parse_outcomes(output)) == (1, passed_outcomes | {"far": "FAILED", "mistyped": "FAILED"})
    assert "reach_goal" in output
    assert "mistyped.yaml:" in output
    assert "The bench was a virtual board." in output


def test_plugin_fails_all_tests_without_board(run_pytest, run_module):
    status, output = run_pytest("--sonarbench-port", run_module.directory / "ttyACM0")
    assert (status, set(parse_outcomes(output).values())) == (1, {"ERROR"})
    assert "there is no such port" in output
    assert run_pytest("--sonarbench-port", "")[0] == pytest.ExitCode.USAGE_ERROR


def test_plugin_fails_on_busy_port_without_reset(run_pytest, run_module, board):
    with Link(board.port):
        status, output = run_pytest(
            "--sonarbench-port", board.port, "--sonarbench-reset-command", "touch was-reset"
        )
    assert (status, (run_module.directory / "was-reset").exists()) == (1, False)
    assert "another run or program is using this port" in output


def test_damaged_frame_fails_only_current_test(run_pytest, board):
    noise_statement = f"Path({str(board.noise_flag)!r}).write_bytes(b'\\x00\\x05junk\\x00')"
    _, output = run_pytest("--sonarbench-port", board.port, injected_statement=noise_statement)
    assert parse_outcomes(output) == {"test_first": "PASSED", "test_second": "FAILED", "test_third": "PASSED"}
    assert "damaged frames on the link: 1" in output


def test_reset_command_recovers_hung_board(run_pytest, board):
    hang_statement = f"Path({str(board.hung_flag)!r}).touch()"
    status, output = run_pytest(
        "--sonarbench-port",
        board.port,
        "--sonarbench-reset-command",
        f"rm '{board.hung_flag}'",
        injected_statement=hang_statement,
    )
    assert parse_outcomes(output) == {"test_first": "PASSED", "test_second": "FAILED", "test_third": "PASSED"}
    assert status == 1
    assert "no response from the agent" in output


def test_regress_reports_failed_reset(run_module):
    options = "--no-scenarios", "--port", run_module.directory / "ttyACM0", "--reset-command"
    status, output = run_module("hil", "regress", *options, "exit 7")
    assert status == 3
    assert "exit status 7" in output
    status, output = run_module("hil", "regress", *options, "echo >> resets", "--reset-wait", "0.5")
    assert (status, (run_module.directory / "resets").read_text()) == (3, "\n")
    assert "0.5 s after a reset" in output


def test_regress_with_code_mismatch_is_not_evaluated(run_module, board):
    board.agent._hashes = board.agent._hashes | {"weights": "outdated"}
    status, output = run_module("hil", "regress", "--no-scenarios", "--port", board.port)
    assert status == 3
    assert "code doesn't match the host's" in output


def test_regress_writes_evidence_directory(run_module, board):
    for name, text in {"a": "duration: 0.3", "b": "duration: 0.3\ngoal: {heading: 0, distance: 4}"}.items():
        (run_module.directory / name).mkdir()
        (run_module.directory / name / "duplicate.yaml").write_text(text)
    status, output = run_module(
        "hil", "regress", "a", "b", "--port", board.port, "-k", "duplicate or command_timeout"
    )
    [evidence_directory] = (run_module.directory / "evidence").iterdir()
    assert status == 1
    assert str(evidence_directory) in output
    summary = json.loads((evidence_directory / "summary.json").read_text())
    assert sorted(test["outcome"] for test in summary["tests"].values()) == ["failed", "passed", "passed"]
    assert summary["board"]["kind"] == "virtual"
    assert summary["board"]["firmware"]["sonar"] in (evidence_directory / "agent.txt").read_text()
    assert '<property name="board" value="virtual"' in (evidence_directory / "junit.xml").read_text()
    assert re.search(r"duplicate\n[\d.]+ > [0-9a-f]+\n", (evidence_directory / "serial.txt").read_text())
    [failed_test_directory] = (
        log.parent for log in evidence_directory.glob("tests/*/log.txt") if "reach_goal" in log.read_text()
    )
    assert len(list(Log(failed_test_directory / "run-1.mcap"))) == 10


@pytest.mark.parametrize(
    "options",
    [["-k", "no_such_test"], ["--firmware", "absent.elf"], ["absent.yaml"], ["--evidence", "regular_file"]],
)
def test_regress_rejects_bad_input(run_module, options):
    (run_module.directory / "regular_file").touch()
    assert run_module("hil", "regress", *options)[0] == 2
