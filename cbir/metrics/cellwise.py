"""Distances between the cells of vectors, and `cell-l2`, which adds them up."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.errors import UsageError
from cbir.metrics.base import Metric, metric
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows
from cbir.spelling import between

_VALUES_AT_ONCE = 2**19


def by_stretches(measure: Callable[[Floats], Floats], values: Floats, per_row: int) -> Floats:
    """`measure` of each column of `values`, few enough at a time that `per_row` numbers each fit the cache.

    A lone column is doubled. NumPy would add its numbers in another order, and so round them differently.
    """
    total, step = values.shape[1], max(_VALUES_AT_ONCE // per_row, 2)
    distances = np.empty(total)
    for start in range(0, total, step):
        stretch = values[:, start : start + step]
        width = stretch.shape[1]
        distances[start : start + width] = measure(stretch if width > 1 else stretch.repeat(2, 1))[:width]
    return distances


def differences(query: Vector, values: Floats) -> Floats:
    """A new, row-major float32 array of each column of `values` less `query`."""
    return np.subtract(values, query[..., None], dtype=np.float32, order="C")


def squared_lengths(gaps: Floats) -> Floats:
    """The sums of squares along the first axis. `gaps` is overwritten."""
    return np.asarray(np.square(gaps, out=gaps).sum(axis=0))


@metric("cell-l2")
class CellL2(Metric):
    """The sum, over the cells of the picture, of each cell's Euclidean distance, optionally weighted."""

    def __init__(self, form: Form, weights: Annotated[tuple[float, ...], between(0, 1e6)] = (1.0,)) -> None:
        if len(weights) not in (1, form.cells) or not any(weights):
            raise UsageError(f"cell-l2 needs {form.cells} weights here, one for each cell, and not all 0")
        super().__init__(form)
        self.weights = np.resize(np.array(weights, np.float32), (form.cells, 1))

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.cells > 0

    def distances(self, query: Vector, rows: Rows) -> Floats:
        length = len(query) // self.form.cells
        together = max(64 // length, 1)

        def measure(values: Floats) -> Floats:
            total = np.zeros(values.shape[1])
            for first in range(0, self.form.cells, together):
                run = slice(first * length, (first + together) * length)
                gaps = differences(query[run], values[run]).reshape(-1, length, values.shape[1])
                apart = np.sqrt(squared_lengths(gaps.swapaxes(0, 1)))
                total += (apart * self.weights[first : first + together]).sum(axis=0)
            return total

        return by_stretches(measure, rows.values, together * length)
