"""The real drivers and watchdog process on the emulated board, measured at the servos' pins."""

import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from firmware.drivers.servos import ServoDriver
from firmware.drivers.sonars import SonarDriver
from firmware.pru import SONAR_ELF
from hal import Car, Wheels
from hal.errors import BenchError
from hil.pru import CYCLES_PER_US
from hil.virtual.beaglebone.emulated import EmulatedMachine

OLD_FIRMWARE = Path(__file__).parents[1] / "hil/link/release_0_1_0/sonar.elf"
FULL_SPEED_NS = 1_700_160, 1_300_160


@pytest.fixture
def start_driving(tmp_path, monkeypatch):
    """Return a function that starts the wheels. The watchdog's own timeout never expires."""
    monkeypatch.setattr("firmware.drivers.pwm_watchdog.COMMAND_TIMEOUT", 600)

    def start_driving(car=None, firmware=SONAR_ELF):
        machine = EmulatedMachine(tmp_path, car, keep_history=True)
        sonars = stack.enter_context(SonarDriver(machine, firmware.read_bytes(), car or Car()))
        servos = stack.enter_context(ServoDriver(machine, car or Car()))
        stack.callback(servos.watchdog_process.send_signal, signal.SIGCONT)
        sonars.start_free_running()
        servos.set_wheels(Wheels(1, 1))
        machine.sleep(0.05)
        assert machine.pruss.pwm.get_pulse_widths_ns() == FULL_SPEED_NS
        return machine, sonars, servos

    with ExitStack() as stack:
        yield start_driving


def list_pulses(machine):
    """Return the end time and the width in µs of each pulse, except the one count that a width of 0 gives."""
    pulses = []
    for channel in range(2):
        cycles = [cycle for cycle, bit, _ in machine.pruss.pwm.output_edges if bit == channel]
        pulses += [
            (fall / CYCLES_PER_US / 1e6, round((fall - rise) / CYCLES_PER_US))
            for rise, fall in zip(cycles[::2], cycles[1::2], strict=True)
        ]
    return [pulse for pulse in pulses if pulse[1]]


@pytest.mark.parametrize("tick", [0.03, 0.2])
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_pulses_stop_without_any_process(start_driving, signal_number, tick):
    machine, _, servos = start_driving(Car.from_dict({"tick": tick}))
    servos.set_wheels(Wheels(1, 1))
    command_time = machine.get_time()
    servos.watchdog_process.send_signal(signal_number)
    machine.sleep(10)
    end_times, widths_us = zip(*list_pulses(machine), strict=True)
    assert 0.47 < max(end_times) - command_time < 0.6
    assert set(widths_us) == {1700, 1300}


def test_next_command_restarts_pulses_after_failsafe_stop(start_driving):
    machine, _, servos = start_driving()
    for _ in range(2):
        machine.sleep(0.7)
        assert machine.pruss.pwm.get_pulse_widths_ns() == (0, 0)
        servos.set_wheels(Wheels(1, 1))
        machine.sleep(0.025)
        assert machine.pruss.pwm.get_pulse_widths_ns() == pytest.approx(FULL_SPEED_NS, abs=320)


def test_reading_pulses_does_not_restart_them(start_driving):
    machine, _, servos = start_driving()
    machine.sleep(0.7)
    assert servos.read_pulses_ns() == (1_500_000, 1_500_000)
    machine.sleep(0.1)
    assert machine.pruss.pwm.get_pulse_widths_ns() == (0, 0)


def test_restarting_firmware_waits_for_armed_failsafe(start_driving):
    machine, sonars, servos = start_driving()
    servos.watchdog_process.kill()
    sonars._lock_file.close()  # as when its process is killed
    with pytest.raises(BenchError, match="refused the firmware"):
        SonarDriver(machine, b"not an ELF file", Car())
    machine.sleep(1)
    assert max(list_pulses(machine))[0] < 0.6


@pytest.mark.parametrize("delay", [0.0095, 0.0105, 0.0115])
def test_stopping_servos_does_not_truncate_pulse(start_driving, delay):
    machine, _, servos = start_driving()
    machine.sleep(delay)
    servos.watchdog_process.kill()  # the driver then runs the watchdog's sequence, on the emulated clock
    servos.close()
    machine.sleep(0.1)
    assert {width_us for _, width_us in list_pulses(machine)} == {1700, 1300}
    assert machine.pruss.pwm.get_pulse_widths_ns() == (0, 0)


def test_firmware_without_failsafe_drives_with_warning(start_driving, caplog):
    machine, _, _ = start_driving(firmware=OLD_FIRMWARE)
    assert "the firmware on PRU0 has no failsafe" in caplog.text
    machine.sleep(1)
    assert machine.pruss.pwm.get_pulse_widths_ns() == FULL_SPEED_NS
