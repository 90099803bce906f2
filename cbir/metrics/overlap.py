"""Histogram metrics that follow from how much two histograms overlap, S = Σ overlap(q, t).

Nothing overlaps where the query is empty, so only its occupied bins are read. A histogram's mass is the sum of its
bins. Each `overlap` is concave and homogeneous, so the bins that are still unread can overlap no more than their two
masses would in a single bin. That is the bound by which a search skips rows.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from cbir.arrays import Bytes, Floats, Ints, Vector
from cbir.metrics.base import Bound, Expanded, Form, TableBound, metric, slack
from cbir.metrics.matrix import Matrix, Schedule, inverse, pieces, total
from cbir.metrics.minkowski import WORTH_OPENCV, Minkowski, byte_table

_SHARES = (0.3, 0.2, 0.1, 0.03)  # Of the query's mass, still unread where each stage ends.
_BYTE_SHARES = (0.17, 0.07, 0.02)
_STEPS = np.linspace(0, 1, 100)

_rounded_bins: WeakKeyDictionary[Matrix, dict[int, Bytes]] = WeakKeyDictionary()


class Overlap(Expanded):
    """A metric that is linear in S, given the two masses."""

    one_pass: ClassVar[bool] = False
    """`overlap` is a single quick pass over a block."""

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    @abstractmethod
    def overlap(self, query: Floats, block: Floats) -> Floats:
        """The (d, n) overlaps in d bins of a (d, 1) query, which is above 0, with a block."""

    def rough_total(self, query: Floats, block: Floats) -> Floats:
        """The (n,) sums of `overlap`, in float32."""
        return total(self.overlap(query, block))

    def overlaps(self, queries: Floats, matrix: Matrix) -> Floats:
        """The float64 (Q, N) table of S."""
        table = np.zeros((len(queries), len(matrix)))
        for query, sums in zip(queries, table, strict=True):
            for some, block in pieces(matrix.values, query.nonzero()[0], slice(None)):
                sums += total(self.precise_overlap(query[some, None], block))
        return table

    def precise_overlap(self, query: Floats, block: Floats) -> Floats:
        """`overlap` in float64, from a float64 query and a float32 block."""
        return self.overlap(query, block.astype(np.float64))

    @abstractmethod
    def line(self, query_mass: Floats, mass: Floats) -> tuple[Floats | float, Floats | float]:
        """The a and b of the formula a − b·S, from Σq and Σt."""

    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        table, masses = self.overlaps(queries, matrix), queries.sum(axis=1)
        start, slope = self.line(masses[:, None], matrix.sums[0])
        table *= -slope
        table += start
        if not masses.all():
            table[np.ix_(masses == 0, matrix.sums[0] == 0)] = 0
        return table, self.line(masses, masses)[0] * np.sign(masses)

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        return _UnreadMass(self, query, matrix)


class _UnreadMass(Bound):
    """The running total is −S. Where all rows have one mass, that is the score, and testing it is one pass."""

    def __init__(
        self, metric: Overlap, query: Vector, matrix: Matrix, shares: Sequence[float] = _SHARES
    ) -> None:
        self._metric, self._query, self._values = metric, query.astype(np.float32), matrix.values
        self._masses = matrix.rough_sums(1)
        self._schedule = Schedule(query, shares)
        self._slack = slack(len(query))
        self.stages = len(self._schedule)
        if metric.one_pass:
            self.worth_threads = 1 << 18

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        dimensions = self._schedule.dimensions(stages)
        for some, block in pieces(self._values, dimensions, rows, singly=self._metric.one_pass):
            totals -= self._metric.rough_total(self._query[some, None], block)

    def scores(self, stage: int, rows: slice | Ints, totals: Floats) -> Floats:
        if not self._masses.ndim:
            return totals
        mass, whole, unread = self._masses[rows], self._schedule.weight, self._schedule.unread[stage]
        start, slope = self._metric.line(np.array(whole, np.float32), mass)
        return start - slope * (self._slack * (whole + mass) + self._most(unread, mass) - totals)

    def cutoff(self, stage: int, distance: float) -> float:
        if self._masses.ndim:
            return float(self._metric.squared(distance))
        mass, whole, unread = float(self._masses), self._schedule.weight, self._schedule.unread[stage]
        start, slope = self._metric.line(np.array(whole), np.array(mass))
        needed = float((start - self._metric.squared(distance)) / slope) - self._slack * (whole + mass)
        if not unread:
            return -needed
        # A row with little mass in the bins that were read cannot overlap enough. That limits its unread mass.
        read = _STEPS * (mass * (1 - unread / whole))
        later = self._most(unread, mass - read)
        too_little = int(np.count_nonzero(self._most(whole - unread, read) + later < needed))
        return float(later[max(0, too_little - 1)] - needed)

    def _most(self, query_mass: float, mass: Floats) -> Floats:
        """The most that bins holding these masses can overlap."""
        query = np.array(query_mass, mass.dtype)
        return self._metric.overlap(query, mass) if query else np.zeros_like(mass)


class _BytesFirst(_UnreadMass):
    """For S = Σ min(q, t), where all rows have one mass. The first stage reads bins that are rounded up to bytes.

    That can only raise S, and a pass over bytes takes a quarter of the time. `rounded` keeps each bin that a query
    has needed, for later ones.
    """

    def __init__(self, metric: Overlap, query: Vector, matrix: Matrix, rounded: dict[int, Bytes]) -> None:
        super().__init__(metric, query, matrix, _BYTE_SHARES)
        self._step, bins = self._masses / np.float32(254), self._schedule.dimensions(range(1))
        steps = np.ceil(query[bins] / self._step)
        self._bins: list[tuple[np.uint8, Bytes]] = []
        if steps.sum() <= 255:  # Otherwise S might not fit in a byte.
            for new in set(bins.tolist()) - rounded.keys():
                rounded[new] = np.ceil(matrix.values[new] / self._step).astype(np.uint8)
            self._bins = list(zip(steps.astype(np.uint8), map(rounded.__getitem__, bins), strict=True))

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        if stages.stop > 1 or not self._bins:
            super().advance(stages, rows, totals)
            return
        overlap = np.zeros(len(totals), np.uint8)
        for ours, theirs in self._bins:
            overlap += theirs[rows].clip(np.uint8(0), ours)
        np.multiply(overlap, -self._step, out=totals)


class _Minimum(Overlap):
    """S is the histogram intersection Σ min(q, t), which is also (Σq + Σt − Σ |q − t|) / 2."""

    one_pass = True

    def overlap(self, query: Floats, block: Floats) -> Floats:
        return block.clip(np.zeros(query.shape, query.dtype), query)  # Three times as fast as `minimum`.

    def precise_overlap(self, query: Floats, block: Floats) -> Floats:
        return self.overlap(query.astype(np.float32), block).astype(np.float64)

    def overlaps(self, queries: Floats, matrix: Matrix) -> Floats:
        if len(queries) * len(matrix) < WORTH_OPENCV or len(queries) < 16:
            return super().overlaps(queries, matrix)
        import cv2  # It adds float32 numbers up in float64 in one pass, where NumPy needs two.

        table, values = np.zeros((len(queries), len(matrix))), np.ascontiguousarray(matrix.values)
        space, zeros = np.empty_like(values), np.zeros((len(values), 1), np.float32)
        for query, sums in zip(queries.astype(np.float32), table, strict=True):
            if count := len(bins := query.nonzero()[0]):
                block = values.take(bins, axis=0, out=space[:count], mode="clip")
                block.clip(zeros[:count], query[bins, None], out=block)
                sums[:] = cv2.reduce(block, 0, cv2.REDUCE_SUM, dtype=cv2.CV_64F)
        return table

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        # Rounding a bin takes longer than reading it, so a matrix's first query, often its only one, does without.
        is_first, mass = matrix not in _rounded_bins, matrix.rough_sums(1)
        rounded = _rounded_bins.setdefault(matrix, {})
        if is_first or mass.ndim or not mass:
            return super().bound(query, matrix)
        return _BytesFirst(self, query, matrix, rounded)

    def table_bound(self, queries: Floats, matrix: Matrix) -> TableBound | None:
        if (mass := matrix.rough_sums(1)).ndim:
            return None
        masses, mass = queries.sum(axis=1, dtype=np.float64), mass.astype(np.float64)
        start, slope = self.line(masses, mass)
        both = (masses + mass) * (1 + 1e-5)  # The rows' masses are equal only to float32's precision.
        bound = byte_table(queries, matrix, lambda distances: both - 2 * (start - distances) / slope)
        return self._for_few_rows(bound)

    @staticmethod
    def _for_few_rows(bound: TableBound | None) -> TableBound | None:
        if bound:
            bound.most_rows = 150_000
        return bound


@metric("l1")
class L1(_Minimum):
    """The Manhattan distance, Σ |q − t|.

    Between binary codes, it counts the bits that differ.

    This is D1 in Smith, "Color for image retrieval", 2002.
    """

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        self._general = Minkowski(form, 1)

    @classmethod
    def suits(cls, form: Form) -> bool:
        return not form.encoded

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        gaps = queries - vectors
        return total(np.abs(gaps, out=gaps).T)

    def line(self, query_mass: Floats, mass: Floats) -> tuple[Floats, float]:
        return query_mass + mass, 2

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        return (super().table if self._overlaps(queries) else self._general.table)(queries, matrix)

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        return (super().bound if self._overlaps(query) else self._general.bound)(query, matrix)

    def table_bound(self, queries: Floats, matrix: Matrix) -> TableBound | None:
        bound = byte_table(queries, matrix, lambda distances: distances)
        return self._for_few_rows(bound) if self._overlaps(queries) else bound

    def _overlaps(self, queries: Floats) -> bool:
        return self.form.histogram and bool(queries.min() >= 0)


@metric("intersection")
class Intersection(_Minimum):
    """Histogram intersection as a distance, 1 − Σ min(q, t) / max(Σq, Σt).

    A vector of zeros is at 0 from another, and at 1 from everything else.

    Funt and Finlayson, "Color constant color indexing", 1995.
    """

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        common = np.minimum(queries, vectors)
        surplus = np.maximum(total((queries - common).T), total((vectors - common).T))
        return np.asarray(surplus * inverse(surplus + total(common.T)))

    def line(self, query_mass: Floats, mass: Floats) -> tuple[float, Floats]:
        return 1, inverse(np.maximum(query_mass, mass))


@metric("swain")
class Swain(_Minimum):
    """1 − Σ min(q, t) / Σt: the share of the stored histogram that the query lacks.

    It finds stored objects in a query that shows a whole scene, since the scene's other colours add no distance. Use it
    with `norm=none`. A vector of zeros is at 0 from another, and at 1 from everything else.

    Swain and Ballard, "Color indexing", 1991.
    """

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        lacking, mass = total((vectors - queries).clip(0).T), total(vectors.T)
        return np.where(mass > 0, lacking * inverse(mass), queries.any(axis=1))

    def line(self, query_mass: Floats, mass: Floats) -> tuple[float, Floats]:
        return 1, inverse(mass)


@metric("chi2")
class ChiSquared(Overlap):
    """The χ² distance, ½ Σ (q − t)² / (q + t).

    0/0 counts 0. With the ½, it runs from 0 to 1 on histograms that sum to 1.

    Schiele and Crowley, "Object recognition using multidimensional receptive field histograms", 1996.
    """

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        return total((np.square(queries - vectors) * inverse(queries + vectors)).T) / 2

    def overlap(self, query: Floats, block: Floats) -> Floats:
        overlaps = block + query
        np.divide(block, overlaps, out=overlaps)
        overlaps *= query
        return overlaps

    def line(self, query_mass: Floats, mass: Floats) -> tuple[Floats, float]:
        return (query_mass + mass) / 2, 2


@metric("hellinger")
class Hellinger(Overlap):
    """The Hellinger distance, √(½ Σ (√q − √t)²).

    With the ½, it runs from 0 to 1 on histograms that sum to 1. It is then √(1 − S), where S = Σ √(q·t) is the
    coefficient of Bhattacharyya, "On a measure of divergence between two statistical populations", 1943.
    """

    root = True

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        gaps = (queries - vectors) * inverse(np.sqrt(queries) + np.sqrt(vectors))
        return np.sqrt(total(np.square(gaps).T) / 2)

    def overlap(self, query: Floats, block: Floats) -> Floats:
        products = block * query
        return np.sqrt(products, out=products)

    def rough_total(self, query: Floats, block: Floats) -> Floats:
        return np.asarray(np.dot(np.sqrt(query[:, 0]), np.sqrt(block)))

    def line(self, query_mass: Floats, mass: Floats) -> tuple[Floats, float]:
        return (query_mass + mass) / 2, 1


@metric("jensen-shannon")
class JensenShannon(Overlap):
    """The square root of the Jensen–Shannon divergence, in nats.

    That is √(½ Σ q ln(q/m) + ½ Σ t ln(t/m)), for m = (q + t)/2. It is SciPy's definition, except that the vectors are
    not first scaled to sum 1.

    Lin, "Divergence measures based on the Shannon entropy", 1991.
    """

    root = True

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        # With δ = (q − t) / (q + t), a bin adds (q + t) (ln(1 − δ²) + 2δ atanh δ) / 4, which tends to (q + t) ln 2 / 2.
        both = queries + vectors
        delta = (np.abs(queries - vectors) * inverse(both)).clip(max=1 - 2.0**-50)
        logs = np.where(delta < 0.5, np.log1p(-delta * delta), np.log((1 - delta) * (1 + delta)))
        return np.sqrt(total((both * (logs + 2 * delta * np.arctanh(delta))).T) / 4)

    def overlap(self, query: Floats, block: Floats) -> Floats:
        both, tiny = block + query, np.finfo(block.dtype).tiny  # With this added, 0 ln 0 is 0.
        return -block * np.log(block / both + tiny) - query * np.log(query / both + tiny)

    def line(self, query_mass: Floats, mass: Floats) -> tuple[Floats, float]:
        return (query_mass + mass) * (math.log(2) / 2), 0.5
