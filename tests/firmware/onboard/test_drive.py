import multiprocessing
import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from firmware import install_paths, overlay
from firmware.__main__ import main
from hal import trig
from hal.log import Log
from hal.replay import replay
from models.control import load_controller
from models.control.replay_spec import resolve_replay_spec

CONTROLLER_SOURCE = """
import time

class ConstantSpeed:
    def __init__(self, setup, speed=1):
        self.speed = speed

    def step(self, frame):
        return self.speed, self.speed

class Raising(ConstantSpeed):
    def step(self, frame):
        return 1, 1 / (frame.time < 0.3)

class Hanging(ConstantSpeed):
    def step(self, frame):
        time.sleep(600 * (frame.time > 1))
        return 1, 1
"""


@pytest.fixture(autouse=True)
def write_controllers(car):
    Path("custom.py").write_text(CONTROLLER_SOURCE)


def read_log(path="drive-1.mcap"):
    log = Log(path)
    return log, [entry.tick for entry in log]


def test_drive_turns_to_bearing_and_log_replays(car, run_firmware):
    car.wall_distance = 3.5
    status, _ = run_firmware("drive", "--seconds", "4.5", "--bearing", "-60", "--controller", "thesis")
    log, ticks = read_log()
    assert (status, len(ticks), log.result["ended"]) == (0, 150, "the time was up")
    assert trig.wrap(car.heading) == pytest.approx(-60, abs=3)
    assert car.is_stopped
    replay_result = replay(log, load_controller(resolve_replay_spec(log), log.header.setup))
    assert replay_result.matches
    assert replay_result.digest == log.result["digest"]


def test_drive_defaults_to_initial_heading_and_unused_log_name(car, run_firmware):
    for heading in (123, 45):
        car.heading = heading
        assert run_firmware("drive", "--seconds", "0.3")[0] == 0
    goal_headings = [Log(f"drive-{number}.mcap").header.setup.goal_heading for number in (1, 2)]
    assert goal_headings == pytest.approx([123, 45], abs=1)


def test_drive_passes_waypoints_to_controller_and_log(car, run_firmware):
    waypoints = "--waypoint", "-1.5", "0", "--waypoint", "2", "-3"
    assert run_firmware("drive", "--seconds", "0.3", *waypoints)[0] == 0
    setup = Log("drive-1.mcap").header.setup
    assert (setup.goal_heading, setup.waypoints, setup.stop_at_goal) == (270, ((-1.5, 0), (2, -3)), True)


def test_drive_defaults_to_deployed_car_and_controller(car, run_firmware, monkeypatch):
    monkeypatch.setattr(install_paths, "DEPLOYED_DIRECTORY", Path.cwd())
    Path("car.yaml").write_text("speed: 0.3")
    Path("controller.yaml").write_text("{use: 'custom.py:ConstantSpeed', params: {speed: 0.5}}")
    run_firmware("drive", "--seconds", "0.1")
    run_firmware("drive", "--seconds", "0.1", "--param", "speed=0.25")
    (log, first_ticks), (_, second_ticks) = read_log(), read_log("drive-2.mcap")
    assert (log.header.setup.car.speed, first_ticks[0].wheels, second_ticks[0].wheels) == (
        0.3,
        (0.5, 0.5),
        (0.25, 0.25),
    )


def test_drive_stops_wheels_on_controller_exception(car, run_firmware):
    status, output = run_firmware("drive", "--controller", "custom.py:Raising")
    log, ticks = read_log()
    assert (status, len(ticks), car.is_stopped) == (1, 10, True)
    assert "ZeroDivisionError" in output
    assert log.unanswered_signals
    assert car.distance_travelled > 0


def test_drive_stops_wheels_on_firmware_halt(car, run_firmware):
    car.halt_time = 1
    status, output = run_firmware("drive", "--controller", "custom.py:ConstantSpeed")
    assert (status, car.is_stopped) == (3, True)
    assert "heartbeat has stopped" in output
    assert car.clock < 1.15
    assert "no reading" in read_log()[0].result["ended"]


@contextmanager
def start_drive_process(car, controller):
    def run_drive():
        os.setsid()
        main(["drive", "--seconds", "3600", "--controller", controller], car)

    car.is_realtime = True
    process = multiprocessing.get_context("fork").Process(target=run_drive)
    process.start()
    try:
        car.wait_for_pwm("enable", (1, 1))
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        process.join()


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_drive_stops_wheels_and_finishes_log_on_signal(car, signal_name):
    with start_drive_process(car, "custom.py:ConstantSpeed") as process:
        initial_size = Path("drive-1.mcap").stat().st_size
        while Path("drive-1.mcap").stat().st_size == initial_size and process.is_alive():
            process.join(0.05)
        os.killpg(process.pid, getattr(signal, signal_name))
        process.join(30)
        assert (process.exitcode, car.is_stopped) == (3, True)
    assert read_log()[0].result["ended"] == "interrupted"


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGSTOP"])
def test_watchdog_stops_wheels_when_process_group_is_killed_or_stopped(car, signal_name):
    with start_drive_process(car, "custom.py:ConstantSpeed") as process:
        os.killpg(process.pid, getattr(signal, signal_name))
        car.wait_for_pwm("enable", (0, 0))
        car.wait_for_pwm("duty_cycle", (1_500_000, 1_500_000))


def test_drive_stops_wheels_then_exits_on_controller_hang(car):
    with start_drive_process(car, "custom.py:Hanging") as process:
        car.wait_for_pwm("enable", (0, 0))
        assert process.is_alive()
        process.join(60)
        assert process.exitcode == 1
    assert "timed out: no response within 5 s" in read_log()[0].result["ended"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--controller", "thesys"], "did you mean 'thesis'"),
        (["--controller", "thesis", "--param", "kq=1"], "unknown parameter 'kq'"),
        (["--seconds", "nan"], "expected a number"),
        (["--log", "custom.py"], "must end in .mcap"),
        (["--car", "absent.yaml"], "absent.yaml: can't be read"),
        (["--car", "wired.yaml"], "wired.yaml:3: sonars.front.echo"),
        (["--firmware", "absent.elf"], "absent.elf: can't be read"),
        (["--camera", "absent.mp4"], "no such camera"),
    ],
)
def test_drive_rejects_bad_input_before_moving(car, run_firmware, arguments, message):
    Path("wired.yaml").write_text("sonars:\n  front:\n    echo: P8_41\n")
    status, output = run_firmware("drive", *arguments)
    assert (status, car.distance_travelled, list(Path().glob("*.mcap"))) == (2, 0, [])
    assert message in output


def test_drive_rejects_wrong_or_missing_overlay(car, run_firmware):
    Path("car.yaml").write_text("sonars: {front: {echo: P9_25}}")
    assert "built for other pins" in run_firmware("drive")[1]
    (car.root / overlay.STAMP_PATH).unlink()
    assert "overlay isn't loaded" in run_firmware("drive")[1]
