"""Metrics on a histogram's colours: colour sets, colour moments and the earth mover's distance."""

from functools import cached_property
from importlib.util import find_spec
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.errors import UsageError, missing_extra
from cbir.metrics.base import CANCELLED, Bound, Form, Metric, TableMetric, metric
from cbir.metrics.matrix import Matrix, inverse
from cbir.spec import between

Threshold = Annotated[float, between(1e-9, 1e9)]
_MOST_DIMENSIONS = 4096


def check_size(name: str, dimensions: int) -> None:
    """Refuse a D×D matrix that would take gigabytes and minutes."""
    if dimensions > _MOST_DIMENSIONS:
        raise UsageError(
            f"{name} takes at most {_MOST_DIMENSIONS:,} dimensions, not {dimensions:,}; use fewer bins"
        )


def color_set(values: Floats, threshold: float) -> Mask:
    """Which bins are at or above the threshold, at the precision that they are stored in."""
    return values >= np.float32(threshold)


class ColorMetric(Metric):
    """A metric for histograms whose bins each stand for one colour."""

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.colors is not None

    @cached_property
    def colors(self) -> Floats:
        """The (D, C) points of the bins."""
        assert self.form.colors
        return self.form.colors().astype(np.float64)

    @cached_property
    def ground(self) -> Floats:
        """The (D, D) distances between them."""
        check_size(self.name, len(self.colors))
        return np.asarray(np.sqrt(sum(np.subtract.outer(axis, axis) ** 2 for axis in self.colors.T)))


@metric("hamming")
class Hamming(Metric):
    """The number of colours that just one of two pictures has, over the product of their numbers of colours.

    A picture's colour set is the bins whose stored value is at or above `threshold`; raise that for `norm=none`. An
    empty set counts as having size 1. To count the bits in which two binary codes differ, use `l1`.

    This is D3 in Smith, "Color for image retrieval", 2002.
    """

    def __init__(self, form: Form, threshold: Threshold = 0.01) -> None:
        super().__init__(form)
        self._threshold = threshold

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        ours, theirs = (
            color_set(query, self._threshold),
            color_set(matrix.values, self._threshold).view(np.uint8),
        )
        counter = np.min_scalar_type(len(query))
        sizes, common = (
            bins.sum(axis=0, dtype=counter).astype(np.float64) for bins in (theirs, theirs[ours])
        )
        size = np.count_nonzero(ours)
        return np.asarray((size + sizes - 2 * common) / (max(size, 1) * np.maximum(sizes, 1)))


