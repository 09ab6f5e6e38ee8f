"""Driver for the two wheel servos, through a watchdog process that stops them if this process fails.

If both processes fail, the failsafe in the firmware on PRU0 stops them.
"""

import fcntl
import logging
import select
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from firmware import pins
from firmware.drivers import pwm_watchdog
from firmware.drivers.failsafe import FailsafeDriver
from firmware.drivers.platform_io import Machine
from hal import Car, Wheels
from hal.car import Servo
from hal.errors import BenchError

PERIOD_NS = 20_000_000
NO_PULSES = 0  # a pulse width that stops the servo, whatever its neutral point
_RESPONSE_TIMEOUT = 5.0
_STARTUP_TIMEOUT = 30.0  # allows for interpreter start-up; the wheels are stopped until then

logger = logging.getLogger(__name__)


def convert_command_to_pulse_ns(servo: Servo, command: float) -> int:
    return round(1000 * (servo.neutral_us + servo.span_us * (-command if servo.reversed else command)))


def convert_pulse_to_command(servo: Servo, width_ns: int) -> float:
    """Return the command for a pulse of `width_ns`, rounded to the HAL's resolution of 0.001."""
    thousandths = round((width_ns - 1000 * servo.neutral_us) / servo.span_us)
    return (-thousandths if servo.reversed else thousandths) / 1000


def get_command_timeout(car: Car) -> float:
    """Return the time without a command after which the wheels stop. Two can be almost two ticks apart."""
    return max(pwm_watchdog.COMMAND_TIMEOUT, 2.5 * car.tick)


def find_pwm_chip(machine: Machine) -> Path:
    """Return the PWM chip's sysfs directory, found by address since its number depends on other chips."""
    if chip := machine.find_device("sys/class/pwm/pwmchip*", pins.PWM_DEVICE):
        return chip
    raise BenchError(f"there is no PWM chip at {pins.PWM_DEVICE}: the sonarbench overlay isn't loaded")


