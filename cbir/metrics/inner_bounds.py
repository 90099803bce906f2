"""Lower bounds for the metrics of inner products."""

import math
from collections.abc import Callable

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, slack
from cbir.metrics.rows import Rows
from cbir.metrics.termwise import Schedule, pieces

_SHARES = (0.06, 0.015, 0.002)  # Of q·q, still unread where each stage ends.


class _Product(Bound):
    """The running number is −S over the dimensions read. Those make a vector r, near q, and S is r·t."""

    def __init__(self, query: Vector, rows: Rows) -> None:
        self._query, self._rows = -query.astype(np.float32), rows
        self._energies = rows.rough_sums(2)
        self._schedule = Schedule(query * query, _SHARES)
        if 3 * len(self._schedule.dimensions(range(1))) > len(query):  # One product of everything is cheaper.
            self._schedule = Schedule(query * query, ())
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


class ByLength(_Product):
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


class ByAngle(_Product):
    """angle(r, t) ≤ angle(q, t) + angle(q, r). The score is −|r| cos angle(r, t)."""

    def scores(self, stage: int, where: slice | Ints, totals: Floats) -> Floats:
        return totals * self._rows.inverse_lengths[where] if self._energies.ndim else totals

    def cutoff(self, stage: int, distance: float) -> float:
        whole, unread = self._schedule.weight, self._schedule.unread[stage]
        angle = math.acos(max(-1, 1 - distance)) + math.asin(math.sqrt(unread / whole))
        length = math.sqrt((whole - unread) * (1 if self._energies.ndim else float(self._energies)))
        return length * (self._slack - math.cos(min(angle, math.pi)))


class ByPrefix(Bound):
    """The squared distance over the first dimensions, which is no more than the whole. The score leaves out q·q.

    This suits embeddings, whose weight is spread over all dimensions but falls from the first to the last.
    `squared` turns a distance into a squared Euclidean one.
    """

    def __init__(self, query: Vector, rows: Rows, squared: Callable[[float], float]) -> None:
        self._query, self._rows, self._squared = -2 * query.astype(np.float32), rows, squared
        self._cuts = sorted({0, *(len(query) // part for part in (8, 4, 2)), len(query)})
        self._read = np.cumsum(query * query)
        self._slack = slack(len(query))
        self.stages = len(self._cuts) - 1

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        start, stop = self._cuts[stages.start], self._cuts[stages.stop]
        values = self._rows.values[start:stop]
        if isinstance(where, slice):
            totals += self._query[start:stop] @ values[:, where]
            totals += self._rows.partial_energy(start, stop)[where]
        else:
            block = values.take(where, axis=1)
            totals += self._query[start:stop] @ block + np.einsum("dn,dn->n", block, block)

    def cutoff(self, stage: int, distance: float) -> float:
        squared, read = self._squared(distance), float(self._read[self._cuts[stage + 1] - 1])
        # A row that is near has t·t under 2(q·q + squared), which limits its rounding.
        return squared - read + 4 * self._slack * (float(self._read[-1]) + squared)
