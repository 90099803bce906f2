"""Exact search for many queries at once: the k nearest rows to each, or every pair within a distance.

Both go through tiles of queries by rows. Where the metric has a `TableBound`, it scores a whole tile cheaply, and only
the pairs that pass its cutoffs are measured.

For `cosine`, `l2` and `sqeuclidean`, that score is one float32 matrix product, less its rounding. For `l1`, and for
`intersection` and `swain` on histograms of equal mass, it is the distance between copies rounded to bytes, less their
rounding.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask
from cbir.metrics import Matrix, Metric
from cbir.metrics.base import TableBound
from cbir.search import scan
from cbir.search.scan import Found, from_keys, sort_keys

_QUERIES_AT_ONCE = 512
_ROWS_AT_ONCE = 2048
_DISTANCES_AT_ONCE = 1 << 20
_WORTH_A_TILE = 16  # The fewest queries for which tiles are quicker than separate scans.
_TILED_ROWS_A_RESULT = 40  # With fewer rows than this for each result, measuring them all is quicker.
_LARGEST = float(np.finfo(np.float32).max)
_EMPTY = sort_keys(np.array([-1]), np.array([np.inf], np.float32))[0]  # It sorts after any real row.


class Pairs(NamedTuple):
    """Pairs of rows, or of queries and rows, with their float32 distances: three (P,) arrays."""

    first: Ints
    second: Ints
    distances: Floats


def nearest_rows(
    metric: Metric,
    queries: Floats,
    matrix: Matrix,
    k: int,
    among: Mask | None = None,
    limit: float = math.inf,
) -> list[Found]:
    """The k nearest rows of `among` to each of the float32 (Q, D) queries, leaving out any beyond `limit`.

    Each block of queries goes the quickest way: by tiles, by a pruned scan for each, or by measuring every row.
    """
    rows = scan.chosen_rows(len(matrix), among)
    if not (k := min(k, len(rows))):
        return [scan.NONE] * len(queries)

    def together(block: slice) -> list[Found | None]:
        """Answer these queries together if that pays. Those that get None are scanned one by one."""
        some = np.ascontiguousarray(queries[block])
        tiles_pay = len(some) >= _WORTH_A_TILE and k <= min(
            len(rows) // _TILED_ROWS_A_RESULT, _ROWS_AT_ONCE // 2
        )
        bound = _table_bound(metric, some, matrix) if tiles_pay else None
        if bound and len(rows) <= bound.most_rows:
            tables = [_TopK(metric, bound, some, matrix, k, limit).find(rows)]
        elif metric.costly or scan.may_prune(metric, len(rows), k):
            return [None] * len(some)
        else:
            (every,) = scan.blocks(rows, len(rows))
            chosen, pieces = matrix[every], threads.slices(len(some), _DISTANCES_AT_ONCE // len(rows))
            tables = [
                scan.in_order(scan.rows_at(every), scan.measure(metric, some[few], chosen), k)
                for few in pieces
            ]
        return [scan.within(each, limit) for table in tables for each in zip(*table, strict=True)]

    def alone(number: int) -> Found:
        return found[number] or scan.nearest(metric, queries[number], matrix, k, among, limit)

    share = max(2 * _WORTH_A_TILE, -(-len(queries) // threads.count()))
    blocks = threads.slices(len(queries), min(share, _at_once(_QUERIES_AT_ONCE, matrix)))
    found = [each for some in threads.parallel_map(together, blocks) for each in some]
    numbers = range(len(queries))
    return list(map(alone, numbers) if all(found) else threads.parallel_map(alone, numbers))


def pairs_within(
    metric: Metric, matrix: Matrix, limit: float, queries: Floats | None = None
) -> Iterator[Pairs]:
    """Every pair at most `limit` apart, in chunks of at most a million.

    With float32 (Q, D) `queries`, `first` numbers a query and `second` a row. Without, both are rows, `first` is the
    lower, and the distance is from it.
    """
    asking = matrix.values.T if queries is None else queries
    reach = np.float32(np.clip(limit, -_LARGEST, _LARGEST))

    def within(
        block: slice, some: Floats, bound: TableBound | None, cutoffs: Floats, tile: slice | Ints
    ) -> Pairs:
        if bound:
            owners, rows, _ = _passing(bound.scores(tile), cutoffs, tile)
        else:
            owners, rows, distances = _passing(scan.measure(metric, some, matrix[tile]), cutoffs, tile)
        wanted = rows > owners + block.start if queries is None else slice(None)
        owners, rows = owners[wanted], rows[wanted]
        distances = scan.measure_pairs(metric, some, matrix, owners, rows) if bound else distances[wanted]
        near = distances <= reach
        return Pairs(owners[near] + block.start, rows[near], distances[near])

    for block in threads.slices(len(asking), _at_once(_QUERIES_AT_ONCE, matrix)):
        later = range(block.start + 1 if queries is None else 0, len(matrix))
        tiles = scan.blocks(later, _at_once(_ROWS_AT_ONCE, matrix))
        some, limits = np.ascontiguousarray(asking[block]), np.full(block.stop - block.start, reach)
        bound = _table_bound(metric, some, matrix) if tiles else None
        search = partial(within, block, some, bound, bound.cutoffs(limits) if bound else limits)
        yield from (pairs for pairs in threads.parallel_map(search, tiles) if len(pairs.first))


class _TopK:
    """The k nearest rows found so far for each of Q queries, updated one tile of rows at a time.

    Rows that pass a query's cutoff are buffered until there are about 3k for each query. Those with the lowest scores
    are then measured first, which rules out most of the others.
    """

    def __init__(
        self, metric: Metric, bound: TableBound, queries: Floats, matrix: Matrix, k: int, limit: float
    ) -> None:
        self._metric, self._bound, self._queries, self._matrix = (
            metric,
            bound,
            queries.astype(np.float64),
            matrix,
        )
        self._k, self._limit = k, limit
        self._keys = np.full((len(queries), k), _EMPTY)  # The sort keys of the nearest rows so far.
        # A row that has been measured gets an infinite score, which no cutoff may pass.
        self._cutoffs = bound.cutoffs(np.full(len(queries), max(limit, 0.0))).clip(max=_LARGEST)

    def find(self, rows: range | Ints) -> Found:
        waiting: list[tuple[Ints, Ints, Floats]] = []
        enough = 3 * self._keys.size
        for number, tile in enumerate(scan.blocks(rows, _at_once(_ROWS_AT_ONCE, self._matrix))):
            scores = self._bound.scores(tile)
            if not number and scores.shape[1] >= 4 * self._k:
                self._start(scores, tile)
            waiting.append(_passing(scores, self._cutoffs, tile))
            if sum(len(owners) for owners, _, _ in waiting) > enough:
                self._settle(waiting)
        self._settle(waiting)
        return from_keys(self._keys)

    def _start(self, scores: Floats, tile: slice | Ints) -> None:
        """Measure about the k most promising rows of a tile for each query, and strike them out of it.

        The k-th lowest of the minima of a few groups is near the k-th lowest score, and much quicker to find.
        """
        groups = min(max(128, 4 * self._k), scores.shape[1])
        minima = scores[:, : scores.shape[1] // groups * groups].reshape(len(scores), -1, groups).min(axis=1)
        levels = np.partition(minima, self._k - 1, axis=1)[:, self._k - 1]
        owners, places = _entries(scores <= np.minimum(levels, self._cutoffs)[:, None])
        self._measure(owners, scan.rows_at(tile, places))
        scores[owners, places] = np.inf

    def _settle(self, waiting: list[tuple[Ints, Ints, Floats]]) -> None:
        """Measure the waiting rows that could still be among the k nearest, and empty the list."""
        if not waiting:
            return
        owners, rows, scores = map(np.concatenate, zip(*waiting, strict=True))
        waiting.clear()
        if len(owners) > 2 * self._keys.size:
            lowest = _merged(
                np.full_like(self._keys, _EMPTY), owners, sort_keys(np.arange(len(rows)), scores)
            )
            promising = from_keys(lowest[lowest != _EMPTY])[0]
            self._measure(owners[promising], rows[promising])
            scores[promising] = np.inf
        rest = scores <= self._cutoffs[owners]
        self._measure(owners[rest], rows[rest])

    def _measure(self, owners: Ints, rows: Ints) -> None:
        if not len(rows):
            return
        distances = scan.measure_pairs(self._metric, self._queries, self._matrix, owners, rows)
        self._keys = _merged(self._keys, owners, sort_keys(rows, distances))
        self._cutoffs = np.minimum(self._cutoffs, self._bound.cutoffs(from_keys(self._keys[:, -1])[1]))


def _at_once(usual: int, matrix: Matrix) -> int:
    """The side of a tile. It is shorter for very long vectors, so that copies of them stay small."""
    return min(usual, (1 << 22) // len(matrix.values))


def _table_bound(metric: Metric, queries: Floats, matrix: Matrix) -> TableBound | None:
    return None if matrix.has_tiny_rows else metric.table_bound(queries, matrix)


def _passing(scores: Floats, cutoffs: Floats, tile: slice | Ints) -> tuple[Ints, Ints, Floats]:
    """The query, row and score of each entry of a tile that is within its query's cutoff."""
    (near,) = (scores.min(axis=1) <= cutoffs).nonzero()  # Most queries have none in most tiles.
    if 2 * len(near) > len(scores):
        owners, places = _entries(scores <= cutoffs[:, None])
    else:
        owners, places = _entries(scores[near] <= cutoffs[near, None])
        owners = near[owners]
    return owners, scan.rows_at(tile, places), scores[owners, places]


def _entries(mask: Mask) -> tuple[Ints, Ints]:
    """`np.nonzero` of a table, in a fraction of its time."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def _merged(lowest: Ints, owners: Ints, keys: Ints) -> Ints:
    """Each query's k lowest keys, in order, from its (Q, k) lowest so far and more keys that `owners` assigns."""
    order = owners.astype(np.uint16).argsort(kind="stable")  # A radix sort.
    owners, keys, k = owners[order], keys[order], lowest.shape[1]
    while len(keys := keys[better := keys < lowest[owners, -1]]):
        counts = np.bincount(owners := owners[better])
        places = np.arange(len(keys)) - (counts.cumsum() - counts).repeat(counts)
        # One query with very many keys must not widen the table for all.
        width = min(counts.max(), 4 * k + 64)
        table, now = np.hstack([lowest, np.full((len(lowest), width), _EMPTY)]), places < width
        table[owners[now], k + places[now]] = keys[now]
        table.sort()
        lowest, owners, keys = table[:, :k], owners[~now], keys[~now]
    return lowest
