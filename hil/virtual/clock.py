"""An emulated board whose clock can follow the wall clock."""

import json
import time
from pathlib import Path

from firmware import pins
from hal import Car
from hil import MAX_VCD_EDGES
from hil.pru.pin_names import PWM_PIN_NAMES
from hil.pru.snapshot import take_snapshot
from hil.virtual.beaglebone.emulated import EmulatedMachine

_POLL_INTERVAL = 0.0005
_MAX_EMULATED_GAP = 1.0  # seconds; the rest of a longer idle period is skipped


class WallClockMachine(EmulatedMachine):
    """While `is_realtime` is set, every time query or wait advances the PRUs to the wall-clock time."""

    def __init__(self, root: Path, car: Car) -> None:
        self.is_realtime = False
        self._last_wall_time = self._skipped_time = 0.0
        super().__init__(root, car)
        self.pruss.source_directories = []  # a host's ELF file must not select files of this machine to read

    def start_core(self, core: int, image: bytes) -> None:
        if core == 0:
            self.pruss.history.restart_recent_changes(self.pruss.cycles, MAX_VCD_EDGES)
        super().start_core(core, image)

    def serialize_snapshot(self, edge_limit: int) -> str:
        """Return a `Snapshot` of PRU0 since its firmware was loaded, as JSON."""
        pin_names = {}
        for channel in self._wired_channels:
            pin_names[f"pru0.r30.{channel.trigger_bit}"] = f"{channel.name}_trigger"
            pin_names[f"pru0.r31.{channel.echo_bit}"] = f"{channel.name}_echo"
        for name, servo in (("left", self._wired_car.left_servo), ("right", self._wired_car.right_servo)):
            pin_names[PWM_PIN_NAMES[pins.PWM_OUTPUTS[servo.pin].bit]] = f"{name}_servo"
        return json.dumps(take_snapshot(self.pruss.cores[0], pin_names, edge_limit))

    def set_realtime(self, enabled: bool) -> None:
        self.is_realtime, self._last_wall_time = enabled, time.monotonic()

    def get_time(self) -> float:
        if self.is_realtime:
            wall_time = time.monotonic()
            elapsed_time, self._last_wall_time = wall_time - self._last_wall_time, wall_time
            super().sleep(min(elapsed_time, _MAX_EMULATED_GAP))
            self._skipped_time += max(0.0, elapsed_time - _MAX_EMULATED_GAP)
        return super().get_time() + self._skipped_time

    def sleep(self, seconds: float) -> None:
        if not self.is_realtime:
            super().sleep(seconds)
            return
        time.sleep(seconds)
        self.get_time()

    def wait_for_echo(self, sonar: int, timeout: float) -> bool:
        if not self.is_realtime:
            return super().wait_for_echo(sonar, timeout)
        self.sleep(min(timeout, _POLL_INTERVAL))
        return super().wait_for_echo(sonar, 0)
