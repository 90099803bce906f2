"""MPEG-7's contour shape: how much smoothing removes each dent of an outline, and where the dent lies."""

from functools import cache

import numpy as np

from cbir.arrays import Array, Floats, Mask, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.shape import SHAPE_SIZE
from cbir.descriptors.silhouette import circularity, eccentricity_and_angle, outline, resampled
from cbir.images.picture import Picture
from cbir.metrics import Form

_POINTS, _PEAKS = 256, 8
_SCALES = np.geomspace(0.25, 0.0125, 48)
"""The deviations of the Gaussians that smooth the outline, as shares of its length, from coarse to fine."""
_LEAST_BEND = 0.3
"""A step of one pixel in a straight side, smoothed by σ pixels, has a curvature of 0.24/σ². A dent must exceed that."""


@descriptor(
    "contour-shape",
    metric="contour-shape",
    size=SHAPE_SIZE,
    form=Form(encoded=True, own="contour-shape"),
    invariant_to=INTENSITY_CHANGES,
)
def contour_shape(picture: Picture) -> Vector:
    """MPEG-7's contour shape: where the object's outline has dents, and how much smoothing removes each.

    Returns the circularity and the eccentricity, and then (8, 2) peaks of the curvature scale space, flattened, the
    highest first. A peak is where the two inflections of a dent meet and vanish as the outline is smoothed. Its numbers
    are its place along the outline and the deviation of the Gaussian, both as shares of the outline's length. A convex
    outline has no peaks, and unused rows are 0.

    Keeping 8 peaks is our choice. The standard reaches the same Gaussians by repeating a (1, 2, 1)/4 filter, and
    rescales and rounds the peaks, so these are not its codes.

    With its own metric, it ignores the object's place, size, rotation, mirroring and holes. `cbir methods object` says
    which pixels are the object.

    Mokhtarian, Abbasi and Kittler, "Robust and efficient shape indexing through curvature scale space", BMVC 1996.
    """
    points, length = resampled(outline(picture) @ [1, 1j], _POINTS)
    velocity, acceleration = np.fft.ifft(np.fft.fft(points).astype(np.complex64) * _derivatives())
    curvature = (velocity.conj() * acceleration).imag / (np.abs(velocity) * np.abs(velocity) ** 2 + 1e-9)
    concave = curvature * (_SCALES[:, None] * length) ** 2 > _LEAST_BEND
    peaks = np.zeros((_PEAKS, 2))
    for row, peak in zip(peaks, _peaks(concave), strict=False):
        row[:] = peak
    return np.concatenate([[circularity(picture), eccentricity_and_angle(picture)[0]], peaks.ravel()])


@cache
def _derivatives() -> Array:
    """The (2, scales, points) gains that smooth an outline at each scale, and differentiate it once or twice."""
    angular = 2 * np.pi * np.fft.fftfreq(_POINTS, 1 / _POINTS)
    smoothing = np.exp(-np.minimum((angular * _SCALES[:, None]) ** 2 / 2, 30))  # Denormal numbers are slow.
    return np.array([1j * angular * smoothing, -(angular**2) * smoothing], np.complex64)


def _peaks(concave: Mask) -> list[Floats]:
    """The place and scale of each pair of inflections that is new at some scale of a (scales, points) mask."""
    inflections = concave != np.roll(concave, 1, axis=1)
    new_pairs = np.diff(inflections.sum(axis=1) // 2, prepend=0)
    changes = np.diff(concave, axis=0, prepend=False)
    peaks = []
    for level in np.flatnonzero(new_pairs > 0)[:_PEAKS]:
        places = np.flatnonzero(inflections[level])
        gaps = np.diff(places, append=places[0] + _POINTS)
        # Between a new pair, the outline bent the other way at the scale before.
        changed = np.add.reduceat(np.roll(changes[level], -places[0]), places - places[0]) / gaps
        for pair in np.argsort(-changed, kind="stable")[: new_pairs[level]]:
            peaks.append(np.array([(places[pair] + gaps[pair] / 2) / _POINTS % 1, _SCALES[level]]))
    return peaks
