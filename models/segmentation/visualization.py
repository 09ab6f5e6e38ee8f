"""A frame's images beside its segmentation, with the gate's weights."""

from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from models.segmentation.data.images import resize_image, resize_labels

PANEL_WIDTH_PX = 320
LINE_HEIGHT_PX = 22
# Hues a golden angle apart stay distinct for any number of classes. The first class is usually background.
PALETTE = np.array(
    [
        (60, 60, 70),
        *(hsv_to_rgb(0.618 * index % 1, 0.75, 255 - 70 * (index // 8 % 2)) for index in range(254)),
        (0, 0, 0),
    ]
).astype(np.uint8)


def make_mask_image(labels: np.ndarray) -> Image.Image:
    """Return a palette image whose pixel values are `labels`."""
    mask = Image.fromarray(labels)
    mask.putpalette(PALETTE.tobytes())
    return mask


def draw_segmentation(
    images: Mapping[str, np.ndarray],
    labels: np.ndarray,
    gate_weights: Mapping[str, float],
    class_names: Sequence[str],
) -> Image.Image:
    """Draw the 8-bit `images`, ordered as `gate_weights`, beside an overlay of `labels`."""
    size = (
        PANEL_WIDTH_PX,
        min(4 * PANEL_WIDTH_PX, max(1, round(PANEL_WIDTH_PX * labels.shape[0] / labels.shape[1]))),
    )
    panels = [np.broadcast_to(resize_image(image, size), (size[1], size[0], 3)) for image in images.values()]
    panels.append((0.3 * panels[0] + 0.7 * PALETTE[resize_labels(labels, size)]).astype(np.uint8))
    present_labels, column_count = np.flatnonzero(np.bincount(labels.ravel())), 3 * len(panels)
    legend_height = LINE_HEIGHT_PX * -(-len(present_labels) // column_count)
    canvas = Image.new(
        "RGB", (PANEL_WIDTH_PX * len(panels), LINE_HEIGHT_PX + size[1] + legend_height), "white"
    )
    canvas.paste(Image.fromarray(np.concatenate(panels, axis=1)), (0, LINE_HEIGHT_PX))
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(13)
    for index, (name, weight) in enumerate(gate_weights.items()):
        left = index * PANEL_WIDTH_PX
        draw.rectangle((left, 2, left + PANEL_WIDTH_PX - 3, LINE_HEIGHT_PX - 3), fill="#eceff3")
        draw.rectangle((left, 2, left + weight * (PANEL_WIDTH_PX - 3), LINE_HEIGHT_PX - 3), fill="#e8a04c")
        draw.text((left + 4, 3), f"{name}: gate weight {weight:.2f}", "black", font)
    draw.text((len(gate_weights) * PANEL_WIDTH_PX + 4, 3), "CMoDE", "black", font)
    for index, label in enumerate(present_labels.tolist()):
        left, top = (
            4 + index % column_count * PANEL_WIDTH_PX // 3,
            LINE_HEIGHT_PX + size[1] + 4 + index // column_count * LINE_HEIGHT_PX,
        )
        draw.rectangle((left, top, left + 13, top + 13), fill=tuple(PALETTE[label]))
        draw.text((left + 18, top - 1), class_names[label], "black", font)
    return canvas
