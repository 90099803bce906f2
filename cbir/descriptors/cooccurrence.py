"""Descriptors of how a picture's colours are spaced, whatever their position: correlograms, and Crosta's two."""

from functools import cache
from typing import Annotated, Any, Literal

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import check_dimensions, descriptor
from cbir.descriptors.pooling import (
    Bins,
    Norm,
    color_grid,
    count,
    focus_on,
    normalized,
    padded_flat,
    per_axis,
    pixel_centres,
    pixel_mask,
)
from cbir.images.picture import Picture
from cbir.images.quantizers import Quantizer, chroma, quantize
from cbir.images.spaces import SPACES, SpaceName
from cbir.metrics import Form
from cbir.spec import between

Distances = Annotated[tuple[int, ...], between(1, 32), lambda each: tuple(sorted(set(each)))]


def _correlogram_focus(picture: Picture, x: int, y: int, full: bool, **options: Any) -> Ints:
    tables = len(options["distances"]) * (color_grid(**options).size if full else 1)
    return focus_on(color_grid, lambda **_: tables)(picture, x, y, **options)


@descriptor("correlogram", metric="relative-l1", form=Form(histogram=True), focus=_correlogram_focus)
def correlogram(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = (4,),
    distances: Distances = (1, 3, 5, 7),
    full: bool = False,
) -> Vector:
    """Huang's autocorrelogram: how likely a colour is to recur at each of several distances from itself.

    Returns (`distances`, colours), flattened: 4 × 64 by default. Each number is the probability that a place at
    chessboard distance k from a pixel of that colour has the same colour. A place outside the picture counts as another
    colour.

    The `full` correlogram has the probability for every pair of colours, as (distances, the place's colour, the pixel's
    colour): 16,384 numbers by default.

    Huang, Kumar, Mitra, Zhu and Zabih, "Image indexing using color correlograms", CVPR 1997.
    """
    quantizer = color_grid(space, bins)
    size, reach = quantizer.size, distances[-1]
    check_dimensions(size * len(distances) * (size if full else 1))
    flat, row = padded_flat(quantize(picture, quantizer), size, picture.mask, reach)
    first, last = reach * row, (reach + picture.height) * row
    here = flat[first:last]
    colors = here.astype(np.intp)
    pixels = np.maximum(np.bincount(colors, minlength=size)[:size], 1)
    shares = []
    for k in distances:
        # Each pair of pixels counts for both of them, so half of the ring is enough.
        ring = [k * row + x for x in range(-k, k + 1)] + [y * row + k for y in range(k)]
        ring += [y * row - k for y in range(1, k)]
        places = [flat[first + offset : last + offset] for offset in ring]
        counts = _pairs(here, places, size) if full else np.bincount(colors, _same(here, places), size)[:size]
        shares.append(counts / (len(ring) * pixels))
    return np.ravel(shares)


def _same(here: Ints, places: list[Ints]) -> Ints:
    """For each of (N,) pixels, how many of its places have its colour."""
    same = np.zeros(len(here), np.uint8)
    for there in places:
        same += (here == there).view(np.uint8)
    return same


def _pairs(here: Ints, places: list[Ints], size: int) -> Floats:
    """The (size, size) counts of a pixel's colour with its places' colours, averaged with their transpose."""
    firsts = here * np.uint32(size + 1)
    counts = np.zeros((size + 1) ** 2, np.intp)
    for there in places:
        counts += np.bincount(firsts + there, minlength=len(counts))
    ordered = counts.reshape(size + 1, -1)[:size, :size]
    return np.asarray(ordered + ordered.T) / 2


def _color_ids(space: SpaceName, bins: tuple[int, ...], **_: Any) -> Quantizer:
    return chroma(SPACES[space], per_axis(bins, 2, "bins"))


@descriptor("spread", metric="intersection", form=Form(histogram=True), focus=focus_on(_color_ids))
def spread(
    picture: Picture, space: Literal["lab", "luv"] = "lab", bins: Bins = (8,), norm: Norm = "l1"
) -> Vector:
    """Crosta's spatial variance: for each a*b* colour, the distance of its pixels from their centroid.

    The colours are the bins of an 8×8 grid on a* and b* that some sRGB colour falls in, which are 52. `space=luv` uses
    u* and v*. Returns, for each, the sum of its pixels' distances from their centroid, with both sides of the picture
    running from 0 to 1. The report gives neither the grid nor how the distances are combined, so those are our choices.

    The report's "simple" method is `ab`. Its "fancy" one is `spread+neighbors@4` with `--fusion raw`.

    Crosta, Mitchell and Pezzementi, "Content based image retrieval", report of lab 3 of the course E27/CS27.
    """
    quantizer, mask = _color_ids(space, bins), pixel_mask(picture, norm)
    ids = quantize(picture, quantizer).astype(np.intp)
    pixels = np.maximum(count(ids, quantizer.size, mask), 1)
    squares = np.zeros(ids.shape)
    for coordinate in np.meshgrid(pixel_centres(picture.width), pixel_centres(picture.height)):
        squares += (coordinate - (count(ids, quantizer.size, mask, coordinate) / pixels).take(ids)) ** 2
    return normalized(count(ids, quantizer.size, mask, np.sqrt(squares)), norm)


@cache
def _unordered_pairs(size: int) -> Ints:
    """The (2, D) ids a ≤ b of each dimension of `neighbors`."""
    check_dimensions(size * (size + 1) // 2)
    return np.array(np.triu_indices(size))


def _neighbors_focus(picture: Picture, x: int, y: int, **options: Any) -> Ints:
    quantizer = _color_ids(**options)
    return np.flatnonzero(
        np.isin(_unordered_pairs(quantizer.size), quantizer.around(picture, x, y)).any(axis=0)
    )


@descriptor("neighbors", metric="intersection", form=Form(histogram=True), focus=_neighbors_focus)
def neighbors(
    picture: Picture, space: Literal["lab", "luv"] = "lab", bins: Bins = (8,), norm: Norm = "l1"
) -> Vector:
    """Crosta's neighborness: how often each pair of a*b* colours lies on adjacent pixels.

    The colours are those of `spread`, and diagonal neighbours count. Returns the upper triangle of the matrix of
    counts, row by row: 1,378 numbers by default. The report keeps the whole matrix. That is symmetric, so histogram
    intersection gives the same result.

    Crosta, Mitchell and Pezzementi, "Content based image retrieval", report of lab 3 of the course E27/CS27.
    """
    quantizer = _color_ids(space, bins)
    a, b = _unordered_pairs(quantizer.size)
    flat, row = padded_flat(quantize(picture, quantizer), quantizer.size, pixel_mask(picture, norm), 1)
    side, length = quantizer.size + 1, len(flat) - row - 1
    firsts = flat[:length] * np.intp(side)
    matrix = sum(
        np.bincount(firsts + flat[offset : offset + length], minlength=side * side)
        for offset in (1, row - 1, row, row + 1)
    )
    ordered = np.asarray(matrix, np.float64)
    return normalized(ordered.take(a * side + b) + ordered.take(b * side + a) * (a != b), norm)
