"""How well the pixels of a query and a thumbnail agree, once the two are aligned."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Floats, Mask
from cbir.keypoints.thumbnails import Aligned, cosines, gradients

_LIGHTING = 2.5  # What survives a blur of this many pixels is put down to lighting.
_WINDOW = 1.5  # In pixels: the deviation of the Gaussian in which local correlations are taken.
_EDGE = 2.5  # The grey levels a pixel from which a gradient counts in full.


class Comparison(NamedTuple):
    """A `distance` is the logarithm of 1 less a mean cosine or a correlation. Shares are of the overlap's area."""

    log_difference: float
    """Of the mean difference in grey levels."""
    gradient_distance: float
    """Between all the gradients. Glare and shadows raise this, but hardly `edge_distance`."""
    edge_distance: float
    """Between the edges, where both have some."""
    central_edge_distance: float
    inlier_edge_distance: float
    """The same in the very middle, and near the inliers."""
    flat_distance: float
    """Between the gradients where neither has texture, as in a sky."""
    level_distance: float
    """Between the grey levels."""
    fine_distance: float
    """Between the finest details, such as the words of a text."""
    best_local_distance: float
    """Within small windows, where they agree best. It shows how well a true match could agree in this query."""
    correlation_elsewhere: float
    """The mean correlation in the small windows that are away from the inliers."""
    agreement: float
    """The share where the thumbnail has texture, and the small windows agree."""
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

    def blurred(pixels: Floats, deviation: float = _LIGHTING) -> Floats:
        return np.asarray(cv2.GaussianBlur(pixels, (0, 0), deviation))

    seen, square = (weights > 0).astype(np.float32), np.ones((3, 3), np.uint8)
    # A gradient at the rim of the overlap takes in pixels from outside it, so it counts only if all are there.
    shares = weights * (cv2.erode(seen, square, borderValue=0) + 1e-3)
    shares /= shares.sum()

    def mean(values: Array, where: Array | float = 1, prior: float = 1e-12) -> float:
        counted = shares * where
        return float(np.vdot(values, counted) / (counted.sum() + prior))

    def correlation(one: Floats, other: Floats) -> float:
        return float(mean(one * other) / np.sqrt((mean(one**2) + 0.05) * (mean(other**2) + 0.05)))

    slopes, reach = [gradients(each) for each in pair], blurred(seen) + 1e-6
    details = [(each - blurred(each * seen) / reach) * seen for each in pair]
    ours, theirs = map(gradients, details)
    cosine, textured = cosines(ours, theirs), _strength(theirs)
    edges = np.minimum(_strength(ours), textured)

    variances = [blurred(each**2, _WINDOW) + 0.05 for each in details]
    local = blurred(details[0] * details[1], _WINDOW) / np.sqrt(variances[0] * variances[1])
    we_are_flat, they_are_flat = (4 / (each + 4) for each in variances)
    slope_cosine, centred = cosines(*slopes), [each - mean(each) for each in pair]

    # The thumbnail is relit to suit the query near the inliers. What is left is in units of its contrast.
    gain = np.sqrt((mean(details[0] ** 2, explained) + 0.5) / (mean(details[1] ** 2, explained) + 0.5))
    contrast = np.sqrt(mean(centred[1] ** 2) + 1) + 8
    excess = pair.ours / gain - pair.theirs
    excess = (excess - mean(excess, explained)) / contrast
    levels = pair.ours[weights > 0]
    is_glare = (pair.ours > levels.max() - 0.3 * np.ptp(levels)) & (excess > 0.5)
    glare = cv2.dilate(is_glare.astype(np.uint8), square) > 0

    return Comparison(
        log_difference=np.log(0.5 + mean(abs(pair.ours - pair.theirs))),
        gradient_distance=_distance(mean(slope_cosine, np.maximum(*map(_strength, slopes)))),
        edge_distance=_distance(mean(cosine, edges)),
        central_edge_distance=_distance(mean(cosine, edges * weights**2, 0.003)),
        inlier_edge_distance=_distance(mean(cosine, edges * explained, 0.01)),
        flat_distance=_distance(mean(slope_cosine, we_are_flat * they_are_flat, 0.03)),
        level_distance=_distance(correlation(*centred)),
        fine_distance=_distance(correlation(*(each - blurred(each, 0.8) for each in pair))),
        best_local_distance=_distance(np.sort(local[weights > 0])[int(0.85 * seen.sum())]),
        correlation_elsewhere=mean(local, (1 - they_are_flat) * ~explained, 0.03),
        agreement=mean((local > 0.8) * (1 - they_are_flat)),
        conflict=mean((1 - cosine) * edges),
        conflict_elsewhere=mean((1 - cosine) * edges * ~explained),
        texture=mean(textured),
        unexplained_texture=mean(textured * ~explained * ~glare),
        glare=mean(glare),
        log_darkening=np.log(0.02 + mean((-excess).clip(0, 2))),
    )


def _distance(similarity: float) -> float:
    return float(np.log(1.02 - similarity))


def _strength(slopes: Array) -> Floats:
    return np.asarray(np.minimum(1, abs(slopes) / _EDGE))
