"""Blobworld's grouping of pixels into blobs."""

import math

import cv2
import numpy as np

from cbir.arrays import Bytes, Floats, Ints
from cbir.descriptors.blobworld.mixture import Mixture, fit, quadratic_terms
from cbir.descriptors.blobworld.texture import pixel_features
from cbir.graphs import connected_components
from cbir.images.picture import Picture
from cbir.metrics.blobworld import COLORS, MOST_BLOBS

_MOST_PARTS = 5
_LEAST_SHARE = 0.01
_SAMPLE = 3000  # Pixels to fit on, about.
_NOISE = 0.03
"""The least deviation of a feature within a part: 3 units of L*a*b*. Parts that look more alike are joined."""
_LOOKS = slice(0, 6)
"""The features of colour and texture. Position follows them."""
_BORDER_ROUNDS = 4


def blob_labels(picture: Picture, colors: Ints) -> Bytes:
    """The (H, W) number of each pixel's blob: 1 for the largest, and 0 for none. `colors` are the pixels' bins."""
    color, anisotropy, polarity, contrast = pixel_features(picture)
    places = np.indices(colors.shape) / max(colors.shape)
    points = np.array([*color / 100, anisotropy * contrast, polarity * contrast, contrast, *places])
    step = math.ceil(math.sqrt(colors.size / _SAMPLE))
    mixture = _best_mixture(points[:, ::step, ::step].reshape(len(points), -1))
    runs = np.array_split(points.reshape(len(points), -1), math.ceil(colors.size / _SAMPLE), axis=1)
    likeliest = [mixture.log_densities(quadratic_terms(run)).argmax(axis=0) for run in runs]
    parts = _same_looks(mixture)[np.concatenate(likeliest)].reshape(colors.shape).astype(np.uint8)
    return _components(_by_majority(_with_sharp_borders(parts, colors)))


def _best_mixture(points: Floats) -> Mixture:
    """The mixture with the lowest BIC. Each starts from the one before, with its most varied part cut in two."""
    mixture, memberships, _ = fit(points, np.ones((1, points.shape[1])), _NOISE**2)
    fits = []
    for _ in range(_MOST_PARTS - 1):
        variances, axes = np.linalg.eigh(mixture.covariances[:, _LOOKS, _LOOKS])
        part = np.argmax(mixture.shares * (variances[:, -1] - _NOISE**2))
        is_beyond = axes[part, :, -1] @ (points[_LOOKS] - mixture.means[part, _LOOKS, None]) > 0
        memberships = np.vstack([memberships, memberships[part] * is_beyond])
        memberships[part] *= ~is_beyond
        mixture, memberships, bic = fit(points, memberships, _NOISE**2)
        fits.append((bic, mixture))
    return min(fits, key=lambda each: each[0])[1]


def _same_looks(mixture: Mixture) -> Ints:
    """A group number for each part. Parts that differ only in position, like the halves of a clear sky, share one."""
    looks = mixture.means[:, _LOOKS]
    alike = np.linalg.norm(looks[:, None] - looks, axis=2) < _NOISE
    return connected_components(len(looks), *np.nonzero(alike))


def _with_sharp_borders(parts: Bytes, colors: Ints) -> Bytes:
    """Each pixel joins the part, among those of its 3×3 neighbours, that has the most pixels of its colour.

    Texture is measured in a window, which blurs the borders and turns each strong edge into a thin part of its own.
    """
    counts = np.bincount((parts * np.intp(COLORS) + colors).ravel(), minlength=_MOST_PARTS * COLORS)
    amounts, neighbors = counts.reshape(_MOST_PARTS, COLORS)[:, colors], np.ones((3, 3), np.uint8)
    for _ in range(_BORDER_ROUNDS):
        near = [cv2.dilate((parts == part).view(np.uint8), neighbors) for part in range(_MOST_PARTS)]
        parts = (amounts * near).argmax(axis=0).astype(np.uint8)
    return parts


def _by_majority(parts: Bytes) -> Bytes:
    """The commonest part among each pixel's 3×3 neighbours, which removes specks."""
    votes = [
        cv2.boxFilter((parts == part).view(np.uint8), -1, (3, 3), normalize=False)
        for part in range(_MOST_PARTS)
    ]
    return np.asarray(np.argmax(votes, axis=0), np.uint8)


def _components(parts: Bytes) -> Bytes:
    """Number the connected pieces of 1% or more, by size. If there is none, the largest piece is the one blob."""
    pieces = np.zeros(parts.shape, np.int32)
    for part in np.unique(parts):
        inside = parts == part
        pieces[inside] = pieces.max() + cv2.connectedComponents(inside.view(np.uint8))[1][inside]
    areas = np.bincount(pieces.ravel())
    largest = np.argsort(-areas, kind="stable")[:MOST_BLOBS]
    largest = largest[areas[largest] >= min(_LEAST_SHARE * parts.size, areas.max())]
    numbers = np.zeros(len(areas), np.uint8)
    numbers[largest] = np.arange(1, len(largest) + 1)
    return numbers[pieces]
