"""The exact nearest rows to many queries at once."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, rows_in
from cbir.metrics import Metric, Rows
from cbir.metrics.inner import Inner
from cbir.search.ordering import Found, best, best_each
from cbir.search.scan import WORTH_BOUNDING, fits_float32, measure, nearest

_ROWS_AT_ONCE = 2048
_QUERIES_AT_ONCE = 512
_WORTH_A_PRODUCT = 16  # Queries.
_SPARE = 8


def nearest_each(
    metric: Metric, queries: Floats, rows: Rows, spans: Sequence[range], k: int, limit: float = math.inf
) -> list[Found]:
    """What `nearest` gives for each query."""
    count = sum(map(len, spans))

    def alone(query: Floats) -> Found:
        return nearest(metric, query, rows, spans, k, limit)

    def measured(block: slice) -> list[Found]:
        table = np.hstack([measure(metric, queries[block], rows[span.start : span.stop]) for span in spans])
        return best_each(rows_in(spans), table, k, limit)

    def multiplied(block: slice) -> list[Found]:
        assert isinstance(metric, Inner)
        found = []
        for query, shortlist, beyond in zip(
            queries[block], *_shortlists(metric, queries[block], rows, spans, k + _SPARE), strict=True
        ):
            top = best([(shortlist, measure(metric, query[None], rows[shortlist])[0])], k)
            # Rows left off the shortlist are at least `beyond` away. Among many ties, that may not settle it.
            settled = beyond > metric.unrooted(float(top[1][-1]) * (1 + 1e-6))
            found.append(best([top], k, limit) if settled and fits_float32(query) else alone(query))
        return found

    if len(queries) >= _WORTH_A_PRODUCT and count and not metric.costly:
        blocks = threads.slices(len(queries), min(_QUERIES_AT_ONCE, -(-len(queries) // threads.count())))
        if count <= max(WORTH_BOUNDING, min(k + _SPARE, _ROWS_AT_ONCE)):
            return [found for some in threads.spread(measured, blocks) for found in some]
        if isinstance(metric, Inner) and k + _SPARE <= _ROWS_AT_ONCE // 2:
            return [found for some in threads.spread(multiplied, blocks) for found in some]
    return list(threads.spread(alone, list(queries)))


def _lifted_blocks(metric: Inner, rows: Rows, spans: Sequence[range]) -> Iterator[tuple[int, Floats]]:
    """Cache-sized blocks of lifted rows, each with its first row."""
    for span in spans:
        for block in map(span.__getitem__, threads.slices(len(span), _ROWS_AT_ONCE)):
            yield block.start, metric.lift(rows[block.start : block.stop], queries=False)


def _shortlists(
    metric: Inner, queries: Floats, rows: Rows, spans: Sequence[range], length: int
) -> tuple[Ints, Floats]:
    """For each query, the rows with the lowest bounds, by matrix products; and a bound on all other rows."""
    lifted = metric.lift(Rows(queries.T), queries=True).T
    lowest = np.full((len(queries), length), np.inf, np.float32)
    shortlists = np.zeros((len(queries), length), np.intp)
    beyond = lowest[:, -1].copy()
    waiting: list[tuple[Ints, Ints, Floats]] = []

    def settle() -> None:
        owners = np.arange(len(queries)).repeat(length)
        owner, row, bound = map(
            np.concatenate, zip((owners, shortlists.ravel(), lowest.ravel()), *waiting, strict=True)
        )
        order = np.argsort(bound)
        order = order[np.argsort(owner[order].astype(np.uint16), kind="stable")]
        kept = order[np.searchsorted(owner[order], np.arange(len(queries)))[:, None] + np.arange(length)]
        shortlists[:], lowest[:], beyond[:] = row[kept], bound[kept], bound[kept[:, -1]]
        waiting.clear()

    space = np.empty(len(queries) * _ROWS_AT_ONCE, np.float32)
    for first, block in _lifted_blocks(metric, rows, spans):
        width = block.shape[1]
        bounds = np.matmul(lifted, block, out=space[: len(queries) * width].reshape(-1, width))
        near = np.flatnonzero(bounds.min(axis=1) < beyond)
        bounds = bounds[near]
        if np.count_nonzero(close := bounds < beyond[near, None]) > len(near) * length * 4:
            close &= bounds <= np.partition(bounds, length - 1, axis=1)[:, length - 1, None]
        owner, column = np.divmod(np.flatnonzero(close), width)
        waiting.append((near[owner], column + first, bounds[owner, column]))
        if sum(len(owners) for owners, _, _ in waiting) >= lowest.size // 2:
            settle()
    settle()
    return shortlists, beyond
