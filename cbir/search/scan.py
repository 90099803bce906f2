"""The exact scan: measuring distances, finding the k nearest rows to one query, and putting rows in order.

A distance is the metric's float64 value rounded to float32, the precision of the vectors. It is then the same in
whatever order or block it was computed, so equal distances tie. Ties go to the earlier row, which has the earlier
path. Bounds only decide which rows need not be measured.

The matrix is dimension-major and memory-mapped, so a scan pays only for the dimensions that it reads. `_Scan` says how
one query avoids most of them. Each bound leaves a margin for float32's rounding. An index that holds a vector shorter
than 10⁻¹⁵, other than zero, is scanned in full, because float32 cannot bound its distances. The bounds are:

- `l1`, `intersection`, `swain`, `chi2`, `hellinger`, `jensen-shannon`: the unread bins can overlap no more than their
  two masses could in a single bin. Bins where the query is empty are never read. For the first three, from its second
  query on, a process keeps byte copies of the bins that it streams: at most a quarter of the matrix.
- `l2`, `sqeuclidean`, `cosine`: the triangle inequality, for lengths or angles, through the part of the query that was
  read. Signed vectors of 64 numbers or more, such as `blend`'s, have no few heavy dimensions. For those, the scan
  streams a copy in bytes, and allows for each row's rounding error.
- `linf`, `minkowski`, `canberra`, `relative-l1`, `scaled-l1`, `scaled-l2`, and `l1` on signed vectors: the partial sum.
- `quadratic`, `set-quadratic`, `mahalanobis`, `pca`: the distance along the form's 16 leading axes.
- `mean-color`, `color-moments`: the distance itself, from moments that are kept after the first query.
- `emd`: the distance between mean colours, and then between mean distances to each bin.

The other metrics, and fused methods, read every row.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.metrics import Matrix, Metric
from cbir.metrics.base import Bound, unrounded

T = TypeVar("T")
U = TypeVar("U")

Found = tuple[Ints, Floats]
"""Rows, and their float32 distances."""
NONE: Found = np.empty(0, np.intp), np.empty(0, np.float32)

_WORTH_BOUNDING = 4096  # With no more rows than this, measuring them all is quicker than pruning.
_WORTH_THREADS = 1 << 20  # Numbers to be measured.
_DISTANCES_AT_ONCE = 1 << 20
_PAIRED_AT_ONCE = 1 << 18  # Numbers.
_LONGEST_BLOCK = 1 << 19  # Rows that a thread streams at once. Long steps seldom wait for Python's lock.
_SPARSE = 10  # Gathering a number costs about this many times as much as streaming it.
_SPARE = 22  # Promising rows that are measured beyond the k that are wanted.
_WORTH_A_STAGE = 400  # Survivors. Fewer than this take all the remaining stages at once.
_BARRED = np.array([np.inf, 0], np.float32)  # Added to the score of a row that fails a filter, or passes.
_GROUP = 64  # Scores that `_lowest` takes the minimum of together.
ROWS_A_RESULT = 500  # With fewer rows than this for each result, too many survive for pruning to pay.


def measure(metric: Metric, queries: Floats, matrix: Matrix) -> Floats:
    """The float32 (Q, N) distances from each of the (Q, D) queries to every row."""
    distances = np.empty((len(queries), len(matrix)), np.float32)
    wide = queries.astype(np.float64)

    def fill(block: slice) -> None:
        with _numpy_settings():
            distances[:, block] = metric.table(wide, matrix[block])

    if distances.size:
        most = max(64, min(metric.rows_at_once(len(matrix.values)), _DISTANCES_AT_ONCE // len(queries)))
        if matrix.values.size > _WORTH_THREADS:
            most = min(most, -(-len(matrix) // threads.count()))
        threads.parallel_each(fill, threads.slices(len(matrix), most))
    return distances


def measure_pairs(metric: Metric, queries: Floats, matrix: Matrix, owners: Ints, rows: Ints) -> Floats:
    """The (P,) distances of P pairs: from each query `queries[owners]` to its row in `rows`."""
    distances = np.empty(len(rows), np.float32)
    if not len(rows):
        return distances
    # A query that has many of these rows is measured against them all, which costs much less for each.
    first, stop = int(rows.min()), int(rows.max()) + 1
    busy = np.bincount(owners, minlength=len(queries)) * _SPARSE > stop - first
    dense = busy[owners]
    if busy.any():
        table = measure(metric, queries[busy], matrix[first:stop])
        distances[dense] = table[(np.cumsum(busy) - 1)[owners[dense]], rows[dense] - first]
    sparse = np.flatnonzero(~dense)
    sparse = sparse[rows[sparse].argsort()]  # Gathering is faster in order.
    for block in threads.slices(len(sparse), _PAIRED_AT_ONCE // queries.shape[1]):
        some = sparse[block]
        distances[some] = metric.gathered(queries, owners[some], matrix, rows[some])
    return distances


def may_prune(metric: Metric, count: int, k: int, span: int = 0) -> bool:
    """Whether bounds can save time in finding k of `count` rows, which may be scattered among `span` rows."""
    return count > 4 * k and (metric.costly or _reading_cost(count, span) > _WORTH_BOUNDING)


def _reading_cost(count: int, span: int) -> int:
    """How many neighbouring rows take as long to read as `count` rows that are scattered among `span`."""
    return max(count, min(span, count * _SPARSE))


def _extent(length: int, among: Mask | None) -> tuple[range, int]:
    """The rows from the first of a mask to its last, and how many of them are in the mask."""
    if among is None:
        return range(length), length
    first = int(among.argmax()) if length else 0
    flags = among[first:].tobytes()
    extent = range(first, first + flags.rfind(1) + 1)
    return extent, int(np.count_nonzero(among[first : extent.stop]))


def chosen_rows(length: int, among: Mask | None) -> range | Ints:
    """The rows of a mask, as a range if there are no others between them."""
    extent, count = _extent(length, among)
    return extent if among is None or len(extent) == count else np.flatnonzero(among)


def blocks(rows: range | Ints, most: int) -> list[slice | Ints]:
    """Some rows, at most `most` to a block."""
    pieces = (rows[piece] for piece in threads.slices(len(rows), most))
    return [slice(piece.start, piece.stop) if isinstance(piece, range) else piece for piece in pieces]


def rows_at(block: slice | Ints, places: Ints | None = None) -> Ints:
    """The rows at some places of a block, or all its rows."""
    if isinstance(block, slice):
        return np.arange(block.start, block.stop) if places is None else places + block.start
    return block if places is None else block[places]


def nearest(
    metric: Metric, query: Vector, matrix: Matrix, k: int, among: Mask | None = None, limit: float = math.inf
) -> Found:
    """The k nearest rows of `among` to a float32 (D,) query, leaving out any beyond `limit`."""
    extent, count = _extent(len(matrix), among)
    # Bounds work in float32, where products of tiny values vanish.
    bounded = (
        may_prune(metric, count, k, len(extent)) and np.abs(query).max() > 1e-9 and not matrix.has_tiny_rows
    )
    if bounded and (bound := metric.bound(query.astype(np.float64), matrix)):
        streams = len(extent) <= count * (1 if metric.costly else bound.worth_streaming)
        barring = among if streams and len(extent) > count else None
        with _numpy_settings():
            scan = _Scan(metric, bound, query, matrix, k, barring, limit)
            return scan.run(extent if among is None or streams else np.flatnonzero(among), len(extent))
    rows = chosen_rows(len(matrix), among)
    every = blocks(rows, len(matrix) if isinstance(rows, range) else 1 << 16)
    return best([(rows_at(rows), measure(metric, query[None], matrix[rows])[0]) for rows in every], k, limit)


class _Scored(NamedTuple):
    """A block of rows, with the bound's running totals and scores after some stage."""

    rows: slice | Ints
    totals: Floats = NONE[1]
    scores: Floats = NONE[1]
    leaders: Ints = NONE[0]
    """The places of the lowest scores."""


