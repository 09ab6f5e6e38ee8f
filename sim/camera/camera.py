"""The camera during a run: its frame rate, its noise and the faults on its images."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from sim.camera.frame import CameraFrame, Images
from sim.camera.renderer import SceneRenderer
from sim.scenario import Scenario
from sim.scenario.camera import IMAGE_FAULT_TARGET
from sim.world.layout import WorldLayout

_COLOUR_NOISE = 0.01  # standard deviation, as a fraction of full scale
_DEPTH_NOISE = 0.003  # standard deviation per squared metre of depth, as in a triangulating camera


class Camera:
    def __init__(self, scenario: Scenario, layout: WorldLayout, obstacle_height: float) -> None:
        assert scenario.car.camera
        self._model = scenario.car.camera
        self._rng = np.random.default_rng(Random(f"{scenario.seed}/camera").getrandbits(64))
        self._frame_count = 0
        self.renderer = SceneRenderer(self._model, layout, obstacle_height, scenario.seed)

    def capture_frame(
        self, pose: tuple[float, float, float], time: float, apply_faults: Callable[[str, Any, float], Any]
    ) -> CameraFrame | None:
        """Return the frame seen from `pose` if one is due at `time`, or else None."""
        if time * self._model.rate < self._frame_count - 1e-9:
            return None
        self._frame_count += 1
        colour, depth, labels = self.renderer.render_view(*pose, time)
        images = apply_faults(IMAGE_FAULT_TARGET, self._apply_sensor_model(colour, depth), time)
        return CameraFrame(images, labels)

    def _apply_sensor_model(self, colour: np.ndarray, depth: np.ndarray) -> Images:
        colour = colour + _COLOUR_NOISE * self._rng.standard_normal(colour.shape, np.float32)
        images = {"rgb": np.rint(255 * colour.clip(0, 1)).astype(np.uint8)}
        if not self._model.depth:
            return images
        depth = np.where(depth <= self._model.depth_range, depth, 0)
        depth += _DEPTH_NOISE * depth**2 * self._rng.standard_normal(depth.shape, np.float32)
        return images | {"depth": np.rint(1000 * depth.clip(0, self._model.depth_range)).astype(np.uint16)}
