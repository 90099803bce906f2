"""Metrics that add up a gap in each dimension, so that any partial sum is a lower bound."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated

import numpy as np

from cbir.arrays import Bytes, Floats, Ints, Vector
from cbir.metrics.base import Bound, Form, Metric, TableBound, metric, slack
from cbir.metrics.matrix import Matrix, Schedule, inverse, pieces, total
from cbir.spec import between

WORTH_OPENCV = 1 << 18
"""Fewer pairs than this do not repay importing it."""
_LISTED = 48  # The rows of a block that get a score of their own from `_ByteTable`.


class Separable(Metric):
    """(Σ gap(q, t))^(1/power)."""

    power = 1.0

    @abstractmethod
    def gaps(self, query: Floats, block: Floats) -> Floats:
        """The (d, n) gaps between a (d, 1) query and a block, over d of the dimensions."""

    def add(self, so_far: Floats, gaps: Floats) -> None:
        """Fold (d, n) gaps into the (n,) totals."""
        so_far += total(gaps)

    def accumulate(
        self, query: Vector, values: Floats, dimensions: Ints, rows: slice | Ints, so_far: Floats
    ) -> Floats:
        """Fold the gaps in some dimensions of some rows into their totals, at the query's precision."""
        for some, block in pieces(values, dimensions, rows):
            self.add(so_far, self.gaps(query[some, None], block.astype(query.dtype, copy=False)))
        return so_far

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        sums = self.accumulate(
            query, matrix.values, np.arange(len(query)), slice(None), np.zeros(len(matrix))
        )
        return sums if self.power == 1 else np.power(sums, 1 / self.power)

    def bound(self, query: Vector, matrix: Matrix) -> Bound:
        return _PartialSum(self, query, matrix)


class _PartialSum(Bound):
    def __init__(self, metric: Separable, query: Vector, matrix: Matrix) -> None:
        self._metric, self._query, self._values = metric, query.astype(np.float32), matrix.values
        self._schedule = Schedule(np.abs(query), (0.5, 0.25, 0.1), every=True)
        self.stages = len(self._schedule)

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        self._metric.accumulate(self._query, self._values, self._schedule.dimensions(stages), rows, totals)

    def cutoff(self, stage: int, distance: float) -> float:
        # The constant covers powers that underflow.
        return float(distance**self._metric.power * (1 + slack(len(self._query) + 32)) + 1e-35)


def _differences(query: Floats, block: Floats) -> Floats:
    gaps = block - query
    return np.abs(gaps, out=gaps)


@metric("minkowski")
class Minkowski(Separable):
    """The Minkowski distance, (Σ |q − t|^p)^(1/p).

    `p` is from 0.1 to 16. At 1 this is `l1`, and at 2 it is `l2`.
    """

    def __init__(self, form: Form, p: Annotated[float, between(0.1, 16)] = 3.0) -> None:
        super().__init__(form)
        self.power = p

    def gaps(self, query: Floats, block: Floats) -> Floats:
        gaps = _differences(query, block)
        if self.power == 3:
            gaps *= gaps * gaps
        elif self.power != 1:
            gaps **= self.power
        return gaps

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        distances = super().distances(query, matrix)
        if self.power > 6:  # Only such powers of a float32 can underflow in float64.
            small = np.flatnonzero(distances < 1e-15)
            gaps = _differences(query[:, None], matrix[small].wide)
            largest = gaps.max(axis=0)
            distances[small] = largest * np.linalg.norm(gaps * inverse(largest), self.power, axis=0)
        return distances


@metric("linf")
class Chebyshev(Separable):
    """The Chebyshev distance: the largest |q − t|.

    It is the limit of `minkowski` as p grows.
    """

    def gaps(self, query: Floats, block: Floats) -> Floats:
        return _differences(query, block)

    def add(self, so_far: Floats, gaps: Floats) -> None:
        np.maximum(so_far, gaps.max(axis=0), out=so_far)


