"""The drivers' interface to the BeagleBone: sysfs, physical memory, the I2C bus and the clock."""

import logging
import mmap
import os
import select
import struct
import time
from functools import cached_property
from pathlib import Path
from typing import Protocol

from firmware import pins
from firmware.drivers.i2c_bus import I2cBus, LinuxI2cBus, TimeoutI2cBus
from firmware.pru import layout
from hal.errors import BenchError

_POLL_INTERVAL = 0.0005
_INTERRUPT_TIMEOUT = 0.005  # bounds the delay if a configured interrupt never fires
_ENABLE_INTERRUPT = struct.pack("=I", 1)

logger = logging.getLogger(__name__)


class GpioInput(Protocol):
    def read(self) -> bool: ...

    def close(self) -> None: ...


class Machine:
    kind = "real"

    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root

    def write_attribute(self, attribute: Path, text: str) -> None:
        """Write a sysfs attribute. The kernel applies it synchronously, or `OSError` is raised."""
        logger.debug("writing %r to %s", text, attribute)
        attribute.write_text(text)

    def find_device(self, pattern: str, device_name: str) -> Path | None:
        """Return the sysfs link that matches `pattern` and leads into `device_name`. Its number varies."""
        return next((link for link in self.root.glob(pattern) if device_name in link.resolve().parts), None)

    def open_gpio_input(self, chip_path: Path, line: int) -> GpioInput:
        """Request `line` of a GPIO character device. Raise `OSError` if it is absent or in use."""
        from periphery import GPIO

        return GPIO(str(chip_path), line, "in", label="sonarbench")

    def get_time(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def convert_to_wall_timeout(self, timeout: float) -> float:
        """Return a timeout on this machine's clock as one for another process, which has the wall clock."""
        return timeout

    def wait_for_echo(self, sonar: int, timeout: float) -> bool:
        """Wait up to `timeout` seconds for the sonar's interrupt, and return whether it fired.

        This may return False before `timeout` has elapsed.
        """
        descriptor = self._interrupt_descriptors.get(sonar)
        if descriptor is None:
            time.sleep(min(timeout, _POLL_INTERVAL))
            return False
        if not select.select([descriptor], [], [], min(timeout, _INTERRUPT_TIMEOUT))[0]:
            return False
        os.read(descriptor, 4)
        os.write(descriptor, _ENABLE_INTERRUPT)
        return True

    @property
    def has_interrupts(self) -> bool:
        return len(self._interrupt_descriptors) >= len(pins.JUMPERS)

    @cached_property
    def shared_ram(self) -> memoryview:
        """The PRUs' shared RAM as 32-bit words. Access single words only: device memory faults otherwise."""
        return self._map_memory(layout.PHYSICAL_ADDRESS, layout.SIZE)

    def stop_timer(self) -> None:
        """Disable the PRUs' timer, which is its power-up state."""
        self._map_memory(layout.TIMER_ADDRESS, 4)[0] = 0

    def _map_memory(self, address: int, size: int) -> memoryview:
        path = self.root / "dev/mem"
        logger.debug("mapping %d bytes of %s at %#x", size, path, address)
        try:
            with os.fdopen(os.open(path, os.O_RDWR | os.O_SYNC), "r+b", buffering=0) as memory:
                mapped = mmap.mmap(memory.fileno(), size, offset=address)
        except OSError as error:
            raise BenchError(f"can't map {path}: {error.strerror}; this needs root") from None
        return memoryview(mapped).cast("I")

    @cached_property
    def i2c(self) -> I2cBus:
        return TimeoutI2cBus(LinuxI2cBus(self.root / pins.COMPASS_BUS))

    @cached_property
    def _interrupt_descriptors(self) -> dict[int, int]:
        """The open file descriptors of the overlay's UIO devices, by channel."""
        sonar_indices = {name: index for index, name in enumerate(pins.INTERRUPT_DEVICES)}
        descriptors = {}
        for name_path in self.root.glob("sys/class/uio/uio*/name"):
            if (sonar := sonar_indices.get(name_path.read_text().strip())) is not None:
                logger.debug("channel %d: interrupt on %s", sonar, name_path.parent.name)
                descriptors[sonar] = os.open(
                    self.root / "dev" / name_path.parent.name, os.O_RDWR | os.O_NOCTTY
                )
                os.write(descriptors[sonar], _ENABLE_INTERRUPT)
        return descriptors
