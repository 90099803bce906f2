"""Quadratic forms zᵀAz, where z = q − t. With A = MᵀM, each is the squared Euclidean distance after the map M."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, Expanded, Form, metric, slack
from cbir.metrics.colors import ColorMetric, Threshold, check_size, color_set
from cbir.metrics.covariance import mean_and_covariance
from cbir.metrics.inner import energies, expand_squares
from cbir.metrics.matrix import Matrix
from cbir.spec import between

_LEADING = 16


class Mapped(Expanded):
    """|M(q − t)|², or its root."""

    @property
    @abstractmethod
    def map(self) -> Floats:
        """The (K, D) map M, with the axes that tell vectors apart best first."""

    def prepared(self, values: Floats) -> Floats:
        """What the map applies to: the values themselves, unless a subclass changes each."""
        return values

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        squares = energies((self.prepared(queries) - self.prepared(vectors)) @ self.map.T)
        return np.sqrt(squares) if self.root else squares

    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        # An offset that all vectors share would be rounded along with them.
        origin = self.prepared(queries[0])
        mapped = (self.prepared(matrix.values.T) - origin) @ self.map.T
        return expand_squares((self.prepared(queries) - origin) @ self.map.T, mapped, energies(mapped))

    def rows_at_once(self, dimensions: int) -> int:
        return (1 << 19) // dimensions  # They are all copied to float64.

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        return _LeadingAxes(self, query, matrix)

    @cached_property
    def rough_map(self) -> Floats:
        return self.map.astype(np.float32)


class _LeadingAxes(Bound):
    """The distance along M's first few axes, and then along all. QBIC's prefilter is the same with three."""

    stages = 2

    def __init__(self, metric: Mapped, query: Vector, matrix: Matrix) -> None:
        self._metric, self._matrix = metric, matrix
        self._query = metric.prepared(query.astype(np.float32))[:, None]

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        axes = self._metric.rough_map[: _LEADING if stages[-1] == 0 else None]
        # Mz errs by at most ε·|M|·|z|.
        rounding = slack(len(self._query)) * float(np.linalg.norm(self._metric.map[: len(axes)]))
        values = self._matrix[rows].values
        for block in threads.slices(len(totals), (1 << 17) // len(values)):
            gaps = self._metric.prepared(values[:, block]) - self._query
            totals[block] = _lengths(axes @ gaps) - rounding * _lengths(gaps)

    def cutoff(self, stage: int, distance: float) -> float:
        return (distance if self._metric.root else math.sqrt(distance)) * (
            1 + slack(len(self._query))
        ) + 1e-18


def _lengths(columns: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("dn,dn->n", columns, columns)))


def _factor(eigenvalues: Floats, axes: Floats) -> Floats:
    """The M of A = MᵀM, from A's eigenvalues and eigenvectors, with the largest first."""
    order = np.argsort(-eigenvalues)
    return np.ascontiguousarray((axes[:, order] * np.sqrt(eigenvalues[order].clip(0))).T)


@metric("quadratic")
class Quadratic(ColorMetric, Mapped):
    """A distance between colour histograms in which similar colours match in part.

    It is zᵀAz for z = q − t, where A holds the likeness of every two bins' colours. For HSV bins at a distance d
    between their points (s cos h, s sin h, v), that is 1 − d/√5. In other spaces it is 1 − d/(the largest d). If A is
    not positive semi-definite, a constant is added to it, which changes nothing between histograms of equal sum. It
    takes at most 4,096 dimensions.

    This is D4 in Smith, "Color for image retrieval", 2002, after Hafner et al., "Efficient color histogram indexing for
    quadratic form distance functions", 1995.
    """

    @cached_property
    def map(self) -> Floats:
        likeness = 1 - self.ground / (self.form.color_span or self.ground.max() or 1)
        # A constant added to A changes nothing between histograms of equal mass, and rules out negative values.
        while (spectrum := np.linalg.eigh(likeness)).eigenvalues[0] < -1e-9 * len(likeness):
            likeness += 0.25
        return _factor(*spectrum)


@metric("set-quadratic")
class SetQuadratic(Quadratic):
    """The `quadratic` distance between the sets of colours that two pictures have.

    A bin counts as 1 if its stored value is at or above `threshold`, and otherwise as 0. Raise the threshold for
    `norm=none`. It takes at most 4,096 dimensions.

    This is D5 in Smith, "Color for image retrieval", 2002.
    """

    def __init__(self, form: Form, threshold: Threshold = 0.01) -> None:
        super().__init__(form)
        self._threshold = threshold

    def prepared(self, values: Floats) -> Floats:
        return color_set(values, self._threshold).astype(values.dtype)


@metric("mahalanobis")
class Mahalanobis(Mapped):
    """The Euclidean distance, corrected for how the numbers vary together in the collection.

    It is √(zᵀC⁻¹z) for z = q − t, and learns the covariance C from the collection. Histograms have a singular
    covariance, so (1 − `shrink`)·C + `shrink`·(the mean variance)·I takes its place. It takes at most 4,096 dimensions.

    This is D6 in Smith, "Color for image retrieval", 2002, after Mahalanobis, "On the generalised distance in
    statistics", 1936.
    """

    root = True

    def __init__(self, form: Form, shrink: Annotated[float, between(0.001, 1)] = 0.1) -> None:
        super().__init__(form)
        self._shrink = shrink

    def fit(self, collection: Sequence[Matrix]) -> None:
        check_size(self.name, len(collection[0].values))
        variances, axes = np.linalg.eigh(mean_and_covariance(collection)[1])
        shrunk = (1 - self._shrink) * variances + self._shrink * (variances.mean() or 1)
        self._map = _factor(1 / shrunk, axes)[::-1].copy()  # The data spread most along the widest axes.

    @property
    def map(self) -> Floats:
        return self._map
