"""Blobworld's comparison of blobs, and its "and" and "or"."""

import numpy as np

from cbir.arrays import Array, Floats
from cbir.errors import UsageError
from cbir.metrics.base import Form, OwnMetric, TableMetric, metric
from cbir.metrics.matrix import Matrix
from cbir.metrics.regions import Weight

MOST_BLOBS, COLORS, MOST_CLAUSES = 10, 220, 24

BLOB = np.dtype(
    [
        ("area", float),
        ("centroid", float, 2),
        ("elongation", float, 2),
        ("texture", float, 2),
        ("color", float, COLORS),
        ("clauses", float),
    ]
)
"""A blob's record.

    area        Its share of the picture.
    centroid    x and y, from 0 to 1.
    elongation  e·cos 2θ and e·sin 2θ, for the angle θ of its long axis. e is 0 for a disc, and nears 1 for a line.
    texture     The mean contrast, and the mean of contrast × anisotropy.
    color       Its L*a*b* histogram times √A, so that the squared Euclidean distance is the quadratic one by A.
    clauses     0, except in a query by chosen blobs. That is an "or" of clauses, each an "and" of blobs, and this has
                a bit set for each clause that names the blob.
"""


@metric("blobworld")
class Blobworld(OwnMetric, TableMetric):
    """1 − how well the query's blobs match their most similar blobs in the other picture.

    A blob scores exp(−d/2), where d is the sum of these terms, each times the parameter of its name:

    - `color`: the quadratic distance between histograms with 220 L*a*b* bins, 20 units wide. Adjacent bins match by
      half.
    - `texture`: the squared differences in mean contrast, and in contrast × anisotropy.
    - `position`: the squared distance between centroids.
    - `shape`: the squared differences in area and in elongation, which is a vector that turns with the long axis.

    Blobs chosen by `--blobs` combine by their least score for "and", and their greatest for "or". A whole picture takes
    the mean score of its blobs, weighted by area. That rule and the default weights are our choices.

    Carson, Belongie, Greenspan and Malik, "Blobworld: image segmentation using expectation-maximization and its
    application to image querying", IEEE TPAMI 24(8), 2002.
    """

    def __init__(
        self,
        form: Form,
        color: Weight = 8.0,
        texture: Weight = 20.0,
        position: Weight = 1.0,
        shape: Weight = 0.25,
    ) -> None:
        if not (color or texture or position or shape):
            raise UsageError("blobworld needs a weight above 0 for color, texture, position or shape")
        super().__init__(form)
        self._weights = np.array([(shape, position, shape, texture, color, 0)], BLOB).view(np.float64)

    def rows_at_once(self, dimensions: int) -> int:
        return 256

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        stored = matrix.values.astype(np.float64).reshape(MOST_BLOBS, len(self._weights), len(matrix))
        # An unused record has no area, and is infinitely far from any blob.
        their_squares = np.where(stored[:, 0] > 0, self._weights @ np.square(stored), np.inf)[:, None]
        table = np.ones((len(queries), len(matrix)))
        for line, query in zip(table, queries, strict=True):
            blobs = np.ascontiguousarray(query).view(BLOB)
            if len(blobs := blobs[blobs["area"] > 0]):
                wanted = blobs.view(np.float64).reshape(len(blobs), -1)
                nearest = (their_squares - 2 * wanted * self._weights @ stored).min(axis=0)
                nearest += (np.square(wanted) @ self._weights)[:, None]
                # Equal blobs differ only by rounding, which counts as 0.
                line[:] = _combined(blobs, np.where(nearest > 1e-9, -np.expm1(nearest / -2), 0))
        return table


def _combined(blobs: Array, distances: Floats) -> Floats:
    """The (N,) distances of a query, from the (B, N) distances of its blobs."""
    named = blobs["clauses"].astype(np.int64) >> np.arange(MOST_CLAUSES)[:, None] & 1 > 0
    if not named.any():
        return np.asarray(blobs["area"] @ distances / blobs["area"].sum())
    return np.asarray(np.min([distances[clause].max(axis=0) for clause in named if clause.any()], axis=0))
