"""Seeded colours, textures and lighting. Colour is independent of the class, so it identifies none."""

from collections.abc import Callable
from colorsys import hsv_to_rgb
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

_TEXTURE_SIZE_TEXELS = 64
_U_GRID, _V_GRID = (np.mgrid[:_TEXTURE_SIZE_TEXELS, :_TEXTURE_SIZE_TEXELS] + 0.5) / _TEXTURE_SIZE_TEXELS


def _generate_mottled_pattern(rng: np.random.Generator) -> np.ndarray:
    size = _TEXTURE_SIZE_TEXELS
    coarse = Image.fromarray(np.tile(rng.random((8, 8), np.float32), (3, 3)))
    smooth = np.asarray(coarse.resize((3 * size, 3 * size), Image.Resampling.BICUBIC))
    return smooth[size:-size, size:-size]  # the centre of 3 x 3 copies tiles seamlessly


# Each returns one period of a pattern, as the blend fraction of the texture's second colour.
_PATTERN_GENERATORS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "mottled": _generate_mottled_pattern,
    "speckled": lambda rng: rng.random((_TEXTURE_SIZE_TEXELS, _TEXTURE_SIZE_TEXELS)),
    "chequered": lambda rng: (_U_GRID < 0.5) ^ (_V_GRID < 0.5),
    "tiled": lambda rng: (_U_GRID % 0.5 < 0.04) | (_V_GRID % 0.5 < 0.04),
    "bricks": lambda rng: ((_U_GRID + 0.25 * (_V_GRID // 0.25)) % 0.5 < 0.03) | (_V_GRID % 0.25 < 0.03),
    "planks": lambda rng: rng.random(6)[(_U_GRID * 6).astype(int)],
    "slats": lambda rng: _V_GRID % 0.25 < 0.06,
    "banded": lambda rng: _V_GRID < 0.5,
}
_PATTERNS_BY_CLASS = {
    "floor": ("mottled", "speckled", "chequered", "tiled", "planks"),
    "wall": ("mottled", "bricks", "bricks", "tiled", "planks"),
    "box": ("mottled", "speckled", "slats", "slats", "planks"),
    "post": ("mottled", "speckled", "banded", "banded"),
}


class Texture(NamedTuple):
    texels: np.ndarray  # indexed by u, v and RGB channel, from 0 to 1
    period: float  # in metres
    pattern_name: str

    def sample_colours(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        row, column = (
            np.floor(coordinate * (_TEXTURE_SIZE_TEXELS / self.period)).astype(int) % _TEXTURE_SIZE_TEXELS
            for coordinate in (u, v)
        )
        return self.texels.reshape(-1, 3).take(row * _TEXTURE_SIZE_TEXELS + column, 0)


def generate_texture(class_name: str, random: Random) -> Texture:
    pattern_name = random.choice(_PATTERNS_BY_CLASS[class_name])
    pattern = _PATTERN_GENERATORS[pattern_name](np.random.default_rng(random.getrandbits(64)))
    first_colour = _generate_colour(random)
    second_colour = first_colour + random.uniform(0.4, 1) * (
        _generate_colour(random) * random.uniform(0.3, 1) - first_colour
    )
    texels = first_colour + pattern[..., None] * (second_colour - first_colour)
    period = random.uniform(0.2, 0.5) * (2 if class_name == "floor" else 1)
    return Texture(texels.astype(np.float32), period, pattern_name)


class Lighting(NamedTuple):
    direction: tuple[float, ...]  # the unit vector toward the light: east, north and up
    ambient: float
    diffuse_colour: np.ndarray
    horizon_colour: np.ndarray  # of the background
    zenith_colour: np.ndarray

    def compute_shading(self, incidence: np.ndarray) -> np.ndarray:
        """Return a white surface's colour for each cosine between its normal and `direction`."""
        return self.ambient + np.maximum(incidence, 0)[:, None].astype(np.float32) * self.diffuse_colour


def generate_lighting(random: Random) -> Lighting:
    bearing, warmth, ambient = (
        random.uniform(0, 2 * np.pi),
        random.uniform(-0.2, 0.2),
        random.uniform(0.4, 0.7),
    )
    direction = np.array([np.sin(bearing), np.cos(bearing), random.uniform(0.5, 2)])
    colour = np.array([min(1, 1 + warmth), 1 - abs(warmth) / 2, min(1, 1 - warmth)], np.float32)
    return Lighting(
        tuple((direction / np.linalg.norm(direction)).tolist()),
        ambient,
        random.uniform(0.6, 1) * (1 - ambient) * colour,
        _generate_colour(random),
        _generate_colour(random),
    )


def _generate_colour(random: Random) -> np.ndarray:
    return np.array(hsv_to_rgb(random.random(), random.uniform(0, 0.7), random.uniform(0.45, 1)), np.float32)
