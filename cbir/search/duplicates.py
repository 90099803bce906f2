"""Groups of identical and near-identical photos."""

from collections.abc import Iterator

import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints, Mask
from cbir.errors import UsageError
from cbir.metrics import Metric, Rows
from cbir.metrics.inner import Inner
from cbir.paths import shown
from cbir.search.method import Method
from cbir.search.results import Copy, Group
from cbir.search.scan import measure
from cbir.search.scoring import Term
from cbir.search.shelf import Shelf
from cbir.store.catalogue import Catalogue

THRESHOLDS = {"blend/cosine": 0.02, "dinov2/cosine": 0.05, "hsv166/intersection": 0.05}
"""Chosen by `benchmarks/copies.py`, on photos that are not those it reports on."""

_NO_LINKS: Ints = np.empty((2, 0), np.intp)
_BLOCK = 1024
_MOST_LINKS = 1 << 21


def find_groups(shelf: Shelf, method: Method, threshold: float | None) -> list[Group]:
    """Groups in which every two images are within `threshold`, so that likeness never chains."""
    if len(shelf.stores) > 1:
        raise UsageError("duplicates are found within one index; join these with `cbir merge`")
    if not isinstance(method.scorer, Term):
        raise UsageError(
            f"{method.name} is fused, so its distances are relative to each query; choose one term"
        )
    threshold = THRESHOLDS.get(method.name) if threshold is None else threshold
    if threshold is None:
        raise UsageError(
            f"give a --threshold for {method.name}; only {', '.join(THRESHOLDS)} have a default one"
        )
    if not 0 <= threshold < 1e18:
        raise UsageError("the threshold must be a distance, 0 or more")
    catalogue, (rows,), metric = (
        shelf.stores[0].catalogue,
        shelf.matrices(method.scorer.descriptor),
        method.scorer.metric,
    )
    labels = _components(len(rows), _links(rows, metric, threshold))
    records = catalogue.records
    linked = np.flatnonzero(np.bincount(labels)[labels] > 1)
    pixels = records["width"][linked].astype(np.int64) * records["height"][linked]
    linked = linked[
        np.lexsort((-records["size"][linked], -pixels, labels[linked]))
    ]  # The best copy comes first.
    components = np.split(linked, np.flatnonzero(np.diff(labels[linked])) + 1)
    cliques = (clique for members in components for clique in _cliques(members, rows, metric, threshold))
    return [
        _group(catalogue, members, distances)
        for members, distances in sorted(cliques, key=lambda each: each[0][0])
    ]


def _links(rows: Rows, metric: Metric, threshold: float) -> Iterator[Ints]:
    """(2, n) pairs of rows that include every pair within the threshold. Only half of all pairs are tried."""
    blocks = threads.slices(len(rows), _BLOCK)
    lifted = (
        [metric.lift(rows[block], queries=False) for block in blocks] if isinstance(metric, Inner) else []
    )

    def from_block(number: int) -> Ints:
        first, found = blocks[number].start, [_NO_LINKS]
        ours = rows[blocks[number]]
        queries = metric.lift(ours, queries=True).T if isinstance(metric, Inner) else ours.values.T
        for other in range(number, len(blocks)):
            if isinstance(metric, Inner):
                table, level = queries @ lifted[other], threshold ** (2 if metric.root else 1) * (1 + 1e-6)
            else:
                table, level = measure(metric, queries, rows[blocks[other]]), threshold
            near = np.flatnonzero(table.min(axis=1) <= level)
            ones, others = np.nonzero(table[near] <= level)
            found.append(np.array([first + near[ones], blocks[other].start + others]))
            found = _thinned(len(rows), found)
        return np.hstack(found)

    return threads.spread(from_block, range(len(blocks)))


def _components(count: int, links: Iterator[Ints]) -> Ints:
    found = [_NO_LINKS]
    for more in links:
        found = _thinned(count, [*found, more])
    return _labels(count, found)


def _thinned(count: int, links: list[Ints]) -> list[Ints]:
    """Links that join the same rows, and are few: thousands of equal frames would otherwise make billions."""
    if sum(some.shape[1] for some in links) < _MOST_LINKS + count:
        return links if links[-1].size else links[:-1]
    labels = _labels(count, links)
    return [np.array([np.arange(count), np.unique(labels, return_index=True)[1][labels]])]


def _labels(count: int, links: list[Ints]) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ones, others = np.hstack(links)
    return connected_components(
        coo_array((np.ones(len(ones), bool), (ones, others)), (count, count)), directed=False
    )[1]


def _cliques(members: Ints, rows: Rows, metric: Metric, threshold: float) -> Iterator[tuple[Ints, Array]]:
    """Split linked rows, which come best first: the best takes its nearest, as long as all agree."""
    pool, free = rows[members], np.ones(len(members), bool)
    for best in range(len(members) - 1):
        if free[best]:
            from_best = measure(metric, pool.values.T[best : best + 1], pool[best:])[0]
            from_best[0] = 0
            close = np.flatnonzero(free[best:] & (from_best <= threshold))
            close = close[np.argsort(from_best[close], kind="stable")]
            chosen = (
                np.sort(close[_agreeing(pool[best + close], metric, threshold)]) if len(close) > 2 else close
            )
            free[best + chosen] = False
            if len(chosen) > 1:
                yield members[best + chosen], from_best[chosen]


def _agreeing(rows: Rows, metric: Metric, threshold: float) -> Mask:
    """Take each row in turn if it is within the threshold of all that were taken before."""
    taken = np.ones(len(rows), bool)
    for block in threads.slices(len(rows), (1 << 22) // len(rows)):
        for at, distances in enumerate(measure(metric, rows.values.T[block], rows), block.start):
            if taken[at]:
                taken[at + 1 :] &= distances[at + 1 :] <= threshold
    return taken


def _group(catalogue: Catalogue, members: Ints, distances: Array) -> Group:
    records = catalogue.records[members]
    identical = (records["fingerprint"] == records["fingerprint"][0]).all(axis=1) & records[
        "fingerprint"
    ].any(axis=1)
    facts = (
        values.tolist()
        for values in (records["width"], records["height"], records["size"], distances, identical)
    )
    return Group(list(map(Copy, shown(map(catalogue.path, members.tolist())), *facts)))
