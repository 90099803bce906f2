"""How well the pixels of a query and a thumbnail agree, once the two are aligned."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Floats, Mask
from cbir.keypoints.thumbnails import Aligned, cosines, gradients

_LIGHTING = 2.5  # What survives a blur of this many pixels is put down to lighting.
_EDGE = 2.5  # The grey levels a pixel from which a gradient counts in full.


class Comparison(NamedTuple):
    """A `distance` is the logarithm of a mean cosine distance. Shares are of the overlap's area."""

    log_difference: float
    """Of the mean difference in grey levels."""
    gradient_distance: float
    """Between all the gradients. Glare and shadows raise this, but hardly `edge_distance`."""
    edge_distance: float
    """Between the edges, where both have some."""
    central_edge_distance: float
    inlier_edge_distance: float
    """The same in the very middle, and near the inliers."""
    conflict: float
    """The share where both have edges and these disagree."""
    conflict_elsewhere: float
    """The part of that which is away from the inliers."""
    texture: float
    """The share where the thumbnail has edges."""
    unexplained_texture: float
    """The part of that with neither an inlier nearby nor glare to excuse it."""
    glare: float
    """The share where the query is near its brightest, and brighter than the thumbnail accounts for."""
    log_darkening: float
    """Of how much darker the query is than the thumbnail accounts for. Glare and reflections only add light."""


def compare(pair: Aligned, weights: Floats, explained: Mask) -> Comparison:
    """`weights` are 0 outside the overlap, and `explained` marks the pixels near inliers.

    The small terms added below keep a logarithm finite, or draw a mean of few pixels towards 0.
    """
    import cv2

    def blurred(pixels: Floats) -> Floats:
        return np.asarray(cv2.GaussianBlur(pixels, (0, 0), _LIGHTING))

    seen, square = (weights > 0).astype(np.float32), np.ones((3, 3), np.uint8)
    # A gradient at the rim of the overlap takes in pixels from outside it, so it counts only if all are there.
    shares = weights * (cv2.erode(seen, square, borderValue=0) + 1e-3)
    shares /= shares.sum()

    def mean(values: Array, where: Array | float = 1, prior: float = 1e-12) -> float:
        counted = shares * where
        return float(np.vdot(values, counted) / (counted.sum() + prior))

    def distance(cosine: Array, where: Array, prior: float = 1e-12) -> float:
        return float(np.log(1.02 - mean(cosine, where, prior)))

    slopes, reach = [gradients(each) for each in pair], blurred(seen) + 1e-6
    details = [(each - blurred(each * seen) / reach) * seen for each in pair]
    ours, theirs = map(gradients, details)
    cosine, textured = cosines(ours, theirs), _strength(theirs)
    edges = np.minimum(_strength(ours), textured)

    # The thumbnail is relit to suit the query near the inliers. What is left is in units of its contrast.
    gain = np.sqrt((mean(details[0] ** 2, explained) + 0.5) / (mean(details[1] ** 2, explained) + 0.5))
    contrast = np.sqrt(mean((pair.theirs - mean(pair.theirs)) ** 2) + 1) + 8
    excess = pair.ours / gain - pair.theirs
    excess = (excess - mean(excess, explained)) / contrast
    levels = pair.ours[weights > 0]
    is_glare = (pair.ours > levels.max() - 0.3 * np.ptp(levels)) & (excess > 0.5)
    glare = cv2.dilate(is_glare.astype(np.uint8), square) > 0

    return Comparison(
        log_difference=np.log(0.5 + mean(abs(pair.ours - pair.theirs))),
        gradient_distance=distance(cosines(*slopes), np.maximum(*map(_strength, slopes))),
        edge_distance=distance(cosine, edges),
        central_edge_distance=distance(cosine, edges * weights**2, 0.003),
        inlier_edge_distance=distance(cosine, edges * explained, 0.01),
        conflict=mean((1 - cosine) * edges),
        conflict_elsewhere=mean((1 - cosine) * edges * ~explained),
        texture=mean(textured),
        unexplained_texture=mean(textured * ~explained * ~glare),
        glare=mean(glare),
        log_darkening=np.log(0.02 + mean((-excess).clip(0, 2))),
    )


def _strength(slopes: Array) -> Floats:
    return np.asarray(np.minimum(1, abs(slopes) / _EDGE))
