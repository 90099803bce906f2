"""How a collection's vectors vary: their mean, covariance and principal axes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Floats
from cbir.metrics.matrix import Matrix

_ROUNDING = 1e-10  # A variance below this share of the largest is left over from rounding.


class PrincipalAxes(NamedTuple):
    """The K directions in which vectors of D numbers vary most, the widest first."""

    mean: Floats
    """(D,)."""
    axes: Floats
    """(K, D), of length 1. The sign of each is chosen to make its largest number positive."""
    variances: Floats
    """(K,), along each axis."""


def mean_and_covariance(collection: Sequence[Matrix]) -> tuple[Floats, Floats]:
    """The (D,) mean and the (D, D) sample covariance of all rows."""
    mean = _mean(collection)
    blocks = [
        (matrix, block)
        for matrix in collection
        for block in threads.slices(len(matrix), (1 << 21) // len(mean))
    ]

    def scatter(item: tuple[Matrix, slice]) -> Floats:
        centred = item[0].values[:, item[1]] - mean[:, None]
        return np.asarray(centred @ centred.T)

    total = sum(threads.parallel_map(scatter, blocks), np.zeros((len(mean), len(mean))))
    return mean, total / max(1, sum(map(len, collection)) - 1)


def principal_axes(collection: Sequence[Matrix], most: int) -> PrincipalAxes:
    """At most that many axes, leaving out any along which no row varies. N rows have at most N − 1."""
    count, dimensions = sum(map(len, collection)), len(collection[0].values)
    if count < dimensions:
        # Turk and Pentland's shortcut: the N×N products of the rows have the covariance's eigenvalues.
        mean = _mean(collection)
        centred = np.hstack([matrix.values for matrix in collection]) - mean[:, None]
        variances, mixtures = _leading(centred.T @ centred / max(1, count - 1), most)
        axes: Floats = mixtures @ centred.T / np.sqrt(variances * (count - 1))[:, None]
    else:
        mean, covariance = mean_and_covariance(collection)
        variances, axes = _leading(covariance, most)
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
    return PrincipalAxes(mean, axes * np.sign(largest), variances)


def _mean(collection: Sequence[Matrix]) -> Floats:
    sums = np.sum([matrix.values.sum(axis=1, dtype=np.float64) for matrix in collection], axis=0)
    return np.asarray(sums / max(1, sum(map(len, collection))))


def _leading(symmetric: Floats, most: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues that are above 0, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > _ROUNDING * values.max(initial=0))[::-1][:most]
    return values[kept], vectors.T[kept]