class _Scan:
    """One query's pruned scan.

    The bound's first stage streams over all rows. The most promising are then measured, and the k-th of them is a
    distance that no result can exceed. Further stages stream too, until so few rows can still be that near that
    gathering them is cheaper. Whatever survives the last stage is measured.
    """

    def __init__(
        self,
        metric: Metric,
        bound: Bound,
        query: Vector,
        matrix: Matrix,
        k: int,
        among: Mask | None,
        limit: float,
    ) -> None:
        self._metric, self._bound, self._query, self._matrix = metric, bound, query.astype(np.float64), matrix
        self._k, self._among, self._limit = k, among, limit
        self._found = NONE
        self._is_measured = np.zeros(len(matrix), bool) if among is None else ~among

    def run(self, every: range | Ints, span: int) -> Found:
        """The nearest of some rows, which are scattered among `span` rows."""
        stage, rows, totals, scores = self._stream(every, span)
        while stage + 1 < self._bound.stages and len(rows) > self._k + _SPARE:
            stages = range(stage + 1, stage + 2 if len(rows) > _WORTH_A_STAGE else self._bound.stages)
            stage, scores = stages[-1], self._gather(stages, rows, totals)
            (kept,) = (scores <= self._cutoff(stage)).nonzero()
            rows, totals, scores = rows[kept], totals[kept], scores[kept]
        # Measuring the most promising first lowers the cutoff for the others.
        order, done = scores.argsort(), 0
        while len(batch := order[done : done + min(max(self._k + _SPARE, done), 1 << 15)]):
            if done and not len(batch := batch[scores[batch] <= self._cutoff(stage)]):
                break
            done += len(batch)
            self._measure(rows[batch])
        return self._found

    def _stream(self, every: range | Ints, span: int) -> tuple[int, Ints, Floats, Floats]:
        """Do stages for every row until few survive. Returns the last stage, and those rows, totals and scores."""
        end, count = self._bound.stages, len(every)
        shared = count >= self._bound.worth_threads
        most = min(_LONGEST_BLOCK, -(-count // threads.count()) if shared else count)
        parts = [_Scored(rows) for rows in blocks(every, most)]
        stages = range(1 if _reading_cost(count, span) > ROWS_A_RESULT * self._k else end)
        while True:
            parts = list((_on_threads if shared else map)(partial(self._advance, stages), parts))
            self._measure_leaders(parts)
            cutoff = self._cutoff(stages[-1])
            masks = [part.scores <= cutoff for part in parts]
            surviving = sum(map(np.count_nonzero, masks)) / count
            if stages.stop == end or surviving * _SPARSE < 1:
                break
            # The more rows survive, the less one further stage would settle.
            more = end if surviving > 0.98 else 2 if surviving > 0.4 else 1
            stages = range(stages.stop, min(stages.stop + more, end))
        kept = zip(parts, map(np.flatnonzero, masks), strict=True)
        survivors = [(rows_at(part.rows, at), part.totals[at], part.scores[at]) for part, at in kept]
        rows, totals, scores = map(np.concatenate, zip(*survivors, strict=True))
        return stages[-1], rows, totals, scores

    def _advance(self, stages: range, part: _Scored) -> _Scored:
        rows = part.rows
        length = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        totals = part.totals if stages.start else np.zeros(length, np.float32)
        self._bound.advance(stages, rows, totals)
        scores = self._bound.scores(stages[-1], rows, totals)
        if self._among is not None:
            scores = scores + _BARRED.take(self._among[rows].view(np.uint8))
        return _Scored(rows, totals, scores, _lowest(scores, self._k + _SPARE))

    def _gather(self, stages: range, rows: Ints, totals: Floats) -> Floats:
        """Do these stages for some rows, and return their scores."""

        def score(piece: slice) -> Floats:
            self._bound.advance(stages, rows[piece], totals[piece])
            return self._bound.scores(stages[-1], rows[piece], totals[piece])

        if len(rows) * 2 * _SPARSE < self._bound.worth_threads:
            return score(slice(None))
        return np.concatenate(
            [*_on_threads(score, threads.slices(len(rows), -(-len(rows) // threads.count())))]
        )

    def _measure_leaders(self, parts: Sequence[_Scored]) -> None:
        rows = np.concatenate([rows_at(part.rows, part.leaders) for part in parts])
        if len(parts) > 1:
            rows = rows[
                _lowest(np.concatenate([part.scores[part.leaders] for part in parts]), self._k + _SPARE)
            ]
        self._measure(rows)

    def _measure(self, rows: Ints) -> None:
        """Let these rows compete for the k places."""
        rows = rows[~self._is_measured[rows]]
        if len(rows):
            rows.sort()  # Gathering is faster in order.
            self._is_measured[rows] = True
            if len(rows) > 64:
                distances = measure(self._metric, self._query[None], self._matrix[rows])[0]
            else:  # For so few, cutting blocks would take longer than measuring.
                few = Matrix(self._matrix.values.take(rows, axis=1))
                distances = self._metric.distances(self._query, few).astype(np.float32)
            self._found = best([self._found, (rows, distances)], self._k, self._limit)
            if len(self._found[1]) == self._k:
                self._limit = float(self._found[1][-1])

    def _cutoff(self, stage: int) -> np.float32:
        distance = unrounded(max(0, self._limit))
        cutoff = self._bound.cutoff(stage, distance) if distance < 1e18 else math.inf
        return np.float32(cutoff if cutoff < 1e38 else math.inf)


def _on_threads(function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
    def call(item: T) -> U:
        with _numpy_settings():
            return function(item)

    return threads.parallel_map(call, items)


def _lowest(scores: Floats, count: int) -> Ints:
    """About where the `count` lowest scores are: they are sought only in the groups with the lowest minima."""
    if count >= len(scores):
        return np.arange(len(scores))
    groups = len(scores) // _GROUP
    if groups < 4 * count:
        return scores.argpartition(count)[:count]
    minima = scores[: groups * _GROUP].reshape(_GROUP, groups).min(axis=0)
    chosen = minima.argpartition(count)[:count]
    places = (chosen + groups * np.arange(_GROUP)[:, None]).ravel()
    places = places[scores[places] <= minima[chosen].max()]
    return np.asarray(places[scores[places].argsort()[:count]])


@contextmanager
def _numpy_settings() -> Iterator[None]:
    """Settings for this thread alone, which leaving the `errstate` restores."""
    with np.errstate(over="ignore"):  # A bound may overflow; that never prunes a row wrongly.
        np.setbufsize(512)  # NumPy copies any line shorter than this before it broadcasts.
        yield


def best(found: Sequence[Found], k: int, limit: float = math.inf) -> Found:
    """The k nearest of some rows, in order, leaving out any beyond `limit`."""
    rows, distances = found[0] if len(found) == 1 else map(np.concatenate, zip(NONE, *found, strict=True))
    if len(rows) < 200:  # For so few rows, the number of NumPy calls decides the time.
        order = np.lexsort((rows, distances))[:k]
        return within((rows[order], distances[order]), limit)
    if len(rows) > 2 * k:
        limit = min(limit, float(np.partition(distances, k - 1)[k - 1]))
    return in_order(*within((rows, distances), limit), k)


def within(found: Found, limit: float) -> Found:
    """The rows that are at most `limit` away."""
    if limit > 1e38:
        return found
    near = found[1] <= max(limit, -1e38)
    return found[0][near], found[1][near]


def in_order(rows: Ints, distances: Floats, k: int) -> Found:
    """The k nearest rows along the last axis, nearest first."""
    keys = sort_keys(rows, distances)
    if keys.shape[-1] > 2 * k:
        keys.partition(k)
        keys = keys[..., :k]
    keys.sort()
    return from_keys(keys[..., :k])


def sort_keys(rows: Ints, distances: Floats) -> Ints:
    """Each (distance, row) as one int64. Sorting these is ten times as fast as a stable argsort."""
    bits = distances.view(np.int32)
    keys = np.empty((*distances.shape, 2), "<i4")
    keys[..., 0] = rows
    keys[..., 1] = _flipped(distances + np.float32(0)) if bits.min(initial=0) < 0 else bits
    return keys.view("<i8")[..., 0]


def from_keys(keys: Ints) -> Found:
    """The rows and distances that `sort_keys` packed."""
    halves = keys[..., None].view("<i4")
    bits = halves[..., 1].copy()
    return halves[..., 0].astype(np.intp), (_flipped(bits) if bits.min(initial=0) < 0 else bits).view(
        np.float32
    )


def _flipped(numbers: Floats | Ints) -> Ints:
    """The bits of floats as integers that sort the same way even below 0, and back."""
    bits = numbers.view(np.int32)
    return np.asarray(bits ^ ((bits >> 31) & 0x7FFFFFFF))
