"""Segmenting each camera frame with the scenario's weights, and evaluating `expect.iou`."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hal.errors import BadInput, InvalidValueError
from models.segmentation.metrics import compute_class_iou, compute_confusion_matrix, compute_metrics
from models.training import require_torch
from sim.camera.frame import CLASSES, Images
from sim.evaluation.checks import check_bounds
from sim.evaluation.result import Check
from sim.scenario import Scenario
from sim.scenario.expect import Bounds
from sim.scenario.field_types import Window

if TYPE_CHECKING:
    from models.segmentation.segmenter import Segmenter


class _IouWindow:
    """A time window whose frames are accumulated into one confusion matrix."""

    def __init__(self, name: str, window: Window, bounds: Bounds) -> None:
        self.name, self.window, self.bounds = name, window, bounds
        self.frame_count = 0
        self.confusion_matrix = np.zeros((len(CLASSES), len(CLASSES)), np.int64)

    def check_iou(self, duration: float) -> Check:
        start = self.window.start
        if not self.frame_count:
            message = f"the window from {start:g} s held no frame of the camera, training frames aside"
            message += ", so it tested nothing"
            return Check(self.name, False, {"min": 1}, 0, message, min(start, duration), tested=False)
        iou, class_ious = compute_metrics(self.confusion_matrix).iou, compute_class_iou(self.confusion_matrix)
        worst_index = int(np.nanargmin(class_ious))
        description = (
            f"mean IoU was {iou:.1f}% over {self.frame_count} frames from {start:g} s; "
            f"the worst class was {CLASSES[worst_index]}, at {class_ious[worst_index]:.1f}%"
        )
        return check_bounds(self.name, self.bounds, "%", iou, description, start)


class SegmentationEvaluator:
    def __init__(self, scenario: Scenario) -> None:
        assert scenario.car.camera and scenario.car.camera.weights
        try:
            self._segmenter = _load_camera_segmenter(
                scenario.directory / scenario.car.camera.weights, scenario.car.camera.modalities
            )
        except BadInput as error:
            raise scenario.source.locate_error(
                InvalidValueError(str(error), ("car", "camera", "weights"))
            ) from None
        self._to_simulator_classes = np.array(
            [CLASSES.index(name) for name in self._segmenter.task.classes.names], np.uint8
        )
        self._to_model_classes = np.zeros(len(CLASSES), np.uint8)
        self._to_model_classes[self._to_simulator_classes] = np.arange(len(self._to_simulator_classes))
        expect = scenario.expect
        iou_windows = [_IouWindow("iou", Window(), expect.iou)]
        iou_windows += [
            _IouWindow(f"during.{index}.iou", window, window.iou)
            for index, window in enumerate(expect.during)
        ]
        # Evaluate each camera fault's window separately, or a long fault-free run would mask a short fault.
        iou_windows += [
            _IouWindow(f"faults.{index}.iou", fault, Bounds(min=expect.iou.min))
            for index, fault in enumerate(scenario.faults)
            if "camera" in fault.sensor
        ]
        self._iou_windows = [iou_window for iou_window in iou_windows if iou_window.bounds.is_bounded]

    def segment_frame(self, images: Images, true_labels: np.ndarray, time: float) -> np.ndarray:
        """Score one frame, unless the weights were trained on it, and return its predicted labels."""
        from models.segmentation.segmenter import use_single_thread

        with use_single_thread():
            predicted_labels = self._to_simulator_classes[self._segmenter.segment(images).labels]
        if self._segmenter.is_training_frame(images, self._to_model_classes[true_labels]):
            return predicted_labels
        confusion_matrix = compute_confusion_matrix(true_labels, predicted_labels, len(CLASSES))
        for iou_window in self._iou_windows:
            if iou_window.window.contains_time(time):
                iou_window.confusion_matrix += confusion_matrix
                iou_window.frame_count += 1
        return predicted_labels

    def evaluate_checks(self, duration: float) -> Iterator[Check]:
        return (iou_window.check_iou(duration) for iou_window in self._iou_windows)


def _load_camera_segmenter(path: Path, modalities: tuple[str, ...]) -> "Segmenter":
    if not path.is_file():
        raise BadInput(f"there is no file {path}")
    segmenter = _load_cached_segmenter(path.resolve(), path.stat().st_mtime_ns)
    task = segmenter.task
    if missing_modalities := [name for name in task.modality_names if name not in modalities]:
        raise BadInput(
            f"these weights need {missing_modalities[0]} images, "
            f"but the camera provides {' and '.join(modalities)}"
        )
    if unknown_classes := [name for name in task.classes.names if name not in CLASSES]:
        raise BadInput(
            f"these weights predict the class '{unknown_classes[0]}', "
            f"but the simulator's classes are {', '.join(CLASSES)}"
        )
    for modality in task.modalities:
        if (modality.span is None) != (modality.name == "rgb"):
            raise BadInput(f"these weights were trained on {modality.name} images of another bit depth")
    return segmenter


@lru_cache(1)
def _load_cached_segmenter(path: Path, mtime_ns: int) -> "Segmenter":
    """Load the weights once per sweep. `mtime_ns` is part of the cache key, so an edited file is reloaded."""
    require_torch()
    from models.segmentation.segmenter import Segmenter, use_single_thread

    with use_single_thread():
        return Segmenter.load(path, "cpu")
