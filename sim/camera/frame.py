"""One frame of the camera."""

from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from models.segmentation.visualization import make_mask_image

CLASSES = ("background", "floor", "wall", "box", "post")
Images = dict[str, np.ndarray]  # "rgb" in 8 bits, and "depth" in 16-bit millimetres, where 0 is no reading


class CameraFrame(NamedTuple):
    images: Images  # with faults applied
    labels: np.ndarray  # the ground truth: each pixel's index in CLASSES
    predicted_labels: np.ndarray | None = None  # the prediction of `car.camera.weights`, if set
    floor_mask: np.ndarray | None = None  # the perception's, at its own resolution

    def encode_images(self) -> dict[str, bytes]:
        """Return each image as PNG bytes, by name. PNG is lossless, so a log reproduces the run's input."""
        pil_images = {name: Image.fromarray(image) for name, image in self.images.items()}
        pil_images["labels"] = make_mask_image(self.labels)
        if self.predicted_labels is not None:
            pil_images["segmentation"] = make_mask_image(self.predicted_labels)
        if self.floor_mask is not None:
            mask_image = make_mask_image(self.floor_mask * np.uint8(CLASSES.index("floor")))
            pil_images["floor"] = mask_image.resize(self.labels.shape[::-1], Image.Resampling.NEAREST)
        return {name: _encode_png(image) for name, image in pil_images.items()}


def _encode_png(image: Image.Image) -> bytes:
    buffer = BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
