"""SIFT keypoints (Lowe, 2004), spread over the picture, with RootSIFT vectors (Arandjelović and Zisserman, 2012)."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.images.picture import Picture, shared

MIRROR: Ints = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
"""`vectors[:, MIRROR]` are the vectors that the same keypoints have in a mirror image."""

PIECE_ASPECT = 3
"""A picture whose length is more than this many times its breadth is described in pieces."""

_SIGMA = 1.5
_CONTRAST = 0.015  # Lowe's is 0.04. The lower one finds keypoints in the pale parts of a picture too.
_STRONG = 0.015  # A response that noise and compression do not reach.
_MOST_GAIN = 4.0
_LARGEST = 1024  # SIFT takes about 250 bytes a pixel, so a larger working size is reduced to this.
_MOST_PIECES = 16  # Places are stored in 256 steps along each side, which leaves a piece 16.


class Keypoints(NamedTuple):
    """N keypoints. Lengths are in pixels, from the picture's top left corner."""

    points: Floats
    """(N, 2): x and y."""
    sizes: Floats
    """(N,): diameters."""
    angles: Floats
    """(N,): orientations in radians, from the x axis towards the y axis."""
    vectors: Floats
    """(N, 128), of length 1."""
    strong: int
    """How many keypoints of high contrast the picture has, kept or not."""


@shared
def sift(picture: Picture, count: int, size_power: float = 0.3, grid: int = 6) -> Keypoints:
    """At most `count` keypoints.

    Lowe keeps the strongest, and those may all lie on a caption or a watermark. Here each also competes with the others
    in its cell of a `grid` × `grid`, and its strength is multiplied by `size ** size_power`.
    """
    import cv2

    step = -(-max(picture.image.size) // _LARGEST)
    grey = np.asarray(picture.image.convert("L").reduce(step))
    darkest, lightest = int(grey.min()), int(grey.max())
    gain = min(_MOST_GAIN, 255 / max(1, lightest - darkest))
    pixels = cv2.convertScaleAbs(grey, alpha=gain, beta=-gain * darkest)
    mask = None if picture.mask is None else picture.mask[::step, ::step].astype(np.uint8)
    found = cv2.SIFT.create(contrastThreshold=_CONTRAST, sigma=_SIGMA).detect(pixels, mask)
    if not found:
        return Keypoints(np.empty((0, 2)), np.empty(0), np.empty(0), np.empty((0, 128), np.float32), 0)

    # OpenCV counts from the centre of the first pixel of a picture that it has doubled.
    points = np.asarray(cv2.KeyPoint.convert(found), np.float64) + 0.25
    sizes, degrees, responses = np.array([(each.size, each.angle, each.response) for each in found]).T
    cells = (points * grid / grey.shape[::-1]).astype(int) @ (1, grid)
    kept = _spread(responses * sizes**size_power, cells, count, max(1, count // grid**2 // 4))

    # Each keypoint is described one octave up, in a pyramid with half the blur. That is the same scale from a
    # quarter of the pixels: it takes a third of the time, and matches as well.
    chosen = [found[at] for at in kept.tolist()]
    for keypoint, (x, y) in zip(chosen, (points[kept] - 0.5).tolist(), strict=True):
        keypoint.octave = keypoint.octave & 0xFF00 | (keypoint.octave + 1) & 0xFF
        keypoint.pt = x, y
    histograms = np.asarray(cv2.SIFT.create(sigma=_SIGMA / 2).compute(pixels, chosen)[1], np.float32)
    vectors = np.sqrt(histograms / np.maximum(1, histograms.sum(axis=1, keepdims=True)))
    strong = int(np.count_nonzero(responses > _STRONG * gain))
    return Keypoints(step * points[kept], step * sizes[kept], np.radians(degrees[kept]), vectors, strong)


def count_pieces(size: tuple[int, int]) -> int:
    """Into how many pieces a picture of this width and height is cut: 1, unless it is a strip or a panorama."""
    # The extra pixel keeps the rounding of a reduced picture's sides from adding a piece.
    return min(_MOST_PIECES, math.ceil(max(size) / (min(size) + 1) / PIECE_ASPECT))


def working_size(full_size: tuple[int, int], size: int) -> int:
    """The longest side to which a picture is reduced, so that each of its pieces gets `size` pixels."""
    return size * count_pieces(full_size)


def sift_in_pieces(
    picture: Picture, count: int, find: Callable[[Picture, int], Keypoints] = sift
) -> Keypoints:
    """At most `count` keypoints from each piece of a picture, so that a long one has them along its whole length."""
    width, height = size = picture.image.size
    if (pieces := count_pieces(size)) == 1:
        return find(picture, count)
    parts = []
    for start, stop in pairwise(max(size) * piece // pieces for piece in range(pieces + 1)):
        left, top, right, bottom = box = (
            (start, 0, stop, height) if width > height else (0, start, width, stop)
        )
        mask = None if picture.mask is None else picture.mask[top:bottom, left:right]
        found = find(Picture(picture.image.crop(box), mask=mask), count)
        parts.append(found._replace(points=found.points + np.array([left, top])))
    *arrays, strong = zip(*parts, strict=True)
    return Keypoints._make([*map(np.concatenate, arrays), sum(strong)])


def _spread(strengths: Floats, cells: Ints, count: int, first_rank: int) -> Ints:
    """The `count` best, once each strength is divided by its rank within its cell, counted from `first_rank`."""
    order = np.lexsort((-strengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[np.argsort(-strengths[order] / (ranks + first_rank), kind="stable")[:count]]