@metric("mean-color")
class MeanColor(ColorMetric, TableMetric):
    """The squared distance between the histograms' mean colours.

    A mean colour is the mean of the bins' colours, weighted by the histogram.

    This is D7 in Smith, "Color for image retrieval", 2002.
    """

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        self._known: WeakKeyDictionary[Matrix, Floats] = WeakKeyDictionary()

    def moments(self, matrix: Matrix) -> Floats:
        """The (M, N) moments that the metric compares."""
        return self.expected(self.colors.T, matrix)

    def bound(self, query: Vector, matrix: Matrix) -> Bound:
        if matrix not in self._known:
            blocks = threads.slices(len(matrix), self.rows_at_once(len(query)))
            self._known[matrix] = np.hstack(
                list(threads.parallel_map(lambda block: self.moments(matrix[block]), blocks))
            )
        return _KnownMoments(self.moments(Matrix(query[:, None])), self._known[matrix])

    def expected(self, functions: Floats, matrix: Matrix) -> Floats:
        """The (F, N) means, under each histogram, of (F, D) functions of the bins."""
        step = max(1, (1 << 18) // len(matrix.values))  # The float64 copy stays in the cache.
        sums = [
            functions @ matrix.values[:, at : at + step].astype(np.float64)
            for at in range(0, len(matrix), step)
        ]
        return np.asarray(np.hstack(sums) * inverse(matrix.sums[0]))

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        table, moments = np.empty((len(queries), len(matrix))), self.moments(matrix)
        for query, own, distances in zip(queries, self.moments(Matrix(queries.T)).T, table, strict=True):
            gaps = moments - own[:, None]
            np.einsum("mn,mn->n", gaps, gaps, out=distances)
            for close in self._few_at_a_time(distances < CANCELLED * self._reach**2):
                origin = self.colors[query.argmax()]
                gaps = self._precise(matrix.values.T[close], origin) - self._precise(query[None], origin)
                distances[close] = np.vecdot(gaps, gaps)
        return table

    def _few_at_a_time(self, chosen: Mask) -> list[Ints]:
        rows = np.flatnonzero(chosen)
        return [rows[some] for some in threads.slices(len(rows), (1 << 15) // len(self.colors))]

    def _precise(self, vectors: Floats, origin: Floats) -> Floats:
        """The (n, M) moments of (n, D) histograms, slowly. Means are taken from `origin`, which keeps their digits."""
        return np.asarray((_shares(vectors) * (self.colors - origin).T).sum(axis=2))

    @cached_property
    def _reach(self) -> float:
        return float(np.abs(self.colors).max())


def _shares(vectors: Floats) -> Floats:
    """(n, D) histograms at unit mass, as (n, 1, D)."""
    wide = np.ascontiguousarray(vectors, np.float64)  # So that every sum goes in the same order.
    return np.asarray(wide * inverse(wide.sum(axis=1, keepdims=True)))[:, None]


class _KnownMoments(Bound):
    """A histogram has few moments, so those of the whole collection are kept from one query to the next."""

    stages, worth_threads = 1, 1 << 18

    def __init__(self, query: Floats, moments: Floats) -> None:
        self._query, self._moments = query, moments

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        gaps = self._moments[:, rows] - self._query
        totals[:] = np.einsum("mn,mn->n", gaps, gaps)

    def cutoff(self, stage: int, distance: float) -> float:
        return distance + 1e-9


@metric("color-moments")
class ColorMoments(MeanColor):
    """The squared distance between each colour channel's standard deviation and skewness.

    These are moments of the bins' colours, weighted by the histogram. Skewness is the cube root of the third central
    moment. The means are left out; `mean-color` compares those.

    This is D8 in Smith, "Color for image retrieval", 2002, after Stricker and Orengo, "Similarity of color images",
    1995.
    """

    @cached_property
    def _powers(self) -> Floats:
        centred = (self.colors - self.colors.mean(axis=0)).T
        return np.vstack([centred, centred**2, centred**3])

    def moments(self, matrix: Matrix) -> Floats:
        mean, square, cube = self.expected(self._powers, matrix).reshape(3, -1, len(matrix))
        variance = square - mean * mean
        third = cube - mean * (3 * variance + mean * mean)
        moments = np.vstack([np.sqrt(variance.clip(0)), np.cbrt(third)])
        # These differences cancel where a moment is near 0, and the roots would magnify what is left.
        for rows in self._few_at_a_time(np.abs(third).min(axis=0) < 1e-8 * self._reach**3):
            moments[:, rows] = self._precise(matrix.values.T[rows], self.colors[0]).T
        return moments

    def _precise(self, vectors: Floats, origin: Floats) -> Floats:
        shares = _shares(vectors)
        deviations = self.colors.T - self.colors[vectors.argmax(axis=1)][..., None]
        deviations -= (shares * deviations).sum(axis=2, keepdims=True)
        squares = shares * deviations * deviations
        cubes = squares * deviations
        third = cubes.sum(axis=2)
        third[np.abs(third) < 1e-13 * np.abs(cubes).sum(axis=2)] = 0  # The histogram is symmetric.
        return np.hstack([np.sqrt(squares.sum(axis=2)), np.cbrt(third)])


@metric("emd")
class EarthMovers(ColorMetric):
    """The earth mover's distance: the least cost of moving one histogram onto the other.

    Both are scaled to sum 1, and moving an amount costs that amount times the Euclidean distance between the two bins'
    colours. It takes at most 4,096 dimensions, and needs the `emd` extra, which installs the solver POT. A whole
    ranking solves every pair, so `eval` takes minutes on 1,000 images.

    Rubner, Tomasi and Guibas, "The earth mover's distance as a metric for image retrieval", 2000.
    """

    costly = True

    def __init__(self, form: Form) -> None:
        if not find_spec("ot"):
            raise missing_extra("the metric emd", "emd")
        super().__init__(form)

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        return np.array([self._cost(surplus) for surplus in _surplus(query, matrix).T])

    def rows_at_once(self, dimensions: int) -> int:
        return 64

    def bound(self, query: Vector, matrix: Matrix) -> Bound:
        return _Potentials(self, query, matrix)

    def _cost(self, surplus: Vector) -> float:
        """Under a metric ground distance, mass that both histograms have in a bin stays where it is."""
        import ot

        sources, sinks = np.flatnonzero(surplus > 1e-14), np.flatnonzero(surplus < -1e-14)
        if not (len(sources) and len(sinks)):
            one_is_empty = np.abs(surplus).sum() > 0.5  # Otherwise they are equal.
            return float(self.ground.max()) if one_is_empty else 0.0
        supply, demand = surplus[sources], -surplus[sinks]
        costs = self.ground[np.ix_(sources, sinks)]
        return float(
            np.vdot(ot.emd(supply, demand, costs, 10**7, center_dual=False, check_marginals=False), costs)
        )


class _Potentials(Bound):
    """Lower bounds on the EMD: |Σ f·(q − t)| is one, for any function f of colour whose slope is at most 1.

    The first stage takes f to be the colour itself, and the second the distance to each bin.
    """

    stages = 2

    def __init__(self, metric: EarthMovers, query: Vector, matrix: Matrix) -> None:
        self._metric, self._query, self._matrix = metric, query, matrix

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        matrix = self._matrix[rows]
        for block in threads.slices(len(matrix), (1 << 17) // len(self._query)):
            surplus = _surplus(self._query, matrix[block])
            least = np.linalg.norm(self._metric.colors.T @ surplus, axis=0)
            if stages[-1]:
                least = np.maximum(least, np.abs(self._metric.ground @ surplus).max(axis=0))
            totals[block] = np.where(np.abs(surplus.sum(axis=0)) < 0.5, least * (1 - 1e-6) - 1e-9, 0)

    def cutoff(self, stage: int, distance: float) -> float:
        return distance


def _surplus(query: Vector, matrix: Matrix) -> Floats:
    """The (D, N) differences z = q − t between histograms at unit mass."""
    return np.asarray((query * inverse(query.sum()))[:, None] - matrix.wide * inverse(matrix.sums[0]))
