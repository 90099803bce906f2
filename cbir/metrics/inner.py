"""Metrics that follow from the inner product S = q·t and the two lengths."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, Metric, metric, slack
from cbir.metrics.rows import Rows
from cbir.metrics.termwise import Schedule, pieces


class Inner(Metric):
    root: ClassVar[bool] = False
    """The distance is the square root of `apart`."""

    @abstractmethod
    def apart(self, products: Floats, query_energy: float | Floats, energy: Floats) -> Floats:
        """The distance, from q·t, q·q and t·t. `products` may be overwritten."""

    @abstractmethod
    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        """Float32 columns such that a lifted query times a lifted row is at most their `apart`."""

    def distances(self, query: Vector, rows: Rows) -> Floats:
        distances: Floats = self.table(query[None], rows)[0]
        return distances

    def table(self, queries: Floats, rows: Rows) -> Floats:
        return self.between(queries, rows.wide, rows.sums[1])

    def between(self, queries: Floats, columns: Floats, energy: Floats) -> Floats:
        """The distances from (Q, D) queries to (D, N) columns of the given energy, all in float64."""
        query_energy = np.einsum("qd,qd->q", queries, queries)[:, None]
        apart = self.apart(queries @ columns, query_energy, energy)
        # What is left of an equal vector is rounding.
        apart[apart < 1e-13 * self.apart(np.zeros_like(query_energy), query_energy, query_energy)] = 0
        if not query_energy.all():
            apart[(query_energy == 0) & (energy == 0)] = 0
        return np.sqrt(apart, out=apart) if self.root else apart

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        return _UnreadLength(self, query, rows) if query.any() else None


class _UnreadLength(Bound):
    """Cauchy–Schwarz, twice. The part of t that was read is at least S/|read q| long, which limits the length
    of the unread part; and that adds at most |unread q| times its length."""

    carried = 1

    def __init__(self, metric: Inner, query: Vector, rows: Rows) -> None:
        self._metric, self._query, self._values = metric, query.astype(np.float32), rows.values
        self._energies = rows.rough_sums(2)
        self._schedule = Schedule(
            query * query, (0.3, 0.2, 0.1, 0.03) if rows.signed else (0.08, 0.02, 0.004)
        )
        self._slack = slack(len(query))
        self.stages = len(self._schedule)

    def tighten(self, stages: range, where: slice | Ints, state: Floats) -> Floats:
        products, dimensions = state[0], self._schedule.dimensions(stages)
        whole, unread = self._schedule.weight, self._schedule.unread[stages[-1]]
        if not unread and isinstance(where, slice) and 2 * len(dimensions) > len(self._query):
            np.matmul(
                self._query, self._values[:, where], out=products
            )  # Cheaper than picking out dimensions.
        else:
            for some, block in pieces(self._values, dimensions, where):
                products += self._query[some] @ block
        energy = self._energies[where] if self._energies.ndim else self._energies
        most = products + self._slack * (whole + energy)
        if unread:
            rest = products * products
            rest *= -unread / (whole - unread)
            rest += energy * (unread * (1 + 4 * self._slack))
            most += np.sqrt(np.abs(rest, out=rest), out=rest)
        return self._metric.apart(most, whole, energy)

    def level(self, distance: float) -> float:
        return distance**2 if self._metric.root else distance


@metric("sqeuclidean")
class SquaredEuclidean(Inner):
    """Σ (q − t)²."""

    def apart(self, products: Floats, query_energy: float | Floats, energy: Floats) -> Floats:
        products *= -2
        products += query_energy
        products += energy
        return products

    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        energy, ones = rows.sums[1] * (1 - 2 * slack(len(rows.values))), np.ones(len(rows))
        return np.vstack(
            [-2 * rows.values, energy, ones] if queries else [rows.values, ones, energy], dtype=np.float32
        )


@metric("l2")
class Euclidean(SquaredEuclidean):
    """√Σ (q − t)²: Smith's D2."""

    root = True


@metric("cosine")
class Cosine(Inner):
    """1 − the cosine of the angle between q and t."""

    def apart(self, products: Floats, query_energy: float | Floats, energy: Floats) -> Floats:
        products *= -_inverse_length(query_energy)
        products *= _inverse_length(energy)
        products += 1
        return products

    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        lifted = np.empty((len(rows.values) + 1, len(rows)), np.float32)
        scale = _inverse_length(rows.sums[1]).astype(np.float32)
        np.multiply(rows.values, -scale if queries else scale, out=lifted[:-1])
        lifted[-1] = rows.sums[1] > 0 if queries else 1 - slack(len(rows.values))
        return lifted


def _inverse_length(energy: float | Floats) -> Floats:
    return np.asarray((energy + (energy == 0)) ** -0.5, getattr(energy, "dtype", np.float32))
