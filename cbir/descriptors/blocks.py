"""What the descriptors of texture share: luma, and the edges within small blocks of it."""

import math

import numpy as np
from PIL import Image

from cbir.arrays import Array, Floats, Ints
from cbir.images.picture import Picture, shared

_FLAT = 1e-3  # A deviation, in levels of luma, that is only rounding.


@shared
def luma(picture: Picture) -> Floats:
    """The float32 (H, W) luma, from 0 to 255."""
    return np.asarray(picture.image.convert("F"))


def standardized(levels: Floats) -> Floats:
    """Levels of luma, scaled to mean 0 and deviation 1. Flat ones give zeros."""
    centred = levels - levels.mean()
    deviation = centred.std()
    return np.asarray(centred / deviation) if deviation > _FLAT else np.zeros_like(centred)


def luma_thousandths(planes: Array) -> Ints:
    """1,000 times the luma of (3, ...) planes. Integers round the same way on every processor."""
    red, green, blue = planes.astype(np.int32)
    return np.asarray(299 * red + 587 * green + 114 * blue)


@shared
def video_luma(picture: Picture) -> Ints:
    """MPEG-7's (H, W) Y, from 16 to 234: ⌊219·luma/256 + 16.5⌋."""
    return (219 * luma_thousandths(picture.planes) + 4_224_000) // 256_000


def at_least(picture: Picture, side: int) -> Picture:
    """The picture, enlarged by repeating its pixels until each side is at least `side` long."""
    width, height = (length * math.ceil(side / length) for length in picture.image.size)
    if (width, height) == picture.image.size:
        return picture
    return Picture(picture.image.resize((width, height), Image.Resampling.NEAREST))


def tile_sums(values: Array, width: int, height: int) -> Floats:
    """The (..., rows, columns) sums of tiles of (..., H, W) whole numbers. A margin that fills no tile is left out."""
    rows, columns = values.shape[-2] // height, values.shape[-1] // width
    whole = values[..., : rows * height, : columns * width]
    bands = whole.reshape(*values.shape[:-2], rows, height, -1).sum(axis=-2, dtype=np.int32)
    return np.asarray(bands.reshape(*bands.shape[:-1], columns, width) @ np.ones(width))


def edge_responses(quarters: Floats) -> Floats:
    """The (5, ..., rows, columns) strengths of edges in blocks, from (..., 2 rows, 2 columns) means of their quarters.

    They are vertical, horizontal, 45°, 135° and undirected, by the filters of MPEG-7's edge histogram.
    """
    a, b, c, d = (quarters[..., y::2, x::2] for y in (0, 1) for x in (0, 1))
    root = math.sqrt(2)
    return np.abs([a - b + c - d, a + b - c - d, root * (a - d), root * (b - c), 2 * (a - b - c + d)])
