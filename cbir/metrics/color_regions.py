"""VisualSEEk's matching of regions by colour, size, and absolute and relative position."""

from typing import Annotated

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.errors import UsageError
from cbir.metrics.base import Bound, Metric, metric, slack
from cbir.metrics.cellwise import by_stretches, squared_lengths
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows
from cbir.spelling import between

FIELDS = 6
"""A region's record: the square root of its share of the area, its colour as a point, and its centroid."""
MAX_REGIONS = 32

Weight = Annotated[float, between(0, 1000)]
# Even where position has no weight it must decide between twin regions, or a picture would not match itself.
_LEAST_POSITION = 1e-3


@metric("color-regions")
class ColorRegions(Metric):
    """How unlike its best match each region of the query is, and how far the matches are out of formation."""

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

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.own == cls.name

    def distances(self, query: Vector, rows: Rows) -> Floats:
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

        return by_stretches(measure, rows.values, len(query))

    def bound(self, query: Vector, rows: Rows) -> Bound:
        return _WithoutFormation(self.scales, query, rows)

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
    """The cost of each region's likest match, by matrix products. The formation can only add to it."""

    stages = 1

    def __init__(self, scales: Floats, query: Vector, rows: Rows) -> None:
        wanted = query.reshape(-1, FIELDS).astype(np.float32)
        wanted = wanted[wanted[:, 0] > 0]
        self._rows, self._shares = rows, wanted[:, 0] ** 2 / (wanted[:, 0] ** 2).sum()
        # |q − t|² is q·q + t·t − 2 q·t. The squares are lessened by more than its rounding.
        self._weights = scales * scales * np.float32(1 - slack(FIELDS))
        self._own = (wanted * wanted) @ self._weights
        self._cross = -2 * wanted * scales * scales

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        stored = self._rows[where].values.reshape(-1, FIELDS, len(totals))
        for block in threads.slices(len(totals), 1 << 14):
            regions = stored[..., block]
            squares = self._cross @ regions
            squares += (self._weights @ np.square(regions))[:, None]
            totals[block] = self._shares @ np.sqrt((squares.min(axis=0) + self._own[:, None]).clip(0, np.inf))

    def cutoff(self, stage: int, distance: float) -> float:
        return distance * (1 + slack(MAX_REGIONS))
