"""The graph of nearest neighbours within a collection, on which `audit` and `group` stand."""

import numpy as np

from cbir import threads
from cbir.arrays import Ints
from cbir.search import approximate_graph
from cbir.search.batch import nearest_rows
from cbir.search.collection import Collection
from cbir.search.method import Term
from cbir.search.results import Neighbors

_QUERIES_AT_ONCE = 1 << 14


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
    if approximate_graph.is_worthwhile(term, len(rows), len(among)):
        for places, nearest in approximate_graph.nearest_in_blocks(collection, term, rows, k + 1, among):
            graph.rows[places], graph.distances[places] = nearest_others(nearest, rows[places], k)
        return graph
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


def nearest_others(candidates: Neighbors, rows: Ints, k: int) -> Neighbors:
    """The k nearest of each row's more than k candidates, without the row itself."""
    is_own = candidates.rows == rows[:, None]
    others = np.where(is_own, -1, candidates.rows)
    distances = np.where(is_own, np.float32(np.inf), candidates.distances)
    order = np.lexsort((others, distances))[:, :k]
    return Neighbors(np.take_along_axis(others, order, 1), np.take_along_axis(distances, order, 1))
