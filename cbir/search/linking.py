"""Sets of rows that lie within a distance of each other."""

from collections.abc import Callable, Iterator

import numpy as np

from cbir import threads
from cbir.arrays import Ints, Mask
from cbir.metrics import Metric, Rows
from cbir.metrics.inner import Inner
from cbir.search.scan import measure

_NO_LINKS: Ints = np.empty((2, 0), np.intp)
_BLOCK = 1024
_MOST_LINKS = 1 << 21


def components(rows: Rows, metric: Metric, threshold: float, confirmed: Callable[[Ints], Ints]) -> list[Ints]:
    """The sets of two or more rows that steps of at most `threshold` connect.

    `confirmed` gives those of some (2, n) steps that count.
    """
    found = [_NO_LINKS]
    for more in _links(rows, metric, threshold, confirmed):
        found = _thinned(len(rows), [*found, more])
    labels = _labels(len(rows), found)
    linked = np.flatnonzero(np.bincount(labels)[labels] > 1)
    linked = linked[np.argsort(labels[linked], kind="stable")]
    return np.split(linked, np.flatnonzero(np.diff(labels[linked])) + 1)


def cliques(rows: Rows, metric: Metric, threshold: float) -> Iterator[Ints]:
    """Sets in which every two rows are within `threshold`: each free row in turn takes its nearest."""
    free = np.ones(len(rows), bool)
    for block in threads.slices(max(0, len(rows) - 1), min(256, (1 << 22) // max(1, len(rows)))):
        leaders, pool = (
            block.start + np.flatnonzero(free[block]),
            block.start + np.flatnonzero(free[block.start :]),
        )
        if not len(leaders):
            continue
        table = measure(metric, rows.values.T[leaders], rows[pool])
        for leader, distances in zip(leaders, table, strict=True):
            if not free[leader]:
                continue
            distances[pool == leader] = -1
            close = np.flatnonzero(free[pool] & (distances <= threshold))
            close = pool[close[np.argsort(distances[close], kind="stable")]]
            chosen = close[_agreeing(rows[close], metric, threshold)] if len(close) > 2 else close
            free[chosen] = False
            if len(chosen) > 1:
                yield np.sort(chosen)


def _agreeing(rows: Rows, metric: Metric, threshold: float) -> Mask:
    """Take each row in turn if it is within the threshold of all that were taken before."""
    taken = np.ones(len(rows), bool)
    for block in threads.slices(len(rows), (1 << 22) // len(rows)):
        for at, distances in enumerate(measure(metric, rows.values.T[block], rows), block.start):
            if taken[at]:
                taken[at + 1 :] &= distances[at + 1 :] <= threshold
    return taken


def _links(rows: Rows, metric: Metric, threshold: float, confirmed: Callable[[Ints], Ints]) -> Iterator[Ints]:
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
                table, level = queries @ lifted[other], metric.unrooted(threshold) * (1 + 1e-6)
            else:
                table, level = measure(metric, queries, rows[blocks[other]]), threshold
            near = np.flatnonzero(table.min(axis=1) <= level)
            ones, others = np.nonzero(table[near] <= level)
            pairs = np.array([first + near[ones], blocks[other].start + others])
            if (pairs := pairs[:, pairs[0] < pairs[1]]).size:
                found = _thinned(len(rows), [*found, confirmed(pairs)])
        return np.hstack(found)

    return threads.spread(from_block, range(len(blocks)))


def _thinned(count: int, links: list[Ints]) -> list[Ints]:
    """Links that join the same rows, and are few: thousands of equal frames would otherwise make billions."""
    if sum(some.shape[1] for some in links) < _MOST_LINKS + count:
        return links
    labels = _labels(count, links)
    return [np.array([np.arange(count), np.unique(labels, return_index=True)[1][labels]])]


def _labels(count: int, links: list[Ints]) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ones, others = np.hstack(links)
    return connected_components(
        coo_array((np.ones(len(ones), bool), (ones, others)), (count, count)), directed=False
    )[1]