@metric("canberra")
class Canberra(Separable):
    """Σ |q − t| / (|q| + |t|), where 0/0 counts 0.

    Lance and Williams, "Mixed-data classificatory programs I", 1967.
    """

    def gaps(self, query: Floats, block: Floats) -> Floats:
        sizes = np.abs(block)
        sizes += np.maximum(np.abs(query), np.finfo(block.dtype).tiny)
        return np.divide(_differences(query, block), sizes, out=sizes)


@metric("relative-l1")
class RelativeL1(Separable):
    """Σ |q − t| / (1 + q + t), the relative distance made for correlograms.

    Huang et al., "Image indexing using color correlograms", 1997.
    """

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    def gaps(self, query: Floats, block: Floats) -> Floats:
        sizes = block + (1 + query)
        return np.divide(_differences(query, block), sizes, out=sizes)


def byte_table(queries: Floats, matrix: Matrix, as_l1: Callable[[Floats], Floats]) -> TableBound | None:
    """Lower bounds on Σ |q − t|, or None if there are too few pairs to gain from them.

    `as_l1` turns a distance into the highest such sum.
    """
    return _ByteTable(queries, matrix, as_l1) if len(queries) * len(matrix) >= WORTH_OPENCV else None


class _ByteTable(TableBound):
    """Σ |q − t| between copies rounded to bytes, less their rounding errors: a VA-file (Weber et al., 1998).

    OpenCV adds up differences of bytes several times as fast as NumPy can of any numbers. It lists only the nearest
    rows, so the others get the score of the last that is listed.
    """

    def __init__(self, queries: Floats, matrix: Matrix, as_l1: Callable[[Floats], Floats]) -> None:
        self._matrix, self._as_l1 = matrix, as_l1
        self._low = queries.min(axis=0)
        widest = float((queries.max(axis=0) - self._low).max())
        self._step = np.float32(max(widest / 510, 1e-20))  # Few values lie in the upper half of the range.
        self._queries, self._errors = self._rounded(queries)

    def _rounded(self, vectors: Floats) -> tuple[Bytes, Floats]:
        """The bytes of (n, D) vectors, and the (n,) sums of their rounding errors, in steps.

        Values are clipped, and what is cut off above is summed in one more byte. Neither widens any gap. The byte after
        that is spare, and zeros pad the rest to a multiple of 32, at which OpenCV is fastest.
        """
        count, dimensions = vectors.shape
        steps = np.subtract(vectors, self._low, order="C")
        steps /= self._step
        clipped = steps.clip(0, 255)
        codes = np.zeros((count, (dimensions + 33) // 32 * 32), np.uint8)
        codes[:, :dimensions] = whole = np.rint(clipped)
        steps -= clipped
        codes[:, dimensions] = np.rint(total(steps.clip(0, 255, out=steps).T).clip(0, 255))
        clipped -= whole
        # The margin covers the rounding of the extra byte, and that of float32 in each dimension.
        return codes, total(np.abs(clipped, out=clipped).T) + np.float32(1 + 1e-3 * dimensions)

    def scores(self, rows: slice | Ints) -> Floats:
        import cv2

        codes, errors = self._rounded(self._matrix.values[:, rows].T)
        # With this in the spare byte, where queries have 0, a row's own error counts in the order of the list.
        codes[:, len(self._low) + 1] = (errors.max() - errors).clip(0, 255)
        sums, listed = cv2.batchDistance(
            self._queries, codes, cv2.CV_32S, normType=cv2.NORM_L1, K=min(_LISTED, len(codes))
        )
        lowest = (sums.astype(np.float32) - (self._errors + errors.max())[:, None]) * self._step
        scores = lowest[:, -1:].repeat(len(codes), axis=1)
        np.put_along_axis(scores, listed.astype(np.intp), lowest, axis=1)
        return np.asarray(scores)

    def _highest(self, distances: Floats) -> Floats:
        return self._as_l1(distances) * (1 + 1e-6)
