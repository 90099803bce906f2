"""The inner product q·t, the Euclidean and cosine distances that follow from it, and their lower bounds."""

import math
from collections.abc import Callable

import numpy as np

from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.metrics.base import CANCELLED, Bound, Expanded, TableBound, TableMetric, metric, slack
from cbir.metrics.matrix import Matrix, Schedule, inverse, pieces
from cbir.metrics.quantization import CosineBound

_SHARES = (0.06, 0.015, 0.002)  # Of q·q, still unread where each stage ends.


def energies(vectors: Floats) -> Floats:
    """The (n,) sums of squares of (n, D) vectors."""
    return np.asarray(np.vecdot(vectors, vectors))


def expand_squares(queries: Floats, vectors: Floats, energy: Floats) -> tuple[Floats, Floats]:
    """q·q + t·t − 2 q·t for (Q, D) queries and (N, D) vectors of the given energy; and each q·q."""
    table, query_energy = (-2 * queries) @ vectors.T, energies(queries)
    table += query_energy[:, None]
    table += energy
    return table, query_energy


@metric("dot")
class Dot(TableMetric):
    """−q·t, for embeddings that are trained for the largest inner product.

    It is negated so that smaller is closer. A longer vector may be closer to q than q itself is, and an image is not at
    0 from itself.
    """

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        return np.asarray(0 - queries @ matrix.wide)  # Unlike a minus sign, this gives no −0.

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        return np.asarray(0 - np.vecdot(queries, vectors))

    def rows_at_once(self, dimensions: int) -> int:
        return (1 << 19) // dimensions  # They are all copied to float64.


@metric("sqeuclidean")
class SquaredEuclidean(Expanded):
    """The squared Euclidean distance, Σ (q − t)².

    It ranks as `l2` does.
    """

    _ROUNDING = 0.0
    """A squared distance below this is left over from the rounding in `_points`, and counts as 0."""

    def _points(self, vectors: Floats) -> Floats:
        """The (n, D) points whose squared Euclidean distances the formula gives."""
        return vectors

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        squares = energies(self._points(queries) - self._points(vectors))
        squares[squares < self._ROUNDING] = 0
        return np.sqrt(squares) if self.root else squares

    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        return expand_squares(queries, matrix.wide.T, matrix.sums[1])

    def repair(self, table: Floats, cancelled: Mask, queries: Floats, matrix: Matrix) -> None:
        """Near-equal frames, or vectors with a large offset, cancel in whole clusters.

        With the origin moved to one of its members, a cluster can be measured by a matrix product again.
        """
        worthwhile = 8 * sum(table.shape)
        repaired = np.count_nonzero(cancelled)
        while repaired > worthwhile and cancelled.any():
            center = cancelled.sum(axis=1).argmax()
            rows = np.flatnonzero(cancelled[center])
            owners = np.flatnonzero(cancelled[:, rows].any(axis=1))
            origin = self._points(queries[center][None])
            moved = self._points(matrix.wide.T[rows]) - origin
            squares, sizes = expand_squares(self._points(queries[owners]) - origin, moved, energies(moved))
            still = squares < CANCELLED * sizes[:, None]
            squares[squares < self._ROUNDING] = 0
            cluster = np.ix_(owners, rows)
            sound = cancelled[cluster] & ~still
            table[cluster] = np.where(sound, squares, table[cluster])
            cancelled[cluster] ^= sound
            repaired = np.count_nonzero(sound)
        super().repair(table, cancelled, queries, matrix)

    def rows_at_once(self, dimensions: int) -> int:
        return (1 << 19) // dimensions  # They are all copied to float64.

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        return _ByLength(query, matrix, self.squared)

    def table_bound(self, queries: Floats, matrix: Matrix) -> TableBound | None:
        return _LengthTable(np.asarray(queries, np.float64), matrix, self.squared)


@metric("l2")
class Euclidean(SquaredEuclidean):
    """The Euclidean distance, √Σ (q − t)².

    This is D2 in Smith, "Color for image retrieval", 2002.
    """

    root = True


