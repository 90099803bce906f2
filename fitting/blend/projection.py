"""Fitting the linear maps from features to the descriptor."""

import numpy as np
import scipy.linalg

from cbir.arrays import Floats, Ints
from cbir.descriptors.blend import BLOCKS, DIMENSIONS, GREY_FEATURES, unit

_LENGTHS = tuple(BLOCKS.values())
_EMPHASIS = (3, 1, 1, 1, 1.5, 1, 1, 1, 2)  # For each of the blocks.
_NEIGHBORS = 5
_RIDGE = 2.5
_STRETCH = 0.2  # Above 0, the leading axes gain energy, which helps the scan to prune.
_GREY_RIDGE = 0.01


def teacher_neighbors(summaries: Floats, photos: Ints) -> Ints:
    """The (N, 5) scenes of other photos that are nearest to each scene, by DINOv2's (N, D) `summaries`."""
    directions = unit(summaries - summaries.mean(axis=0))
    nearest = []
    for rows in np.array_split(np.arange(len(photos)), 64):
        distances = np.where(photos[rows, None] == photos, np.inf, -directions[rows] @ directions.T)
        nearest.append(np.argpartition(distances, _NEIGHBORS)[:, :_NEIGHBORS].copy())
    return np.concatenate(nearest)


def fit(scenes: Floats, copies: Floats, nearest: Ints, sample_weights: Floats) -> dict[str, Floats]:
    """The directions in which scenes differ most, relative to how they differ from copies and neighbours."""
    mean = np.average(scenes, axis=0, weights=sample_weights)
    total = _scatter(scenes - mean, sample_weights)
    variances = np.add.reduceat(total.diagonal(), np.cumsum([0, *_LENGTHS[:-1]]))
    gains = np.repeat(_EMPHASIS / np.sqrt(variances), _LENGTHS)
    scale = np.outer(gains, gains)
    editing = scale * _scatter(scenes - copies, sample_weights)
    neighboring = scale * sum(_scatter(scenes - scenes[others], sample_weights) for others in nearest.T)
    noise = editing / editing.trace() + neighboring / neighboring.trace()
    noise += _RIDGE * np.eye(len(gains)) / len(gains)
    ratios, axes = scipy.linalg.eigh(scale * total, noise)
    axes = (gains[:, None] * axes * np.abs(ratios) ** _STRETCH)[:, : -DIMENSIONS - 1 : -1]
    # An eigenvector's sign is arbitrary, and so is the common scale. These choices suit float16.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(DIMENSIONS)]) / np.abs(axes).max()
    return {"mean": mean, "axes": axes}


def fit_grey(greys: Floats, vectors: Floats, sample_weights: Floats) -> dict[str, Floats]:
    """Ridge regression from the features of scenes turned grey to their vectors in colour."""
    shapes = greys[:, :GREY_FEATURES]
    mean, bias = (np.average(rows, axis=0, weights=sample_weights) for rows in (shapes, vectors))
    scatter = _scatter(shapes - mean, sample_weights)
    scatter += _GREY_RIDGE * scatter.diagonal().mean() * np.eye(len(scatter))
    axes = np.linalg.solve(scatter, ((shapes - mean).T * sample_weights) @ (vectors - bias))
    return {"grey_mean": mean, "grey_axes": axes, "grey_bias": bias}


def _scatter(rows: Floats, sample_weights: Floats) -> Floats:
    return np.asarray((rows.T * sample_weights) @ rows, np.float64)
