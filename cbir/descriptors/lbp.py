"""Ojala, Pietikäinen and Mäenpää's local binary patterns."""

from functools import cache
from typing import Annotated

import numpy as np

from cbir.arrays import Array, Ints, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.options import Norm
from cbir.descriptors.pooling import count, counted, normalized
from cbir.images.picture import Picture
from cbir.metrics.form import Form
from cbir.spelling import between

_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


@descriptor(
    "lbp",
    metric="hellinger",
    size=256,
    form=Form(histogram=True),
    invariant_to={Light.INTENSITY, Light.SHIFT, Light.INTENSITY_AND_SHIFT},
)
def lbp(picture: Picture, scales: Annotated[int, between(1, 6)] = 3, norm: Norm = "l1") -> Vector:
    """Uniform local binary patterns of luma, at full, half and quarter scale.

    Each scale has a bin for each of the 58 uniform patterns and one for the rest, and weighs the same.
    """
    red, green, blue = picture.planes.astype(np.int32)
    luma, mask = 299 * red + 587 * green + 114 * blue, counted(picture, norm)
    histograms = []
    for scale in range(scales):
        if scale:
            luma, mask = _halved(luma), None if mask is None else _halved(mask)
        histograms.append(np.bincount(_bins(), count(_patterns(luma), 256, mask)))
    return normalized(normalized(np.array(histograms), norm).ravel(), norm)


def _patterns(luma: Ints) -> Ints:
    """A bit for each neighbour that is at least as bright, clockwise from the top left."""
    height, width = luma.shape
    padded = np.pad(luma, 1, "edge")
    patterns = np.zeros(luma.shape, np.uint8)
    for y, x in reversed(_RING):
        patterns += patterns
        patterns += (padded[y : y + height, x : x + width] >= luma).view(np.uint8)
    return patterns


def _halved(plane: Array) -> Array:
    """The sums of 2×2 pixels, which keep ties exact as means would not. An odd last line is repeated."""
    even = np.pad(plane, [(0, side % 2) for side in plane.shape], "edge")
    rows = even[::2] + even[1::2]
    return np.asarray(rows[:, ::2] + rows[:, 1::2])


@cache
def _bins() -> Ints:
    """The bin of each pattern. A uniform one changes between 0 and 1 at most twice round the ring."""
    patterns = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(patterns ^ (patterns >> 1 | patterns << 7)) <= 2
    return np.asarray(np.where(uniform, uniform.cumsum() - 1, uniform.sum()))
