"""Seeded weather, lighting and failure effects. The simulator uses them, so they don't import torch."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from models.segmentation.data.conditions import DisturbanceKind


def apply_disturbance(
    image: np.ndarray,
    kind: DisturbanceKind,
    seed: int,
    strength: float | None = None,
    *,
    frame_index: int = 0,
    full_scale: int = 255,
) -> np.ndarray:
    """Return a disturbed copy of the integer `image`. `strength` (0 to 1) defaults to U(0.5, 1).

    `seed` alone determines the shadows and the glare. Rain, snow and noise also depend on `frame_index`.
    """
    static_rng, frame_rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, frame_index])
    default_strength = static_rng.uniform(0.5, 1)
    intensity = np.atleast_3d(image).astype(np.float32) / full_scale
    intensity = _DISTURBANCE_FUNCTIONS[kind](
        intensity, default_strength if strength is None else strength, static_rng, frame_rng
    )
    return np.rint(intensity.clip(0, 1) * full_scale).astype(image.dtype).reshape(image.shape)


def _apply_shadow(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    height, width = image.shape[:2]
    coarse_noise = Image.fromarray(static_rng.random((6, 8), np.float32))
    noise = np.asarray(coarse_noise.resize((width, height), Image.Resampling.BICUBIC))
    shade = ((noise - np.median(noise)) * 20 + 0.5).clip(0, 1)
    return image * (1 - 0.9 * strength * shade[..., None])


def _apply_glare(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    height, width = image.shape[:2]
    rows, columns = np.ogrid[:height, :width]
    x_offset, y_offset = (
        columns - static_rng.uniform(0.15, 0.85) * width,
        rows - static_rng.uniform(0.1, 0.6) * height,
    )
    bloom = 1.6 * np.exp(-(x_offset**2 + y_offset**2) / (2 * (0.22 * width) ** 2))
    veiling_glare = 0.2
    return image + (strength * (bloom + veiling_glare)).astype(np.float32)[..., None]


def _apply_rain(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    height, width = image.shape[:2]
    slant = np.array([static_rng.uniform(-0.4, 0.4), 1])
    streaks = Image.new("L", (width, height))
    draw = ImageDraw.Draw(streaks)
    for x, y, length, opacity in frame_rng.random((round(1.5 * width * strength), 4)):
        start = np.array([x * width, (1.1 * y - 0.1) * height])
        end = start + slant * height * (0.04 + 0.08 * length)
        draw.line([*start, *end], fill=int(70 + 110 * opacity))
    blurred = _blur_along_vector(image, slant * height * 0.02 * strength)
    return _overlay_particles(blurred + 0.3 * strength * (0.5 - blurred), streaks, 0.85)


def _apply_snow(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    height, width = image.shape[:2]
    flakes = Image.new("L", (width, height))
    draw = ImageDraw.Draw(flakes)
    for x, y, proximity in frame_rng.random((round(600 * strength), 3)):
        draw.circle((x * width, y * height), width * (0.002 + 0.012 * proximity**4), fill=230)
    return _overlay_particles(image + 0.4 * strength * (0.8 - image), flakes, 1.0)


def _apply_motion_blur(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    angle = static_rng.uniform(0, np.pi)
    return _blur_along_vector(
        image, 0.08 * strength * image.shape[1] * np.array([np.cos(angle), np.sin(angle)])
    )


def _apply_low_light(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    dimmed = image * 0.05**strength
    shot_and_read_noise = strength * np.sqrt(0.002 * dimmed + 0.0001)
    return dimmed + shot_and_read_noise * frame_rng.standard_normal(image.shape, np.float32)


def _apply_dead_sensor(
    image: np.ndarray, strength: float, static_rng: Generator, frame_rng: Generator
) -> np.ndarray:
    return np.zeros_like(image)


def _blur_along_vector(image: np.ndarray, displacement_px: np.ndarray) -> np.ndarray:
    """Return the mean of `image` translated along `displacement_px`, an (x, y) vector."""
    height, width = image.shape[:2]
    margin = int(np.ceil(np.abs(displacement_px).max() / 2))
    padded = np.pad(image, ((margin, margin), (margin, margin), (0, 0)), mode="edge")
    corners = (
        np.rint(np.linspace(-displacement_px / 2, displacement_px / 2, 2 * margin + 1)).astype(int) + margin
    )
    total = np.zeros_like(image)
    for left, top in corners:
        total += padded[top : top + height, left : left + width]
    return total / len(corners)


def _overlay_particles(image: np.ndarray, particles: Image.Image, brightness: float) -> np.ndarray:
    opacity = np.asarray(particles.filter(ImageFilter.GaussianBlur(0.5)), np.float32)[..., None] / 255
    return image + opacity * (brightness - image)


_DISTURBANCE_FUNCTIONS: dict[
    DisturbanceKind, Callable[[np.ndarray, float, Generator, Generator], np.ndarray]
] = {
    "shadow": _apply_shadow,
    "glare": _apply_glare,
    "rain": _apply_rain,
    "snow": _apply_snow,
    "motion_blur": _apply_motion_blur,
    "low_light": _apply_low_light,
    "dead": _apply_dead_sensor,
}
