"""`hil dry-run` runs the car's commands on the emulator, in a scenario's world."""

import json
import multiprocessing
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import hil.__main__
import hil.dry_run.runner  # before the fork, like the emulator's compiled code
import sim.__main__
from firmware.pru import SONAR_ELF
from hal.log import Log
from hil.pru import Pruss
from sonarbench_common.car_file import load_car

WALL = "world: {walls: [{from: [-2, 1.5], to: [2, 1.5]}]}\n"
CONTROLLER_SOURCE = """
class Straight:
    states = ("forward",)
    state = "forward"

    def __init__(self, setup, failure_time=99):
        self.failure_time = failure_time

    def step(self, frame):
        assert frame.time < self.failure_time
        return 1, 1
"""
SENSOR_SOURCE = """
class Clock:
    def simulate_signal(self, world):
        return bytes([round(world.time * 20)])

    def decode_signal(self, signal):
        return signal[0]
"""


class Completed(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def result(self):
        return json.loads(self.stdout)

    @property
    def failures(self):
        return {check["name"]: check["message"] for check in self.result["checks"] if not check["passed"]}


def run_main(module, command_line):
    """Run a command in a forked process, which saves the import time."""

    def run_child():
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w", buffering=1, closefd=False))
        sys.argv = ["main", *command_line.split()]
        module.main()

    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    process.join()
    return Completed(process.exitcode, Path("stdout").read_text(), Path("stderr").read_text())


@pytest.fixture
def dry_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Pruss().idle(1)
    Path("straight.py").write_text(CONTROLLER_SOURCE)

    def dry_run(scenario, command_line):
        Path("run.yaml").write_text(scenario if "variation" in scenario else f"{scenario}\nvariation: none")
        return run_main(hil.__main__, f"dry-run run.yaml {command_line}")

    return dry_run


def test_calibrate_then_drive_crosses_clutter_under_harsh_variation(dry_run):
    scenario = (
        WALL.replace("{walls", "{clutter: 12, walls") + "goal: {heading: 180, distance: 6}\nvariation: harsh"
    )
    calibration = dry_run(scenario, "--json -- calibrate")
    assert (calibration.status, calibration.failures) == (0, {}), calibration.stderr
    values, car = calibration.result["details"]["calibration"], load_car(Path("car.yaml"))
    assert car.compass.offset == pytest.approx(values["iron"]["drawn"]["offset"], abs=3)
    assert max(map(abs, car.compass.offset)) > 30
    assert car.left_servo.neutral_us == pytest.approx(values["left_neutral"]["drawn"], abs=5)
    assert car.speed == pytest.approx(values["speed"]["drawn"], rel=0.05)
    drive = dry_run(scenario, "--json -- drive --bearing 180 --seconds 120")
    assert (drive.status, drive.result["reached_goal"], drive.result["collisions"]) == (0, True, 0)
    log = Log(Path("drive-1.mcap"))
    assert len(list(log)) == round(drive.result["sim_seconds"] / 0.03)
    assert (log.header.setup.car, log.result["digest"]) == (car, drive.result["digest"])
    assert run_main(sim.__main__, "replay drive-1.mcap").status == 0


def test_drive_is_repeatable_and_writes_outputs(dry_run):
    scenario = WALL + "goal: {distance: 0.3}\nvariation: harsh"
    outputs = "--plot a.png --report a.html --trace a.csv --junit a.xml --log a.mcap"
    first, second = dry_run(scenario, "--json -- drive"), dry_run(scenario, f"--json {outputs} -- drive")
    assert (first.status, second.status, first.result["digest"]) == (0, 0, second.result["digest"])
    assert all(Path(name).stat().st_size for name in outputs.split()[1::2])
    log = Log(Path("drive-2.mcap"))
    assert list(log) and log.result["ended"] == "the car reached the goal"
    assert run_main(sim.__main__, "replay a.mcap").status == 0


def test_drive_fails_on_collision_although_command_succeeds(dry_run):
    scenario = WALL + "car: {at: [0, 1.2]}\ncontroller: straight.py:Straight\nexpect: {always: forward}"
    completed = dry_run(scenario, "--json -- drive --seconds 2")
    assert (completed.status, completed.result["details"]["exit_status"]) == (1, 0)
    assert list(completed.failures) == ["collisions"]


def test_wheels_follow_pwm_of_car_file(dry_run):
    Path("slow.yaml").write_text("left_servo: {span_us: 100}\nright_servo: {span_us: 100}")
    completed = dry_run("controller: straight.py:Straight", "--json -- drive --seconds 2 --car slow.yaml")
    assert completed.result["path_length"] == pytest.approx(0.19, abs=0.01)


@pytest.mark.parametrize(
    ("scenario", "command", "status", "message"),
    [
        ("", "drive --controller straight.py:Straight --param failure_time=0.2", 1, "AssertionError"),
        ("faults: [{sensor: compass, kind: off}]", "drive", 3, "the compass does not respond"),
        ("", "calibrate --only speed", 3, "facing a wall"),
        ("faults: [{sensor: left, kind: off}]", "check --seconds 1 --no-wheels", 1, "left: no answer"),
        ("goal: {distance: 2}", "drive --seconds 0.3", 1, "reach_goal"),
        ("", "drive --controller absent", 2, "unknown controller"),
        ("", f"drive --firmware {SONAR_ELF.with_name('stimulus.elf')}", 3, "firmware on PRU0"),
        ("", "agent", 2, "must be drive, check or calibrate"),
        ("", "calibrate --car run.yaml", 2, "is an input"),
    ],
)
def test_exit_status_reports_failure(dry_run, scenario, command, status, message):
    completed = dry_run(scenario, f"-- {command}")
    assert (completed.status, "PASS" in completed.stdout) == (status, False), completed.stderr
    assert message in completed.stdout + completed.stderr


def test_calibrate_preserves_real_car_file(dry_run):
    Path("car.yaml").write_text("speed: 0.31")
    assert (dry_run(WALL, "-- calibrate").status, Path("car.yaml").read_text()) == (2, "speed: 0.31")


@pytest.mark.parametrize("chip", ["qmc5883l", "qmc5883p"])
def test_compass_is_configured_again_after_power_loss(dry_run, chip):
    scenario = (
        "car: {heading: 40}\ncontroller: parked\nfaults: [{sensor: compass, kind: off, start: 0.3, end: 0.9}]"
    )
    assert dry_run(scenario, f"--compass {chip} -- drive --seconds 2").status == 0
    headings = [tick.frame.heading for tick, _, _ in Log(Path("drive-1.mcap"))]
    assert set(headings[10:34]) == {None}  # the fault ends at tick 30, and the chip then needs 0.15 s
    assert headings[:10] + headings[55:] == pytest.approx([40] * 22, abs=2)


def test_check_reads_every_sensor_with_wheels_raised(dry_run):
    Path("clock.py").write_text(SENSOR_SOURCE)
    scenario = WALL + (
        "car: {model: {tick: 0.05, sonars: {left: absent, rear: {bearing: 180}}, gyro: true, bumper: true,"
        "encoders: {right_reversed: true}, sensors: {clock: {use: 'clock.py:Clock'}}}}"
    )
    completed = dry_run(scenario, "-- check --seconds 1")
    assert completed.status == 0, completed.stdout + completed.stderr
    assert all(text in completed.stdout for text in ("Every sensor answers", " 1.4", "0.00 m driven"))
    completed = dry_run(scenario + "\nfaults: [{sensor: left_encoder, kind: off}]", "-- check --seconds 0.3")
    assert (completed.status, "left_encoder: 0 counts" in completed.stdout) == (1, True)
