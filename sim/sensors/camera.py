"""The camera's perception as a sensor: each frame's profile becomes the signal after the latency."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from hal.errors import BadInput, InvalidValueError
from hal.sensors import Sensor
from hal.sensors.camera import Profile
from sim.scenario import Scenario
from sim.sensors.model import SensorModel
from sim.world.physics import PhysicsWorld


class PerceptionModel(SensorModel):
    """The camera's faults disturb its images, so this signal has no reading for a fault to change."""

    def __init__(self, sensor: Sensor, scenario: Scenario, world: PhysicsWorld) -> None:
        from models.control.perception.perceiver import Perceiver

        super().__init__(sensor, scenario, world)
        assert scenario.car.camera
        weights = scenario.car.camera.weights
        try:
            self._perceiver = Perceiver(sensor.config, scenario.directory / weights if weights else None)
        except BadInput as error:
            key = ("car", "camera", "weights")
            raise scenario.source.locate_error(InvalidValueError(str(error), key)) from None
        self._pending_profiles: deque[tuple[float, Profile]] = deque()  # with each frame's time
        self._latest_profile: tuple[float, Profile] | None = None

    def perceive_frame(self, images: Mapping[str, np.ndarray], time: float) -> np.ndarray:
        """Queue the profile of the frame captured at `time`, and return the floor's mask."""
        profile, mask = self._perceiver.perceive_frame(images)
        self._pending_profiles.append((time, profile))
        return mask

    def simulate_signal(self) -> bytes | None:
        now, pending_profiles = self.world.time, self._pending_profiles
        while pending_profiles and now - pending_profiles[0][0] > self.sensor.config.latency - 1e-9:
            self._latest_profile = pending_profiles.popleft()
        if not self._latest_profile:
            return None
        time, profile = self._latest_profile
        return profile.encode_signal(now - time)

    def decode_signal(self, signal: Any) -> None:
        return None

    def encode_reading(self, signal: Any, reading: float) -> Any:
        return signal
