"""Local binary patterns: texture, as a histogram of which neighbours of a pixel are brighter than it."""

from functools import cache
from typing import Annotated

import numpy as np

from cbir.arrays import Array, Bytes, Ints, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.pooling import Norm, count, normalized, pixel_mask
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.spec import between

NEIGHBORS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
"""The row and column, in a 3×3 window, of the neighbour for each bit of a pattern, from the lowest bit."""


@descriptor(
    "lbp",
    metric="hellinger",
    size=256,
    form=Form(histogram=True),
    invariant_to=INTENSITY_CHANGES,
)
def lbp(picture: Picture, scales: Annotated[int, between(1, 6)] = 3, norm: Norm = "l1") -> Vector:
    """Uniform local binary patterns of luma, at full, half and quarter scale.

    A pixel's pattern says which of its 8 neighbours are at least as bright as it. A pattern is uniform if it changes at
    most twice round the ring. Returns (`scales`, 59), flattened: a bin for each of the 58 uniform patterns, and one for
    all others.

    The paper samples circles of growing radius, and merges the rotations of a pattern. We take the 3×3 neighbours in a
    picture that is halved at each scale, keep rotations apart, and give the scales equal weight.

    Ojala, Pietikäinen and Mäenpää, "Multiresolution gray-scale and rotation invariant texture classification
    with local binary patterns", IEEE TPAMI 24(7), 2002.
    """
    red, green, blue = picture.planes.astype(np.int32)
    luma, mask = 299 * red + 587 * green + 114 * blue, pixel_mask(picture, norm)
    histograms = []
    for scale in range(scales):
        if scale:
            luma, mask = halved(luma), None if mask is None else halved(mask)
        patterns = binary_patterns(np.pad(luma, 1, "edge"))
        histograms.append(np.bincount(uniform_bins(), count(patterns, 256, mask)))
    return normalized(normalized(np.array(histograms), norm).ravel(), norm)


def binary_patterns(planes: Ints, margin: int = 0) -> Bytes:
    """The (..., H − 2, W − 2) patterns of the inner pixels of (..., H, W) planes.

    A bit is 1 where that neighbour is at least `margin` brighter than the pixel.
    """
    # In the flattened planes, each neighbour of all pixels is one contiguous slice, which is several times
    # faster to compare. The patterns of windows that wrap round an edge are cut off at the end.
    width, flat = planes.shape[-1], planes.ravel()
    windows = len(flat) - 2 * width - 2
    thresholds = flat[width + 1 :][:windows] + margin
    patterns = np.zeros(planes.shape, np.uint8)
    bits = patterns.ravel()[:windows]
    for y, x in reversed(NEIGHBORS):
        bits += bits
        bits += (flat[y * width + x :][:windows] >= thresholds).view(np.uint8)
    return patterns[..., :-2, :-2]


@cache
def uniform_bins() -> Ints:
    """The bin of each of the 256 patterns: 0 to 57 for the uniform ones, and 58 for all others.

    A pattern is uniform if it changes between 0 and 1 at most twice round the ring.
    """
    patterns = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(patterns ^ (patterns >> 1 | patterns << 7)) <= 2
    return np.asarray(np.where(uniform, uniform.cumsum() - 1, uniform.sum()))


def halved(planes: Array) -> Array:
    """The sums of each 2×2 pixels of (..., H, W) planes. An odd last row or column is repeated.

    Sums of integers keep ties exact, which means would not.
    """
    height, width = planes.shape[-2:]
    if height % 2 or width % 2:
        planes = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(0, height % 2), (0, width % 2)], "edge")
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return np.asarray(rows[..., ::2] + rows[..., 1::2])