class ServoDriver:
    """The wheels stop on `close`, or when no request has been sent for `get_command_timeout`."""

    def __init__(self, machine: Machine, car: Car) -> None:
        self._machine, self._left_servo, self._right_servo = machine, car.left_servo, car.right_servo
        pads, chip = pins.get_car_pads(car), find_pwm_chip(machine)
        self._failsafe = FailsafeDriver(machine)
        if not self._failsafe.is_supported:
            logger.warning(
                "the firmware on PRU0 has no failsafe, so the wheels keep turning if Linux hangs: "
                "run `python -m firmware build --copy NEW.S`, repeat your changes in that file, and build it"
            )
        self._neutral_ns = (
            convert_command_to_pulse_ns(self._left_servo, 0),
            convert_command_to_pulse_ns(self._right_servo, 0),
        )
        with ExitStack() as stack:
            try:
                self.channel_directories = [
                    self._export_channel(chip, pads[servo.pin].bit)
                    for servo in (self._left_servo, self._right_servo)
                ]
                # The watchdog inherits this lock, so an exiting one cannot overwrite its successor's output.
                lock_file = stack.enter_context((chip / "npwm").open("rb"))
                self._acquire_lock(lock_file.fileno())
                # The kernel would gate the module's clock, and PRU0's access would then be a bus error.
                machine.write_attribute(chip / "device/power/control", "on\n")
                for channel in self.channel_directories:
                    self._configure_channel(channel)
            except OSError as error:
                raise BenchError(f"can't set up the servos' PWM in {chip}: {error.strerror}") from None
            timeout = machine.convert_to_wall_timeout(get_command_timeout(car))
            arguments = map(str, (*self.channel_directories, *self._neutral_ns, timeout))
            # A new session keeps it running after Ctrl-Z or a signal to this process group.
            self.watchdog_process = subprocess.Popen(
                [sys.executable, "-I", "-S", pwm_watchdog.__file__, *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
                pass_fds=[lock_file.fileno()],
            )
        logger.info(
            "PWM channels %s and %s, with neutral widths of %d and %d ns",
            *self.channel_directories,
            *self._neutral_ns,
        )
        logger.info("the PWM watchdog is process %d", self.watchdog_process.pid)
        assert self.watchdog_process.stdin and self.watchdog_process.stdout
        self._request_pipe, self._response_pipe = self.watchdog_process.stdin, self.watchdog_process.stdout
        self._send_request(pwm_watchdog.READ_REQUEST, _STARTUP_TIMEOUT)

    def set_wheels(self, wheels: Wheels) -> Wheels:
        """Set the pulse widths for `wheels`, and return the command read back from the PWM."""
        left, right = self.set_pulses_ns(
            convert_command_to_pulse_ns(self._left_servo, wheels[0]),
            convert_command_to_pulse_ns(self._right_servo, wheels[1]),
        )
        return Wheels(
            convert_pulse_to_command(self._left_servo, left),
            convert_pulse_to_command(self._right_servo, right),
        )

    def read_pulses_ns(self) -> tuple[int, ...]:
        """Return the current pulse widths. This also resets the watchdog's and the failsafe's timeouts."""
        return self.set_pulses_ns(*pwm_watchdog.READ_REQUEST)

    def set_pulses_ns(self, left: int, right: int) -> tuple[int, ...]:
        if self._failsafe.reset_timeout():
            logger.info("the failsafe had stopped the pulses")
            self._stop_pulses()  # the kernel restores the ePWM's actions only when it enables a channel
        return self._send_request((left, right), _RESPONSE_TIMEOUT)

    def _send_request(self, pulses_ns: tuple[int, int], timeout: float) -> tuple[int, ...]:
        try:
            self._request_pipe.write(pwm_watchdog.PULSE_MESSAGE.pack(*pulses_ns))
            is_readable = select.select([self._response_pipe], [], [], timeout)[0]
            response = self._response_pipe.read(pwm_watchdog.PULSE_MESSAGE.size) if is_readable else b""
        except BrokenPipeError:
            response = b""
        if not response:
            self.watchdog_process.kill()
            self.close()
            raise BenchError("the servos' watchdog process has died or hung, so the wheels were stopped")
        return pwm_watchdog.PULSE_MESSAGE.unpack(response)

    def close(self) -> None:
        if self._request_pipe.closed:
            return
        self._request_pipe.close()
        logger.info("stopping the servos")
        try:
            self.watchdog_process.wait(1)
        except subprocess.TimeoutExpired:
            self.watchdog_process.kill()
        self._response_pipe.close()
        if self.watchdog_process.wait():
            self._stop_pulses()
        self._failsafe.disarm()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stop_pulses(self) -> None:
        def write_values(attribute: str, values: tuple[int, ...]) -> None:
            for channel, value in zip(self.channel_directories, values, strict=True):
                self._machine.write_attribute(channel / attribute, f"{value}\n")

        pwm_watchdog.stop_pulses(write_values, self._machine.sleep, self._neutral_ns)

    def _export_channel(self, chip: Path, channel: int) -> Path:
        def find_channel_directories() -> list[Path]:
            return [*chip.glob(f"pwm{channel}"), *chip.glob(f"pwm-*:{channel}")]

        if not find_channel_directories():
            self._machine.write_attribute(chip / "export", f"{channel}\n")
        if not find_channel_directories():
            raise BenchError(f"channel {channel} didn't appear in {chip} when it was exported")
        return find_channel_directories()[0]

    def _configure_channel(self, channel: Path) -> None:
        # The kernel rejects any setting while the period is 0, and a period shorter than the pulse.
        if int((channel / "duty_cycle").read_text().split()[0]) > PERIOD_NS:
            self._machine.write_attribute(channel / "duty_cycle", "0\n")
        self._machine.write_attribute(channel / "period", f"{PERIOD_NS}\n")
        self._machine.write_attribute(channel / "enable", "0\n")
        self._machine.write_attribute(channel / "polarity", "normal\n")

    @staticmethod
    def _acquire_lock(descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchError(
                "another process is driving the servos; "
                "if it is the agent, run `systemctl stop sonarbench-agent`"
            ) from None
