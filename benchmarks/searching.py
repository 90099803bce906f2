"""Exact top 10, warm, through Python."""

from functools import partial

import faiss
import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.harness import comparisons, faster, per_query, race, within
from cbir.search import scan

L1, L2, INNER = (
    ("L1", faiss.METRIC_L1),
    ("L2", faiss.METRIC_L2),
    ("inner product", faiss.METRIC_INNER_PRODUCT),
)
HISTOGRAMS = [  # Our metric, FAISS's, how its vectors are prepared, its scores from our distances, and the target.
    ("l1", L1, None, lambda d: d, 6),
    ("intersection", L1, None, lambda d: 2 * d, 6),
    ("chi2", L1, None, None, 3),
    ("sqeuclidean", L2, None, lambda d: d, 4),
    ("cosine", INNER, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), lambda d: 1 - d, 4),
    ("hellinger", INNER, np.sqrt, lambda d: 1 - d * d, 4),
]
EMBEDDINGS = [("cosine", INNER, None, lambda d: 1 - d, 4)]
BATCH_TARGETS = {"l1": 4, "cosine": 1, "sqeuclidean": 1}


def main():
    comparisons()
    for descriptor, cases in ("hsv166", HISTOGRAMS), ("blend", EMBEDDINGS):
        rows, queries = inputs.crop_vectors(descriptor)
        for step in 1000, 10, 1:
            index = cbir.open_index(inputs.written(descriptor, rows[::step]))
            for case in cases:
                if step == 1 or case is cases[0]:
                    against_faiss(index, descriptor, np.array(rows[::step]), queries, *case)
        ours, full = (
            per_query(partial(search, index, k=10_000), queries[:15]) for search in (usual, unpruned)
        )
        within(f"Top 10,000 of 1,000,000 `{descriptor}`", ours, "our full scan", full, 1.3)
    noise = np.random.default_rng(0).random((1_000_030, 166), np.float32)
    for label, vectors in ("uniform", noise), ("centred", noise - 0.5):
        index = cbir.open_index(inputs.written("noise", vectors[30:]))
        for metric in "l1", "l2", "cosine":
            ours, full = (
                per_query(partial(search, index, metric=metric), vectors[:30]) for search in (usual, unpruned)
            )
            within(f"1,000,000 rows of {label} noise, `{metric}`", ours, "our full scan", full, 1.3)


def against_faiss(index, descriptor, rows, queries, metric, kind, prepare, scores, target):
    prepare, million = prepare or np.asarray, len(rows) == 1_000_000
    flat = faiss.IndexFlat(rows.shape[1], kind[1])
    flat.add(prepare(rows))
    what, peer = f"{len(rows):,} `{descriptor}`, `{metric}`", f"FAISS {kind[0]}"
    for query in queries[:10] if scores else ():
        distances = np.array([hit.distance for hit in index.search(query, metric=metric)])
        np.testing.assert_allclose(scores(distances), flat.search(prepare(query[None]), 10)[0][0], atol=1e-5)
    ours = per_query(partial(index.search, metric=metric), queries[:200])
    theirs = per_query(lambda query: flat.search(query[None], 10), prepare(queries[:200:4]))
    faster(what, ours, peer, theirs, target if million else None)
    if metric in BATCH_TARGETS:
        ours, theirs = race(
            lambda: index.search_many(queries, metric=metric),
            lambda: flat.search(prepare(queries), 10),
            rounds=1 if million and metric == "l1" else 3,
            warm=False,
        )
        faster(
            f"{what}, 1,000 queries at once", ours, peer, theirs, BATCH_TARGETS[metric] if million else None
        )


def usual(index, query, **options):
    index.search(query, **options)


def unpruned(index, query, **options):
    """The same search, reading every dimension of every row."""
    usual_share, scan.ROWS_A_RESULT = scan.ROWS_A_RESULT, len(index)
    try:
        index.search(query, **options)
    finally:
        scan.ROWS_A_RESULT = usual_share
