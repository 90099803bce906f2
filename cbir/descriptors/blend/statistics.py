"""Colour and texture histograms of a small square picture."""

from functools import cache

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats

SIDE = 96
COLORS = 166
LENGTHS = (35, 35, 35, 3 * COLORS, COLORS, 35, 35, 7**3)
_RATIO_EDGES = (-600, -200, -50, 50, 200, 600)
_RING = [(0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0)]  # Clockwise from the top.
_PLACE_VALUES = np.array([[128], [64], [32], [16], [8], [4], [2], [1]], np.uint8)


def histograms(pixels: Bytes) -> list[Floats]:
    """The square roots of each histogram of a (SIDE, SIDE, 3) picture, those of luma first."""
    planes = pixels.transpose(2, 0, 1).astype(np.int16, order="C")
    red, green, blue = planes
    luma = red + 2 * green + blue
    colors = _color_table().take((red >> 3 << 10) | (green >> 3 << 5) | (blue >> 3))
    halves = _halved(planes)
    red, green, blue = halves
    half, red_green, yellow_blue = red + 2 * green + blue, red - green, red + green - 2 * blue
    centre = slice(SIDE // 4, -SIDE // 4)
    counts = [
        _patterns(luma, 8),
        _patterns(half, 32),
        _patterns(_halved(half), 128),
        _count(colors[1:-1, 1:-1] + COLORS * _contrast(luma), 3 * COLORS),
        _count(colors[centre, centre], COLORS),
        _patterns(red_green, 8),
        _patterns(yellow_blue, 16),
        _ratios(halves),
    ]
    return [np.sqrt(count / count.sum(), dtype=np.float32) for count in counts]


def _count(bins: Array, length: int) -> Array:
    return np.bincount(bins.ravel(), minlength=length)


def _halved(plane: Array) -> Array:
    """Sums of 2×2 pixels."""
    rows = plane[..., ::2, :] + plane[..., 1::2, :]
    return np.asarray(rows[..., ::2] + rows[..., 1::2])


def _contrast(luma: Array) -> Array:
    """0, 1 or 2 for each inner pixel: smooth, textured or an edge."""
    slope = np.abs(luma[1:-1, 2:] - luma[1:-1, :-2]) + np.abs(luma[2:, 1:-1] - luma[:-2, 1:-1])
    return np.asarray(np.add(slope > 40, slope > 160, dtype=np.int16))


def _patterns(plane: Array, margin: int) -> Array:
    """Counts of local binary patterns. A neighbour must be brighter by `margin`, which noise is not."""
    # On the flattened plane each neighbour is one contiguous run. The two columns that wrap round are dropped.
    side, flat = len(plane), plane.ravel()
    length = (side - 2) * side - 2
    bar = flat[side + 1 : side + 1 + length] + margin
    brighter = np.zeros((len(_RING), length + 2), bool)
    for bits, (top, left) in zip(brighter, _RING, strict=True):
        np.greater(flat[top * side + left :][:length], bar, out=bits[:length])
    codes = (brighter.view(np.uint8) * _PLACE_VALUES).sum(axis=0, dtype=np.uint8).reshape(-1, side)[:, :-2]
    return np.bincount(_pattern_table(), _count(codes, 256))


def _ratios(planes: Array) -> Array:
    """Joint counts of the Laplacians of log R, G and B, which the colour of the light hardly moves."""
    log = _log_table().take(planes)
    around = log[:, 2:, 1:-1] + log[:, :-2, 1:-1] + log[:, 1:-1, 2:] + log[:, 1:-1, :-2]
    laplacian = 4 * log[:, 1:-1, 1:-1] - around
    red, green, blue = np.array([laplacian > edge for edge in _RATIO_EDGES]).sum(axis=0, dtype=np.int16)
    return _count(49 * red + 7 * green + blue, 343)


@cache
def _log_table() -> Array:
    """Thousandths of the logarithm of a sum of four pixels, with a floor that quiets noise in shadows."""
    return np.asarray(np.rint(1000 * np.log1p(np.arange(4 * 255 + 1) / 16)), np.int16)


@cache
def _pattern_table() -> Array:
    """A bin for each uniform pattern together with its mirror image, and one for all other patterns."""
    codes = np.arange(256, dtype=np.uint8)
    bits = np.unpackbits(codes[:, None], axis=1)
    mirrored = np.packbits(bits[:, -np.arange(8)], axis=1)[:, 0]
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    return np.unique(np.where(uniform, np.minimum(codes, mirrored), np.int16(256)), return_inverse=True)[1]


@cache
def _color_table() -> Bytes:
    """For each 15-bit colour, one of 18 hues × 3 saturations × 3 values or of 4 greys."""
    cube = np.moveaxis(np.indices((32, 32, 32), np.uint8) * 8 + 4, 0, -1).reshape(1, -1, 3)
    hue, saturation, value = np.asarray(Image.fromarray(cube).convert("HSV"), np.int16)[0].T
    color = hue * 18 // 256 * 9 + (saturation - 26) * 3 // 230 * 3 + (value - 26) * 3 // 230
    return np.asarray(np.where((saturation < 26) | (value < 26), 162 + value // 64, color), np.uint8)
