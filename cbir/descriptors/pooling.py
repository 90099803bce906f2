"""From values at pixels to numbers for a picture, or for each of its cells."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from cbir.arrays import Array, Floats, Ints, Mask
from cbir.descriptors.options import Norm
from cbir.images.picture import Picture
from cbir.images.quantizers import Quantizer


def counted(picture: Picture, norm: Norm = "l1") -> Mask | None:
    """The pixels that count, or None for all. Raw counts are of a model, which its transparency cuts out."""
    if norm != "none" or picture.opaque is None:
        return picture.mask
    return picture.opaque if picture.mask is None else picture.opaque & picture.mask


def within(values: Array, mask: Mask | None) -> Array:
    """The (..., N) values at the pixels of `mask`, from (..., H, W)."""
    flat = values.reshape(*values.shape[:-2], -1)
    return flat if mask is None else flat.compress(mask.ravel(), axis=-1)


def count(buckets: Ints, size: int, mask: Mask | None, weights: Floats | None = None) -> Floats:
    """How many pixels of `mask`, or how much of their weight, each of `size` buckets holds."""
    amounts = None if weights is None else within(weights, mask).ravel()
    return np.bincount(within(buckets, mask).ravel(), amounts, size).astype(np.float64, copy=False)


def normalized(counts: Floats, norm: Norm) -> Floats:
    """Counts scaled to unit norm along their last axis. Empty histograms stay empty."""
    if norm == "none":
        return counts
    total = counts.sum(-1, keepdims=True) if norm == "l1" else np.linalg.norm(counts, axis=-1, keepdims=True)
    return np.asarray(counts / (total + (total == 0)))


def centres(length: int) -> Floats:
    """The coordinates of the pixels along a side that runs from 0 to 1."""
    return (np.arange(length) + 0.5) / length


def cell_counts(buckets: Ints, size: int, columns: int, rows: int, mask: Mask | None) -> Floats:
    """The (cells, size) histograms of a grid, row by row. Each pixel goes where its centre lies."""
    down, across = (
        (2 * np.arange(length) + 1) * cells // (2 * length)
        for length, cells in zip(buckets.shape, (rows, columns), strict=True)
    )
    places = (down * columns * size)[:, None] + across * size + buckets
    return count(places, rows * columns * size, mask).reshape(-1, size)


def cell_means(values: Array, columns: int, rows: int) -> Floats:
    """The (..., rows, columns) means of (..., H, W) values. A pixel on a border is shared by area."""
    height, width = values.shape[-2:]
    return np.asarray(_overlaps(height, rows) @ values @ _overlaps(width, columns).T)


@lru_cache(maxsize=64)
def _overlaps(length: int, cells: int) -> Floats:
    """The share of each cell that each pixel covers."""
    covered = (np.arange(length + 1) * cells / length - np.arange(cells)[:, None]).clip(0, 1)
    return np.diff(covered).astype(np.float32)


def focus_on(
    choose: Callable[..., Quantizer], runs: Callable[..., int] = lambda **_: 1
) -> Callable[..., Ints]:
    """The `focus` of vectors that are `runs(**options)` runs of the buckets of `choose(**options)`."""

    def focus(picture: Picture, x: int, y: int, **options: Any) -> Ints:
        quantizer = choose(**options)
        starts = quantizer.size * np.arange(runs(**options))
        return np.add.outer(starts, quantizer.around(picture, x, y)).ravel()

    return focus


def fenced(buckets: Ints, size: int, mask: Mask | None, margin: int) -> tuple[Ints, int]:
    """The buckets as a flat array, in which each neighbour is at a fixed offset, and the length of a row.

    A fence of `size`, which is no bucket, runs `margin` deep round the picture and covers all but `mask`.
    """
    height, width = buckets.shape
    plane = np.full((height + 2 * margin + 1, width + margin), size, np.min_scalar_type(size))
    np.copyto(plane[margin : margin + height, :width], buckets, where=True if mask is None else mask)
    return plane.ravel(), width + margin