@metric("cosine")
class Cosine(SquaredEuclidean):
    """1 − the cosine of the angle between q and t.

    That is half the squared Euclidean distance between the two at unit length. A vector of zeros is at 0 from another,
    and at 1 from everything else.
    """

    _ROUNDING = 1e-28

    def _points(self, vectors: Floats) -> Floats:
        return vectors * inverse(np.sqrt(2 * energies(vectors)))[:, None]

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        return self._from_energies(queries, vectors, energies(queries), energies(vectors))

    def gathered(self, queries: Floats, owners: Ints, matrix: Matrix, rows: Ints) -> Floats:
        first, stop = owners.min(), owners.max() + 1
        if stop - first > len(owners):
            return super().gathered(queries, owners, matrix, rows)
        # Each query has several pairs, and the rows' energies are stored.
        queries, owners = np.ascontiguousarray(queries[first:stop], np.float64), owners - first
        ours, theirs = energies(queries)[owners], matrix.sums[1][rows]
        return self._from_energies(queries.take(owners, axis=0), matrix.vectors(rows), ours, theirs)

    def _from_energies(self, queries: Floats, vectors: Floats, ours: Floats, theirs: Floats) -> Floats:
        distances = 1 - np.vecdot(queries, vectors) * inverse(np.sqrt(ours * theirs))
        if (close := (distances < CANCELLED) | (ours == 0)).any():
            distances[close] = super().paired(queries[close], vectors[close])
            distances[ours == 0] = theirs[ours == 0] > 0
        return np.asarray(distances)

    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        lengths = np.sqrt(energies(queries))
        table = (queries * -inverse(lengths)[:, None]) @ matrix.wide
        table *= inverse(np.sqrt(matrix.sums[1]))
        table += 1
        if not lengths.all():
            table[lengths == 0] = matrix.sums[1] > 0
        return table, np.sign(lengths)

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        return _ByAngle(query / math.sqrt(float(query @ query)), matrix)

    def table_bound(self, queries: Floats, matrix: Matrix) -> TableBound | None:
        return _AngleTable(np.asarray(queries, np.float64), matrix)


class _InnerProduct(Bound):
    """The running total is at most −r·t, where r is the query with zeros in the dimensions that are still unread.

    The query's heaviest dimensions are read first. An embedding has no few heavy ones, so there the first stage reads
    every dimension from the quantised copy, and the second reads them in float32.
    """

    worth_threads = 1 << 18

    def __init__(self, query: Vector, matrix: Matrix) -> None:
        self._query, self._matrix = -query.astype(np.float32), matrix
        self._energies = matrix.rough_sums(2)
        self._cosines = matrix.quantized and CosineBound(query, matrix.quantized)
        self._schedule = Schedule(query * query, () if self._cosines else _SHARES)
        if self._cosines:
            self.worth_threads = (1 << 23) // len(query)
            self.worth_streaming = 4  # Each row of the copy lies in one piece.
        # One product of everything is cheaper.
        elif 3 * len(self._schedule.dimensions(range(1))) > len(query):
            self._schedule = Schedule(query * query, ())
        self._whole, self._unread = self._schedule.weight, [0.0] * bool(self._cosines) + self._schedule.unread
        self._slack = slack(len(query))
        self.stages = len(self._unread)

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        if self._cosines:
            if stages.stop == 1:
                self._cosines.fill(rows, totals)
                totals -= self._cosines.margin
                totals *= np.sqrt(self._energy_of(rows)) * math.sqrt(self._whole)
                return
            totals[:], stages = 0, range(1)
        dimensions = self._schedule.dimensions(stages)
        is_last = stages.stop == len(self._schedule)
        if is_last and isinstance(rows, slice) and 2 * len(dimensions) > len(self._query):
            # This is cheaper than picking dimensions.
            np.matmul(self._query, self._matrix.values[:, rows], out=totals)
            return
        for some, block in pieces(self._matrix.values, dimensions, rows):
            totals += self._query[some] @ block if len(some) > 1 else self._query[some[0]] * block[0]

    def _energy_of(self, rows: slice | Ints) -> Floats:
        return self._energies[rows] if self._energies.ndim else self._energies


