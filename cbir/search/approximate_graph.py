"""The nearest neighbours and the close pairs of a large collection, found through inverted lists."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from cbir import threads
from cbir.arrays import Ints, mask_of
from cbir.metrics import Matrix, Metric
from cbir.metrics.product_quantization import MAPS, Quantizer
from cbir.search.batch import Pairs, nearest_rows, pairs_within
from cbir.search.collection import Collection
from cbir.search.method import Term
from cbir.search.results import Neighbors
from cbir.search.shortlists import ListScanner
from cbir.store.lists import Lists

_MOST_EXACT_PAIRS = 100_000**2
_PROBES = 16
_SHORTLIST, _SHORTLIST_A_RESULT = 10, 2
_QUERIES_AT_ONCE = 512


def is_worthwhile(metric: Metric, queries: int, rows: int) -> bool:
    """Whether a search of many queries should be approximate: it can be, and an exact one would take minutes."""
    return queries * rows > _MOST_EXACT_PAIRS and metric.name in MAPS


def pairs_in_lists(
    metric: Metric, matrix: Matrix, limit: float, advance: Callable[[int], object]
) -> Iterator[Pairs]:
    """The pairs within `limit` in which either row lies in one of the other's nearest lists, the lower row first.

    Codes are not used, since they cannot tell apart the rows of a crowd of look-alikes.
    """
    quantizer = Quantizer.trained(metric.name, lambda rows: matrix.values.T[rows], np.arange(len(matrix)))

    def probe(block: slice) -> Ints:
        return quantizer.probed(quantizer.points(matrix.values.T[block]), _PROBES).astype(np.uint16)

    probed = np.vstack([*threads.parallel_map(probe, threads.slices(len(matrix), _QUERIES_AT_ONCE))])
    homes, ends = probed[:, 0], np.bincount(probed.ravel()).cumsum()
    visits = probed.ravel().argsort(kind="stable") // probed.shape[1]
    for number, visitors in enumerate(np.split(visits, ends[:-1])):
        members = visitors[homes[visitors] == number]
        for ours, theirs, distances in pairs_within(
            metric, matrix[visitors], limit, matrix.values.T[members]
        ):
            ours, theirs = members[ours], visitors[theirs]
            once = (ours < theirs) | (probed[ours] != homes[theirs, None]).all(axis=1)
            yield Pairs(np.minimum(ours, theirs)[once], np.maximum(ours, theirs)[once], distances[once])
        advance(len(members))


def nearest_in_blocks(
    collection: Collection, term: Term, rows: Ints, k: int, among: Ints
) -> Iterator[tuple[Ints, Neighbors]]:
    """Places in `rows`, with about the k nearest rows of `among` to each, which may include itself.

    The rows are taken list by list, so that those of a block are alike and their shortlists overlap. Each block is
    then searched exactly among all the rows on its shortlists.
    """
    fetch = partial(collection.vectors, term.descriptor)
    lists = _stored_lists(collection, term, len(among)) or Lists.trained_on(
        term.metric.name, fetch, np.union1d(rows, among)
    )
    scanner, total = ListScanner(lists), len(lists.rows)
    bitmap = None if len(among) == total else np.packbits(mask_of(among, len(collection)), bitorder="little")
    order = lists.places(len(collection))[rows].argsort()

    def search(block: slice) -> tuple[Ints, Neighbors]:
        places = np.sort(order[block])
        queries, length = fetch(rows[places]), _SHORTLIST + _SHORTLIST_A_RESULT * k
        shortlists = scanner.shortlists(queries, length, _PROBES * total // len(among), bitmap)
        candidates = np.unique(shortlists[shortlists >= 0])
        found = nearest_rows(term.metric, queries, Matrix(np.ascontiguousarray(fetch(candidates).T)), k)
        return places, Neighbors.of([(candidates[own], distances) for own, distances in found], k)

    return threads.parallel_map(search, threads.slices(len(rows), _QUERIES_AT_ONCE))


def _stored_lists(collection: Collection, term: Term, searched: int) -> Lists | None:
    """The index's own lists, if they suit the metric and most of their rows are searched."""
    lists = collection.files[0].lists.get(term.descriptor) if len(collection.files) == 1 else None
    suits = (
        lists and MAPS[lists.quantizer.metric] is MAPS[term.metric.name] and 2 * searched > len(lists.rows)
    )
    return lists if suits else None
