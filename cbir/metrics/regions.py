"""Metrics for vectors that are made of several records: cells, regions or parts."""

from collections.abc import Callable
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.errors import UsageError
from cbir.metrics.base import Bound, Form, Metric, OwnMetric, metric, slack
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
    """The sum, over the cells of the picture, of each cell's Euclidean distance, optionally weighted.

    Pant, "Content based image retrieval using color feature", compares local colour histograms so.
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
    """The weighted mean of five regions' L1 distances; with `turns`, the least over rotations and flips.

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
        self._weighted_sums: WeakKeyDictionary[Matrix, Floats] = WeakKeyDictionary()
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

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        if len(self.poses) > 1:
            return None
        weights = np.repeat(np.array(self.weights, np.float32), len(query) // REGIONS)
        if matrix not in self._weighted_sums:
            self._weighted_sums[matrix] = weights @ matrix.values
        return _WeightedL1(weights, query, matrix, self._weighted_sums[matrix])


class _WeightedL1(Bound):
    """Σ w·|q − t| is w·q + w·t − 2 w·min(q, t), which takes half the passes. The score leaves out w·q."""

    stages, worth_threads = 1, 1 << 18

    def __init__(self, weights: Floats, query: Vector, matrix: Matrix, weighted_sums: Floats) -> None:
        self._weights, self._query = weights, query.astype(np.float32)[:, None]
        self._matrix, self._weighted_sums = matrix, weighted_sums
        self._own, self._size = float(weights @ query), float(weights @ np.abs(query))

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        values, lowest = self._matrix.values[:, rows], np.full_like(self._query, -np.inf)
        for block in threads.slices(len(totals), _VALUES_AT_ONCE // len(values)):
            np.matmul(-2 * self._weights, values[:, block].clip(lowest, self._query), out=totals[block])
        totals += self._weighted_sums[rows]

    def cutoff(self, stage: int, distance: float) -> float:
        # A row that is near has w·|t| under w·|q| + the distance, which limits its rounding.
        return distance - self._own + 3 * slack(len(self._query)) * (self._size + distance)


@metric("color-regions")
class ColorRegions(OwnMetric):
    """The distance from each region of the query to its best match, plus how far the matches are out of formation.

    Regions count by their area. The formation is each region's position relative to the others. After Smith and Chang,
    "VisualSEEk: a fully automated content-based image query system", 1996.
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

        def measure(values: Floats) -> Floats:
            stored = np.ascontiguousarray(values.reshape(-1, FIELDS, values.shape[1]).swapaxes(0, 1))
            gaps = (
                stored.reshape(FIELDS, -1).take(self._matches(wanted, stored), axis=1) - wanted.T[..., None]
            )
            drift = gaps[4:] - (gaps[4:] * shares).sum(axis=1, keepdims=True)
            gaps *= self.scales[:, None, None]
            costs = np.sqrt(squared_lengths(gaps)) + self.relative * np.sqrt(squared_lengths(drift))
            return np.asarray((costs * shares).sum(axis=0))

        return by_blocks(measure, matrix.values, len(query))

    def bound(self, query: Vector, matrix: Matrix) -> Bound:
        return _WithoutFormation(self.scales, query, matrix)

    def _matches(self, wanted: Floats, stored: Floats) -> Ints:
        """For each wanted region and row, the flat index of the nearest in (FIELDS, regions, N) `stored`."""
        _, regions, count = stored.shape
        scales = np.maximum(self.scales, np.array([0, 0, 0, 0, _LEAST_POSITION, _LEAST_POSITION], np.float32))
        scaled = stored * scales[:, None, None]
        scaled[0][stored[0] == 0] = 1e9
        numbers = np.arange(regions, dtype=np.int32)[:, None]
        best = []
        for region in wanted * scales:
            gaps = scaled - region[:, None, None]
            # Positive floats sort as their bits do. With each region's number in the lowest bits, a plain
            # minimum does the work of argmin, which is slow across rows.
            keys = squared_lengths(gaps).view(np.int32) & -MAX_REGIONS | numbers
            best.append(keys.min(axis=0) & MAX_REGIONS - 1)
        return np.asarray(np.array(best, np.intp).reshape(-1, count) * count + np.arange(count))


class _WithoutFormation(Bound):
    """The cost of each region's best match, by matrix products. The formation can only add to it."""

    stages = 1

    def __init__(self, scales: Floats, query: Vector, matrix: Matrix) -> None:
        wanted = query.reshape(-1, FIELDS).astype(np.float32)
        wanted = wanted[wanted[:, 0] > 0]
        self._matrix, self._shares = matrix, wanted[:, 0] ** 2 / (wanted[:, 0] ** 2).sum()
        # |q − t|² is q·q + t·t − 2 q·t. The squares are lessened by more than its rounding.
        self._weights = scales * scales * np.float32(1 - slack(FIELDS))
        self._own = (wanted * wanted) @ self._weights
        self._cross = -2 * wanted * scales * scales

    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        stored = self._matrix[rows].values.reshape(-1, FIELDS, len(totals))
        for block in threads.slices(len(totals), 1 << 13):
            regions = stored[..., block]
            squares = self._cross @ regions
            squares += (self._weights @ np.square(regions))[:, None]
            totals[block] = self._shares @ np.sqrt((squares.min(axis=0) + self._own[:, None]).clip(0, np.inf))

    def cutoff(self, stage: int, distance: float) -> float:
        return distance * (1 + slack(MAX_REGIONS))


@metric("parts")
class Parts(Metric):
    """Each part of the vector by its own metric, fused like the terms of a method; `weights` has one for each part."""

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
