"""Ranks without sorting, for a large gallery in which each query has few relevant images.

The rank of a relevant image is the number of rows that are nearer. A float32 matrix product settles that for
nearly every row, and the few within its rounding error are measured exactly, so the counts are those that
sorting exact distances would give. Where the gallery's own rows are the queries, each product serves both its
rows and its columns, which halves the work.
"""

from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask
from cbir.metrics import Matrix, Metric
from cbir.search.scan import measure_pairs

TILE = 1024
"""The queries and rows of one matrix product."""
_SPARSE = 24  # Fetching one score by its index costs as much as scanning this many.
_TOO_MANY_TIES = 32  # A query that has one row in this many to measure exactly is faster to sort.


class Counts(NamedTuple):
    """For each of W targets of Q queries, as (W, Q) arrays."""

    distances: Floats
    nearer: Ints
    """How many rows are strictly nearer to the query."""
    tied: Ints
    """How many rows are at the target's distance."""
    complete: Mask
    """(Q,): False for the queries that were not counted, because too many rows tie. They must be sorted."""


def can_count(metric: Metric, matrix: Matrix) -> bool:
    """Whether a matrix product bounds the metric's distances from both sides."""
    bound = metric.table_bound(np.ones((1, len(matrix.values)), np.float32), matrix)
    return bound is not None and bound.floors(np.zeros(1, np.float32)) is not None


def count_nearer(metric: Metric, gallery: Matrix, queries: Floats | None, targets: Ints) -> Counts | None:
    """Count the rows of `gallery` that are nearer than each query's targets, or None if float32 would underflow.

    Args:
        queries: (Q, D) vectors. None stands for the gallery's own rows.
        targets: (W, Q) rows of the gallery, padded with -1.
    """
    vectors = gallery.values.T if queries is None else queries
    if gallery.has_tiny_rows or (queries is not None and Matrix(queries.T).has_tiny_rows):
        return None
    return _Counter(metric, gallery, vectors, targets, symmetric=queries is None).run()


class _Counter:
    """Counts a tile of scores at a time.

    Each query's targets are sorted from the furthest to the nearest, and a level is a position in that order. Few
    rows are nearer than the furthest target, so the later levels look only at those.
    """

    def __init__(
        self, metric: Metric, gallery: Matrix, queries: Floats, targets: Ints, *, symmetric: bool
    ) -> None:
        self._metric, self._gallery, self._queries, self._symmetric = metric, gallery, queries, symmetric
        share = -(-len(queries) // threads.count())
        self._blocks = threads.slices(len(queries), TILE if symmetric else min(TILE, share))
        self._complete = np.ones(len(queries), bool)
        self._distances = np.full(targets.shape, -np.inf, np.float32)
        self._floors, self._cutoffs = self._distances.copy(), self._distances.copy()
        self._order = np.empty_like(targets)
        threads.parallel_each(lambda block: self._set_levels(block, targets[:, block]), self._blocks)

    def run(self) -> Counts:
        counts: Ints = np.zeros((2, *self._distances.shape), np.int32)
        for more in threads.parallel_map(self._count_block, self._blocks):
            counts += more
        as_given = self._order.argsort(axis=0)
        nearer, tied = np.take_along_axis(counts, as_given[None], axis=1)
        return Counts(np.take_along_axis(self._distances, as_given, axis=0), nearer, tied, self._complete)

    def _set_levels(self, block: slice, targets: Ints) -> None:
        distances, given = self._distances[:, block], targets >= 0
        distances[given] = self._measure(given.nonzero()[1] + block.start, targets[given])
        self._order[:, block] = np.argsort(-distances, axis=0)
        distances[:] = np.take_along_axis(distances, self._order[:, block], axis=0)
        bound, given = self._metric.table_bound(self._queries[block], self._gallery), distances >= 0
        assert bound is not None
        np.copyto(self._floors[:, block], bound.floors(distances.clip(0)), where=given)  # type: ignore[arg-type]
        np.copyto(self._cutoffs[:, block], bound.cutoffs(distances.clip(0)), where=given)

    def _count_block(self, block: slice) -> Ints:
        """What the products of one block of queries add to the (2, W, Q) counts of nearer and tied rows."""
        counts = np.zeros((2, *self._distances.shape), np.int32)
        bound = self._metric.table_bound(self._queries[block], self._gallery)
        assert bound is not None
        for rows in threads.slices(len(self._gallery), TILE):
            if not self._symmetric or rows.start >= block.start:
                scores = bound.scores(rows)
                self._count_tile(scores, block, rows, counts, transposed=False)
                if self._symmetric and rows != block:
                    self._count_tile(scores, rows, block, counts, transposed=True)
        return counts

    def _count_tile(
        self, scores: Floats, queries: slice, rows: slice, counts: Ints, *, transposed: bool
    ) -> None:
        """Add a tile of (queries, rows) scores, or (rows, queries) if `transposed`, to the counts."""
        width, axis = scores.shape[1], 0 if transposed else 1
        floors, cutoffs, nearer = self._floors[:, queries], self._cutoffs[:, queries], counts[0][:, queries]
        doubtful: list[Ints] = []  # For each level, the places in the tile that the scores do not settle.
        places = None
        for level in range(len(floors)):
            if places is None:
                within = scores <= np.expand_dims(cutoffs[level], axis)
                if np.count_nonzero(within) * _SPARSE > scores.size:
                    certain = scores < np.expand_dims(floors[level], axis)
                    nearer[level] += np.add.reduce(certain.view(np.uint8), axis, np.uint16)
                    doubtful.append(np.flatnonzero(within ^ certain))
                    continue
                places = np.flatnonzero(within)
                values, owners = scores.take(places), places % width if transposed else places // width
            else:
                kept = np.flatnonzero(values <= cutoffs[level].take(owners))
                places, values, owners = places.take(kept), values.take(kept), owners.take(kept)
            if not len(places):
                break
            unsettled = np.flatnonzero(values >= floors[level].take(owners))
            nearer[level] += np.bincount(owners, minlength=nearer.shape[1])
            np.subtract.at(nearer[level], owners[unsettled], 1)
            doubtful.append(places[unsettled])
        if sum(map(len, doubtful)):
            levels = np.repeat(np.arange(len(doubtful)), list(map(len, doubtful)))
            owners, others = np.divmod(np.concatenate(doubtful), width)[:: -1 if transposed else 1]
            self._settle(levels, owners + queries.start, others + rows.start, counts)

    def _settle(self, levels: Ints, queries: Ints, rows: Ints, counts: Ints) -> None:
        """Add doubtful pairs to the counts, by their exact distances."""
        crowded = np.flatnonzero(np.bincount(queries) > TILE // _TOO_MANY_TIES + len(self._distances))
        self._complete[crowded], self._cutoffs[:, crowded], self._floors[:, crowded] = False, -np.inf, -np.inf
        kept = self._complete[queries]
        levels, queries, rows = levels[kept], queries[kept], rows[kept]
        distances, targets = self._measure(queries, rows), self._distances[levels, queries]
        np.add.at(counts[0], (levels, queries), distances < targets)
        np.add.at(counts[1], (levels, queries), distances == targets)

    def _measure(self, queries: Ints, rows: Ints) -> Floats:
        return measure_pairs(self._metric, self._queries, self._gallery, queries, rows)
