"""The real car's control loop: the same step as the simulator's, with signals from the drivers."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

from firmware.drivers.camera import CameraDriver
from firmware.recorder import Recorder
from firmware.timeout import enforce_timeout
from firmware.vehicle import Vehicle
from hal import ControllerError, Digest, Pilot, Signals, Tick
from hal.log import Header
from sonarbench_common import isolation
from sonarbench_common.isolation import IsolatedPilot


class DriveObserver(Protocol):
    """Receives a drive's ticks as they happen. `hil dry-run` evaluates them against its world.

    Attributes:
        stop_reason: Once it is set, the drive ends before the next tick.
    """

    stop_reason: str | None

    def start_drive(self, header: Header) -> None: ...

    def record_tick(self, tick: Tick | None, signals: Signals) -> None:
        """`tick` is None if the controller failed on `signals`."""


@dataclass
class ControlLoop:
    vehicle: Vehicle
    pilot: Pilot | IsolatedPilot
    recorder: Recorder
    camera: CameraDriver | None = None
    observer: DriveObserver | None = None
    tick_count: int = 0
    overrun_count: int = 0  # ticks that took longer than the car's tick
    max_tick_duration: float = 0.0
    digest: Digest = field(default_factory=Digest)

    def run(self, duration: float) -> str:
        """Run for `duration` seconds, and return why it ended. The wheels stop, also on an exception."""
        get_time, servos = self.vehicle.machine.get_time, self.vehicle.servos
        end_time, period = get_time() + duration, self.vehicle.car.tick
        try:
            for signals in islice(self.vehicle.iter_signals(), max(round(duration / period), 1)):
                if self.observer and self.observer.stop_reason:
                    return self.observer.stop_reason
                if (start_time := self.vehicle.last_ping_time) > end_time + period:
                    break
                tick = self._step_pilot(signals)
                servos.set_wheels(tick.wheels)
                self._record_tick(tick, signals)
                self.max_tick_duration = max(self.max_tick_duration, tick_duration := get_time() - start_time)
                self.overrun_count += tick_duration > period
        finally:
            servos.close()
        return "the time was up"

    def get_statistics(self) -> dict[str, Any]:
        statistics: dict[str, Any] = {
            "ticks": self.tick_count,
            "overruns": self.overrun_count,
            "slowest_tick_ms": round(1000 * self.max_tick_duration, 1),
            "missed_pings": self.vehicle.sonars.missed_record_count,
        }
        if self.camera:
            statistics |= {
                "frames": self.recorder.frame_count,
                "frames_dropped": self.recorder.dropped_frame_count,
            }
            statistics |= {"camera_problem": camera_error} if (camera_error := self.camera.last_error) else {}
        return statistics

    def _step_pilot(self, signals: Signals) -> Tick:
        try:
            if isinstance(self.pilot, IsolatedPilot):  # it enforces the timeout itself
                return self.pilot.step(signals)
            with enforce_timeout(isolation.STEP_TIMEOUT, ControllerError):
                return self.pilot.step(signals)
        except ControllerError:
            self.recorder.record_unanswered_signals(signals)
            if self.observer:
                self.observer.record_tick(None, signals)
            raise

    def _record_tick(self, tick: Tick, signals: Signals) -> None:
        self.recorder.record_tick(tick, signals)
        if self.observer:
            self.observer.record_tick(tick, signals)
        self.digest.add_tick(tick)
        self.tick_count += 1
        if self.camera and (frame := self.camera.pop_frame()):
            self.recorder.record_image(frame)
