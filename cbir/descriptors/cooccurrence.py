"""How colours lie among themselves and each other, wherever in the picture that is."""

from functools import cache
from typing import Annotated, Any, Literal

import numpy as np

from cbir.arrays import Ints, Vector
from cbir.descriptors.base import check_dimensions, descriptor
from cbir.descriptors.options import Bins, Norm, color_grid, per_axis
from cbir.descriptors.pooling import centres, count, counted, fenced, focus_on, normalized
from cbir.images.picture import Picture
from cbir.images.quantizers import Quantizer, chroma, labels
from cbir.images.spaces import SPACES, SpaceName
from cbir.metrics.form import Form
from cbir.spelling import between


@descriptor(
    "correlogram",
    metric="relative-l1",
    form=Form(histogram=True),
    focus=focus_on(color_grid, lambda distances, **_: len(distances)),
)
def correlogram(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = (4,),
    distances: Annotated[tuple[int, ...], between(1, 32), lambda each: tuple(sorted(set(each)))] = (
        1,
        3,
        5,
        7,
    ),
) -> Vector:
    """Huang's autocorrelogram: how likely a colour is to recur at each of several distances from itself.

    All colours at the first distance come first. A place outside the picture has no colour.
    """
    quantizer = color_grid(space, bins)
    size, reach = quantizer.size, distances[-1]
    check_dimensions(size * len(distances))
    flat, row = fenced(labels(picture, quantizer), size, picture.mask, reach)
    first, last = reach * row, (reach + picture.height) * row
    here = flat[first:last]
    buckets = here.astype(np.intp)
    pixels = np.maximum(np.bincount(buckets, minlength=size)[:size], 1)
    shares = []
    for k in distances:
        # A pair counts for both of its pixels, so half of the ring finds them all.
        ring = [k * row + x for x in range(-k, k + 1)] + [y * row + k for y in range(k)]
        ring += [y * row - k for y in range(1, k)]
        alike = np.zeros(len(here), np.uint8)
        for offset in ring:
            alike += (here == flat[first + offset : last + offset]).view(np.uint8)
        shares.append(np.bincount(buckets, alike, size)[:size] / (len(ring) * pixels))
    return np.concatenate(shares)


def _color_ids(space: SpaceName, bins: tuple[int, ...], **_: Any) -> Quantizer:
    return chroma(SPACES[space], per_axis(bins, 2, "bins"))


@descriptor("spread", metric="intersection", form=Form(histogram=True), focus=focus_on(_color_ids))
def spread(
    picture: Picture, space: Literal["lab", "luv"] = "lab", bins: Bins = (8,), norm: Norm = "l1"
) -> Vector:
    """Crosta's spatial variance: for each a*b* colour, the distance of its pixels from their centroid.

    A colour's amount is the sum of those distances, with both sides of the picture running from 0 to 1.
    """
    quantizer, mask = _color_ids(space, bins), counted(picture, norm)
    ids = labels(picture, quantizer).astype(np.intp)
    pixels = np.maximum(count(ids, quantizer.size, mask), 1)
    squares = np.zeros(ids.shape)
    for place in np.meshgrid(centres(picture.width), centres(picture.height)):
        squares += (place - (count(ids, quantizer.size, mask, place) / pixels).take(ids)) ** 2
    return normalized(count(ids, quantizer.size, mask, np.sqrt(squares)), norm)


@cache
def _unordered_pairs(size: int) -> Ints:
    """The (2, D) ids a ≤ b of each dimension of `neighbors`."""
    check_dimensions(size * (size + 1) // 2)
    return np.array(np.triu_indices(size))


def _pairs_around(picture: Picture, x: int, y: int, **options: Any) -> Ints:
    quantizer = _color_ids(**options)
    return np.flatnonzero(
        np.isin(_unordered_pairs(quantizer.size), quantizer.around(picture, x, y)).any(axis=0)
    )


@descriptor("neighbors", metric="intersection", form=Form(histogram=True), focus=_pairs_around)
def neighbors(
    picture: Picture, space: Literal["lab", "luv"] = "lab", bins: Bins = (8,), norm: Norm = "l1"
) -> Vector:
    """Crosta's neighborness: how often each two a*b* colours are 8-neighbours.

    The matrix is symmetric, so its upper triangle is kept, row by row, with each adjacent pair counted once.
    """
    quantizer = _color_ids(space, bins)
    a, b = _unordered_pairs(quantizer.size)
    flat, row = fenced(labels(picture, quantizer), quantizer.size, counted(picture, norm), 1)
    side, length = quantizer.size + 1, len(flat) - row - 1
    firsts = flat[:length] * np.intp(side)
    matrix = sum(
        np.bincount(firsts + flat[offset : offset + length], minlength=side * side)
        for offset in (1, row - 1, row, row + 1)
    )
    ordered = np.asarray(matrix, np.float64)
    return normalized(ordered.take(a * side + b) + ordered.take(b * side + a) * (a != b), norm)
