"""Exit statuses of `hil run` and `hil regress`: 1 for a firmware fault, and 3 for a bench fault."""

import errno
import json

import pytest

from firmware import overlay
from firmware.probes import Probes
from firmware.pru import SONAR_ELF
from firmware.pru.build import assemble_program
from hal.errors import BenchError
from hal.log import Log
from hil.virtual import virtual_board

FOURTH_PING = "qbne 9f, number, 3; {}; 9:"
# The instructions that follow the label `publish`, and the message.
FIRMWARE_BUGS = {
    "core fault": (FOURTH_PING.format("ldi32 t, 0x50000; sbbo &t, t, 0, 4"), "crashed: PRU0"),
    "halt": (FOURTH_PING.format("halt"), "no reading of right45"),
    "hang": (FOURTH_PING.format("8: jmp 8b"), "no reading of right45"),
    "wrong record": (FOURTH_PING.format("ldi status, 9"), "reported status 9 for right45"),
}


@pytest.fixture
def build_firmware(assembler, run_module):
    def build_firmware(original, replacement):
        text, source = SONAR_ELF.with_suffix(".S").read_text(), run_module.directory / "faulty.S"
        assert text.count(original) == 1
        source.write_text(text.replace(original, replacement.replace("; ", "\n")))
        source.with_suffix(".elf").write_bytes(assemble_program(source))
        return source.with_suffix(".elf")

    return build_firmware


@pytest.fixture
def run_scenario(run_module, board):
    """Return the exit status of `hil run` on a ten-tick scenario, and the message of each failed check."""

    def run_scenario(*options, port=board.port):
        (run_module.directory / "a.yaml").write_text("{duration: 0.3, controller: parked}")
        status, output = run_module("hil", "run", "a.yaml", "--port", port, "--json", *options)
        checks = [
            check for line in output.splitlines() if line[0] == "{" for check in json.loads(line)["checks"]
        ]
        return status, {check["name"]: check["message"] for check in checks if not check["passed"]}

    return run_scenario


@pytest.mark.parametrize("bug", FIRMWARE_BUGS)
def test_run_firmware_bug_fails_and_keeps_outputs(build_firmware, run_scenario, run_module, bug):
    instructions, message = FIRMWARE_BUGS[bug]
    elf = build_firmware("\npublish:", f"\npublish:; {instructions}")
    status, failures = run_scenario("--firmware", elf, "--log", "a.mcap", "--junit", "a.xml")
    assert (status, list(failures)) == (1, ["firmware"])
    assert message in failures["firmware"]
    assert len(list(log := Log(run_module.directory / "a.mcap"))) == 3
    assert log.unanswered_signals is None
    assert "<failure" in (run_module.directory / "a.xml").read_text()


@pytest.mark.parametrize(
    ("original", "replacement", "check", "message"),
    [
        ("idle:\n        increment block, HEADER_HEARTBEAT", "idle:", "firmware", "no heartbeat on PRU0"),
        ("qbeq    idle, free, 0", "qbne idle, number, 10; halt", "firmware", "hung or halted"),
        ("mov     r30, trigger_mask", "ldi r30, 0xc007", "triggers", "left had 10 triggers for 2 pings"),
    ],
    ids=["no heartbeat", "halt after last ping", "stray triggers"],
)
def test_run_fails_faulty_firmware_with_correct_readings(
    build_firmware, run_scenario, original, replacement, check, message
):
    status, failures = run_scenario("--firmware", build_firmware(original, replacement))
    assert status == 1
    assert message in failures[check]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SONAR_ELF.with_name("stimulus.elf").read_bytes(), "never reported its start-up"),
    ],
    ids=["wrong program"],
)
def test_run_fails_on_firmware_startup_failure(run_scenario, run_module, content, message):
    (run_module.directory / "broken.elf").write_bytes(content)
    status, failures = run_scenario("--firmware", "broken.elf", "--log", "a.mcap", "--report", "a.html")
    assert status == 1
    assert message in failures["firmware"]


@pytest.mark.parametrize("fault", ["no overlay", "PRU1 refuses", "PRU0 busy", "PWM fails"])
def test_bench_fault_is_not_evaluated(run_scenario, run_module, board, monkeypatch, fault):
    start_core = board.machine.start_core

    def start_core_with_fault(core, image):
        if (core, fault) in ((1, "PRU1 refuses"), (0, "PRU0 busy")):
            raise OSError(errno.EINVAL if core else errno.EBUSY, "refused")
        start_core(core, image)

    def raise_pwm_error(*_):
        raise BenchError("the PWM failed")

    monkeypatch.setattr(board.machine, "start_core", start_core_with_fault)
    if fault == "no overlay":
        (board.machine.root / overlay.STAMP_PATH).unlink()
    elif fault == "PWM fails":
        monkeypatch.setattr("firmware.drivers.servos.ServoDriver.set_pulses_ns", raise_pwm_error)
    assert run_scenario() == (3, {})
    assert (
        run_module("hil", "regress", "--no-scenarios", "-k", "command_timeout", "--port", board.port)[0] == 3
    )


