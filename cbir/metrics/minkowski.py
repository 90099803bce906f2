"""Metrics that add up a gap in each dimension, so that any partial sum is a lower bound."""

from abc import abstractmethod
from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, Metric, metric, slack
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows
from cbir.metrics.termwise import Schedule, pieces, total
from cbir.spelling import between


class Separable(Metric):
    """(Σ gap(q, t))^(1/power)."""

    power = 1.0

    @abstractmethod
    def gaps(self, query: Floats, block: Floats) -> Floats:
        """The gap in each dimension."""

    def add(self, so_far: Floats, gaps: Floats) -> None:
        so_far += total(gaps)

    def accumulate(
        self, query: Vector, values: Floats, dimensions: Ints, where: slice | Ints, so_far: Floats
    ) -> Floats:
        for some, block in pieces(values, dimensions, where):
            self.add(so_far, self.gaps(query[some, None], block.astype(query.dtype, copy=False)))
        return so_far

    def distances(self, query: Vector, rows: Rows) -> Floats:
        sums = self.accumulate(query, rows.values, np.arange(len(query)), slice(None), np.zeros(len(rows)))
        return sums if self.power == 1 else np.power(sums, 1 / self.power)

    def bound(self, query: Vector, rows: Rows) -> Bound:
        return _PartialSum(self, query, rows)


class _PartialSum(Bound):
    def __init__(self, metric: Separable, query: Vector, rows: Rows) -> None:
        self._metric, self._query, self._values = metric, query.astype(np.float32), rows.values
        self._schedule = Schedule(np.abs(query), (0.5, 0.25, 0.1), every=True)
        self.stages = len(self._schedule)

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        self._metric.accumulate(self._query, self._values, self._schedule.dimensions(stages), where, totals)

    def cutoff(self, stage: int, distance: float) -> float:
        # The constant covers powers that underflow.
        return float(distance**self._metric.power * (1 + slack(len(self._query) + 32)) + 1e-35)


def _differences(query: Floats, block: Floats) -> Floats:
    gaps = block - query
    return np.abs(gaps, out=gaps)


@metric("minkowski")
class Minkowski(Separable):
    """(Σ |q − t|^p)^(1/p)."""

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


@metric("linf")
class Chebyshev(Separable):
    """The largest |q − t|."""

    def gaps(self, query: Floats, block: Floats) -> Floats:
        return _differences(query, block)

    def add(self, so_far: Floats, gaps: Floats) -> None:
        np.maximum(so_far, gaps.max(axis=0), out=so_far)


@metric("canberra")
class Canberra(Separable):
    """Σ |q − t| / (|q| + |t|), where 0/0 counts 0."""

    def gaps(self, query: Floats, block: Floats) -> Floats:
        sizes = np.abs(block)
        sizes += np.maximum(np.abs(query), np.finfo(block.dtype).tiny)
        return np.divide(_differences(query, block), sizes, out=sizes)


@metric("relative-l1")
class RelativeL1(Separable):
    """Huang's Σ |q − t| / (1 + q + t)."""

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    def gaps(self, query: Floats, block: Floats) -> Floats:
        sizes = block + (1 + query)
        return np.divide(_differences(query, block), sizes, out=sizes)
