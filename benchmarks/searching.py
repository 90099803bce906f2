"""Exact top 10, warm, through Python.

Queries come from photos that are not in the index, unless a row says otherwise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import faiss
import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.harness import comparisons, faster, per_query, race, within
from cbir.search import scan

L1, L2, INNER = "L1", "L2", "inner product"
FAISS_METRICS = {L1: faiss.METRIC_L1, L2: faiss.METRIC_L2, INNER: faiss.METRIC_INNER_PRODUCT}


class Case(NamedTuple):
    metric: str
    peer: str
    """FAISS's nearest metric."""
    scores: Callable | None
    """FAISS's scores from our distances, where the two metrics are equivalent."""
    alone: dict
    """For each number of rows to try, the target for one query at a time, or None."""
    together: dict
    """The same for 1,000 queries at once."""
    prepare: Callable = np.asarray
    """What FAISS needs done to the vectors."""


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


SMALL, MEDIUM, LARGE = 1000, 100_000, 1_000_000
CASES = {
    "hsv166": [
        Case("l1", L1, lambda d: d, {SMALL: None, MEDIUM: 2, LARGE: 6}, {MEDIUM: None, LARGE: 4}),
        Case("intersection", L1, lambda d: 2 * d, {LARGE: 6}, {}),
        Case("chi2", L1, None, {LARGE: 3}, {}),
        Case("sqeuclidean", L2, lambda d: d, {LARGE: 4}, {LARGE: 1}),
        Case("cosine", INNER, lambda d: 1 - d, {LARGE: 4}, {LARGE: 1}, unit),
        Case("hellinger", INNER, lambda d: 1 - d * d, {LARGE: 4}, {}, np.sqrt),
    ],
    "blend": [
        Case(
            "cosine",
            INNER,
            lambda d: 1 - d,
            {SMALL: None, MEDIUM: 2, LARGE: 4},
            {MEDIUM: None, LARGE: 1},
        )
    ],
}


def main():
    comparisons()
    for descriptor, cases in CASES.items():
        rows, queries = inputs.crop_vectors(descriptor)
        for count in SMALL, MEDIUM, LARGE:
            some = rows[:: LARGE // count]
            index = cbir.open_index(inputs.written(descriptor, some))
            for case in (case for case in cases if count in case.alone):
                against_faiss(f"{count:,} `{descriptor}`, `{case.metric}`", index, some, queries, case)
        what = f"{LARGE:,} `{descriptor}`, `{cases[0].metric}`, crops of indexed photos as queries"
        against_faiss(what, index, rows, inputs.related_queries(descriptor), cases[0]._replace(together={}))
    embeddings()
    noise()


def embeddings():
    rows, queries = inputs.embeddings()
    index, case = (
        cbir.open_index(inputs.written("embeddings", rows)),
        Case("cosine", INNER, lambda d: 1 - d, {LARGE: 2}, {}),
    )
    against_faiss(f"{LARGE:,} vectors like `siglip2`'s, queries like its texts'", index, rows, queries, case)


def noise():
    """What trying to prune costs where nothing can be pruned."""
    uniform = np.random.default_rng(0).random((LARGE + 30, 166), np.float32)
    for label, vectors in ("uniform", uniform), ("centred", uniform - 0.5):
        index = cbir.open_index(inputs.written("noise", vectors[30:]))
        for metric in "l1", "l2", "cosine":
            ours = per_query(partial(index.search, metric=metric), vectors[:30])
            full = per_query(partial(unpruned, index, metric=metric), vectors[:30])
            within(f"{LARGE:,} rows of {label} noise, `{metric}`", ours, "our full scan", full, 1.3)


def against_faiss(what, index, rows, queries, case):
    flat, peer = faiss.IndexFlat(rows.shape[1], FAISS_METRICS[case.peer]), f"FAISS {case.peer}"
    flat.add(case.prepare(rows))
    prepared, sample = case.prepare(queries), slice(None, None, max(1, len(queries) // 100))
    if case.scores:
        for query, scores in zip(queries[:5], flat.search(prepared[:5], 10)[0], strict=True):
            distances = np.array([hit.distance for hit in index.search(query, metric=case.metric)])
            np.testing.assert_allclose(case.scores(distances), scores, atol=1e-5)
    ours = per_query(partial(index.search, metric=case.metric), queries[sample])
    theirs = per_query(lambda query: flat.search(query[None], 10), prepared[sample][::4])
    faster(what, ours, peer, theirs, case.alone[len(rows)])
    if len(rows) in case.together:
        contenders = partial(index.nearest, queries, metric=case.metric), partial(flat.search, prepared, 10)
        ours, theirs = race(*contenders, rounds=1 if len(rows) == LARGE else 3, warm=False)
        faster(f"{what}, 1,000 queries at once", ours, peer, theirs, case.together[len(rows)])


def unpruned(index, query, **options):
    """The same search, reading every dimension of every row."""
    usual, scan.ROWS_A_RESULT = scan.ROWS_A_RESULT, len(index)
    try:
        index.search(query, **options)
    finally:
        scan.ROWS_A_RESULT = usual
