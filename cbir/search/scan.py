"""The exact k nearest rows to one query, by branch and bound.

A distance is the metric's float64 value rounded to float32, the precision of the vectors. It is then the
same in whatever order or block it was computed, so equal distances tie. Bounds only decide which rows need
not be measured.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics import Metric, Rows
from cbir.metrics.base import Bound
from cbir.search.ordering import NONE, Found, best

WORTH_BOUNDING = 4096
_SPAN = 1 << 19  # Rows that one thread scans at once. Long steps seldom wait for the interpreter's lock.
_SHORTEST_SPAN = 1 << 16
_DISTANCES = 1 << 20  # Measured at once.
_WORTH_SHARING = 1 << 20  # Numbers.
_SPARSE = 10  # Gathering a number costs about this many times as much as streaming it.
_FEW = 32
_GROUP = 256
ROWS_A_RESULT = 500  # With fewer rows than this for each result, too many survive for pruning to pay.


def measure(metric: Metric, queries: Floats, rows: Rows) -> Floats:
    """The (Q, N) distances from every query to every row."""
    distances = np.empty((len(queries), len(rows)), np.float32)
    wide = queries.astype(np.float64)

    def fill(block: slice) -> None:
        with _tuned():
            distances[:, block] = metric.table(wide, rows[block])

    most = max(64, min(metric.rows_at_once(len(rows.values)), _DISTANCES // max(1, len(queries))))
    share = -(-len(rows) // threads.count()) if len(rows) * len(rows.values) > _WORTH_SHARING else most
    for _ in threads.spread(fill, threads.slices(len(rows), min(most, share))):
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
    most = min(_SPAN, max(_SHORTEST_SPAN, -(-count // threads.count())))
    shares = [span[share] for span in spans for share in threads.slices(len(span), most)]
    scan = _Scan(metric, bound, query, rows, k, limit)
    first = range(1 if count > ROWS_A_RESULT * k else bound.stages)
    started = list(threads.spread(lambda span: scan.start(span, first), shares))
    scan.try_leaders(started)
    return best(list(threads.spread(scan.finish, started)), k, limit)


class _Streamed(NamedTuple):
    """A span of rows, all scored up to one stage, and the rows that lead it with their scores."""

    span: range
    stage: int
    totals: Floats
    scores: Floats
    leaders: Found


class _Scan:
    def __init__(self, metric: Metric, bound: Bound, query: Vector, rows: Rows, k: int, limit: float) -> None:
        self._metric, self._bound, self._query, self._rows, self._k = metric, bound, query[None], rows, k
        self._last = bound.stages - 1
        self._limit = limit
        """No row beyond this is wanted. Threads share it; a lost update only leaves it looser."""

    def start(self, span: range, stages: range, totals: Floats | None = None) -> _Streamed:
        """Stream these stages for every row of a span."""
        where = slice(span.start, span.stop)
        totals = np.zeros(len(span), np.float32) if totals is None else totals
        with _tuned():
            self._bound.advance(stages, where, totals)
            scores = self._bound.scores(stages[-1], where, totals)
        leaders = _lowest(scores, self._k + _FEW if stages.start == 0 or stages[-1] == self._last else 0)
        return _Streamed(span, stages[-1], totals, scores, (span.start + leaders, scores[leaders]))

    def try_leaders(self, streamed: Sequence[_Streamed]) -> None:
        """Measure the most promising rows. The k-th of them is a distance that no result can exceed."""
        rows, scores = map(np.concatenate, zip(*(each.leaders for each in streamed), strict=True))
        if len(rows):
            self._learn(self._measured(rows[_lowest(scores, self._k + _FEW)])[1])

    def finish(self, streamed: _Streamed) -> Found:
        """The nearest rows of a span. Stages stream every row until few are left, and then gather only those."""
        while True:
            span, stage, totals, scores, _ = streamed
            keep = scores <= self._cutoff(stage)
            share = np.count_nonzero(keep) / len(span)
            if stage == self._last or share * _SPARSE < 1:
                break
            streamed = self.start(
                span, range(stage + 1, self._last + 1 if share > 0.9 else stage + 2), totals
            )
            self.try_leaders([streamed])
        kept = np.flatnonzero(keep)
        alive = kept + span.start
        while stage < self._last and len(alive) > self._k + _FEW:
            stage, totals = stage + 1, totals[kept]
            with _tuned():
                self._bound.advance(range(stage, stage + 1), alive, totals)
                scores = self._bound.scores(stage, alive, totals)
            kept = np.flatnonzero(scores <= self._cutoff(stage))
            alive = alive[kept]
        return self._settle(stage, alive, scores[kept])

    def _settle(self, stage: int, alive: Ints, scores: Floats) -> Found:
        """Measure survivors, the most promising first, for as long as any might still be near enough."""
        found, order, done = NONE, np.argsort(scores), 0
        while len(batch := order[done : done + min(max(self._k + _FEW, done), 1 << 14)]):
            if done and not len(batch := batch[scores[batch] <= self._cutoff(stage)]):
                break
            done += len(batch)
            found = best([found, self._measured(alive[batch])], self._k)
            self._learn(found[1])
        return found

    def _measured(self, rows: Ints) -> Found:
        rows = np.sort(rows)  # Gathering is faster in order.
        return rows, measure(self._metric, self._query, self._rows[rows])[0]

    def _learn(self, distances: Floats) -> None:
        if len(distances) >= self._k:
            self._limit = min(self._limit, float(np.partition(distances, self._k - 1)[self._k - 1]))

    def _cutoff(self, stage: int) -> np.float32:
        distance = max(0, self._limit) * (1 + 1e-6)  # It may have been rounded down.
        cutoff = self._bound.cutoff(stage, distance) if distance < 1e18 else math.inf
        return np.float32(cutoff if cutoff < 1e38 else math.inf)


def _lowest(scores: Floats, count: int) -> Ints:
    """Where the lowest scores are. They lie in the groups with the lowest minima, so only those are partitioned."""
    if not 0 < count < len(scores):
        return np.arange(min(count, len(scores)))
    groups = len(scores) // _GROUP
    if groups < 4 * count:
        return np.argpartition(scores, count)[:count]
    grid = scores[: groups * _GROUP].reshape(groups, _GROUP)
    minima = grid[np.arange(groups), grid.argmin(axis=1)]
    chosen = np.argpartition(minima, count)[:count]
    lines, columns = np.divmod(np.flatnonzero(grid[chosen] <= minima[chosen].max()), _GROUP)
    places = chosen[lines] * _GROUP + columns
    return places[np.argsort(scores[places])[:count]]


@contextmanager
def _tuned() -> Iterator[None]:
    with np.errstate(over="ignore"):  # A bound may overflow. Leaving also restores the size of the buffer.
        np.setbufsize(512)  # NumPy copies any line shorter than this before it broadcasts.
        yield
