"""Distances for vectors whose numbers have different units: each is divided by its deviation over the collection."""

from collections.abc import Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import metric
from cbir.metrics.matrix import Matrix, pieces
from cbir.metrics.minkowski import Separable


@metric("scaled-l1")
class ScaledL1(Separable):
    """Σ |q − t| / σ, where σ is each number's standard deviation over the collection.

    It suits vectors whose numbers have different units. It learns σ from the collection, and takes σ as 1 for a number
    that never varies.

    Manjunath and Ma, "Texture features for browsing and retrieval of image data", 1996.
    """

    _scales: Floats | None = None

    def fit(self, collection: Sequence[Matrix]) -> None:
        blocks = [
            matrix.values[:, rows]
            for matrix in collection
            for rows in threads.slices(len(matrix), (1 << 18) // len(matrix.values))
        ]
        if not blocks:
            return
        first, count = blocks[0][:, :1].astype(np.float64), sum(map(len, collection))

        def sums(block: Floats) -> Floats:
            gaps = block - first  # Measuring from a row, and not from 0, keeps the variance precise.
            return np.array([gaps.sum(axis=1), np.vecdot(gaps, gaps)])

        mean, square = np.sum(list(threads.parallel_map(sums, blocks)), axis=0) / count
        deviations = np.sqrt((square - mean * mean).clip(0))
        self._scales = 1 / np.where(deviations > 1e-12, deviations, 1)

    def gaps(self, query: Floats, block: Floats) -> Floats:
        return np.abs(block - query)

    def accumulate(
        self, query: Vector, values: Floats, dimensions: Ints, rows: slice | Ints, so_far: Floats
    ) -> Floats:
        scales = np.ones_like(query) if self._scales is None else self._scales.astype(query.dtype)
        for some, block in pieces(values, dimensions, rows):
            gaps = self.gaps(query[some, None], block)
            gaps *= scales[some, None]
            self.add(so_far, gaps if self.power == 1 else np.square(gaps, out=gaps))
        return so_far


@metric("scaled-l2")
class ScaledL2(ScaledL1):
    """√Σ ((q − t) / σ)², with the σ of `scaled-l1`.

    This is QBIC's distance for texture and shape. It learns σ from the collection.

    Niblack et al., "The QBIC project", 1993.
    """

    power = 2.0
