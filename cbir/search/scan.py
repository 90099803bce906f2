"""The exact k nearest rows to one query, by branch and bound.

A distance is the metric's float64 value rounded to float32, the precision of the vectors. It is then the same
in whatever order or block it was computed, so equal distances tie, and ties go to the earlier row. Bounds only
decide which rows need not be measured.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Vector
from cbir.metrics import Metric, Rows
from cbir.metrics.base import Bound

Found = tuple[Ints, Floats]
"""Rows, and their distances."""

_NONE: Found = np.empty(0, np.intp), np.empty(0, np.float32)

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


def best(found: Sequence[Found], k: int, limit: float = math.inf) -> Found:
    """The k nearest of some rows, in order, leaving out any beyond `limit`."""
    rows, distances = found[0] if len(found) == 1 else map(np.concatenate, zip(_NONE, *found, strict=True))
    if len(rows) > 2 * k:
        limit = min(limit, np.partition(distances, k - 1)[k - 1])
    if limit < 1e38:
        near = np.flatnonzero(distances <= max(limit, -1e38))
        rows, distances = rows[near], distances[near]
    # One sort of (distance, row) as an integer is ten times as fast as a stable argsort.
    keys = np.empty((len(rows), 2), "<i4")
    keys[:, 0], keys[:, 1] = rows, _ordered((distances + np.float32(0)).view(np.int32))
    keys.view("<i8").sort(axis=0)
    return keys[:k, 0].astype(np.intp), _ordered(keys[:k, 1]).view(np.float32)


def _ordered(bits: Ints) -> Ints:
    """The bits of floats as integers that sort the same way, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def nearest(
    metric: Metric,
    query: Vector,
    rows: Rows,
    spans: Sequence[range],
    k: int,
    limit: float = math.inf,
    *,
    prune: bool = True,
) -> Found:
    """The k nearest rows within `spans`. Without `prune`, every dimension of every row is read."""
    count = sum(map(len, spans))
    bounded = count > 4 * k and (metric.costly or count > WORTH_BOUNDING)
    bound = metric.bound(query.astype(np.float64), rows) if bounded else None
    if bound is None:
        everything = [
            (np.arange(s.start, s.stop), measure(metric, query[None], rows[s.start : s.stop])[0])
            for s in spans
        ]
        return best(everything, k, limit)
    most = min(_SPAN, max(_STRETCH // 2, -(-count // threads.count())))
    shares = [span[share] for span in spans for share in threads.slices(len(span), most)]
    scan = _Scan(metric, bound, query, rows, k, limit, prune and count > ROWS_A_RESULT * k)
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
        with _tuned():
            alive, lower = self._survivors(span)
        found: Found = alive[:0], lower[:0]
        order, done = np.argsort(lower), 0
        while len(batch := order[done : done + min(max(self._k + _FEW, done), 1 << 14)]):
            done += len(batch)
            if not len(batch := batch[lower[batch] <= self._level()]):
                break
            found = best([found, self._measured(np.sort(alive[batch]))], self._k)
            self._learn(found[1])
        return found

    def _survivors(self, span: range) -> Found:
        """The rows that the bounds cannot rule out, with their bounds."""
        bound, last = self._bound, self._bound.stages
        state = np.zeros((bound.carried, len(span)), np.float32)
        lower = np.empty(len(span), np.float32)
        stages = range(1 if self._prune else last)
        while True:
            for stretch in threads.slices(len(span), _STRETCH // 2):
                where = slice(span.start + stretch.start, span.start + stretch.stop)
                lower[stretch] = bound.tighten(stages, where, state[:, stretch])
            if stages.start == 0 or stages.stop == last:
                self._learn(self._measured(span.start + self._leaders(lower))[1])
            keep = lower <= self._level()
            share = np.count_nonzero(keep) / len(span)
            if stages.stop == last or share * _SPARSE < 1:
                break
            stages = range(stages.stop, last if share > 0.9 else stages.stop + 1)
        alive = np.flatnonzero(keep)
        state, lower, alive = state.take(alive, axis=1), lower[alive], alive + span.start
        for stage in range(stages.stop, last):
            if len(alive) <= self._k + _FEW:
                break
            lower = bound.tighten(range(stage, stage + 1), alive, state)
            kept = np.flatnonzero(lower <= self._level())
            state, lower, alive = state.take(kept, axis=1), lower[kept], alive[kept]
        return alive, lower

    def _leaders(self, lower: Floats) -> Ints:
        """Some rows with low bounds: the best of each of the best groups, which is far quicker than a partition."""
        wanted = min(len(lower), self._k + _FEW)
        width = max(1, min(256, len(lower) // (8 * wanted)))
        groups = len(lower) // width
        firsts = lower[: groups * width].reshape(groups, width).argmin(axis=1) + width * np.arange(groups)
        return np.sort(firsts[np.argpartition(lower[firsts], wanted - 1)[:wanted]])

    def _measured(self, rows: Ints) -> Found:
        return rows, measure(self._metric, self._query, self._rows[rows])[0]

    def _learn(self, distances: Floats) -> None:
        if len(distances) >= self._k:
            self._limit = min(self._limit, float(np.partition(distances, self._k - 1)[self._k - 1]))

    def _level(self) -> np.float32:
        level = self._bound.level(self._limit * (1 + 1e-6))  # A distance may have been rounded down.
        return np.float32(level if level < 1e38 else math.inf)


@contextmanager
def _tuned() -> Iterator[None]:
    with np.errstate(over="ignore"):  # A bound may overflow. Leaving also restores the size of the buffer.
        np.setbufsize(512)  # NumPy copies any line shorter than this before it broadcasts.
        yield
