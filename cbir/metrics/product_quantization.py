"""Product quantisation: a vector as its nearest centroid, and four bits for each few dimensions of the residual.

Jégou, Douze and Schmid, "Product quantization for nearest neighbor search" (2011). The vectors are first turned to
their principal axes, which are dealt out so that each subspace gets a like share of the variance, much as in Ge et
al., "Optimized product quantization" (2013). FAISS does the training. Encoding needs only NumPy.
"""

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints
from cbir.errors import missing_extra
from cbir.metrics.matrix import inverse

BITS = 4
_MOST_AXES = 512
_ROWS_FOR_AXES = 2048
_ROWS_A_CENTROID = 40  # To train on.
_ENCODED_AT_ONCE = 1024

Fetch = Callable[[Ints], Floats]
"""Gives the (n, D) vectors of some rows."""


def _unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
    return vectors * inverse(lengths).astype(np.float32)[:, None]


def _roots(vectors: Floats) -> Floats:
    return np.asarray(np.copysign(np.sqrt(np.abs(vectors)), vectors))


MAPS: dict[str, Callable[[Floats], Floats]] = {
    "cosine": _unit,
    **dict.fromkeys(["l2", "sqeuclidean"], np.asarray),
    **dict.fromkeys(["hellinger", "chi2", "intersection", "l1"], _roots),
}
"""For each metric, the map after which Euclidean distances rank vectors as it does, or nearly so."""


def has_faiss() -> bool:
    return find_spec("faiss") is not None


def load_faiss() -> Any:
    if not has_faiss():
        raise missing_extra("approximate search", "approximate")
    import faiss

    return faiss


class Quantizer(NamedTuple):
    """What is learned from a collection: A axes, L centroids, and 16 codewords in each of M subspaces."""

    metric: str
    mean: Floats
    """(D,)"""
    axes: Floats
    """(D, A)"""
    centroids: Floats
    """(L, A)"""
    codebooks: Floats
    """(M, 16, A/M), where M is even."""

    @classmethod
    def trained(cls, metric: str, fetch: Fetch, rows: Ints) -> "Quantizer":
        """One that suits some rows, of which there is at least one. The same vectors give the same quantiser."""
        faiss, lists = load_faiss(), math.isqrt(len(rows))
        random = np.random.default_rng(0)
        chosen = np.sort(random.choice(rows, min(len(rows), _ROWS_A_CENTROID * lists), replace=False))
        sample = MAPS[metric](fetch(chosen))
        sample = sample[np.resize(random.permutation(len(sample)), max(len(sample), 1 << BITS))]
        mean = sample.mean(axis=0)
        sample -= mean
        axes, subspaces = _dealt_axes(sample[:_ROWS_FOR_AXES])
        points = sample @ axes
        means = faiss.Kmeans(points.shape[1], lists, niter=10, min_points_per_centroid=1)
        means.train(points)
        product = faiss.ProductQuantizer(points.shape[1], subspaces, BITS)
        product.cp.min_points_per_centroid = 1
        some = points[: product.cp.max_points_per_centroid << BITS]
        product.train(some - means.centroids[means.assign(some)[1]])
        codebooks = faiss.vector_to_array(product.centroids).reshape(subspaces, 1 << BITS, -1)
        return cls(metric, mean, axes, means.centroids, codebooks)

    @property
    def code_bytes(self) -> int:
        return len(self.codebooks) // 2

    def points(self, vectors: Floats) -> Floats:
        """(n, D) float32 vectors in the (n, A) space of the centroids."""
        return (MAPS[self.metric](vectors) - self.mean) @ self.axes

    def encode(self, fetch: Fetch, rows: Ints) -> tuple[Ints, Bytes]:
        """The (n,) nearest centroids of some rows, and their (n, M/2) codes."""
        nearest, codes = np.empty(len(rows), np.uint16), np.empty((len(rows), self.code_bytes), np.uint8)
        halves, word_halves = (np.vecdot(each, each) / 2 for each in (self.centroids, self.codebooks))

        def fill(block: slice) -> None:
            points = self.points(fetch(rows[block]))
            scores = points @ self.centroids.T
            nearest[block] = np.subtract(scores, halves, out=scores).argmax(axis=1)
            points -= self.centroids[nearest[block]]
            pieces = points.reshape(len(points), len(self.codebooks), -1).swapaxes(0, 1)
            scores = pieces @ self.codebooks.mT
            words = np.subtract(scores, word_halves[:, None], out=scores).argmax(axis=2).astype(np.uint8)
            codes[block] = (words[::2] | words[1::2] << BITS).T

        threads.parallel_each(fill, threads.slices(len(rows), _ENCODED_AT_ONCE))
        return nearest, codes


def _dealt_axes(centred: Floats) -> tuple[Floats, int]:
    """The (D, A) principal axes of a sample, subspace by subspace and padded with zeros; and the number of subspaces.

    Short vectors get more bits a dimension, since a code of a few bytes tells too few rows apart.
    """
    axes = np.linalg.svd(centred, full_matrices=False).Vh[:_MOST_AXES]
    width = min(4, max(1, len(axes) // 64))
    axes = np.pad(axes, ((0, -len(axes) % (2 * width)), (0, 0)))
    hands = np.arange(len(axes)).reshape(width, -1)
    hands[1:] = hands[1:, ::-1]  # The strongest axis goes with the weakest of each later round.
    return np.ascontiguousarray(axes[hands.T.ravel()].T), hands.shape[1]
