"""VisualSEEk's matching of coloured boxes to regions, and SaFe's by their arrangement."""

from enum import IntEnum

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.errors import UsageError
from cbir.metrics.base import Form, OwnMetric, metric
from cbir.metrics.matrix import Matrix
from cbir.metrics.regions import Weight

MOST_REGIONS = 24

FIELDS = 8
_AREA, _COLOR, _CENTROID, _EXTENT = slice(0, 1), slice(1, 4), slice(4, 6), slice(6, 8)
"""A region's record: its share of the area, L*a*b* over 100, x and y, and its box's width and height."""


class Kind(IntEnum):
    """What a vector holds: a picture's regions, a query's boxes, or boxes to match by their order alone."""

    PICTURE = 0
    BOXES = 1
    ARRANGEMENT = 2


def encode(kind: Kind, records: Floats) -> Vector:
    """The vector of some (R, FIELDS) records: their kind, then the records, then zeros."""
    return np.concatenate([[kind], records.ravel(), np.zeros((MOST_REGIONS - len(records)) * FIELDS)])


@metric("visualseek")
class VisualSeek(OwnMetric):
    """The mean distance from each box of the query to its nearest region, by colour, place and size.

    The distance from a box to a region is the sum of these terms, each times the parameter of its name:

    - `color`: the distance in L*a*b*, over 100.
    - `position`: the distance between centroids, with each side of the picture as 1.
    - `area`: the difference in their shares of the picture.
    - `extent`: √(Δwidth² + Δheight²).

    `--relative` takes up to six boxes, and leaves `position` out. The boxes must take different regions, which keep
    their order from left to right and from top to bottom. The search for the best choice is exact.

    The default weights and these rules are our choices. Two boxes have an order along an axis if each one's centre is
    beyond the other's edge; for two regions, one such centre is enough. A box that finds no region costs `color` +
    `area` + `extent`. When the query is a whole picture, its regions are the boxes, weighted by area.

    Smith and Chang, "VisualSEEk: a fully automated content-based image query system", 1996, and "Integrated spatial
    and feature image query", 1999.
    """

    def __init__(
        self,
        form: Form,
        color: Weight = 1.0,
        position: Weight = 0.5,
        area: Weight = 0.25,
        extent: Weight = 0.25,
    ) -> None:
        if not (color or position or area or extent):
            raise UsageError("visualseek needs a weight above 0 for color, position, area or extent")
        super().__init__(form)
        self._anywhere = [(_COLOR, color), (_AREA, area), (_EXTENT, extent)]
        self._in_place = [*self._anywhere, (_CENTROID, position)]
        # The cost of a box that finds no region: that of a colour 100 units away, and a wholly wrong size.
        self._unmatched = color + area + extent

    def rows_at_once(self, dimensions: int) -> int:
        return 2048

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        kind, wanted = query[0], query[1:].reshape(-1, FIELDS).astype(np.float32)
        wanted = wanted[wanted[:, 0] > 0]
        stored = np.ascontiguousarray(matrix.values[1:]).reshape(MOST_REGIONS, FIELDS, len(matrix))
        if not len(wanted):
            return np.where(stored[0, 0] > 0, self._unmatched, 0.0)
        terms = self._anywhere if kind == Kind.ARRANGEMENT else self._in_place
        costs = np.array([_costs(box, stored, terms) for box in wanted])
        if kind == Kind.ARRANGEMENT:
            return _Arranging(wanted, stored, self._unmatched).least_totals(costs) / len(wanted)
        nearest = np.nan_to_num(costs.min(axis=1), posinf=self._unmatched)
        shares = wanted[:, :1] if kind == Kind.PICTURE else np.ones((len(wanted), 1))
        return np.asarray(sum(nearest * shares) / shares.sum())


def _costs(box: Vector, stored: Floats, terms: list[tuple[slice, float]]) -> Floats:
    """The (R, N) distances from one record to (R, FIELDS, N) others. An unused record is infinitely far."""
    squares = np.square(stored - box[:, None])
    costs = sum(weight * np.sqrt(squares[:, fields].sum(axis=1)) for fields, weight in terms)
    return np.where(stored[:, 0] > 0, costs, np.inf).astype(np.float64)


def _order(first: Floats, second: Floats, which: np.ufunc) -> Floats:
    """For x and for y: 1 if `second` comes after `first`, −1 if before, and 0 if they are level.

    Both are (FIELDS, ...) records. They are level if their centroids are no further apart than half of one's extent.
    `which` is `np.maximum` to take the larger extent, or `np.minimum` to take the smaller.
    """
    gaps = second[_CENTROID] - first[_CENTROID]
    return np.asarray(np.sign(gaps) * (2 * np.abs(gaps) > which(first[_EXTENT], second[_EXTENT])))


class _Arranging:
    """Gives B boxes different regions in their order, at the least cost, by branch and bound on N rows at once."""

    def __init__(self, boxes: Floats, stored: Floats, unmatched: float) -> None:
        # A box whose centre lies within another's span, as on a background, has no order with it.
        self._orders = _order(boxes.T[:, :, None], boxes.T[:, None], np.maximum)
        self._stored, self._unmatched = stored.swapaxes(0, 1), unmatched
        self._best = np.full(stored.shape[2], np.inf)

    def least_totals(self, costs: Floats) -> Floats:
        """The (N,) costs of the best choices, from the (B, R, N) cost of each box on each region."""
        self._descend(np.arange(len(self._best)), np.zeros(len(self._best)), costs)
        return self._best

    def _descend(self, rows: Ints, spent: Floats, costs: Floats) -> None:
        """Try every choice for the next box. `costs` are those of the boxes left, infinite where ruled out."""
        least = costs.min(axis=1).clip(max=self._unmatched)
        if len(costs) == 1:
            self._best[rows] = np.minimum(self._best[rows], spent + least[0])
            return
        floor, box = spent + least[1:].sum(axis=0), self._orders.shape[1] - len(costs)
        for regions in costs[0].argsort(axis=0):
            cost = costs[0, regions, np.arange(len(rows))]
            hopeful = (cost < self._unmatched) & (floor + cost < self._best[rows] - 1e-9)
            if not hopeful.any():
                break
            left = self._after(box, regions[hopeful], rows[hopeful], costs[1:, :, hopeful])
            self._descend(rows[hopeful], (spent + cost)[hopeful], left)
        if (hopeful := floor + self._unmatched < self._best[rows] - 1e-9).any():
            self._descend(rows[hopeful], spent[hopeful] + self._unmatched, costs[1:, :, hopeful])

    def _after(self, box: int, regions: Ints, rows: Ints, costs: Floats) -> Floats:
        """The later boxes' costs, once `box` has taken these regions of these rows."""
        found = _order(self._stored[:, regions, rows][:, None], self._stored[:, :, rows], np.minimum)[:, None]
        wanted = self._orders[:, box, box + 1 :, None, None]
        ruled_out = ((wanted != 0) & (wanted != found)).any(axis=0) | (
            np.arange(MOST_REGIONS)[:, None] == regions
        )
        return np.where(ruled_out, np.inf, costs)
