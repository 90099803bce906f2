"""Approximate top 10 of a million vectors.

The rows are the `dinov2` vectors of real photos, each repeated with noise that has the covariance of them all. The
queries are other photos.
"""

import time

import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.harness import (
    BARE_IMPORTS,
    CBIR,
    command,
    comparisons,
    duration,
    faster,
    missed,
    per_query,
    race,
    row,
    within,
)

MILLION = 1_000_000


def main():
    comparisons()
    path, queries = prepared(MILLION)
    index = cbir.open_index(path)
    exact = per_query(index.search, queries[:100])
    index.nearest(queries, approximate=True)  # A warm search has read its lists.
    ours = per_query(lambda query: index.search(query, approximate=True), queries)
    faster(f"One query of {MILLION:,}, warm", ours, "our exact scan", exact, 20)
    one_shot(path, queries, MILLION)


def one_shot(path, queries, count, target=None):
    """Rows for the recall, and for one query as a whole process."""
    with cbir.open_index(path) as index:
        pairs = zip(index.nearest(queries).rows, index.nearest(queries, approximate=True).rows, strict=True)
        recall = np.mean([np.isin(exact, found) for exact, found in pairs])
    row(f"Recall of the top 10 of {count:,}", f"{recall:.3f}", "", "", "≥ 0.97" + missed(recall < 0.97))
    np.save(query := inputs.SCRATCH / "query.npy", queries[0])
    ours, bare = race(command(CBIR, "query", query, "-i", path, "--approximate"), command(*BARE_IMPORTS))
    within(f"`query --approximate` of {count:,}, whole process", ours, "bare imports", bare, target)


def prepared(count):
    """A new index of `count` rows with its lists, and the queries."""
    real, queries = described(*inputs.INDEXED_SETS), described("captioned")
    random, rows_file = np.random.default_rng(4), inputs.SCRATCH / "noisy.npy"
    _, spreads, axes = np.linalg.svd(real - real.mean(axis=0), full_matrices=False)
    noise = 0.5 * spreads[:, None] * axes / np.float32(np.sqrt(len(real)))
    rows = np.lib.format.open_memmap(rows_file, "w+", np.float32, (count, real.shape[1]))
    for block in np.array_split(rows, -(-count // 10_000)):
        noisy = (
            real[random.integers(len(real), size=len(block))]
            + random.standard_normal(block.shape, np.float32) @ noise
        )
        block[:] = noisy / np.linalg.norm(noisy, axis=1, keepdims=True)
    path = inputs.SCRATCH / f"approximate-{count}.h5"
    path.unlink(missing_ok=True)
    cbir.import_vectors("noisy", rows, map("{:08}".format, range(count)), path, metric="cosine")
    rows_file.unlink()
    start = time.perf_counter()
    cbir.build_index(index=path, approximate="noisy")
    row(f"`index --approximate` of {count:,}", duration(time.perf_counter() - start), "", "", "")
    return path, queries


def described(*sets):
    """The vectors of some sets of photos. Each set is described once, and kept."""
    return np.vstack(
        [cbir.open_index(inputs.indexed(inputs.DATA / name, "dinov2")).vectors() for name in sets]
    )