class _ByLength(_InnerProduct):
    """By the triangle inequality, |r − t| ≤ |q − t| + |q − r|. The score is ½(|r − t|² − |r|²)."""

    def __init__(self, query: Vector, matrix: Matrix, squared: Callable[[float], float]) -> None:
        super().__init__(query, matrix)
        self._squared = squared

    def scores(self, stage: int, rows: slice | Ints, totals: Floats) -> Floats:
        scores = self._energy_of(rows) * (0.5 - self._slack)
        scores += totals
        return scores

    def cutoff(self, stage: int, distance: float) -> float:
        whole, unread = self._whole, self._unread[stage]
        reach = math.sqrt(self._squared(distance)) + math.sqrt(unread)
        return (reach * reach - (whole - unread)) / 2 + self._slack * whole


class _ByAngle(_InnerProduct):
    """Angles obey the triangle inequality too: angle(r, t) ≤ angle(q, t) + angle(q, r).

    The score is −|r| cos angle(r, t).
    """

    def scores(self, stage: int, rows: slice | Ints, totals: Floats) -> Floats:
        return totals * self._matrix.inverse_lengths[rows] if self._energies.ndim else totals

    def cutoff(self, stage: int, distance: float) -> float:
        whole, unread = self._whole, self._unread[stage]
        angle = math.acos(max(-1, 1 - distance)) + math.asin(math.sqrt(unread / whole))
        length = math.sqrt((whole - unread) * (1 if self._energies.ndim else float(self._energies)))
        return length * (self._slack - math.cos(min(angle, math.pi)))


class _LengthTable(TableBound):
    """The score is q·q + t·t − 2 q·t, less its rounding, from one float32 matrix product."""

    def __init__(self, queries: Floats, matrix: Matrix, squared: Callable[[Floats], Floats]) -> None:
        self._matrix, self._squared, self._slack = matrix, squared, slack(queries.shape[1])
        self._energies = energies(queries)
        extra = [(1 - self._slack) * self._energies, np.ones(len(queries))]
        self._queries = np.hstack([-2 * queries, np.transpose(extra)], dtype=np.float32)

    def scores(self, rows: slice | Ints) -> Floats:
        block = self._matrix[rows]
        extra = [np.ones(len(block)), (1 - self._slack) * block.sums[1]]
        return self._queries @ np.vstack([block.values, *extra], dtype=np.float32)

    def _highest(self, distances: Floats) -> Floats:
        return self._squared(distances) + 1e-37  # Products may underflow.

    def floors(self, distances: Floats) -> Floats:
        # A score is at most 2 slack (q·q + t·t) too low, and t·t is at most 2 (q·q + the squared distance).
        squares = self._squared(distances.astype(np.float64))
        return (squares - self._slack * (6 * self._energies + 5 * squares) - 1e-37).astype(np.float32)


class _AngleTable(TableBound):
    """The score is −cos angle(q, t), from one float32 matrix product."""

    def __init__(self, queries: Floats, matrix: Matrix) -> None:
        lengths = np.sqrt(energies(queries))
        self._matrix, self._equal_lengths = matrix, not matrix.rough_sums(2).ndim
        scales = -inverse(lengths) * (inverse(np.sqrt(matrix.sums[1, :1])) if self._equal_lengths else 1)
        self._queries = (queries * scales[:, None]).astype(np.float32)
        self._margins = np.where(lengths > 0, slack(queries.shape[1]) / 2, np.inf)

    def scores(self, rows: slice | Ints) -> Floats:
        values = self._matrix.values[:, rows]
        return self._queries @ (
            values if self._equal_lengths else values * self._matrix.inverse_lengths[rows]
        )

    def _highest(self, distances: Floats) -> Floats:
        return np.asarray(distances + (self._margins - 1))

    def floors(self, distances: Floats) -> Floats:
        return np.asarray(distances - (self._margins + 1), np.float32)
