"""Jacobs, Finkelstein and Salesin's score for wavelet signatures."""

from typing import Literal

import numpy as np

from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.metrics.base import Form, OwnMetric, metric
from cbir.metrics.matrix import Matrix
from cbir.metrics.regions import by_blocks, differences

SIDE = 128
_CODES = 2 * SIDE * SIDE

# For Y, I and Q, the weights of bins 0 to 5 in hundredths, whose sums are exact.
_WEIGHTS = {
    "photo": ((500, 83, 101, 52, 47, 30), (1921, 126, 44, 53, 28, 14), (3437, 36, 45, 14, 18, 27)),
    "painted": ((404, 78, 46, 42, 41, 32), (1514, 92, 53, 26, 14, 7), (2262, 40, 63, 25, 15, 38)),
}


def encode(places: Ints, negative: Mask) -> Ints:
    """The (3, M) codes of coefficients of Y, I and Q at `places`, which are row × SIDE + column."""
    return np.asarray(np.arange(3)[:, None] * _CODES + 2 * places + negative)


@metric("wavelet")
class Wavelet(OwnMetric):
    """Weighted differences of the means, plus the weight of the query's coefficients that find no match.

    The distance is summed over Y, I and Q. Each adds w[0] × the absolute difference of the means, and w[min(max(row,
    column), 5)] for each coefficient of the query that the other picture lacks or has with the opposite sign. This is
    the paper's score plus the query's total weight, so that a picture is at 0 from itself. `weights` chooses the
    paper's table w for scanned photos or for paintings.

    Jacobs, Finkelstein and Salesin, "Fast multiresolution image querying", 1995.
    """

    def __init__(self, form: Form, weights: Literal["photo", "painted"] = "photo") -> None:
        super().__init__(form)
        self.weights = np.array(_WEIGHTS[weights])

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        codes = query[3:].astype(np.intp)
        codes = codes[(codes > 0) & (codes < 3 * _CODES)]
        bins = np.maximum(*np.divmod(codes % _CODES // 2, SIDE)).clip(max=5)
        worth = np.zeros(3 * _CODES, np.uint8)
        worth[codes] = self.weights[codes // _CODES, bins]
        total = int(worth[codes].sum())

        def measure(values: Floats) -> Floats:
            means = (np.abs(differences(query[:3], values[:3])) * self.weights[:, :1]).sum(axis=0)
            matched = worth.take(values[3:].astype(np.intp), mode="clip").sum(axis=0, dtype=np.uint16)
            return np.asarray((means + (total - matched.astype(np.float64))) / 100)

        return by_blocks(measure, matrix.values, len(query))
