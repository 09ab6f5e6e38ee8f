"""A fault on the camera: one of the disturbances that CMoDE is trained and tested with."""

from math import inf
from random import Random
from typing import cast

import numpy as np

from models.segmentation.data.conditions import DisturbanceKind
from models.segmentation.data.disturbances import apply_disturbance
from sim.camera.frame import Images
from sim.scenario.camera import CameraModel
from sim.scenario.faults import Fault


class CameraDisturbance:
    def __init__(self, fault: Fault, camera: CameraModel, random: Random) -> None:
        self.is_active = False
        self.sample_count = 0  # the frames captured in the fault's window
        self.first_effect_time = inf  # of the first frame that the fault changed
        self._fault, self._seed = fault, random.getrandbits(64)
        self._full_scale = {"rgb": 255, "depth": round(1000 * camera.depth_range)}

    def apply_fault(self, images: Images, time: float) -> Images:
        if not self.is_active:
            return images
        self.sample_count += 1
        self.first_effect_time = min(self.first_effect_time, time)
        modalities = [name for name in self._fault.get_modalities() if name in images]
        return images | {name: self._disturb_image(name, images) for name in modalities}

    def _disturb_image(self, modality: str, images: Images) -> np.ndarray:
        kind, strength, full_scale = (
            cast(DisturbanceKind, self._fault.kind),
            self._fault.strength,
            self._full_scale[modality],
        )
        return apply_disturbance(
            images[modality], kind, self._seed, strength, frame_index=self.sample_count, full_scale=full_scale
        )
