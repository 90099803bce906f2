"""Metrics that follow from the inner product S = q·t and the two lengths."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics.base import Bound, Tabular, metric, slack
from cbir.metrics.inner_bounds import ByAngle, ByLength, ByPrefix
from cbir.metrics.rows import Rows, inverse_length


class Inner(Tabular):
    root: ClassVar[bool] = False
    """The distance is the square root of `apart`."""

    @abstractmethod
    def apart(self, products: Floats, query_energy: Floats, energy: Floats) -> Floats:
        """The distance, from q·t, q·q and t·t. `products` may be overwritten."""

    @abstractmethod
    def lift(self, rows: Rows, *, queries: bool) -> Floats:
        """Float32 columns such that a lifted query times a lifted row is at most their `apart`."""

    def unrooted(self, distance: float) -> float:
        """A distance on the scale of `apart`."""
        return distance**2 if self.root else distance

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
        if rows.signed:
            return ByPrefix(query, rows, self.unrooted)
        return ByLength(query, rows, self.root)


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
        energy = rows.rough_sums(2)
        if (
            rows.signed and not energy.ndim and energy > 1e-20
        ):  # At equal lengths, |q − t|² is 2 t·t (1 − cos).
            scaled = query * math.sqrt(float(energy) / float(query @ query))
            return ByPrefix(scaled, rows, lambda distance: 2 * float(energy) * distance)
        return ByAngle(query, rows)
