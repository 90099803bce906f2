"""The graph of near neighbours within a collection, which `audit`, `group` and `duplicates` use."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from cbir import threads
from cbir.arrays import Ints
from cbir.errors import missing_extra
from cbir.metrics import Matrix, Metric
from cbir.metrics.product_quantization import has_faiss
from cbir.search import approximate_graph
from cbir.search.batch import Pairs, nearest_rows, pairs_within
from cbir.search.collection import Collection
from cbir.search.method import Term
from cbir.search.results import Neighbors

_QUERIES_AT_ONCE = 1 << 14

_log = logging.getLogger("cbir")


def neighbor_graph(
    collection: Collection, term: Term, rows: Ints, k: int, among: Ints | None = None
) -> Neighbors:
    """For each of n `rows`, its k nearest other rows: (n, k) arrays, nearest first, padded with -1 and infinity.

    The neighbours come from the rows `among`, which by default are `rows` themselves. Both are sorted rows of the
    collection that have the term's vector, and so are the results. Ties go to the lower row.

    In a large collection, the search is approximate if FAISS is installed. The distances are still exact.
    """
    among = rows if among is None else among
    graph = Neighbors(np.full((len(rows), k), -1, np.intp), np.full((len(rows), k), np.inf, np.float32))
    if approximate_graph.is_worthwhile(term.metric, len(rows), len(among)):
        if has_faiss():
            for places, nearest in approximate_graph.nearest_in_blocks(collection, term, rows, k + 1, among):
                graph.rows[places], graph.distances[places] = nearest_others(nearest, rows[places], k)
            return graph
        _log.warning("comparing all pairs, which is slow; %s", missing_extra("a quicker way", "approximate"))
    allowed = np.zeros(len(collection), bool)
    allowed[among] = True
    files = [
        (matrix, span.start, allowed[span.start : span.stop])
        for matrix, span in zip(collection.matrices(term.descriptor), collection.numbering.spans, strict=True)
    ]
    for block in threads.slices(len(rows), _QUERIES_AT_ONCE):
        queries = collection.vectors(term.descriptor, rows[block])
        parts = []
        for matrix, first, mask in files:
            found = nearest_rows(term.metric, queries, matrix, k + 1, None if mask.all() else mask)
            parts.append(Neighbors.of([(first + own, distances) for own, distances in found], k + 1))
        graph.rows[block], graph.distances[block] = nearest_others(
            Neighbors(*map(np.hstack, zip(*parts, strict=True))), rows[block], k
        )
    return graph


def close_pairs(
    metric: Metric, matrix: Matrix, limit: float, advance: Callable[[int], object] = lambda _: None
) -> Iterator[Pairs]:
    """The pairs of rows within `limit` of each other, the lower row first, in chunks.

    In a large collection, a few pairs may be missed. `advance` is called with each number of rows done.
    """
    if approximate_graph.is_worthwhile(metric, len(matrix), len(matrix)):
        yield from approximate_graph.pairs_in_lists(metric, matrix, limit, advance)
        return
    done = 0
    for pairs in pairs_within(metric, matrix, limit):
        advance((reached := int(pairs.first.max(initial=done))) - done)
        done = reached
        yield pairs


def nearest_others(candidates: Neighbors, rows: Ints, k: int) -> Neighbors:
    """The k nearest of each row's more than k candidates, without the row itself."""
    is_own = candidates.rows == rows[:, None]
    others = np.where(is_own, -1, candidates.rows)
    distances = np.where(is_own, np.float32(np.inf), candidates.distances)
    order = np.lexsort((others, distances))[:, :k]
    return Neighbors(np.take_along_axis(others, order, 1), np.take_along_axis(distances, order, 1))
