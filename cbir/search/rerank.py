"""Re-ranking: query expansion and diffusion. Both work from a first ranking, and store nothing."""

from collections.abc import Callable

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints
from cbir.search.method import Gallery
from cbir.search.query import EncodedQuery
from cbir.search.ranking import Ranker
from cbir.search.scan import Found, best, in_order

_EXPANSION = 8  # The number of first results that join the query.
_SHORTLIST, _COSTLY_SHORTLIST = 700, 40
_NEIGHBORS = 20
_ONE_SIDED = 0.1  # The weight of an edge that only one of its ends has among its neighbours.
_ALPHA = 0.98
_AFTER_VERIFIED = 0.01  # The least distance, under diffusion, of a row that comes after verified ones.
_COPY = 0.2  # A result is a copy of the query if its distance is at most this share of the eighth result's.


def expand(ranker: Ranker, queries: list[EncodedQuery], k: int) -> list[Found]:
    """Search again with the first results as further examples.

    This is the average query expansion of Chum et al., "Total Recall" (2007), but with weights that fall with
    rank, since the first results are not verified.
    """
    firsts, expanded = ranker.nearest(queries, _EXPANSION), []
    for query, (rows, _) in zip(queries, firsts, strict=True):
        weights = np.append(query.weights, np.linspace(0.5, 0, _EXPANSION, endpoint=False)[: len(rows)])
        expanded.append(
            query._replace(vectors=_with_rows(ranker, query, rows), weights=weights / weights.sum())
        )
    seconds = ranker.nearest(expanded, k)
    return [_copies_first(ranker, *each, k) for each in zip(queries, firsts, seconds, strict=True)]


def diffuse(ranker: Ranker, queries: list[EncodedQuery], k: int) -> list[Found]:
    """Reorder a shortlist by random walks on its graph of nearest neighbours.

    Zhou et al., "Ranking on data manifolds" (2003), truncated to a shortlist as in Iscen et al., "Efficient
    diffusion on region manifolds" (2017). The shortlist gets distances from 0 to 1. Further rows follow in
    their first order, at distances from 2 on. Rows that keypoints verified stay in front.
    """
    length = _COSTLY_SHORTLIST if ranker.method.costly else _SHORTLIST

    def reorder(each: tuple[EncodedQuery, Found]) -> Found:
        query, (rows, distances) = each
        if not (count := min(length, len(rows))):
            return rows, distances
        rest = 2 + (distances[count:] - distances[count - 1])
        diffused = np.concatenate([_walk_distances(ranker, query, rows[:count]), rest])
        if (verified := np.isin(rows, list(query.matches))).any():
            # They keep their order, in equal steps from 0 to the first of the others.
            diffused += _AFTER_VERIFIED * (1 - diffused.clip(max=1))
            diffused[verified] = np.linspace(0, _AFTER_VERIFIED, verified.sum(), endpoint=False)
        order, diffused = best([(np.arange(len(rows)), diffused)], k)
        return _copies_first(ranker, query, (rows, distances), (rows[order], diffused), k)

    firsts = ranker.nearest(queries, max(k, length))
    return list(threads.parallel_map(reorder, list(zip(queries, firsts, strict=True))))


RERANKINGS: dict[str, Callable[[Ranker, list[EncodedQuery], int], list[Found]]] = {
    "expand": expand,
    "diffusion": diffuse,
}


def _walk_distances(ranker: Ranker, query: EncodedQuery, rows: Ints) -> Floats:
    """(n,) distances from 0 to 1, which are small for the rows from which random walks often reach the query.

    A walk goes on with probability α at each step. An edge weighs 1/rank, so no metric needs a scale of its own.
    """
    size = len(query.weights) + len(rows)
    table = _pairwise(ranker, query, rows, size)
    np.fill_diagonal(table, np.inf)
    neighbors = in_order(np.arange(size), table, min(_NEIGHBORS, size - 1))[0]
    chosen = np.zeros((size, size), np.float32)
    np.put_along_axis(chosen, neighbors, 1 / np.arange(1, neighbors.shape[1] + 1), axis=1)
    edges = np.sqrt(chosen * chosen.T) + _ONE_SIDED * (chosen + chosen.T)
    degrees = edges.sum(axis=1, dtype=np.float64)
    edges *= -_ALPHA
    np.fill_diagonal(edges, degrees)
    visits = np.linalg.solve(edges, np.pad(query.weights, (0, len(rows))))
    return np.asarray(
        (visits.max() - visits[-len(rows) :]) / (visits.max() - min(0, visits.min())), np.float32
    )


def _copies_first(ranker: Ranker, query: EncodedQuery, first: Found, second: Found, k: int) -> Found:
    """The second ranking, with any copies of the query moved to its front.

    Re-ranking favours results that have many near neighbours, and a copy need have none.
    """
    rows, distances = first[0][:_EXPANSION], first[1][:_EXPANSION]
    if len(query.weights) > 1 or not len(rows):
        return second
    own, *others = _pairwise(ranker, query, rows, 1)[0]
    copies = np.logical_and.accumulate(np.abs(np.array(others) - own) <= _COPY * abs(others[-1] - own))
    if not copies.any():
        return second
    # Copies come no later than the second ranking's first result, and tie only where they did before.
    levels, nearest = np.unique(distances[copies], return_inverse=True)[1], second[1][0]
    ceilings = nearest - (levels[-1] - levels).astype(np.float32) * np.spacing(np.abs(nearest))
    front, rest = np.minimum(distances[copies], ceilings), ~np.isin(second[0], rows[copies])
    behind = np.maximum(second[1][rest], np.nextafter(front[-1], np.float32(np.inf)))
    return np.append(rows[copies], second[0][rest])[:k], np.append(front, behind)[:k]


def _pairwise(ranker: Ranker, query: EncodedQuery, rows: Ints, count: int) -> Floats:
    """Among a query's E examples followed by n rows, the (count, E + n) distances from the first `count`."""
    vectors, alone = _with_rows(ranker, query, rows), np.ones(1)
    nodes = [
        query._replace(vectors={name: each[at : at + 1] for name, each in vectors.items()}, weights=alone)
        for at in range(count)
    ]
    assert ranker.method.scorer is not None
    return ranker.method.scorer.table(nodes, Gallery.of(vectors))


def _with_rows(ranker: Ranker, query: EncodedQuery, rows: Ints) -> dict[str, Floats]:
    """For each descriptor, the (E + n, D) vectors of a query's examples and then of some rows."""
    return {
        name: np.vstack([examples, ranker.collection.vectors(name, rows)])
        for name, examples in query.vectors.items()
    }
