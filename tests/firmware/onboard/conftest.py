"""A fake car for the drivers. These tests also run on ARMv7, so they do not use the PRU emulator."""

import math
import os
import random
import signal
import time
from pathlib import Path

import pytest

from firmware.__main__ import main
from firmware.pru import layout
from firmware.pru.layout import Failsafe, Header, Schedule, Sonar, SonarChannel
from hal import TICK, Ping, pulse_status
from hal.decode import METRES_PER_US
from hil.virtual.beaglebone.compass import FakeI2cBus, Hmc5883lChip
from hil.virtual.beaglebone.gyro import Mpu6050Chip
from hil.virtual.beaglebone.kernel import FakeMachine
from sonarbench_common.car_file import load_car


class FakeCar(FakeMachine):
    """Derives wheel speeds from the PWM files and the heading from the wheels, and fakes PRU0 in Python."""

    def __init__(self, root, **options):
        super().__init__(root, **options)
        self.is_realtime, self._pwm_files = False, {}
        self.clock = self.heading = self.distance_travelled = 0.0
        self.wall_distance = 2.0  # from the start position
        self.ping_overrides = {}  # by sonar index; overrides the default response
        self.neutrals_us, self.speeds = (1500, 1500), (0.2, 0.2)
        self.distort_field = lambda x, y: (x, y)
        self.halt_time = math.inf
        self._rng, self._next_ping_time, self._is_running = random.Random(1), None, False
        self.chip = Hmc5883lChip(self.get_time, self._compute_field)
        self.turn_rate = self.gyro_bias = 0.0  # clockwise
        self.gyro = Mpu6050Chip(self.get_time, lambda: -self.turn_rate - self.gyro_bias)
        self.i2c = FakeI2cBus(self.chip, self.gyro)
        self.encoder_edges_per_metre = {}  # by eQEP unit, left first; negative if mounted in reverse
        self._wheel_distances = [0.0, 0.0]

    def install_car_file(self, text):
        Path("car.yaml").write_text(text)
        self.load_overlay(car := load_car(Path("car.yaml")), is_bench=False)
        return car

    def read_pwm(self, attribute):
        if len(self._pwm_files.get(attribute, ())) < 2:
            paths = sorted(self.root.glob(f"sys/class/pwm/pwmchip3/pwm*/{attribute}"))
            self._pwm_files[attribute] = [path.open("rb", buffering=0) for path in paths]
        return tuple(
            int((os.pread(file.fileno(), 32, 0).split() or [0])[0]) for file in self._pwm_files[attribute]
        )

    def wait_for_pwm(self, attribute, expected):
        deadline = time.monotonic() + 30
        while self.read_pwm(attribute) != expected:
            assert time.monotonic() < deadline, f"{attribute} stays {self.read_pwm(attribute)}"
            time.sleep(0.01)

    @property
    def is_stopped(self):
        return self.read_pwm("enable") == (0, 0) and self.read_pwm("duty_cycle") == (1_500_000, 1_500_000)

    def get_time(self):
        return self.clock

    def sleep(self, seconds):
        if self.is_realtime:
            time.sleep(seconds)
        self._integrate_motion(seconds)
        self.clock += seconds
        if self._is_running and self.clock < self.halt_time:
            self._step_firmware()

    def wait_for_echo(self, sonar, timeout):
        self.sleep(min(timeout, TICK))
        return False

    def start_core(self, core, image):
        ram = self.shared_ram
        for word in range(1, layout.BLOCK_WORDS):
            ram[word] = 0
        ram[Header.MAGIC], ram[Header.STARTED] = layout.SONAR_MAGIC, ram[Header.NONCE]
        ram[layout.SCHEDULE_BLOCK + Schedule.STARTED] = ram[Header.NONCE]
        ram[layout.SCHEDULE_BLOCK + Failsafe.STARTED] = ram[Header.NONCE]
        self._is_running, self._next_ping_time = True, None

    def stop_core(self, core):
        self._is_running = False

    def _step_firmware(self):
        ram = self.shared_ram
        ram[Header.HEARTBEAT] += 1
        schedule = ram[layout.SCHEDULE_BLOCK :]
        slot_count = schedule[Schedule.LENGTH]
        if ram[Header.ANSWERED] != ram[Header.REQUEST]:
            ram[Header.ANSWERED], self._next_slot = ram[Header.REQUEST], ram[Sonar.WHICH]
            self._next_ping_time = None if self._next_slot == layout.STOP_INDEX else self.clock
        while self._next_ping_time is not None and self._next_ping_time <= self.clock + 1e-9:
            sonar = schedule[Schedule.ORDER + self._next_slot] if ram[Sonar.FREE] else self._next_slot
            echo_us = (
                round((self.wall_distance - self.distance_travelled) / METRES_PER_US)
                if sonar == 2
                else 29_050
            )
            ping = self.ping_overrides.get(sonar, Ping(False, 450, echo_us))
            channel = Sonar.CHANNELS + sonar * SonarChannel.SIZE
            status = layout.STATUS_CODES.index(pulse_status(ping))
            for offset, word in enumerate([ram[Sonar.PINGS], status, ping.delay_us, ping.width_us]):
                ram[channel + SonarChannel.NUMBER + offset] = word
            ram[channel + SonarChannel.SEQUENCE] += 2
            ram[Sonar.PINGS] += 1
            self._next_slot = (self._next_slot + 1) % slot_count
            self._next_ping_time = (
                self._next_ping_time + schedule[Schedule.TICK_NS] / 1e9 if ram[Sonar.FREE] else None
            )

    def _integrate_motion(self, seconds):
        speeds = [0.0, 0.0]
        for side, (enabled, duty) in enumerate(
            zip(self.read_pwm("enable"), self.read_pwm("duty_cycle"), strict=False)
        ):
            command = (duty / 1000 - self.neutrals_us[side]) / (-200 if side else 200)
            if enabled and duty and abs(command) > 0.05:
                speeds[side] = self.speeds[side] * min(max(command, -1), 1)
        self.turn_rate = math.degrees((speeds[0] - speeds[1]) / 0.16)
        self.heading += self.turn_rate * seconds
        for side, (unit, scale) in enumerate(self.encoder_edges_per_metre.items()):
            previous_count = round(self._wheel_distances[side] * scale)
            self._wheel_distances[side] += speeds[side] * seconds
            self.eqep_units[unit].apply_edges(round(self._wheel_distances[side] * scale) - previous_count)
        self.distance_travelled += sum(speeds) / 2 * seconds

    def _compute_field(self):
        angle = math.radians(self.heading)
        x, y = self.distort_field(0.2 * math.cos(angle), 0.2 * math.sin(angle))
        return x + self._rng.gauss(0, 0.001), y + self._rng.gauss(0, 0.001), -0.45


@pytest.fixture
def make_car(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda **options: FakeCar(tmp_path / "board", **options)


@pytest.fixture
def car(make_car):
    return make_car()


@pytest.fixture
def run_firmware(car, capsys):
    """Return a function that runs the command line on `car`, and returns its exit status and output."""
    handlers = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    }

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([os.fspath(argument) for argument in arguments], car)
        return exit_info.value.code, "".join(capsys.readouterr())

    yield run_command
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)
