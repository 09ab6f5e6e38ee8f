"""One camera's frames, subsampled and downscaled to limit the size of a long run's report."""

from base64 import b64encode
from io import BytesIO

import numpy as np
import PIL.Image

from hal.log import Image

MAX_FRAMES = 600
_THUMBNAIL_SIZE_PIXELS = (320, 240)


class FrameSampler:
    def __init__(self) -> None:
        self._sampled_images: list[Image] = []
        self._image_count, self._stride = 0, 1

    def add_image(self, image: Image) -> None:
        if self._image_count % self._stride == 0:
            self._sampled_images.append(image)
        self._image_count += 1
        if len(self._sampled_images) > MAX_FRAMES:
            self._sampled_images, self._stride = self._sampled_images[::2], 2 * self._stride

    def encode_frames(self) -> list[tuple[float, str]]:
        """Return `(time, data_url)` for each sampled frame, skipping those that can't be decoded."""
        return [(image.time, url) for image in self._sampled_images if (url := _encode_thumbnail(image.data))]


def _encode_thumbnail(data: bytes) -> str | None:
    try:
        image: PIL.Image.Image = PIL.Image.open(BytesIO(data), formats=("JPEG", "PNG"))
        if image.mode.startswith("I"):  # depth in millimetres, which a browser would show as black
            depth = np.asarray(image, dtype=float)
            image = PIL.Image.fromarray(np.where(depth > 0, 255 / (1 + depth / 2000), 0).astype(np.uint8))
        image.thumbnail(_THUMBNAIL_SIZE_PIXELS)
        image_format, buffer = "png" if image.mode == "P" else "jpeg", BytesIO()
        (image if image_format == "png" else image.convert("RGB")).save(buffer, image_format)
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError):
        return None
    return f"data:image/{image_format};base64,{b64encode(buffer.getvalue()).decode()}"
