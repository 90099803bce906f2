"""Connected regions of one colour."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Floats, Ints, Mask
from cbir.descriptors.options import Norm
from cbir.descriptors.pooling import counted, fenced
from cbir.images.picture import Picture, shared
from cbir.images.quantizers import Quantizer, labels


class Components(NamedTuple):
    """The 8-connected components of a picture, in the order of their first pixels."""

    colors: Ints
    areas: Floats
    """In pixels."""
    centroids: Floats
    """(N, 2) x and y, from 0 to 1."""


@shared
def components(picture: Picture, quantizer: Quantizer, blur: bool, norm: Norm) -> Components:
    """The components of a picture's buckets, among the pixels that count, after a 3×3 mean if `blur`."""
    buckets = labels(blurred(picture) if blur else picture, quantizer)
    return connected(buckets, quantizer.size, counted(picture, norm))


@shared
def blurred(picture: Picture) -> Picture:
    """The rounded mean of each 3×3 pixels. The border is repeated."""
    wide = np.pad(picture.planes, ((0, 0), (1, 1), (1, 1)), "edge").astype(np.uint16)
    rows = wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]
    planes = ((rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4) // 9).astype(np.uint8)
    return Picture(Image.merge("RGB", [Image.fromarray(plane) for plane in planes]), mask=picture.mask)


def connected(buckets: Ints, size: int, mask: Mask | None) -> Components:
    """Join horizontal runs of one bucket, of which a photograph has several times fewer than pixels."""
    flat, row = fenced(buckets, size, mask, 1)
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    real = np.flatnonzero(flat.take(changes) != size)
    starts = changes.take(real)
    lengths, colors = changes.take(real + 1) - starts, flat.take(starts)
    run_at = np.repeat(np.arange(-1, len(starts)), np.diff(starts, prepend=0, append=len(flat)))

    # Of two runs that touch, one starts diagonally past a pixel of the other, or both start in one column.
    places = starts + np.array([[-row - 1], [-row], [row - 1]])
    touching = np.flatnonzero(flat.take(places) == colors)
    roots = _roots(len(starts), touching % max(len(starts), 1), run_at.take(places.take(touching)))

    firsts = np.flatnonzero(roots == np.arange(len(roots)))
    y, x = np.divmod(starts, row)
    areas, xs, ys = (
        np.bincount(roots, amounts).take(firsts).astype(np.float64, copy=False)
        for amounts in (lengths, lengths * (x + lengths / 2), lengths * (y - 0.5))
    )
    height, width = buckets.shape
    return Components(colors.take(firsts), areas, np.stack([xs / (areas * width), ys / (areas * height)], 1))


def _roots(nodes: int, these: Ints, those: Ints) -> Ints:
    """The least node that each node is linked to, by hooking trees together and flattening them.

    This takes a few rounds, and a query is spared the import of scipy.sparse.
    """
    roots = np.arange(nodes)
    while len(these):
        np.minimum.at(roots, np.maximum(these, those), np.minimum(these, those))
        while ((higher := roots.take(roots)) != roots).any():
            roots = higher
        these, those = roots.take(these), roots.take(those)
        apart = np.flatnonzero(these != those)
        these, those = these.take(apart), those.take(apart)
    return roots
