"""Metrics that know which colour each bin of a histogram stands for, and colour sets."""

from functools import cached_property
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.errors import UsageError
from cbir.metrics.base import Bound, Metric, metric
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows
from cbir.spelling import between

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
    """The bins in just one of two colour sets, over the product of the sets' sizes: Smith's D3."""

    def __init__(self, form: Form, threshold: Threshold = 0.01) -> None:
        super().__init__(form)
        self._threshold = threshold

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    def distances(self, query: Vector, rows: Rows) -> Floats:
        ours, theirs = (
            color_set(query, self._threshold),
            color_set(rows.values, self._threshold).view(np.uint8),
        )
        counter = np.min_scalar_type(len(query))
        sizes, common = (
            bins.sum(axis=0, dtype=counter).astype(np.float64) for bins in (theirs, theirs[ours])
        )
        size = np.count_nonzero(ours)
        return np.asarray((size + sizes - 2 * common) / (max(size, 1) * np.maximum(sizes, 1)))


@metric("mean-color")
class MeanColor(ColorMetric):
    """The squared distance between the histograms' mean colours: Smith's D7."""

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        self._known: WeakKeyDictionary[Rows, Floats] = WeakKeyDictionary()

    def moments(self, rows: Rows) -> Floats:
        return self.expected(self.colors.T, rows)

    def bound(self, query: Vector, rows: Rows) -> Bound:
        if rows not in self._known:
            blocks = threads.slices(len(rows), self.rows_at_once(len(query)))
            self._known[rows] = np.hstack(
                list(threads.spread(lambda block: self.moments(rows[block]), blocks))
            )
        return _KnownMoments(self.moments(Rows(query[:, None])), self._known[rows])

    def expected(self, functions: Floats, rows: Rows) -> Floats:
        """The mean under each histogram of each function of the bins."""
        step = max(1, (1 << 18) // len(rows.values))  # The float64 copy stays in the cache.
        sums = [
            functions @ rows.values[:, at : at + step].astype(np.float64) for at in range(0, len(rows), step)
        ]
        return np.asarray(np.hstack(sums) / np.maximum(rows.sums[0], 1e-30))

    def distances(self, query: Vector, rows: Rows) -> Floats:
        gaps = self.moments(rows) - self.moments(Rows(query[:, None]))
        return np.asarray(np.einsum("mn,mn->n", gaps, gaps).round(20))


class _KnownMoments(Bound):
    """A histogram has few moments, so those of the whole collection are kept from one query to the next."""

    stages = 1

    def __init__(self, query: Floats, moments: Floats) -> None:
        self._query, self._moments = query, moments

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        gaps = self._moments[:, where] - self._query
        totals[:] = np.einsum("mn,mn->n", gaps, gaps)

    def cutoff(self, stage: int, distance: float) -> float:
        return distance + 1e-9


@metric("color-moments")
class ColorMoments(MeanColor):
    """The same for each channel's deviation and the cube root of its third central moment: Smith's D8."""

    @cached_property
    def _powers(self) -> Floats:
        centred = (self.colors - self.colors.mean(axis=0)).T
        return np.vstack([centred, centred**2, centred**3])

    def moments(self, rows: Rows) -> Floats:
        mean, square, cube = self.expected(self._powers, rows).reshape(3, -1, len(rows))
        variance = square - mean * mean
        third = cube - mean * (3 * variance + mean * mean)
        # Roots would magnify the rounding of a moment that is really 0.
        reach = np.abs(self.colors).max()
        variance[variance < 1e-13 * reach**2] = 0
        third[np.abs(third) < 1e-13 * reach**3] = 0
        return np.vstack([np.sqrt(variance), np.cbrt(third)])