def test_regress_firmware_bug_in_scenario_fails(build_firmware, run_module, board):
    elf = build_firmware("\npublish:", f"\npublish:; {FIRMWARE_BUGS['halt'][0]}")
    (run_module.directory / "custom.yaml").write_text("duration: 0.3")
    status, output = run_module(
        "hil", "regress", "custom.yaml", "-k", "custom", "--firmware", elf, "--port", board.port
    )
    assert status == 1
    assert "firmware: failed at 0.09 s" in output


def test_regress_rejects_scenario_with_no_scenarios(run_module):
    (run_module.directory / "a.yaml").write_text("duration: 0.3")
    status, output = run_module("hil", "regress", "a.yaml", "--no-scenarios")
    assert status == 2
    assert "a.yaml: --no-scenarios" in output


def test_regress_controller_with_bad_parameter_is_bad_input(run_module, board):
    (run_module.directory / "custom.yaml").write_text(
        "{duration: 0.3, controller: {use: fsm, params: {bogus: 1}}}"
    )
    status, output = run_module("hil", "regress", "custom.yaml", "-k", "custom", "--port", board.port)
    assert status == 2
    assert "bogus" in output


def test_regress_with_only_skipped_tests_is_not_evaluated(run_module, board, monkeypatch):
    monkeypatch.setattr(board.machine, "has_interrupts", False)
    status, output = run_module(
        "hil", "regress", "--no-scenarios", "-k", "channel_interrupt", "--port", board.port
    )
    assert status == 3
    assert "nothing was evaluated" in output


def test_regress_ignores_pytest_addopts(run_module, board, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "--collect-only")
    (run_module.directory / "custom.yaml").write_text("{duration: 0.3, goal: {heading: 0, distance: 4}}")
    assert run_module("hil", "regress", "custom.yaml", "-k", "custom", "--port", board.port)[0] == 1


def test_run_realtime_fails_stray_trigger(build_firmware, run_scenario):
    stray_trigger = "mov r30, trigger_mask; ldi t, 200; 8: sub t, t, 1; qbne 8b, t, 0; ldi r30, 0"
    elf = build_firmware("\npublish:", f"\npublish:; {stray_trigger}")
    with virtual_board() as board:  # unlike the fixture, it follows the wall clock
        status, failures = run_scenario("--firmware", elf, "--realtime", "--allowance", 100, port=board.url)
    assert status == 1
    assert "short triggers" in failures["triggers"]
    assert "triggers for" in failures["triggers"]


@pytest.mark.parametrize(
    ("probe", "keyword", "message"),
    [
        ("drive", "pulse_widths", "gave the left servo 1600"),
        ("pulses", "command_timeout", "the pulses are still"),
    ],
)
def test_regress_fails_wrong_pulses(run_module, board, monkeypatch, probe, keyword, message):
    monkeypatch.setattr(Probes, probe, lambda *_: (1_600_000, 1_600_000))
    status, output = run_module("hil", "regress", "--no-scenarios", "-x", "-k", keyword, "--port", board.port)
    assert status == 1
    assert message in output


def test_bench_fixture_fails_on_short_trigger(build_firmware, run_module, board):
    elf = build_firmware("TRIGGER_NS      12000", "TRIGGER_NS 8000")
    (run_module.directory / "test_a.py").write_text("def test_ping(bench):\n    bench.ping('left')")
    options = f"--sonarbench-port={board.port}", f"--sonarbench-firmware={elf}"
    status, output = run_module("pytest", "-p", "hil.plugin", *options)
    assert status == 1
    assert "triggers shorter than 10 µs: 1" in output


@pytest.mark.parametrize("bug", ["core fault", "hang"])
def test_run_realtime_firmware_bug_fails(build_firmware, run_scenario, bug):
    elf = build_firmware("\npublish:", f"\npublish:; {FIRMWARE_BUGS[bug][0]}")
    with virtual_board() as board:
        status, failures = run_scenario("--firmware", elf, "--realtime", port=board.url)
    assert (status, list(failures)) == (1, ["firmware"])
