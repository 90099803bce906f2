"""The earth mover's distance, solved exactly by POT for the rows that lower bounds cannot rule out."""

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.base import Bound, metric
from cbir.metrics.colors import ColorMetric
from cbir.metrics.rows import Rows


@metric("emd")
class EarthMovers(ColorMetric):
    """The least cost of moving one histogram onto the other, between bin colours, each scaled to unit mass."""

    costly = True

    def distances(self, query: Vector, rows: Rows) -> Floats:
        return np.array([self._cost(surplus) for surplus in _surplus(query, rows).T])

    def rows_at_once(self, dimensions: int) -> int:
        return 64

    def bound(self, query: Vector, rows: Rows) -> Bound:
        return _Potentials(self, query, rows)

    def _cost(self, surplus: Vector) -> float:
        """Under a metric ground distance, mass that both histograms have in a bin stays where it is."""
        import ot

        sources, sinks = np.flatnonzero(surplus > 1e-14), np.flatnonzero(surplus < -1e-14)
        if not (len(sources) and len(sinks)):
            return (
                float(self.ground.max()) if np.abs(surplus).sum() > 0.5 else 0.0
            )  # One is empty, or they are equal.
        supply, demand = surplus[sources], -surplus[sinks]
        costs = self.ground[np.ix_(sources, sinks)]
        return float(
            np.vdot(ot.emd(supply, demand, costs, 10**7, center_dual=False, check_marginals=False), costs)
        )


class _Potentials(Bound):
    """Any f with slope at most 1 gives |Σ f·z| ≤ EMD. First the colours themselves, then distances to each bin."""

    stages = 2

    def __init__(self, metric: EarthMovers, query: Vector, rows: Rows) -> None:
        self._metric, self._query, self._rows = metric, query, rows

    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        rows = self._rows[where]
        for block in threads.slices(len(rows), (1 << 17) // len(self._query)):
            surplus = _surplus(self._query, rows[block])
            least = np.linalg.norm(self._metric.colors.T @ surplus, axis=0)
            if stages[-1]:
                least = np.maximum(least, np.abs(self._metric.ground @ surplus).max(axis=0))
            totals[block] = np.where(np.abs(surplus.sum(axis=0)) < 0.5, least * (1 - 1e-6) - 1e-9, 0)

    def cutoff(self, stage: int, distance: float) -> float:
        return distance


def _surplus(query: Vector, rows: Rows) -> Floats:
    return np.asarray((query / (query.sum() or 1))[:, None] - rows.wide / np.maximum(rows.sums[0], 1e-30))
