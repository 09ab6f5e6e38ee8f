"""The camera's driver. ffmpeg feeds a lowest-priority process, which writes each profile to a pipe."""

import os
import select
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from json import dumps
from pathlib import Path

from firmware.drivers.camera import CameraDriver, RawOutput
from firmware.drivers.platform_io import Machine
from firmware.drivers.sensor import Connection, SensorDriver
from hal import Car
from hal.errors import BenchError
from hal.sensors.camera import KIND, CameraConfig, replace_signal_age

# The `time.monotonic()` at which the worker received a frame, and that frame's signal.
RECORD = struct.Struct(f"<d{KIND.signal_size}s")
_STARTUP_TIMEOUT = 30  # seconds for the first profile; NumPy is slow to import on the board
_MAX_RECORDS_PER_READ = 256
_ROOT = Path(__file__).parents[2]


class PerceptionDriver(SensorDriver):
    """Silent until `start_camera`, and whenever the latest profile is older than the camera's `max_age`."""

    def __init__(
        self, machine: Machine, car: Car, name: str, config: CameraConfig, connection: Connection
    ) -> None:
        self._config, self._tick = replace(config, depth=False), car.tick  # ffmpeg captures colour alone
        self._exit_stack = ExitStack()
        self._descriptor: int | None = None
        self._signal: bytes | None = None
        self._age = 0.0

    def start_camera(self, source: Path, weights_path: Path | None) -> CameraDriver:
        """Wait for the first profile, and return the camera, which `close` closes."""
        from models.control.perception.features import HEIGHT_PX, WIDTH_PX
        from models.control.perception.perceiver import Perceiver

        Perceiver(self._config, weights_path)  # raises BadInput here, where it is reported
        arguments = [dumps(asdict(self._config)), *([str(weights_path.resolve())] if weights_path else [])]
        worker = self._exit_stack.enter_context(
            subprocess.Popen(
                ["nice", "-n", "19", sys.executable, "-m", "firmware.drivers.perception_worker", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=_ROOT,
                process_group=0,
            )
        )
        self._exit_stack.callback(worker.kill)
        assert worker.stdin and worker.stdout
        with worker.stdin:  # ffmpeg holds the only other copy, so the worker ends with it
            raw_output = RawOutput(worker.stdin.fileno(), (WIDTH_PX, HEIGHT_PX), self._config.rate)
            camera = self._exit_stack.enter_context(CameraDriver(source, raw_output))
        self._descriptor = worker.stdout.fileno()
        os.set_blocking(self._descriptor, False)
        select.select([self._descriptor], [], [], _STARTUP_TIMEOUT)
        self._receive_profile()
        if not self._signal:
            raise BenchError(f"the perception gave no profile for {source} within {_STARTUP_TIMEOUT} s")
        return camera

    def read_signal(self) -> bytes | None:
        self._age += self._tick
        self._receive_profile()
        if not self._signal or self._age > self._config.max_age:
            return None
        return replace_signal_age(self._signal, self._age)

    def close(self) -> None:
        self._exit_stack.close()

    def _receive_profile(self) -> None:
        """Keep the newest record, without blocking. A pipe doesn't split writes of this size."""
        if self._descriptor is None:
            return
        try:
            records = os.read(self._descriptor, _MAX_RECORDS_PER_READ * RECORD.size)
        except BlockingIOError:
            return
        if records:
            arrival_time, self._signal = RECORD.unpack(records[-RECORD.size :])
            self._age = max(self._config.latency, time.monotonic() - arrival_time)
