"""Histogram metrics that follow from how much two histograms share, S = Σ share(q, t).

Nothing is shared where the query is empty, so only its occupied bins are read. Each `share` is concave and
homogeneous, so the unread bins can add at most share(unread q, unread t): that is the bound.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, Metric, metric, slack
from cbir.metrics.form import Form
from cbir.metrics.minkowski import Minkowski
from cbir.metrics.rows import Rows
from cbir.metrics.termwise import Schedule, pieces, total

_SHARES = (0.25, 0.12, 0.04)  # Of the query's mass, still unread where each stage ends.
_STEPS = np.linspace(0, 1, 100)


class Overlap(Metric):
    root: ClassVar[bool] = False
    """The distance is the square root of `apart`."""

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    @abstractmethod
    def share(self, query: Floats, block: Floats) -> Floats:
        """What is shared in each bin, for a query above 0."""

    def exact_share(self, query: Floats, block: Floats) -> Floats:
        """`share` to float64 precision, from a float64 query and a float32 block."""
        return self.share(query, block.astype(np.float64))

    @abstractmethod
    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        """The distance, from S, Σq and Σt. `shared` may be overwritten."""

    def distances(self, query: Vector, rows: Rows) -> Floats:
        shared, query_mass = np.zeros(len(rows)), float(query.sum())
        for some, block in pieces(rows.values, np.flatnonzero(query), slice(None)):
            shared += total(self.exact_share(query[some, None], block))
        apart = self.apart(shared, query_mass, rows.sums[0])
        # What is left of an equal histogram is rounding.
        apart[apart < 1e-13 * self.apart(np.zeros(1), query_mass, np.array([query_mass]))] = 0
        if not query_mass:
            apart[rows.sums[0] == 0] = 0
        return np.sqrt(apart) if self.root else apart

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        return _UnreadMass(self, query, rows)


class _UnreadMass(Bound):
    """The running number is −S. Where all rows have one mass, that is the score, and testing it is one pass."""

    def __init__(self, metric: Overlap, query: Vector, rows: Rows) -> None:
        self._metric, self._query, self._values = metric, query.astype(np.float32), rows.values
        self._masses = rows.rough_sums(1)
        self._schedule = Schedule(query, _SHARES)
        self._slack = slack(len(query))
        self.stages = len(self._schedule)

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        for some, block in pieces(self._values, self._schedule.dimensions(stages), where):
            totals -= total(self._metric.share(self._query[some, None], block))

    def scores(self, stage: int, where: slice | Ints, totals: Floats) -> Floats:
        if not self._masses.ndim:
            return totals
        mass, whole, unread = self._masses[where], self._schedule.weight, self._schedule.unread[stage]
        return self._metric.apart(
            self._slack * (whole + mass) + self._most(unread, mass) - totals, whole, mass
        )

    def cutoff(self, stage: int, distance: float) -> float:
        apart = distance**2 if self._metric.root else distance
        if self._masses.ndim:
            return apart
        mass, whole, unread = float(self._masses), self._schedule.weight, self._schedule.unread[stage]
        nothing, everything = self._metric.apart(np.array([0, whole]), whole, np.array(mass))
        needed = whole * (nothing - apart) / (nothing - everything) - self._slack * (whole + mass)
        # A row with little mass in the bins that were read cannot share enough. That limits its unread mass.
        read = _STEPS * (mass * (1 - unread / whole))
        later = self._most(unread, mass - read)
        too_little = int((self._most(whole - unread, read) + later < needed).sum())
        return float(later[max(0, too_little - 1)] - needed)

    def _most(self, query_mass: float, mass: Floats) -> Floats:
        """The most that bins holding these masses can share."""
        return (
            self._metric.share(np.array(query_mass, mass.dtype), mass) if query_mass else np.zeros_like(mass)
        )


class _Minimum(Overlap):
    def share(self, query: Floats, block: Floats) -> Floats:
        return block.clip(np.zeros_like(query), query)  # Three times as fast as `minimum`.

    def exact_share(self, query: Floats, block: Floats) -> Floats:
        return self.share(query.astype(np.float32), block).astype(np.float64)


def _less(shared: Floats, factor: float | Floats, whole: float | Floats) -> Floats:
    shared *= -factor
    shared += whole
    return shared


@metric("l1")
class L1(_Minimum):
    """Σ |q − t|: Smith's D1."""

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        self._signed = Minkowski(form, 1)

    @classmethod
    def suits(cls, form: Form) -> bool:
        return not form.encoded

    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        return _less(shared, 2, query_mass + mass)

    def distances(self, query: Vector, rows: Rows) -> Floats:
        return (
            super().distances(query, rows) if self._overlaps(query) else self._signed.distances(query, rows)
        )

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        return super().bound(query, rows) if self._overlaps(query) else self._signed.bound(query, rows)

    def _overlaps(self, query: Vector) -> bool:
        return self.form.histogram and bool(query.min() >= 0)


@metric("intersection")
class Intersection(_Minimum):
    """1 − Σ min(q, t) / max(Σq, Σt), after Funt and Finlayson."""

    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        return _less(shared, 1 / np.maximum(mass, max(query_mass, 1e-30)), 1)


@metric("swain")
class Swain(_Minimum):
    """1 − Σ min(q, t) / Σt: the share of the stored model that the query lacks."""

    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        return _less(shared, 1 / np.maximum(mass, 1e-30), 1)


@metric("chi2")
class ChiSquared(Overlap):
    """½ Σ (q − t)² / (q + t), where 0/0 counts 0."""

    def share(self, query: Floats, block: Floats) -> Floats:
        shares = block + query
        np.divide(block, shares, out=shares)
        shares *= query
        return shares

    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        return _less(shared, 2, (query_mass + mass) / 2)


@metric("hellinger")
class Hellinger(Overlap):
    """√(½ Σ (√q − √t)²)."""

    root = True

    def share(self, query: Floats, block: Floats) -> Floats:
        products = block * query
        return np.sqrt(products, out=products)

    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        return _less(shared, 1, (query_mass + mass) / 2)


@metric("jensen-shannon")
class JensenShannon(Overlap):
    """The square root of the Jensen–Shannon divergence, in nats."""

    root = True

    def share(self, query: Floats, block: Floats) -> Floats:
        block = block + 1e-30  # So that 0 log 0 is 0.
        both = block + query
        return -block * np.log(block / both) - query * np.log(query / both)

    def apart(self, shared: Floats, query_mass: float, mass: Floats) -> Floats:
        return _less(shared, 0.5, (query_mass + mass) * 0.34657359027997264)  # ½ ln 2
