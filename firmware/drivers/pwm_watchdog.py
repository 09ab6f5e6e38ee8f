"""The watchdog process that owns the servos' PWM, whose output would continue after the driver had died.

Its arguments are two channel directories, their neutral pulse widths and the command timeout. Each request on
stdin is two pulse widths, and the response is the two read back from the kernel. It runs as a script with
only the standard library.
"""

import os
import select
import signal
import struct
import sys
import time
from collections.abc import Callable

COMMAND_TIMEOUT = 0.2  # the minimum
PULSE_MESSAGE = struct.Struct("<II")  # left and right, in nanoseconds
READ_REQUEST = (0, 0)
_LONGEST_PULSE = 0.0031  # the largest neutral_us plus the largest span_us, and a margin


def stop_pulses(
    write_values: Callable[[str, tuple[int, ...]], None],
    sleep: Callable[[float], None],
    neutral_ns: tuple[int, ...],
) -> None:
    """Disable both channels, which stops a servo even if its neutral point is not calibrated.

    Disabling truncates a pulse in progress, and a short pulse is a command for full speed. A width of 0
    takes effect in the next period, so the current pulse is the last.
    """
    write_values("duty_cycle", (0, 0))
    sleep(_LONGEST_PULSE)
    write_values("enable", (0, 0))
    write_values("duty_cycle", neutral_ns)


def run_watchdog(channel_directories: list[str], neutral_ns: tuple[int, ...], timeout: float) -> None:
    descriptors = {
        attribute: [os.open(f"{directory}/{attribute}", os.O_RDWR) for directory in channel_directories]
        for attribute in ("duty_cycle", "enable")
    }
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(signal_number, lambda *_: sys.exit(1))

    def write_values(attribute: str, values: tuple[int, ...]) -> None:
        for descriptor, value in zip(descriptors[attribute], values, strict=True):
            os.pwrite(descriptor, b"%d\n" % value, 0)

    def read_values(attribute: str) -> list[int]:
        return [int(os.pread(descriptor, 32, 0).split()[0]) for descriptor in descriptors[attribute]]

    def stop_servos() -> None:
        if any(read_values("enable")):
            stop_pulses(write_values, time.sleep, neutral_ns)

    try:
        write_values("duty_cycle", neutral_ns)
        while True:
            if not select.select([0], [], [], timeout)[0]:
                stop_servos()
            if not (request := os.read(0, PULSE_MESSAGE.size)):
                return
            if (pulses_ns := PULSE_MESSAGE.unpack(request)) != READ_REQUEST:
                write_values("duty_cycle", pulses_ns)
                if not all(read_values("enable")):  # the driver also disables them, after a failsafe stop
                    write_values("enable", (1, 1))
            os.write(1, PULSE_MESSAGE.pack(*read_values("duty_cycle")))
    except BrokenPipeError:
        return
    finally:
        stop_servos()


if __name__ == "__main__":
    run_watchdog(sys.argv[1:3], tuple(map(int, sys.argv[3:5])), float(sys.argv[5]))
