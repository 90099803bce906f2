"""Metrics for vectors that are made of several records: cells, regions or parts."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.errors import UsageError
from cbir.metrics.base import Form, Metric, OwnMetric, metric
from cbir.metrics.matrix import Matrix
from cbir.spec import between

REGIONS = 5
"""The centre, then the top left, top right, bottom left and bottom right."""

_CLOCKWISE = (1, 2, 4, 3)

FIELDS = 6
"""A region's record: the square root of its share of the area, its colour as a point, and its centroid."""
MAX_REGIONS = 32

Weight = Annotated[float, between(0, 1000)]
# Even where position has no weight it must decide between twin regions, or a picture would not match itself.
_LEAST_POSITION = 1e-3
_VALUES_AT_ONCE = 2**19


def by_blocks(measure: Callable[[Floats], Floats], values: Floats, per_row: int) -> Floats:
    """The (N,) results of `measure` on (D, N) values, few enough rows at a time that `per_row` numbers each fit
    the cache.

    A lone row is doubled. NumPy would add its numbers in another order, and so round them differently.
    """
    total, step = values.shape[1], max(_VALUES_AT_ONCE // per_row, 2)
    distances = np.empty(total)
    for start in range(0, total, step):
        block = values[:, start : start + step]
        width = block.shape[1]
        distances[start : start + width] = measure(block if width > 1 else block.repeat(2, 1))[:width]
    return distances


def differences(query: Vector, values: Floats) -> Floats:
    """A new, C-ordered float32 (D, N) array of each of the (D, N) values less the (D,) query."""
    return np.subtract(values, query.astype(np.float32)[..., None], dtype=np.float32, order="C")


def squared_lengths(gaps: Floats) -> Floats:
    """The sums of squares along the first axis. `gaps` is overwritten."""
    return np.asarray(np.square(gaps, out=gaps).sum(axis=0))


@metric("cell-l2")
class CellL2(Metric):
    """The sum, over the cells of the picture, of each cell's Euclidean distance.

    `weights` takes one weight for each cell, in the order of the vector.

    This is how Pant, "Content based image retrieval using color feature", compares local colour histograms.
    """

    def __init__(self, form: Form, weights: Annotated[tuple[float, ...], between(0, 1e6)] = (1.0,)) -> None:
        if len(weights) not in (1, form.cells) or not any(weights):
            raise UsageError(f"cell-l2 needs {form.cells} weights here, one for each cell, and not all 0")
        super().__init__(form)
        self.weights = np.resize(np.array(weights, np.float32), (form.cells, 1))

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.cells > 0

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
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

        return by_blocks(measure, matrix.values, together * length)


def _for_each_region(weights: tuple[float, ...]) -> tuple[float, ...]:
    if len(weights) != REGIONS or not any(weights):
        raise ValueError(
            "give 5, not all 0: for the centre, top left, top right, bottom left and bottom right"
        )
    return weights


@metric("by-region")
class ByRegion(OwnMetric):
    """The weighted mean of five regions' L1 distances, optionally at the best rotation or flip.

    The five `weights`, as in `2x1x1x1x1`, are for the query's centre, top left, top right, bottom left and bottom
    right. `turns=true` takes the least distance over all eight rotations and flips.

    Stricker and Dimai, "Color indexing with weak spatial constraints", 1996.
    """

    def __init__(
        self,
        form: Form,
        weights: Annotated[tuple[float, ...], between(0, 1e6), _for_each_region] = (1.0,) * REGIONS,
        turns: bool = False,
    ) -> None:
        super().__init__(form)
        self.weights = [weight / sum(weights) for weight in weights]
        # Each pose pairs every region of the query with the stored region that it comes to lie on.
        poses = [(shift, sense) for shift in range(4) for sense in (1, -1)] if turns else [(0, 1)]
        self.poses = [
            [
                (0, 0),
                *((own, _CLOCKWISE[(shift + sense * place) % 4]) for place, own in enumerate(_CLOCKWISE)),
            ]
            for shift, sense in poses
        ]

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        wanted = query.reshape(REGIONS, -1)

        def measure(values: Floats) -> Floats:
            stored = values.reshape(*wanted.shape, -1)
            apart = {}
            for own, other in {pair for pose in self.poses for pair in pose}:
                gaps = differences(wanted[own], stored[other])
                apart[own, other] = np.abs(gaps, out=gaps).sum(axis=0) * self.weights[own]
            return np.asarray(np.min([sum(apart[pair] for pair in pose) for pose in self.poses], axis=0))

        return by_blocks(measure, matrix.values, wanted.shape[1])


@metric("color-regions")
class ColorRegions(OwnMetric):
    """How far each region of the query is from its best match, and how much their arrangement differs.

    The distance is our own, and is not symmetric. It has three steps:

    1. Each region of the query is matched to the nearest region of the other picture, by Euclidean distance over size,
       colour and position. `size`, `color` and `position` weight those.
    2. Each match has a displacement, from one centroid to the other. Its distance from the mean displacement, times
       `relative`, is added to the match's distance.
    3. The matches' distances are averaged, weighted by the areas of the query's regions.

    So `position=0` finds an arrangement of regions wherever it lies in the picture.

    After Smith and Chang, "VisualSEEk: a fully automated content-based image query system", 1996.
    """

    def __init__(
        self,
        form: Form,
        color: Weight = 1.0,
        size: Weight = 1.0,
        position: Weight = 0.5,
        relative: Weight = 0.5,
    ) -> None:
        if not (color or size or position or relative):
            raise UsageError("color-regions needs a weight above 0 for color, size, position or relative")
        super().__init__(form)
        self.scales = np.array([size, color, color, color, position, position], np.float32)
        self.relative = relative

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        wanted = query.reshape(-1, FIELDS).astype(np.float32)
        wanted = wanted[wanted[:, 0] > 0]
        shares = wanted[:, :1] ** 2 / (wanted[:, 0] ** 2).sum()
        choosing = np.maximum(
            self.scales, np.array([0, 0, 0, 0, _LEAST_POSITION, _LEAST_POSITION], np.float32)
        )

        def measure(values: Floats) -> Floats:
            stored = values.reshape(-1, FIELDS, values.shape[1]).swapaxes(0, 1)
            gaps = np.stack([_gap_to_nearest(region, stored, choosing) for region in wanted], axis=1)
            drift = gaps[4:] - (gaps[4:] * shares).sum(axis=1, keepdims=True)
            gaps *= self.scales[:, None, None]
            costs = np.sqrt(squared_lengths(gaps)) + self.relative * np.sqrt(squared_lengths(drift))
            return np.asarray((costs * shares).sum(axis=0))

        return by_blocks(measure, matrix.values, len(query))


def _gap_to_nearest(region: Vector, stored: Floats, scales: Vector) -> Floats:
    """The (FIELDS, N) differences from a region to the nearest in each row of (FIELDS, regions, N) `stored`."""
    gaps = differences(region[:, None], stored)
    squares = np.where(stored[0] > 0, squared_lengths(gaps * scales[:, None, None]), np.inf)
    return np.ascontiguousarray(gaps[:, squares.argmin(axis=0), np.arange(stored.shape[2])])


@metric("parts")
class Parts(Metric):
    """Compares each part of the vector by its own metric, and fuses the distances.

    The descriptor says what its parts are. They are fused like the terms of a method such as `hsv166+lbp`: for each
    query, each part's distances are standardised over the collection, and then added. `weights` takes one weight for
    each part.
    """

    def __init__(self, form: Form, weights: Annotated[tuple[float, ...], between(0, 1e6)] = (1.0,)) -> None:
        if weights == (1.0,):
            weights *= len(form.parts)
        if len(weights) != len(form.parts) or not any(weights):
            raise UsageError(f"parts takes {len(form.parts)} weights, at least one of them above 0")
        pairs = zip(form.parts, weights, strict=True)
        super().__init__(
            form._replace(parts=tuple(part._replace(weight=part.weight * by) for part, by in pairs))
        )

    @classmethod
    def suits(cls, form: Form) -> bool:
        return bool(form.parts)

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        raise TypeError("fusion needs the whole collection, so `cbir.search.method` turns parts into terms")
