"""Quadratic forms zᵀAz. With A = MᵀM, each is the squared Euclidean distance after the map M."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, Tabular, metric, slack
from cbir.metrics.colors import ColorMetric, Threshold, check_size, color_set
from cbir.metrics.form import Form
from cbir.metrics.inner import Euclidean, Inner, SquaredEuclidean
from cbir.metrics.rows import Rows
from cbir.spelling import between

_LEADING = 16


class Mapped(Tabular):
    after: type[Inner] = SquaredEuclidean

    @property
    @abstractmethod
    def map(self) -> Floats:
        """M, with the lines that tell vectors apart most first."""

    def prepared(self, values: Floats) -> Floats:
        """What the map applies to."""
        return values

    def table(self, queries: Floats, rows: Rows) -> Floats:
        mapped = self.map @ self.prepared(rows.values).astype(np.float64)
        energy = np.einsum("dn,dn->n", mapped, mapped)
        return self.after(self.form).between(self.prepared(queries) @ self.map.T, mapped, energy)

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        return _LeadingAxes(self, query, rows)

    @cached_property
    def rough_map(self) -> Floats:
        return self.map.astype(np.float32)


class _LeadingAxes(Bound):
    """The distance along M's first few axes, and then along all. QBIC's prefilter is the same with three."""

    stages = 2

    def __init__(self, metric: Mapped, query: Vector, rows: Rows) -> None:
        self._metric, self._rows = metric, rows
        self._query = metric.prepared(query.astype(np.float32))[:, None]

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        axes = self._metric.rough_map[: _LEADING if stages[-1] == 0 else None]
        rounding = slack(len(self._query)) * np.linalg.norm(axes)  # Mz errs by at most ε·|M|·|z|.
        values = self._rows[where].values
        for block in threads.slices(len(totals), (1 << 17) // len(values)):
            gaps = self._metric.prepared(values[:, block]) - self._query
            totals[block] = _lengths(axes @ gaps) - rounding * _lengths(gaps)

    def cutoff(self, stage: int, distance: float) -> float:
        return distance if self._metric.after.root else math.sqrt(distance)


def _lengths(columns: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("dn,dn->n", columns, columns)))


def _factor(eigenvalues: Floats, axes: Floats) -> Floats:
    order = np.argsort(-eigenvalues)
    return np.ascontiguousarray((axes[:, order] * np.sqrt(eigenvalues[order].clip(0))).T)


@metric("quadratic")
class Quadratic(ColorMetric, Mapped):
    """zᵀAz for z = q − t, where A holds the likeness of the bins' colours: Smith's D4."""

    @cached_property
    def map(self) -> Floats:
        likeness = 1 - self.ground / (self.form.color_span or self.ground.max() or 1)
        # A constant added to A changes nothing between histograms of equal mass, and rules out negative values.
        while (spectrum := np.linalg.eigh(likeness)).eigenvalues[0] < -1e-9 * len(likeness):
            likeness += 0.25
        return _factor(*spectrum)


@metric("set-quadratic")
class SetQuadratic(Quadratic):
    """The quadratic distance between colour sets, the bins at or above a threshold: Smith's D5."""

    def __init__(self, form: Form, threshold: Threshold = 0.01) -> None:
        super().__init__(form)
        self._threshold = threshold

    def prepared(self, values: Floats) -> Floats:
        return color_set(values, self._threshold).astype(values.dtype)


@metric("mahalanobis")
class Mahalanobis(Mapped):
    """√(zᵀC⁻¹z), with the collection's covariance C shrunk towards its mean variance: Smith's D6."""

    after = Euclidean

    def __init__(self, form: Form, shrink: Annotated[float, between(0.001, 1)] = 0.1) -> None:
        super().__init__(form)
        self._shrink = shrink

    def fit(self, collection: Sequence[Rows]) -> None:
        dimensions, count = len(collection[0].values), max(1, sum(map(len, collection)))
        check_size(self.name, dimensions)
        blocks = [
            (rows, block)
            for rows in collection
            for block in threads.slices(len(rows), (1 << 21) // dimensions)
        ]
        mean = np.sum([rows.values.sum(axis=1, dtype=np.float64) for rows in collection], axis=0) / count

        def scatter(item: tuple[Rows, slice]) -> Floats:
            centred = item[0].values[:, item[1]] - mean[:, None]
            return np.asarray(centred @ centred.T)

        covariance = sum(threads.spread(scatter, blocks), np.zeros((dimensions, dimensions))) / max(
            1, count - 1
        )
        variances, axes = np.linalg.eigh(covariance)
        shrunk = (1 - self._shrink) * variances + self._shrink * (variances.mean() or 1)
        self._map = _factor(1 / shrunk, axes)[::-1].copy()  # The data spread most along the widest axes.

    @property
    def map(self) -> Floats:
        return self._map
