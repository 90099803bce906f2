"""Metrics that follow from the inner product S = q·t and the two lengths."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, Tabular, metric, slack
from cbir.metrics.rows import Rows, inverse_length
from cbir.metrics.termwise import Schedule, pieces


class Inner(Tabular):
    root: ClassVar[bool] = False
    """The distance is the square root of `apart`."""

    @abstractmethod
    def apart(self, products: Floats, query_energy: Floats, energy: Floats) -> Floats:
        """The distance, from q·t, q·q and t·t. `products` may be overwritten."""

    @abstractmethod
    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        """Float32 columns such that a lifted query times a lifted row is at most their `apart`."""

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


class _Product(Bound):
    """The running number is −S over the dimensions read. Those make a vector r, near q, and S is r·t."""

    def __init__(self, query: Vector, rows: Rows) -> None:
        self._query, self._rows = -query.astype(np.float32), rows
        self._energies = rows.rough_sums(2)
        self._schedule = Schedule(query * query, SIGNED if rows.signed else UNSIGNED)
        self._slack = slack(len(query))
        self.stages = len(self._schedule)

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        dimensions = self._schedule.dimensions(stages)
        if stages.stop == self.stages and isinstance(where, slice) and 2 * len(dimensions) > len(self._query):
            np.matmul(
                self._query, self._rows.values[:, where], out=totals
            )  # Cheaper than picking out dimensions.
            return
        for some, block in pieces(self._rows.values, dimensions, where):
            totals += self._query[some] @ block if len(some) > 1 else self._query[some[0]] * block[0]


class _ByLength(_Product):
    """|r − t| ≤ |q − t| + |q − r|. The score is ½(|r − t|² − |r|²)."""

    def __init__(self, query: Vector, rows: Rows, root: bool) -> None:
        super().__init__(query, rows)
        self._root = root

    def scores(self, stage: int, where: slice | Ints, totals: Floats) -> Floats:
        scores = (self._energies[where] if self._energies.ndim else self._energies) * (0.5 - self._slack)
        scores += totals
        return scores

    def cutoff(self, stage: int, distance: float) -> float:
        whole, unread = self._schedule.weight, self._schedule.unread[stage]
        reach = (distance if self._root else math.sqrt(distance)) + math.sqrt(unread)
        return (reach * reach - (whole - unread)) / 2 + self._slack * whole


class _ByAngle(_Product):
    """angle(r, t) ≤ angle(q, t) + angle(q, r). The score is −|r| cos angle(r, t)."""

    def scores(self, stage: int, where: slice | Ints, totals: Floats) -> Floats:
        return totals * self._rows.inverse_lengths[where] if self._energies.ndim else totals

    def cutoff(self, stage: int, distance: float) -> float:
        whole, unread = self._schedule.weight, self._schedule.unread[stage]
        angle = math.acos(max(-1, 1 - distance)) + math.asin(math.sqrt(unread / whole))
        length = math.sqrt((whole - unread) * (1 if self._energies.ndim else float(self._energies)))
        return length * (self._slack - math.cos(min(angle, math.pi)))


SIGNED = (0.3, 0.2, 0.1, 0.03)
UNSIGNED = (0.05, 0.015, 0.004)


@metric("sqeuclidean")
class SquaredEuclidean(Inner):
    """Σ (q − t)²."""

    def apart(self, products: Floats, query_energy: Floats, energy: Floats) -> Floats:
        products *= -2
        products += query_energy
        products += energy
        return products

    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        energy, ones = rows.sums[1] * (1 - 2 * slack(len(rows.values))), np.ones(len(rows))
        return np.vstack(
            [-2 * rows.values, energy, ones] if queries else [rows.values, ones, energy], dtype=np.float32
        )

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        return _ByLength(query, rows, self.root) if query.any() else None


@metric("l2")
class Euclidean(SquaredEuclidean):
    """√Σ (q − t)²: Smith's D2."""

    root = True


@metric("cosine")
class Cosine(Inner):
    """1 − the cosine of the angle between q and t."""

    def apart(self, products: Floats, query_energy: Floats, energy: Floats) -> Floats:
        products *= -inverse_length(query_energy)
        products *= inverse_length(energy)
        products += 1
        return products

    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        lifted = np.empty((len(rows.values) + 1, len(rows)), np.float32)
        scale = rows.inverse_lengths
        np.multiply(rows.values, -scale if queries else scale, out=lifted[:-1])
        lifted[-1] = rows.sums[1] > 0 if queries else 1 - slack(len(rows.values))
        return lifted

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        return _ByAngle(query, rows) if query.any() else None
