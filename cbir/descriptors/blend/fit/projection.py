"""The linear maps from features to the descriptor."""

import numpy as np
import scipy.linalg

from cbir.arrays import Floats, Ints
from cbir.descriptors.blend import DIMENSIONS, measure, unit

_EMPHASIS = (3, 1, 1, 1, 1.5, 1, 1, 1, 2)  # For each of measure.LENGTHS.
_NEIGHBORS = 5
_RIDGE = 2.5
_STRETCH = 0.2  # Above 0, the leading axes gain energy, which helps the scan to prune.
_GREY_RIDGE = 0.01


def kin(summaries: Floats, photos: Ints) -> Ints:
    """For each scene, those of other photos that the teacher finds nearest."""
    directions = unit(summaries - summaries.mean(axis=0))
    nearest = []
    for rows in np.array_split(np.arange(len(photos)), 64):
        distances = np.where(photos[rows, None] == photos, np.inf, -directions[rows] @ directions.T)
        nearest.append(np.argpartition(distances, _NEIGHBORS)[:, :_NEIGHBORS].copy())
    return np.concatenate(nearest)


def fit(scenes: Floats, copies: Floats, nearest: Ints, shares: Floats) -> dict[str, Floats]:
    """The directions in which scenes differ most, relative to how they differ from their copies and kin."""
    mean = np.average(scenes, axis=0, weights=shares)
    total = _scatter(scenes - mean, shares)
    variances = np.add.reduceat(total.diagonal(), np.cumsum([0, *measure.LENGTHS[:-1]]))
    gains = np.repeat(_EMPHASIS / np.sqrt(variances), measure.LENGTHS)
    scale = np.outer(gains, gains)
    editing = scale * _scatter(scenes - copies, shares)
    kinship = scale * sum(_scatter(scenes - scenes[others], shares) for others in nearest.T)
    noise = editing / editing.trace() + kinship / kinship.trace()
    noise += _RIDGE * np.eye(len(gains)) / len(gains)
    ratios, axes = scipy.linalg.eigh(scale * total, noise)
    axes = (gains[:, None] * axes * np.abs(ratios) ** _STRETCH)[:, : -DIMENSIONS - 1 : -1]
    # An eigenvector's sign is arbitrary, and so is the common scale. These choices suit float16.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(DIMENSIONS)]) / np.abs(axes).max()
    return {"mean": mean, "axes": axes}


def fit_grey(greys: Floats, vectors: Floats, shares: Floats) -> dict[str, Floats]:
    """Ridge regression from the features of scenes turned grey to their vectors in colour."""
    shapes = greys[:, : measure.COLORLESS]
    mean, bias = (np.average(rows, axis=0, weights=shares) for rows in (shapes, vectors))
    scatter = _scatter(shapes - mean, shares)
    scatter += _GREY_RIDGE * scatter.diagonal().mean() * np.eye(len(scatter))
    axes = np.linalg.solve(scatter, ((shapes - mean).T * shares) @ (vectors - bias))
    return {"grey_mean": mean, "grey_axes": axes, "grey_bias": bias}


def _scatter(rows: Floats, shares: Floats) -> Floats:
    return np.asarray((rows.T * shares) @ rows, np.float64)
