"""The exact k nearest rows to one query, by branch and bound.

A distance is the metric's float64 value rounded to float32, the precision of the vectors. It is then the
same in whatever order or block it was computed, so equal distances tie. Bounds only decide which rows need
not be measured.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics import Metric, Rows
from cbir.metrics.base import Bound
from cbir.search.ordering import NONE, Found, best

WORTH_BOUNDING = 4096
_SPAN = 1 << 20  # Rows that one thread scans at once, which limits its memory.
_STRETCH = 1 << 16  # Rows whose running sums stay in the cache.
_BLOCK = 1 << 20  # Numbers that are measured exactly at once.
_SPARSE = 10  # Gathering a number costs about this many times as much as streaming it.
_FEW = 48
ROWS_A_RESULT = 500  # With fewer rows than this for each result, too many survive for pruning to pay.


def measure(metric: Metric, queries: Floats, rows: Rows) -> Floats:
    """The (Q, N) distances from every query to every row."""
    distances = np.empty((len(queries), len(rows)), np.float32)
    wide = queries.astype(np.float64)

    def fill(block: slice) -> None:
        with _tuned():
            distances[:, block] = metric.table(wide, rows[block])

    most = 64 if metric.costly else max(64, _BLOCK // max(len(rows.values), len(queries)))
    for _ in threads.spread(fill, threads.slices(len(rows), most)):
        pass
    return distances


def fits_float32(query: Vector) -> bool:
    """Whether float32 can hold the products that bounds need, which vanish for minute values."""
    return bool(np.abs(query).max() > 1e-12)


def nearest(
    metric: Metric,
    query: Vector,
    rows: Rows,
    spans: Sequence[range],
    k: int,
    limit: float = math.inf,
) -> Found:
    """The k nearest rows within `spans`."""
    count = sum(map(len, spans))
    bounded = count > 4 * k and (metric.costly or count > WORTH_BOUNDING) and fits_float32(query)
    bound = metric.bound(query.astype(np.float64), rows) if bounded else None
    if bound is None:
        everything = [
            (np.arange(s.start, s.stop), measure(metric, query[None], rows[s.start : s.stop])[0])
            for s in spans
        ]
        return best(everything, k, limit)
    most = min(_SPAN, max(_STRETCH // 2, -(-count // threads.count())))
    shares = [span[share] for span in spans for share in threads.slices(len(span), most)]
    scan = _Scan(metric, bound, query, rows, k, limit, count > ROWS_A_RESULT * k)
    return best(list(threads.spread(scan.through, shares)), k, limit)


class _Scan:
    def __init__(
        self, metric: Metric, bound: Bound, query: Vector, rows: Rows, k: int, limit: float, prune: bool
    ) -> None:
        self._metric, self._bound, self._query, self._rows = metric, bound, query[None], rows
        self._k, self._prune = k, prune
        self._limit = limit
        """No row beyond this is wanted. Threads share it; a lost update only leaves it looser."""

    def through(self, span: range) -> Found:
        """The nearest rows of a span: its survivors are measured, the most promising first."""
        with _tuned():
            stage, alive, scores = self._survivors(span)
        found, order, done = NONE, np.argsort(scores), 0
        while len(batch := order[done : done + min(max(self._k + _FEW, done), 1 << 14)]):
            done += len(batch)
            if not len(batch := batch[scores[batch] <= self._cutoff(stage)]):
                break
            found = best([found, self._measured(np.sort(alive[batch]))], self._k)
            self._learn(found[1])
        return found

    def _survivors(self, span: range) -> tuple[int, Ints, Floats]:
        """The rows that the bound cannot rule out, with their scores and the stage that gave those.

        Stages stream every row until few are left, and from then on gather only those.
        """
        bound, last = self._bound, self._bound.stages - 1
        totals = np.zeros(len(span), np.float32)
        stages = range(1 if self._prune else last + 1)
        while True:
            for stretch in threads.slices(len(span), _STRETCH):
                bound.advance(
                    stages, slice(span.start + stretch.start, span.start + stretch.stop), totals[stretch]
                )
            scores = bound.scores(stage := stages[-1], slice(span.start, span.stop), totals)
            if stages.start == 0 or stage == last:
                self._learn(self._measured(span.start + self._leaders(scores))[1])
            keep = scores <= self._cutoff(stage)
            share = np.count_nonzero(keep) / len(span)
            if stage == last or share * _SPARSE < 1:
                break
            stages = range(stage + 1, last + 1 if share > 0.9 else stage + 2)
        kept = np.flatnonzero(keep)
        alive = kept + span.start
        while stage < last and len(alive) > self._k + _FEW:
            stage, totals = stage + 1, totals[kept]
            bound.advance(range(stage, stage + 1), alive, totals)
            scores = bound.scores(stage, alive, totals)
            kept = np.flatnonzero(scores <= self._cutoff(stage))
            alive = alive[kept]
        return stage, alive, scores[kept]

    def _leaders(self, scores: Floats) -> Ints:
        """Some rows with low scores: the best of each of the best groups. A partition would be far slower."""
        wanted = min(len(scores), self._k + _FEW)
        width = max(1, min(512, len(scores) // (8 * wanted)))
        groups = len(scores) // width
        firsts = scores[: groups * width].reshape(groups, width).argmin(axis=1) + width * np.arange(groups)
        return np.sort(firsts[np.argpartition(scores[firsts], wanted - 1)[:wanted]])

    def _measured(self, rows: Ints) -> Found:
        return rows, measure(self._metric, self._query, self._rows[rows])[0]

    def _learn(self, distances: Floats) -> None:
        if len(distances) >= self._k:
            self._limit = min(self._limit, float(np.partition(distances, self._k - 1)[self._k - 1]))

    def _cutoff(self, stage: int) -> np.float32:
        distance = max(0, self._limit) * (1 + 1e-6)  # It may have been rounded down.
        cutoff = self._bound.cutoff(stage, distance) if distance < 1e18 else math.inf
        return np.float32(cutoff if cutoff < 1e38 else math.inf)


@contextmanager
def _tuned() -> Iterator[None]:
    with np.errstate(over="ignore"):  # A bound may overflow. Leaving also restores the size of the buffer.
        np.setbufsize(512)  # NumPy copies any line shorter than this before it broadcasts.
        yield
